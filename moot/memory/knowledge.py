"""Keeps the index of a knowledge folder in step with its files."""

from __future__ import annotations

import csv
import hashlib
import io
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from moot.core.concurrency import call_off_loop
from moot.core.digest import digest
from moot.core.errors import CrewError
from moot.core.messages import well_formed
from moot.core.progress import progress
from moot.core.words import terms
from moot.documents import formats
from moot.documents.csv_text import CSV_SUFFIXES, SAMPLE, named_rows
from moot.documents.document import READER_VERSION, Document, Section, sections_in
from moot.documents.text import read_document
from moot.memory.search import MemorySearch
from moot.memory.sources import name_of, namespace_of
from moot.store.memories import Indexed, Item, WithTerms, searched_text

PASSAGE, OVERLAP = 1000, 150  # characters
WINDOW = 8 * PASSAGE  # the splitter takes quadratic time over one long line, so it is shown this much at once
MOST_FILES = 100_000
MOST_NAMED = 20  # skipped files, for each cause
SUFFIXES = (
    ".md",
    ".markdown",
    ".txt",
    ".text",
    ".rst",
    ".html",
    ".htm",
    *CSV_SUFFIXES,
    *formats.SUFFIXES,
    *formats.OLD_SUFFIXES,
)
IGNORED = re.compile(r"\.|~\$|(thumbs\.db|desktop\.ini|__MACOSX)$", re.IGNORECASE)


async def index(search: MemorySearch, path: Path) -> list[str]:
    """Read whatever has changed. Returns warnings that name the files that are skipped."""
    namespace, memories = namespace_of(path), search.memories
    async with search.pool.lock((id(memories), namespace)):
        # In this order, so that a file that another process has just added is not taken for one that is gone.
        known, present = await memories.files(namespace), await call_off_loop(_scan, path)
        for name in known.keys() - present.keys():
            await memories.index(namespace, name, None, [])
        changed = [name for name, (_, stamp) in present.items() if name not in known or known[name].stamp != stamp]
        with progress(f"Indexing {path.name}", len(changed)) as advance:
            for name in changed:
                known[name], passages = await call_off_loop(_read, path, *present[name])
                await memories.index(namespace, name, known[name], passages)
                advance(1)
    await search.embed_new(namespace)
    return list(_warnings(Path(namespace.name), {name: known[name] for name in present}))


def _warnings(path: Path, files: Mapping[str, Indexed]) -> Iterator[str]:
    if not files:
        yield f"knowledge: {path} holds no files"
    skipped = defaultdict(list)
    for name, state in files.items():
        if state.problem:
            how = "skipped part of" if state.digest else "skipped"
            skipped[how, state.problem].append(Path(name).relative_to(path.parent).as_posix())
    for (how, problem), names in skipped.items():
        more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
        yield f"knowledge: {how} {', '.join(names[:MOST_NAMED])}{more} in {path.parent}: {problem}"


def _scan(path: Path) -> dict[str, tuple[Path, str]]:
    """Each file by name, with a stamp that changes when it does."""
    if not path.exists():
        raise CrewError(f"knowledge: there is no file or folder {path}; check the path")
    found = {}
    for file in _files(path) if path.is_dir() else [path]:
        try:
            status = file.lstat()
            stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {READER_VERSION}"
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
        folders[:] = sorted(name for name in folders if not IGNORED.match(name))
        inner = (Path(here, name) for name in folders)
        yield from filter(os.path.islink, inner)  # unlike Path.is_symlink, it never raises
        yield from (Path(here, name) for name in sorted(files) if not IGNORED.match(name))
    yield from (Path(error.filename) for error in failed)


def _read(listed: Path, file: Path, stamp: str) -> tuple[Indexed, list[WithTerms]]:
    try:
        if file.is_symlink():
            raise ValueError("it is a link; list its target under `knowledge`")
        if file.is_dir():
            raise OSError("the folder cannot be listed; check its permissions")
        if file.suffix.lower() not in SUFFIXES and file != listed:
            raise ValueError("only Markdown, text, PDF, Word, Excel, PowerPoint, HTML and CSV are read from a folder")
        document = read_document(file)
        is_delimited = file.suffix.lower() in CSV_SUFFIXES
        chunks = [chunk for section in document.sections for chunk in _passages(section, is_delimited=is_delimited)]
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
    state = Indexed(stamp, hashlib.sha256(well_formed(document.text).encode()).hexdigest(), _unread(document))
    return state, [(item, terms(searched_text(item.kind, item.text, item.source))) for item in items]


def _unread(document: Document) -> str | None:
    problems = ["some pages are scans; run OCR on the file"] if document.scans else []
    if document.left_out:
        problems.append(f"it holds {' and '.join(document.left_out)}, which cannot be read")
    return "; ".join(problems) or None


def _passages(section: Section, *, is_delimited: bool) -> list[str]:
    """A section's passages, each of which begins with its page's mark."""
    text = well_formed(section.text)
    if is_delimited:
        text = named_rows(text)
    elif any(len(row) > 1 for row in section.rows):
        beside_the_cells = text.split("\n")[len(section.rows) :]
        text = "\n".join([named_rows(well_formed(_tab_separated(section.rows))), *beside_the_cells])
    if section.place and not any(part.text.strip() for part in sections_in(text)):
        return []
    return [section.marked(chunk) for chunk in _split(text)]


def _tab_separated(rows: Sequence[Sequence[str]]) -> str:
    """The first rows are made equally wide, since `named_rows` tells the delimiter from those."""
    width, file = max(map(len, rows[:SAMPLE])), io.StringIO()
    writer = csv.writer(file, delimiter="\t", quoting=csv.QUOTE_ALL, lineterminator="\n")
    writer.writerows([*row, *[""] * (width - len(row))] for row in rows[:SAMPLE])
    writer.writerows(rows[SAMPLE:])
    return file.getvalue()


def _split(text: str) -> list[str]:
    from semantic_text_splitter import TextSplitter

    splitter, passages, start = TextSplitter(PASSAGE, overlap=OVERLAP), [], 0
    while start < len(text):
        found, step = splitter.chunk_indices(text[start : start + WINDOW]), WINDOW
        if found and start + WINDOW < len(text) and found[-1][0] >= WINDOW - 2 * PASSAGE:
            step, _ = found.pop()  # the window may have cut it short, so the next one starts with it
        passages += [passage for _, passage in found]
        start += step
    return passages
