"""The one thread that touches a SQLite connection. Whatever is queued while it commits shares the next commit."""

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

T = TypeVar("T")
Mode = Literal["read", "write", "durable", "alone"]  # the last runs outside any transaction

TICK_SECONDS = 0.1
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
        self._usual_sync = "FULL" if os.environ.get("MOOT_SYNC", "").lower() == "full" else "NORMAL"
        self._sync = ""
        self._queue: SimpleQueue[Job | None] = SimpleQueue()
        self._closed = False
        self._thread = threading.Thread(target=self._serve, name="moot-journal", daemon=True)
        self._thread.start()

    def submit(
        self, work: Callable[[sqlite3.Connection], T], mode: Mode, undo: Callable[[T], None] | None = None
    ) -> asyncio.Future[T]:
        """Queue work. `undo` gets its result if the caller has stopped waiting by then."""
        if self._closed:
            raise StoreError(f"the store {self._location} is closed")
        future = asyncio.get_running_loop().create_future()
        self._queue.put(Job(work, mode, future, undo))
        return future

    def send(self, work: Callable[[sqlite3.Connection], Any]) -> None:
        self._queue.put(Job(work, "write"))

    def close(self) -> None:
        self._closed = True
        self._queue.put(None)
        self._thread.join()
        self._db.close()

    def _serve(self) -> None:
        next_tick, closing = 0.0, False
        while not closing:
            batch = []
            with suppress(Empty):
                batch.append(self._queue.get(timeout=TICK_SECONDS))
            while not self._queue.empty():
                batch.append(self._queue.get())
            closing = None in batch
            if jobs := [job for job in batch if job]:
                for alone, together in groupby(jobs, key=lambda job: job.mode == "alone"):
                    self._commit(list(together), transaction=not alone)
                self._answer(jobs)
            if time.monotonic() >= next_tick:
                with suppress(sqlite3.Error):  # the next job reports it
                    self._tick(self._db)
                next_tick = time.monotonic() + TICK_SECONDS

    def _commit(self, jobs: list[Job], transaction: bool = True) -> None:
        modes = {job.mode for job in jobs}
        sync = "FULL" if "durable" in modes else self._usual_sync
        try:
            if sync != self._sync:
                self._db.execute(f"PRAGMA synchronous = {sync}")
                self._sync = sync
            if transaction:
                self._db.execute("BEGIN" if modes == {"read"} else "BEGIN IMMEDIATE")
            for job in jobs:
                try:
                    job.result = job.work(self._db)
                except StoreError as refusal:  # raised before the job wrote anything
                    job.error = refusal
            self._db.commit()
        except Exception as error:
            with suppress(sqlite3.Error):
                self._db.execute("ROLLBACK")
            for job in jobs:
                job.error = explain(error, self._location)

    def _answer(self, jobs: list[Job]) -> None:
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
