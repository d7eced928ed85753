"""Numbers as people write them, in plain form."""

from __future__ import annotations

import re
from collections.abc import Collection
from decimal import Decimal

from moot.errors import CrewError
from moot.evals.tables import Row

LONGEST = 100  # characters
CURRENCY = r"(?:[A-Z]{0,2}[$¢-¥\u20a0-\u20c0]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD)"
DRESSED = re.compile(
    rf"(?P<before>(?:[-+( ]|{CURRENCY})*)(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?)(?P<power>[eE][-+]?\d\d?)?"
    rf"(?P<after>(?:[-)% ]|{CURRENCY})*)"
)
IS_NEGATIVE = {"": False, "+": False, "-": True, "()": True}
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


class Exact(str):
    """A number that was stored as one, so that its point is a decimal point whatever is typed around it."""


def make_plain(rows: list[Row], numeric: Collection[str], *, any_locale: bool) -> None:
    """Rewrites the cells that are wholly a number. With `any_locale`, only its column can say what `1,234` is."""
    for name in numeric:
        found = [(row, readings) for row in rows if (readings := _readings(row, name))]
        marks = {mark for _, readings in found if len(readings) == 1 for mark in readings} - {""}
        if not marks and not any_locale:
            marks = {"."}
        for row, readings in found:
            meant = [plain for mark, plain in readings.items() if len(readings) == 1 or mark in marks]
            if len(meant) != 1:
                small, large = sorted(readings.values(), key=lambda plain: abs(Decimal(plain)))
                raise CrewError(
                    f"{row.place}: {name!r} is {row.cells[name]!r}, which could be {large} or {small}, "
                    f"and the rest of the column does not say which; write {large} or {small}0"
                )
            row.cells[name] = meant[0]


def _readings(row: Row, name: str) -> dict[str, str]:
    """What a cell means under each decimal mark that it allows, or under "" if the mark makes no difference."""
    cell = row.cells.get(name)
    if isinstance(cell, float) and "e" in repr(cell):
        return {"": f"{Decimal(repr(cell)):f}"}
    if isinstance(cell, Exact):
        return {"": cell.removesuffix("%")}
    if not isinstance(cell, str) or len(cell) > LONGEST:
        return {}
    if SHEET_ERROR.fullmatch(cell):
        raise CrewError(f"{row.place}: {name!r} holds the error {cell!r}; correct the cell")
    if not (dressed := DRESSED.fullmatch(cell.strip().translate(LOOKALIKES))):
        return {}
    signs = re.sub(r"[^-+()]", "", dressed["before"] + dressed["after"])
    if signs not in IS_NEGATIVE:
        return {}
    readings = {}
    for mark, style in STYLES.items():
        if parts := style.fullmatch(dressed["digits"]):
            whole = re.sub(r"\D", "", parts["whole"])
            number = Decimal(f"{whole}.{parts['fraction'] or ''}{dressed['power'] or ''}")
            readings[mark] = f"{'-' * IS_NEGATIVE[signs]}{number:f}"
    return {"": readings["."]} if len(readings) == 2 and readings["."] == readings[","] else readings
