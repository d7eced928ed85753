"""Does all work on one SQLite connection, in order.

A small write is made on the spot if nothing is in its way, since waking a thread costs more than the write. Whatever
might wait (a busy store, a sync to disk, a checkpoint, a read) goes to the one thread, where all that is queued during
a commit shares the next. Each of those writes has a savepoint, so a job that fails does so alone.

While the store is locked or its disk is full, writes are held in their order and tried again, and reads pass them.
"""

from __future__ import annotations

import asyncio
import math
import os
import sqlite3
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby
from queue import Empty, SimpleQueue
from typing import Any, Literal, TypeVar

from moot.core.errors import StoreError
from moot.store.damage import Damaged
from moot.store.forks import ForkAware, set_aside, watch_forks
from moot.store.sqlite.file import StoreFile
from moot.store.trouble import FULL, LOCKED, Trouble

T = TypeVar("T")
Mode = Literal["read", "small", "write", "durable", "alone"]  # the last runs outside any transaction

TICK_SECONDS = 0.1
BUSY_SECONDS, FULL_SECONDS = 3600, 45  # how long a caller waits for a lock, and for room on the disk
CLOSING_SECONDS = 1  # how long closing waits for either
ATTEMPT_MILLISECONDS = 50  # how long one attempt waits for a lock, and so keeps reads waiting
ALONE_MILLISECONDS = 15_000
REMEDIES = {
    "SQLITE_BUSY": "another process is holding it; try again when that ends",
    "SQLITE_FULL": "free some disk space, then resume the run",
    "SQLITE_CORRUPT": "restore it from a backup, or choose another store",
    "SQLITE_NOTADB": "choose another file for the store",
}


def explain(error: BaseException, location: str) -> StoreError:
    """Any failure as a StoreError with its remedy. It has no traceback, which could keep a cursor open."""
    if isinstance(error, StoreError):
        return error.with_traceback(None)
    code = "SQLITE_BUSY" if isinstance(error, TimeoutError) else getattr(error, "sqlite_errorname", "")
    remedy = REMEDIES.get(code, "check that it is a writable file on a disk with room")
    kind = Damaged if code == "SQLITE_CORRUPT" else StoreError
    return kind(f"cannot use the store {location}: {error}; {remedy}")


@dataclass(slots=True)
class Job:
    """One piece of work on the connection, and how it turned out."""

    work: Callable[[sqlite3.Connection], Any]
    mode: Mode
    future: asyncio.Future[Any] | None = None
    undo: Callable[[Any], object] | None = None
    keep: bool = False
    result: Any = None
    error: Exception | None = None
    obstacle: str | None = None  # why its last attempt failed, if that may pass
    since: float = field(default_factory=time.monotonic)


class Writer(ForkAware):
    """Owns the connection. `tick` is called on its thread about every TICK_SECONDS, outside any transaction."""

    def __init__(self, db: sqlite3.Connection, location: str, tick: Callable[[sqlite3.Connection], None]) -> None:
        self.file, self._location, self._tick = StoreFile(db, location), location, tick
        self._always_sync = os.environ.get("MOOT_SYNC", "").lower() == "full"
        self._closed = False
        self._reset()
        self._start()
        watch_forks(self)

    def submit(
        self,
        work: Callable[[sqlite3.Connection], T],
        mode: Mode,
        undo: Callable[[T], object] | None = None,
        *,
        keep: bool = False,
        look: bool = True,
    ) -> asyncio.Future[T]:
        """`undo` gets the work's result if the caller has stopped waiting by then.

        With `keep`, a caller that has waited too long is told so, but the write is still made when it can be.
        Without `look`, a small write leaves it to the next tick to notice that the file is gone.
        """
        if self._closed:
            if self.file.gone:
                self.file.refuse_if_gone()
            raise StoreError(f"the store {self._location} is closed")
        future = asyncio.get_running_loop().create_future()
        job = Job(work, mode, future, undo, keep)
        self._start()
        if mode == "small" and self._try_inline(job, look=look):
            _resolve([job])
        else:
            self._enqueue(job)
        return future

    def peek(self, query: str, values: tuple[object, ...]) -> Any:
        """A query's only row, read on the spot. None if there is none, or if anything is in the way."""
        if self._closed or self._unfinished or not self._using.acquire(blocking=False):
            return None
        try:
            return self.file.connection(look=False, busy_timeout=0).execute(query, values).fetchone()
        except (sqlite3.Error, StoreError):  # the next write reports it
            return None
        finally:
            self._using.release()

    def send(self, work: Callable[[sqlite3.Connection], Any]) -> None:
        """Queue a write that nobody waits for. It needs no event loop."""
        self._enqueue(Job(work, "write", keep=True))

    def close(self) -> None:
        """Finish the jobs that are queued, without waiting out a lock or a full disk, and close the connection."""
        self._closed = True
        self._queue.put(None)
        if self._thread:
            self._thread.join()
        with self._using:
            self.file.suspend()
            self.file.close()

    def has_moved(self) -> bool:
        """Whether the file has been deleted or replaced. It never waits."""
        if not self._using.acquire(blocking=False):
            return self.file.gone
        try:
            return self.file.has_moved()
        finally:
            self._using.release()

    def before_fork(self) -> None:
        """SQLite would believe that the child holds the locks of any connection that is open, even for a new one."""
        self._using.acquire()
        self.file.suspend()

    def after_fork_in_parent(self) -> None:
        """The next job connects again."""
        self._using.release()

    def after_fork_in_child(self) -> None:
        """The jobs that are queued are the parent's to do."""
        set_aside(self._queue, self._held)
        self._reset()

    def _reset(self) -> None:
        self.trouble = Trouble()
        self._queue: SimpleQueue[Job | None] = SimpleQueue()
        self._held: list[Job] = []  # those that have met an obstacle, and the writes behind them
        self._unfinished: set[int] = set()  # the jobs given to the thread, which no write may overtake
        self._using = threading.Lock()
        self._thread: threading.Thread | None = None

    def _start(self) -> None:
        if not self._thread:
            with self._using:
                if not self._thread:
                    self._thread = threading.Thread(target=self._serve, name="moot-journal", daemon=True)
                    self._thread.start()

    def _enqueue(self, job: Job) -> None:
        self._unfinished.add(id(job))
        self._queue.put(job)

    def _try_inline(self, job: Job, *, look: bool) -> bool:
        if self._always_sync or self._unfinished or not self._using.acquire(blocking=False):
            return False
        try:
            db = self.file.connection(look=look, busy_timeout=0, synchronous="NORMAL")
            db.execute("BEGIN IMMEDIATE")
        except (sqlite3.Error, StoreError):  # the thread will wait for it, or report it
            return False
        else:
            self._commit([job], db=db, begin="")
            return not job.obstacle
        finally:
            self._using.release()

    def _serve(self) -> None:
        next_tick, closing_at = 0.0, None
        while closing_at is None or self._held:
            batch = []
            with suppress(Empty):
                batch.append(self._queue.get(timeout=TICK_SECONDS))
            while not self._queue.empty():
                batch.append(self._queue.get())
            if None in batch:
                closing_at = time.monotonic()
            with self._using:
                due = time.monotonic() >= next_tick
                finished = self._work_through([job for job in batch if job], retry=due)
                if due:
                    self._housekeep()
                    next_tick = time.monotonic() + TICK_SECONDS
            if self._held:
                finished += self._give_up(all_of_them=time.monotonic() - CLOSING_SECONDS > (closing_at or math.inf))
            self._unfinished.difference_update(map(id, finished))
            _answer(finished)

    def _work_through(self, new: list[Job], *, retry: bool) -> list[Job]:
        """Try these jobs, and with `retry` those that are held. Returns the ones that are finished."""
        jobs, self._held = ([*self._held, *new], []) if retry else (new, self._held)
        finished, blocked = [], any(job.mode != "read" for job in self._held)
        for alone, neighbours in groupby(jobs, key=lambda job: job.mode == "alone"):
            for group in [[job] for job in neighbours] if alone else [list(neighbours)]:
                tried = [job for job in group if job.mode == "read"] if blocked else group
                if tried:
                    self._commit_batch(tried)
                for job in group:
                    is_write = job.mode != "read"
                    if job.obstacle or (blocked and is_write):
                        self._held.append(job)
                    else:
                        finished.append(job)
                blocked = any(job.mode != "read" for job in self._held)
        if finished and not self._held:
            self.trouble.clear(mended=not self.file.gone)
        return finished

    def _give_up(self, *, all_of_them: bool) -> list[Job]:
        """Take out the held jobs that have waited too long or are no longer wanted, and return what to answer."""
        first = self._held[0]
        obstacle, error = first.obstacle or LOCKED, first.error or StoreError(f"{LOCKED} {self._location}")
        self.trouble.note(obstacle, self._location)
        oldest = time.monotonic() - (BUSY_SECONDS if obstacle == LOCKED else FULL_SECONDS)
        held, self._held, answers = self._held, [], []
        for job in held:
            late = job.since <= oldest
            unwanted = job.undo and job.future and job.future.cancelled()
            if all_of_them or unwanted or (late and not job.keep):
                job.result, job.error = None, StoreError(str(error))
                answers.append(job)
                continue
            self._held.append(job)
            if late and job.future:
                answers.append(Job(job.work, job.mode, job.future, error=StoreError(str(error))))
                job.future = None
        if not self._held:
            self.trouble.clear(mended=False)
        return answers

    def _commit_batch(self, jobs: list[Job]) -> None:
        modes = {job.mode for job in jobs}
        try:
            db = self.file.connection(
                busy_timeout=ALONE_MILLISECONDS if "alone" in modes else ATTEMPT_MILLISECONDS,
                synchronous="FULL" if self._always_sync or "durable" in modes else "NORMAL",
            )
        except (sqlite3.Error, StoreError) as error:
            for job in jobs:
                self._fail(job, error)
            return
        begin = "BEGIN" if modes == {"read"} else "BEGIN IMMEDIATE"
        self._commit(jobs, db=db, begin="" if "alone" in modes else begin)

    def _commit(self, jobs: list[Job], *, db: sqlite3.Connection, begin: str) -> None:
        """Run jobs in one transaction. Only a failure of the transaction itself is shared, and only by its writes."""
        for job in jobs:
            job.result = job.error = job.obstacle = None
        try:
            if begin:
                db.execute(begin)
            if len(jobs) == 1:
                jobs[0].result = jobs[0].work(db)
            else:
                for job in jobs:
                    self._run_apart(job, db)
            db.commit()
        except BaseException as error:
            with suppress(sqlite3.Error):
                db.rollback()
            if not isinstance(error, Exception) and threading.current_thread() is not self._thread:  # Ctrl-C
                raise
            for job in jobs:
                if job.mode == "read" and len(jobs) > 1:
                    self._commit([job], db=db, begin="BEGIN")
                else:
                    self._fail(job, error)

    def _run_apart(self, job: Job, db: sqlite3.Connection) -> None:
        """Run one job of several. If it fails, what it wrote is undone and the others go on."""
        writes = job.mode != "read"
        if writes:
            db.execute("SAVEPOINT job")
        try:
            job.result = job.work(db)
        except BaseException as error:
            # SQLite may have undone it all. And no write may pass one that is to be tried again.
            if not db.in_transaction or (writes and _obstacle(error)):
                raise
            self._fail(job, error)
            if writes:
                db.execute("ROLLBACK TO job")
        if writes:
            db.execute("RELEASE job")

    def _fail(self, job: Job, error: BaseException) -> None:
        job.result, job.error = None, explain(error, self._location)
        job.obstacle = None if job.mode == "alone" else _obstacle(error)

    def _housekeep(self) -> None:
        with suppress(sqlite3.Error, OSError, StoreError):  # the next job reports it
            self._tick(self.file.connection(busy_timeout=0))
            self.file.checkpoint()


def _obstacle(error: BaseException) -> str | None:
    """What an error says is in the way, if that may pass."""
    code = getattr(error, "sqlite_errorname", "")
    if code.startswith(("SQLITE_BUSY", "SQLITE_PROTOCOL")):
        return LOCKED
    return FULL if code.startswith(("SQLITE_FULL", "SQLITE_IOERR")) else None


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
