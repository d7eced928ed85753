"""A store that is locked, full, unreachable or deleted for a while: nothing is lost, paid for twice or kept quiet."""

import asyncio
import os
import resource
import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import forked
import psycopg
import pytest
from fake_server import FakeServer
from fastapi.testclient import TestClient
from postgres import Postgres
from serving import TOKEN, bearer, eventually
from support import MOOT, obliging, solo, write
from test_store_contract import location  # noqa: F401

from moot import Runtime, StoreError
from moot.server import create_app
from moot.testing import ScriptedModel


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr("moot.store.trouble.NOTICE_SECONDS", 0.1)
    monkeypatch.setattr("moot.store.postgres.database.LOCK_TIMEOUT", "SET lock_timeout = '200ms'")
    monkeypatch.setattr("moot.server.recovery.SWEEP_SECONDS", 0.05)


class Rival:
    """Another program, which takes the store's write lock."""

    def __init__(self, store):
        self.store, self.db = store, None

    def lock(self, request=None):
        if self.store.startswith("postgres"):
            self.db = psycopg.connect(self.store)
            self.db.execute("LOCK moot.runs, moot.messages IN EXCLUSIVE MODE")
        else:
            self.db = sqlite3.connect(self.store, isolation_level=None, check_same_thread=False)
            self.db.execute("BEGIN IMMEDIATE")
        return "Paid for once."

    def close(self):
        if self.db:
            self.db.close()


@pytest.fixture
def rival(location):  # noqa: F811
    with closing(Rival(location)) as rival:
        yield rival


@contextmanager
def serving(model, store):
    app = create_app(solo(model), token=TOKEN, store=store, hosts=["testserver"])
    with TestClient(app, headers=bearer(TOKEN)) as client:
        yield client


def start(client, id="r"):
    return client.post("/runs", json={"crew": "crew", "task": "Go.", "id": id}).status_code


def status(client):
    return client.get("/runs/r").json()["status"]


def test_a_server_waits_out_a_lock_and_says_so(rival, caplog):
    with ScriptedModel([rival.lock]) as model, serving(model, rival.store) as client:
        assert start(client) == 202
        eventually(lambda: "waiting, since another process is holding" in caplog.text)
        health = client.get("/health")
        assert (health.status_code, health.json()["reason"]) == (503, "another process is holding the store")
        assert status(client) == "running"
        rival.close()
        eventually(lambda: status(client) == "done" and client.get("/health").status_code == 200)
        rival.lock()
        assert client.get("/health").status_code == 503  # though no run is at work
        rival.close()


def test_an_answer_outlasts_the_wait_and_the_server_takes_its_run_up(monkeypatch, caplog):
    monkeypatch.setattr("moot.store.sqlite.writer.BUSY_SECONDS", 0.2)
    with closing(Rival("runs.db")) as rival, ScriptedModel([rival.lock]) as model, serving(model, "runs.db") as client:
        start(client)
        eventually(lambda: "run r was given up" in caplog.text)
        monkeypatch.setattr("moot.store.sqlite.writer.BUSY_SECONDS", 60)
        rival.close()
        eventually(lambda: status(client) == "done")


def test_a_server_takes_up_a_run_after_a_long_outage_of_postgres(postgres_server, monkeypatch, caplog):
    monkeypatch.setattr("moot.store.postgres.database.OUTAGE_SECONDS", 0.5)
    with Postgres() as server:
        model = ScriptedModel([lambda request: server.crash() or "Lost.", "Again."])
        with serving(model, url := server.database()) as client:
            start(client)
            eventually(lambda: "run r was given up" in caplog.text)
            health = client.get("/health")
            assert health.status_code == 503 and "127.0.0.1" not in health.text
            server.start()
            with psycopg.connect(url, autocommit=True) as db:  # and with no request to wake it
                eventually(lambda: db.execute("SELECT status FROM moot.runs").fetchall() == [("done",)])
            assert client.get("/health").status_code == 200


@pytest.mark.parametrize("ending", ["interrupt", "cancel", "close"])
async def test_a_run_that_waits_for_the_store_can_be_stopped(rival, caplog, ending):
    async with asyncio.timeout(30), Runtime(rival.store) as runtime:
        crew = solo(ScriptedModel([rival.lock]))
        running = asyncio.create_task(crew.arun("Go.", runtime=runtime, run_id="r"))
        await asyncio.to_thread(eventually, lambda: "waiting, since" in caplog.text)
        if ending == "interrupt":
            running.cancel()
        elif ending == "cancel":
            assert (await crew.attach("r", runtime=runtime).cancel()).status == "cancelled"
        else:
            await runtime.aclose()
        await asyncio.wait([running])
        assert running.cancelled() or running.result().status in ("cancelled", "interrupted")


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux can limit another process")
@pytest.mark.parametrize("then", ["room", "ctrl-c"])
def test_a_command_waits_for_room_on_the_disk(then):
    def fill_up(request):
        room = Path("runs.db-wal").stat().st_size + 1000
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
        return "Paid for once."

    with FakeServer(fill_up) as server:
        write("crew.yaml", "agents: {a: {}}\nprotocol: {type: pipeline, steps: [{name: s, agent: a}]}")
        command = [*MOOT, "run", "crew.yaml", "Go.", "--store", "runs.db", "--quiet", "--model", "openai:x"]
        environment = os.environ | {"OPENAI_BASE_URL": f"{server.url}/v1"}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with forked.Popen(command, env=environment, **pipes) as process:
            assert "waiting, since the store's disk is full" in process.stderr.readline()
            if then == "room":
                resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
            else:
                process.send_signal(signal.SIGINT)
            out, err = process.communicate(timeout=30)
        assert (process.returncode, out) == ((0, "Paid for once.\n") if then == "room" else (130, ""))
        assert len(server.requests) == 1 and "Traceback" not in err


def replace_it():
    with Runtime("other.db") as runtime:
        solo(ScriptedModel(obliging)).run("Go.", runtime=runtime, run_id="restored")
    Path("other.db").replace("data/runs.db")


LOSSES = {
    "folder": lambda: shutil.rmtree("data"),
    "file": lambda: Path("data/runs.db").unlink(),
    "log": lambda: Path("data/runs.db-wal").unlink(),
    "emptied": lambda: os.truncate("data/runs.db", 0),
    "replaced": replace_it,
}


def stored_ids():
    with closing(sqlite3.connect("data/runs.db")) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return [id for (id,) in db.execute("SELECT id FROM runs ORDER BY key")]


@pytest.mark.parametrize("loss", LOSSES)
def test_a_server_whose_store_is_gone_accepts_nothing(loss):
    with serving(ScriptedModel(obliging), "data/runs.db") as client:
        start(client)
        eventually(lambda: status(client) == "done")
        LOSSES[loss]()
        assert start(client, "lost") == 503
        health = client.get("/health")
        assert (health.status_code, health.json()["reason"]) == (503, "the store's file was deleted or replaced")


@pytest.mark.parametrize(("loss", "kept"), [("folder", []), ("file", []), ("log", ["old"]), ("replaced", ["restored"])])
def test_a_runtime_whose_store_is_gone_uses_the_one_now_there(loss, kept, caplog):
    crew = solo(ScriptedModel(obliging))
    with Runtime("data/runs.db") as runtime:
        crew.run("Go.", runtime=runtime, run_id="old")
        LOSSES[loss]()
        crew.run("Go.", runtime=runtime, run_id="new")
    assert stored_ids() == [*kept, "new"] and "deleted or replaced" in caplog.text


def test_a_run_whose_store_is_deleted_under_it_is_not_done():
    with pytest.raises(StoreError, match="deleted or replaced"):
        solo(ScriptedModel([lambda request: shutil.rmtree("data") or "Hi."])).run("Go.", store="data/runs.db")


def test_an_idle_server_keeps_the_log_short():
    with serving(ScriptedModel(obliging), "runs.db"):
        for _ in range(5):
            with Runtime("runs.db") as runtime:
                solo(ScriptedModel(["words " * 50_000])).run("Go.", runtime=runtime)
        eventually(lambda: Path("runs.db-wal").stat().st_size <= 1 << 20)
