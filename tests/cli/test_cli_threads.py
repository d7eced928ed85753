"""`moot threads`."""

import json

import pytest
from click.testing import CliRunner
from desk import refund
from support import solo
from test_cli_approvals import terminal

from moot.cli import main
from moot.testing import ScriptedModel, call


@pytest.fixture(autouse=True)
def stored():
    crew = solo(ScriptedModel(["Hello \x1b[2J.", call("refund", customer="a", amount=1), "Hi."]), tools=[refund])
    for task, scope in [("Good day.", "ann"), ("Refund me.", "ann"), ("Morning.", "bo")]:
        crew.run(task, thread="t", scope=scope, deps=[])


def threads(*arguments, code=0):
    result = CliRunner().invoke(main, ["threads", *arguments], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def test_threads_are_listed_and_shown():
    header, bo, ann = threads().stdout.splitlines()
    assert header.split() == ["THREAD", "STATUS", "CREW", "SCOPE", "RUNS", "UPDATED", "TITLE"]
    assert "Morning." in bo and "waiting" in ann and "older threads" in threads("-n", "1").stderr
    (listed,) = json.loads(threads("--status", "waiting", "--json").stdout)["threads"]
    assert list(listed) == ["name", "scope", "crew", "runs", "title", "status", "updated"]
    assert "No such threads" in threads("--crew", "none").stderr

    shown = threads("show", "t", "--scope", "ann").stdout
    assert shown.index("Good day.") < shown.index(r"Hello \x1b[2J.") < shown.index("waiting: solo asks to call refund")
    whole = json.loads(threads("show", "t", "--scope", "ann", "-n", "1", "--json").stdout)
    assert [each["task"] for each in whole.pop("exchanges")] == ["Refund me."] and whole == listed


def test_deleting_never_guesses():
    assert "name its scope" in threads("delete", "t", code=2).stderr
    assert "no thread 't' of scope ''" in threads("delete", "t", "--scope", "", code=2).stderr
    assert "after `delete`" in threads("--scope", "bo", "delete", "t", code=2).stderr
    assert json.loads(threads("delete", "t", "--scope", "ann", "--json").stdout) == {"runs": 2, "memories": 0}
    assert "Deleted 1 run and 0 episodes" in threads("delete", "t").stdout


def test_in_a_terminal_deleting_asks_first():
    with terminal("threads", "delete", "t", "--scope", "ann") as person:
        assert "has 2 runs" in person.types("\n", after="for good?")
        assert person.exit_code() == 130
    assert len(json.loads(threads("--json").stdout)["threads"]) == 2
