"""Keeps the index of a knowledge folder in step with its files."""

from __future__ import annotations

import csv
import hashlib
import io
import os
import re
from collections.abc import Iterator
from pathlib import Path

from moot.bus import digest
from moot.concurrency import call_off_loop
from moot.documents import read_text
from moot.errors import CrewError
from moot.journal.memories import Indexed, Item, Shelf, WithTerms
from moot.memory.library import Library
from moot.memory.progress import progress
from moot.memory.words import terms
from moot.messages import well_formed

PASSAGE, OVERLAP = 1000, 150  # characters
MOST_FILES = 100_000
SHEETS = (".csv", ".tsv")
SUFFIXES = (".md", ".markdown", ".txt", ".text", ".rst", ".pdf", ".docx", ".html", ".htm", *SHEETS)
LITTER = re.compile(r"\.|~\$|(thumbs\.db|desktop\.ini|__MACOSX)$", re.IGNORECASE)


def shelf_of(path: Path) -> Shelf:
    return Shelf("knowledge", well_formed(str(path)))


async def index(library: Library, path: Path) -> list[str]:
    """Read whatever has changed. Returns a warning for each file that is skipped."""
    shelf, memories = shelf_of(path), library.memories
    async with library.pool.alone((id(memories), shelf)):
        present, known = await call_off_loop(_survey, path), await memories.files(shelf)
        for name in known.keys() - present.keys():
            await memories.index(shelf, name, None, [])
        changed = [name for name, (_, stamp) in present.items() if name not in known or known[name].stamp != stamp]
        with progress(f"Indexing {path.name}", len(changed)) as advance:
            for name in changed:
                state, passages = await call_off_loop(_read, shelf, name, *present[name], known.get(name))
                await memories.index(shelf, name, state, passages)
                known[name] = state
                advance(1)
    await library.embed_new(shelf)
    skipped = [f"knowledge: skipped {name}: {known[name].problem}" for name in present if known[name].problem]
    more = [f"knowledge: skipped {len(skipped) - 20:,} more files in {path.name}"] if skipped[20:] else []
    return skipped[:20] + more + [f"knowledge: {shelf.name} holds no files"] * (not present)


def _survey(path: Path) -> dict[str, tuple[Path, str]]:
    """Each file, under the name that its passages are cited by, with a stamp that changes when it does."""
    if not path.exists():
        raise CrewError(f"knowledge: there is no file or folder {path}; check the path")
    found = {}
    for file in _files(path) if path.is_dir() else [path]:
        try:
            status = file.lstat()
            stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        except OSError:
            stamp = "unreadable"
        found[well_formed(file.relative_to(path.parent).as_posix())] = file, stamp
        if len(found) > MOST_FILES:
            raise CrewError(f"knowledge: {path} is over the limit of {MOST_FILES:,} files; name a smaller folder")
    return found


def _files(folder: Path) -> Iterator[Path]:
    """Links and folders that cannot be listed are yielded too, to be named as skipped."""
    failed: list[OSError] = []
    for here, folders, files in os.walk(folder, onerror=failed.append):
        folders[:] = sorted(name for name in folders if not LITTER.match(name))
        yield from (Path(here, name) for name in folders if Path(here, name).is_symlink())
        yield from (Path(here, name) for name in sorted(files) if not LITTER.match(name))
    yield from (Path(error.filename) for error in failed)


def _read(
    shelf: Shelf, name: str, file: Path, stamp: str, before: Indexed | None
) -> tuple[Indexed, list[WithTerms] | None]:
    try:
        if file.is_symlink():
            raise ValueError("it is a link; list its target under `knowledge`")
        if file.suffix.lower() not in SUFFIXES and well_formed(str(file)) != shelf.name:
            raise ValueError("only Markdown, text, PDF, Word, HTML and CSV are read from a folder")
        text = read_text(file)
        content = hashlib.sha256(text.encode(errors="replace")).hexdigest()
        if before and before.digest == content:
            return Indexed(stamp, content), None
        chunks = _split(_rows(text) if file.suffix.lower() in SHEETS else text)
    except (OSError, ValueError, csv.Error) as error:
        return Indexed(stamp, "", well_formed(getattr(error, "strerror", None) or str(error))), []
    items = (Item(id=digest(shelf, name, n), kind="passage", text=text, source=name) for n, text in enumerate(chunks))
    return Indexed(stamp, content), [(item, terms(f"{file.stem} {item.text}")) for item in items]


def _split(text: str) -> list[str]:
    from semantic_text_splitter import TextSplitter

    return TextSplitter(PASSAGE, overlap=OVERLAP).chunks(well_formed(text))


def _rows(text: str) -> str:
    """Each row with its column names, so that it makes sense in any passage."""
    text = re.sub(r"\Asep=.\n", "", text)
    sample = text[:20_000].splitlines()[:20]
    delimiter = max(",;\t", key=lambda each: _columns(sample, each))
    rows = [[cell.strip() for cell in row] for row in csv.reader(io.StringIO(text), delimiter=delimiter)]
    rows = [row for row in rows if any(row)]
    # A title may stand above the header, which is the first row with more than one cell filled.
    top = next((n for n, row in enumerate(rows[:10]) if sum(map(bool, row)) > 1), 0)
    header = dict(enumerate(rows[top])) if rows else {}
    named = (
        "; ".join(f"{header[n]}: {cell}" if header.get(n) else cell for n, cell in enumerate(row) if cell)
        for row in rows[top + 1 :]
    )
    return "\n".join([*(" ".join(row).strip() for row in rows[: top + (len(rows) == top + 1)]), *named])


def _columns(lines: list[str], delimiter: str) -> tuple[bool, int]:
    """Whether a delimiter gives the rows as many cells as the header, and how many that is."""
    widths = [len(row) for row in csv.reader(lines, delimiter=delimiter) if len(row) > 1]
    return len(widths) * 2 > len(lines) and len(set(widths)) == 1, len(widths) and widths[0]
