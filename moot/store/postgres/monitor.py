"""One connection for each process: it shows others that the process is alive, and polls for changes to runs.

Life is an advisory lock, which Postgres frees however the process ends. One query a tick serves every watcher, where
NOTIFY would make all commits take turns and would lose what was sent during a reconnection. Deltas can bear both, and
their relay uses this connection too.
"""

from __future__ import annotations

import secrets
import threading
from collections.abc import Collection
from concurrent.futures import Future
from contextlib import suppress
from hashlib import blake2b
from typing import NamedTuple

import psycopg

from moot.store.forks import ForkAware, set_aside, watch_forks
from moot.store.lease import Lease
from moot.store.postgres.database import PAUSE_SECONDS, Database
from moot.store.postgres.relay import Relay
from moot.store.postgres.schema import Db

TICK_SECONDS = 0.05
IDLE_TICKS = 5  # with nothing to look at, it only shows that it is alive, and less often
# A restart frees every lock, so owners are given a few seconds to take theirs again.
STATUS = """CASE
    WHEN owner IS NOT NULL AND (
        (changed < pg_postmaster_start_time() AND now() < pg_postmaster_start_time() + interval '5 seconds')
        OR owner = %(me)s OR NOT pg_try_advisory_xact_lock_shared(owner)
    ) THEN status
    WHEN cancelled AND status != 'done' THEN 'cancelled'
    WHEN status != 'running' THEN status
    WHEN queue != '' THEN 'queued'
    ELSE 'interrupted' END"""
POLL = f"""SELECT key, {STATUS}, cancelled, epoch, (SELECT coalesce(max(seq), 0) FROM moot.messages WHERE run = key)
    FROM moot.runs WHERE key = ANY(%(keys)s)"""
RELEASE = "UPDATE moot.runs SET owner = NULL WHERE key = %s AND epoch = %s"
RELEASE_CLAIM = "UPDATE moot.runs SET owner = NULL WHERE status = 'running' AND owner = %s AND claim = %s"
KEEPALIVE = "SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 3; SET tcp_keepalives_count = 3"


def lock_of(*name: str) -> int:
    """The number of the advisory lock for a name."""
    return int.from_bytes(blake2b(repr(name).encode(), digest_size=8).digest(), signed=True)


class _Polled(NamedTuple):
    """A run as the last poll found it."""

    status: str
    cancelled: bool
    epoch: int
    last_seq: int


class Monitor(ForkAware):
    """Holds this process's lock, `owner`, and tells its leases of cancels and its watchers of changes."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._reset()
        self.start()
        watch_forks(self)

    def _reset(self) -> None:
        self.owner = secrets.randbits(63)
        self.relay = Relay(self._database.id)
        self.leases: dict[int, Lease] = {}
        self.abandoned: set[tuple[int, int]] = set()  # keys and epochs, until the store has been told
        self.unconfirmed_claims: set[int] = set()  # which may have been committed, with no answer to say so
        self.watchers: dict[Future[None], tuple[int, str, int | None]] = {}  # a key, and what is known of it
        self._offers: Collection[int] = ()
        self._idle_timeout = 0.0
        self._db: Db | None = None
        self._locked = False  # whether that connection holds its locks
        self._db_lock = threading.Lock()
        self._closing = threading.Event()
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        """Take the lock and begin to poll, unless this process has. Raises StoreError."""
        if self._thread:
            return
        with self._db_lock:
            if not self._thread:
                try:
                    self._connect()
                except psycopg.Error as error:
                    raise self._database.explain(error) from None
                self._thread = threading.Thread(target=self._watch, name="moot-monitor", daemon=True)
                self._thread.start()

    def after_fork_in_child(self) -> None:
        """The child is another owner, with none of its parent's runs."""
        set_aside(self._db, self.watchers)
        self._reset()

    def advertise(self, offers: Collection[int], idle_timeout: float) -> None:
        """Hold these locks too, and count as dead after so many seconds of silence, as when frozen."""
        self.start()
        with self._db_lock, suppress(psycopg.Error):  # the next connection does it
            held, self._offers, self._idle_timeout = self._offers, offers, idle_timeout
            if self._db:
                self._db.execute("SELECT pg_advisory_unlock_shared(each) FROM unnest(%s::bigint[]) each", [list(held)])
                self._offer(self._db)

    def catch_up(self) -> None:
        """Have the relay send what is due and receive all that has been sent to it, if the connection is up."""
        with self._db_lock, suppress(psycopg.Error):  # the next tick connects again
            if self._db:
                self.relay.exchange(self._db)
                self._db.execute("SELECT")

    def close(self) -> None:
        """Stop polling and free the locks, after which others take this process for dead."""
        self._closing.set()
        if self._thread:
            self._thread.join()
        if self._db:
            with suppress(psycopg.Error):  # closing would free them a moment later
                self._db.execute("SELECT pg_advisory_unlock_all()")
            self._db.close()

    def _connect(self) -> Db:
        db = self._db = self._database.connect()
        db.execute(KEEPALIVE)
        db.execute("SET lock_timeout = '1s'; SET idle_session_timeout = 0")
        db.execute("SELECT pg_advisory_lock(%s)", [self.owner])
        self._offer(db)
        self._locked = True
        return db

    def _offer(self, db: Db) -> None:
        db.execute("SELECT pg_advisory_lock_shared(each) FROM unnest(%s::bigint[]) each", [list(self._offers)])
        db.execute("SELECT set_config('idle_session_timeout', %s, false)", [str(int(1000 * self._idle_timeout))])

    def _watch(self) -> None:
        ticks = 0
        while not self._closing.wait(TICK_SECONDS if self._db else PAUSE_SECONDS):
            ticks += 1
            with self._db_lock:
                try:
                    is_due = self.watchers or self.abandoned or not self._db or ticks % IDLE_TICKS == 0
                    db = self._db or self._connect()
                    self.relay.exchange(db)
                    if is_due:
                        self._poll(db)
                except psycopg.errors.LockNotAvailable:
                    if not self._locked:  # otherwise only a table is held, and closing would free this owner's lock
                        self._disconnect()
                except psycopg.Error:
                    self._disconnect()

    def _disconnect(self) -> None:
        if self._db:
            self._db.close()
        self._db, self._locked = None, False

    def _poll(self, db: Db) -> None:
        for key, epoch in self.abandoned.copy():
            db.execute(RELEASE, [key, epoch])
            self.abandoned.discard((key, epoch))
        for claim in self.unconfirmed_claims.copy():
            db.execute(RELEASE_CLAIM, [self.owner, claim])
            self.unconfirmed_claims.discard(claim)
        watchers, leases = self.watchers.copy(), self.leases.copy()
        keys = [*leases, *(key for key, _, _ in watchers.values())]
        found = {key: _Polled(*row) for key, *row in db.execute(POLL, {"me": self.owner, "keys": keys})}
        for key, lease in leases.items():
            if (run := found.get(key)) and run.cancelled and run.epoch == lease.epoch:
                lease.cancel()
        for watcher, (key, status, after) in watchers.items():
            run = found.get(key)
            changed = not run or run.status != status or (after is not None and run.last_seq > after)
            if changed and self.watchers.pop(watcher, None) is not None:
                watcher.set_result(None)
