"""Dates as documents write them. The text is in lower case, with single spaces."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date

# In English, German, French, Spanish, Italian, Dutch and Portuguese. The start of a name stands for it too.
MONTHS = (
    "january januar jänner janvier enero gennaio januari janeiro",
    "february februar février febrero febbraio februari fevereiro",
    "march märz mrz mars marzo maart mrt março",
    "april avril abril aprile",
    "may mai mayo maggio mei maio",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august août agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre diciembre dicembre dezembro",
)
MONTH_NUMBERS = {
    name[:length]: number
    for number, names in enumerate(MONTHS, 1)
    for name in names.split()
    for length in range(3, len(name) + 1)
    if name[:length] != "jui"
}
DAY, NAME = r"(?P<day>\d\d?)(?:st|nd|rd|th|er|\.)?", r"(?P<month>[^\W\d]{3,10})\.?"
LAST_DAY, YEAR = r"(?P<last_day>\d\d?)(?:st|nd|rd|th|\.)?", r"(?P<year>\d{4})(?!\d)"
COMPACT = re.compile(r"(?<![\w.,-])(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)(?![.,]?\d)")
FORMS = [
    re.compile(rf"(?<!\d)(?<!\d[.,]){form}(?![.,]?\d)")
    for form in (
        r"(?P<year>\d{4})[-/.年](?P<month>\d\d?)[-/.月](?P<day>\d\d?)",
        r"(?P<day>\d\d?)(?P<gap>[-/.]) ?(?P<month>\d\d?)(?P=gap) ?(?P<year>\d{4}|\d\d)",
        rf"{DAY}(?: of | de |[- /])?{NAME}(?:(?: de |,? |[-/])?(?P<year>\d{{4}})|[-/](?P<short_year>\d\d))",
        rf"\b{NAME} {DAY},? (?P<year>\d{{4}})",
        # The first day of a range, which has its year from the last, and then the last of `april 3 - 7, 2026`.
        rf"(?<![\w-]){DAY}(?=(?:-| to | bis ){LAST_DAY} {NAME},? {YEAR})",
        rf"(?<![\w-])(?P<day>\d\d?)\.(?= ?- ?(?P<last_day>\d\d?)\.(?P<month>\d\d?)\.{YEAR})",
        rf"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?= ?- ?(?P<last_day>\d\d?)\.(?P<last_month>\d\d?)\.{YEAR})",
        rf"\b{NAME} {DAY}(?= ?- ?{LAST_DAY},? {YEAR})",
        rf"\b{NAME} \d\d?(?:st|nd|rd|th)? ?- ?{DAY},? {YEAR}",
    )
]


def dates_in(text: str) -> Iterator[tuple[re.Match[str], set[date]]]:
    """Each date, with the one or two days that it may mean. The others in the text may settle what `03/04/2026` is."""
    found = [(match, readings) for form in FORMS for match in form.finditer(text) if (readings := _readings(match))]
    orders = {order for _, readings in found if len(readings) == 1 for order in readings} - {"sure"}
    for match, readings in sorted(found, key=lambda each: each[0].start()):
        settled = {day for order, day in readings.items() if order in orders}
        yield match, settled or set(readings.values())


def compact_dates_in(text: str) -> Iterator[tuple[int, set[date]]]:
    """Where each such as `20260516` begins, and its day. It may as well be the number of an order."""
    for match in COMPACT.finditer(text):
        yield match.start(), set(_readings(match).values())


def _readings(match: re.Match[str]) -> dict[str, date]:
    parts = match.groupdict()
    year, day = int(parts["year"] or parts["short_year"]), int(parts["day"])
    if year < 100:
        year += 2000 if year < 69 else 1900
    month = int(parts["month"]) if parts["month"].isdecimal() else MONTH_NUMBERS.get(parts["month"], 0)
    if parts.get("last_day") and (month, day) >= (int(parts.get("last_month") or month), int(parts["last_day"])):
        return {}  # it is no range, or one that began the year before
    orders = {"sure": (month, day)}
    if parts.get("gap") in ("-", "/"):  # with dots, the day comes first
        orders = {"day first": (month, day), "month first": (day, month)}
    readings = {}
    for order, (month, day) in orders.items():
        with suppress(ValueError):
            readings[order] = date(year, month, day)
    return readings
