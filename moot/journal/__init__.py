"""Where runs are kept."""

from __future__ import annotations

import os
from pathlib import Path

from moot.errors import StoreError
from moot.journal.store import Lease, NewRun, Store, StoredEval, StoredRun

__all__ = ["Lease", "NewRun", "Store", "StoredEval", "StoredRun", "exists", "locate", "open_store"]

DEFAULT_STORE = ".moot/moot.db"


def locate(store: str | Path | None) -> str:
    location = str(store or os.environ.get("MOOT_STORE") or DEFAULT_STORE)
    if "://" in location:
        raise StoreError(f"a {location.partition(':')[0]}:// store is not supported; give a SQLite file or :memory:")
    return location if location == ":memory:" else str(Path(location).expanduser().absolute())


def exists(location: str) -> bool:
    return location == ":memory:" or Path(location).exists()


def open_store(location: str) -> Store:
    from moot.journal.sqlite import SqliteStore

    return SqliteStore(location)
