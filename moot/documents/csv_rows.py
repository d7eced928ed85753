"""The rows of a CSV or TSV file of cases."""

from __future__ import annotations

import csv
import io
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

from moot.core.errors import CrewError
from moot.documents.tables import HEADER_WITHIN, MAX_BYTES, MAX_ROWS, Columns, Fit, Line, Row, check_count

DELIMITERS = {",": "comma", ";": "semicolon", "\t": "tab", "|": "bar"}
NO_DELIMITER = "\0"  # text never holds it
DECLARED = re.compile(r'"?sep=([,;\t|])"?[,;\t ]*(?=\n)', re.IGNORECASE)
SAMPLE = 100_000  # characters
_FIELD_LIMIT = threading.Lock()


@contextmanager
def long_cells() -> Iterator[None]:
    """Let `csv` read a cell of any length. Its limit is a setting of the whole process, so it is put back."""
    with _FIELD_LIMIT:
        limit = csv.field_size_limit(MAX_BYTES)
        try:
            yield
        finally:
            csv.field_size_limit(limit)


def read_delimited(text: str, file: str, columns: Columns) -> tuple[list[Row], str]:
    """The rows, and the delimiter: the one that the file declares, or else the one that gives the best header."""
    candidates = list(DELIMITERS)
    if declared := DECLARED.match(text):
        text, candidates = text[declared.end() :], [declared[1]]
    with long_cells():
        tops = {each: list(islice(_lines(text[:SAMPLE], each, file), HEADER_WITHIN)) for each in candidates}
        delimiter = max(candidates, key=lambda each: _score(tops[each], columns))
        if not (top := tops[delimiter]):
            return [], delimiter
        header = top[columns.header(top)[1]]
        # Under a lone name, any comma is part of the text.
        between = delimiter if len(header.cells) > 1 else NO_DELIMITER
        body = list(islice(_lines(text, between, file, start=header.number, strict=True), 1, MAX_ROWS + 2))
    check_count(len(body), file)
    rows = columns.rows(header, body, file)
    _check_widths(header, body, file, DELIMITERS[delimiter])
    return rows, delimiter


def _score(lines: list[Line], columns: Columns) -> tuple[Fit, int]:
    fit, index = columns.header(lines)
    return fit, len(lines[index].cells) if lines else 0


def _lines(text: str, delimiter: str, file: str, *, start: int = 1, strict: bool = False) -> Iterator[Line]:
    source = islice(io.StringIO(text), start - 1, None)
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True, strict=strict)
    number = start
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield Line(number, cells)
            number = start + reader.line_num
    except csv.Error:
        raise CrewError(
            f"{file}:{number}: a quote that opens a cell is never closed, or text follows its close; "
            'put quotes around the whole cell, and write any quote within it twice ("")'
        ) from None


def _check_widths(header: Line, body: list[Line], file: str, delimiter: str) -> None:
    named = max(n for n, cell in enumerate(header.cells, 1) if cell)
    # Even a blank cell too many may have been pushed there, unless every row has it.
    width = max(len(header.cells), min((len(line.cells) for line in body), default=0))
    for number, cells in body:
        if len(cells) > width or any(cells[named:]):
            raise CrewError(
                f"{file}:{number}: the row has {len(cells)} cells but the header names {named}; "
                f"put quotes around any cell that holds a {delimiter}, or name the extra column"
            )
