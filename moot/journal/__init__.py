"""Where runs are kept."""

from __future__ import annotations

import os
import re
from pathlib import Path

from moot.errors import StoreError
from moot.journal.store import Lease, NewRun, Store, StoredEval, StoredRun
from moot.plugins import require

__all__ = [
    "Lease",
    "NewRun",
    "Store",
    "StoredEval",
    "StoredRun",
    "exists",
    "is_postgres",
    "locate",
    "open_store",
    "shown",
]

DEFAULT_STORE = ".moot/moot.db"
PASSWORD = re.compile(r"(?<=://)([^:/]*):.*(?=@[^@]*$)|(?<=[?&])(?:ssl)?password=[^&]*&?")


def is_postgres(location: str) -> bool:
    return location.startswith(("postgresql://", "postgres://"))


def locate(store: str | Path | None) -> str:
    location = str(store or os.environ.get("MOOT_STORE") or DEFAULT_STORE)
    if location == ":memory:" or is_postgres(location):
        return location
    if re.search(r"(^|\s)(host|dbname|password) ?=", location):
        raise StoreError("give a Postgres store as a URL, such as postgresql://user@host:5432/name")
    if re.match(r"[\w+]{2,}:/|.*://", location):  # also one that a Path has mangled
        kinds = "a SQLite file, :memory: or a postgresql:// URL"
        raise StoreError(f"a store that starts with '{location.partition('/')[0]}/' is not supported; give {kinds}")
    return os.path.abspath(os.path.expanduser(location))  # noqa: PTH100, PTH111 (each run asks, and Path is slow)


def shown(store: str | Path | None) -> str:
    return without_password(locate(store))


def without_password(store: str) -> str:
    return PASSWORD.sub(r"\1", store).rstrip("?&") if is_postgres(store) else store


def exists(location: str) -> bool:
    return location == ":memory:" or is_postgres(location) or Path(location).exists()


def open_store(location: str) -> Store:
    if is_postgres(location):
        require("psycopg", "postgres")
        from moot.journal.postgres import PostgresStore

        return PostgresStore(location)
    from moot.journal.sqlite import SqliteStore

    return SqliteStore(location)
