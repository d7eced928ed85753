"""Finds what is on some shelves: by keywords, fused with cosine if there is an embedding model."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from moot.errors import ModelError
from moot.journal import Store
from moot.journal.memories import Hit, Item, OtherSize, Shelf
from moot.memory.embedding import Embedder
from moot.memory.words import terms
from moot.models.model import Model
from moot.models.pool import Pool
from moot.progress import progress

LONGEST_QUERY, MOST_TERMS = 2000, 100
FUSION = 10  # reciprocal rank fusion's constant; small, since only the first few are shown
WEIGHT = 0.15  # of recency, and of importance, where the best match has 1
HALF_LIFE = 30 * 24 * 3600
BATCH = 64


class Library:
    def __init__(self, store: Store, pool: Pool, embeddings: Model | None = None) -> None:
        self.memories, self.pool = store.memories, pool
        self.embedder = Embedder(embeddings, pool) if embeddings else None

    async def rankings(self, shelves: Sequence[Shelf], queries: Iterable[str], limit: int) -> list[list[Hit]]:
        asked, deep = distinct(queries), max(4 * limit, 20)
        found = [await self.memories.matching(shelves, _terms(query), deep) for query in asked]
        if self.embedder and asked and shelves:
            for shelf in shelves:
                await self.embed_new(shelf)
            vectors = await self.embedder.embed(asked)
            with _blaming_the_model():
                found += [await self.memories.nearest(shelves, self.embedder.name, each, deep) for each in vectors]
        return found

    async def embed_new(self, shelf: Shelf) -> None:
        """Give vectors to whatever on a shelf lacks this model's, which is all of it after a change of model."""
        if not (embedder := self.embedder) or not (await self.memories.unembedded(shelf, embedder.name, 0))[1]:
            return
        async with self.pool.alone((id(self.memories), shelf, embedder.name)):
            texts, total = await self.memories.unembedded(shelf, embedder.name, BATCH)
            with progress(f"Embedding {Path(shelf.name).name}", total if total > BATCH else 0) as advance:
                while texts:
                    vectors = await embedder.embed(list(texts.values()))
                    with _blaming_the_model():
                        await self.memories.embed(shelf, embedder.name, dict(zip(texts, vectors, strict=True)))
                    advance(len(texts))
                    texts, _ = await self.memories.unembedded(shelf, embedder.name, BATCH)


def distinct(queries: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, (query.strip()[:LONGEST_QUERY] for query in queries))))


def fuse(rankings: Iterable[Sequence[Hit]], limit: int, also: Iterable[Item] = ()) -> list[Item]:
    """The best by relevance, recency and importance. `also` are candidates that matched nothing."""
    items = {item.id: item for item in also}
    relevance: defaultdict[str, float] = defaultdict(float)
    for hits in rankings:
        places: dict[float, int] = {}  # equal scores share a place
        for item, score in {item.id: (item, score) for item, score in hits}.values():  # two shelves may hold one file
            items[item.id] = item
            relevance[item.id] += 1 / (FUSION + places.setdefault(round(score, 12), len(places)))
    best, now = max(relevance.values(), default=1), time.time()

    def merit(item: Item) -> float:
        recency = 0.5 ** (max(0, now - item.created) / HALF_LIFE) if item.created else 0
        return float(relevance[item.id] / best + WEIGHT * (recency + item.importance))

    return sorted(items.values(), key=merit, reverse=True)[:limit]


@contextmanager
def _blaming_the_model() -> Iterator[None]:
    """The store is sound, so the run can end with a reason."""
    try:
        yield
    except OtherSize as error:
        raise ModelError(str(error)) from None


def _terms(query: str) -> list[str]:
    return list(dict.fromkeys(terms(query)))[:MOST_TERMS]
