"""Keeps the index of a knowledge folder in step with its files."""

from __future__ import annotations

import csv
import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from moot.bus import digest
from moot.concurrency import call_off_loop
from moot.documents import read_text
from moot.errors import CrewError
from moot.journal.memories import Indexed, Item, WithTerms
from moot.memory.catalogue import name_of, shelf_of
from moot.memory.library import Library
from moot.memory.sheets import named_rows
from moot.memory.words import terms
from moot.messages import well_formed
from moot.progress import progress

PASSAGE, OVERLAP = 1000, 150  # characters
MOST_FILES = 100_000
MOST_NAMED = 20  # skipped files, for each cause
SHEETS = (".csv", ".tsv")
SUFFIXES = (".md", ".markdown", ".txt", ".text", ".rst", ".pdf", ".docx", ".html", ".htm", *SHEETS)
LITTER = re.compile(r"\.|~\$|(thumbs\.db|desktop\.ini|__MACOSX)$", re.IGNORECASE)


async def index(library: Library, path: Path) -> list[str]:
    """Read whatever has changed. Returns warnings that name the files that are skipped."""
    shelf, memories = shelf_of(path), library.memories
    async with library.pool.alone((id(memories), shelf)):
        # In this order, so that a file that another process has just added is not taken for one that is gone.
        known, present = await memories.files(shelf), await call_off_loop(_survey, path)
        for name in known.keys() - present.keys():
            await memories.index(shelf, name, None, [])
        changed = [name for name, (_, stamp) in present.items() if name not in known or known[name].stamp != stamp]
        with progress(f"Indexing {path.name}", len(changed)) as advance:
            for name in changed:
                known[name], passages = await call_off_loop(_read, path, *present[name])
                await memories.index(shelf, name, known[name], passages)
                advance(1)
    await library.embed_new(shelf)
    return list(_warnings(Path(shelf.name), {name: known[name].problem for name in present}))


def _warnings(path: Path, problems: Mapping[str, str | None]) -> Iterator[str]:
    if not problems:
        yield f"knowledge: {path} holds no files"
    skipped = defaultdict(list)
    for name, problem in problems.items():
        if problem:
            skipped[problem].append(Path(name).relative_to(path.parent).as_posix())
    for problem, names in skipped.items():
        more = f" and {len(names) - MOST_NAMED:,} more" if names[MOST_NAMED:] else ""
        yield f"knowledge: skipped {', '.join(names[:MOST_NAMED])}{more} in {path.parent}: {problem}"


def _survey(path: Path) -> dict[str, tuple[Path, str]]:
    """Each file by name, with a stamp that changes when it does."""
    if not path.exists():
        raise CrewError(f"knowledge: there is no file or folder {path}; check the path")
    found = {}
    for file in _files(path) if path.is_dir() else [path]:
        try:
            status = file.lstat()
            stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        except OSError:
            stamp = "unreadable"
        found[name_of(file)] = file, stamp
        if len(found) > MOST_FILES:
            raise CrewError(f"knowledge: {path} is over the limit of {MOST_FILES:,} files; name a smaller folder")
    return found


def _files(folder: Path) -> Iterator[Path]:
    """Links and folders that cannot be listed are yielded too, to be named as skipped."""
    failed: list[OSError] = []
    for here, folders, files in os.walk(folder, onerror=failed.append):
        folders[:] = sorted(name for name in folders if not LITTER.match(name))
        inner = (Path(here, name) for name in folders)
        yield from filter(os.path.islink, inner)  # unlike Path.is_symlink, it never raises
        yield from (Path(here, name) for name in sorted(files) if not LITTER.match(name))
    yield from (Path(error.filename) for error in failed)


def _read(listed: Path, file: Path, stamp: str) -> tuple[Indexed, list[WithTerms]]:
    try:
        if file.is_symlink():
            raise ValueError("it is a link; list its target under `knowledge`")
        if file.is_dir():
            raise OSError("the folder cannot be listed; check its permissions")
        if file.suffix.lower() not in SUFFIXES and file != listed:
            raise ValueError("only Markdown, text, PDF, Word, HTML and CSV are read from a folder")
        text = well_formed(read_text(file))
        chunks = _split(named_rows(text) if file.suffix.lower() in SHEETS else text)
        if not chunks:
            raise ValueError("it holds no text; save it again, or remove it")
    except OSError as error:  # it may pass while the file stays the same, so no stamp is kept
        return Indexed("", "", error.strerror or str(error)), []
    except csv.Error as error:
        return Indexed(stamp, "", f"it is not valid CSV ({error}); look for a quote that is never closed"), []
    except ValueError as error:
        return Indexed(stamp, "", well_formed(str(error))), []
    name = name_of(file)
    items = (Item(id=digest(name, n), kind="passage", text=chunk, source=name) for n, chunk in enumerate(chunks))
    state = Indexed(stamp, hashlib.sha256(text.encode()).hexdigest())
    return state, [(item, terms(f"{file.stem} {item.text}")) for item in items]


def _split(text: str) -> list[str]:
    from semantic_text_splitter import TextSplitter

    return TextSplitter(PASSAGE, overlap=OVERLAP).chunks(text)
