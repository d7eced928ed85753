"""Paths into a crew, such as `agents.writer.model` or `protocol.steps.draft.task`, and the values that they lead to."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from moot.core.errors import CrewError, unknown
from moot.spec.tools import Code
from moot.spec.types import Declared


class WrongPath(CrewError):
    """A path leads nowhere in a crew."""


def keys_in(path: str) -> list[str]:
    """The keys of a path. `steps[0]` is the same as `steps.0`."""
    return [key.strip() for key in re.sub(r"\[([^\[\]]*)\]", r".\1", path).split(".")]


def parts_of(value: Any) -> dict[Any, Any]:
    """What a value holds: by the keys of a crew file, or by index."""
    if isinstance(value, Declared):
        return parts_of(value.source)
    if isinstance(value, BaseModel):
        return {field.alias or name: getattr(value, name) for name, field in type(value).model_fields.items()}
    if isinstance(value, Mapping):
        return {key.reference if isinstance(key, Code) else key: part for key, part in value.items()}
    return dict(enumerate(value)) if isinstance(value, list | tuple) else {}


def keys_of(value: Any) -> dict[str, Any]:
    """The key or index of each part, by what a path calls it. A step goes by its name."""
    parts = parts_of(value)
    if isinstance(value, list | tuple):
        names = [parts_of(item).get("name") for item in value]
        if all(isinstance(name, str) and "." not in name for name in names) and len(set(names)) == len(names):
            return dict(zip(map(str, names), parts, strict=True))
    return {str(key): key for key in parts}


def key_for(value: Any, word: str) -> Any:
    """The key or index that one word of a path means. Raises WrongPath."""
    keys = keys_of(value)
    if word in keys:
        return keys[word]
    if not isinstance(value, list | tuple):
        raise WrongPath(unknown("key", word, keys))
    if re.fullmatch(r"[0-9]{1,9}", word) and int(word) < len(value):
        return int(word)
    raise WrongPath(unknown("item", word, keys))


def walk(value: Any, at: str = "") -> Iterator[tuple[str, Any]]:
    """Each value within this one, however deep, with its path."""
    parts = parts_of(value)
    for word, key in keys_of(value).items():
        yield at + word, parts[key]
        yield from walk(parts[key], f"{at}{word}.")
