"""The connection to a store's file, which must stay the file that was opened."""

from __future__ import annotations

import os
import sqlite3
from contextlib import suppress

from moot.core.errors import StoreError
from moot.store.sqlite.schema import reconnect
from moot.store.trouble import notify

IDLE_LOG_BYTES, BUSY_LOG_BYTES = 1 << 20, 8 << 20  # the sizes of the write-ahead log that call for a checkpoint

Identity = tuple[int, int]


class StoreFile:
    """For one thread at a time. Once `gone`, it stays so: SQLite would go on writing where nobody can read."""

    def __init__(self, db: sqlite3.Connection, location: str) -> None:
        self.gone = False
        self._location, self._log = location, f"{location}-wal"
        self._on_disk = location != ":memory:"
        self._identity = _identity(location)
        self._log_identity: Identity | None = None
        self._db: sqlite3.Connection | None = db
        self._pragmas: dict[str, object] = {}
        self._changes = 0

    def connection(self, *, look: bool = True, **pragmas: object) -> sqlite3.Connection:
        """The connection, with these settings. Raises StoreError if the file is gone, which a `look` finds out now."""
        if look or self.gone or not self._db:
            self.refuse_if_gone()
        db = self._db = self._db or reconnect(self._location)
        if not self._pragmas:
            pragmas |= {"wal_autocheckpoint": 0, "journal_size_limit": BUSY_LOG_BYTES}
        elif pragmas.items() <= self._pragmas.items():
            return db
        for name, value in pragmas.items():
            if self._pragmas.get(name) != value:
                db.execute(f"PRAGMA {name} = {value}")
                self._pragmas[name] = value
        return db

    def refuse_if_gone(self) -> None:
        """Raise StoreError if the store, or its log, is no longer the file of that name."""
        if not self.gone and self.has_moved():
            self.gone = True
            self._abandon()
            notify(f"the store {self._location} was deleted or replaced while in use")
        if self.gone:
            remedy = "put the store that you want there, and start again"
            raise StoreError(f"the store {self._location} was deleted or replaced while in use; {remedy}")
        if self._on_disk and self._db and not self._log_identity:
            self._log_identity = _identity(self._log)

    def has_moved(self) -> bool:
        """Whether the file is gone, or is about to be found so."""
        if self.gone or not self._on_disk:
            return self.gone
        log = self._log_identity
        if log and _identity(self._log) != log:
            return True
        return _identity(self._location, least_size=1) != self._identity

    def checkpoint(self) -> None:
        """Keep the log short, whichever process wrote it: one that is soon gone never does."""
        db = self.connection(busy_timeout=0)
        idle, self._changes = db.total_changes == self._changes, db.total_changes
        size = os.stat(self._log).st_size if self._on_disk else 0  # noqa: PTH116
        if size > (IDLE_LOG_BYTES if idle else BUSY_LOG_BYTES):
            db.execute(f"PRAGMA wal_checkpoint({'TRUNCATE' if idle else 'PASSIVE'})")

    def suspend(self) -> None:
        """Close the connection until it is next needed."""
        with suppress(StoreError):
            self.refuse_if_gone()
        if self._on_disk:
            self.close()

    def close(self) -> None:
        """Close the connection."""
        db, self._db, self._log_identity, self._pragmas = self._db, None, None, {}
        if db:
            db.close()

    def _abandon(self) -> None:
        """Empty our log into our file. Left as it is, it would be taken for the log of the next file of that name."""
        if self._db and _identity(self._log) in (self._log_identity, None):
            with suppress(sqlite3.Error):
                self._db.rollback()
                self._db.execute("PRAGMA busy_timeout = 200")
                self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        self.close()


def _identity(path: str, least_size: int = 0) -> Identity | None:
    try:
        found = os.stat(path)  # noqa: PTH116 (each write asks, and Path is slow)
    except OSError:
        return None
    return (found.st_dev, found.st_ino) if found.st_size >= least_size else None
