"""Kinds of value that recur in a crew file: references to code, and templates."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator

from moot.errors import Fault, Location, unknown
from moot.plugins import load_code, reference_to
from moot.shapes import Schema
from moot.templates import placeholders

# The names that a template may use, each with its schema if that is known.
Names = Mapping[str, Schema | None]

BUILT_IN_NAMES = ("task", "scope", "item", "index")

# The files being loaded, outermost first.
LOADING: ContextVar[tuple[Path, ...]] = ContextVar("loading", default=())


def folder() -> Path:
    """What paths are relative to: the file that names them."""
    return files[-1].parent if (files := LOADING.get()) else Path.cwd()


def resolve_code(value: Any) -> Any:
    return load_code(value, folder()) if isinstance(value, str) else value


def _function(value: Any) -> Any:
    if not callable(code := resolve_code(value)):
        raise ValueError("expected a function, as ./file.py:name")
    inspect.signature(code)  # raises ValueError for a built-in that has none
    return code


Function = Annotated[
    Callable[..., Any], PlainValidator(_function, json_schema_input_type=str), PlainSerializer(reference_to)
]


def template_faults(template: str | None, names: Names, location: Location) -> Iterator[Fault]:
    for path in dict.fromkeys(placeholders(template or "")):
        if problem := path_problem(path, names, "placeholder"):
            yield Fault(location, f"{problem} (write {{{{{path}}}}} to keep the braces)")


def path_problem(path: str, names: Names, what: str) -> str | None:
    """What is wrong with `name.field.field`, if anything."""
    name, *fields = path.split(".")
    if name in ("item", "index") and name not in names:
        return f"'{name}' is known only to the task of a step with `for_each`"
    if name not in names:
        return unknown(what, name, names)
    schema = names[name]
    for field in fields:
        listed = False
        while schema and ("anyOf" in schema or "items" in schema):
            listed |= "items" in schema
            options = [option for option in schema.get("anyOf", [schema.get("items")]) if option != {"type": "null"}]
            schema = options[0] if len(options) == 1 and isinstance(options[0], dict) else None
        if listed and field.isdecimal():
            continue
        if schema and schema.get("type") in ("string", "number", "integer", "boolean"):
            return f"'{name}' has no field '{field}'; declare its fields in an `output`"
        if not schema or not schema.get("properties") or schema.get("additionalProperties"):
            return None
        if field not in schema["properties"]:
            return f"in '{name}': {unknown('field', field, schema['properties'])}"
        name, schema = field, part if isinstance(part := schema["properties"][field], dict) else None
    return None
