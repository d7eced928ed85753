"""What a cell's number format adds to its meaning: a currency, a unit, or the letters and zeros of a code."""

from __future__ import annotations

import re
from functools import lru_cache

TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|General|.')
PLACEHOLDERS = ("0", "#", "?", "General")
LONGEST = 255  # characters, as in Excel


def with_format(digits: str, style: str) -> str:
    """A plain number with the words that its format puts round it. It is never rounded."""
    before, zeros, after = _parts(style[:LONGEST])
    sign = "-" if digits.startswith("-") else ""
    digits = digits.removeprefix("-")
    return f"{sign}{before}{digits.zfill(zeros) if digits.isdecimal() else digits}{after}"


@lru_cache(maxsize=256)
def _parts(style: str) -> tuple[str, int, str]:
    """What stands before the digits, the fewest that are shown, and what stands after them."""
    tokens = TOKEN.findall(style)
    tokens = tokens[: tokens.index(";")] if ";" in tokens else tokens  # the part for numbers above zero
    places = [number for number, token in enumerate(tokens) if token in PLACEHOLDERS]
    if not places or any(token.startswith(("[<", "[>", "[=")) for token in tokens):
        return "", 0, ""
    before, digits, after = tokens[: places[0]], tokens[places[0] : places[-1] + 1], tokens[places[-1] + 1 :]
    if after[:1] == [","]:  # it is shown in thousands, and the `k` after it would be wrong for the whole number
        after = []
    zeros = len(digits) if set(digits) == {"0"} else 0
    return "".join(map(_shown, before)).lstrip(), zeros, "".join(map(_shown, after)).rstrip()


def _shown(token: str) -> str:
    if token.startswith("[$"):  # a currency and its locale, as in [$€-407]
        return token[2:-1].partition("-")[0]
    if token.startswith(('"', "\\")):
        return token[1:].removesuffix('"')
    return "" if token[0] in "[_*%.," else token
