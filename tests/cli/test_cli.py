"""The commands, in process and piped."""

import json
import os
import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner
from fake_server import Call, FakeServer, Reply, Status
from support import write

from moot.cli import COMMANDS, main
from moot.models.endpoint import Endpoint
from moot.models.wires.chat import Chat

SOLO = """
    inputs: {tone: {default: plain}}
    agents: {solo: {instructions: "Be {tone}."}}
    protocol: {type: pipeline, steps: [{name: work, agent: solo}]}
"""
TOOLS = """
    import time
    from moot import tool

    def add(a: int, b: int):
        print("adding")
        return a + b

    @tool(effect="act", timeout=0.05)
    def pay(amount: int):
        with open("paid", "a") as file:
            file.write("x")
        time.sleep(0.3 if open("paid").read() == "x" else 0)
        return "paid"
"""
HOSTILE = "a\x1b]0;title\x07\x1b[2J\x9b\r\u202e[bold]b[/]"


@pytest.fixture(autouse=True)
def server(monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))  # so that what a .env sets ends with the test
    write("solo.yaml", SOLO)
    write("tools.py", TOOLS)
    write("tooled.yaml", SOLO.replace('instructions: "Be {tone}."', 'tools: ["./tools.py:add", "./tools.py:pay"]'))
    with FakeServer() as server:
        os.environ.update(OPENAI_BASE_URL=f"{server.url}/v1", MOOT_MODEL="openai:x")
        yield server


def moot(line, *more, code=0, stdin=None):
    result = CliRunner().invoke(main, [*shlex.split(line), *more], input=stdin, catch_exceptions=False, color=True)
    assert result.exit_code == code, result.output
    return result


def data(line, *more, code=0):
    return json.loads(moot(line, *more, "--json", code=code).stdout)


def offered(text):
    """The commands in a report, without the word `moot`."""
    return re.findall(r"(?m)^  moot (.*)$", text)


def obeyed(text):
    return re.findall("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]", text)


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_is_listed_and_has_help(name):
    assert re.search(rf"(?m)^  {name} ", moot("--help").stdout)
    assert moot(name, "-h").stdout.startswith(f"Usage: moot {name}")


def test_version():
    assert re.fullmatch(r"moot \d+\.\d+\S*\n", moot("--version").stdout)


def test_text_goes_to_stdout_as_it_is_and_progress_to_stderr(server):
    server.script = [text := f"{'long ' * 100}[red]x[/] \x1b[1m 中文\n\tend"]
    result = moot("run solo.yaml hello -i tone=a=b")
    assert result.stdout == text + "\n"
    assert "solo (work)" in result.stderr and "done · 1 call · 25 tokens · cost unknown" in result.stderr
    assert "Be a=b." in server.requests[0].text and not server.requests[0].body.get("stream")


def test_structured_output_is_json_and_quiet_is_silent():
    result = moot("debate motion --quiet")
    assert json.loads(result.stdout).keys() == {"winner", "answer", "confidence", "reason", "dissent"}
    assert result.stderr == ""


def test_json_is_the_one_result_object_whatever_a_tool_prints(server):
    server.script = [Call("add", {"a": 1, "b": 2}), "three"]
    result = moot("run tooled.yaml sum --run-id r --json")
    assert json.loads(result.stdout) == {
        "run": "r",
        "status": "done",
        "output": "three",
        "reason": None,
        "warnings": [],
        "usage": {"calls": 2, "input_tokens": 40, "output_tokens": 10, "usd": None},
        "pending": [],
        "missing": [],
    }
    assert "adding\n" in result.stderr and 'solo → add {"a": 1, "b": 2} = 3\n' in result.stderr


def test_a_known_cost_is_shown_however_small():
    write("priced.yaml", SOLO + "    model: {name: 'openai:x', price: {input: 0.1, output: 0.1}}")
    assert "25 tokens · <$0.0001" in moot("run priced.yaml hello").stderr


def test_stdin_and_attachments_reach_the_agent(server):
    write("notes.txt", "the notes")
    moot("run solo.yaml - --attach notes.txt", stdin="\ufeffcafé 中文".encode())
    prompt = server.requests[0].text
    assert "café 中文" in prompt and "the notes" in prompt and "\ufeff" not in prompt


@pytest.mark.parametrize(("stdin", "cause"), [(b"\xff", "UTF-8"), (b"x" * 20_000_001, "20 MB")], ids=["bytes", "size"])
def test_bad_stdin_is_refused(stdin, cause):
    assert cause in moot("run solo.yaml -", stdin=stdin, code=2).stderr


def test_models_for_everyone_and_for_one(server):
    moot("run vote q --model critic=openai:b=c --model openai:a")
    assert sorted(request.body["model"] for request in server.requests) == ["a", "a", "b=c"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("rnu", "did you mean 'run'"),
        ("run debate", "needs a task"),
        ("run debat x", "did you mean 'debate'"),
        ("run solo.yaml x -i tome=1", "did you mean 'tone'"),
        ("run solo.yaml x -i tone=1 -i tone=2", "twice"),
        ("run solo.yaml x --model gpt", "provider:name"),
        ("run solo.yaml x --model sol=openai:x", "did you mean 'solo'"),
        ("run solo.yaml x --model anthropic:x", "ANTHROPIC_API_KEY"),
        ("run solo.yaml x --budget cals=1", "did you mean 'calls'"),
        ("run solo.yaml x --budget tokens=200,000", "LIMIT=NUMBER"),
        ("run solo.yaml x --budget \udcff=1", "unknown key"),
        ("run solo.yaml x --budget usd=nan", "LIMIT=NUMBER"),
        ("run solo.yaml x --budget calls=1.5", "integer"),
        ("run solo.yaml x --budget usd=1", "no price"),
        ("run solo.yaml x --attach gone.txt", "gone.txt"),
        ("run solo.yaml x --run-id a/b", "run id"),
        ("runs --status dnoe", "done"),
        *((f"{name} gone", "no run 'gone'") for name in ("show", "resume", "cancel", "approve", "deny")),
    ],
)
def test_a_mistake_exits_2_and_runs_nothing(server, line, cause):
    result = moot(line, code=2)
    assert cause in result.stderr and not result.stdout and not server.requests


def test_every_fault_has_its_own_line():
    write("bad.yaml", "agents: {a: {rol: judge}}\nprotocol: {type: vote, voters: [b]}")
    lines = moot("run bad.yaml x -i y --budget z", code=2).stderr.splitlines()
    starts = ["error: -i 'y'", "error: --budget 'z'", "error: bad.yaml:1: ", "error: bad.yaml:2: "]
    assert [line[: len(start)] for line, start in zip(lines, starts, strict=True)] == starts
    report = data("check bad.yaml", code=2)
    assert not report["valid"] and [fault["line"] for fault in report["faults"]] == [1, 2]


def test_a_bad_store_is_one_line():
    write("notes.db", "not a database, and long enough to be read as one" * 10)
    assert re.fullmatch(r"error: .*notes\.db.*\n", moot("runs --store notes.db", code=1).stderr)


def test_a_stopped_run_says_how_to_go_on(server):
    result = moot("debate x --budget calls=2,seconds=99 --store 'my runs.db' --scope \"o'k\" --run-id=-r", code=3)
    assert result.stdout == ""
    for part in ("Reason: the run's budget of 2 calls", "Achieved:\n  opening/", "Missing: rebuttal-1/pro"):
        assert part in result.stderr
    [command] = offered(result.stderr)
    resumed = moot(command)
    assert "rebuttal-1" in resumed.stderr and "opening" not in resumed.stderr
    assert f"done · {len(server.requests)} calls" in resumed.stderr


@pytest.mark.parametrize("budget", ["calls=0", "tokens=5", "solo.calls=0", "seconds=0"])
def test_the_offered_budget_is_enough_to_go_on(budget):
    [command] = offered(moot("run solo.yaml x --budget", budget, code=3).stderr)
    assert moot(command).stdout == "words\n"


def test_the_offered_command_tells_scopes_apart():
    moot("run solo.yaml x --run-id r --scope other")
    [command] = offered(moot("run solo.yaml x --run-id r --budget calls=0", code=3).stderr)
    assert moot(command).stdout == "words\n"


def test_a_run_in_memory_offers_no_command():
    report = moot("run solo.yaml x --budget calls=0 --store :memory:", code=3).stderr
    assert "cannot be continued" in report and not offered(report) and not Path(".moot").exists()


def test_a_failed_run_resumes_on_another_model(server):
    server.script = [Status(404, "no such model")]
    assert "no such model" in moot("run solo.yaml x --run-id order-7", code=1).stderr
    assert data("resume ord --model openai:other")["status"] == "done"
    assert server.requests[-1].body["model"] == "other"


def test_a_run_id_is_used_once(server):
    assert data("run solo.yaml x --run-id r") == data("run solo.yaml x --run-id r") == data("resume r")
    assert "another task" in moot("run solo.yaml y --run-id r", code=2).stderr
    assert len(server.requests) == 1


def test_warnings_are_shown_even_when_quiet(server):
    server.script = [Reply("hello", usage=None)]
    assert moot("run solo.yaml x -q").stderr.startswith("warning: openai:x reports no usage")


def test_the_tiny_model_is_owned_up_to_once(server, monkeypatch):
    monkeypatch.setattr("moot.Model.connect", lambda model: Chat(model, Endpoint(f"{server.url}/v1")))
    report = moot("run vote x --model local:tiny").stderr
    assert report.count("cannot judge") == 1 and "4B" in report
    assert "cannot judge" not in moot("run vote x").stderr


@pytest.mark.parametrize(
    ("choice", "paid", "told"), [("approve", "xx", "paid"), ("answer", "x", "TEXT"), ("deny", "x", "Do not try")]
)
def test_a_waiting_run_is_settled_by_an_offered_command(server, choice, paid, told):
    server.script = [Call("pay", {"amount": 5}), "settled"]
    report = moot(offered(moot("run tooled.yaml x --run-id r", code=4).stderr)[0], code=4).stderr
    assert re.search(r"(?s)\(in_doubt\): solo called pay.*amount: 5\n", report)
    assert offered(moot("show r").stdout) == offered(report)
    [command] = [each for each in offered(report) if each.startswith(choice)]
    assert moot(command).stdout == "settled\n"
    assert Path("paid").read_text() == paid and told in server.requests[-1].text
    assert "nothing left to decide" in moot(command, code=2).stderr


def test_cancel_holds_until_resume():
    moot("run solo.yaml x --run-id r --budget calls=0", code=3)
    assert data("cancel r")["status"] == "cancelled"
    moot("run solo.yaml x --run-id r", code=130)
    moot("resume r --budget calls=1")
    assert "already finished" in moot("cancel r").stderr


def test_runs_lists_and_filters():
    assert "No runs" in moot("runs").stderr and data("runs") == {"runs": []} and not Path(".moot").exists()
    moot("run solo.yaml 'first task' --run-id a")
    moot("run vote second --run-id b --scope acme --budget calls=0", code=3)
    header, newer, older = moot("runs").stdout.splitlines()
    assert header.split() == ["RUN", "STATUS", "CREW", "SCOPE", "STARTED", "CALLS", "COST", "TASK"]
    assert newer.split()[:4] == ["b", "stopped", "vote", "acme"] and re.search(r"1 +unknown +first task$", older)
    for flags, ids in {"--crew solo": "a", "--status stopped": "b", "--scope acme": "b", "--limit 0": "ba"}.items():
        assert [run["run"] for run in data(f"runs {flags}")["runs"]] == list(ids)
    assert "older runs" in moot("runs --limit 1").stderr


def test_show_reads_a_run(server):
    server.script = [Call("add", {"a": 1, "b": 2}), "three"]
    moot("run tooled.yaml 'the sum' --run-id r")
    brief, full = moot("show r").stdout, moot("show r --calls").stdout
    assert re.search(r"(?s)the sum.*solo \(work\) · message \d+\n  three.*Answer.*done · 2 calls", brief)
    assert "add" not in brief
    assert "solo → openai:x" in full and "solo → add" in full and "solo ← add" in full
    messages = [json.loads(line) for line in moot("show r --json").stdout.splitlines()]
    assert [message["seq"] for message in messages] == list(range(1, len(messages) + 1))
    assert {"task", "model_call", "tool_result", "reply", "status"} <= {message["kind"] for message in messages}


def test_no_control_character_is_passed_on(server):
    server.script = [Call("add", {HOSTILE: HOSTILE}), Status(400, HOSTILE), HOSTILE]
    results = [
        moot("run tooled.yaml", HOSTILE, "--scope", HOSTILE, "--run-id", "r\x9b", code=1),
        moot("resume r --json"),
        *(moot(line) for line in ("runs", "runs --json", "show r --calls", "show r --json")),
        *(moot(line, HOSTILE, code=2) for line in ("", "show", "check", "runs", "runs --status")),
    ]
    assert [obeyed(result.stdout + result.stderr) for result in results] == [[]] * len(results)
    assert json.loads(results[1].stdout)["output"] == HOSTILE


def test_dotenv_fills_in_what_the_environment_lacks(server):
    del os.environ["MOOT_MODEL"]
    Path(".env").write_bytes(b"\xef\xbb\xbfMOOT_MODEL=openai:from-file\r\nMOOT_STORE=file.db\r\n")
    os.environ["MOOT_STORE"] = "real.db"
    moot("run solo.yaml x")
    assert server.requests[0].body["model"] == "from-file"
    assert Path("real.db").exists() and not Path("file.db").exists()
    Path(".env").write_bytes("A=b".encode("utf-16"))
    assert "UTF-8" in moot("runs", code=2).stderr


def test_check_needs_no_model_and_leaves_no_store():
    del os.environ["MOOT_MODEL"]
    assert moot("check debate").stdout.startswith("debate is valid")
    report = data("check solo.yaml --model anthropic:x")
    assert report["valid"] and report["agents"] == {"solo": "anthropic:x"} and not Path(".moot").exists()


@pytest.mark.parametrize(
    ("given", "file"), [("", "crew.yaml"), ("'my app'", "my app/crew.yaml"), ("a/b.yml", "a/b.yml")]
)
def test_init_writes_a_crew_that_runs_and_never_overwrites(given, file):
    [command] = offered(moot(f"init {given}").stdout)
    assert moot(command).stdout == "words\n"
    Path(file).write_text("mine")
    assert "already exists" in moot(f"init {given}", code=2).stderr
    assert Path(file).read_text() == "mine"


def test_a_failed_run_goes_on_with_a_mended_crew_and_keeps_its_steps():
    crew = "agents: {a: }\nprotocol: {type: pipeline, steps: [{name: a, agent: a}, {name: b, call: './f.py:%s'}]}"
    write("f.py", "def broken(): raise KeyError\ndef mended(): return 'fine'")
    write("two.yaml", crew % "broken")
    assert "moot resume r --crew FILE" in moot("run two.yaml x --run-id r", code=1).stderr
    write("two.yaml", crew % "mended")
    result = json.loads(moot("resume r --crew two.yaml --json").stdout)
    assert (result["output"], result["usage"]["calls"]) == ("fine", 1)
