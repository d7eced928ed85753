"""Memory on Postgres: full-text search over stemmed terms, and pgvector."""

from __future__ import annotations

from array import array
from collections.abc import Awaitable, Collection, Iterable, Mapping, Sequence
from typing import Any

from moot.errors import StoreError
from moot.journal.memories import Hit, Indexed, Item, OtherSize, Shelf, WithTerms, item_of
from moot.journal.postgres.database import Database
from moot.journal.postgres.schema import Db, add_vectors, transaction
from moot.journal.store import LOST, Lease

COLUMNS = "id, kind, text, source, labels, importance, created"
SHELF = "kind = %s AND name = %s AND crew = %s AND scope = %s"
# Our own terms, since Postgres's parser does not split scripts that have no spaces. Each starts with its shelf's key,
# which keeps a search to its shelves and their part of the index.
STEM = "coalesce((ts_lexize('english_stem', term))[1], term)"
INSERT = f"""INSERT INTO moot.memories (shelf, {COLUMNS}, words, length)
    SELECT %(shelf)s, %(id)s, %(kind)s, %(text)s, %(source)s, %(labels)s, %(importance)s, %(created)s,
        array_to_tsvector(ARRAY(SELECT %(shelf)s::text || 'x' || {STEM} FROM unnest(%(terms)s::text[]) term)),
        cardinality(%(terms)s::text[])
    WHERE %(run)s::bigint IS NULL
        OR EXISTS (SELECT FROM moot.runs WHERE key = %(run)s AND epoch = %(epoch)s AND owner IS NOT NULL FOR SHARE)
    ON CONFLICT DO NOTHING"""
# BM25, with each term counted once in a text. ts_rank would weigh a common term as much as a rare one.
MATCHING = f"""WITH asked AS (SELECT DISTINCT {STEM} AS stem FROM unnest(%(terms)s::text[]) term),
    shelved AS (SELECT count(*) AS total, avg(length)::float8 AS usual
        FROM moot.memories WHERE shelf = ANY(%(shelves)s)),
    matches AS (
        SELECT key, length, count(*) OVER (PARTITION BY stem) AS holders
        FROM asked, unnest(%(shelves)s::bigint[]) one,
            LATERAL (SELECT key, length FROM moot.memories WHERE words @@ quote_literal(one || 'x' || stem)::tsquery
                OFFSET 0) found
    ), best AS (
        SELECT key, sum(ln((total + 1) / (holders + 0.5::float8)) * 2.2 / (1.3 + 0.9 * length / usual)) AS score
        FROM matches, shelved GROUP BY key ORDER BY score DESC, key DESC LIMIT %(limit)s
    ) SELECT {COLUMNS}, score FROM best JOIN moot.memories USING (key) ORDER BY score DESC, key DESC"""
NEAREST = f"""SELECT {COLUMNS}, -distance FROM (
        SELECT memory AS key, vector <#> %(vector)s::vector AS distance FROM moot.vectors
        WHERE shelf = ANY(%(shelves)s) AND model = %(model)s ORDER BY distance LIMIT %(limit)s
    ) near JOIN moot.memories USING (key) ORDER BY distance"""
LACKING = """FROM moot.memories WHERE shelf = ANY(%s)
    AND NOT EXISTS (SELECT FROM moot.vectors WHERE memory = memories.key AND model = %s)"""
EMBED = """INSERT INTO moot.vectors SELECT key, %s, shelf, %s::vector FROM moot.memories WHERE key = %s AND shelf = %s
    ON CONFLICT DO NOTHING"""


class PostgresMemories:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._has_vectors = False

    def add(self, shelf: Shelf, items: Sequence[WithTerms], lease: Lease | None) -> Awaitable[None]:
        def work(db: Db) -> None:
            owned = "SELECT FROM moot.runs WHERE key = %s AND epoch = %s AND owner IS NOT NULL"
            if lease and not db.execute(owned, [lease.key, lease.epoch]).rowcount:
                raise StoreError(LOST)
            insert(db, make_shelf(db, shelf), items, lease)

        return self._database.run(work)

    def remove(self, shelf: Shelf, ids: Collection[str]) -> Awaitable[int]:
        delete = "DELETE FROM moot.memories WHERE shelf = ANY(%s) AND id = ANY(%s)"
        return self._database.run(lambda db: db.execute(delete, [_keys(db, [shelf]), list(ids)]).rowcount)

    async def shelves(self) -> list[Shelf]:
        query = "SELECT kind, name, crew, scope FROM moot.shelves WHERE kind != 'knowledge' ORDER BY 3, 4, 1, 2"
        return [Shelf(*row) for row in await self._database.rows(query)]

    def newest(self, shelf: Shelf, limit: int | None = None) -> Awaitable[list[Item]]:
        query = f"SELECT {COLUMNS} FROM moot.memories WHERE shelf = ANY(%s) ORDER BY key DESC LIMIT %s"
        return self._database.run(lambda db: [item_of(*row) for row in db.execute(query, [_keys(db, [shelf]), limit])])

    def matching(self, shelves: Sequence[Shelf], terms: Sequence[str], limit: int) -> Awaitable[list[Hit]]:
        values = {"terms": list(terms), "limit": limit}
        return self._database.run(lambda db: _hits(db.execute(MATCHING, values | {"shelves": _keys(db, shelves)})))

    def nearest(self, shelves: Sequence[Shelf], model: str, vector: bytes, limit: int) -> Awaitable[list[Hit]]:
        def work(db: Db) -> list[Hit]:
            self._refuse_other_sizes(db, keys := _keys(db, shelves), model, [vector])
            values = {"shelves": keys, "model": model, "vector": written(vector), "limit": limit}
            return _hits(db.execute(NEAREST, values))

        return self._database.run(work)

    def unembedded(self, shelf: Shelf, model: str, limit: int) -> Awaitable[tuple[dict[int, str], int]]:
        def work(db: Db) -> tuple[dict[int, str], int]:
            self._need_vectors(db)
            given = [_keys(db, [shelf]), model]
            texts = db.execute(f"SELECT key, text {LACKING} ORDER BY key LIMIT %s", [*given, limit]).fetchall()
            return dict(texts), db.execute(f"SELECT count(*) {LACKING}", given).fetchall()[0][0]

        return self._database.run(work)

    def embed(self, shelf: Shelf, model: str, vectors: Mapping[int, bytes]) -> Awaitable[None]:
        def work(db: Db) -> None:
            self._refuse_other_sizes(db, keys := _keys(db, [shelf]), model, vectors.values())
            rows = [(model, written(vector), memory, key) for key in keys for memory, vector in vectors.items()]
            db.cursor().executemany(EMBED, rows)

        return self._database.run(work)

    def files(self, shelf: Shelf) -> Awaitable[dict[str, Indexed]]:
        query = "SELECT file, stamp, digest, problem FROM moot.files WHERE shelf = ANY(%s)"
        return self._database.run(
            lambda db: {file: Indexed(*rest) for file, *rest in db.execute(query, [_keys(db, [shelf])])}
        )

    def index(self, shelf: Shelf, file: str, state: Indexed | None, passages: Sequence[WithTerms]) -> Awaitable[None]:
        def work(db: Db) -> None:
            key = make_shelf(db, shelf)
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

    def _refuse_other_sizes(self, db: Db, shelves: list[int], model: str, vectors: Iterable[bytes]) -> None:
        self._need_vectors(db)
        query = "SELECT 4 * vector_dims(vector) FROM moot.vectors WHERE shelf = %s AND model = %s LIMIT 1"
        stored = (size for shelf in shelves for (size,) in db.execute(query, [shelf, model]))
        if len({*stored, *map(len, vectors)}) > 1:
            raise OtherSize(model)


def make_shelf(db: Db, shelf: Shelf) -> int:
    if not (keys := _keys(db, [shelf])):
        db.execute("INSERT INTO moot.shelves VALUES (DEFAULT, %s, %s, %s, %s) ON CONFLICT DO NOTHING", shelf)
    return keys[0] if keys else make_shelf(db, shelf)


def insert(db: Db, shelf: int, items: Iterable[WithTerms], lease: Lease | None = None) -> None:
    shared = {"shelf": shelf, "run": lease and lease.key, "epoch": lease and lease.epoch}
    rows = (vars(item) | shared | {"labels": " ".join(item.labels), "terms": list(terms)} for item, terms in items)
    db.cursor().executemany(INSERT, rows)


def written(vector: bytes) -> str:
    return str(array("f", vector).tolist())


def _keys(db: Db, shelves: Iterable[Shelf]) -> list[int]:
    return [key for shelf in shelves for (key,) in db.execute(f"SELECT key FROM moot.shelves WHERE {SHELF}", shelf)]


def _hits(rows: Iterable[Any]) -> list[Hit]:
    return [(item_of(*row[:-1]), row[-1]) for row in rows]
