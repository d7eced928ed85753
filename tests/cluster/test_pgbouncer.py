"""The Postgres store behind a real PgBouncer."""

import asyncio
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pytest
from postgres import PASSWORD, free_port
from support import obliging, solo
from thread_turns import check_that_creating_takes_turns

from moot import Crew, Runtime, StoreError
from moot.store import open_store
from moot.testing import ScriptedModel


@contextmanager
def pgbouncer(url, **settings):
    """The URL of the same database through a PgBouncer with these settings."""
    program = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
    assert program, "Put pgbouncer on PATH"
    target, port = urlsplit(url), free_port()
    usual = {"listen_addr": "127.0.0.1", "listen_port": port, "unix_socket_dir": "", "auth_file": "users"}
    lines = [f"{key} = {value}" for key, value in (usual | {"auth_type": "scram-sha-256"} | settings).items()]
    databases = f"{target.path[1:]} = host=127.0.0.1 port={target.port}"
    with tempfile.TemporaryDirectory() as home:
        Path(home).chmod(0o755)  # it refuses to run as root
        Path(home, "users").write_text(f'"postgres" "{PASSWORD}"\n')
        Path(home, "pgbouncer.ini").write_text("\n".join(["[databases]", databases, "[pgbouncer]", *lines, ""]))
        user = "nobody" if os.geteuid() == 0 else None
        with subprocess.Popen([program, "-q", "pgbouncer.ini"], cwd=home, user=user) as process:
            try:
                while not listens(port):
                    assert process.poll() is None
                    time.sleep(0.02)
                yield url.replace(f":{target.port}/", f":{port}/")
            finally:
                process.kill()


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


async def test_session_mode_runs_crews_and_shows_who_is_alive(postgres):
    asked = asyncio.Event()

    async def stall(request):
        asked.set()
        await asyncio.Event().wait()

    with pgbouncer(postgres, pool_mode="session") as url:
        async with Runtime(url) as watcher:
            async with Runtime(url) as owner:
                crew = solo(ScriptedModel(obliging), memory=True)
                results = await asyncio.gather(*(crew.arun("go", runtime=owner) for _ in range(10)))
                assert {result.status for result in results} == {"done"}
                await solo(ScriptedModel(stall)).start("go", run_id="slow", runtime=owner)
                await asked.wait()
                assert {run.id: run.status for run in await watcher.runs()}["slow"] == "running"
            handle = await watcher.find("slow", model=ScriptedModel(obliging))
            assert (await handle.resume()).status == "done"


async def test_the_runs_of_a_thread_take_turns(postgres):
    with pgbouncer(postgres) as url:
        await check_that_creating_takes_turns(url)


def test_in_session_mode_a_killed_process_frees_its_lock(postgres):
    code = "import sys; from moot.store import open_store; s = open_store(sys.argv[1]); print(flush=True); input()"
    locks = "SELECT FROM pg_locks WHERE locktype = 'advisory' AND database = (SELECT oid FROM pg_database WHERE datname"
    locks += " = current_database())"
    with pgbouncer(postgres) as url, psycopg.connect(postgres, autocommit=True) as db:
        with subprocess.Popen(
            [sys.executable, "-c", code, url], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        ) as owner:
            owner.stdout.readline()
            assert db.execute(locks).rowcount == 1
            owner.kill()
        deadline = time.monotonic() + 10
        while db.execute(locks).rowcount:
            assert time.monotonic() < deadline
            time.sleep(0.02)


@pytest.mark.parametrize("mode", ["transaction", "statement"])
@pytest.mark.parametrize(("warm", "in_turn"), [(0, 0), (3, 0), (2, 1)])
def test_shared_sessions_are_refused_before_anything_is_written(postgres, mode, warm, in_turn):
    with pgbouncer(postgres, pool_mode=mode, server_round_robin=in_turn) as url:
        with ThreadPoolExecutor() as threads:
            list(threads.map(keep_a_session_busy, [url] * warm))
        with pytest.raises(StoreError, match=r"transaction or statement mode.*pool_mode to session") as refused:
            open_store(url)
    assert PASSWORD not in str(refused.value)
    with psycopg.connect(postgres) as db:
        assert not db.execute("SELECT FROM pg_namespace WHERE nspname = 'moot'").rowcount


def keep_a_session_busy(url):
    with psycopg.connect(url, autocommit=True) as db:
        db.execute("SELECT pg_sleep(0.2)")


@pytest.mark.parametrize(
    ("ending", "settings", "said"),
    [
        ("?options=-c%20work_mem%3D8MB", {}, "unsupported startup parameter.*ignore_startup_parameters"),
        ("_other", {}, r"no such database.*under \[databases\]"),
        ("", {"max_client_conn": 1}, "no more connections.*raise PgBouncer's max_client_conn"),
    ],
)
def test_what_pgbouncer_refuses_has_its_remedy(postgres, ending, settings, said):
    with pgbouncer(postgres, **settings) as url, pytest.raises(StoreError, match=said):
        open_store(url + ending)


def test_a_full_pool_is_named_while_it_is_waited_for(postgres, monkeypatch, caplog):
    monkeypatch.setattr("moot.store.postgres.poolers.NOTICE_SECONDS", 0.1)
    with (
        pgbouncer(postgres, default_pool_size=1, query_wait_timeout=1) as url,
        pytest.raises(StoreError, match=r"no connection free.*default_pool_size"),
    ):
        open_store(url)
    assert "default_pool_size" in caplog.text


async def test_deltas_pass_through_session_mode(cluster, server):
    server.script = ["The flock crossed at noon."]
    with pgbouncer(cluster.store, pool_mode="session") as url:
        cluster.start_workers(1, "--store", url)
        async with Runtime(url) as runtime:
            deltas = [each.body async for each in Crew.load("desk.yaml").stream("Go", kinds=["delta"], runtime=runtime)]
        cluster.stop_workers()
    assert "".join(deltas) == "The flock crossed at noon."
