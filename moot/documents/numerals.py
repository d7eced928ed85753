"""Numbers as people write them, in plain form."""

from __future__ import annotations

import re
from collections.abc import Collection
from decimal import Decimal

from moot.core.errors import CrewError
from moot.documents.tables import Row

LONGEST = 100  # characters
CURRENCY = r"(?:[A-Z]{0,2}[$¢-¥\u20a0-\u20c0]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD)"
FORMATTED = re.compile(
    rf"(?P<before>(?:[-+( ]|{CURRENCY})*)(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?)(?P<power>[eE][-+]?\d\d?)?"
    rf"(?P<after>(?:[-)% ]|{CURRENCY})*)(?P<unit>(?:[^\W\d]|°)\D*)?"
)
SIGNS = {"": "", "+": "", "-": "-", "()": "-"}
LOOKALIKES = str.maketrans("\u2212\u2013\u2019\u00a0\u2009\u202f", "--'   ")
# For each decimal mark: no groups, groups of three, or the Indian groups of two.
STYLES = {
    mark: re.compile(
        rf"(?P<whole>\d*|[1-9]\d{{0,2}}(?P<gap>[{group}' ])\d{{3}}(?:(?P=gap)\d{{3}})*{indian})"
        rf"(?:[{mark}](?P<fraction>\d+))?"
    )
    for mark, group, indian in [(".", ",", r"|[1-9]\d?(?:,\d\d)+,\d{3}"), (",", ".", "")]
}
SHEET_ERROR = re.compile(r"#(?:DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!|#+)|Err:\d+")
# A spreadsheet turns a typed 1/2 or 1.2 into one of these.
DATE = re.compile(r"\d{4}-\d\d-\d\d.*|\d+/\d+/\d+|\d\d?-[A-Z][a-z]{2}(?:-\d+)?|[A-Z][a-z]{2}-\d\d")


def make_plain(rows: list[Row], numeric: Collection[str], *, any_locale: bool) -> None:
    """Rewrites the cells that are a number. With `any_locale`, only its column can say what `1,234` is."""
    for name in numeric:
        found = [(row, readings) for row in rows if (readings := _readings(row, name))]
        marks = {mark for _, readings in found if len(readings) == 1 for mark in readings}
        if not any_locale:
            marks.add(".")
        for row, readings in found:
            meant = set(readings.values())
            if len(meant) > 1:
                meant = {plain for mark, plain in readings.items() if mark in marks}
            if len(meant) != 1:
                whole, decimal = sorted(readings.values(), key=len)
                unmistakable = re.sub(r"(\.\d+)", r"\g<1>0", decimal, count=1)
                raise CrewError(
                    f"{row.place}: {name!r} is {row.cells[name]!r}, which could be {whole} or {decimal}, "
                    f"and the rest of the column does not settle it; write {whole} or {unmistakable}"
                )
            row.cells[name] = meant.pop()


def _readings(row: Row, name: str) -> dict[str, str]:
    """What a cell means under each decimal mark that it allows."""
    cell = row.cells.get(name)
    if isinstance(cell, float) and "e" in repr(cell):
        return dict.fromkeys(STYLES, f"{Decimal(repr(cell)):f}")
    if not isinstance(cell, str) or len(cell) > LONGEST:
        return {}
    if SHEET_ERROR.fullmatch(cell):
        raise CrewError(f"{row.place}: {name!r} holds the error {cell!r}; correct the cell")
    if DATE.fullmatch(cell):
        raise CrewError(f"{row.place}: {name!r} holds the date {cell!r}; format the cell as text, and type the number")
    if not (formatted := FORMATTED.fullmatch(cell.strip().translate(LOOKALIKES))):
        return {}
    signs = re.sub(r"[^-+()]", "", formatted["before"] + formatted["after"])
    if signs not in SIGNS:
        return {}
    readings = {}
    for mark, style in STYLES.items():
        if parts := style.fullmatch(formatted["digits"]):
            whole = re.sub(r"\D", "", parts["whole"])
            number = Decimal(f"{whole}.{parts['fraction'] or ''}{formatted['power'] or ''}")
            readings[mark] = f"{SIGNS[signs]}{number:f} {formatted['unit'] or ''}".strip()
    if not readings:
        raise CrewError(f"{row.place}: {name!r} is {cell!r}, which is not one number; write it plainly, as 1234.5")
    return readings
