"""The rows of an XLSX workbook, as text."""

from __future__ import annotations

import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from datetime import datetime, time
from decimal import Decimal
from functools import cache
from itertools import islice
from typing import Any

from moot.errors import CrewError, unknown
from moot.evals.tables import HEADER_WITHIN, MAX_BYTES, Columns, Line, Row, check_count

FORMAT_LITERALS = re.compile(r'"[^"]*"|[\\_*].')


class Valueless(str):
    """Stands for a cell that has no value, and says why."""


def read_workbook(data: bytes, file: str, columns: Columns, sheet: str | None) -> list[Row]:
    try:
        _check_size(data, file)
        with warnings.catch_warnings(action="ignore"):  # openpyxl warns of each feature that it passes over
            book = _open(data, values=True)
            formulas = cache(lambda title: _formulas(data, title))
            chosen = _choose(book, file, columns, sheet, formulas)
            lines = list(_lines(chosen, formulas))
    except CrewError:
        raise
    except Exception as error:  # on a damaged file, a parser may raise anything
        raise CrewError(
            f"{file}: the file is damaged, has a password, or is another kind of file renamed; "
            "open it, and save it as .xlsx with no password"
        ) from error
    if not lines:
        return []
    _, top = columns.header(lines)
    rows = columns.rows(lines[top], lines[top + 1 :], f"{file}[{chosen.title}]" if len(book.worksheets) > 1 else file)
    for place, cells in rows:
        for name in [name for name, cell in cells.items() if isinstance(cell, Valueless)]:
            if name in columns.used:
                raise CrewError(f"{place}: {name!r} {cells[name]}")
            del cells[name]
    return rows


def _check_size(data: bytes, file: str) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_BYTES:
            raise CrewError(f"{file}: the workbook unzips to over the limit of {MAX_BYTES // 10**6} MB; split it")
        for part in archive.infolist():
            with archive.open(part) as content:  # counted in the XML, as a million rows are slow to parse
                check_count(content.read(part.file_size).count(b"</row>") - 1, file)


def _open(data: bytes, *, values: bool) -> Any:
    from openpyxl import load_workbook

    book: Any = load_workbook(io.BytesIO(data), read_only=True, data_only=values, keep_links=False)
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some programs declare them wrongly
    return book


def _formulas(data: bytes, title: str) -> set[str]:
    rows = _open(data, values=False)[title].iter_rows()
    return {cell.coordinate for row in rows for cell in row if cell.data_type == "f"}


def _choose(book: Any, file: str, columns: Columns, title: str | None, formulas: Callable[[str], set[str]]) -> Any:
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if title is not None:
        for each, sheet in sheets.items():
            if each.strip().casefold() == title.strip().casefold():
                return sheet
        raise CrewError(f"{file}: {unknown('sheet', title, sheets)}")
    visible = [sheet for sheet in sheets.values() if sheet.sheet_state == "visible"]
    tops = {sheet.title: list(islice(_lines(sheet, formulas), HEADER_WITHIN)) for sheet in visible}
    fits = {each: columns.header(top)[0] for each, top in tops.items() if len(top) > 1}
    suitable = [each for each, fit in fits.items() if fit.used and fit.needed == len(columns.needed)]
    if len(suitable) > 1:
        raise CrewError(
            f"{file}: the sheets {', '.join(map(repr, suitable))} could hold the cases; pick one with `sheet`"
        )
    return sheets[max(fits, key=fits.__getitem__, default=visible[0].title)]


def _lines(sheet: Any, formulas: Callable[[str], set[str]]) -> Iterator[Line]:
    from openpyxl.cell.read_only import EMPTY_CELL

    def text(cell: Any) -> str:
        if cell.value is not None:
            return _shown(cell)
        # A formula that gave "" has the type of text. One that was never calculated looks like a styled blank.
        if cell is not EMPTY_CELL and cell.data_type == "n" and cell.coordinate in formulas(sheet.title):
            return Valueless("is a formula with no saved value; open the workbook in a spreadsheet and save it")
        return ""

    for number, row in enumerate(sheet.iter_rows(), 1):
        if any(cells := [text(cell) for cell in row]):
            yield Line(number, cells)


def _shown(cell: Any) -> str:
    match value := cell.value:
        case str() if cell.data_type == "e":
            return Valueless(f"holds the error {value!r:.20}; correct the cell")
        case str():
            return value.replace("_x000D_", "\r").replace("\r\n", "\n").strip()
        case bool():
            return str(value).upper()
        case int() | float():
            return _number(value, cell.number_format)
        case datetime() if value.time() == time():
            return value.date().isoformat()
    return str(value)


def _number(value: float, style: str) -> str:
    number = Decimal(value if isinstance(value, int) else f"{value:.15g}")  # a spreadsheet keeps 15 digits
    if "%" in FORMAT_LITERALS.sub("", style):
        return f"{number.scaleb(2):f}%"
    return f"{number:f}".zfill(0 if style.strip("0") else len(style))  # a format of 00000 keeps leading zeros
