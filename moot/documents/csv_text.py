"""A CSV or TSV file as text, in which each row makes sense by itself in a passage of knowledge."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from moot.documents.csv_rows import long_cells

CSV_SUFFIXES = (".csv", ".tsv")
SAMPLE = 50  # rows
# Repeated on every row, the columns' names may take this many characters, and so many for each one of the file.
NAMES, NAMES_A_CHARACTER = 20_000, 6


def named_rows(text: str) -> str:
    """Each row on a line, and each cell after its column's name. Raises csv.Error.

    Names that would outweigh the cells, such as a survey's questions, are given once and then go by number.
    """
    rows = rows_in(text)
    # Titles may stand above the header, which is the first row to fill most of the columns. Its corner may be blank.
    filled = [len(row) if all(row[1:]) else sum(map(bool, row)) for row in rows[:SAMPLE]]
    usual = max(Counter(filled).items(), key=lambda pair: pair[::-1], default=(0, 0))[0]
    top = next((n for n, cells in enumerate(filled) if cells >= min(usual, max(2, usual - 1))), 0)
    header = dict(enumerate(rows[top])) if rows else {}
    numbered = _too_long(header, rows[top + 1 :], len(text))
    legend = [f"#{n + 1} is {header[n]}" for n in numbered]
    header |= {n: f"#{n + 1}" for n in numbered}
    named = (
        "; ".join(f"{header[n]}: {cell}" if header.get(n) else cell for n, cell in enumerate(row) if cell)
        for row in rows[top + 1 :]
    )
    titles = rows if len(rows) == top + 1 else rows[:top]  # a header with nothing below it is a title too
    return "\n".join([*(" ".join(filter(None, row)) for row in titles), *legend, *named])


def rows_in(text: str) -> list[list[str]]:
    """The cells of each row that is not blank, whatever the delimiter. Raises csv.Error."""
    text = re.sub(r'\A"?sep=."?\r?\n', "", text)
    with long_cells():
        delimiter = max(",;\t|", key=lambda each: _shape(text, each))
        rows = [[cell.strip() for cell in row] for row in _rows(f"{text}\n\n", delimiter)]
    if rows[-1]:  # the blank line that was added has become part of a cell
        raise csv.Error(f"row {len(rows)} never ends")
    return [row for row in rows if any(row)]


def _too_long(header: dict[int, str], body: list[list[str]], size: int) -> list[int]:
    """The columns that go by number: none, or enough of the longest named for the rest to fit in the file's `size`."""
    uses, room = Counter(n for row in body for n, cell in enumerate(row) if cell), size
    if sum(len(name) * uses[n] for n, name in header.items()) <= NAMES + NAMES_A_CHARACTER * size:
        return []
    for n in sorted(header, key=lambda n: len(header[n])):
        room -= len(header[n]) * uses[n]
        if room < 0:
            return [each for each, name in header.items() if len(name) >= max(len(header[n]), len(f"#{each + 1}") + 1)]
    return []


def _rows(text: str, delimiter: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)


def _shape(text: str, delimiter: str) -> tuple[int, int]:
    """How many rows a delimiter cuts into the same number of cells, and that number."""
    rows = islice(_rows(text[:100_000], delimiter), SAMPLE)
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(((times, width) for width, times in widths.items()), default=(0, 0))
