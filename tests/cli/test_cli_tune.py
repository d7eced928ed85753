"""`moot tune`, against a loopback server."""

import json
import re
import signal
import subprocess
import threading
from collections import Counter
from pathlib import Path

import forked
import pytest
from fake_server import FakeServer
from support import MOOT, write
from test_cli import moot

from moot import Crew

CREW = """
    # Ours.
    model: {name: "openai:dear", price: {input: 10, output: 10}}
    agents: {solo: {}}
    protocol: {type: pipeline, steps: [{name: work, agent: solo}]}
"""
PLAIN = "crew: ./crew.yaml\ncases: cases.csv\nexpect: {equals: 'yes'}\n"
CHOICES = """
tune:
  model:
    - {name: "openai:poor", price: {input: 0.1, output: 0.1}}
    - {name: "openai:cheap", price: {input: 1, output: 1}}
"""


class Models:
    """All but `poor` are right. They hold back the reply to the call of number `pause_at`."""

    def __init__(self):
        self.asked, self.pause_at, self.paused, self.go_on = [], None, threading.Event(), threading.Event()

    def __call__(self, request):
        self.asked.append((request.body["model"], re.search(r"Question \d+", request.text)[0]))
        if len(self.asked) == self.pause_at:
            self.paused.set()
            self.go_on.wait(30)
        return "no" if request.body["model"] == "poor" else "yes"


@pytest.fixture(autouse=True)
def models(monkeypatch):
    write("crew.yaml", CREW)
    write("plain.yaml", PLAIN)
    write("s.yaml", PLAIN + CHOICES)
    write("cases.csv", "task\n" + "".join(f"Question {n}\n" for n in range(8)))
    with FakeServer(script := Models()) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        yield script


def test_it_reports_and_then_writes_the_crew_at_no_further_cost(models):
    first = moot("tune", "s.yaml", "--report", "page.html")
    assert "3 candidates, 4 cases to search on and 4 held out" in first.stderr
    for words in ("not proven", "It is cheaper, at 0.1 times", "too few to tell", "75.0 points worse", "log scale"):
        assert words in first.stdout
        assert words in Path("page.html").read_text()
    assert "passes more often" not in first.stdout
    assert re.search(r"100% ┤ +B.+O", first.stdout)
    assert "openai:cheap" in first.stdout.partition("What changed")[2]
    calls, hint = len(models.asked), re.search("`(--id .*)`", first.stderr)[1]
    again = moot("tune", "s.yaml", *hint.split(), "--json")
    found = json.loads(again.stdout)
    assert (len(models.asked), found["spent"]["calls"], found["best"]["rate"]) == (calls, calls, 1)
    assert (Crew.load("best.yaml").model.name, "# Ours." in Path("best.yaml").read_text()) == ("openai:cheap", True)


def test_a_missed_aim_writes_no_crew():
    ran = moot("tune", "s.yaml", "--max-usd", "0", "-o", "best.yaml", code=1)
    assert ("No crew was found" in ran.stdout, Path("best.yaml").exists()) == (True, False)


def test_a_dry_run_needs_no_key_and_stores_nothing(models, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL")
    listed = "openai:gpt-5.5,{name: 'openai:mine', price: {input: 1, output: 2}}"
    plan = json.loads(moot("tune", "plain.yaml", "--models", listed, "--dry-run", "--json", "--store", "s.db").stdout)
    assert plan["estimate"]["candidates"] == len(plan["candidates"]) > 2
    assert "mine" in moot("tune", "plain.yaml", "--models", listed, "--dry-run").stdout
    assert (models.asked, list(Path().rglob("*.db"))) == ([], [])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-o", "crew.yaml"], "own files"),
        (["--report", "cases.csv"], "own files"),
        (["-o", "nowhere/best.yaml"], "folder does not exist"),
        (["-o", "crew.yaml/best.yaml"], "folder does not exist"),
        (["-o", "both", "--report", "./both"], "two outputs"),
        (["-o", "s.db", "--store", "s.db"], "the store"),
        (["--models", "gpt"], "provider:name"),
        (["--models", "{name: 'openai:a', prise: 1}"], "price"),
        (["--models", "{name: 'openai:a'"], "--models"),
        (["--models", "[a]"], "or a mapping"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_spent(models, flags, message):
    ran = moot("tune", "s.yaml", *flags, code=2)
    assert (message in ran.stderr, models.asked) == (True, []), ran.stderr


def test_a_spent_budget_says_how_to_go_on(models):
    stopped = moot("tune s.yaml --budget calls=6 --fresh -o best.yaml --report page.html", code=3)
    assert (len(models.asked), Path("best.yaml").exists()) == (6, False)
    assert "with a higher --budget and without --fresh, goes on" in stopped.stderr
    assert "unfinished" in Path("page.html").read_text()
    moot("tune s.yaml --budget calls=20")
    assert len(models.asked) == 20


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT], ids=["kill", "ctrl-c"])
def test_the_same_command_goes_on_and_repeats_no_finished_call(models, how):
    arguments, models.pause_at = ["tune", "s.yaml", "--concurrency", "1", "-o", "best.yaml"], 7
    with forked.Popen([*MOOT, *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert models.paused.wait(60)
        process.send_signal(how)
        said = process.communicate(timeout=30)[1]
    models.go_on.set()
    assert (process.returncode, "The same command goes on" in said) == (130 if how == signal.SIGINT else -9, True)
    again = moot(*arguments)
    assert ("going on with search" in again.stderr, Path("best.yaml").exists()) == (True, True)
    assert Counter(models.asked) - Counter(set(models.asked)) == {models.asked[6]: 1}  # the one that was under way


def test_a_transcript_says_that_a_call_was_reused():
    write("s.yaml", PLAIN + "tune: {protocol.steps: [[{name: other, agent: solo}]]}")
    original, rival = json.loads(moot("tune", "s.yaml", "--json").stdout)["tried"]
    assert "reused" not in moot("show", original["run"], "--calls").stdout
    for flags in ([], ["--calls"]):
        assert "reused from another candidate's run" in moot("show", rival["run"], *flags).stdout


def test_a_file_that_the_crew_names_is_not_written_over(models):
    source = "def look() -> str:\n    return ''\n"
    Path("desk.py").write_text(source)
    crew = "{agents: {a: {tools: ['./desk.py:look']}}, protocol: {type: vote, voters: [a]}}"
    Path("tools.yaml").write_text(f"crew: {crew}\ncases: [{{task: Go}}]\n")
    refused = moot("tune", "tools.yaml", "--models", "openai:any", "-o", "desk.py", code=2)
    assert ("write to another" in refused.stderr, Path("desk.py").read_text()) == (True, source)
