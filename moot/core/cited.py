"""A value in a typed reply that code looks for in the run's sources."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, model_validator

from moot.core.json_data import Schema, non_null
from moot.core.messages import Standing

T = TypeVar("T")

MARKER = "x-cited"  # in its JSON Schema, by which a process that has only the schema of a reply still knows it
WORD_FOR_WORD, AS_STATED = "Word for word from the source.", "As the source states it; do not work it out."


def _mark(schema: Schema) -> None:
    schema.pop("description", None)
    schema[MARKER] = True


class Cited(BaseModel, Generic[T]):
    """The type of a field whose value should stand in a source: `total: Cited[float]`.

    The model writes only the value. Code then looks for it, and fills in the rest.

    Attributes:
        value: Text, a number or a date.
        status: `verified` if it was found, and `not_found` if not. `scan` if it is in no text, but there is a scan or
            an image, which code cannot read. `ambiguous` if it is one of two readings of what was found, as of
            `03/04/2026`, or only in an earlier turn's file while the run has its own. `unchecked` if there was
            nothing to look in, or no model wrote it.
        file: The source that it stands in.
        page: The number of its page or slide, or the name of its sheet.
    """

    model_config = ConfigDict(json_schema_extra=_mark, coerce_numbers_to_str=True, allow_inf_nan=False)

    value: T
    status: Standing = "unchecked"
    file: str | None = None
    page: int | str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_a_bare_value(cls, data: Any) -> Any:
        return data if isinstance(data, dict | Cited) else {"value": data}


def as_asked(schema: Any) -> Any:
    """A schema as a model is given it, with each cited value bare, so that there is no page for it to claim."""
    if isinstance(schema, list):
        return [as_asked(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    if schema.get(MARKER) is True:
        value = as_asked(schema["properties"]["value"])
        how = WORD_FOR_WORD if value.get("type") == "string" and "format" not in value else AS_STATED
        form = "Write it as YYYY-MM-DD." if value.get("format") == "date" else ""
        return value | {"description": " ".join(filter(None, [schema.get("description"), how, form]))}
    return {key: as_asked(part) for key, part in schema.items()}


def cited_in(value: Any, at: str = "") -> Iterator[tuple[str, Cited[Any]]]:
    """Each one in a validated reply, with its field, such as `lines.0.price`."""
    if isinstance(value, Cited):
        yield at or "value", value
        return
    for name, part in _parts(value):
        yield from cited_in(part, f"{at}.{name}" if at else str(name))


def _parts(value: Any) -> list[tuple[Any, Any]]:
    if isinstance(value, BaseModel):
        names = {name: field.alias or name for name, field in type(value).model_fields.items()}
        return [(names.get(name, name), part) for name, part in value]
    if dataclasses.is_dataclass(value):
        return [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    if isinstance(value, dict):
        return list(value.items())
    return list(enumerate(value)) if isinstance(value, list | tuple) else []


def with_each_cited(data: Any, schema: Any, change: Callable[[Any], Any]) -> Any:
    """JSON data, with a change made wherever its schema has a cited value. For a reply whose class is not here."""
    if data is None or not isinstance(schema, dict):
        return data
    if schema.get(MARKER) is True:
        return change(data)
    options = non_null(schema.get("anyOf", ()))
    if len(options) == 1:
        return with_each_cited(data, options[0], change)
    if isinstance(data, list):
        return [with_each_cited(item, schema.get("items"), change) for item in data]
    if isinstance(data, dict):
        fields, others = schema.get("properties", {}), schema.get("additionalProperties")
        return {name: with_each_cited(part, fields.get(name, others), change) for name, part in data.items()}
    return data
