"""Runs work on pooled connections, with a thread for each, and rides out a restart of the server."""

from __future__ import annotations

import asyncio
import logging
import os
import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar
from weakref import WeakSet

import psycopg
from psycopg.adapt import Buffer
from psycopg.conninfo import conninfo_to_dict
from psycopg.types.string import StrDumperUnknown, TextLoader
from psycopg_pool import ConnectionPool, PoolTimeout

from moot.core.errors import StoreError
from moot.store.forks import ForkAware, set_aside, watch_forks
from moot.store.location import without_password
from moot.store.postgres.poolers import pooler_remedy, refuse_shared_sessions
from moot.store.postgres.schema import Db, migrate
from moot.store.trouble import FULL, LOCKED, UNREACHABLE, Trouble

T = TypeVar("T")

DEFAULT_CONNECTIONS = 8
OUTAGE_SECONDS, BUSY_SECONDS = 60, 3600  # how long work waits for the server or its disk, and for a lock
PAUSE_SECONDS = 0.2
# Unless the URL says otherwise. A server that has vanished is noticed within about 20 seconds.
SETTINGS = {"application_name": "moot", "connect_timeout": 5, "client_encoding": "utf8", "tcp_user_timeout": 20_000}
SETTINGS |= {"keepalives_idle": 10, "keepalives_interval": 3, "keepalives_count": 3}
# By the start of SQLSTATE: a lost connection, a deadlock, a shutdown, an idle transaction, too many connections, a
# row that a prune has just removed, and a primary that has become a standby.
TRANSIENT = ("08", "40", "57P", "25P03", "53300", "23503", "25006")
OBSTACLES = {"55P03": LOCKED, "53100": FULL}
LOCK_TIMEOUT = "SET lock_timeout = '1s'"  # so that a wait is noticed, and can be ended
REMEDIES = {
    "55P03": "another process is holding it; try again when that ends",
    "53100": "free some disk space on the server, then resume the run",
    "42501": "give the role the right to create the schema `moot`, or to use it",
    "54000": "use a shorter scope or name",
}
DEFAULT_REMEDY = "check that Postgres is up, and the URL's host, login and database"
QUIET = logging.NullHandler()


class Database(ForkAware):
    """All work must be safe to repeat, since a lost connection does not say whether it was committed."""

    def __init__(self, url: str) -> None:
        self.shown = without_password(url)
        try:
            self._settings: dict[str, Any] = SETTINGS | conninfo_to_dict(url) | {"autocommit": True}
        except psycopg.Error:  # its words quote the password
            raise StoreError("the store's URL is malformed; write postgresql://user:password@host:5432/name") from None
        if not re.fullmatch(r"[1-9]\d{0,2}", size := os.environ.get("MOOT_CONNECTIONS") or str(DEFAULT_CONNECTIONS)):
            raise StoreError("MOOT_CONNECTIONS must be a whole number from 1 to 999")
        logging.getLogger("psycopg.pool").addHandler(QUIET)  # or Python prints each lost connection
        self._size = int(size)
        self._closing = threading.Event()
        self._reset()
        watch_forks(self)
        self.id = self.attempt(self._set_up, retry_seconds=0)
        self._pool.open()

    def _set_up(self, db: Db) -> str:
        refuse_shared_sessions(db, self.connect, self.shown)
        return migrate(db, self.shown)

    def _reset(self) -> None:
        self.trouble = Trouble()
        self._waiting: set[int] = set()  # the threads whose work has met an obstacle
        self._connections: WeakSet[Db] = WeakSet()
        self._pool: ConnectionPool[Db] = ConnectionPool(
            kwargs=self._settings,
            configure=self._configure,
            min_size=1,
            max_size=self._size,
            timeout=PAUSE_SECONDS,
            reconnect_timeout=0,  # `attempt` sets the pace; the pool's own back-off would outlast the outage
            open=False,
        )
        self._threads = ThreadPoolExecutor(self._size, "moot-postgres")

    def after_fork_in_child(self) -> None:
        """Drop the parent's sockets without a word to the server. Kept, they would hold a dead parent's locks."""
        devnull = os.open(os.devnull, os.O_RDWR)
        for db in list(self._connections):
            with suppress(psycopg.Error):  # it is closed
                os.dup2(devnull, db.fileno(), inheritable=False)
        os.close(devnull)
        set_aside(self._pool, self._threads, *self._connections)
        self._reset()

    def connect(self) -> Db:
        """A connection outside the pool, which the caller closes."""
        db = psycopg.connect(**self._settings)
        self._connections.add(db)
        _escape_text(db)
        return db

    def _configure(self, db: Db) -> None:
        self._connections.add(db)
        _escape_text(db)
        db.execute(LOCK_TIMEOUT)

    def start(self, work: Callable[[Db], T], after: Future[Any] | None = None) -> Future[T]:
        """The threads take work in order, so `after` has begun by the time that this waits for it."""

        def in_turn() -> T:
            if after:
                after.exception()
            if self._closing.is_set() and self.trouble.reason == LOCKED:
                raise StoreError(f"the store {self.shown} was closed while another process was holding it")
            return self.attempt(work, max(PAUSE_SECONDS, deadline - time.monotonic()))

        if self._closing.is_set():
            raise StoreError(f"the store {self.shown} is closed")
        if self._pool.closed:  # this process is a fork
            self._pool.open()
        deadline = time.monotonic() + OUTAGE_SECONDS
        return self._threads.submit(in_turn)

    def run(self, work: Callable[[Db], T], undo: Callable[[T], None] | None = None) -> asyncio.Future[T]:
        """Start work, and give its result to this event loop. `undo` gets it if the caller has stopped waiting."""
        return awaitable(self.start(work), undo)

    def rows(self, query: str, values: Any = None) -> asyncio.Future[list[Any]]:
        """Run one statement, and give its rows if it has any."""

        def work(db: Db) -> list[Any]:
            cursor = db.execute(query, values)
            return cursor.fetchall() if cursor.description else []

        return self.run(work)

    def attempt(self, work: Callable[[Db], T], retry_seconds: float = OUTAGE_SECONDS) -> T:
        """Do work on this thread, and repeat it after a transient failure for up to `retry_seconds`."""
        try:
            result = self._repeat(work, retry_seconds)
        finally:
            self._waiting.discard(threading.get_ident())
        if not self._waiting:
            self.trouble.clear()
        return result

    def _repeat(self, work: Callable[[Db], T], retry_seconds: float) -> T:
        began, last_try = time.monotonic(), retry_seconds <= 0
        while True:
            try:
                # The last try connects by itself, since the pool does not say why it has no connection.
                with self.connect() if last_try else self._pool.connection() as db:
                    if last_try and retry_seconds > 0:
                        db.execute(LOCK_TIMEOUT)
                    return work(db)
            except psycopg.Error as error:
                obstacle = _obstacle(error)
                if last_try or not obstacle:
                    raise self.explain(error) from None
                self._waiting.add(threading.get_ident())
                self.trouble.note(obstacle, self.shown)
                if obstacle == UNREACHABLE and not isinstance(error, PoolTimeout):
                    self._pool.drain()  # whatever ended this connection has probably ended the others
            if self._closing.wait(PAUSE_SECONDS):
                self._pool.close(timeout=0)  # so that the work still queued does not wait for it
            waited = time.monotonic() - began
            last_try = self._closing.is_set() or waited >= (BUSY_SECONDS if obstacle == LOCKED else retry_seconds)

    def close(self) -> None:
        """Finish the work that is queued, without waiting out an outage, and close every connection."""
        self._closing.set()
        self._threads.shutdown()
        self._pool.close()

    def explain(self, error: psycopg.Error) -> StoreError:
        """The driver's error with its remedy, and without the password."""
        cause = re.sub(r".*(failed|FATAL): +", "", str(error).strip().partition("\n")[0])
        remedy = REMEDIES.get(error.sqlstate or "") or pooler_remedy(cause) or DEFAULT_REMEDY
        return StoreError(f"cannot use the store {self.shown}: {cause}; {remedy}")


def awaitable(started: Future[T], undo: Callable[[T], None] | None = None) -> asyncio.Future[T]:
    """Cancelling the wait does not stop the work. `undo` then gets its result."""
    loop = asyncio.get_running_loop()
    waiting: asyncio.Future[T] = loop.create_future()

    def resolve() -> None:
        error = started.exception()
        if waiting.cancelled():
            if undo and not error:
                undo(started.result())
        elif error:
            waiting.set_exception(error)
        else:
            waiting.set_result(started.result())

    def tell(_: object) -> None:
        with suppress(RuntimeError):  # that loop has closed
            loop.call_soon_threadsafe(resolve)

    started.add_done_callback(tell)
    return waiting


def _obstacle(error: psycopg.Error) -> str | None:
    """What an error says is in the way, if that may pass."""
    if error.sqlstate:
        return UNREACHABLE if error.sqlstate.startswith(TRANSIENT) else OBSTACLES.get(error.sqlstate)
    return UNREACHABLE if isinstance(error, psycopg.OperationalError) else None  # there is no connection


def _escape_text(db: Db) -> None:
    db.adapters.register_dumper(str, _Escaping)
    db.adapters.register_loader("text", _Unescaping)


class _Escaping(StrDumperUnknown):
    """Postgres's text cannot hold NUL, and a title, a scope or a memory can."""

    def dump(self, obj: str) -> Buffer | None:
        return super().dump(obj.replace("\1", "\1\2").replace("\0", "\1\3"))


class _Unescaping(TextLoader):
    """Undoes `_Escaping`."""

    def load(self, data: Buffer) -> str:
        return bytes(data).decode().replace("\1\3", "\0").replace("\1\2", "\1")
