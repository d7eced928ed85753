"""The files that a batch attaches: each one of a folder, or those that a row names."""

from __future__ import annotations

import hashlib
import os
import re
import unicodedata
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from moot.core.errors import CrewError
from moot.core.messages import as_text, well_formed
from moot.core.plugins import existing_file
from moot.documents.rows import leaves_folder
from moot.documents.tables import check_count
from moot.documents.text import read_text
from moot.memory.knowledge import IGNORED

# How a table of a folder's results begins, as a CSV file or a workbook is read.
RESULTS = re.compile(r"(?:\[sheet .*\]\n)?file(,| \| )status\1reason\1warnings\1")


class UnreadableFile(CrewError):
    """One of a row's files cannot be attached. That row fails with no run, and the others go on."""


def files_in(folder: Path, outputs: Collection[Path]) -> list[str]:
    """The paths within a folder and its subfolders, in the order of their names, but for the batch's `outputs`."""
    written = set(map(os.path.realpath, [*outputs, *_earlier_tables(outputs)]))
    names = [file.relative_to(folder).as_posix() for file in _walk(folder) if os.path.realpath(file) not in written]
    if not names:
        raise CrewError(f"{folder} holds no files; hidden ones and lock files do not count")
    check_count(len(names), str(folder))
    return sorted(names, key=_natural_order)


def files_named(cell: Any, folder: Path) -> list[str]:
    """The paths in a cell of `attachments`: one, a list, or several between semicolons or line breaks."""
    if isinstance(cell, str) and not os.path.lexists(folder / cell):
        with suppress(ValueError):
            cell = from_json(cell) if cell.startswith("[") else cell
        cell = re.split(r"[;\n]", cell) if isinstance(cell, str) else cell
    names = (as_text(name).strip() for name in (cell if isinstance(cell, list) else [cell]))
    return [_as_on_disk(name, folder) for name in names if name]


def checked_path(folder: Path, name: str, *, from_cell: bool) -> Path:
    """Where one of a row's files is. Raises UnreadableFile."""
    if well_formed(name) != name:
        raise UnreadableFile(f"cannot attach {well_formed(name)}: its name is not UTF-8; rename it")
    if from_cell and leaves_folder(name):
        raise UnreadableFile(f"cannot attach {name}: it leaves the batch file's folder; put it in or below that folder")
    if os.path.isdir(folder / name):  # noqa: PTH112 (Path.is_dir may raise)
        raise UnreadableFile(f"cannot attach {name}: it is a folder, or a link to one")
    try:
        found = existing_file(folder, name, "*.*") if from_cell else folder / name
    except ValueError as error:
        raise UnreadableFile(f"cannot attach {name}: {error}") from None
    if not os.path.isfile(found):  # noqa: PTH113 (reading a pipe would never end)
        raise UnreadableFile(f"cannot attach {name}: it is a broken link, or not an ordinary file")
    if not found.stat().st_size:
        raise UnreadableFile(f"cannot attach {name}: it is empty")
    return folder / name


def content_of(file: Path) -> str:
    """A hash of its bytes, so that a file that is done need not be converted again. Raises UnreadableFile."""
    try:
        with file.open("rb") as opened:
            return hashlib.file_digest(opened, "sha256").hexdigest()
    except OSError as error:
        raise UnreadableFile(f"cannot attach {file}: {error.strerror}") from None


def _earlier_tables(outputs: Collection[Path]) -> Iterator[Path]:
    """The results that were written under the same name in the other format."""
    for output in outputs:
        if other := {".csv": ".xlsx", ".xlsx": ".csv"}.get(output.suffix.lower()):
            with suppress(OSError, ValueError):
                if RESULTS.match(read_text(output.with_suffix(other))):
                    yield output.with_suffix(other)


def _as_on_disk(name: str, folder: Path) -> str:
    """A table from Windows has backslashes, and a Mac may spell an accent as a mark of its own."""
    name = name.replace("\\", "/")
    spellings = name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)
    return next((each for each in spellings if os.path.lexists(folder / each)), name)


def _walk(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise CrewError(f"cannot list {error.filename}: {error.strerror}; check its permissions")

    for here, folders, files in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not IGNORED.match(name)]
        # A link to a folder is not followed, and gets a row that says so.
        links = [name for name in folders if Path(here, name).is_symlink()]
        yield from (Path(here, name) for name in [*files, *links] if not IGNORED.match(name))


def _natural_order(name: str) -> tuple[list[str], str]:
    """As a file manager lists them: 2.pdf comes before 10.pdf, and case does not count."""
    padded = re.sub(r"[0-9]+", lambda number: number[0].zfill(20), name.casefold())
    return padded.split("/"), name
