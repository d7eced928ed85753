"""Typed replies: the schema that a model is given, and the local check of what it sends back."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any, get_args, get_origin

from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json, to_json

from moot.core.cited import as_asked, with_each_cited
from moot.core.json_data import Schema as Schema
from moot.core.nested_json import decode_nested
from moot.core.storable import check_storable

MAX_CANDIDATES = 50
HOOKS = ("function", "post_init", "custom_init")  # the keys of a core schema that stand for a call


class Shape:
    """A reply type. Providers want an object at the root, so any other type travels as `{"value": ...}`."""

    is_stand_in = False  # made from the stored schema of a class that this process lacks

    def __init__(self, reply: Any) -> None:
        self.type = reply
        self.name: str = getattr(reply, "__name__", "reply")
        self._adapter: TypeAdapter[Any] = TypeAdapter(reply)
        self.has_validators = has_validators(self._adapter.core_schema)
        self.value_schema = inline_refs(self._adapter.json_schema())
        self._asked: Schema = as_asked(self.value_schema)
        self.has_cited = self._asked != self.value_schema
        schema = dict(self._asked)
        self._wrapped = schema.get("type") != "object"
        if self._wrapped:
            definitions = {"$defs": schema.pop("$defs")} if "$defs" in schema else {}
            schema = {"type": "object", "properties": {"value": schema}, "required": ["value"], **definitions}
        self.schema = schema
        self.instruction = f"Reply with one JSON object, and nothing else, in this schema:\n{to_json(schema).decode()}"

    def is_instance(self, value: Any) -> bool:
        """Whether a value is an object of this very class, and so was validated when it was made."""
        return type(value) is self.type and hasattr(value, "__pydantic_validator__")

    def validate(self, data: Any) -> Any:
        """Check JSON data. Raises ValueError with what is wrong, in words meant for the model."""
        check_storable(data)
        if self._is_made(data):
            return data
        try:
            return self._adapter.validate_json(to_json(data))
        except ValidationError as error:
            raise ValueError(problems(error)) from None

    def parse(self, text: str) -> Any:
        """Find the reply in a model's text, which may set it in a code fence or in prose."""
        problem = "it holds no JSON object"
        for data in reversed(json_objects(text)):
            try:
                value = data.get("value", data) if self._wrapped else data
                value = decode_nested(value, self._asked)
                if self.has_cited:  # for a type that is only a schema, which has no validator to do this
                    value = with_each_cited(value, self.value_schema, _only_its_value)
                return self.validate(value)
            except ValueError as error:
                problem = str(error)
        if self._wrapped:
            with suppress(ValueError):
                return self.validate(from_json(text))
        raise ValueError(problem)

    def _is_made(self, value: Any) -> bool:
        """Whether it is an object of this class, or a list of such, already."""
        if type(value) is list and value and get_origin(self.type) is list:
            return all(map(shape_of(get_args(self.type)[0]).is_instance, value))
        return self.is_instance(value)


def _only_its_value(given: Any) -> dict[str, Any]:
    return {"value": given.get("value", given) if isinstance(given, dict) else given}


@lru_cache(maxsize=1024)
def shape_of(reply: Any) -> Shape:
    """A type's shape, made once."""
    return reply if isinstance(reply, Shape) else Shape(reply)


def has_validators(schema: Any) -> bool:
    """Whether checking a value against this core schema of pydantic's calls any function, which may take long."""
    if isinstance(schema, dict):
        return any(schema.get(key) for key in HOOKS) or any(map(has_validators, schema.values()))
    return isinstance(schema, list | tuple) and any(map(has_validators, schema))


def problems(error: ValidationError) -> str:
    """What is wrong with a value, in one line."""
    details = error.errors(include_url=False)[:10]
    found = ((".".join(map(str, detail["loc"])), detail["msg"].removeprefix("Value error, ")) for detail in details)
    return "; ".join(f"{where}: {what}" if where else what for where, what in found)


def json_objects(text: str) -> list[dict[str, Any]]:
    """Each JSON object that stands in a text."""
    decoder, found, position = json.JSONDecoder(strict=False), [], 0
    for _ in range(MAX_CANDIDATES):
        if (position := text.find("{", position)) < 0:
            break
        try:
            data, position = decoder.raw_decode(text, position)
            found.append(data)
        except json.JSONDecodeError as error:
            position = max(error.pos, position + 1)
        except (ValueError, RecursionError):
            break
    return found


def inline_refs(schema: Schema) -> Schema:
    """Write out each `$ref` and drop titles. Definitions stay only where a type is recursive."""
    kept: Schema = {}

    def visit(node: Any, inside: tuple[str, ...]) -> Any:
        if isinstance(node, list):
            return [visit(item, inside) for item in node]
        if not isinstance(node, dict):
            return node
        if isinstance(node.get("$ref"), str) and (match := re.fullmatch(r"#/(\$defs|definitions)/(.+)", node["$ref"])):
            name, target = match[2], schema[match[1]][match[2]]
            if name not in inside:
                return visit(target | {key: node[key] for key in node if key != "$ref"}, (*inside, name))
            if name not in kept:
                kept[name] = {}
                kept[name] = visit(target, (name,))
            return {"$ref": f"#/$defs/{name}"}
        visited = {}
        for key, value in node.items():
            if key == "properties":
                visited[key] = {field: visit(part, inside) for field, part in value.items()}
            elif key not in ("title", "$defs", "definitions"):
                visited[key] = value if key in ("enum", "const", "default", "examples") else visit(value, inside)
        return visited

    inlined: Schema = visit(schema, ())
    return inlined | {"$defs": kept} if kept else inlined
