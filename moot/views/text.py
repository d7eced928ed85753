"""Words for a reader, with or without colour. Text from outside passes through `clean` on its way to one."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from textwrap import indent
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from moot.core.messages import Usage

# Control characters but tab and newline, and the marks that reorder or break a line.
CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# Python calls these printable, but they draw nothing: fillers, variation selectors and the like.
BLANKS = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\ufffc\U0001d159\U000e0100-\U000e01ef]"
)
DEEPEST_FIELD = 4
BULLET = "• "


class Rows(list[tuple[str, str]]):
    """Labels and clean text, to be shown as they are."""


def clean(text: str) -> str:
    """Spell out whatever a terminal would obey."""
    return CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def visible(text: str) -> str:
    """As `clean`, and also spell out whatever a reader could not see."""

    def spelt(match: re.Match[str]) -> str:
        return match[0] if match[0].isprintable() and not BLANKS.match(match[0]) else json.dumps(match[0])[1:-1]

    return re.sub(r"[^\n -~]", spelt, text)


def exact(value: Any) -> str:
    """A value as JSON in which every character can be seen."""
    return visible(json.dumps(value, ensure_ascii=False))


def as_json(value: Any, indent: int | None = None) -> str:
    """JSON in which whatever a terminal would obey is escaped."""
    return CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(value, ensure_ascii=False, indent=indent))


def one_line(value: Any, limit: int = 100) -> str:
    """Text or data on one line, cut to `limit` characters. It is not yet clean."""
    text = value if isinstance(value, str) else as_json(value)
    line = " ".join(text[: 2 * limit].split())
    is_whole = len(line) <= limit and len(text) <= 2 * limit
    return line if is_whole else line[: limit - 1] + "…"


def fields(value: Any, label: str = "", depth: int = 0) -> Iterator[tuple[str, str]]:
    """JSON data as rows of a label, indented by its depth, and clean text."""
    if isinstance(value, Rows):
        yield from value
    elif isinstance(value, list) and value and not any(isinstance(item, dict | list) for item in value):
        for index, item in enumerate(value):
            yield "" if index else label, BULLET + _scalar(item)
    elif isinstance(value, dict | list) and value and depth < DEEPEST_FIELD:
        if label:
            yield label, ""
        parts = value.items() if isinstance(value, dict) else enumerate(value, 1)
        for key, part in parts:
            yield from fields(part, "  " * depth + clean(" ".join(str(key).split()) or '""'), depth + 1)
    else:
        yield label, _scalar(value)


def field_lines(value: Any) -> Iterator[str]:
    """Each row of `fields`, as plain text."""
    for label, text in fields(value):
        first, _, rest = text.partition("\n")
        gap = "\n  " if label and first.startswith(BULLET) else " "
        colon = "" if label.endswith(".") else ":"
        unlabelled = "  " if isinstance(value, dict | Rows) else ""
        lead = f"{label}{colon}{gap}" if label else unlabelled
        margin = " " * (2 + len(label) - len(label.lstrip())) if lead else ""
        yield f"{lead}{first}\n{indent(rest, margin)}".rstrip()


def _scalar(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if value in (None, [], {}):
        return "none"
    return clean(value) if isinstance(value, str) else as_json(value)


def count(number: int, noun: str, plural: str = "") -> str:
    """A number with its noun: `1 call`, `2,000 calls`."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def rounded(amount: float) -> str:
    """To three significant digits, and never with an exponent."""
    return f"{Decimal(f'{amount:.3g}'):,f}"


def cost(usd: float | None) -> str:
    """Dollars, to as many places as a small sum needs."""
    if usd is None:
        return "unknown"
    if usd >= 1 or not usd:
        return f"${usd:,.2f}"
    return f"${usd:.4f}" if usd >= 0.0001 else "<$0.0001"


def spending(usage: Usage) -> str:
    """Calls, tokens and cost, on one line."""
    if not usage.tokens:  # nothing has been reported, so there is no cost to give
        return count(usage.calls, "call")
    price = cost(usage.usd) if usage.usd is not None else "cost unknown"
    return f"{count(usage.calls, 'call')} · {count(usage.tokens, 'token')} · {price}"
