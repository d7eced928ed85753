"""Brings a database up to the current format. All of it lives in the schema `moot`, beside whatever else is there."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg

from moot.core.errors import StoreError
from moot.core.words import has_variants, terms
from moot.store.memories import NoVectors, searched_text

Db = psycopg.Connection[tuple[Any, ...]]

SETUP_LOCK = 0x4D6F6F74  # "Moot"
BATCH_SIZE = 200
# Our own terms, since Postgres's parser does not split scripts that have no spaces. Each starts with its namespace's
# key, which keeps a search to its namespaces and their part of the index.
STEM = "coalesce((ts_lexize('english_stem', term))[1], term)"
WORDS = f"array_to_tsvector(ARRAY(SELECT %(shelf)s::text || 'x' || {STEM} FROM unnest(%(terms)s::text[]) term))"

# The format version is the number of migrations applied. Never edit a released one; add another.
MIGRATIONS = [
    """
    CREATE TABLE moot.format (version integer NOT NULL, store uuid NOT NULL);
    INSERT INTO moot.format VALUES (0, gen_random_uuid());
    CREATE TABLE moot.crews (hash text PRIMARY KEY, definition text NOT NULL);
    CREATE TABLE moot.runs (
        key bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        id text NOT NULL,
        scope text NOT NULL,
        crew text NOT NULL,
        definition text NOT NULL REFERENCES moot.crews,
        title text NOT NULL,
        folded text NOT NULL, -- what a search looks in
        thread text,
        eval text NOT NULL,
        status text NOT NULL,
        usage text,
        created float8 NOT NULL,
        changed timestamptz NOT NULL DEFAULT now(),
        queue text NOT NULL DEFAULT '', -- the workers that must see it through, if any
        owner bigint, -- the advisory lock that its owner holds
        claim bigint, -- tells a claim that is being tried again from a rival's
        epoch integer NOT NULL DEFAULT 1,
        cancelled boolean NOT NULL DEFAULT false,
        UNIQUE (id, scope)
    );
    CREATE INDEX ON moot.runs (scope, crew, thread);
    CREATE INDEX ON moot.runs (eval) WHERE eval != '';
    CREATE INDEX ON moot.runs (key) WHERE status != 'done';
    CREATE INDEX ON moot.runs (queue) WHERE status = 'running';
    CREATE INDEX ON moot.runs (definition);
    CREATE TABLE moot.evals (
        id text PRIMARY KEY, scenario text NOT NULL, plan text NOT NULL, created float8 NOT NULL, report text
    );
    CREATE TABLE moot.messages (
        run bigint REFERENCES moot.runs ON DELETE CASCADE, seq integer, data text NOT NULL, PRIMARY KEY (run, seq)
    );
    CREATE TABLE moot.decisions (
        run bigint REFERENCES moot.runs ON DELETE CASCADE,
        request text,
        data text NOT NULL,
        claim bigint,
        PRIMARY KEY (run, request)
    );
    CREATE TABLE moot.marks (place text, label text, PRIMARY KEY (place, label));
    CREATE TABLE moot.shelves (
        key bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        kind text NOT NULL,
        name text NOT NULL,
        crew text NOT NULL,
        scope text NOT NULL,
        UNIQUE (scope, crew, kind, name)
    );
    CREATE TABLE moot.memories (
        key bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        shelf bigint NOT NULL REFERENCES moot.shelves ON DELETE CASCADE,
        id text NOT NULL,
        kind text NOT NULL,
        text text NOT NULL,
        source text NOT NULL,
        labels text NOT NULL,
        importance float8 NOT NULL,
        created float8 NOT NULL,
        words tsvector NOT NULL,
        length integer NOT NULL,
        UNIQUE (shelf, id)
    );
    CREATE INDEX ON moot.memories (shelf, key) INCLUDE (length);
    CREATE INDEX ON moot.memories (shelf, source);
    CREATE INDEX ON moot.memories USING gin (words);
    CREATE TABLE moot.files (
        shelf bigint REFERENCES moot.shelves ON DELETE CASCADE,
        file text,
        stamp text NOT NULL,
        digest text NOT NULL,
        problem text,
        PRIMARY KEY (shelf, file)
    );
    """,
    # No table changes. The first release would misread a task that `continues` another, and overlook `call` messages.
    # Its terms kept the optional marks of Arabic and Hebrew, so `_reindex` is part of this migration.
    "SELECT 1;",
]
# Made when embeddings are first used, so that a server without pgvector can hold all the rest.
VECTORS = """
    CREATE EXTENSION IF NOT EXISTS vector;
    CREATE TABLE IF NOT EXISTS moot.vectors (
        memory bigint REFERENCES moot.memories ON DELETE CASCADE,
        model text,
        shelf bigint NOT NULL,
        vector vector NOT NULL,
        PRIMARY KEY (memory, model)
    );
    CREATE INDEX IF NOT EXISTS vectors_by_shelf ON moot.vectors (shelf, model);
"""


def migrate(db: Db, shown: str) -> str:
    """Returns the store's id. Processes that start together take turns, and all but the first find nothing to do."""
    if _version(db, shown) < len(MIGRATIONS):
        if (encoding := db.info.parameter_status("server_encoding")) not in ("UTF8", "SQL_ASCII"):
            raise StoreError(f"{shown} is in {encoding}, which cannot hold all text; use a database in UTF8")
        with _setup_lock(db):
            # IF NOT EXISTS would need the right to create one, even where an administrator has made it.
            if not db.execute("SELECT FROM pg_namespace WHERE nspname = 'moot'").rowcount:
                db.execute("CREATE SCHEMA moot")
            version = _version(db, shown)
            for number, script in enumerate(MIGRATIONS[version:], version + 1):
                db.execute(script)
                if number == 2:
                    _reindex(db)
                db.execute("UPDATE moot.format SET version = version + 1")
    return str(db.execute("SELECT store FROM moot.format").fetchall()[0][0])


def add_vectors(db: Db) -> None:
    """Make the table of vectors if there is none. Raises NoVectors without pgvector."""
    if not _has(db, "vectors"):
        try:
            with _setup_lock(db):
                db.execute(VECTORS)
        except (psycopg.NotSupportedError, psycopg.errors.UndefinedFile, psycopg.errors.InsufficientPrivilege):
            raise NoVectors(
                "embeddings on Postgres need pgvector; install it, and have a superuser run CREATE EXTENSION vector"
            ) from None


@contextmanager
def transaction(db: Db) -> Iterator[None]:
    """One that a frozen process cannot keep open, with its locks."""
    with db.transaction():
        db.execute("SET LOCAL idle_in_transaction_session_timeout = '10s'")
        yield


@contextmanager
def _setup_lock(db: Db) -> Iterator[None]:
    with transaction(db):
        db.execute("SELECT pg_advisory_xact_lock(%s)", [SETUP_LOCK])
        yield


def _reindex(db: Db) -> None:
    """Give today's terms to the items whose terms differ in format 1."""
    update = f"UPDATE moot.memories SET words = {WORDS}, length = cardinality(%(terms)s::text[]) WHERE key = %(key)s"
    with db.cursor("memories") as memories:  # named, so that the rows stay on the server until they are fetched
        memories.execute("SELECT key, shelf, kind, text, source FROM moot.memories")
        while rows := memories.fetchmany(BATCH_SIZE):
            changed = [
                {"key": key, "shelf": shelf, "terms": terms(text)}
                for key, shelf, *item in rows
                if has_variants(text := searched_text(*item))
            ]
            db.cursor().executemany(update, changed)


def _has(db: Db, table: str) -> bool:
    return bool(db.execute("SELECT FROM pg_tables WHERE schemaname = 'moot' AND tablename = %s", [table]).rowcount)


def _version(db: Db, shown: str) -> int:
    version: int = db.execute("SELECT version FROM moot.format").fetchall()[0][0] if _has(db, "format") else 0
    if version > len(MIGRATIONS):
        raise StoreError(f"{shown} has format {version}, and this Moot reads up to {len(MIGRATIONS)}; upgrade Moot")
    return version
