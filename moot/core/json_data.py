"""Small helpers for JSON data and its schemas."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from pydantic_core import to_json

Schema = dict[str, Any]


def as_json(value: Any) -> str:
    """A value as JSON. Unlike `as_text`, it puts text in quotes."""
    return to_json(value, fallback=str).decode()


def non_null(options: Iterable[Any]) -> list[Any]:
    """The options of an `anyOf`, without the one for null."""
    return [option for option in options if option != {"type": "null"}]


def leaves_of(data: Any, *, keys: bool = False) -> Iterator[Any]:
    """Each value that is no mapping or list, in order. With `keys`, each key comes before what it holds."""
    if isinstance(data, dict):
        for key, part in data.items():
            if keys:
                yield key
            yield from leaves_of(part, keys=keys)
    elif isinstance(data, list):
        for part in data:
            yield from leaves_of(part, keys=keys)
    else:
        yield data


def texts_in(data: Any, *, keys: bool = False) -> Iterator[str]:
    """Those of `leaves_of` that are text."""
    return (leaf for leaf in leaves_of(data, keys=keys) if isinstance(leaf, str))
