"""Runs that wait for a person: settled by other processes, and at a terminal's prompt."""

import json
import os
import pty
import re
import select
import signal
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import forked
import pytest
from click.testing import CliRunner
from fake_server import Call, FakeServer, Reply
from hypothesis import example, given
from hypothesis import strategies as st
from support import MOOT, solo, write

from moot import Crew, tool
from moot.cli import main
from moot.core.messages import Pending
from moot.views.requests import facts

TOOLS = """
    import time
    from moot import tool

    def note(text):
        with open("calls", "a") as file:
            file.write(text + "\\n")

    @tool(effect="act")
    def mail(to: str, body: str = ""):
        note(to)
        time.sleep(60 if to == "stuck" else 0)
        return "sent"

    @tool(effect="act")
    def pay():
        note("pay")
        raise TimeoutError

    def brief(reply):
        return len(reply) < 20 or "Too long."
"""
CREW = """
    task_labels: [private]
    agents: {clerk: {tools: ["./tools.py:mail", "./tools.py:pay", ask_human], checks: "./tools.py:brief"}}
    protocol: {type: pipeline, steps: [{name: work, agent: clerk}]}
"""
PLANNED = CREW.replace("checks:", "strategy: {type: plan, approval: always}, checks:")
RUN = ("run", "crew.yaml", "task", "--run-id", "r")


@pytest.fixture
def server(monkeypatch):
    write("tools.py", TOOLS)
    write("crew.yaml", CREW)
    with FakeServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("MOOT_MODEL", "openai:x")
        yield server


def here(*arguments, code=0):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


@contextmanager
def process(*arguments, **streams):
    streams = streams or {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with forked.Popen([*MOOT, *arguments], env=environment, encoding="utf-8", **streams) as started:
        try:
            yield started
        finally:
            started.kill()


class Person:
    def __init__(self, terminal, process):
        self.terminal, self.process, self.unread = terminal, process, b""

    def reads(self, text):
        """What is shown up to this text."""
        while text.encode() not in (shown := re.sub(rb"\x1b\[[\d;?]*[a-zA-Z]|\r", b"", self.unread)):
            assert select.select([self.terminal], [], [], 60)[0], shown
            self.unread += os.read(self.terminal, 65536)
        before, _, self.unread = shown.partition(text.encode())
        return before.decode()

    def types(self, keys, after=""):
        shown = after and self.reads(after)
        os.write(self.terminal, keys.encode())
        return shown

    def exit_code(self):
        while self.process.poll() is None:
            if select.select([self.terminal], [], [], 0.05)[0]:
                self.unread += os.read(self.terminal, 65536)
        return self.process.returncode


@contextmanager
def terminal(*arguments):
    ours, theirs = pty.openpty()
    try:
        with process(*arguments, stdin=theirs, stdout=theirs, stderr=theirs) as started:
            yield Person(ours, started)
    finally:
        os.close(ours)
        os.close(theirs)


def calls():
    return Path("calls").read_text().split() if Path("calls").exists() else []


def test_two_processes_race_to_approve_and_the_tool_runs_once(server):
    server.script = [Reply("Ann must know.", calls=(Call("mail", {"to": "ann"}),)), "told her"]
    waiting = here(*RUN, "--json", code=4)
    [request] = json.loads(waiting.stdout)["pending"]
    assert (request["kind"], request["tool"], request["arguments"]) == ("approval", "mail", {"to": "ann"})
    for fact in ("Ann must know.", "it is an `act` tool", 'to: "ann"', f"moot approve r {request['id']}"):
        assert fact in waiting.stderr
    assert calls() == []
    with ExitStack() as stack:
        rivals = [stack.enter_context(process("approve", "r")) for _ in range(2)]
        outcomes = sorted((rival.communicate(timeout=60)[0], rival.returncode) for rival in rivals)
    assert outcomes == [("", 2), ("told her\n", 0)] and calls() == ["ann"]


def test_a_denial_and_its_reason_reach_the_model(server):
    server.script = [Call("mail", {"to": "ann"}), "not sent"]
    here(*RUN, code=4)
    assert here("deny", "r", "--reason", "She has left.").stdout == "not sent\n"
    assert "She has left." in server.requests[-1].text and calls() == []
    assert re.search(r'(?s)to: "ann".*user denied \w+: She has left', here("show", "r").stdout)


def test_a_kill_in_the_middle_of_a_call_leaves_it_in_doubt(server):
    server.script = [Call("mail", {"to": "stuck"}), "finished"]
    here(*RUN, code=4)
    with process("approve", "r") as approving:
        while not calls():
            assert approving.poll() is None, approving.stderr.read()
            time.sleep(0.02)
    [request] = json.loads(here("resume", "r", "--json", code=4).stdout)["pending"]
    assert request["kind"] == "in_doubt"
    assert here("answer", "r", request["id"], "It arrived.").stdout == "finished\n"
    assert "It arrived." in server.requests[-1].text and calls() == ["stuck"]


async def test_a_run_whose_code_is_in_an_app_keeps_the_decision_for_it(server):
    launches = []

    @tool(effect="act")
    def launch():
        launches.append(1)

    server.script = [Call("launch"), "launched"]
    crew = solo("openai:x", tools=[launch])
    assert (await crew.arun("task", run_id="r")).status == "waiting"
    with process("approve", "r") as approving:
        said = approving.communicate(timeout=60)[1]
    assert "the decision is recorded" in said and "continue the run from that app" in said
    assert (approving.returncode, launches) == (2, [])
    assert (await crew.attach("r").resume()).output == "launched" and launches == [1]


def test_each_kind_of_request_is_settled_at_the_prompt(server):
    write("crew.yaml", PLANNED)
    letters = Call("mail", {"to": "ann\u200b", "body": "a\nb\u202e"}), Call("mail", {"to": "bob"})
    plan = {"reason": "Simplest.", "steps": ["Write", "Rest"]}
    question = Call("ask_human", {"question": "Which colour?"})
    server.script = [plan, question, Reply("They must know.", calls=letters), Call("pay"), "written", "rested", "over"]
    with terminal(*RUN) as person:
        person.types("a\na\na")  # before any prompt
        assert re.search(r"Simplest.*\n +1\. +Write *\n +2\. +Rest", person.types("\n", after="[l]ater? "))
        person.types("a\na\n", after="[l]ater? ")
        assert "Which colour?" in person.types("r\n", after="[r]eply, [d]ecline, [l]ater? ")
        person.types("x" * 5000 + "\n", after="Answer: ")
        assert "more than a terminal's line holds" in person.types("Blue\n", after="Answer: ")
        shown = person.types("\n", after="[l]ater? ")
        for fact in ("They must know.", "it is an `act` tool", r'"ann\u200b"', r'"a\n"', r'"b\u202e"'):
            assert fact in shown
        person.reads("[l]ater? ")
        assert calls() == []
        person.types("d\n")
        person.types("Not her.\n", after="(optional): ")
        assert '"bob"' in person.types("approve\n", after="[l]ater? ")
        assert "with no arguments" in person.types("a\n", after="[l]ater? ")
        assert "may or may not" in person.types("r\n", after="[s]kip it, [l]ater? ")
        person.types("g\n", after="[s]kip it, [l]ater? ")
        person.types("Paid once.\n", after="Result: ")
        person.reads("[x] 2.")
        assert person.exit_code() == 0
    assert calls() == ["bob", "pay", "pay"]
    assert all(words in server.requests[-1].text for words in ("Blue", "Not her.", "Paid once."))


def test_a_request_may_be_left_or_settled_elsewhere(server):
    server.script = [[Call("mail", {"to": name}) for name in ("ann", "bob", "cy")]]
    first = json.loads(here(*RUN, "--json", code=4).stdout)["pending"][0]["id"]
    with terminal(*RUN) as person:
        assert '"ann"' in person.reads("[l]ater? ")
        here("approve", "r", first, code=4)
        person.reads("settled elsewhere")
        assert '"bob"' in person.types("l\n", after="[l]ater? ")
        assert '"cy"' in person.reads("[l]ater? ")
        person.process.send_signal(signal.SIGINT)
        person.reads("moot approve r ")
        assert person.exit_code() == 4
    with terminal(*RUN) as person:
        person.types("\x04", after="[l]ater? ")
        assert person.exit_code() == 4
    assert calls() == ["ann"] and len(Crew.load("crew.yaml").run("task", run_id="r").pending) == 2


def test_a_choice_meant_for_one_request_never_decides_the_next(server):
    server.script = [[Call("mail", {"to": name}) for name in ("ann", "bob", "cy")]]
    first = json.loads(here(*RUN, "--json", code=4).stdout)["pending"][0]["id"]
    with terminal(*RUN) as person:
        person.reads("[l]ater? ")
        here("approve", "r", first, code=4)
        person.types("a\n", after="[l]ater? ")  # for ann, whose place bob has taken
        person.reads("choose again")
        person.types("a\n", after="[l]ater? ")
        person.types("a\n", after='"cy"')  # once too often
        person.types("l\n", after="[l]ater? ")
        assert person.exit_code() == 4
    assert calls() == ["ann", "bob"]


@pytest.mark.parametrize("flag", ["--no-input", "--json"])
def test_a_terminal_is_not_asked_when_told_not_to(server, monkeypatch, flag):
    monkeypatch.setattr("moot.cli.follow.can_ask", lambda: True)
    server.script = [Call("mail", {"to": "ann"})]
    assert "[a]pprove" not in here(*RUN, flag, code=4).stderr


def test_plans_rejections_and_labels_are_shown(server):
    write("crew.yaml", PLANNED)
    server.script = [{"reason": "Simplest.", "steps": ["Read", "Write"]}, "read", "written", "long " * 9, "short"]
    report = here(*RUN, code=4).stderr
    assert "  [ ] 1. Read\n  [ ] 2. Write\n" in report and "Simplest.\n  1. Read\n  2. Write\n" in report
    live, shown = here("approve", "r").stderr, here("show", "r").stdout
    for part in ("clerk [x] 1. Read", "  [x] 1. Read\n  [x] 2. Write\n", "brief rejected the reply of clerk: Too long"):
        assert part in live and part in shown
    assert re.search(r"clerk \(work\) \[private\] · message \d+\n  short", shown) and "[private]" not in live


@given(st.text(), st.text())
@example("to\u3164", "a\u00a0\u00ad\u034f\ufe0f\U000e0041\U000e0100\\u200b\r\n\n\tz\n")
def test_an_argument_is_shown_whole_and_with_nothing_invisible(name, value):
    request = Pending(kind="approval", agent="a", tool="t", arguments={name: value}, reason=value, rule="rule")
    rows = facts(request)
    assert "".join(map(json.loads, rows[-1][1].split("\n"))) == value
    shown = "".join(map("".join, rows)).replace("\n", "")
    assert shown.isprintable() and not set(shown) & set("\u3164\u034f\ufe0f\U000e0100")
