"""Memory on SQLite. A namespace is a row of `shelves`, and other tables hold its key as `shelf`.

Each term in the FTS5 index starts with that key, so a search cannot leave its namespaces.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Awaitable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from typing_extensions import override

from moot.core.errors import StoreError
from moot.store.base import checked_limit
from moot.store.lease import LOST, Lease
from moot.store.memories import COLUMNS, Hit, Indexed, Item, Memories, Namespace, OtherSize, WithTerms, item_of
from moot.store.sqlite.schema import indexed
from moot.store.sqlite.writer import Writer

if TYPE_CHECKING:
    from moot.store.sqlite.vectors import Vectors

Db = sqlite3.Connection

IS_NAMESPACE = "kind = ? AND name = ? AND crew = ? AND scope = ?"
REBUILD_INDEX = "INSERT INTO words (words) VALUES ('rebuild')"  # it otherwise only notes that terms are gone
MOST_POSTINGS = 5000  # ranking costs time for each match, and a query's commonest terms say the least
ENOUGH_TERMS = 20  # once a long query has this many rare ones, commoner ones are not worth counting


class SqliteMemories(Memories):
    """The memories of a SqliteStore, which share its writer."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer

    @override
    def add(self, namespace: Namespace, items: Sequence[WithTerms], lease: Lease | None) -> Awaitable[None]:
        def work(db: Db) -> None:
            owned = "SELECT 1 FROM runs WHERE key = ? AND epoch = ? AND owner IS NOT NULL"
            if lease and not db.execute(owned, (lease.key, lease.epoch)).fetchone():
                raise StoreError(LOST)
            _insert(db, _make_namespace(db, namespace), items)

        return self._writer.submit(work, "write")

    @override
    def remove(self, namespace: Namespace, ids: Collection[str]) -> Awaitable[int]:
        def work(db: Db) -> int:
            return sum(_delete(db, key, "id = ?", id) for key in _keys(db, [namespace]) for id in ids)

        return self._writer.submit(work, "write")

    @override
    def namespaces(self) -> Awaitable[list[Namespace]]:
        query = "SELECT kind, name, crew, scope FROM shelves WHERE kind != 'knowledge' ORDER BY crew, scope, kind, name"
        return self._writer.submit(lambda db: [Namespace(*row) for row in db.execute(query)], "read")

    @override
    def newest(self, namespace: Namespace, limit: int | None = None) -> Awaitable[list[Item]]:
        limit = checked_limit(limit)

        def work(db: Db) -> list[Item]:
            query = f"SELECT {COLUMNS} FROM memories WHERE shelf = ? ORDER BY key DESC LIMIT ?"
            return [item_of(*row) for key in _keys(db, [namespace]) for row in db.execute(query, (key, limit))]

        return self._writer.submit(work, "read")

    @override
    def matching(self, namespaces: Sequence[Namespace], terms: Sequence[str], limit: int) -> Awaitable[list[Hit]]:
        limit = checked_limit(limit)

        def work(db: Db) -> list[Hit]:
            keys = _keys(db, namespaces)
            chosen, oldest = _rarest(db, [f'"{key}x{term}"' for term in dict.fromkeys(terms) for key in keys])
            query = "SELECT rowid, -bm25(words) FROM words(?) WHERE rowid >= ? ORDER BY 2 DESC, rowid DESC LIMIT ?"
            return _hits(db, keys, db.execute(query, (" OR ".join(chosen), oldest, limit)).fetchall()) if chosen else []

        return self._writer.submit(work, "read")

    @override
    def nearest(self, namespaces: Sequence[Namespace], model: str, vector: bytes, limit: int) -> Awaitable[list[Hit]]:
        limit = checked_limit(limit)

        def work(db: Db) -> list[Hit]:
            keys = _keys(db, namespaces)
            for key in keys:
                _refuse_other_sizes(db, key, model, [vector])
            scored = [pair for key in keys for pair in self._vectors.nearest(db, key, model, vector, limit)]
            return _hits(db, keys, sorted(scored, key=lambda pair: -pair[1])[:limit])

        return self._writer.submit(work, "read")

    @override
    def unembedded(self, namespace: Namespace, model: str, limit: int) -> Awaitable[tuple[dict[int, str], int]]:
        limit = checked_limit(limit)
        # Vectors are added in the order of their keys, so the last one shows how far a model has come.
        lacking = (
            "FROM memories WHERE shelf = :shelf"
            " AND key > (SELECT coalesce(max(memory), 0) FROM vectors WHERE shelf = :shelf AND model = :model)"
        )

        def work(db: Db) -> tuple[dict[int, str], int]:
            given = {"shelf": max(_keys(db, [namespace]), default=0), "model": model, "limit": limit}
            texts = dict(db.execute(f"SELECT key, text {lacking} ORDER BY key LIMIT :limit", given))
            return texts, db.execute(f"SELECT count(*) {lacking}", given).fetchone()[0]

        return self._writer.submit(work, "read")

    @override
    def embed(self, namespace: Namespace, model: str, vectors: Mapping[int, bytes]) -> Awaitable[None]:
        def work(db: Db) -> None:
            insert = "INSERT OR IGNORE INTO vectors SELECT shelf, ?, key, ? FROM memories WHERE key = ? AND shelf = ?"
            for key in _keys(db, [namespace]):
                _refuse_other_sizes(db, key, model, vectors.values())
                db.executemany(insert, [(model, vector, memory, key) for memory, vector in vectors.items()])

        return self._writer.submit(work, "write")

    @override
    def files(self, namespace: Namespace) -> Awaitable[dict[str, Indexed]]:
        def work(db: Db) -> dict[str, Indexed]:
            query = "SELECT file, stamp, digest, problem FROM files WHERE shelf = ?"
            return {file: Indexed(*rest) for key in _keys(db, [namespace]) for file, *rest in db.execute(query, (key,))}

        return self._writer.submit(work, "read")

    @override
    def index(
        self, namespace: Namespace, file: str, state: Indexed | None, passages: Sequence[WithTerms]
    ) -> Awaitable[None]:
        def work(db: Db) -> None:
            key = _make_namespace(db, namespace)
            before = db.execute("SELECT digest FROM files WHERE shelf = ? AND file = ?", (key, file)).fetchone()
            db.execute("DELETE FROM files WHERE shelf = ? AND file = ?", (key, file))
            if state:
                db.execute("INSERT INTO files VALUES (?, ?, ?, ?, ?)", (key, file, *vars(state).values()))
            if not state or before != (state.digest,):
                _delete(db, key, "source = ?", file)
                _insert(db, key, passages)

        return self._writer.submit(work, "write")

    @cached_property
    def _vectors(self) -> Vectors:
        from moot.store.sqlite.vectors import Vectors

        return Vectors()


def erase_memories(db: Db, scope: str) -> int:
    """Delete a scope's memories and every trace of them in the index, and count them."""
    keys = [key for (key,) in db.execute("SELECT key FROM shelves WHERE scope = ? AND kind != 'knowledge'", (scope,))]
    erased = sum(_delete(db, key, "?", True) for key in keys)
    db.executemany("DELETE FROM shelves WHERE key = ?", [(key,) for key in keys])
    db.execute(REBUILD_INDEX)
    return erased


def erase_episodes(db: Db, scope: str, crew: str, runs: Collection[str]) -> int:
    """As `erase_memories`, for the episodes of these runs."""
    keys = db.execute("SELECT key FROM shelves WHERE scope = ? AND crew = ?", (scope, crew)).fetchall()
    erased = sum(_delete(db, key, "kind = 'episode' AND source = ?", run) for (key,) in keys for run in runs)
    db.execute(REBUILD_INDEX)
    return erased


def _keys(db: Db, namespaces: Iterable[Namespace]) -> list[int]:
    query = f"SELECT key FROM shelves WHERE {IS_NAMESPACE}"
    return [key for namespace in namespaces for (key,) in db.execute(query, namespace)]


def _make_namespace(db: Db, namespace: Namespace) -> int:
    db.execute("INSERT OR IGNORE INTO shelves (kind, name, crew, scope) VALUES (?, ?, ?, ?)", namespace)
    return _keys(db, [namespace])[0]


def _insert(db: Db, namespace_key: int, items: Sequence[WithTerms]) -> None:
    for item, terms in items:
        labels = " ".join(item.labels)
        row = (namespace_key, item.id, item.kind, item.text, item.source, labels, item.importance, item.created)
        added = db.execute(f"INSERT OR IGNORE INTO memories (shelf, {COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)
        if added.rowcount:
            words = indexed(namespace_key, terms)
            db.execute("INSERT INTO words (rowid, terms) VALUES (?, ?)", (added.lastrowid, words))


def _delete(db: Db, namespace_key: int, condition: str, value: Any) -> int:
    keys = db.execute(f"SELECT key FROM memories WHERE shelf = ? AND {condition}", (namespace_key, value)).fetchall()
    for table, column in (("words", "rowid"), ("vectors", "memory"), ("memories", "key")):
        db.executemany(f"DELETE FROM {table} WHERE {column} = ?", keys)
    db.execute("UPDATE shelves SET removed = removed + ? WHERE key = ?", (len(keys), namespace_key))
    return len(keys)


def _rarest(db: Db, terms: Sequence[str]) -> tuple[list[str], int]:
    """The rarest terms whose matches fit in MOST_POSTINGS, and the oldest key to rank."""
    counting = "SELECT count(*) FROM (SELECT 1 FROM words(?) LIMIT ?)"
    chosen: list[str] = []
    room, most = MOST_POSTINGS, 0
    # Counting costs time too, so it goes only as far as there may still be room.
    while terms and most < room and len(chosen) < ENOUGH_TERMS:
        most = min(room, 4 * max(most, room // len(terms), 1))
        counts = sorted((db.execute(counting, (term, most + 1)).fetchone()[0], term) for term in terms)
        for count, term in counts:
            if 0 < count <= min(most, room):
                chosen.append(term)
                room -= count
        terms = [term for count, term in counts if count > most]
    if chosen or not terms:
        return chosen, 0
    # Every term is everywhere: take the newest matches of the one whose matches are furthest apart.
    newest = "SELECT min(rowid) FROM (SELECT rowid FROM words(?) ORDER BY rowid DESC LIMIT ?)"
    oldest, term = min((db.execute(newest, (term, MOST_POSTINGS)).fetchone()[0], term) for term in terms)
    return [term], oldest


def _refuse_other_sizes(db: Db, namespace_key: int, model: str, vectors: Iterable[bytes]) -> None:
    query = "SELECT vector FROM vectors WHERE shelf = ? AND model = ? LIMIT 1"
    stored = db.execute(query, (namespace_key, model)).fetchone() or ()
    if len({len(vector) for vector in (*vectors, *stored)}) > 1:
        raise OtherSize(model)


def _hits(db: Db, namespace_keys: Collection[int], scored: Iterable[tuple[int, float]]) -> list[Hit]:
    query = f"SELECT shelf, {COLUMNS} FROM memories WHERE key = ?"
    rows = ((row, score) for key, score in scored for row in db.execute(query, (key,)))
    return [(item_of(*row[1:]), score) for row, score in rows if row[0] in namespace_keys]
