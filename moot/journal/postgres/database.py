"""A pool of connections, with a thread for each, that rides out a restart of the server."""

from __future__ import annotations

import asyncio
import os
import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from queue import Empty, LifoQueue
from typing import Any, TypeVar

import psycopg
from psycopg.adapt import Buffer
from psycopg.conninfo import conninfo_to_dict
from psycopg.types.string import StrDumperUnknown, TextLoader

from moot.errors import StoreError
from moot.journal import without_password
from moot.journal.postgres.schema import Db, migrate

T = TypeVar("T")

USUAL_CONNECTIONS = 8
OUTAGE_SECONDS = 60
PAUSE_SECONDS = 0.2
# Unless the URL says otherwise. A server that has vanished is noticed within about 20 seconds.
SETTINGS = {"application_name": "moot", "connect_timeout": 5, "client_encoding": "utf8", "tcp_user_timeout": 20_000}
SETTINGS |= {"keepalives_idle": 10, "keepalives_interval": 3, "keepalives_count": 3}
# By the start of SQLSTATE: a lost connection, a deadlock, a shutdown, an idle transaction, too many connections, a
# row that a prune has just removed, and a primary that has become a standby.
PASSING = ("08", "40", "57P", "25P03", "53300", "23503", "25006")
REMEDIES = {
    "53100": "free some disk space on the server, then resume the run",
    "42501": "give the role the right to create the schema `moot`, or to use it",
    "54000": "use a shorter scope or name",
}


class Database:
    """All work must be safe to repeat, since a lost connection does not say whether it was committed."""

    def __init__(self, url: str) -> None:
        self.shown, self.closed = without_password(url), False
        try:
            self._settings: dict[str, Any] = SETTINGS | conninfo_to_dict(url)
        except psycopg.Error:  # its words quote the password
            raise StoreError("the store's URL is malformed; write postgresql://user:password@host:5432/name") from None
        if not re.fullmatch(r"[1-9]\d{0,2}", size := os.environ.get("MOOT_CONNECTIONS") or str(USUAL_CONNECTIONS)):
            raise StoreError("MOOT_CONNECTIONS must be a whole number from 1 to 999")
        self._idle: LifoQueue[Db] = LifoQueue()
        self._threads = ThreadPoolExecutor(int(size), "moot-postgres")
        self._closing = threading.Event()
        self.id = self.attempt(lambda db: migrate(db, self.shown), patience=0)

    def connect(self) -> Db:
        db = psycopg.connect(**self._settings, autocommit=True)
        db.adapters.register_dumper(str, _Escaping)
        db.adapters.register_loader("text", _Unescaping)
        return db

    def start(self, work: Callable[[Db], T], after: Future[Any] | None = None) -> Future[T]:
        """The threads take work in order, so `after` has begun by the time that this waits for it."""

        def in_turn() -> T:
            if after:
                after.exception()
            return self.attempt(work, max(0, deadline - time.monotonic()))

        if self.closed:
            raise StoreError(f"the store {self.shown} is closed")
        deadline = time.monotonic() + OUTAGE_SECONDS
        return self._threads.submit(in_turn)

    def run(self, work: Callable[[Db], T], undo: Callable[[T], None] | None = None) -> asyncio.Future[T]:
        return awaitable(self.start(work), undo)

    def rows(self, query: str, values: Any = None) -> asyncio.Future[list[Any]]:
        return self.run(lambda db: cursor.fetchall() if (cursor := db.execute(query, values)).description else [])

    def attempt(self, work: Callable[[Db], T], patience: float = OUTAGE_SECONDS) -> T:
        deadline = time.monotonic() + patience
        while True:
            db, was_idle = None, True
            try:
                try:
                    db = self._idle.get_nowait()
                except Empty:
                    was_idle = False
                    db = self.connect()
                return work(db)
            except psycopg.Error as error:
                lost = isinstance(error, psycopg.OperationalError) and not error.sqlstate
                if not (lost or (error.sqlstate or "").startswith(PASSING)):
                    raise self._explained(error) from None
                if db:
                    db.close()
                if not (was_idle and lost) and (time.monotonic() >= deadline or self._closing.wait(PAUSE_SECONDS)):
                    raise self._explained(error) from None
            finally:
                if db and not db.closed:
                    self._idle.put(db)

    def close(self) -> None:
        self.closed = True
        self._closing.set()
        self._threads.shutdown()
        while not self._idle.empty():
            self._idle.get().close()

    def _explained(self, error: psycopg.Error) -> StoreError:
        cause = re.sub(r".*(failed|FATAL): +", "", str(error).strip().partition("\n")[0])
        remedy = REMEDIES.get(error.sqlstate or "", "check that Postgres is up, and the URL's host, login and database")
        return StoreError(f"cannot use the store {self.shown}: {cause}; {remedy}")


def awaitable(started: Future[T], undo: Callable[[T], None] | None = None) -> asyncio.Future[T]:
    """Cancelling the wait does not stop the work. `undo` then gets its result."""
    loop = asyncio.get_running_loop()
    waiting: asyncio.Future[T] = loop.create_future()

    def resolve() -> None:
        if not waiting.cancelled():
            waiting.set_exception(error) if (error := started.exception()) else waiting.set_result(started.result())
        elif undo and not started.exception():
            undo(started.result())

    def tell(_: object) -> None:
        with suppress(RuntimeError):  # that loop has closed
            loop.call_soon_threadsafe(resolve)

    started.add_done_callback(tell)
    return waiting


class _Escaping(StrDumperUnknown):
    """Postgres's text cannot hold NUL, and a title, a scope or a memory can."""

    def dump(self, obj: str) -> Buffer | None:
        return super().dump(obj.replace("\1", "\1\2").replace("\0", "\1\3"))


class _Unescaping(TextLoader):
    def load(self, data: Buffer) -> str:
        return bytes(data).decode().replace("\1\3", "\0").replace("\1\2", "\1")
