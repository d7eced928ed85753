"""Where a store is: a SQLite file, `:memory:` or a Postgres URL."""

from __future__ import annotations

import os
import re
import secrets
import tempfile
from pathlib import Path

from moot.core.errors import StoreError

DEFAULT_STORE = ".moot/moot.db"
PASSWORD = re.compile(r"(?<=://)([^:/]*):.*(?=@[^@]*$)|(?<=[?&])(?:ssl)?password=[^&]*&?")


def is_postgres(location: str) -> bool:
    """Whether a location is a Postgres URL."""
    return location.startswith(("postgresql://", "postgres://"))


def locate(store: str | Path | None) -> str:
    """The location of the store that was named, or else of MOOT_STORE's or the default one."""
    location = str(store or os.environ.get("MOOT_STORE") or DEFAULT_STORE)
    if location == ":memory:" or is_postgres(location):
        return location
    if re.search(r"(^|\s)(host|dbname|password) ?=", location):
        raise StoreError("give a Postgres store as a URL, such as postgresql://user@host:5432/name")
    if re.match(r"[\w+]{2,}:/|.*://", location):  # also one that a Path has mangled
        kinds = "a SQLite file, :memory: or a postgresql:// URL"
        raise StoreError(f"a store that starts with '{location.partition('/')[0]}/' is not supported; give {kinds}")
    return os.path.abspath(os.path.expanduser(location))  # noqa: PTH100, PTH111 (each run asks, and Path is slow)


def make_folder(folder: Path) -> None:
    """Make a folder that is private to its user. If it is in a new `.moot`, git is told to ignore all of that."""
    is_new = [each for each in (folder, *folder.parents) if each.name == ".moot" and not each.exists()]
    for each in (*is_new, folder):
        each.mkdir(mode=0o700, parents=True, exist_ok=True)
    for each in is_new:
        (each / ".gitignore").touch(0o600)
        (each / ".gitignore").write_text("*\n")


def files_of(location: str) -> Path:
    """The folder for the files that tools keep for a store's runs."""
    if location == ":memory:":
        return Path(tempfile.gettempdir(), f"moot-{secrets.token_hex(8)}").resolve()
    usual = Path(DEFAULT_STORE).with_name("files") if is_postgres(location) else f"{Path(location).resolve()}-files"
    return Path(os.environ.get("MOOT_FILES") or usual).expanduser().resolve()


def shown(store: str | Path | None) -> str:
    """A store's location, fit to print."""
    return without_password(locate(store))


def without_password(store: str) -> str:
    """A location with any password left out."""
    return PASSWORD.sub(r"\1", store).rstrip("?&") if is_postgres(store) else store


def exists(location: str) -> bool:
    """Whether opening this location would find a store, and not make a file."""
    return location == ":memory:" or is_postgres(location) or Path(location).exists()
