"""How often search finds the right passage, with the real all-MiniLM-L6-v2, and how long it takes in a large memory."""

import argparse
import asyncio
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory

import numpy as np
from recall_sets import docstrings, handbook, shop, station

from moot.core.words import terms
from moot.memory.embedding import Embedder
from moot.memory.knowledge import index
from moot.memory.search import MemorySearch, fuse
from moot.memory.settings import Memory
from moot.memory.sources import namespace_of
from moot.models.pool import ProviderPool
from moot.store import open_store
from moot.store.memories import Item, Namespace

SIZES, QUERIES, QUERY_WORDS = (10_000, 100_000), 200, (8, 100)
ITEM_WORDS, VOCABULARY, DIMENSIONS = 100, 50_000, 384
random = np.random.default_rng(0)


class RememberingEmbedder:
    """Embeds each text once, however many searches and stores use it."""

    def __init__(self):
        self._real, self._vectors = Embedder(Memory(embeddings=True).embeddings, ProviderPool()), {}
        self.name = self._real.name

    async def embed(self, texts):
        if new := [text for text in texts if text not in self._vectors]:
            self._vectors.update(zip(new, await self._real.embed(new), strict=True))
        return [self._vectors[text] for text in texts]


async def quality(store, embedder, folder, entries):
    folder.mkdir(parents=True)
    for number, entry in enumerate(entries):
        (folder / f"passage{number}.md").write_text(entry["text"], "utf-8")  # names are searched, so these say nothing
    keyword, fused = MemorySearch(store, ProviderPool()), MemorySearch(store, ProviderPool())
    fused.embedder, where = embedder, [namespace_of(folder)]
    assert not await index(fused, folder)

    async def found(text, question, top):
        (vector,) = await embedder.embed([question])
        searches = (
            await keyword.rankings(where, [question], top),
            [await store.memories.nearest(where, embedder.name, vector, top)],
            await fused.rankings(where, [question], top),
        )
        return [text in [item.text for item in fuse(rankings, top)] for rankings in searches]

    scores = defaultdict(list)
    for entry in entries:
        for kind in entry.keys() - {"text"}:
            row = [*await found(entry["text"], entry[kind], 5), *await found(entry["text"], entry[kind], 1)]
            scores[kind].append(row)
            scores["all"].append(row)
    print(f"{folder.name}, {len(entries)} passages: recall@5 and @1 by keyword, by vector and fused")
    for kind, rows in sorted(scores.items()):
        print(f"  {kind:<12} {len(rows):>3} questions ", *(f"{share:.2f}" for share in np.mean(rows, axis=0)))


class RandomEmbedder:
    """Leaves the model's time out. The search is exact, so its cost does not depend on what the vectors mean."""

    name = "random"

    async def embed(self, texts):
        vectors = random.standard_normal((len(texts), DIMENSIONS), np.float32)
        return [vector.tobytes() for vector in vectors / np.linalg.norm(vectors, axis=1, keepdims=True)]


def made_up(count, words):
    """Texts whose words are as unevenly common as those of a language (Zipf's law)."""
    weights = 1 / np.arange(1, VOCABULARY + 1)
    rows = random.choice(VOCABULARY, (count, words), p=weights / weights.sum())
    return [" ".join(f"w{word}" for word in row) for row in rows.tolist()]


async def milliseconds(library, shelf, query):
    """By the clock, and in CPU of all threads, which other work on the machine disturbs less."""
    began, cpu = time.perf_counter(), time.process_time()
    found = fuse(await library.rankings([shelf], [query], 10), 10)
    taken = (time.perf_counter() - began) * 1000, (time.process_time() - cpu) * 1000
    assert len(found) == 10 if library.embedder else found  # keywords alone skip common terms, so may find fewer
    return taken


def spread(times):
    return f"median {median(times):.1f} ms, 95th percentile {quantiles(times, n=20)[-1]:.1f} ms"


async def speed(store, size):
    shelf, keyword, fused = (
        Namespace("agent", "bench"),
        MemorySearch(store, ProviderPool()),
        MemorySearch(store, ProviderPool()),
    )
    fused.embedder = RandomEmbedder()
    for start in range(0, size, 1000):
        texts = enumerate(made_up(1000, ITEM_WORDS), start)
        items = [(Item(id=str(n), kind="fact", text=text, created=time.time()), terms(text)) for n, text in texts]
        await store.memories.add(shelf, items, None)
    await fused.embed_new(shelf)
    first, _ = await milliseconds(fused, shelf, "w9")
    print(f"top 10 of {size:,} items: the first, which loads the vectors, {first:.0f} ms")
    for words in QUERY_WORDS:
        queries = made_up(QUERIES, words)
        for name, library in ("keyword", keyword), ("fused", fused):
            clock, cpu = zip(*[await milliseconds(library, shelf, query) for query in queries], strict=True)
            print(f"{name:<8} {words:>3} words   clock {spread(clock)}   CPU {spread(cpu)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", metavar="URL", help="measure recall in this scratch database too")
    parser.add_argument("--no-timing", action="store_true", help="measure only recall")
    given, embedder = parser.parse_args(), RememberingEmbedder()
    with TemporaryDirectory() as name:
        for kind in ["SQLite", "Postgres"] if given.postgres else ["SQLite"]:
            for each in handbook, shop, station, docstrings:
                # SQLite weighs a word by how rare it is in the whole store, so each set has its own.
                location = given.postgres if kind == "Postgres" else f"{name}/{each.__name__}.db"
                with closing(open_store(location)) as store:
                    print(kind, end=": ")
                    asyncio.run(quality(store, embedder, Path(name, kind, each.__name__), each()))
        for size in () if given.no_timing else SIZES:
            with closing(open_store(f"{name}/{size}.db")) as store:
                asyncio.run(speed(store, size))
