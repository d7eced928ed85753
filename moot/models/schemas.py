"""Rewrites a JSON Schema into the subset that a provider enforces. The whole schema is still checked locally."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

from moot.shapes import Schema, Shape

BOUNDS = frozenset({"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minItems", "maxItems"})
PORTABLE = frozenset({"type", "description", "enum", "const"})
DROPPED = frozenset({"default", "examples", "discriminator", "$schema", "$id", "$comment"})
INEXPRESSIBLE = frozenset({"$ref", "allOf", "not", "if", "patternProperties", "prefixItems"})


class _Inexpressible(Exception):
    pass


def openai_format(shape: Shape) -> Schema:
    strict = strict_schema(shape, BOUNDS)
    name = re.sub(r"[^a-zA-Z0-9_-]", "_", shape.name)[:64]
    return {"name": name, "schema": strict or shape.schema, "strict": bool(strict)}


@lru_cache(maxsize=1024)
def strict_schema(shape: Shape, keep: frozenset[str] = frozenset()) -> Schema | None:
    """Every property required, no others allowed, and constraints beyond `keep` moved into descriptions.

    None for a schema that would lose its meaning that way, such as a recursive or free-form one.
    """
    try:
        return _strict(shape.schema, keep)
    except _Inexpressible:
        return None


def _strict(node: Any, keep: frozenset[str]) -> Schema:
    if not isinstance(node, dict) or INEXPRESSIBLE & node.keys() or not node.keys() & {"type", "anyOf", "oneOf"}:
        raise _Inexpressible
    types = node.get("type", ())
    unlisted = set(node.get("required", ())) - node.get("properties", {}).keys()
    open_ended = not node.get("properties") or unlisted or node.get("additionalProperties", False) is not False
    if ("object" in types and open_ended) or ("array" in types and "items" not in node):
        raise _Inexpressible
    strict: Schema = {}
    notes = [node["description"]] if "description" in node else []
    for key, value in node.items():
        if key == "properties":
            strict[key] = {name: _strict(part, keep) for name, part in value.items()}
            strict |= {"required": list(value), "additionalProperties": False}
        elif key == "items":
            strict[key] = _strict(value, keep)
        elif key in ("anyOf", "oneOf"):
            strict["anyOf"] = [_strict(option, keep) for option in value]
        elif key in PORTABLE or key in keep:
            strict[key] = value
        elif key not in DROPPED and key not in ("required", "additionalProperties"):
            notes.append(f"({key}: {value})")
    return strict | {"description": " ".join(notes)} if notes else strict
