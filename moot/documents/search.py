"""Finds words, a number or a date in a document's text, however the document writes it, and says on which page."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple

from moot.core.messages import as_text, plain
from moot.documents.amounts import amounts_in
from moot.documents.dates import compact_dates_in, dates_in
from moot.documents.document import Section, sections_in
from moot.documents.folding import BROKEN, WIDE, folded, folded_for_numbers, folded_loosely
from moot.documents.footers import without_footers

ELLIPSIS = re.compile(r"\[?\.\.\.\]?")
LONGEST_GAP = 300  # characters that an ellipsis may stand for
CODE = re.compile(r"(?=\D*\d)\S+")  # one word with a digit in it
IBAN = re.compile(r"[a-z]{2}[0-9]{2}[a-z0-9]{11,30}")
# As JSON holds a date and a Decimal. A whole number in a text may be a code, whose zeros count.
ISO_DATE, DECIMAL = re.compile(r"\d{4}-\d\d-\d\d"), re.compile(r"-?\d+\.\d+")


class Match(NamedTuple):
    """Where a value stands. It `is_ambiguous` if what stands there could also mean another."""

    page: int | str | None
    is_ambiguous: bool = False


class _Joined:
    """The pages of a document, folded in one way, as one text."""

    def __init__(self, sections: Iterable[Section], fold: Callable[[str], str]) -> None:
        self._pages: list[int | str | None] = []
        self._starts: list[int] = []
        pieces, length = [""], 0
        for section in sections:
            if words := fold(section.text):
                gap = "" if WIDE.search(pieces[-1][-1:] + words[0]) else " "
                self._pages.append(section.page)
                self._starts.append(length)
                pieces.append(gap + words)
                length += len(pieces[-1])
        self.text = "".join(pieces)

    def at(self, position: int, is_ambiguous: bool = False) -> Match:
        return Match(self._pages[bisect_right(self._starts, position) - 1], is_ambiguous)

    def find(self, words: str, pattern_of: Callable[[str], str] = re.escape) -> Match | None:
        """Find words that are folded as the text is."""
        pieces = [piece.strip(" .,;:!?。、") for piece in ELLIPSIS.split(words)]
        if not (pieces := list(filter(None, pieces))):
            return None
        # Whole words, so that "legal" is not found in "illegal", nor "5" in "50" or "2.5".
        start = r"(?<![a-z\d])(?<!\d[.,])" if pieces[0][0].isdecimal() else r"(?<![a-z\d])"
        end = r"(?![a-z\d]|[.,]\d)"
        if CODE.fullmatch(words):  # nor "INV-2041" in "INV-2041-B"
            start, end = rf"{start}(?<![a-z\d]-)(?<!\d/)", rf"{end}(?!-[a-z\d]|/\d)"
        rest = "".join(f"(?>.{{0,{LONGEST_GAP}}}?{pattern_of(piece)})" for piece in pieces[1:])
        found = re.search(f"{start}{pattern_of(pieces[0])}{rest}{end}", self.text)
        # What an ellipsis leaves out may be a "not".
        return self.at(found.start(), bool(rest) and found[0] not in words) if found else None


class SearchableText:
    """A document's text, without its marks and notes, made ready for many searches."""

    def __init__(self, text: str) -> None:
        self._sections = sections_in(text)

    def find(self, value: Any) -> Match | None:
        """The first place where a value stands, if any."""
        if isinstance(value, datetime) and value.time() == time():
            value = value.date()
        if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
            return self._numbers.get(Decimal(str(value)))
        words = as_text(plain(value))
        if ISO_DATE.fullmatch(words):
            with suppress(ValueError):
                return self._dates.get(date.fromisoformat(words))
        as_written = self._find_words(words)
        return as_written or (self._numbers.get(Decimal(words)) if DECIMAL.fullmatch(words) else None)

    def _find_words(self, words: str) -> Match | None:
        """Whatever their case, spacing and style of quote marks."""
        if _is_iban(unspaced := folded(words).replace(" ", "")):
            return self._words.find(unspaced, " ?".join)
        return self._words.find(folded(words)) or self._running_words.find(folded_loosely(words), _across_lines)

    @cached_property
    def _words(self) -> _Joined:
        return _Joined(self._sections, folded)

    @cached_property
    def _running_words(self) -> _Joined:
        return _Joined(without_footers(self._sections), folded_loosely)

    @cached_property
    def _figures(self) -> _Joined:
        return _Joined(self._sections, folded_for_numbers)

    @cached_property
    def _written_dates(self) -> list[tuple[re.Match[str], set[date]]]:
        return list(dates_in(self._figures.text))

    @cached_property
    def _dates(self) -> dict[date, Match]:
        found = [(match.start(), days, len(days) > 1) for match, days in self._written_dates]
        found += [(start, days, True) for start, days in compact_dates_in(self._figures.text)]
        return self._first_places(found)

    @cached_property
    def _numbers(self) -> dict[Decimal, Match]:
        text, pieces, end = self._figures.text, [], 0
        for match, _ in self._written_dates:  # whose parts are no amounts
            start = max(end, match.start())
            pieces += [text[end:start], "#" * (match.end() - start)]
            end = max(end, match.end())
        return self._first_places(list(amounts_in("".join([*pieces, text[end:]]))))

    def _first_places(self, found: list[tuple[int, set[Any], bool]]) -> dict[Any, Match]:
        """For each value, the first place that is not ambiguous, or else the first."""
        places: dict[Any, Match] = {}
        for start, values, is_ambiguous in sorted(found, key=lambda each: each[2]):
            for value in values:
                places.setdefault(value, self._figures.at(start, is_ambiguous))
        return places


def _across_lines(words: str) -> str:
    """A pattern for words that a hyphen at a line's end may break anywhere."""
    hyphen = f"(?:-|{BROKEN})"
    parts = re.split(f"(?<=[^ ])(?:- ?|{BROKEN})(?=[^\\W\\d])", words)
    return hyphen.join(f"{BROKEN}?".join(map(re.escape, part)) for part in parts)


def _is_iban(letters: str) -> bool:
    """By its check digits, so that the start of one is not taken for the whole."""
    if not IBAN.fullmatch(letters):
        return False
    return int("".join(str(int(letter, 36)) for letter in letters[4:] + letters[:4])) % 97 == 1
