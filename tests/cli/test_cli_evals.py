import json
import os
import signal
import subprocess
import threading
from pathlib import Path

import forked
import pytest
from fake_server import FakeServer
from support import MOOT, write
from test_cli import HOSTILE, data, moot, obeyed, offered

SUMS = """
    crew: {agents: {solo: {}}, protocol: {type: pipeline, steps: [{name: work, agent: solo}]}}
    cases: sums.csv
    task: "{question}"
    expect: {number: "{answer}"}
"""


class Doubler:
    """Doubles the number after `#`, but for 3."""

    def __init__(self):
        self.asked, self.reached, self.go_on = [], threading.Event(), threading.Event()
        self.go_on.set()

    def __call__(self, request):
        number = int(request.text.split("#")[1].split()[0])
        if number == 5:
            self.reached.set()
            self.go_on.wait(30)
        self.asked.append(number)
        return "0" if number == 3 else str(2 * number)


@pytest.fixture(autouse=True)
def model(monkeypatch):
    write("sums.yaml", SUMS)
    write("sums.csv", "question,answer\n" + "".join(f"Double #{n} now,{2 * n}\n" for n in range(1, 9)))
    with FakeServer(model := Doubler()) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("MOOT_MODEL", "openai:x")
        yield model
        model.go_on.set()


def test_it_says_how_the_crew_did_and_how_to_read_a_failure():
    said = moot("eval sums.yaml --baseline single").stdout
    assert "7/8" in said and "87.5%" in said and "8 cases cannot tell sums from one agent" in said
    assert "number: expected 6, found 0" in said
    assert "Double #3" in moot(offered(said)[0]).stdout
    assert data("runs") == {"runs": []}


def test_a_crew_named_like_a_baseline_keeps_its_own_failures():
    write("sums.yaml", SUMS.replace("crew: {", "crew: {name: single, "))
    assert moot("eval sums.yaml --baseline single").stdout.count("single: number 1") == 2


def test_a_rival_that_never_answered_is_not_beaten():
    write("broken.py", "def fail(): raise OSError('no such model')")
    write("broken.yaml", "protocol: {type: pipeline, steps: [{name: work, call: ./broken.py:fail}]}")
    said = moot("eval sums.yaml --compare broken.yaml --report r.html")
    assert "Every run of broken failed" in said.stdout and "beats" not in said.stdout
    assert "no such model" in said.stderr and "Yes" not in Path("r.html").read_text()


def test_json_has_the_promised_fields():
    found = data("eval sums.yaml --baseline single,vote --repeats 2 --limit 4")
    assert (found["cases"], found["passed"], found["rate"], found["usage"]["calls"]) == (4, 6, 0.75, 8)
    assert found["interval"][0] < 0.75 < found["interval"][1]
    assert {name: each["rate"] for name, each in found["baselines"].items()} == {"single": 0.75, "vote": 0.75}


def test_exit_codes():
    moot("eval sums.yaml --min-pass 0.875")
    assert "below --min-pass" in moot("eval sums.yaml --min-pass 0.9", code=1).stderr
    assert "same command" in moot("eval sums.yaml --budget calls=2 --min-pass 0", code=3).stderr


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("sums.yaml --baseline singel", "did you mean 'single'"),
        ("sums.yaml --case 9", "unknown case '9'"),
        ("sums.yaml --csv sums.csv", "scenario's own files"),
        ("sums.yaml --report nowhere/r.html", "folder does not exist"),
        ("sums.yaml --budget dollars=1", "dollars"),
        ("sums.yaml --compare anthropic:claude-sonnet-4-6", "ANTHROPIC_API_KEY"),
        ("sums.yaml --rescore", "no finished eval"),
        ("suport", "did you mean 'support'"),
        ("crew.yaml", "this is a crew"),
    ],
)
def test_a_mistake_costs_nothing(line, complaint, model):
    write("crew.yaml", "agents: {a: {}}\nprotocol: {type: vote, voters: [a]}")
    assert complaint in moot(f"eval {line}", code=2).stderr
    assert not model.asked


def test_it_writes_a_page_and_a_sheet():
    moot("eval sums.yaml --report r.html --csv r.csv")
    assert "Double #3" in Path("r.html").read_text("utf-8")
    assert len(Path("r.csv").read_text("utf-8").splitlines()) == 9


def test_text_from_a_case_stays_text():
    write("sums.json", json.dumps([{"id": HOSTILE, "question": f"#3 {HOSTILE}", "answer": 1}]))
    write("sums.yaml", SUMS.replace("sums.csv", "sums.json"))
    assert not obeyed(moot("eval sums.yaml").output + moot("run sums.yaml").output)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_the_same_command_goes_on_after_a_kill(how, model):
    model.go_on.clear()
    command = [*MOOT, "eval", "sums.yaml", "--concurrency", "1", "--json"]
    with forked.Popen(command, stdout=subprocess.PIPE, env=os.environ) as process:
        assert model.reached.wait(60)
        process.send_signal(how)
        said = process.communicate(timeout=30)[0]
    if how == signal.SIGINT:
        assert (process.returncode, json.loads(said)["cases"]) == (130, 4)
    model.go_on.set()
    found = data("eval sums.yaml")
    assert (found["passed"], found["spent"]["calls"]) == (7, 9)
    assert [model.asked.count(n) for n in (1, 2, 3, 4, 6)] == [1] * 5


def test_run_plays_the_cases_and_check_counts_them():
    assert moot("run sums.yaml --case 2 --case 4").stdout == "4\n8\n"
    lines = moot("run sums.yaml --json").stdout.splitlines()
    assert [json.loads(line)["case"] for line in lines] == list("12345678")
    assert moot("run sums.yaml", "Double #21 now").stdout == "42\n"
    assert "--case" in moot("run vote x --case 1", code=2).stderr
    assert data("check sums.yaml")["cases"] == 8
    assert "eval of 8 cases" in moot("check sums.yaml").stdout
