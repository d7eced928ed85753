"""Walks JSON data."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any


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
