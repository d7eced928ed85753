"""Exact cosine search over a namespace's vectors, kept in memory between searches.

Many Pythons cannot load sqlite-vec.
"""

from __future__ import annotations

import sqlite3
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

BLOCK = 8192  # rows; a new vector copies at most one block
MOST_NAMESPACES = 256


@dataclass
class Loaded:
    """One namespace's vectors of one model, in the order of their memories' keys."""

    removed: int  # the namespace's count of removals when it was loaded
    keys: list[int] = field(default_factory=list)
    blocks: list[NDArray[np.float32]] = field(default_factory=list)


class Vectors:
    """A cache of the namespaces that were searched last."""

    def __init__(self) -> None:
        self._loaded: dict[tuple[int, str], Loaded] = {}

    def nearest(
        self, db: sqlite3.Connection, namespace_key: int, model: str, vector: bytes, limit: int
    ) -> list[tuple[int, float]]:
        """The keys and cosines of the closest memories, in no order."""
        query, loaded = np.frombuffer(vector, np.float32), self._current(db, namespace_key, model)
        # Row by row: `block @ query` starts BLAS threads, which are slower than one when the cores are busy.
        scores = np.concatenate([[], *((block[:, None] @ query).ravel() for block in loaded.blocks)])
        best = np.argpartition(-scores, limit)[:limit] if len(scores) > limit else range(len(scores))
        return [(loaded.keys[place], float(scores[place])) for place in best]

    def _current(self, db: sqlite3.Connection, namespace_key: int, model: str) -> Loaded:
        (removed,) = db.execute("SELECT removed FROM shelves WHERE key = ?", (namespace_key,)).fetchone()
        loaded = self._loaded.pop((namespace_key, model), None)
        if not loaded or loaded.removed != removed:
            loaded = Loaded(removed)
        query = "SELECT memory, vector FROM vectors WHERE shelf = ? AND model = ? AND memory > ? ORDER BY memory"
        cursor = db.execute(query, (namespace_key, model, loaded.keys[-1] if loaded.keys else 0))
        while rows := cursor.fetchmany(BLOCK):
            block = np.stack([np.frombuffer(vector, np.float32) for _, vector in rows])
            if loaded.blocks and len(loaded.blocks[-1]) < BLOCK:
                block = np.concatenate([loaded.blocks.pop(), block])
            loaded.blocks.append(block)
            loaded.keys += [key for key, _ in rows]
        self._loaded[namespace_key, model] = loaded
        if len(self._loaded) > MOST_NAMESPACES:
            del self._loaded[next(iter(self._loaded))]
        return loaded
