"""Numbers as they stand in running text. The text is in lower case, with single spaces."""

from __future__ import annotations

import re
from collections.abc import Iterator
from decimal import Decimal

from moot.documents.numerals import CURRENCY, LONGEST, STYLES

DIGITS = r"\d+(?:[.,']\d+)*"
NUMBER = re.compile(rf"{DIGITS}|(?<![\w.])\.\d+")
GROUPED_BY_SPACES = re.compile(r"(?<!\d)(?<!\d[.,'])\d{1,3}(?: \d{3}(?!\d)){1,6}(?:[.,]\d+)?")
MINUS = re.compile(rf"(?<![\w-])-(?:{CURRENCY} ?)?$", re.IGNORECASE)
# Accountants write a negative amount in these ways, but each may be mere punctuation too.
OPENS = re.compile(rf"\((?:{CURRENCY} ?)?$", re.IGNORECASE)
CLOSES = re.compile(rf"(?: ?{CURRENCY})?\)", re.IGNORECASE)
TRAILING_MINUS = re.compile(r"-(?!\w)| ?cr\b")
DASH = re.compile(rf"(?<!\d )- (?:{CURRENCY} ?)?$", re.IGNORECASE)
LETTERS, MONEY = re.compile("[a-z]-?$"), re.compile(rf"(?:{CURRENCY}|\b(?:rs|kr))$", re.IGNORECASE)
PERCENT = re.compile(" ?%")
SCALE = re.compile(r"k\b|[ -]?(?:thousand|tausend|[mb]illi[oóa]|milh[ãõ]|miljoe|milion|trillion|lakh|crore|[万億亿])")
SHORT_SCALE, SCALE_OF_MONEY = re.compile(r" ?(?:mio|mrd|mn|bn)\b"), re.compile(r" ?[kmb]\b")
ZEROS_IN_A_GROUP = re.compile(r" 000| 0\d\d[.,]\d")  # no cell of a table begins so
GROUPED_BY_MARKS = re.compile(r"\d[.,']\d{3}[.,']\d")
IN_A_ROW = re.compile(r"[a-z],$")  # as in `Paper,2,150`
NEAR = 8  # characters before a number, in which its sign may stand


def amounts_in(text: str) -> Iterator[tuple[int, set[Decimal], bool]]:
    """Where each number begins, what it may stand for, and whether it has another reading.

    The others in the text may settle what `1,234` and `2 150` are.
    """
    spaced, in_doubt = _grouped_by_spaces(text)
    matches = sorted([*NUMBER.finditer(text), *spaced], key=re.Match.start)
    found = [(match, _readings(match[0])) for match in matches if not _is_a_code(match)]
    marks = {mark for _, readings in found if len(readings) == 1 for mark in readings}
    for match, readings in found:
        if _has_a_scale(match):
            continue
        settled = {number for mark, number in readings.items() if mark in marks}
        numbers = settled or set(readings.values())
        may_be_cells = "," in match[0] and IN_A_ROW.search(_before(match))
        is_ambiguous = len(numbers) > 1 or match.span() in in_doubt or bool(may_be_cells)
        yield match.start(), {each for number in numbers for each in _signed(number, match)}, is_ambiguous


def _grouped_by_spaces(text: str) -> tuple[list[re.Match[str]], set[tuple[int, int]]]:
    """Each such as `2 150.00` that may be one number and not two cells, and the spans of the readings in doubt."""
    matches = [match for match in GROUPED_BY_SPACES.finditer(text) if _readings(match[0])]
    sure = {match for match in matches if ZEROS_IN_A_GROUP.search(match[0]) or _is_a_price(match)}
    if GROUPED_BY_MARKS.search(text):  # the document groups its digits in another way
        matches = [match for match in matches if match in sure]
    in_doubt = set()
    for match in matches:
        if not sure:
            in_doubt.add(match.span())
        if sure or "," in match[0]:  # those who write a decimal comma often group by spaces
            in_doubt.update(part.span() for part in NUMBER.finditer(text, *match.span()))
    return matches, in_doubt


def _before(match: re.Match[str]) -> str:
    return match.string[max(0, match.start() - NEAR) : match.start()]


def _is_a_price(match: re.Match[str]) -> bool:
    """As `$1 234.50` is. With a space after it, the sign may be that of the amount before."""
    return bool(MONEY.search(_before(match))) and not match[0].replace(" ", "").isdecimal()


def _has_a_scale(match: re.Match[str]) -> bool:
    """As in `1.2 million`, `5k` and `$3m`, but not `3 m`."""
    text, end = match.string, match.end()
    if SCALE.match(text, end) or SHORT_SCALE.match(text, end):
        return True
    return bool(SCALE_OF_MONEY.match(text, end) and MONEY.search(_before(match).rstrip()))


def _is_a_code(match: re.Match[str]) -> bool:
    """As in `A4`, `INV-17` and `0042`, but not `EUR17`."""
    if not match[0].isdecimal():
        return False
    before = _before(match)
    follows_letters = LETTERS.search(before) and not MONEY.search(before)
    return bool(follows_letters) or (match[0].startswith("0") and len(match[0]) > 1)


def _readings(digits: str) -> dict[str, Decimal]:
    """What the digits mean under each decimal mark that they allow."""
    readings = {}
    for mark, style in STYLES.items():
        if len(digits) <= LONGEST and (parts := style.fullmatch(digits)):
            whole = re.sub(r"\D", "", parts["whole"])
            readings[mark] = Decimal(f"{whole}.{parts['fraction'] or ''}")
    return readings


def _signed(number: Decimal, match: re.Match[str]) -> list[Decimal]:
    text, end, before = match.string, match.end(), _before(match)
    meant = [number, number / 100] if PERCENT.match(text, end) else [number]
    if MINUS.search(before):
        return [-each for each in meant]
    if (OPENS.search(before) and CLOSES.match(text, end)) or TRAILING_MINUS.match(text, end) or DASH.search(before):
        return [*meant, *(-each for each in meant)]
    return meant
