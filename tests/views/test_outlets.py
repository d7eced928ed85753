"""Whatever leaves Moot, for a terminal, a file, a log or a collector, holds no key and no terminal escape."""

import json
import re
import subprocess
from pathlib import Path

import forked
import pytest
from click.testing import CliRunner
from fake_server import APIS, FakeServer, Status
from projects import assistant, client, part, saved, team
from support import MOOT, moot, write
from test_tracing import CAPTURE, spans  # noqa: F401

from moot.cli import main

KEY = "tea-time-4242-of-no-known-form"
HOSTILE = "a\x1b]0;title\x07\x1b[2J\x9b\r\u202eb"
OBEYED = re.compile("[\x1b\x07\x9b\r\u202e]")


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    with FakeServer() as server:
        yield server


def write_crew(model, **agent):
    protocol = {"type": "pipeline", "steps": [{"name": "work", "agent": "a"}]}
    write("crew.yaml", json.dumps({"model": model, "agents": {"a": agent}, "protocol": protocol}))


def printed(*arguments):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False, color=True)  # or click strips some escapes
    return (result.stdout_bytes + result.stderr_bytes).decode()


def readings():
    shown = [printed("show", "r", "--calls", "--format", kind) for kind in ("text", "md", "html", "jsonl")]
    assert all("Usage:" not in each for each in shown)
    return "".join([*shown, printed("runs"), printed("runs", "--json"), printed("replay", "r", "--json")])


def stored():
    return b"".join(file.read_bytes() for file in Path(".moot").rglob("*") if file.is_file()).decode("latin-1")


@pytest.mark.parametrize("api", APIS)
def test_a_key_that_a_server_echoes_is_in_no_output_export_log_or_store(server, api, caplog):
    caplog.set_level("DEBUG")
    write_crew(server.model(api, api_key_env="MY_KEY", fallback=server.model(api, api_key_env="MY_KEY")))
    server.script = lambda request: Status(401, f"Wrong key {KEY}")
    write("rows.jsonl", '{"task": "go"}')
    output = printed("run", "crew.yaml", "go", "--run-id", "r") + printed("run", "crew.yaml", "--batch", "rows.jsonl")
    assert KEY in str(server.requests[0].headers)
    for outlet in (output, readings(), stored()):
        assert "Wrong key [key]" in outlet and KEY not in outlet
    assert KEY not in caplog.text + printed("check", "crew.yaml", "--json")


def test_a_key_is_in_no_trace_even_with_content_captured(server, spans):  # noqa: F811
    write_crew(server.model(api_key_env="MY_KEY"))
    server.script = [Status(401, f"Wrong key {KEY}")]
    assert moot("run", "crew.yaml", "the task", env=CAPTURE).returncode == 1
    assert "the task" in str(spans) and KEY not in str(spans)


@pytest.mark.parametrize("use", [["prune", "--days", "1", "--store"], ["copy", "none.db"]])
def test_the_store_command_shows_no_password(use):
    output = printed("store", *use, f"postgresql+x://ann:{KEY}@/runs")
    assert "error:" in output and KEY not in output


def test_an_import_passes_on_no_key_and_no_escape():
    tool = part(f"x.{HOSTILE}", source_code="")
    member = assistant(HOSTILE, tools=[tool], model_client=client(api_key=KEY), **{HOSTILE: 1})
    output = printed("import", str(saved(team(participants=[member], description=HOSTILE))))
    output += Path("crew.yaml").read_text(encoding="utf-8")
    saved([team() | {"label": HOSTILE}, team()])
    output += printed("import", "team.json")
    code = f"""
        from crewai import *
        a = Agent(role="A", llm=LLM(model="gpt-4o", api_key="{KEY}"))
        Crew(agents=[a], tasks=[Task(description="Go", agent=a, **{{LLM(api_key="{KEY}"): 1}})])
    """
    output += printed("import", str(write("desk/main.py", code)), "--force")
    assert "\\x1b[2J" in output and "--pick" in output and not OBEYED.search(output) and KEY not in output


def test_a_batch_and_its_readings_pass_on_no_escape(server):
    write_crew(server.model())
    server.script = [HOSTILE, Status(400, HOSTILE), HOSTILE]
    write("rows.jsonl", "\n".join(json.dumps({"id": f"{n}\x9b", "task": HOSTILE, HOSTILE: 1}) for n in range(2)))
    output = printed("run", "crew.yaml", "--batch", "rows.jsonl", "--concurrency", "1")
    assert json.loads(output.split("\n")[0])["output"] == HOSTILE and "1 failed" in output
    printed("run", "crew.yaml", "go", "--run-id", "r")
    output += readings() + printed("store", "prune", "--days", "0", "--store", f"{HOSTILE}.db")
    assert not OBEYED.search(output)


def test_a_servers_log_passes_on_no_escape(server):
    """A user's code raises with a model's words in its message. A worker sets its log up in the same way."""
    write(
        "mine.py",
        """
        from moot import Protocol

        class Picky(Protocol):
            async def play(self, run, task):
                raise ValueError((await run.ask("a", task)).text)
        """,
    )
    write(
        "crew.yaml", json.dumps({"model": server.model(), "agents": {"a": {}}, "protocol": {"type": "./mine.py:Picky"}})
    )
    server.script = [HOSTILE]
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    calls = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "crew", "arguments": {"task": "go"}}},
    ]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with forked.Popen([*MOOT, "serve", "crew.yaml", "--stdio"], **pipes) as process:
        for call in calls:
            process.stdin.write(json.dumps({"jsonrpc": "2.0"} | call).encode() + b"\n")
            process.stdin.flush()
            if "id" in call:
                process.stdout.readline()
        log = process.communicate(timeout=60)[1].decode()
    assert "ValueError: a" in log and not OBEYED.search(log)
