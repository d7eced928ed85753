"""Models often send a list or an object as a string that holds its JSON. This reads it as what they meant."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from moot.core.json_data import Schema

DEEPEST = 100
TYPE_NAMES: dict[type, str] = {str: "string", list: "array", dict: "object"}


def decode_nested(data: Any, schema: Schema) -> Any:
    """`data`, with such strings decoded at any depth. A string stays one wherever the schema allows a string."""

    def decoded(value: Any, nodes: list[Any], depth: int) -> Any:
        if not isinstance(value, str | list | dict) or depth > DEEPEST:
            return value
        if isinstance(value, str) and not value.lstrip().startswith(("[", "{")):
            return value
        forms = [form for node in nodes for form in _forms(node, schema, ())]
        if isinstance(value, str) and not _allowing(value, forms):
            with suppress(ValueError):
                parsed = from_json(value, allow_inf_nan=False)
                value = parsed if _allowing(parsed, forms) else value
        forms = _allowing(value, forms)
        if isinstance(value, dict):
            return {key: decoded(part, _field(key, forms), depth + 1) for key, part in value.items()}
        if isinstance(value, list):
            return [decoded(item, _item(n, forms), depth + 1) for n, item in enumerate(value)]
        return value

    return decoded(data, [schema], 0)


def _forms(node: Any, root: Schema, followed: tuple[str, ...]) -> list[Schema]:
    """The plain schemas that a node is made of, through its references and alternatives."""
    if not isinstance(node, dict):
        return []
    parts = [part for key in ("anyOf", "oneOf", "allOf") if isinstance(node.get(key), list) for part in node[key]]
    reference = node.get("$ref")
    if isinstance(reference, str) and reference.startswith("#") and reference not in followed:
        target: Any = root
        for key in reference.split("/")[1:]:
            target = target.get(key) if isinstance(target, dict) else None
        parts, followed = [*parts, target], (*followed, reference)
    itself = [node] if not parts or node.keys() & {"type", "properties", "items"} else []
    return itself + [form for part in parts for form in _forms(part, root, followed)]


def _allowing(value: Any, forms: list[Schema]) -> list[Schema]:
    """Those of the forms that take a value of this type."""

    def allows(form: Schema) -> bool:
        if "type" in form:
            return TYPE_NAMES[type(value)] in ([form["type"]] if isinstance(form["type"], str) else form["type"])
        if "properties" in form or "items" in form:
            return isinstance(value, dict if "properties" in form else list)
        return True

    return list(filter(allows, forms)) if type(value) in TYPE_NAMES else []


def _field(key: str, forms: list[Schema]) -> list[Any]:
    return [form.get("properties", {}).get(key, form.get("additionalProperties")) for form in forms]


def _item(n: int, forms: list[Schema]) -> list[Any]:
    return [form["prefixItems"][n] if n < len(form.get("prefixItems", ())) else form.get("items") for form in forms]
