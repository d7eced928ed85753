"""Copies a SQLite store into Postgres. The source is left as it is, and a copy that was cut short can be repeated."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

from moot.store.base import NewRun
from moot.store.memories import COLUMNS, Namespace, item_of
from moot.store.postgres.database import Database
from moot.store.postgres.memories import insert, make_namespace, vector_literal
from moot.store.postgres.schema import Db, add_vectors, transaction
from moot.store.postgres.store import CREATE, run_row
from moot.store.sqlite.schema import connect, last_written, of_run
from moot.store.sqlite.writer import explain

Progress = Callable[[int], AbstractContextManager[Callable[[int], None]]]

BATCH_SIZE = 200
RUNS = f"""SELECT key, id, scope, crew, CAST(coalesce(nullif(crews.definition, ''), 'lost') AS TEXT), title,
    thread, eval, status, CAST(usage AS TEXT), created, cancelled, coalesce({last_written("key")}, created)
    FROM runs LEFT JOIN crews ON hash = runs.definition ORDER BY key"""
MESSAGES = f"SELECT place - (?1 << 32), CAST(data AS TEXT) FROM messages WHERE {of_run('?1')} ORDER BY place"
MEMORIES = f"SELECT {COLUMNS}, terms FROM memories JOIN words ON words.rowid = key WHERE shelf = ? ORDER BY key"
VECTORS = "SELECT model, vector, id FROM vectors JOIN memories ON key = memory WHERE vectors.shelf = ?"
EMBED = """INSERT INTO moot.vectors SELECT key, %s, shelf, %s::vector FROM moot.memories WHERE id = %s AND shelf = %s
    ON CONFLICT DO NOTHING"""


@dataclass
class Copied:
    """What a copy added to its target, and what it left out."""

    runs: int = 0
    memories: int = 0
    evals: int = 0
    already_there: int = 0
    clashes: list[str] = field(default_factory=list)  # runs that were left out, since the target has others of their id


def copy(source: str, target: Database, progress: Progress) -> Copied:
    """Add to `target` all that it lacks of the SQLite store at `source`. A damaged run is copied as it is."""
    copied = Copied()
    try:
        with closing(connect(source)) as old, ExitStack() as stack:
            old.execute("BEGIN")  # one moment's view of it
            if old.execute("SELECT 1 FROM vectors").fetchone():
                target.attempt(add_vectors)
            (total,) = old.execute("SELECT count(*) FROM runs").fetchone()
            advance = stack.enter_context(progress(total))
            for row in old.execute(RUNS):
                outcome = target.attempt(partial(_copy_run, old, row))
                if outcome == "copied":
                    copied.runs += 1
                elif outcome == "there":
                    copied.already_there += 1
                else:
                    copied.clashes.append(row[1])
                advance(1)
            for key, *namespace in old.execute("SELECT key, kind, name, crew, scope FROM shelves").fetchall():
                copied.memories += target.attempt(partial(_copy_namespace, old, key, Namespace(*namespace)))
            copied.evals = target.attempt(partial(_copy_rows, "evals", old.execute("SELECT * FROM evals").fetchall()))
            target.attempt(partial(_copy_rows, "marks", old.execute("SELECT * FROM marks").fetchall()))
    except (OSError, sqlite3.Error) as error:
        raise explain(error, source) from None
    return copied


def _copy_run(old: sqlite3.Connection, row: Any, db: Db) -> Literal["copied", "there", "clash"]:
    key, *identity, status, usage, created, cancelled, last = row
    run = NewRun(*identity)
    messages = old.execute(MESSAGES, (key,)).fetchall()
    values = run_row(run, created) | {"seqs": [seq for seq, _ in messages], "data": [data for _, data in messages]}
    values |= {"status": status, "usage": usage, "queue": "", "owner": None}
    with transaction(db):
        if made := db.execute(CREATE, values).fetchone():
            settle = "UPDATE moot.runs SET cancelled = %s, changed = to_timestamp(%s) WHERE key = %s"
            db.execute(settle, [bool(cancelled), last, made[0]])
            decided = old.execute("SELECT ?, request, data, NULL FROM decisions WHERE run = ?", (made[0], key))
            _copy_rows("decisions", decided.fetchall(), db)
            return "copied"
    if not messages:
        same = "SELECT FROM moot.runs WHERE id = %s AND scope = %s AND created = %s"
        return "there" if db.execute(same, [run.id, run.scope, created]).rowcount else "clash"
    same = """SELECT FROM moot.runs JOIN moot.messages ON run = key
        WHERE id = %s AND scope = %s AND seq = %s AND data = %s"""
    return "there" if db.execute(same, [run.id, run.scope, *messages[-1]]).rowcount else "clash"


def _copy_namespace(old: sqlite3.Connection, key: int, namespace: Namespace, db: Db) -> int:
    new = make_namespace(db, namespace)
    count = "SELECT count(*) FROM moot.memories WHERE shelf = %s"
    before = db.execute(count, [new]).fetchall()[0][0]
    memories = old.execute(MEMORIES, (key,))
    while rows := memories.fetchmany(BATCH_SIZE):
        insert(db, new, [(item_of(*row[:-1]), [term.partition("x")[2] for term in row[-1].split()]) for row in rows])
    vectors = old.execute(VECTORS, (key,))
    while rows := vectors.fetchmany(BATCH_SIZE):
        db.cursor().executemany(EMBED, [(model, vector_literal(vector), id, new) for model, vector, id in rows])
    files = old.execute("SELECT ?, file, stamp, digest, problem FROM files WHERE shelf = ?", (new, key))
    _copy_rows("files", files.fetchall(), db)
    return int(db.execute(count, [new]).fetchall()[0][0] - before)


def _copy_rows(name: str, rows: list[Any], db: Db) -> int:
    if not rows:
        return 0
    cursor = db.cursor()
    cursor.executemany(
        f"INSERT INTO moot.{name} VALUES ({', '.join(['%s'] * len(rows[0]))}) ON CONFLICT DO NOTHING", rows
    )
    return cursor.rowcount
