"""An agent's knowledge files: what each is cited as, and which labels it carries."""

from __future__ import annotations

import os
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from moot.memory.settings import Source
from moot.store.memories import Item, Namespace


def name_of(path: Path) -> str:
    """A path as the store holds it. Bytes that are not UTF-8 are escaped, so two files never share a name."""
    return os.fsencode(path).decode(errors="backslashreplace")


def namespace_of(path: Path) -> Namespace:
    """Where the passages of a knowledge file or folder are stored."""
    return Namespace("knowledge", name_of(path))


class KnowledgeSources:
    """The files and folders that one agent lists under `knowledge`, and their `namespaces`."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._labels = [(Path(name_of(path)), source.labels) for source in sources for path in source.path]
        paths = list(dict.fromkeys(path for path, _ in self._labels))
        # Citations start at the last name of what is listed, or as far above it as tells them all apart.
        depth = next(n for n in count(1) if len({path.parts[-n:] for path in paths}) == len(paths))
        self._cited = {path: Path(*path.parts[-depth:]) for path in paths}
        self.namespaces = [namespace_of(path) for path in paths]

    def cited(self, passage: Item) -> Item:
        """A stored passage, under its citation and with the labels of every source that holds its file."""
        file = Path(passage.source)
        holders = [(path, labels) for path, labels in self._labels if file.is_relative_to(path)]
        first = holders[0][0]
        source = (self._cited[first] / file.relative_to(first)).as_posix()
        labels = tuple(sorted({label for _, labels in holders for label in labels}))
        return passage.model_copy(update={"source": source, "labels": labels})
