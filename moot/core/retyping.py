"""Gives a stored value back its Python types, which JSON does not hold. No code is imported to do so."""

from __future__ import annotations

import sys
from collections import Counter, OrderedDict
from collections.abc import Iterator
from enum import Enum
from functools import reduce
from typing import Any

from pydantic import BaseModel, PydanticUserError
from pydantic_core import from_json, to_json

from moot.core.plugins import reference_to
from moot.core.restoring import restored
from moot.core.shapes import shape_of

# None for plain JSON, a reference to a class, or for a container {"type": its name, "items": [...], "keys": [...]}.
Types = str | dict[str, Any] | None

CONTAINERS: dict[str, Any] = {
    kind.__name__: kind for kind in (Counter, OrderedDict, dict, list, tuple, set, frozenset)
}  # subclasses first


def types_of(value: Any) -> Types:
    """What `retyped` needs in order to make this value again from its JSON."""
    if _is_scalar(value):
        return None
    if not (container := _container(value)):
        return reference_to(type(value))
    is_mapping = isinstance(value, dict)
    items = [types_of(item) for item in (value.values() if is_mapping else value)]
    keys = [
        None if isinstance(key, str) and _is_scalar(key) else reference_to(type(key)) for key in value if is_mapping
    ]
    if container in ("list", "dict") and not any(items) and not any(keys):
        return None
    return {"type": container, "items": _without_repeats(items), "keys": _without_repeats([*keys])}


def retyped(data: Any, types: Types, example: Any = None) -> Any:
    """`example` itself, if that is the same value. Otherwise it is rebuilt, by validating its parts.

    Their classes are looked for in `example`, and then among those that are loaded. Raises ValueError.
    """
    data = _as_stored(data)
    if example is not None and _as_stored(example) == data:
        return example
    known = {reference_to(kind): [kind] for kind in set(_classes_in(example))}

    def rebuild(data: Any, types: Types) -> Any:
        if types is None:
            return data
        if isinstance(types, str):
            if types not in known:
                known[types] = _loaded_classes(types)
            return _validated(data, types, known[types])
        container = CONTAINERS[types["type"]]
        if not isinstance(data, dict if issubclass(container, dict) else list):
            raise ValueError(f"expected a {types['type']}")
        if isinstance(data, list):
            return container(each(data, types["items"]))
        keys, items = each(list(data), types["keys"]), each(list(data.values()), types["items"])
        return container(dict(zip(keys, items, strict=True)))

    def each(items: list[Any], types: list[Types]) -> list[Any]:
        return [rebuild(item, types[min(n, len(types) - 1)] if types else None) for n, item in enumerate(items)]

    return rebuild(data, types)


def _as_stored(value: Any) -> Any:
    return from_json(to_json(value, inf_nan_mode="null", fallback=repr))


def _is_scalar(value: Any) -> bool:
    return isinstance(value, str | int | float | None) and not isinstance(value, Enum)


def _container(value: Any) -> str | None:
    if hasattr(value, "_fields"):  # a named tuple, which is validated as a whole
        return None
    return next((name for name, kind in CONTAINERS.items() if isinstance(value, kind)), None)


def _without_repeats(types: list[Types]) -> list[Types]:
    """The last one stands for all that follow it."""
    while len(types) > 1 and types[-1] == types[-2]:
        types.pop()
    return types


def _validated(data: Any, reference: str, classes: list[type]) -> Any:
    problem = f"its class, {reference.rpartition(':')[2]}, is not loaded"
    for kind in classes:
        try:
            return restored(shape_of(kind), data)
        except ValueError as error:
            problem = str(error)
        except PydanticUserError:  # such as a generator, which was stored as a list
            return data
    raise ValueError(problem)


def _classes_in(value: Any) -> Iterator[type]:
    if _container(value):
        for part in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _classes_in(part)
    elif not _is_scalar(value):
        yield type(value)


def _loaded_classes(reference: str) -> list[type]:
    """Those that a reference may mean, likeliest first."""
    source, _, name = reference.rpartition(":")
    modules = [each for each in list(sys.modules.values()) if getattr(each, "__dict__", {}).get("__file__") == source]
    for module in [sys.modules.get(source), *reversed(modules), sys.modules["__main__"]]:
        if isinstance(found := reduce(lambda owner, part: getattr(owner, part, None), name.split("."), module), type):
            return [found]
    # A model that is made in a function has no address.
    return [model for model in _subclasses(BaseModel) if model.__qualname__ == name][::-1]


def _subclasses(kind: type[BaseModel]) -> Iterator[type]:
    for subclass in kind.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)
