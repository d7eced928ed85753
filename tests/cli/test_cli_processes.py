"""The command line as a real process: signals, pipes, imports and a terminal."""

import json
import os
import pty
import re
import signal
import subprocess
import termios
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import forked
import pytest
from click.testing import CliRunner
from fake_server import Call, FakeServer, Fault
from support import MOOT, write

from moot import Crew
from moot.cli import main
from moot.cli.terminal import readable
from moot.testing import ScriptedModel
from moot.views.transcript import Transcript

TWO_STEPS = """
    agents: {first: {}, second: {}}
    protocol: {type: pipeline, steps: [{name: one, agent: first}, {name: two, agent: second}]}
"""
COLOUR = re.compile(r"\x1b\[(?:\d+;)*(?:3|9)\d[;m]")


@pytest.fixture
def server(monkeypatch):
    write("crew.yaml", TWO_STEPS)
    with FakeServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("MOOT_MODEL", "openai:x")
        yield server


@contextmanager
def stalled_run(server):
    """A process whose run, `r`, is in the middle of its second call."""
    server.script = ["one done", Fault.STALL, "two done"]
    command = [*MOOT, "run", "crew.yaml", "task", "--run-id", "r", "--json"]
    with forked.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8") as process:
        try:
            while len(server.requests) < 2:
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.02)
            yield process
        finally:
            process.kill()


def here(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def resumed():
    return Crew.load("crew.yaml").run("task", run_id="r")


def test_a_signal_interrupts_and_says_how_to_resume(server):
    with stalled_run(server) as process:
        process.send_signal(signal.SIGTERM)
        out, err = process.communicate(timeout=60)
    assert (process.returncode, json.loads(out)["status"]) == (130, "interrupted")
    assert err.endswith("\n  moot resume r\n") and "Traceback" not in err
    assert resumed().output == "two done" and len(server.requests) == 3


def test_resume_after_a_kill_repeats_no_committed_call(server):
    with stalled_run(server) as process:
        process.kill()
    result = here("resume", "r")
    assert (result.exit_code, result.stdout, len(server.requests)) == (0, "two done\n", 3)


def test_cancel_reaches_another_process(server):
    with stalled_run(server) as process:
        again = here("run", "crew.yaml", "task", "--run-id", "r")
        assert again.exit_code == 4 and "moot cancel r" in again.stderr
        assert here("cancel", "r").exit_code == 0
        out, _ = process.communicate(timeout=60)
    assert (process.returncode, json.loads(out)["status"]) == (130, "cancelled")


def from_cold(*arguments, stdin="", **env):
    """Run a command in a new interpreter, which lists what it imports."""
    env = os.environ | env | {"PYTHONPROFILEIMPORTTIME": "1"}
    return subprocess.run([*MOOT, *arguments], input=stdin, env=env, capture_output=True, encoding="utf-8")


def imports(result):
    return set(re.findall(r"(?m)^import time:.*\| +(\w+)", result.stderr))


def test_help_imports_nothing_heavy():
    result = from_cold("--help")
    assert "click" in imports(result)
    assert not imports(result) & {"pydantic", "rich", "openai", "anthropic", "yaml", "asyncio"}


def test_a_piped_run_is_utf8_in_any_locale_and_imports_no_rich(server):
    server.script = ["一", "二"]
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    result = from_cold("run", "crew.yaml", "-", stdin="中文", **ascii_only)
    assert result.stdout == "二\n" and "中文" in server.requests[0].text
    assert "pydantic" in imports(result) and "rich" not in imports(result)


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([*MOOT, "schema"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert result.stderr == b""


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_is_one_line():
    with Path("/dev/full").open("w") as full:
        result = subprocess.run([*MOOT, "check", "vote"], stdout=full, stderr=subprocess.PIPE, encoding="utf-8")
    assert result.returncode == 1 and re.fullmatch(r".*cannot write the output.*\n", result.stderr)


def in_terminal(*arguments, columns=80, **env):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, columns))
    inherited = {name: value for name, value in os.environ.items() if name not in ("NO_COLOR", "COLUMNS", "LINES")}
    process = forked.Popen(
        [*MOOT, *arguments], stdin=theirs, stdout=theirs, stderr=theirs, env=inherited | {"TERM": "xterm"} | env
    )
    os.close(theirs)
    shown = b""
    with suppress(OSError):  # how Linux says that the other end has closed
        while chunk := os.read(ours, 65536):
            shown += chunk
    os.close(ours)
    assert process.wait() == 0, shown
    return shown.decode()


def without_escapes(shown):
    return re.sub(r"\x1b\[[\d;?]*[a-zA-Z]", "", shown).replace("\r\n", "\n").replace("\r", "\n")


def test_a_terminal_shows_speakers_in_colour_and_text_as_text(server):
    server.script = [Call("nothing"), "[red]one[/] \x1b]0;title\x07\x1b[2J :smile:", "the end"]
    write("tools.py", "def nothing(): return 'nil'")
    write("crew.yaml", TWO_STEPS.replace("first: {}", "first: {tools: './tools.py:nothing'}"))
    server.delay = 0.25
    shown = in_terminal("run", "crew.yaml", "task")
    text = without_escapes(shown)
    assert all(request.body["stream"] for request in server.requests)
    first, second = (set(re.findall(rf"\x1b\[([\d;]+)m. {name}", shown)) for name in ("first", "second"))
    assert len(first) == len(second) == 1 and first != second and COLOUR.search(shown)
    assert r"[red]one[/] \x1b]0;title\x07\x1b[2J :smile:" in text and "\x07" not in shown and "\x1b[2J" not in shown
    assert "first → nothing {} = nil" in text and re.search(r"calls · \d+ tokens · cost unknown · \d+ s", text)
    assert re.search(r"Answer ─+\n\n  the end", text) and "$0" not in text


def test_a_narrow_terminal_without_colour_shows_fields(server):
    shown = in_terminal("run", "vote", "question", columns=24, NO_COLOR="1")
    text = without_escapes(shown)
    assert not COLOUR.search(shown) and max(map(len, text.splitlines())) <= 24
    assert "reasoning" in text and "tally" in text and '"' not in text


async def test_a_draft_shows_fields_as_they_stream_and_restarts_on_repair():
    model = ScriptedModel(['{"verdict": "half a sent', {"verdict": "whole"}])
    step = {"name": "work", "agent": "solo", "output": {"verdict": "str"}}
    crew = Crew(model=model, agents={"solo": {}}, protocol={"type": "pipeline", "steps": [step]})
    transcript, seen = Transcript(), []
    async for message in crew.stream("task", deltas=True):
        transcript.add(message)
        if message.kind == "delta":
            seen.append(readable(transcript.drafts["work"]))
    assert seen == [{"verdict": "half a sent"}, {"verdict": "whole"}] and not transcript.drafts
