"""How often search finds the right passage, with the real all-MiniLM-L6-v2, and how long it takes in a large memory."""

import asyncio
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory

import numpy as np
import yaml

from moot.journal import open_store
from moot.journal.memories import Item, Shelf
from moot.memory.catalogue import shelf_of
from moot.memory.knowledge import index
from moot.memory.library import Library, fuse
from moot.memory.settings import Memory
from moot.memory.words import terms
from moot.models.pool import Pool

SIZES, QUERIES, QUERY_WORDS = (10_000, 100_000), 200, (8, 100)
ITEM_WORDS, VOCABULARY, DIMENSIONS = 100, 50_000, 384
random = np.random.default_rng(0)


async def quality(store, folder):
    entries = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text("utf-8"))
    folder.mkdir()
    for number, entry in enumerate(entries):
        (folder / f"passage{number}.md").write_text(entry["text"], "utf-8")  # names are searched, so these say nothing
    library = Library(store, Pool(), Memory(embeddings=True).embeddings)
    assert not await index(library, folder)
    scores = defaultdict(list)
    for entry in entries:
        for kind in entry.keys() - {"text"}:
            keyword, vector = await library.rankings([shelf_of(folder)], [entry[kind]], 5)
            searches = [keyword], [vector], [keyword, vector]
            found = [entry["text"] in [item.text for item in fuse(rankings, 5)] for rankings in searches]
            scores[kind].append(found)
            scores["all"].append(found)
    print(f"recall@5 among {len(entries)} passages, with {library.embedder.name}")
    for kind, rows in sorted(scores.items()):
        keyword, vector, fused = np.mean(rows, axis=0)
        print(f"{kind:<8} {len(rows):>3} questions   keyword {keyword:.2f}   vector {vector:.2f}   fused {fused:.2f}")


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
    shelf, keyword, fused = Shelf("agent", "bench"), Library(store, Pool()), Library(store, Pool())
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
    with TemporaryDirectory() as name:
        with closing(open_store(f"{name}/quality.db")) as store:
            asyncio.run(quality(store, Path(name, "handbook")))
        for size in SIZES:
            with closing(open_store(f"{name}/{size}.db")) as store:
                asyncio.run(speed(store, size))
