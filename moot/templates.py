"""`{name}` and `{name.field}` in text. Any other braces stay as typed."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

from moot.messages import as_text

# `\w` leaves out the vowel signs and joiners that Hindi, Thai, Persian and others are written with.
MARKS = "".join(mark for mark in map(chr, range(0x300, 0x1E00)) if unicodedata.category(mark)[0] == "M")
LETTER = rf"[\w{MARKS}\u200c\u200d-]"
NAME = rf"[^\W\d]{LETTER}*"
PATH = rf"{NAME}(?:\.{LETTER}+)*"
PLACEHOLDER = re.compile(rf"\{{(\{{{PATH}\}})\}}|\{{({PATH})\}}")


def placeholders(template: str) -> list[str]:
    return [match[2] for match in PLACEHOLDER.finditer(template) if match[2]]


def fill(template: str, values: Mapping[str, Any]) -> str:
    """Substitute in one pass, so that a value is never expanded again."""
    return PLACEHOLDER.sub(lambda match: match[1] or as_text(dig(values, match[2].split("."))), template)


def fill_value(template: Any, values: Mapping[str, Any]) -> Any:
    """As `fill`, except that a lone placeholder yields its value, whatever the type."""
    if not isinstance(template, str):
        return template
    match = PLACEHOLDER.fullmatch(template)
    return dig(values, match[2].split(".")) if match and match[2] else fill(template, values)


def dig(value: Any, fields: Iterable[str]) -> Any:
    """Follow field names through JSON data. What is not there is None."""
    for field in fields:
        if isinstance(value, list) and field.isdecimal():
            value = value[int(field)] if int(field) < len(value) else None
        elif isinstance(value, list):
            value = [dig(item, [field]) for item in value]
        else:
            value = value.get(field) if isinstance(value, Mapping) else None
    return value
