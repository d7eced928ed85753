"""Finds what is in some namespaces: by keywords, and by meaning too if there is an embedding model."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from moot.core.errors import ModelError
from moot.core.progress import progress
from moot.core.words import terms
from moot.memory.embedding import Embedder
from moot.memory.fusion import merge
from moot.memory.meter import Meter
from moot.models.model import Model
from moot.models.pool import ProviderPool
from moot.store import Store
from moot.store.base import checked_limit
from moot.store.memories import Hit, Item, Namespace, OtherSize

LONGEST_QUERY, MOST_TERMS = 2000, 100
RRF_K = 10  # reciprocal rank fusion's constant; small, since only the first few are shown
WEIGHT = 0.15  # of recency, and of importance, where the best match has 1
HALF_LIFE = 30 * 24 * 3600
BATCH = 64


class MemorySearch:
    """Searches a store's memories, and keeps their vectors up to date if there is an embedding model.

    A run that has a hosted one pays for it through its `meter`.
    """

    def __init__(
        self, store: Store, pool: ProviderPool, embeddings: Model | None = None, meter: Meter | None = None
    ) -> None:
        self.memories, self.pool = store.memories, pool
        self.embedder = Embedder(embeddings, pool, meter) if embeddings else None

    async def rankings(self, namespaces: Sequence[Namespace], queries: Iterable[str], limit: int) -> list[list[Hit]]:
        """A ranking for each query, deep enough to `fuse` to `limit`."""
        asked, depth = distinct(queries), max(4 * checked_limit(limit), 20)
        found = [await self.memories.matching(namespaces, _terms(query), depth) for query in asked]
        if not (self.embedder and asked and namespaces):
            return found
        for namespace in namespaces:
            await self.embed_new(namespace)
        vectors = await self.embedder.embed(asked)
        with _as_model_error():
            nearest = [await self.memories.nearest(namespaces, self.embedder.name, each, depth) for each in vectors]
        return [merge(*each, limit) for each in zip(asked, found, nearest, strict=True)]

    async def embed_new(self, namespace: Namespace) -> None:
        """Give vectors to whatever in a namespace lacks this model's, which is all of it after a change of model."""
        if not (embedder := self.embedder):
            return
        _, total = await self.memories.unembedded(namespace, embedder.name, 0)
        if not total:
            return
        async with self.pool.lock((id(self.memories), namespace, embedder.name)):
            texts, total = await self.memories.unembedded(namespace, embedder.name, BATCH)
            with progress(f"Embedding {Path(namespace.name).name}", total if total > BATCH else 0) as advance:
                while texts:
                    vectors = await embedder.embed(list(texts.values()))
                    with _as_model_error():
                        await self.memories.embed(namespace, embedder.name, dict(zip(texts, vectors, strict=True)))
                    advance(len(texts))
                    texts, _ = await self.memories.unembedded(namespace, embedder.name, BATCH)


def distinct(queries: Iterable[str]) -> list[str]:
    """The queries that are not blank, clipped, and each once."""
    return list(dict.fromkeys(filter(None, (query.strip()[:LONGEST_QUERY] for query in queries))))


def fuse(rankings: Iterable[Sequence[Hit]], limit: int, also: Iterable[Item] = ()) -> list[Item]:
    """The best of several queries or sources, by relevance, recency and importance. `also` matched nothing."""
    items = {item.id: item for item in also}
    relevance: defaultdict[str, float] = defaultdict(float)
    for hits in rankings:
        places: dict[float, int] = {}  # equal scores share a place
        distinct_hits = {item.id: (item, score) for item, score in hits}  # two namespaces may hold one file
        for item, score in distinct_hits.values():
            items[item.id] = item
            relevance[item.id] += 1 / (RRF_K + places.setdefault(round(score, 12), len(places)))
    best, now = max(relevance.values(), default=1), time.time()

    def score_of(item: Item) -> float:
        recency = 0.5 ** (max(0, now - item.created) / HALF_LIFE) if item.created else 0
        return float(relevance[item.id] / best + WEIGHT * (recency + item.importance))

    return sorted(items.values(), key=score_of, reverse=True)[: checked_limit(limit)]


@contextmanager
def _as_model_error() -> Iterator[None]:
    """The store is sound, so the run can end with a reason."""
    try:
        yield
    except OtherSize as error:
        raise ModelError(str(error)) from None


def _terms(query: str) -> list[str]:
    return list(dict.fromkeys(terms(query)))[:MOST_TERMS]
