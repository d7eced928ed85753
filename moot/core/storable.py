"""What may go into a journal: only values that can be read back from it."""

from __future__ import annotations

from typing import Any

from pydantic_core import from_json, to_json

MAX_DEPTH = 100  # the JSON parser stops at 200, and a value is wrapped in a few more levels when it is stored
LONGEST_NUMBER = 4000  # digits; the parser stops at 4,300
TOO_DEEP = f"it is nested past the limit of {MAX_DEPTH} levels; flatten it"


def check_storable(value: Any) -> None:
    """Raise ValueError, with the cause and a remedy, if a value could not be read back from a journal."""
    if isinstance(value, str) and value.isascii():
        return
    try:
        data = to_json(value)
        if len(data) < LONGEST_NUMBER and data.count(b"[") + data.count(b"{") <= MAX_DEPTH:
            return
        parsed = from_json(data)
    except (ValueError, RecursionError) as error:
        if _is_too_deep(value):
            raise ValueError(TOO_DEEP) from None
        raise ValueError(f"it cannot be kept as JSON ({error}); give plain data") from None
    if _is_too_deep(parsed):
        raise ValueError(TOO_DEEP)


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = {id(each): each for each in level if isinstance(each, dict | list | tuple)}.values()
        if not containers:
            return False
        level = [part for each in containers for part in (each.values() if isinstance(each, dict) else each)]
    return True
