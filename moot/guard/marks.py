"""The labels of files that runs have written, which the store keeps for every later reader.

A file is marked under its path, under that path from the store's folder and from the working directory, and under its
words. So the labels are still found when the file is copied or renamed, or its whole project is moved. A mark is a
digest, so that the store keeps no file's name.
"""

from __future__ import annotations

import os
import stat
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path

from moot.core.concurrency import call_off_loop
from moot.core.digest import digest
from moot.core.messages import MAX_BYTES
from moot.store import Store

MOST_FILES = 20_000  # below a folder, that are looked at for copies
MOST_ASKED = 900  # marks in one query


async def mark_path(store: Store, path: Path, labels: Collection[str]) -> None:
    """Before a file is written: label it, and each folder above it for those who list or search one."""
    if labels:
        await store.mark([mark for each in (path, *path.parents) for mark in _path_marks(store, each)], labels)


async def mark_contents(store: Store, path: Path, labels: Collection[str]) -> None:
    """After a file is written: label what it holds, and its size, by which it is found among many."""
    if labels and (marks := await call_off_loop(_file_marks, path)):
        await store.mark([*marks, *await call_off_loop(_files_by_size, path)], labels)


async def labels_of_file(store: Store, path: Path) -> set[str]:
    """The labels of a file or folder, even if it has been moved or copied."""
    real = Path(os.path.realpath(path))
    labels = await store.marks(*_path_marks(store, real), *await call_off_loop(_file_marks, real))
    if os.path.isdir(real):  # noqa: PTH112 (it never raises)
        files = await call_off_loop(_files_by_size, real)
        for size in await _marked_among(store, list(files)):
            for file in files[size]:
                labels |= await store.marks(*await call_off_loop(_file_marks, file))
    return labels


async def labels_of_text(store: Store, text: str) -> set[str]:
    """The labels of any file that held exactly this text."""
    return await store.marks(*_text_marks(text))


async def _marked_among(store: Store, marks: list[str]) -> list[str]:
    """The marks that have labels, found by halving. Nearly always none has, which takes one query."""
    if len(marks) <= MOST_ASKED and not await store.marks(*marks):
        return []
    if len(marks) == 1:
        return marks
    half = len(marks) // 2
    return [*await _marked_among(store, marks[:half]), *await _marked_among(store, marks[half:])]


def _files_by_size(top: Path) -> dict[str, list[Path]]:
    """A file, or those below a folder, by the marks of their sizes."""
    below = (Path(folder, name) for folder, _, names in os.walk(top) for name in names)
    found = defaultdict(list)
    for file in islice(below, MOST_FILES) if os.path.isdir(top) else [top]:  # noqa: PTH112
        with suppress(OSError):
            found[digest("size", file.stat().st_size)].append(file)
    return found


def _path_marks(store: Store, path: Path) -> list[str]:
    marks = [digest(str(path).casefold())]
    if store.folder:
        marks.append(digest("from the store", os.path.relpath(path, store.folder).casefold()))
    if path.is_relative_to(here := Path.cwd().resolve()):
        marks.append(digest("from here", str(path.relative_to(here)).casefold()))
    return marks


def _file_marks(path: Path) -> list[str]:
    try:
        status = path.stat()
        is_readable = stat.S_ISREG(status.st_mode) and status.st_size <= MAX_BYTES
        return _read_marks(path, status.st_mtime_ns, status.st_ctime_ns, status.st_size) if is_readable else []
    except (OSError, ValueError):  # then its reader gets nothing from it either
        return []


@lru_cache(maxsize=1024)
def _read_marks(path: Path, *stamp: int) -> list[str]:
    return _text_marks(path.read_text("utf-8-sig", errors="replace"))


def _text_marks(text: str) -> list[str]:
    words = " ".join(text.split())
    return [digest("words", words)] if words else []
