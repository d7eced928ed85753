"""Rows as a CSV or XLSX file, in which no text can become a formula."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

from moot.views.text import clean

Cell = str | int | float | bool | None

NEGATIVE = re.compile(r"-[0-9]+(\.[0-9]+)?")
SIGN = r"""[\s"\u200b-\u200f\u2060\ufeff]*+[-=+@－＝＋＠﹣﹦﹢﹫−]"""
# A spreadsheet that splits on semicolons or tabs ignores our quotes, so a cell may begin after those or a line break.
FORMULA = re.compile(rf"^(?=\t)|(?:^|(?<=[;\t\n]))(?={SIGN})")
MOST_DIGITS = 15  # a spreadsheet rounds a longer number
FRAGILE_DIGITS = re.compile(rf"0[0-9]+|-?[0-9]{{{MOST_DIGITS + 1},}}")
LONGEST_CELL, MOST_COLUMNS = 32_767, 16_384  # Excel's limits. It counts a cell's length in UTF-16
CUT = "… [cut]"
XML_ESCAPE = re.compile(r"_(?=x[0-9A-Fa-f]{4}_)")  # a workbook's reader takes _x0041_ for an A
NOT_IN_XML = {0xFFFE: r"\ufffe", 0xFFFF: r"\uffff"}
NARROWEST, WIDEST = 10, 60  # characters


def as_csv(rows: Iterable[Sequence[Cell]]) -> bytes:
    """A CSV file, whose header is the first row. Excel needs the byte order mark to read UTF-8."""
    out = io.StringIO()
    csv.writer(out).writerows(map(_for_csv, row) for row in rows)
    return out.getvalue().encode("utf-8-sig")


def as_xlsx(rows: Sequence[Sequence[Cell]]) -> bytes:
    """A workbook, whose header is the first row. Cells have types, so no text needs a mark. Raises ValueError."""
    from openpyxl import Workbook
    from openpyxl.utils import get_column_letter

    if len(rows[0]) > MOST_COLUMNS:
        raise ValueError(f"its {len(rows[0]):,} columns are over a workbook's limit of {MOST_COLUMNS:,}")
    book = Workbook(write_only=True)
    sheet = book.create_sheet("Results")
    sheet.freeze_panes = "A2"
    for number, column in enumerate(zip(*rows[:100], strict=True), 1):
        longest = max(len(str(value)) for value in column)
        sheet.column_dimensions[get_column_letter(number)].width = min(max(longest + 2, NARROWEST), WIDEST)
    for row in rows:
        sheet.append([_for_xlsx(value, sheet) for value in row])
    out = io.BytesIO()
    book.save(out)
    return out.getvalue()


def is_cut_in_xlsx(value: Cell) -> bool:
    """Whether it is too long for a workbook's cell."""
    return isinstance(value, str) and len(_xml_text(value).encode("utf-16-le")) > 2 * LONGEST_CELL


def is_misread_in_csv(value: Cell) -> bool:
    """Whether a spreadsheet would drop digits of it on opening a CSV file, which cannot say that a cell is text."""
    return isinstance(value, str | int) and bool(FRAGILE_DIGITS.fullmatch(str(value)))


def _for_csv(value: Cell) -> Cell:
    if isinstance(value, str):
        return value if NEGATIVE.fullmatch(value) else FORMULA.sub("'", clean(value))
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return f"{Decimal(repr(value)):f}".removesuffix(".0")  # never 1e-05
    return value


def _for_xlsx(value: Cell, sheet: Any) -> Any:
    from openpyxl.cell import WriteOnlyCell

    if isinstance(value, int) and abs(value) >= 10**MOST_DIGITS:
        value = str(value)
    if not isinstance(value, str):
        return value
    text = _xml_text(value)
    if is_cut_in_xlsx(value):
        text = text.encode("utf-16-le")[: 2 * (LONGEST_CELL - len(CUT))].decode("utf-16-le", "ignore") + CUT
    cell = WriteOnlyCell(sheet, text)
    cell.data_type = "s"  # openpyxl takes =A1 for a formula, and #N/A for an error
    cell.number_format = "@"  # so that it is still text after someone edits it
    return cell


def _xml_text(text: str) -> str:
    return XML_ESCAPE.sub("_x005F_", clean(text).translate(NOT_IN_XML))
