"""The JSON Schema of a tool's arguments, as others write it: made whole, and read through its root's branches."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from typing import Any
from urllib.parse import unquote

from moot.core.shapes import Schema, inline_refs

# Where a schema holds others: one, a list, or one for each name.
ONE = (
    *("additionalItems", "additionalProperties", "contains", "else", "if", "items", "not", "propertyNames", "then"),
    *("contentSchema", "unevaluatedItems", "unevaluatedProperties"),
)
MANY = ("allOf", "anyOf", "oneOf", "prefixItems", "items")
NAMED = ("properties", "patternProperties", "dependentSchemas", "dependencies")
DATA = ("const", "default", "dependentRequired", "enum", "examples", "required", "type")
# Those that speak of the same object as the schema that holds them.
BRANCHES = ("allOf", "anyOf", "oneOf", "then", "else", "dependentSchemas", "dependencies")
UNKNOWN = {"additionalProperties": True}  # stands for a schema that cannot be found, and takes any value


def tool_parameters(schema: Schema) -> Schema:
    """A schema with no reference that leads nowhere, whose root names each argument that any of its branches does.

    So the rest of the guard reads `properties` alone. An argument that is named nowhere is refused, unless the schema
    says that it takes others.
    """
    root = inline_refs(_Repair(schema).whole())
    parameters = {"type": "object", "properties": {}, "additionalProperties": False, **root}
    parameters["properties"] = _properties(root)
    if required := _required(root):
        parameters["required"] = required
    if "additionalProperties" not in root and _takes_others(root):
        parameters["additionalProperties"] = True
    return parameters


def with_branches(schema: Schema) -> Iterator[Schema]:
    """A schema, and each under its `allOf`, `anyOf` and the like, at any depth."""
    yield schema
    for key in BRANCHES:
        for branch in _parts(schema, key):
            yield from with_branches(branch)


def defaults_of(parameters: Schema, name: str) -> list[Any]:
    """Each value that the tool may use for an argument that is left out. None stands for no value."""
    declared = [branch.get("properties", {}).get(name, {}) for branch in with_branches(parameters)]
    return [schema["default"] for schema in declared if "default" in schema] or [None]


def without_arguments(parameters: Schema, names: Collection[str]) -> Schema:
    """The schema with no mention of these arguments, in its root or any branch."""
    trimmed = _with_parts(parameters, BRANCHES, lambda branch: without_arguments(branch, names))
    if "properties" in trimmed:
        trimmed["properties"] = {name: part for name, part in trimmed["properties"].items() if name not in names}
    if "required" in trimmed:
        trimmed["required"] = [name for name in trimmed["required"] if name not in names]
    return trimmed


def _parts(schema: Schema, key: str) -> list[Schema]:
    held = schema.get(key)
    if isinstance(held, dict):
        held = list(held.values()) if key in NAMED else [held]
    return [part for part in held if isinstance(part, dict)] if isinstance(held, list) else []


def _with_parts(schema: Schema, keys: Collection[str], change: Callable[[Schema], Schema]) -> Schema:
    """A copy in which each schema under these keys is changed."""

    def changed(part: Any) -> Any:
        return change(part) if isinstance(part, dict) else part

    copy = dict(schema)
    for key in schema.keys() & keys:
        held = schema[key]
        if isinstance(held, list):
            copy[key] = [changed(part) for part in held]
        elif key in NAMED and isinstance(held, dict):
            copy[key] = {name: changed(part) for name, part in held.items()}
        else:
            copy[key] = changed(held)
    return copy


def _properties(schema: Schema) -> dict[str, Schema]:
    """What always holds of an argument is merged. One that only some branches name may be what any of them says."""
    always: dict[str, Schema] = dict(schema.get("properties", {}))
    for branch in _parts(schema, "allOf"):
        for name, part in _properties(branch).items():
            always[name] = part | always.get(name, {})
    options: dict[str, list[Schema]] = {}
    for branch in (branch for key in BRANCHES if key != "allOf" for branch in _parts(schema, key)):
        for name, part in _properties(branch).items():
            if name not in always and part not in options.setdefault(name, []):
                options[name].append(part)
    return always | {name: parts[0] if len(parts) == 1 else {"anyOf": parts} for name, parts in options.items()}


def _required(schema: Schema) -> list[str]:
    inherited = [name for branch in _parts(schema, "allOf") for name in _required(branch)]
    return list(dict.fromkeys([*schema.get("required", ()), *inherited]))


def _takes_others(root: Schema) -> bool:
    root, *branches = with_branches(root)
    open_keys = ("additionalProperties", "unevaluatedProperties", "patternProperties")
    return bool(root.get("unevaluatedProperties")) or any(branch.get(key) for branch in branches for key in open_keys)


class _Repair:
    """Points each `$ref` into one table of definitions. Nothing is ever fetched."""

    def __init__(self, root: Schema) -> None:
        self._root = root
        self._names: dict[int, str] = {}
        self._definitions: dict[str, Schema] = {}

    def whole(self) -> Schema:
        """The schema, as `inline_refs` takes it."""
        dialect = {"$schema": self._root["$schema"]} if isinstance(self._root.get("$schema"), str) else {}
        return self._repaired(self._root) | dialect | {"$defs": self._definitions}

    def _repaired(self, schema: Schema) -> Schema:
        kept = _with_parts(_in_usual_forms(schema), (*ONE, *MANY, *NAMED), self._repaired)
        if (reference := kept.pop("$ref", None)) is None:
            return kept
        target = self._target(reference)
        if not isinstance(target, dict):
            return UNKNOWN | kept
        pointer = {"$ref": f"#/$defs/{self._define(target, reference)}"}
        if "properties" in kept or "required" in kept:  # written out in place, these would replace the target's own
            return kept | {"allOf": [pointer, *kept.get("allOf", ())]}
        return pointer | kept

    def _define(self, target: Schema, reference: str) -> str:
        if id(target) not in self._names:
            name = reference.rpartition("/")[2]
            if not (name.isascii() and name.isidentifier()) or name in self._names.values():
                name = f"type-{len(self._names)}"
            self._names[id(target)] = name
            self._definitions[name] = self._repaired(target)
        return self._names[id(target)]

    def _target(self, reference: Any) -> Any:
        if not isinstance(reference, str):
            return None
        document, _, fragment = reference.partition("#")
        found: Any = self._root
        if document and not (found := _find(found, "$id", document)):
            return None
        if fragment and not fragment.startswith("/"):
            return _find(found, "$anchor", fragment) or _find(found, "$id", f"#{fragment}")
        for step in unquote(fragment).split("/")[1:]:
            if isinstance(found, list):
                found = {str(index): item for index, item in enumerate(found)}
            found = found.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(found, dict) else None
        return found


def _find(node: Any, key: str, value: str) -> Schema | None:
    """The first schema in which this key has this value."""
    if isinstance(node, dict) and node.get(key) == value:
        return node
    if not isinstance(node, dict | list):
        return None
    parts = node.values() if isinstance(node, dict) else node
    return next(filter(None, (_find(part, key, value) for part in parts)), None)


def _in_usual_forms(schema: Schema) -> Schema:
    """One level of a schema, without the old and odd spellings that would be misread."""
    dropped = ("$defs", "definitions", "$id", "$anchor", "$schema")
    kept = {key: value for key, value in schema.items() if key not in dropped}
    for key in kept.keys() - {*ONE, *MANY, *NAMED, *DATA}:
        if isinstance(kept[key], dict | list):  # an extension, which may hold references of its own
            del kept[key]
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        is_a_flag = isinstance(kept.get(exclusive), bool)  # as in the fourth draft
        if is_a_flag and kept.pop(exclusive) and bound in kept:
            kept[exclusive] = kept.pop(bound)
    for key, kind in (("properties", dict), ("required", list), ("allOf", list)):
        if not isinstance(kept.get(key, kind()), kind):
            del kept[key]
    for name, part in kept.get("properties", {}).items():
        if not isinstance(part, dict):
            kept["properties"] = kept["properties"] | {name: {"not": {}} if part is False else {}}
    if kept.get("additionalProperties") == {}:
        kept["additionalProperties"] = True
    if kept.get("nullable") is True and isinstance(kept.get("type"), str):  # OpenAPI's
        kept["type"] = [kept["type"], "null"]
    return kept
