"""One connection for each process: it shows others that the process is alive, and looks out for changes to runs.

Life is an advisory lock, which Postgres frees however the process ends. One query a tick serves every watcher, where
NOTIFY would make all commits take turns and would lose what was sent during a reconnection.
"""

from __future__ import annotations

import secrets
import threading
from collections.abc import Collection
from concurrent.futures import Future
from contextlib import suppress
from hashlib import blake2b

import psycopg

from moot.journal.postgres.database import PAUSE_SECONDS, Database
from moot.journal.postgres.schema import Db
from moot.journal.store import Lease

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
LOOK = f"""SELECT key, {STATUS}, cancelled, epoch, (SELECT max(seq) FROM moot.messages WHERE run = key)
    FROM moot.runs WHERE key = ANY(%(keys)s)"""
RELEASE = "UPDATE moot.runs SET owner = NULL WHERE key = %s AND epoch = %s"
KEEPALIVE = "SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 3; SET tcp_keepalives_count = 3"


def lock_of(*name: str) -> int:
    return int.from_bytes(blake2b(repr(name).encode(), digest_size=8).digest(), signed=True)


class Lookout:
    def __init__(self, database: Database) -> None:
        self.me = secrets.randbits(63)
        self.leases: dict[int, Lease] = {}
        self.abandoned: set[tuple[int, int]] = set()  # keys and epochs, until the store has been told
        self.watchers: dict[Future[None], tuple[int, str, int | None]] = {}  # a key, and what is known of it
        self._database = database
        self._offers: Collection[int] = ()
        self._silence = 0.0
        self._db: Db | None = None
        self._using = threading.Lock()
        self._closing = threading.Event()
        database.attempt(lambda _: self._enter(), patience=0)
        self._thread = threading.Thread(target=self._watch, name="moot-lookout", daemon=True)
        self._thread.start()

    def advertise(self, offers: Collection[int], silence: float) -> None:
        """Hold these locks too, and count as dead after so many seconds of silence, as when frozen."""
        with self._using, suppress(psycopg.Error):  # the next connection does it
            held, self._offers, self._silence = self._offers, offers, silence
            if self._db:
                self._db.execute("SELECT pg_advisory_unlock_shared(each) FROM unnest(%s::bigint[]) each", [list(held)])
                self._offer(self._db)

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        if self._db:
            with suppress(psycopg.Error):  # closing would free them a moment later
                self._db.execute("SELECT pg_advisory_unlock_all()")
            self._db.close()

    def _enter(self) -> Db:
        db = self._db = self._database.connect()
        db.execute(KEEPALIVE)
        db.execute("SET lock_timeout = '1s'; SET idle_session_timeout = 0")
        db.execute("SELECT pg_advisory_lock(%s)", [self.me])
        self._offer(db)
        return db

    def _offer(self, db: Db) -> None:
        db.execute("SELECT pg_advisory_lock_shared(each) FROM unnest(%s::bigint[]) each", [list(self._offers)])
        db.execute("SELECT set_config('idle_session_timeout', %s, false)", [str(int(1000 * self._silence))])

    def _watch(self) -> None:
        ticks = 0
        while not self._closing.wait(TICK_SECONDS if self._db else PAUSE_SECONDS):
            ticks += 1
            with self._using:
                try:
                    if self.watchers or self.abandoned or not self._db or ticks % IDLE_TICKS == 0:
                        self._look(self._db or self._enter())
                except psycopg.Error:
                    if self._db:
                        self._db.close()
                    self._db = None

    def _look(self, db: Db) -> None:
        for key, epoch in self.abandoned.copy():
            db.execute(RELEASE, [key, epoch])
            self.abandoned.discard((key, epoch))
        watchers, leases = self.watchers.copy(), self.leases.copy()
        keys = [*leases, *(key for key, _, _ in watchers.values())]
        found = {key: row for key, *row in db.execute(LOOK, {"me": self.me, "keys": keys})}
        for key, lease in leases.items():
            if key in found and found[key][1] and found[key][2] == lease.epoch:
                lease.cancel()
        for watcher, (key, status, after) in watchers.items():
            changed = key not in found or found[key][0] != status or (after is not None and found[key][3] > after)
            if changed and self.watchers.pop(watcher, None):
                watcher.set_result(None)
