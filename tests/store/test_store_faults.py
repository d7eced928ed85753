"""A store that is full, locked, corrupt, newer or fought over: each gives a clear message, and keeps what it had."""

import json
import os
import random
import resource
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import forked
import pytest
from click.testing import CliRunner
from fake_server import FakeServer, Status
from support import MOOT, write

from moot.cli import main

SEEDS = range(int(os.environ.get("SEEDS", 4)))
STEPS = 6
RUN = ["run", "crew.yaml", "task", "--run-id", "r", "--quiet"]
USES = [
    ["runs"],
    ["runs", "--stats"],
    ["show", "r"],
    ["replay", "r"],
    ["resume", "r"],
    ["store", "prune", "--days", "9"],
]
STORE = Path("runs.db")


@pytest.fixture(autouse=True)
def server(monkeypatch):
    steps = [{"name": f"s{n}", "agent": "a", "task": f"Step {n}."} for n in range(STEPS)]
    write("crew.yaml", json.dumps({"agents": {"a": {}}, "protocol": {"type": "pipeline", "steps": steps}}))
    with FakeServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("MOOT_MODEL", "openai:x")
        monkeypatch.setenv("MOOT_STORE", str(STORE))
        yield server


def here(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def sql(statement, *values):
    with closing(sqlite3.connect(STORE, isolation_level=None)) as db:
        return db.execute(statement, values).fetchall()


def journal():
    return [json.loads(data) for (data,) in sql("SELECT data FROM messages ORDER BY place")]


def half_done(server):
    server.script = ["one", "two", Status(404)]
    assert here(*RUN).exit_code == 1
    return journal()


def check_it_resumes(server, kept):
    """Only the steps that have no committed answer are paid for, and what was committed stays."""
    answered = sum(each["kind"] == "model_reply" and "error" not in each["body"] for each in kept)
    server.script, before = [], len(server.requests)
    assert here("resume", "r").exit_code == 0
    assert 0 < answered < STEPS and len(server.requests) - before == STEPS - answered
    assert journal()[: len(kept)] == kept and sql("PRAGMA integrity_check") == [("ok",)]


def test_a_disk_that_fills_during_a_run(server):
    def fill_up(request):
        if "Step 3." in request.text:
            room = Path(f"{STORE}-wal").stat().st_size + 1000  # so the next write is torn
            resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (room, room))

    if not hasattr(resource, "prlimit"):
        pytest.skip("only Linux can limit another process")
    server.script = fill_up
    impatient = "import moot.cli, moot.store.sqlite.writer as writer; writer.FULL_SECONDS = 0.2; moot.cli.main()"
    command = [sys.executable, "-c", impatient, *RUN]
    with forked.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8") as process:
        out, err = process.communicate(timeout=60)
    assert (process.returncode, out) == (1, "")
    assert "cannot use the store" in err and "disk with room" in err and "Traceback" not in err
    assert "Run r: interrupted" in here("show", "r").stdout
    check_it_resumes(server, journal())


@pytest.mark.parametrize("when", ["before", "during"])
def test_a_store_that_another_program_has_locked(server, monkeypatch, when):
    for module in ("schema", "writer"):
        monkeypatch.setattr(f"moot.store.sqlite.{module}.BUSY_SECONDS", 0)
    half_done(server)
    with closing(sqlite3.connect(STORE, isolation_level=None, check_same_thread=False)) as other:

        def lock(request=None):
            other.execute("BEGIN IMMEDIATE")

        server.script = lock if when == "during" else lock()
        refused = here("resume", "r")
        assert refused.exit_code == 1 and "another process is holding it; try again" in refused.stderr
        assert here("show", "r").exit_code == 0
    check_it_resumes(server, journal())


def test_every_command_refuses_a_newer_store_and_leaves_it_as_it_was(server):
    kept, [(version,)] = half_done(server), sql("PRAGMA user_version")
    sql(f"PRAGMA user_version = {version + 1}")
    before = STORE.read_bytes()
    for use in (RUN, *USES):
        refused = here(*use)
        assert refused.exit_code == 1 and "upgrade Moot" in refused.stderr
    assert STORE.read_bytes() == before
    sql(f"PRAGMA user_version = {version}")
    check_it_resumes(server, kept)


@pytest.mark.parametrize("seed", SEEDS)
def test_damaged_pages_are_reported_or_do_no_harm(server, seed):
    half_done(server)
    [(size,)], chance, data = sql("PRAGMA page_size"), random.Random(seed), STORE.read_bytes()
    [(page,)] = sql("SELECT rootpage FROM sqlite_master WHERE name = ?", chance.choice(["messages", "runs"]))
    start = (page - 1) * size
    damaged = data[: start + chance.randrange(size)]
    STORE.write_bytes(damaged if seed % 2 else data[:start] + chance.randbytes(size) + data[start + size :])
    results = [here(*use) for use in USES]
    for result in results:
        assert result.exit_code == 0 or (result.exit_code == 1 and "restore it from a backup" in result.stderr)
    assert any(result.exit_code for result in results)


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE messages SET data = substr(data, 1, 30) WHERE place % 256 = 3",
        "UPDATE messages SET data = replace(data, '\"kind\"', '\"kimd\"') WHERE place % 256 = 3",
        "UPDATE crews SET definition = substr(definition, 1, 30)",
    ],
    ids=["torn message", "changed message", "torn crew"],
)
def test_a_damaged_row_which_sqlite_cannot_notice_is_reported(server, damage):
    half_done(server)
    sql(damage)
    before = sql("SELECT * FROM messages")
    refused = here("resume", "r")
    assert refused.exit_code == 1 and "restore it from a backup" in refused.stderr
    assert sql("SELECT * FROM messages") == before


def test_of_two_processes_that_resume_a_run_one_plays_it(server):
    kept, before = half_done(server), len(server.requests)
    go_on = threading.Event()
    server.script = lambda request: go_on.wait(60) and "words"  # the winner is held until the loser has left
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    with forked.Popen([*MOOT, "resume", "r"], **pipes) as one, forked.Popen(one.args, **pipes) as two:
        while one.poll() is None and two.poll() is None:
            time.sleep(0.02)
        go_on.set()
        ends = [(*process.communicate(timeout=60), process.returncode) for process in (one, two)]
    (nothing, complaint, refused), (answer, _, code) = sorted(ends)
    assert (answer, code) == ("words\n", 0)
    assert not nothing and refused and "already running" in complaint and "Traceback" not in complaint
    assert len(server.requests) - before == STEPS - 2 and journal()[: len(kept)] == kept
