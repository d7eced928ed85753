"""`moot memory`, `--thread`, and how memory is shown and drawn."""

import io
import json
import re
import subprocess
import time
from pathlib import Path

import forked
import pytest
from fake_server import Call, FakeServer, Fault, Status
from support import MOOT, write
from test_cli import HOSTILE, data, moot, obeyed
from test_cli_check import TOOLS, check, drawn

from moot.cli.terminal import Terminal

CREW = """
    name: desk
    agents: {helper: %s}
    protocol: {type: pipeline, steps: [{name: reply, agent: helper}]}
"""


@pytest.fixture(autouse=True)
def server(monkeypatch):
    write("desk.yaml", CREW % "{memory: {episodic: true, shared: team}}")
    write("policies/refunds.md", "Refunds are possible for thirty days.")
    with FakeServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("MOOT_MODEL", "openai:x")
        yield server


@pytest.fixture
def remembered(server):
    """The ids of Bob's episode, and of Ann's episode and shared fact."""
    server.script = [Call("remember", {"text": f"Zanzibar {HOSTILE}", "shared": "team"}), "Noted", "Boiling"]
    moot("run desk.yaml Marmalade --scope ann")
    moot("run desk.yaml Kettles --scope bob")
    return ids("list")


def ids(line):
    return [each["id"] for each in data(f"memory {line}")["memories"]]


def on_disk(*words):
    stored = b"".join(path.read_bytes() for path in Path(".moot").rglob("*") if path.is_file()).lower()
    return [word for word in words if word.encode() in stored]


def test_memories_are_listed_searched_and_exported(remembered):
    bobs, anns, shared = remembered
    table = moot("memory list").stdout
    assert table.split()[:7] == ["ID", "CREW", "AGENT", "SCOPE", "KIND", "DATE", "TEXT"] and not obeyed(table)
    assert re.search(rf"{shared} +desk +team \(shared\) +ann +fact +\d{{4}}-\d\d-\d\d +Zanzibar", table)
    assert ids("list --scope ann") == [anns, shared] and ids("list --agent team") == [shared]
    assert ids("search kettle") == [bobs] and ids("search kettle --scope ann") == ids("list --crew other") == []
    assert ids("list -n 1") == [bobs] and "--limit 0" in moot("memory list -n 1").stderr
    assert "No such memories" in moot("memory search", '" OR *').stderr
    assert "No such memories" in moot("memory list --scope=").stderr
    exported = moot("memory export").stdout
    lines = [json.loads(line) for line in exported.splitlines()]
    assert lines == data("memory list")["memories"] and lines[2]["text"].endswith(HOSTILE) and not obeyed(exported)
    assert " ".join(sorted(lines[0])) == "agent created crew id importance kind labels scope shared source text"


@pytest.mark.parametrize("line", ["list", "search x", "export", "erase --scope ann"])
def test_looking_leaves_no_store_behind(line):
    assert ".moot" in moot(f"memory {line}").output and not Path(".moot").exists()


def test_forget_removes_all_that_it_is_given_or_nothing(remembered):
    bobs, anns, shared = remembered
    assert "no memory 'nope'" in moot(f"memory forget {anns} nope", code=2).stderr
    assert f"no memory '{bobs}'" in moot(f"memory forget {anns} {bobs} --scope ann", code=2).stderr
    assert "moot memory erase --scope ann" in moot("memory forget --scope ann", code=2).stderr
    assert "--scope" in moot("memory erase", code=2).stderr and "empty" in moot("memory erase --scope=", code=2).stderr
    assert ids("list") == remembered
    assert moot(f"memory forget {anns} {bobs} {bobs}").stdout == "Forgot 2 memories.\n" and ids("list") == [shared]


def test_erase_asks_in_a_terminal(remembered, monkeypatch):
    monkeypatch.setattr("click.testing._NamedTextIOWrapper.isatty", lambda stream: stream.name == "<stdin>")
    for refusal in ("n\n", "\n", ""):
        assert "1 run and 2 memories" in moot("memory erase --scope ann", stdin=refusal, code=130).stderr
    assert ids("list") == remembered
    assert "Erased 1 run and 2 memories" in moot("memory erase --scope ann", stdin="y\n").stdout
    assert data("memory erase --scope bob --yes") == {"runs": 1, "memories": 1}


def test_erase_stops_a_run_in_another_process_and_leaves_no_text(server, remembered):
    server.script, before = [Fault.STALL], len(server.requests)
    command = [*MOOT, "run", "desk.yaml", "Xylophone", "--scope", "ann", "--json"]
    with forked.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8") as process:
        try:
            while len(server.requests) == before:
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.02)
            words = ["marmalade", "zanzibar", "xylophone", "kettles"]
            assert data("memory erase --scope ann") == {"runs": 2, "memories": 2}
            out, err = process.communicate(timeout=60)
        finally:
            process.kill()
    assert (process.returncode, json.loads(out)["status"]) == (130, "cancelled")
    assert "erased" in err and "moot resume" not in err and "Traceback" not in err
    assert on_disk(*words) == ["kettles"] and ids("list") == remembered[:1]


def test_a_thread_and_recalls_are_shown(server):
    write("desk.yaml", CREW % "{memory: {episodic: true, knowledge: ./policies}}")
    first = moot("run desk.yaml 'Any refunds?' --thread t --run-id one").stderr
    assert "· helper found 1 passage in policies/refunds.md\n" in first and "recalled" not in first
    for shown in (moot("run desk.yaml 'And later?' --thread t --run-id two").stderr, moot("show two").stdout):
        assert "· earlier in this thread: Any refunds?" in shown and "helper recalled 1 memory from run one" in shown
    assert "thirty days" in moot("show two --calls").stdout.partition("helper → openai:x")[0]
    assert "thread's name" in moot("run desk.yaml x --thread=", code=2).stderr


def test_compactions_and_subagents_are_shown(server):
    write("desk.yaml", CREW % "{subagents: true, memory: {window: 1, summary: true}}")
    server.script = [Call("delegate", {"task": "Count"}), "Seven", Call("notes", {"text": "7"}), "So far"]
    server.script += [Status(500), "The end"]
    for shown in (moot("run desk.yaml --run-id r", "long " * 200).stderr, moot("show r").stdout):
        assert re.search(r"helper's subagent \(reply\).*\n  Seven", shown)
        assert shown.count("helper compacted its context") == 1
    calls = moot("show r --calls").stdout
    assert ", summing up)" in calls and ", compacted)" in calls and "<cut to 600 of " in calls


def test_a_debate_takes_a_thread_and_shows_its_quotation_reports(server):
    server.script = ['It says "possible for thirty days".', 'It says "never in any case".']
    live = moot("debate Refunds --attach policies/refunds.md --thread t --run-id r").stderr
    for shown in (live, moot("show r").stdout, moot("show r --calls").stdout):
        assert re.search(r'quotations \(.*\n  VERIFIED in refunds.md: "possible for thirty days"', shown)
        assert re.search(r'quotations \(.*\n  NOT VERIFIED: "never in any case"', shown)
    assert "earlier in this thread: Refunds" in moot("debate Again --thread t").stderr


@pytest.mark.parametrize("columns", [30, 120])
def test_a_terminal_of_any_width_shows_the_text(columns, monkeypatch):
    monkeypatch.setenv("COLUMNS", str(columns))
    out = io.StringIO()
    Terminal(out).table([["ID", "TEXT"], ["0123456789abcdef", "word " * 40]], wrap_last=True)
    assert out.getvalue().count("word") == 40 and max(map(len, out.getvalue().splitlines())) <= columns


def test_each_source_and_memory_is_drawn_once():
    crew = """
agents:
  a: {memory: {episodic: true, knowledge: {path: ./policies, labels: untrusted}, shared: x/y}}
  b: {memory: {shared: x/y}, tools: [{mail: {approval: never}}]}
protocol: {type: debate, debaters: [a, b], judge: j}
""".replace("protocol:", "  j: {memory: {knowledge: {path: ./policies, labels: untrusted}}}\nprotocol:")
    mermaid = check(TOOLS + crew, "--graph", code=2).stdout
    graph, red = drawn(mermaid)
    shared = "shared x#47;y"
    assert set(graph) == {"task", "a", "b", "j", "mail", "policies", shared, "a#39;s memory", "b#39;s memory"}
    assert {("policies", "j"), ("a", shared), (shared, "b")} <= set(graph.edges) and ("policies", "a") in red
    assert mermaid.count('[("policies') == 1 and "subgraph" not in mermaid
