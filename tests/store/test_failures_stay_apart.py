"""A job's failure belongs to that job, though a store's threads, commits and connections are shared."""

import asyncio
import sqlite3
import threading
from contextlib import asynccontextmanager, closing

import pytest
from support import obliging, solo
from test_store_contract import MINE, location, remembered, say, started, stores  # noqa: F401

from moot import CrewError, Runtime, StoreError
from moot.store.sqlite.writer import Writer
from moot.testing import ScriptedModel

NONSENSE = [-1, 1.5, "3", True]


@pytest.fixture
def writer():
    db = sqlite3.connect("jobs.db", isolation_level=None, check_same_thread=False)
    db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE notes (text)")
    with closing(Writer(db, "jobs.db", tick=lambda db: None)) as writer:
        yield writer


@asynccontextmanager
async def one_batch(writer):
    """Holds the writer's thread, so that all that is submitted meanwhile shares its next commit."""
    held, go_on = threading.Event(), threading.Event()
    holding = writer.submit(lambda db: held.set() or go_on.wait(10), "read")
    held.wait(10)
    yield
    go_on.set()
    await holding


def note(text, then=None):
    def work(db):
        db.execute("INSERT INTO notes VALUES (?)", [text])
        if then:
            raise then

    return work


def notes(db):
    return [text for (text,) in db.execute("SELECT text FROM notes")]


@pytest.mark.parametrize(
    "error", [ValueError(), StoreError("refused"), sqlite3.IntegrityError(), StopIteration(), SystemExit()], ids=repr
)
@pytest.mark.parametrize("mode", ["read", "small", "durable", "alone"])
async def test_a_job_that_raises_fails_alone_and_leaves_nothing(writer, mode, error):
    def fail(db):
        raise error

    async with one_batch(writer):
        before = writer.submit(note("before"), "write")
        bad = writer.submit(fail if mode in ("read", "alone") else note("half", then=error), mode)
        after = writer.submit(note("after"), "write")
    with pytest.raises(StoreError):
        await asyncio.wait_for(bad, 5)
    await asyncio.gather(before, after)
    assert await writer.submit(notes, "read") == ["before", "after"]


async def test_a_write_made_on_the_spot_that_is_refused_leaves_nothing(writer):
    with pytest.raises(StoreError, match="refused"):
        await writer.submit(note("half", then=StoreError("refused")), "small")
    assert await writer.submit(notes, "read") == []


async def test_no_write_is_reported_as_kept_when_sqlite_drops_the_transaction(writer):
    def disk_full(db):
        db.rollback()
        raise sqlite3.OperationalError("database or disk is full")

    async with one_batch(writer):
        writes = [writer.submit(work, "write") for work in (note("before"), disk_full, note("after"))]
        read = writer.submit(notes, "read")
    for write in writes:
        with pytest.raises(StoreError, match="disk is full"):
            await write
    assert await read == []


async def test_a_read_is_answered_though_a_write_beside_it_finds_the_store_locked(writer, monkeypatch):
    monkeypatch.setattr("moot.store.sqlite.writer.BUSY_SECONDS", 0)
    with closing(sqlite3.connect("jobs.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        async with one_batch(writer):
            write, read = writer.submit(note("late"), "write"), writer.submit(notes, "read")
        with pytest.raises(StoreError, match="another process is holding it"):
            await write
        assert await read == []


async def test_bad_reads_fail_no_run(location):  # noqa: F811
    crew = solo(ScriptedModel(obliging))
    async with Runtime(location) as runtime:
        await crew.arun("First.", runtime=runtime)
        runs = asyncio.gather(*(crew.arun("Go.", runtime=runtime) for _ in range(10)))
        refusals = []
        while not runs.done():
            refusals += await asyncio.gather(runtime.runs(limit=-1), return_exceptions=True)
        assert {result.status for result in await runs} == {"done"}
        assert {type(refusal) for refusal in refusals} == {CrewError}


async def test_a_nonsensical_limit_or_offset_is_named(location):  # noqa: F811
    async with Runtime(location) as runtime:
        await solo(ScriptedModel(obliging), memory=True).arun("Tides.", runtime=runtime)
        for read in (
            runtime.runs,
            runtime.stats,
            runtime.memories,
            lambda limit: runtime.memories("tides", limit=limit),
        ):
            for limit in NONSENSE:
                with pytest.raises(CrewError, match="limit must be a whole number"):
                    await read(limit=limit)
            assert [len(await read(limit=limit)) for limit in (0, 10**30)] == [0, 1]


async def test_each_read_of_a_store_checks_its_numbers(stores):  # noqa: F811
    store = stores[0]
    await started(store)
    await store.memories.add(MINE, remembered("tides"), None)
    (run,) = await store.runs()
    for name, read in [
        ("before", lambda number: store.runs(before=number)),
        ("after", lambda number: store.messages(run, number)),
        ("after", lambda number: store.changed(run, number, 0)),
        ("limit", lambda number: store.memories.matching([MINE], ["tides"], number)),
        ("limit", lambda number: store.memories.nearest([MINE], "model", bytes(4), number)),
        ("limit", lambda number: store.memories.unembedded(MINE, "model", number)),
    ]:
        for number in NONSENSE if name == "limit" else NONSENSE[1:]:
            with pytest.raises(CrewError, match=f"{name} must be a whole number"):
                await read(number)
    assert len(await store.runs(before=10**30)) == 1 and await store.messages(run, 10**30) == []
    assert await store.runs(before=-(10**30)) == [] and len(await store.messages(run, -(10**30))) == 1


async def test_an_owner_that_cannot_be_told_of_a_cancel_stops_no_other_from_hearing(stores):  # noqa: F811
    one, other = stores
    deaf, hearing = await started(one, "deaf"), await started(one, "hearing")
    loop, told = asyncio.get_running_loop(), asyncio.Event()

    def closed_loop():
        raise RuntimeError("Event loop is closed")

    deaf.lease.on_cancel, hearing.lease.on_cancel = closed_loop, lambda: loop.call_soon_threadsafe(told.set)
    await other.request_cancel(deaf.lease.key)
    async with asyncio.timeout(5):
        while not deaf.lease.cancelled:
            await asyncio.sleep(0.01)
        await other.request_cancel(hearing.lease.key)
        await told.wait()
        await say(hearing, "last words", "cancelled")
