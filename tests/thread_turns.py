"""Checks that a thread's runs appear on Postgres in the order of their keys."""

import asyncio
from contextlib import closing

import psycopg

from moot.store import NewRun, open_store

# The run `slow` has drawn its key, and does not commit while the test holds lock 1.
STALL = """
    CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0
        AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NEW; END';
    CREATE TRIGGER stall BEFORE INSERT ON moot.runs FOR EACH ROW WHEN (NEW.id = 'slow') EXECUTE FUNCTION stall();
    SELECT pg_advisory_lock(1)"""
BLOCKED = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'"


async def check_that_creating_takes_turns(url):
    def create(store, id, thread):
        return asyncio.ensure_future(store.create(NewRun(id, "", "crew", f'"{id}"', "", thread), []))

    with (
        closing(open_store(url)) as one,
        closing(open_store(url)) as other,
        psycopg.connect(url, autocommit=True) as db,
    ):
        db.execute(STALL)
        slow = create(one, "slow", "t")
        while not db.execute(BLOCKED).rowcount:
            await asyncio.sleep(0.01)
        assert await create(other, "elsewhere", "u") and await create(other, "alone", None)
        later = create(other, "later", "t")
        while db.execute(BLOCKED).rowcount < 2 and not later.done():
            await asyncio.sleep(0.01)
        assert await other.runs(thread="t") == []
        db.execute("SELECT pg_advisory_unlock(1)")
        assert await slow and await later
        assert [run.id for run in await other.runs(thread="t")] == ["later", "slow"]
