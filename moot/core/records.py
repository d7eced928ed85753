"""Immutable data, and quick ways to make it for the code that runs on every call."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, ParamSpec, TypeVar, cast

from pydantic import VERSION, BaseModel, ConfigDict

# pydantic 2.12, which CrewAI pins, cannot serialise a model that has not been built yet.
DEFER_BUILD = not VERSION.startswith("2.12.")


class Record(BaseModel):
    """Immutable data."""

    model_config = ConfigDict(frozen=True, defer_build=DEFER_BUILD)


R = TypeVar("R", bound=Record)
Fields = ParamSpec("Fields")

_set_fields, _set_given, _set_extra, _set_private = (vars(BaseModel)[name].__set__ for name in BaseModel.__slots__)


def unchecked(kind: Callable[Fields, R]) -> Callable[Fields, R]:
    """A constructor that validates nothing, for values of Moot's own making. It is `model_construct`, made quick."""
    model = cast("type[R]", kind)
    # Its records share their defaults, and the set of their fields' names, which would be half of their memory.
    defaults = {name: field.get_default(call_default_factory=True) for name, field in model.model_fields.items()}
    names = set(defaults)

    def make(**fields: Any) -> R:
        record = object.__new__(model)
        _set_fields(record, defaults | fields)
        _set_given(record, names)
        _set_extra(record, None)
        _set_private(record, None)
        return record

    return cast("Callable[Fields, R]", make)


def changed(record: R, **fields: Any) -> R:
    """A copy with other values in these fields, which are not validated."""
    copy: R = _constructor_of(type(record))(**vars(record) | fields)
    return copy


_constructor_of = cache(unchecked)
