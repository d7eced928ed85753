"""Does all work on one SQLite connection, in order.

A small write is made on the spot if nothing is in its way, since waking a thread costs more than the write. Whatever
might wait (a busy store, a sync to disk, a checkpoint, a read) goes to the one thread, where all that is queued during
a commit shares the next.
"""

from __future__ import annotations

import asyncio
import os
import sqlite3
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from queue import Empty, SimpleQueue
from typing import Any, Literal, TypeVar

from moot.errors import StoreError
from moot.journal.schema import BUSY_SECONDS

T = TypeVar("T")
Mode = Literal["read", "small", "write", "durable", "alone"]  # the last runs outside any transaction

TICK_SECONDS = 0.1
CHECKPOINT_CHANGES = 2000  # rows
REMEDIES = {
    "SQLITE_BUSY": "another process is holding it; try again when that ends",
    "SQLITE_FULL": "free some disk space, then resume the run",
    "SQLITE_CORRUPT": "restore it from a backup, or choose another store",
    "SQLITE_NOTADB": "choose another file for the store",
}


def explain(error: Exception, location: str) -> StoreError:
    remedy = REMEDIES.get(
        getattr(error, "sqlite_errorname", ""), "check that it is a writable file on a disk with room"
    )
    return StoreError(f"cannot use the store {location}: {error}; {remedy}")


@dataclass(slots=True)
class Job:
    work: Callable[[sqlite3.Connection], Any]
    mode: Mode
    future: asyncio.Future[Any] | None = None
    undo: Callable[[Any], None] | None = None
    result: Any = None
    error: Exception | None = None


class Writer:
    def __init__(self, db: sqlite3.Connection, location: str, tick: Callable[[sqlite3.Connection], None]) -> None:
        self._db, self._location, self._tick = db, location, tick
        self._always_sync = os.environ.get("MOOT_SYNC", "").lower() == "full"
        self._pragmas: dict[str, object] = {}
        self._set(wal_autocheckpoint=0)
        self._checkpointed = 0
        self._queue: SimpleQueue[Job | None] = SimpleQueue()
        self._unfinished: set[int] = set()  # the jobs given to the thread, which nothing may overtake
        self._using = threading.Lock()
        self._closed = False
        self._thread = threading.Thread(target=self._serve, name="moot-journal", daemon=True)
        self._thread.start()

    def submit(
        self, work: Callable[[sqlite3.Connection], T], mode: Mode, undo: Callable[[T], None] | None = None
    ) -> asyncio.Future[T]:
        """`undo` gets the work's result if the caller has stopped waiting by then."""
        if self._closed:
            raise StoreError(f"the store {self._location} is closed")
        future = asyncio.get_running_loop().create_future()
        job = Job(work, mode, future, undo)
        if mode == "small" and self._on_the_spot(job):
            _resolve([job])
        else:
            self._enqueue(job)
        return future

    def send(self, work: Callable[[sqlite3.Connection], Any]) -> None:
        self._enqueue(Job(work, "write"))

    def close(self) -> None:
        self._closed = True
        self._queue.put(None)
        self._thread.join()
        with self._using:
            self._db.close()

    def _enqueue(self, job: Job) -> None:
        self._unfinished.add(id(job))
        self._queue.put(job)

    def _on_the_spot(self, job: Job) -> bool:
        if self._always_sync or self._unfinished or not self._using.acquire(blocking=False):
            return False
        try:
            self._set(busy_timeout=0, synchronous="NORMAL")
            self._db.execute("BEGIN IMMEDIATE")
        except sqlite3.Error:  # the thread will wait for it, or report it
            return False
        else:
            self._commit([job], begin="")
            return True
        finally:
            self._using.release()

    def _serve(self) -> None:
        next_tick, closing = 0.0, False
        while not closing:
            batch = []
            with suppress(Empty):
                batch.append(self._queue.get(timeout=TICK_SECONDS))
            while not self._queue.empty():
                batch.append(self._queue.get())
            closing, jobs = None in batch, [job for job in batch if job]
            with self._using:
                for _, together in groupby(jobs, key=lambda job: job.mode == "alone"):
                    self._commit_batch(list(together))
                if time.monotonic() >= next_tick:
                    self._look_around()
                    next_tick = time.monotonic() + TICK_SECONDS
            self._unfinished.difference_update(map(id, jobs))
            _answer(jobs)

    def _commit_batch(self, jobs: list[Job]) -> None:
        modes = {job.mode for job in jobs}
        with suppress(sqlite3.Error):  # the commit reports it
            sync = "FULL" if self._always_sync or "durable" in modes else "NORMAL"
            self._set(busy_timeout=BUSY_SECONDS * 1000, synchronous=sync)
        self._commit(jobs, begin="" if "alone" in modes else "BEGIN" if modes == {"read"} else "BEGIN IMMEDIATE")

    def _commit(self, jobs: list[Job], *, begin: str) -> None:
        try:
            if begin:
                self._db.execute(begin)
            for job in jobs:
                try:
                    job.result = job.work(self._db)
                except StoreError as refusal:  # raised before the job wrote anything
                    job.error = refusal
            self._db.commit()
        except BaseException as error:
            with suppress(sqlite3.Error):
                self._db.rollback()
            if not isinstance(error, Exception):  # Ctrl-C, on the main thread
                raise
            for job in jobs:
                job.error = explain(error, self._location)

    def _look_around(self) -> None:
        with suppress(sqlite3.Error):  # the next job reports it
            self._tick(self._db)
            if self._db.total_changes - self._checkpointed > CHECKPOINT_CHANGES:
                self._checkpointed = self._db.total_changes
                self._db.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def _set(self, **pragmas: object) -> None:
        for name, value in pragmas.items():
            if self._pragmas.get(name) != value:
                self._db.execute(f"PRAGMA {name} = {value}")
                self._pragmas[name] = value


def _answer(jobs: list[Job]) -> None:
    by_loop = defaultdict(list)
    for job in jobs:
        if job.future:
            by_loop[job.future.get_loop()].append(job)
    for loop, answered in by_loop.items():
        with suppress(RuntimeError):  # that loop has closed
            loop.call_soon_threadsafe(_resolve, answered)


def _resolve(jobs: list[Job]) -> None:
    for job in jobs:
        assert job.future
        if job.future.cancelled():
            if job.undo and job.result:
                job.undo(job.result)
        elif job.error:
            job.future.set_exception(job.error)
        else:
            job.future.set_result(job.result)
