import base64
import json
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from sample_files import pdf
from serving import TOKEN, Serving, bearer, eventually, for_scope
from support import moot, obliging, solo, write
from workspaces import needs_sandbox

from moot import Context, CrewError, tool
from moot.server import create_app
from moot.testing import ScriptedModel, call

pytest_plugins = ["server_fixtures"]


def test_a_run_is_started_streamed_from_any_event_and_listed(served, model):
    run = served.start("Cars", crew="debate")
    events = served.events(run)
    assert [int(event["id"]) for event in events] == list(range(1, len(events) + 1))
    assert all(event["event"] == event["data"]["kind"] for event in events)
    assert events[0]["data"]["labels"] == ["untrusted"]
    assert served.events(run, {"Last-Event-ID": "5"}, after=2) == events[5:]
    result = served.ended(run)
    assert (result["status"], result["usage"]["calls"]) == ("done", len(model.requests))
    assert result["output"] == events[-1]["data"]["body"]["output"] and "winner" in result["output"]

    runs = [run, *(served.start(f"Task {n}") for n in range(4))][::-1]
    first = served.http.get("/runs?limit=3").json()
    second = served.http.get(f"/runs?limit=3&before={first['next']}").json()
    assert [each["run"] for each in first["runs"] + second["runs"]] == runs and second["next"] is None
    assert [each["run"] for each in served.http.get("/runs?search=cars&status=done").json()["runs"]] == [run]


def test_an_id_starts_one_run_in_each_scope(served, model):
    for scope in ("ann", "ann", "bob"):
        served.events(served.start("Hi", id="order 7?", scope=scope).replace("?", "%3F"), scope=scope)
    assert len(model.requests) == 2
    assert served.http.get("/runs/order 7%3F").status_code == 409
    served.start("ÉCOLE", id="order 7?")
    assert served.http.get("/runs/order 7%3F").status_code == 200
    assert len(served.http.get("/runs?search=école").json()["runs"]) == 1
    other = served.http.post("/runs", json={"crew": "desk", "task": "Bye", "id": "order 7?", "scope": "ann"})
    assert other.status_code == 409 and "another task" in other.text


def test_requests_are_approved_denied_and_answered(served):
    def settle(task, **body):
        (request,) = served.ended(run := served.start(task))["pending"]
        assert served.http.get("/approvals").json()[-1]["pending"] == [request]
        return run, served.http.post(f"/runs/{run}/approvals/{request['id']}", json=body)

    run, _ = settle("PAY", approve=False, reason="Too dear")
    assert served.ended(run)["status"] == "done" and not Path("paid").exists()
    run, answer = settle("PAY", approve=True)
    assert served.ended(run)["status"] == "done" and Path("paid").read_text() == "SECRET-MEMO\n"
    assert served.http.post(answer.url, json={"approve": True}).status_code == 409
    assert served.http.post(f"/runs/{run}/approvals/0", json={"approve": True}).status_code == 404
    run, _ = settle("ASK", answer="The blue one")
    assert "The blue one" in json.dumps(served.events(run))
    for task, body in [("PAY", {}), ("PAY", {"approve": "no"}), ("PAY", {"answer": "no"}), ("ASK", {"approve": True})]:
        assert settle(task, **body)[1].status_code == 422
    assert Path("paid").read_text() == "SECRET-MEMO\n"


def test_a_run_is_cancelled_resumed_and_forked(served, model):
    run = served.start("STALL")
    eventually(lambda: model.requests)
    assert served.http.post(f"/runs/{run}/resume").status_code == 409
    assert served.http.post(f"/runs/{run}/cancel").json()["status"] == "cancelled"
    Path("stall").unlink()
    served.http.post(f"/runs/{run}/resume", json={"budget": {"calls": 1}})
    assert served.ended(run)["status"] == "stopped"
    assert served.http.post(f"/runs/{run}/resume", json={"budget": {"calls": 5}}).status_code == 202
    assert served.ended(run)["output"] == "At your service."
    fork = served.http.post(f"/runs/{run}/fork", json={"at": "reply", "edit": "Go away.", "model": "openai:x"})
    assert served.ended(fork.json()["run"])["output"] == "Go away."


def test_bad_input_names_its_field_and_nothing_can_be_supplied_but_names(served, model):
    write("other.yaml", Path("desk.yaml").read_text())
    served.events(run := served.start("Hi"))
    start = {"crew": "desk", "task": "Hi"}
    for path, body, where in [
        ("/runs", {"task": "Hi"}, ["crew"]),
        *(("/runs", start | {"crew": crew}, ["crew"]) for crew in ("./other.yaml", "vote", {"agents": {}})),
        *(("/runs", start | {key: "x"}, [key]) for key in ("model", "attachments", "store", "budget")),
        *(("/runs", start | {"id": id}, ["id"]) for id in ("", "a/b", "..", "\n", 7)),
        ("/runs", {"crew": "debate"}, ["task"]),
        ("/runs", start | {"inputs": {"tone": "rude"}}, ["inputs", "tone"]),
        ("/runs", start | {"inputs": {"tnoe": "calm"}}, ["inputs"]),
        ("/runs", start | {"task": "\ud800"}, []),
        (f"/runs/{run}/fork", {"at": "nowhere", "edit": "x"}, ["at"]),
        (f"/runs/{run}/fork", {"at": "task", "edit": " "}, ["edit"]),
        (f"/runs/{run}/fork", {"at": 1, "model": "local:./model.gguf"}, ["model"]),
        (f"/runs/{run}/fork", {"at": 1, "model": {"name": "openai:x", "base_url": model.url}}, ["model"]),
        (f"/runs/{run}/fork", {"at": 1, "budget": {"cals": 1}}, ["budget"]),
    ]:
        answer = served.http.post(path, content=json.dumps(body), headers={"Content-Type": "application/json"})
        assert (answer.status_code, answer.json()["detail"][0]["loc"]) == (422, ["body", *where]), body
        assert str(Path.cwd()) not in answer.text
    assert "Content-Type" in served.http.post("/runs", data=start).text
    for path in ("/runs", "/v1/chat/completions", "/mcp"):
        for content in (b" " * 20_000_001, iter([b" " * 1_000_000] * 21)):
            assert served.http.post(path, content=content).status_code == 413
    assert served.statuses() == ["done"]


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_a_full_queue_refuses_and_what_it_accepted_finishes_after_a_restart(model, ending):
    arguments = "desk.yaml", "--concurrency", 2, "--queue", 2
    with Serving(model, *arguments) as server:
        (request,) = server.ended(server.start("PAY", id="pay"))["pending"]
        runs = [server.start("STALL", id=f"r{n}") for n in range(4)]
        eventually(lambda: len(model.requests) == 4)
        full = server.http.post("/runs", json={"crew": "desk", "task": "Hi"})
        assert (full.status_code, full.headers["Retry-After"]) == (429, "5")
        server.start("STALL", id="r3")
        server.http.post(f"/runs/{runs.pop()}/cancel")
        runs.append(server.start("STALL"))
        server.http.post(f"/runs/pay/approvals/{request['id']}", json={"approve": True}).raise_for_status()
        assert server.statuses() == ["queued", "running", "running", "queued", "cancelled", "queued"]
        with server.http.stream("GET", "/runs/r0/messages"), server.http.stream("GET", "/runs/r2/messages"):
            server.process.send_signal(ending)
            server.process.wait(30)
    assert "ERROR" not in Path("server.log").read_text()
    Path("stall").unlink()
    with Serving(model, *arguments) as server:
        assert {server.ended(run)["status"] for run in [*runs, "pay"]} == {"done"}
        assert server.ended("r3")["status"] == "cancelled"
    assert Path("paid").read_text() == "SECRET-MEMO\n"


def test_a_run_of_a_crew_that_is_not_served_is_read_and_decided_but_not_continued(model):
    with Serving(model, "debate") as server:
        assert moot("run", "desk.yaml", "PAY", "--run-id", "r", env=server.environment).returncode == 4
        (request,) = server.ended("r")["pending"]
        answer = server.http.post(f"/runs/r/approvals/{request['id']}", json={"approve": True}).json()
        assert "moot resume" in answer["warnings"][0] and not Path("paid").exists()
        assert server.http.post("/runs/r/resume").status_code == 409
        assert [(each["run"], each["command"]) for each in server.http.get("/approvals").json()] == [
            ("r", "moot resume r")
        ]
        assert "moot resume r" in server.http.get("/runs/r").json()["warnings"][0]
        assert moot("resume", "r", env=server.environment).returncode == 0 and Path("paid").exists()
        assert server.http.get("/approvals").json() == []


@pytest.mark.parametrize("name", ["desk", "team"], ids=["unknown crew", "named as a ready crew"])
def test_a_plain_server_lets_only_its_operator_continue_a_run_with_its_stored_crew(model, name):
    write("desk.yaml", f"name: {name}\n{Path('desk.yaml').read_text()}")
    with Serving(model) as server:

        def approve(run, headers):
            moot("run", "desk.yaml", "PAY", "--run-id", run, "--scope", "ann", env=server.environment)
            (request,) = server.ended(run)["pending"]
            server.http.post(f"/runs/{run}/approvals/{request['id']}", json={"approve": True}, headers=headers)
            return server.ended(run)["status"]

        assert approve("theirs", for_scope("ann", approve=True)) == "waiting" and not Path("paid").exists()
        assert server.http.post("/runs/theirs/resume", headers=for_scope("ann")).status_code == 409
        assert server.http.get("/approvals").json()[0]["command"] == "moot resume theirs --scope ann"
        assert approve("mine", None) == "done" and Path("paid").read_text() == "SECRET-MEMO\n"
        assert server.http.post("/runs/theirs/resume").status_code == 202 and server.ended("theirs")["status"] == "done"


def test_it_makes_a_token_and_explains_what_stops_it_starting(model):
    with Serving(model, token="") as server:
        assert server.url.startswith("http://127.0.0.1:") and server.http.get("/crews").status_code == 401
        crews = server.http.get("/crews", headers=bearer(server.link.partition("#token=")[2])).json()
        assert {"debate", "vote"} < {crew["name"] for crew in crews}
        taken = moot("serve", "--port", httpx.URL(server.url).port)
    write("twin/desk.yaml", "protocol: {type: vote, voters: [a]}\nagents: {a: {}}")
    for outcome, words in [
        (taken, "choose another --port"),
        (moot("serve", "debate", "--model", "anthropic:claude-sonnet-4-6"), "ANTHROPIC_API_KEY"),
        (moot("serve", "desk.yaml", "twin/desk.yaml", env=server.environment), "two crews are named 'desk'"),
        (moot("token", "--scope", "ann"), "set MOOT_TOKEN"),
        (moot("token", "--scope", "ann", env={"MOOT_TOKEN": "short"}), "16 characters"),
    ]:
        assert outcome.returncode == 2 and words in outcome.stderr


def test_it_is_mounted_in_another_app_with_that_apps_deps():
    @tool(effect="read")
    def whose(context: Context) -> str:
        return context.deps

    model = ScriptedModel([call("whose"), lambda request: request.turns[-1].text])
    crews = create_app(solo(model, tools=[whose]), token=TOKEN, deps="the host's", hosts=["testserver"])
    host = FastAPI(lifespan=crews.router.lifespan_context)
    host.mount("/crews", crews)
    with TestClient(host, headers=bearer(TOKEN)) as client:
        run = client.post("/crews/runs", json={"crew": "crew", "task": "Hi"}).json()["run"]
        client.get(f"/crews/runs/{run}/messages")
        assert "the host's" in client.get(f"/crews/runs/{run}").json()["output"]
        assert client.get("/crews/health", headers=bearer("")).status_code == 200
        assert client.get("/crews/runs", headers=bearer("")).status_code == 401
    with pytest.raises(CrewError, match="MOOT_TOKEN"):
        create_app(solo(ScriptedModel(obliging)))


@pytest.mark.slow
def test_schemathesis_finds_no_server_error(served):
    runs = [served.start(task, id=task) for task in ("Hi", "PAY", "ASK", "BREAK")]
    requests = [each["id"] for run in runs for each in served.ended(run)["pending"]]
    write(  # so that it gets past 404 and 422
        "schemathesis.toml",
        f"""
        [dictionaries]
        runs = {{values = {json.dumps(runs)}}}
        requests = {{values = {json.dumps(requests)}}}
        crews = {{values = ["desk", "debate"]}}
        places = {{values = ["task", "reply", "1", "4", "5", "6"]}}

        [parameters]
        "path.run" = {{dictionary = "runs", probability = 0.9}}
        "path.id" = {{dictionary = "requests", probability = 0.9}}
        "body.crew" = {{dictionary = "crews", probability = 0.9}}
        "body.model" = {{dictionary = "crews", probability = 0.7}}
        "body.at" = {{dictionary = "places", probability = 0.9}}
        """,
    )
    flags = ["--checks", "not_a_server_error", "--seed", "1", "--max-examples", "25", "--phases", "coverage,fuzzing"]
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{served.url}/openapi.json", *flags]
    found = subprocess.run([*command, "-H", f"Authorization: Bearer {TOKEN}"], capture_output=True, text=True)
    assert found.returncode == 0, found.stdout + found.stderr
    assert len(served.statuses()) > len(runs)


def test_a_run_takes_files_by_their_content_and_never_by_a_path(served, model):
    def post(**file):
        return served.http.post("/runs", json={"crew": "desk", "task": "Hi", "attachments": [file]})

    content = base64.b64encode(pdf("Cover", "Kettles boil")).decode()
    served.ended(post(name="a.pdf", content=content).json()["run"])
    assert "[page 2]\nKettles boil" in model.requests[0].text
    for file, words in [
        ({"name": "desk.yaml"}, "content"),
        ({"name": "a", "content": "", "path": "desk.yaml"}, "path"),
        ({"name": "a.pdf", "content": "not base64!"}, "in base64"),
        ({"name": "a.docx", "content": content}, "rename it to end in .pdf"),
    ]:
        answer = post(**file)
        assert answer.status_code == 422 and words in answer.text


@needs_sandbox
def test_no_caller_chooses_a_folder_for_the_crew_code(model):
    Path("project").mkdir()
    request = {"crew": "code", "task": "Hi", "inputs": {"repo": "project"}}
    with Serving(model) as server:
        assert "unknown crew" in server.http.post("/runs", json=request).text
    with Serving(model, "code") as server:
        run = server.ended(server.http.post("/runs", json=request).json()["run"])
    assert run["status"] == "failed" and "could name any folder" in run["reason"] and not model.requests
