"""Data as a model reads it best: a line for each field or item, and text with none of JSON's quotes and escapes."""

from __future__ import annotations

from typing import Any

from pydantic_core import from_json, to_json

from moot.core.labels import defuse
from moot.core.messages import as_text

INDENT = "  "


def readable(value: Any) -> str:
    """A value as lines of `name: text` and `- item`. What a field holds is indented, so cannot pass for another."""
    if value is None or isinstance(value, str):
        return as_text(value)
    return "\n".join(_lines(from_json(as_text(value))))


def _lines(data: Any) -> list[str]:
    if isinstance(data, str) and data.strip():
        return defuse(data).splitlines()  # now, since a marker that indenting has spread out would not be found
    if isinstance(data, dict) and data:
        return [line for name, value in data.items() for line in _field(name, value)]
    if isinstance(data, list) and data:
        return [line for item in data for line in _item(item)]
    return [to_json(data).decode()]


def _field(name: str, value: Any) -> list[str]:
    label, lines = name if name.isprintable() else to_json(name).decode(), _lines(value)
    has_parts = isinstance(value, dict | list) and bool(value)
    if has_parts or len(lines) > 1:
        return [f"{label}:", *_indented(lines)]
    return [f"{label}: {lines[0]}"]


def _item(item: Any) -> list[str]:
    first, *rest = _lines(item)
    return [f"- {first}", *_indented(rest)]


def _indented(lines: list[str]) -> list[str]:
    return [INDENT + line if line else "" for line in lines]
