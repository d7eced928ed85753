"""Memory on Postgres: full-text search over stemmed terms, and pgvector. A namespace is a row of `shelves`."""

from __future__ import annotations

from array import array
from collections.abc import Awaitable, Collection, Iterable, Mapping, Sequence
from typing import Any

from typing_extensions import override

from moot.core.errors import StoreError
from moot.store.base import checked_limit
from moot.store.lease import LOST, Lease
from moot.store.memories import COLUMNS, Hit, Indexed, Item, Memories, Namespace, OtherSize, WithTerms, item_of
from moot.store.postgres.database import Database
from moot.store.postgres.schema import STEM, WORDS, Db, add_vectors, transaction

IS_NAMESPACE = "kind = %s AND name = %s AND crew = %s AND scope = %s"
INSERT = f"""INSERT INTO moot.memories (shelf, {COLUMNS}, words, length)
    SELECT %(shelf)s, %(id)s, %(kind)s, %(text)s, %(source)s, %(labels)s, %(importance)s, %(created)s,
        {WORDS}, cardinality(%(terms)s::text[])
    WHERE %(run)s::bigint IS NULL
        OR EXISTS (SELECT FROM moot.runs WHERE key = %(run)s AND epoch = %(epoch)s AND owner IS NOT NULL FOR SHARE)
    ON CONFLICT DO NOTHING"""
# BM25, with each term counted once in a text. ts_rank would weigh a common term as much as a rare one.
MATCHING = f"""WITH asked AS (SELECT DISTINCT {STEM} AS stem FROM unnest(%(terms)s::text[]) term),
    corpus AS (SELECT count(*) AS total, avg(length)::float8 AS mean_length
        FROM moot.memories WHERE shelf = ANY(%(namespaces)s)),
    matches AS (
        SELECT key, length, count(*) OVER (PARTITION BY stem) AS frequency
        FROM asked, unnest(%(namespaces)s::bigint[]) one,
            LATERAL (SELECT key, length FROM moot.memories WHERE words @@ quote_literal(one || 'x' || stem)::tsquery
                OFFSET 0) found
    ), best AS (
        SELECT key, sum(ln((total + 1) / (frequency + 0.5::float8)) * 2.2 / (1.3 + 0.9 * length / mean_length)) AS score
        FROM matches, corpus GROUP BY key ORDER BY score DESC, key DESC LIMIT %(limit)s
    ) SELECT {COLUMNS}, score FROM best JOIN moot.memories USING (key) ORDER BY score DESC, key DESC"""
NEAREST = f"""SELECT {COLUMNS}, -distance FROM (
        SELECT memory AS key, vector <#> %(vector)s::vector AS distance FROM moot.vectors
        WHERE shelf = ANY(%(namespaces)s) AND model = %(model)s ORDER BY distance LIMIT %(limit)s
    ) near JOIN moot.memories USING (key) ORDER BY distance"""
UNEMBEDDED = """FROM moot.memories WHERE shelf = ANY(%s)
    AND NOT EXISTS (SELECT FROM moot.vectors WHERE memory = memories.key AND model = %s)"""
EMBED = """INSERT INTO moot.vectors SELECT key, %s, shelf, %s::vector FROM moot.memories WHERE key = %s AND shelf = %s
    ON CONFLICT DO NOTHING"""


class PostgresMemories(Memories):
    """The memories of a PostgresStore, which share its connections."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._has_vectors = False

    @override
    def add(self, namespace: Namespace, items: Sequence[WithTerms], lease: Lease | None) -> Awaitable[None]:
        def work(db: Db) -> None:
            owned = "SELECT FROM moot.runs WHERE key = %s AND epoch = %s AND owner IS NOT NULL"
            if lease and not db.execute(owned, [lease.key, lease.epoch]).rowcount:
                raise StoreError(LOST)
            insert(db, make_namespace(db, namespace), items, lease)

        return self._database.run(work)

    @override
    def remove(self, namespace: Namespace, ids: Collection[str]) -> Awaitable[int]:
        delete = "DELETE FROM moot.memories WHERE shelf = ANY(%s) AND id = ANY(%s)"
        return self._database.run(lambda db: db.execute(delete, [_keys(db, [namespace]), list(ids)]).rowcount)

    @override
    async def namespaces(self) -> list[Namespace]:
        query = "SELECT kind, name, crew, scope FROM moot.shelves WHERE kind != 'knowledge' ORDER BY 3, 4, 1, 2"
        return [Namespace(*row) for row in await self._database.rows(query)]

    @override
    def newest(self, namespace: Namespace, limit: int | None = None) -> Awaitable[list[Item]]:
        limit = checked_limit(limit)
        query = f"SELECT {COLUMNS} FROM moot.memories WHERE shelf = ANY(%s) ORDER BY key DESC LIMIT %s"
        return self._database.run(
            lambda db: [item_of(*row) for row in db.execute(query, [_keys(db, [namespace]), limit])]
        )

    @override
    def matching(self, namespaces: Sequence[Namespace], terms: Sequence[str], limit: int) -> Awaitable[list[Hit]]:
        limit = checked_limit(limit)
        values = {"terms": list(terms), "limit": limit}
        return self._database.run(
            lambda db: _hits(db.execute(MATCHING, values | {"namespaces": _keys(db, namespaces)}))
        )

    @override
    def nearest(self, namespaces: Sequence[Namespace], model: str, vector: bytes, limit: int) -> Awaitable[list[Hit]]:
        limit = checked_limit(limit)

        def work(db: Db) -> list[Hit]:
            self._refuse_other_sizes(db, keys := _keys(db, namespaces), model, [vector])
            values = {"namespaces": keys, "model": model, "vector": vector_literal(vector), "limit": limit}
            return _hits(db.execute(NEAREST, values))

        return self._database.run(work)

    @override
    def unembedded(self, namespace: Namespace, model: str, limit: int) -> Awaitable[tuple[dict[int, str], int]]:
        limit = checked_limit(limit)

        def work(db: Db) -> tuple[dict[int, str], int]:
            self._need_vectors(db)
            given = [_keys(db, [namespace]), model]
            texts = db.execute(f"SELECT key, text {UNEMBEDDED} ORDER BY key LIMIT %s", [*given, limit]).fetchall()
            return dict(texts), db.execute(f"SELECT count(*) {UNEMBEDDED}", given).fetchall()[0][0]

        return self._database.run(work)

    @override
    def embed(self, namespace: Namespace, model: str, vectors: Mapping[int, bytes]) -> Awaitable[None]:
        def work(db: Db) -> None:
            self._refuse_other_sizes(db, keys := _keys(db, [namespace]), model, vectors.values())
            rows = [(model, vector_literal(vector), memory, key) for key in keys for memory, vector in vectors.items()]
            db.cursor().executemany(EMBED, rows)

        return self._database.run(work)

    @override
    def files(self, namespace: Namespace) -> Awaitable[dict[str, Indexed]]:
        query = "SELECT file, stamp, digest, problem FROM moot.files WHERE shelf = ANY(%s)"
        return self._database.run(
            lambda db: {file: Indexed(*rest) for file, *rest in db.execute(query, [_keys(db, [namespace])])}
        )

    @override
    def index(
        self, namespace: Namespace, file: str, state: Indexed | None, passages: Sequence[WithTerms]
    ) -> Awaitable[None]:
        def work(db: Db) -> None:
            key = make_namespace(db, namespace)
            with transaction(db):
                db.execute("SELECT FROM moot.shelves WHERE key = %s FOR NO KEY UPDATE", [key])  # workers take turns
                delete = "DELETE FROM moot.files WHERE shelf = %s AND file = %s RETURNING digest"
                before = db.execute(delete, [key, file]).fetchone()
                if state:
                    db.execute("INSERT INTO moot.files VALUES (%s, %s, %s, %s, %s)", [key, file, *vars(state).values()])
                if not state or before != (state.digest,):
                    db.execute("DELETE FROM moot.memories WHERE shelf = %s AND source = %s", [key, file])
                    insert(db, key, passages)

        return self._database.run(work)

    def _need_vectors(self, db: Db) -> None:
        if not self._has_vectors:
            add_vectors(db)
            self._has_vectors = True

    def _refuse_other_sizes(self, db: Db, namespace_keys: list[int], model: str, vectors: Iterable[bytes]) -> None:
        self._need_vectors(db)
        query = "SELECT 4 * vector_dims(vector) FROM moot.vectors WHERE shelf = %s AND model = %s LIMIT 1"
        stored = (size for key in namespace_keys for (size,) in db.execute(query, [key, model]))
        if len({*stored, *map(len, vectors)}) > 1:
            raise OtherSize(model)


def make_namespace(db: Db, namespace: Namespace) -> int:
    """A namespace's key. Its row is added if there is none."""
    while not (keys := _keys(db, [namespace])):
        db.execute("INSERT INTO moot.shelves VALUES (DEFAULT, %s, %s, %s, %s) ON CONFLICT DO NOTHING", namespace)
    return keys[0]


def insert(db: Db, namespace_key: int, items: Iterable[WithTerms], lease: Lease | None = None) -> None:
    """Add the items whose ids are new, unless the lease has been lost."""
    shared = {"shelf": namespace_key, "run": lease and lease.key, "epoch": lease and lease.epoch}
    rows = (vars(item) | shared | {"labels": " ".join(item.labels), "terms": list(terms)} for item, terms in items)
    db.cursor().executemany(INSERT, rows)


def vector_literal(vector: bytes) -> str:
    """A float32 vector as pgvector reads it."""
    return str(array("f", vector).tolist())


def _keys(db: Db, namespaces: Iterable[Namespace]) -> list[int]:
    query = f"SELECT key FROM moot.shelves WHERE {IS_NAMESPACE}"
    return [key for namespace in namespaces for (key,) in db.execute(query, namespace)]


def _hits(rows: Iterable[Any]) -> list[Hit]:
    return [(item_of(*row[:-1]), row[-1]) for row in rows]
