"""Where runs are kept."""

from __future__ import annotations

from moot.core.plugins import require
from moot.store.base import NewRun, Store, StoredEval, StoredRun, StoredThread
from moot.store.lease import Lease
from moot.store.location import exists, is_postgres, locate, shown, without_password

__all__ = [
    "Lease",
    "NewRun",
    "Store",
    "StoredEval",
    "StoredRun",
    "StoredThread",
    "exists",
    "is_postgres",
    "locate",
    "open_store",
    "shown",
    "without_password",
]


def open_store(location: str) -> Store:
    """Open the store at a location that `locate` gave, and create or migrate it if need be."""
    if is_postgres(location):
        require("psycopg_pool", "postgres")
        from moot.store.postgres import PostgresStore

        return PostgresStore(location)
    from moot.store.sqlite.store import SqliteStore

    return SqliteStore(location)
