"""`moot chat`, from a pipe and at a terminal."""

import json
import shlex
import signal
from pathlib import Path

import pytest
from click.testing import CliRunner
from fake_server import Call, FakeServer, Fault, Reply, Status
from serving import eventually
from support import write
from test_cli_approvals import TOOLS, calls, terminal

from moot.cli import main

CREW = """
    inputs: {tone: {type: str, default: calm}}
    agents: {clerk: {instructions: "Be {tone}.", tools: ["./tools.py:mail"]}}
    protocol: {type: pipeline, steps: [{name: work, agent: clerk}]}
"""


@pytest.fixture
def server(monkeypatch):
    write("tools.py", TOOLS)
    write("crew.yaml", CREW)
    with FakeServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("MOOT_MODEL", "openai:x")
        monkeypatch.setenv("PROMPT_TOOLKIT_NO_CPR", "1")  # the tests' terminal does not say where its cursor is
        yield server


def piped(lines, *arguments, code=0):
    result = CliRunner().invoke(main, arguments or ["chat", "crew.yaml"], input=lines, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def exchanges():
    return json.loads(piped("", "threads", "show", "t", "--json").stdout)["exchanges"]


def at_prompt(person, keys):
    """Type once the chat asks for a message, and give what was shown before."""
    return person.types(keys, after=">")


def test_each_line_of_a_pipe_is_a_message_and_the_hint_comes_back(server):
    server.script = ["One.", "Two.", "Three."]
    write("lease.txt", "The rent is 900.")
    flags = "-i", "tone=very brisk", "--scope", "ann", "--store", "s.db", "--attach", "lease.txt", "-m", "openai:y"
    first = piped("Hello\n\nAnd?\n", "chat", "crew.yaml", *flags)
    assert first.stdout == "One.\nTwo.\n" and "clerk has the floor" in first.stderr
    again = piped("Still there?", *shlex.split(first.stderr.splitlines()[-1])[1:])
    last = server.requests[-1]
    assert again.stdout == "Three.\n" and last.body["model"] == "y"
    assert "Be very brisk." in last.text and "Two." in last.text and last.text.count("The rent is 900.") == 1


def test_a_pipe_goes_on_after_a_turn_that_fails_or_waits(server):
    server.script = [Status(400, "no such model"), Call("mail", {"to": "ann"}), "Fine.", "Yes."]
    result = piped("One\nTwo\nThree\n", code=1)
    assert result.stdout == "Fine.\n" and "no such model" in result.stderr and "moot approve" in result.stderr
    assert json.loads(piped("Four\n", "chat", "crew.yaml", "--json").stdout)["output"] == "Yes."


@pytest.mark.parametrize(
    ("flags", "words"),
    [(["-i", "tune=x"], "tone"), (["--budget", "cals=1"], "calls"), (["--attach", "none"], "does not exist")],
)
def test_what_would_refuse_every_message_is_said_before_the_first(server, flags, words):
    assert words in piped("", "chat", "crew.yaml", *flags, code=2).stderr


def test_words_stream_and_are_taken_back_and_a_paste_is_one_message(server):
    write("crew.yaml", CREW.replace('tools: ["./tools.py:mail"]', "tools: [calculator]"))
    adding = Reply("Let me add it up, which will take a moment or two.", (Call("calculator", {"expression": "1+1"}),))
    server.script, server.holding = [adding, "It is \x1b]0;two\x07.", "Again.", "Unmarked."], True
    with terminal("chat", "crew.yaml", "--thread", "t") as person:
        at_prompt(person, "\x1b[200~One\rplus one\x1b[201~?\r")
        person.reads("Let me")
        server.holding = False
        shown = person.reads("● clerk")
        assert "clerk used calculator" in shown and "taken back: Let me add" in shown
        assert r"It is \x1b]0;two\x07." in at_prompt(person, "\x1b[A\x7f!\r")
        person.reads("● clerk")
        at_prompt(person, "Two\rlines\r")
        person.reads("● clerk")
        at_prompt(person, "\x04")
        assert person.exit_code() == 0
    assert [each["task"] for each in exchanges()] == ["One\nplus one?", "One\nplus one!", "Two\nlines"]


def test_ctrl_c_stops_a_turn_and_neither_it_nor_a_failure_ends_the_chat(server):
    server.script = [Fault.STALL, Status(400, "no such model"), Fault.STALL]
    with terminal("chat", "crew.yaml", "--thread", "t") as person:
        at_prompt(person, "One\r")
        eventually(lambda: server.requests)
        person.process.send_signal(signal.SIGINT)
        person.reads("cancelled")
        at_prompt(person, "Never sent\x03")
        person.reads("Ctrl-D leaves.")
        at_prompt(person, "Two\r")
        person.reads("no such model")
        at_prompt(person, "Three\r")
        eventually(lambda: len(server.requests) == 3)
        person.process.terminate()
        assert person.exit_code() == 130
    assert [each["status"] for each in exchanges()] == ["cancelled", "failed", "interrupted"]


def test_a_request_is_left_waiting_and_offered_on_coming_back(server):
    server.script = [Call("mail", {"to": "ann"}), "It waits.", "I told her."]
    with terminal("chat", "crew.yaml", "--thread", "t") as person:
        at_prompt(person, "Tell Ann\r")
        person.types("l\n", after="[l]ater?")
        person.reads("left waiting")
        at_prompt(person, "Did you?\r")
        person.reads("● clerk")
        at_prompt(person, "\r")
        person.types("\x04", after="[l]ater?")
        assert person.exit_code() == 0 and not Path("calls").exists()
    with terminal("chat", "crew.yaml", "--thread", "t") as person:
        shown = person.types("a\n", after="[l]ater?")
        assert shown.index("Tell Ann") < shown.index("It waits.") < shown.index('"ann"')
        person.reads("● clerk")
        assert "I told her." in at_prompt(person, "\x04")
        assert person.exit_code() == 0 and calls() == ["ann"]


def test_words_stream_after_a_decision_too(server):
    server.script = [Call("mail", {"to": "ann"}), "Very well."]
    with terminal("chat", "crew.yaml") as person:
        at_prompt(person, "Tell Ann\r")
        person.types("d\n", after="[l]ater?")
        person.types("\n", after="(optional):")
        person.reads("Very well.")
    assert server.requests[-1].body.get("stream")
