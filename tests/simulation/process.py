"""One simulated process: a real `Runtime` on a real SQLite file, with no threads at work and no real waiting.

Work that Moot gives to a thread is done on the event loop, and the clock jumps to the next timer. So a history
always takes the same course, which Hypothesis needs in order to shrink it.
"""

import asyncio
import selectors
import sqlite3
import threading
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from types import SimpleNamespace
from unittest.mock import patch

from moot import Runtime
from moot.store.sqlite import writer

PATIENCE = 600  # seconds on the loop's own clock


class JumpingSelector(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        self.now += timeout or 0
        return []


class JumpingLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        super().__init__(JumpingSelector())

    def time(self):
        return self._selector.now

    def _write_to_self(self):
        """It never sleeps, so it needs no waking."""


class Connection(sqlite3.Connection):
    """Tells the world of each write, and fails it if the world says so."""

    is_writing = False

    def __init__(self, process, *args, **options):
        super().__init__(*args, **options)
        self.process = process
        self.execute("PRAGMA synchronous = OFF")

    def execute(self, sql, *values):
        if sql.startswith("PRAGMA synchronous"):  # no power is cut here
            sql = "PRAGMA synchronous = OFF"
        if sql.startswith("BEGIN"):
            self.is_writing = "IMMEDIATE" in sql
            if self.is_writing and self.process.world.strikes("lock"):
                raise sqlite_error("SQLITE_BUSY", "database is locked")
        return super().execute(sql, *values)

    def commit(self):
        is_writing, self.is_writing = self.is_writing, False
        if is_writing and self.process.world.strikes("kill before write"):
            self.process.kill()
        if self.process.is_dead:
            raise sqlite3.ProgrammingError("the process is dead")
        if is_writing and self.process.world.strikes("fill"):
            raise sqlite_error("SQLITE_FULL", "database or disk is full")
        super().commit()
        if is_writing and self.process.world.strikes("kill after write"):
            self.process.kill()


def sqlite_error(name, text):
    error = sqlite3.OperationalError(text)
    error.sqlite_errorname, error.sqlite_errorcode = name, getattr(sqlite3, name)
    return error


class Idle(Exception):
    """The writer has emptied its queue."""


class QueueThatNeverWaits(SimpleQueue):
    def get(self, timeout=None):
        if self.empty():
            raise Idle
        return super().get()


class WriterThread:
    """Runs the store's own loop in turns of the event loop, each until it would wait."""

    def __init__(self, target, **_):
        self.serve, self.writer = target, target.__self__

    def start(self):
        enqueue = self.writer._enqueue

        def enqueue_and_wake(job):
            enqueue(job)
            with suppress(RuntimeError):  # with no loop, the store is about to be closed
                asyncio.get_running_loop().call_soon(self.take_turn)

        self.writer._enqueue = enqueue_and_wake

    def take_turn(self):
        self.join()
        if self.writer._unfinished:  # the store is locked or full
            asyncio.get_running_loop().call_later(writer.TICK_SECONDS, self.tick)

    def tick(self):
        self.writer._queue.put(False)  # neither a job nor the end
        self.take_turn()

    def join(self):
        with suppress(Idle):
            self.serve()


def thread_on_the_spot(target, args, **_):
    return SimpleNamespace(start=partial(target, *args))


def without_threads():
    """The patches that a history runs under."""
    return [
        patch.object(writer, "threading", SimpleNamespace(**vars(threading) | {"Thread": WriterThread})),
        patch.object(writer, "SimpleQueue", QueueThatNeverWaits),
        patch.object(writer.Writer, "_housekeep", lambda self: None),  # checkpoints, and other processes' cancels
        patch("moot.core.concurrency.threading", SimpleNamespace(Thread=thread_on_the_spot)),
    ]


class Process:
    """Once it is killed, it commits nothing more, and the world takes no call from it."""

    def __init__(self, world):
        self.world = world
        self.is_dead = False
        self.loop = JumpingLoop()
        self.runtime = Runtime(".moot/moot.db", temporal=False)
        with patch("sqlite3.connect", partial(sqlite3.connect, factory=partial(Connection, self))):
            self.runtime.resources.store()

    def run(self, work):
        """What the work returns, or None if the process was killed first."""
        task = self.loop.create_task(work)
        self.loop.run_until_complete(self._until_over(task))
        return None if self.is_dead else task.result()

    def kill(self):
        self.is_dead = True
        self.loop.set_exception_handler(lambda loop, context: None)  # its last writes fail, with nobody to hear of it
        for task in asyncio.all_tasks(self.loop):
            task.cancel()

    def close(self):
        """Free its locks, as the system would."""
        self.kill()
        while tasks := asyncio.all_tasks(self.loop):
            self.kill()
            self.loop.run_until_complete(asyncio.wait(tasks, timeout=1))
        self.runtime.close()
        self.loop.close()

    async def _until_over(self, task):
        try:
            await asyncio.wait([task], timeout=PATIENCE)
        except asyncio.CancelledError:
            task.add_done_callback(lambda done: done.cancelled() or done.exception())
        else:
            assert task.done(), "the operation hangs"
