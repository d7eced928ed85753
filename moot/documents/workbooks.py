"""The rows of an XLSX workbook, as text."""

from __future__ import annotations

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from datetime import datetime, time
from decimal import Decimal
from functools import cache
from itertools import islice
from typing import Any

from moot.core.errors import CrewError, unknown
from moot.documents.archives import TooLarge, blocks, check_ratio, check_total
from moot.documents.comments import comments_on
from moot.documents.document import Document, Section, Unreadable, note
from moot.documents.number_formats import with_format
from moot.documents.office import Package
from moot.documents.paragraphs import diagrams_in, text_in
from moot.documents.sheet_extras import SheetExtras
from moot.documents.tables import HEADER_WITHIN, MAX_BYTES, Columns, Line, Row, check_count

FORMAT_LITERALS = re.compile(r'"[^"]*"|[\\_*].')
LONGEST_FORMULA = 200  # characters that are shown
# Each limit is a number that any workbook may have, and so many more for each byte of the file.
TAGS, TAGS_A_BYTE = 100_000, 4
CELLS, CELLS_A_BYTE = 2_000_000, 50  # counting the blank ones above and to the left of any that is written


class NoValue(str):
    """Stands for a cell that has no value, and says why. It has an `error` in its place, or else a `formula`."""

    error = formula = coordinate = ""


def read_workbook(data: bytes, file: str, columns: Columns, sheet: str | None) -> list[Row]:
    """The rows of the sheet that is named, or else of the visible one whose header fits the columns."""
    try:
        _check_size(data, file)
        with warnings.catch_warnings(action="ignore"):  # openpyxl warns of each feature that it passes over
            book = _open(data, values=True)
            reader = _Reader(data)
            chosen = _choose(book, file, columns, sheet, reader)
            lines = list(reader.lines(chosen))
    except TooLarge as error:
        raise CrewError(
            f"{file}: the workbook unzips to over the limit of {error}; split it, or save it as CSV"
        ) from None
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
        for name in [name for name, cell in cells.items() if isinstance(cell, NoValue)]:
            if name in columns.used:
                raise CrewError(f"{place}: {name!r} {cells[name]}")
            del cells[name]
    return rows


def read_sheets(data: bytes) -> Document:
    """Every sheet, hidden or not, as a document. Raises TooLarge, or anything at all if the file is damaged."""
    try:
        _check_size(data, "the workbook")
    except CrewError:
        raise Unreadable("a sheet has too many rows", "split it") from None
    package, document, reader = Package(data, MAX_BYTES), Document(), _Reader(data, with_formats=True)
    links = package.links(package.main)
    with warnings.catch_warnings(action="ignore"):
        worksheets = {sheet.title: sheet for sheet in _open(data, values=True).worksheets}
        for listed in package.elements(package.main, "sheet"):
            name = listed["name"]
            lines = reader.lines(worksheets[name]) if name in worksheets else ()  # a chart may be a sheet by itself
            link = links.get(listed.get("r:id", ""))
            extras = SheetExtras(package, link.part if link else None)
            rows = [[_in_a_document(cell, extras, document) for cell in line.cells] for line in lines]
            rest = [note("this sheet is hidden")] if listed.get("state", "visible") != "visible" else []
            rest += extras.margins()
            if link:
                rest += _beside_the_cells(package, link.part, document)
            text = "\n".join([*(" | ".join(row).rstrip(" |") for row in rows), *rest]) or note("this sheet is blank")
            document.sections.append(Section(f"sheet {' '.join(name.split())[:200]}", text, rows))
    return document


def _in_a_document(cell: str, extras: SheetExtras, document: Document) -> str:
    if isinstance(cell, NoValue) and cell.coordinate in extras.pictures:
        return document.leave_out("a picture or linked data in a cell")
    if isinstance(cell, NoValue):
        return cell.error or document.leave_out("the result of a formula that was never calculated", cell.formula)
    return " ".join(cell.split())


def _beside_the_cells(package: Package, sheet: str, document: Document) -> Iterator[str]:
    yield from comments_on(package, sheet)
    for drawing in package.linked(sheet, "drawing"):
        yield from filter(None, text_in(package, drawing, document).splitlines())
        yield from diagrams_in(package, drawing, document)


def _check_size(data: bytes, file: str) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_total(archive, MAX_BYTES)
        tags = 0
        for part in archive.infolist():  # counted in the XML, as a million rows are slow to parse
            rows, tail = 0, b""
            for block in blocks(archive, part):
                rows, tail = rows + (tail + block).count(b"</row>"), block[-5:]
                tags += block.count(b"<") - block.count(b"</")
            check_count(rows - 1, file)
        check_ratio(archive, len(data))
        if tags > (most := TAGS + TAGS_A_BYTE * len(data)):
            raise TooLarge(f"{most:,} XML elements for a file of its size")


def _open(data: bytes, *, values: bool) -> Any:
    from openpyxl import load_workbook

    book: Any = load_workbook(io.BytesIO(data), read_only=True, data_only=values, keep_links=False)
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some programs declare them wrongly
    return book


def _choose(book: Any, file: str, columns: Columns, title: str | None, reader: _Reader) -> Any:
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if title is not None:
        for each, sheet in sheets.items():
            if each.strip().casefold() == title.strip().casefold():
                return sheet
        raise CrewError(f"{file}: {unknown('sheet', title, sheets)}")
    visible = [sheet for sheet in sheets.values() if sheet.sheet_state == "visible"]
    tops = {sheet.title: list(islice(reader.lines(sheet), HEADER_WITHIN)) for sheet in visible}
    fits = {each: columns.header(top)[0] for each, top in tops.items() if len(top) > 1}
    suitable = [each for each, fit in fits.items() if fit.used and fit.needed == len(columns.needed)]
    if len(suitable) > 1:
        raise CrewError(
            f"{file}: the sheets {', '.join(map(repr, suitable))} could hold the cases; pick one with `sheet`"
        )
    return sheets[max(fits, key=fits.__getitem__, default=visible[0].title)]


class _Reader:
    """Reads the sheets of one workbook, and raises TooLarge once they have cost more than its size warrants."""

    def __init__(self, data: bytes, *, with_formats: bool = False) -> None:
        self._with_formats = with_formats
        self._most_cells = CELLS + CELLS_A_BYTE * len(data)
        self._cells = self._characters = 0
        self._with_formulas = cache(lambda: _open(data, values=False))
        self._formulas = cache(self._find_formulas)
        self._tidy = cache(_tidy)  # many cells may share one long text

    def lines(self, sheet: Any) -> Iterator[Line]:
        """The rows that are not blank."""
        from openpyxl.cell.read_only import EMPTY_CELL

        for number, row in enumerate(self._rows(sheet), 1):
            if any(cells := ["" if cell is EMPTY_CELL else self._text(cell, sheet.title) for cell in row]):
                yield Line(number, cells)

    def _rows(self, sheet: Any) -> Iterator[Any]:
        for row in sheet.iter_rows():
            self._cells += len(row) or 1
            if self._cells > self._most_cells:
                raise TooLarge(f"{self._most_cells:,} cells for a file of its size, counting blank ones")
            yield row

    def _find_formulas(self, title: str) -> dict[str, str]:
        rows = self._rows(self._with_formulas()[title])
        cells = (cell for row in rows for cell in row if cell.data_type == "f")
        return {cell.coordinate: str(getattr(cell.value, "text", cell.value)) for cell in cells}

    def _text(self, cell: Any, title: str) -> str:
        if cell.value is None:
            # A formula that gave "" has the type of text. One that was never calculated looks like a styled blank.
            if cell.data_type == "n" and cell.coordinate in self._formulas(title):
                unsaved = NoValue("is a formula with no saved value; open the workbook in a spreadsheet and save it")
                unsaved.formula = self._formulas(title)[cell.coordinate][:LONGEST_FORMULA]
                return unsaved
            return ""
        text = self._tidy(cell.value) if isinstance(cell.value, str) and cell.data_type != "e" else _shown(cell)
        if self._with_formats and type(cell.value) in (int, float):
            text = with_format(text, cell.number_format)
        self._characters += len(text)
        if self._characters > MAX_BYTES:
            raise TooLarge(f"{MAX_BYTES // 10**6} MB of text")
        return text


def _tidy(text: str) -> str:
    return text.replace("_x000D_", "\r").replace("\r\n", "\n").strip()


def _shown(cell: Any) -> str:
    match value := cell.value:
        case str() if cell.data_type == "e":
            failed = NoValue(f"holds the error {value!r:.20}; correct the cell")
            failed.error, failed.coordinate = value[:20], cell.coordinate
            return failed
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
