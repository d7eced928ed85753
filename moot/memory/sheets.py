"""A CSV or TSV file as lines that make sense in any passage."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

SAMPLE = 50  # rows


def named_rows(text: str) -> str:
    """Each row on a line, and each cell after its column's name. Raises csv.Error."""
    text = re.sub(r'\A"?sep=."?\n', "", text)
    delimiter = max(",;\t|", key=lambda each: _shape(text, each))
    rows = [[cell.strip() for cell in row] for row in _rows(f"{text}\n\n", delimiter)]
    if rows[-1]:  # the blank line that was added has become part of a cell
        raise csv.Error(f"row {len(rows)} never ends")
    rows = [row for row in rows if any(row)]
    # Titles may stand above the header, which is the first row to fill most of the columns. Its corner may be blank.
    filled = [len(row) if all(row[1:]) else sum(map(bool, row)) for row in rows[:SAMPLE]]
    usual = max(Counter(filled).items(), key=lambda pair: pair[::-1], default=(0, 0))[0]
    top = next((n for n, cells in enumerate(filled) if cells >= min(usual, max(2, usual - 1))), 0)
    header = dict(enumerate(rows[top])) if rows else {}
    named = (
        "; ".join(f"{header[n]}: {cell}" if header.get(n) else cell for n, cell in enumerate(row) if cell)
        for row in rows[top + 1 :]
    )
    return "\n".join([*(" ".join(filter(None, row)) for row in rows[: top + (len(rows) == top + 1)]), *named])


def _rows(text: str, delimiter: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)


def _shape(text: str, delimiter: str) -> tuple[int, int]:
    """How many rows a delimiter cuts into the same number of cells, and that number."""
    rows = islice(_rows(text[:100_000], delimiter), SAMPLE)
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(((times, width) for width, times in widths.items()), default=(0, 0))
