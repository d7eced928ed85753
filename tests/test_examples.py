"""Each example works as its reader would run it, on a stand-in for their model."""

import json
import os
import runpy
import sys
import threading
from contextlib import contextmanager
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import forked
import nbformat
import pytest
from click.testing import CliRunner
from fake_server import Call, FakeServer, Fault
from nbclient import NotebookClient
from support import example_app

from moot.cli import main

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def server(monkeypatch):
    with FakeServer() as server:
        monkeypatch.setenv("MOOT_MODEL", "openai:any")
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        yield server


def test_the_script(server, capsys):
    ruling = {"motion_is": "rejected", "why": "Nobody is in on Saturday."}
    server.script = lambda request: ruling if "motion_is" in str(request.schema) else None
    runpy.run_path(str(EXAMPLES / "script.py"))["main"]("Ship on Fridays")
    printed = capsys.readouterr()
    assert printed.out == "The motion is rejected: Nobody is in on Saturday.\n"
    assert "con has spoken (rebuttal-1/con)" in printed.err


@contextmanager
def desk():
    """The app in a process of its own, which ends with kill -9."""

    def ask(method, path, **body):
        request = Request(
            f"{url}/tickets/{path}", json.dumps(body).encode(), {"Content-Type": "application/json"}, method=method
        )
        try:
            response = build_opener(ProxyHandler({})).open(request, timeout=90)
        except HTTPError as refusal:
            response = refusal
        with response:
            return json.load(response)

    with example_app(EXAMPLES / "approval_app") as url:
        yield ask


def test_the_app_keeps_a_waiting_run_and_a_working_one_across_a_kill(server):
    stalled, outbox = threading.Event(), Path("outbox.txt")

    def clerk(request):
        if "Slow" in request.text and not stalled.is_set():
            stalled.set()
            return Fault.STALL
        return "Finished." if len(request.body["messages"]) > 2 else Call("send_reply", {"text": "It left today."})

    server.script = clerk
    with desk() as ask:
        assert ask("PUT", "7", text="Where is my tea?")["run"] == "7"
        (request,) = ask("GET", "7")["pending"]
        assert request["arguments"] == {"text": "It left today."}
        ask("PUT", "8", text="Slow delivery!")
        assert stalled.wait(60)
    with desk() as ask:
        assert ask("PUT", "7", text="Where is my tea?")["pending"] == [request] and not outbox.exists()
        assert ask("POST", f"7/approve/{request['id']}")["status"] == "done"
        assert "nothing left to decide" in ask("POST", f"7/approve/{request['id']}")["detail"]
        (recovered,) = ask("GET", "8")["pending"]
        assert ask("POST", f"8/deny/{recovered['id']}?reason=untrue")["status"] == "done"
    assert outbox.read_text() == "7: It left today.\n"
    assert sum("Where is my tea?" in request.text for request in server.requests) == 2


@pytest.mark.slow
def test_the_notebook_runs_in_a_real_kernel(server, monkeypatch, tmp_path):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path))  # so that `python3` is this Python
    notebook = nbformat.read(EXAMPLES / "notebook.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    NotebookClient(notebook, timeout=90).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    debate, fork, waiting, answered = (each.data["text/html"] for each in outputs if "data" in each)
    assert all(">done<" in html for html in (debate, fork, answered)) and ">waiting<" in waiting
    assert "I concede every point." in fork
    assert "rebuttal-1/con: " in "".join(each.get("text", "") for each in outputs)


@pytest.mark.parametrize(("last", "warnings"), [(21, []), (90, ["the experts did not agree"])])
def test_the_protocol(server, last, warnings):
    server.script = [{"reason": f"about {value}", "value": value} for value in (10, 20, 90, 20, 20, last)]
    ran = CliRunner().invoke(main, ["run", str(EXAMPLES / "own_protocol/crew.yaml"), "How many days?", "--json"])
    result = json.loads(ran.stdout)
    assert (result["output"], result["warnings"]) == ({"median": 20, "low": 20, "high": last, "rounds": 2}, warnings)
    assert ["about 90" in request.text for request in server.requests] == [False] * 3 + [True] * 3
    assert not any("optimist" in request.text for request in server.requests)


def test_the_crew_under_pytest(server):
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "-c", os.devnull, EXAMPLES / "under_pytest"]
    without_plugins = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    ran = forked.run(command, env=without_plugins)
    assert "4 passed" in ran.stdout, ran.stdout
    assert len(server.requests) == 2


def test_the_index_names_every_example():
    index = (EXAMPLES / "README.md").read_text("utf-8")
    assert [path.name for path in EXAMPLES.glob("[a-z]*") if f"]({path.name}" not in index] == []
