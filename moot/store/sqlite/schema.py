"""Opens a SQLite store and brings it up to the current format."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterable
from pathlib import Path

from moot.core.errors import StoreError
from moot.store.location import make_folder
from moot.store.memories import searched_text
from moot.store.sqlite.locks import setting_up

APPLICATION_ID = 0x4D6F6F74  # "Moot"
BUSY_SECONDS = 15

# The format version is the number of migrations applied. Never edit a released one; add another.
MIGRATIONS = [
    """
    CREATE TABLE crews (hash TEXT PRIMARY KEY, definition TEXT NOT NULL);
    CREATE TABLE runs (
        key INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL,
        scope TEXT NOT NULL,
        crew TEXT NOT NULL,
        definition TEXT NOT NULL REFERENCES crews (hash),
        title TEXT NOT NULL,
        thread TEXT,
        eval TEXT NOT NULL,
        status TEXT NOT NULL,
        usage TEXT,
        created REAL NOT NULL,
        owner TEXT,
        epoch INTEGER NOT NULL DEFAULT 1,
        cancelled INTEGER NOT NULL DEFAULT 0,
        UNIQUE (id, scope)
    );
    CREATE INDEX runs_to_cancel ON runs (owner) WHERE cancelled AND owner IS NOT NULL;
    CREATE INDEX runs_by_scope ON runs (scope, crew, thread);
    CREATE INDEX runs_by_eval ON runs (eval);
    CREATE TABLE evals (
        id TEXT PRIMARY KEY,
        scenario TEXT NOT NULL,
        plan TEXT NOT NULL,
        created REAL NOT NULL,
        report TEXT
    );
    -- A place is the run's key << 32 | the message's seq. With no index beside it, a commit writes one page fewer.
    CREATE TABLE messages (place INTEGER PRIMARY KEY, data TEXT NOT NULL);
    -- An inbox: whoever next owns the run moves these into its messages.
    CREATE TABLE decisions (
        run INTEGER NOT NULL REFERENCES runs (key),
        request TEXT NOT NULL,
        data TEXT NOT NULL,
        PRIMARY KEY (run, request)
    );
    -- The labels of what agents wrote to files, which outlast any run.
    CREATE TABLE marks (place TEXT NOT NULL, label TEXT NOT NULL, PRIMARY KEY (place, label)) WITHOUT ROWID;
    CREATE TABLE shelves (
        key INTEGER PRIMARY KEY AUTOINCREMENT,
        kind TEXT NOT NULL,
        name TEXT NOT NULL,
        crew TEXT NOT NULL,
        scope TEXT NOT NULL,
        removed INTEGER NOT NULL DEFAULT 0,
        UNIQUE (scope, crew, kind, name)
    );
    CREATE TABLE memories (
        key INTEGER PRIMARY KEY AUTOINCREMENT,
        shelf INTEGER NOT NULL REFERENCES shelves (key),
        id TEXT NOT NULL,
        kind TEXT NOT NULL,
        text TEXT NOT NULL,
        source TEXT NOT NULL,
        labels TEXT NOT NULL,
        importance REAL NOT NULL,
        created REAL NOT NULL,
        UNIQUE (shelf, id)
    );
    CREATE INDEX memories_in_order ON memories (shelf);
    CREATE INDEX memories_by_source ON memories (shelf, source);
    CREATE VIRTUAL TABLE words USING fts5 (terms, tokenize = 'porter ascii');
    CREATE TABLE vectors (
        shelf INTEGER NOT NULL,
        model TEXT NOT NULL,
        memory INTEGER NOT NULL REFERENCES memories (key),
        vector BLOB NOT NULL,
        UNIQUE (shelf, model, memory)
    );
    CREATE INDEX vectors_by_memory ON vectors (memory);
    CREATE TABLE files (
        shelf INTEGER NOT NULL REFERENCES shelves (key),
        file TEXT NOT NULL,
        stamp TEXT NOT NULL,
        digest TEXT NOT NULL,
        problem TEXT,
        PRIMARY KEY (shelf, file)
    );
    """,
    # No table changes. The first release would misread a task that `continues` another, and overlook `call` messages.
    # Its terms kept the optional marks of Arabic and Hebrew, so `_index_again` is part of this migration.
    "SELECT 1;",
]


def of_run(key: str) -> str:
    """The condition for one run's messages, given SQL for its key."""
    return f"place BETWEEN {key} << 32 AND ({key} + 1 << 32) - 1"


def last_written(key: str) -> str:
    """SQL for the time of a run's last message that can be read, given SQL for its key. It may be null."""
    time = "CASE WHEN json_valid(CAST(data AS TEXT)) THEN json_extract(CAST(data AS TEXT), '$.at') END"
    readable = f"typeof({time}) IN ('real', 'integer')"
    return f"(SELECT {time} FROM messages WHERE {of_run(key)} AND {readable} ORDER BY place DESC LIMIT 1)"


def indexed(namespace_key: int, found: Iterable[str]) -> str:
    """An item's terms as the table `words` holds them."""
    return " ".join(f"{namespace_key}x{term}" for term in found)


def connect(location: str) -> sqlite3.Connection:
    """A connection to a store in the current format. A new file is private to its user."""
    if location == ":memory:":
        return _migrate(sqlite3.connect(location, isolation_level=None, check_same_thread=False), location)
    path = Path(location)
    make_folder(path.parent)
    # Switching to WAL can ignore the busy timeout, so processes that open the store together take turns.
    with setting_up(location, BUSY_SECONDS):
        if not path.exists():
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
        db = sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        try:
            return _migrate(db, location)
        except BaseException:
            db.close()
            raise


def reconnect(location: str) -> sqlite3.Connection:
    """Another connection to a file that `connect` has opened. It never makes one."""
    uri = f"{Path(location).absolute().as_uri()}?mode=rw"
    return _equip(sqlite3.connect(uri, uri=True, timeout=1, isolation_level=None, check_same_thread=False))


def _equip(db: sqlite3.Connection) -> sqlite3.Connection:
    db.create_function("casefold", 1, str.casefold, deterministic=True)  # SQLite's own knows only ASCII
    db.text_factory = lambda text: text.decode(errors="replace")  # or one damaged row would fail a whole query
    return db


def _migrate(db: sqlite3.Connection, location: str) -> sqlite3.Connection:
    (application,) = db.execute("PRAGMA application_id").fetchone()
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if application != APPLICATION_ID and db.execute("SELECT 1 FROM sqlite_master").fetchone():
        raise StoreError(f"{location} is another program's database; give Moot a file of its own")
    if version > len(MIGRATIONS):
        raise StoreError(f"{location} has format {version}, and this Moot reads up to {len(MIGRATIONS)}; upgrade Moot")
    db.execute("PRAGMA journal_mode = WAL")
    db.execute("PRAGMA synchronous = NORMAL")  # a migration that a power cut loses is made again
    _equip(db)
    for number, script in enumerate(MIGRATIONS[version:], version + 1):
        stamp = f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {number};"
        db.executescript(f"BEGIN IMMEDIATE; {script} {stamp}")
        if number == 2 and version:  # a new store has nothing to index
            _index_again(db)
        db.execute("COMMIT")
    return db


def _index_again(db: sqlite3.Connection) -> None:
    """Give today's terms to the items whose terms differ in format 1."""
    from moot.core.words import has_variants, terms

    query = "SELECT key, shelf, kind, CAST(text AS TEXT), CAST(source AS TEXT) FROM memories"
    for key, shelf, *item in db.execute(query):
        if has_variants(text := searched_text(*item)):
            db.execute("UPDATE words SET terms = ? WHERE rowid = ?", (indexed(shelf, terms(text)), key))
