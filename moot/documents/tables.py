"""Finding the header in a grid of cells, and naming the cells below it."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from moot.core.errors import CrewError, nearest, unknown

MAX_BYTES = 200_000_000
MAX_ROWS = 1_000_000
HEADER_WITHIN = 50  # rows that are not blank
LONGEST_NAME = 200
TOTAL = re.compile(r"(?:grand )?totals?:?", re.IGNORECASE)


class Row(NamedTuple):
    """One row of a table, and where it is written."""

    place: str  # for messages, such as "cases.csv:7"
    cells: dict[str, Any]  # by column_name, with blank cells left out


class Line(NamedTuple):
    """A row of a sheet that is not blank."""

    number: int
    cells: list[str]


class Fit(NamedTuple):
    """How like a header a row is. The greatest is the header."""

    needed: int = 0
    used: int = 0
    misspelt: int = 0
    several_cells: bool = False


class Columns(NamedTuple):
    """The columns that a scenario must have, and all that it would use."""

    needed: frozenset[str]
    used: frozenset[str]

    def header(self, lines: Sequence[Line]) -> tuple[Fit, int]:
        """The best fit near the top, and the index of the first line that has it."""
        fits = [self._fit(line.cells) for line in lines[:HEADER_WITHIN]] or [Fit()]
        return max(fits), fits.index(max(fits))

    def _fit(self, cells: list[str]) -> Fit:
        names = {column_name(cell) for cell in cells if 0 < len(cell) <= LONGEST_NAME}
        misspelt = sum(nearest(name, names) is not None for name in self.needed - names)
        return Fit(len(self.needed & names), len(self.used & names), misspelt, sum(map(bool, cells)) > 1)

    def require(self, names: Collection[str], place: str) -> None:
        """Raise CrewError if a needed column is not among these names."""
        if missing := sorted(self.needed.difference(names)):
            present = [name[:60] for name in names if name]
            raise CrewError(f"{place}: the crew uses an {unknown('column', missing[0], present)}")

    def rows(self, header: Line, body: Iterable[Line], file: str) -> list[Row]:
        """The lines below a header, with each cell under its column's name."""
        names = distinct_names(header.cells, f"{file}:{header.number}")
        self.require(names, f"{file}:{header.number}")
        rows = (
            Row(f"{file}:{number}", {name: cell for name, cell in zip(names, cells, strict=False) if name and cell})
            for number, cells in body
            if cells != header.cells  # files that were joined repeat it
        )
        cases = [row for row in rows if row.cells]
        if cases and TOTAL.fullmatch(next(iter(cases[-1].cells.values()))):
            raise CrewError(f"{cases[-1].place}: this looks like a total; remove it, or move it up if it is a case")
        return cases


@lru_cache(maxsize=1024)
def column_name(text: str) -> str:
    """The same whatever the case and spacing, with inner spaces and hyphens as `_`."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    visible = "".join(each for each in folded if each.isprintable() or each.isspace())
    return re.sub(r"[\s\-\u2010-\u2015]+", "_", visible.strip())


def distinct_names(header: Iterable[str], place: str) -> list[str]:
    """The column names of a header. Raises CrewError if two are the same."""
    names = [column_name(cell) for cell in header]
    if len(set(names)) < len(names):
        for name, times in Counter(names).items():
            if name and times > 1:
                raise CrewError(f"{place}: {times} columns are named {name[:60]!r}; rename or remove all but one")
    return names


def check_count(rows: int, file: str) -> None:
    """Raise CrewError if a file has too many rows."""
    if rows > MAX_ROWS:
        raise CrewError(f"{file}: the file is over the limit of {MAX_ROWS:,} rows; split it")
