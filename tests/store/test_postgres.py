"""What is particular to the Postgres store. What it shares with SQLite is in test_store_contract.py."""

import asyncio
import json
import re
import subprocess
import sys
import threading
import time
from contextlib import closing

import psycopg
import pytest
from desk import mail
from postgres import PASSWORD, Postgres, free_port
from support import bodies, moot, obliging, solo, write
from thread_turns import check_that_creating_takes_turns

from moot import CrewError, Runtime, StoreError
from moot.store import open_store, without_password
from moot.store.postgres import database
from moot.testing import ScriptedModel, call


def sql(url, statement):
    with psycopg.connect(url, autocommit=True) as db:
        cursor = db.execute(statement)
        return cursor.fetchall() if cursor.description else None


def test_many_may_migrate_at_once(postgres):
    barrier, stores = threading.Barrier(8), []

    def begin():
        barrier.wait()
        stores.append(open_store(postgres))

    threads = [threading.Thread(target=begin) for _ in range(8)]
    for act in (threading.Thread.start, threading.Thread.join):
        list(map(act, threads))
    for store in stores:
        store.close()
    assert len(stores) == 8 and sql(postgres, "SELECT version FROM moot.format") == [(2,)]


def test_a_role_needs_only_its_schema_and_is_told_of_what_it_lacks(postgres):
    role = postgres.rpartition("/")[2]
    sql(postgres, f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'; CREATE SCHEMA moot AUTHORIZATION {role}")
    url = postgres.replace("postgres:", f"{role}:")
    assert solo(ScriptedModel(obliging)).run("Go.", store=url).status == "done"
    with pytest.raises(CrewError, match="need pgvector"):
        solo(ScriptedModel(obliging), memory={"episodic": True, "embeddings": "ollama:e"}).run("Go.", store=url)
    sql(postgres, f"CREATE DATABASE {role}_latin ENCODING 'LATIN1' TEMPLATE template0")
    with pytest.raises(StoreError, match="use a database in UTF8"):
        open_store(f"{postgres}_latin")


def test_a_newer_store_is_refused(postgres):
    open_store(postgres).close()
    sql(postgres, "UPDATE moot.format SET version = 99")
    with pytest.raises(StoreError, match=r"has format 99.*upgrade Moot"):
        open_store(postgres)


def test_bad_set_ups_are_named_without_the_password(postgres):
    for url, words in {
        f"postgresql://ann:{PASSWORD}@127.0.0.1:{free_port()}/x": "Connection refused",
        postgres.replace(PASSWORD, PASSWORD + "x"): "password authentication failed",
        postgres + "x": "does not exist",
        f"{postgres}?colour={PASSWORD}": "URL is malformed",
        f"host=db password={PASSWORD}": "as a URL",
    }.items():
        done = moot("runs", "--store", url)
        assert done.returncode == 1 and words in done.stderr and PASSWORD not in done.stderr
    assert PASSWORD not in moot("runs", "--store", postgres).stderr


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("postgresql://ann:p@ss/w@db:5432/x", "postgresql://ann@db:5432/x"),
        ("postgres://db:5432/x?password=p&sslmode=require", "postgres://db:5432/x?sslmode=require"),
        ("postgresql://ann@db:5432/x?password=p", "postgresql://ann@db:5432/x"),
    ],
)
def test_a_url_is_shown_without_its_password(url, shown):
    assert without_password(url) == shown


async def test_a_run_rides_out_a_crash_of_the_server(postgres_server):
    with Postgres() as server:
        restart = threading.Timer(0.5, server.start)

        async def during_an_outage(request):
            server.crash()
            restart.start()
            return "Paid for once."

        async with Runtime(server.database()) as runtime:
            with ScriptedModel([during_an_outage]) as model:
                result = await solo(model).arun("Go.", runtime=runtime)
            assert (await (await runtime.find(result.run)).result()).output == "Paid for once."
        restart.join()


async def test_a_write_whose_answer_was_lost_is_repeated_harmlessly(postgres, monkeypatch):
    attempt = database.Database.attempt

    def losing_each_first_answer(self, work, retry_seconds=1):
        def once_lost(db, tries=[]):  # noqa: B006
            result = work(db)
            tries.append(result)
            if len(tries) == 1:
                raise psycopg.OperationalError("the connection was lost")
            return result

        return attempt(self, once_lost, 5)

    async with Runtime(postgres) as runtime:
        await runtime.runs()
        monkeypatch.setattr(database, "PAUSE_SECONDS", 0.01)
        monkeypatch.setattr(database.Database, "attempt", losing_each_first_answer)
        crew = solo(ScriptedModel([call("mail", to="a@example.com"), "Sent."]), tools=[mail])
        waiting = await crew.arun("Go.", runtime=runtime)
        done = await crew.attach(waiting.run, runtime=runtime, deps=[]).approve()
        assert (done.output, len(bodies(done, "tool_result"))) == ("Sent.", 1)
    assert sql(postgres, "SELECT count(*) FROM moot.messages") == [(len(done.messages),)]


def test_a_sqlite_store_is_copied_whole_and_its_runs_go_on(postgres):
    write("docs/tides.md", "High tide is at noon.")
    model = ScriptedModel(["The harbour closes early.", call("mail", to="a@example.com"), "Sent.", "Yes."])
    crew = solo(model, tools=[mail], memory={"episodic": True, "knowledge": "docs"})
    done, waiting = (crew.run(task, store="old.db", scope="ann") for task in ("When does it close?", "Mail."))
    asyncio.run(crew.attach(waiting.run, scope="ann", store="old.db").steer("Sign it as Ann."))

    first, again = (json.loads(moot("store", "copy", "old.db", postgres, "--json").stdout) for _ in range(2))
    assert (first["runs"], first["memories"], again["runs"], again["already_there"]) == (2, 2, 0, 2)
    for each in (done, waiting):
        shown = (moot("show", each.run, "--json", "--store", store).stdout for store in ("old.db", postgres))
        assert len(set(shown)) == 1
    assert asyncio.run(crew.attach(waiting.run, scope="ann", store=postgres, deps=[]).approve()).output == "Sent."
    assert model.requests[-1].text.count("Sign it as Ann.") == 1
    crew.run("Is the harbour closing at high tide?", store=postgres, scope="ann")
    assert "closes early" in model.requests[-1].text and "at noon" in model.requests[-1].text


def test_a_copy_keeps_the_order_of_a_thread(postgres):
    crew = solo(model := ScriptedModel(obliging))
    for id in "cab":
        crew.run(f"Message {id}", thread="t", run_id=id, store="old.db")
    assert moot("store", "copy", "old.db", postgres).returncode == 0
    crew.run("Message d", thread="t", store=postgres)
    assert re.findall(r"Message (.)", model.requests[-1].text) == list("cabd")


async def test_the_runs_of_a_thread_appear_in_the_order_of_their_keys(postgres):
    await check_that_creating_takes_turns(postgres)


def test_a_copy_never_replaces_another_run(postgres):
    for store in ("old.db", postgres):
        solo(ScriptedModel(obliging)).run("Go.", store=store, run_id="same")
    done = moot("store", "copy", "old.db", postgres)
    assert done.returncode == 1 and "stayed behind" in done.stderr and "same" in done.stderr
    assert "there is no store" in moot("store", "copy", "none.db", postgres).stderr


def test_the_prune_command(postgres):
    solo(ScriptedModel(obliging)).run("Go.", store=postgres)
    said = [
        moot("store", "prune", "--store", postgres, "--days", *more).stdout
        for more in (["1"], ["0", "--dry-run"], ["0"])
    ]
    assert [line.partition(" from")[0] for line in said] == ["Pruned 0 runs", "Would prune 1 run", "Pruned 1 run"]
    assert sql(postgres, "SELECT (SELECT count(*) FROM moot.messages) + (SELECT count(*) FROM moot.crews)") == [(0,)]


async def test_a_long_outage_is_reported_with_its_cause_and_the_store_recovers(postgres_server, monkeypatch):
    with Postgres() as server, closing(open_store(server.database())) as store:
        await asyncio.gather(*(store.runs() for _ in range(50)))
        server.crash()
        with monkeypatch.context() as patch, pytest.raises(StoreError, match=r"refused.*check that Postgres is up"):
            patch.setattr(database, "OUTAGE_SECONDS", 1)
            await store.runs()
        server.start()
        assert await asyncio.wait_for(store.runs(), 30) == []


async def test_closing_during_an_outage_ends_the_wait(postgres_server):
    with Postgres() as server:
        store = open_store(server.database())
        server.crash()
        waiting, began = [store.database.rows("SELECT 1") for _ in range(400)], time.monotonic()
        store.close()
        assert time.monotonic() - began < 5
        assert {type(each) for each in await asyncio.gather(*waiting, return_exceptions=True)} == {StoreError}
        server.start()


async def test_connections_are_limited_and_closing_finishes_the_work_and_frees_them(postgres, monkeypatch):
    count = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'moot'"
    monkeypatch.setenv("MOOT_CONNECTIONS", "2")
    store = open_store(postgres)
    work = [store.database.rows("SELECT pg_backend_pid(), pg_sleep(0.02)") for _ in range(30)]
    await work[10]
    store.close()
    assert len({rows[0][0] for rows in await asyncio.gather(*work)}) <= 2
    async with asyncio.timeout(60):
        while sql(postgres, count) != [(0,)]:
            await asyncio.sleep(0.05)


def test_a_process_that_loses_its_connections_and_never_closes_the_store_prints_nothing(postgres):
    script = f"""
import asyncio, psycopg
from moot.store import open_store
async def main():
    await store.runs()
    with psycopg.connect({postgres!r}) as db:
        db.execute("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
            " WHERE datname = current_database() AND application_name = 'moot'")
    await store.runs()
store = open_store({postgres!r})
asyncio.run(main())
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=30)
    assert (done.returncode, done.stderr) == (0, "")
