"""`{name}` and `{name.field}` in text. Any other braces stay as typed."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from moot.core.errors import unknown
from moot.core.json_data import non_null
from moot.core.messages import as_text
from moot.core.shapes import Schema

Names = Mapping[str, Schema | None]
"""The names that a template may use, each with its schema if that is known."""

# `\w` leaves out the vowel signs and joiners that Hindi, Thai, Persian and others are written with.
MARKS = "".join(mark for mark in map(chr, range(0x300, 0x1E00)) if unicodedata.category(mark)[0] == "M")
LETTER = rf"[\w{MARKS}\u200c\u200d-]"
NAME = rf"[^\W\d]{LETTER}*"
PATH = rf"{NAME}(?:\.{LETTER}+)*"
PLACEHOLDER = re.compile(rf"\{{(\{{{PATH}\}})\}}|\{{({PATH})\}}")


def placeholders(template: str) -> list[str]:
    """What a template uses, such as `plan.items` for `{plan.items}`."""
    if "{" not in template:
        return []
    return [match[2] for match in PLACEHOLDER.finditer(template) if match[2]]


def names_in(template: str | None) -> set[str]:
    """The names that a template uses, such as `plan` for `{plan.items}`."""
    return {path.partition(".")[0] for path in placeholders(template or "")}


def fill(template: str, values: Mapping[str, Any], shown: Callable[[str, str], str] = lambda name, text: text) -> str:
    """Substitute in one pass, so that a value is never expanded again."""
    if "{" not in template:
        return template

    def value_of(match: re.Match[str]) -> str:
        path = (match[2] or "").split(".")
        return match[1] or shown(path[0], as_text(dig(values, path)))

    return PLACEHOLDER.sub(value_of, template)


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
            value = value[int(field)] if len(field) < 20 and int(field) < len(value) else None
        elif isinstance(value, list):
            value = [dig(item, [field]) for item in value]
        else:
            value = value.get(field) if isinstance(value, Mapping) else None
    return value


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
            options = non_null(schema.get("anyOf", [schema.get("items")]))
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


def schema_at(path: str, names: Names) -> Schema:
    """The declared type of `name.field.field`, without its null. Empty if it is not plainly known."""
    schema: Any = {"properties": names}
    for field in path.split("."):
        schema = schema.get("properties", {}).get(field)
        if isinstance(schema, dict) and "anyOf" in schema:
            options = non_null(schema["anyOf"])
            schema = options[0] | {"optional": True} if len(options) == 1 and isinstance(options[0], dict) else None
        if not isinstance(schema, dict):
            return {}
    return dict(schema)
