"""Rewrites a JSON Schema into the subset that a provider enforces. The whole schema is still checked locally."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

from moot.core.shapes import Schema, Shape

BOUNDS = frozenset({"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minItems", "maxItems"})
PORTABLE = frozenset({"type", "description", "enum", "const"})
DROPPED = frozenset({"default", "examples", "discriminator", "$schema", "$id", "$comment"})
COMBINING = frozenset({"anyOf", "oneOf", "allOf", "not"})
INEXPRESSIBLE = frozenset({"$ref", "allOf", "not", "if", "patternProperties", "prefixItems"})


class _Inexpressible(Exception):
    """The strict subset cannot say what this schema does."""


def openai_format(shape: Shape) -> Schema:
    """A shape as OpenAI's `json_schema` format, strict if it can be."""
    strict = strict_schema(shape, BOUNDS)
    name = re.sub(r"[^a-zA-Z0-9_-]", "_", shape.name)[:64]
    return {"name": name, "schema": strict or shape.schema, "strict": bool(strict)}


def tool_parameters(schema: Schema) -> Schema:
    """A tool's schema as one object, since providers refuse alternatives at its root."""
    if not schema.keys() & COMBINING:
        return schema if schema.get("type") == "object" else schema | {"type": "object"}
    flat = {key: value for key, value in schema.items() if key not in COMBINING}
    properties, required = dict(schema.get("properties", {})), list(schema.get("required", ()))
    notes = [schema["description"]] if schema.get("description") else []
    for key in ("allOf", "anyOf", "oneOf"):
        options = [
            tool_parameters(_resolved(option, schema)) for option in schema.get(key, ()) if isinstance(option, dict)
        ]
        needs = [option.get("required", []) for option in options]
        for name in dict.fromkeys(name for option in options for name in option.get("properties", ())):
            forms = [option["properties"][name] for option in options if name in option.get("properties", ())]
            forms = [form for n, form in enumerate(forms) if form not in forms[:n]]
            properties.setdefault(
                name, forms[0] if len(forms) == 1 else {"allOf" if key == "allOf" else "anyOf": forms}
            )
        required += [name for need in needs for name in need if key == "allOf" or all(name in other for other in needs)]
        if key != "allOf" and any(need != needs[0] for need in needs):
            notes.append("Give " + "; or ".join(" and ".join(need) or "none of them" for need in needs) + ".")
    flat |= {"type": "object", "properties": properties, "required": list(dict.fromkeys(required))}
    return flat | {"description": " ".join(notes)} if notes else flat


def _resolved(node: Schema, root: Schema) -> Schema:
    _, group, name = ["", "", *str(node.get("$ref", "")).split("/")][-3:]
    target = root.get(group, {}).get(name)
    return target if isinstance(target, dict) else node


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
