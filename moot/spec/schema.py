"""The JSON Schema of a crew file, for editors. It knows keys and shapes; names and templates are checked at load."""

from __future__ import annotations

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, models_json_schema
from pydantic_core import core_schema

from moot.plugins import installed, plugin
from moot.shapes import Schema
from moot.spec.definition import Definition
from moot.spec.protocol import ANY_PROTOCOL

NUMERAL = r"^\s*[-+]?[\d_]*\.?\d*([eE][-+]?\d+)?\s*$"


class _AsWritten(GenerateJsonSchema):
    """Describes what a file may say, which is more than the models hold once it is read."""

    def model_schema(self, schema: core_schema.ModelSchema) -> Schema:
        full = super().model_schema(schema)
        short = getattr(schema["cls"], "shorthand", None)
        # Keywords about keys apply only to mappings, so a wider `type` is enough.
        return full | {"type": ["object", *_listed(short["type"])]} if short else full

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> Schema:
        """A key with a default may be a heading with nothing under it."""
        full = super().default_schema(schema)
        default = {"default": full.pop("default")} if "default" in full else {}
        return self.get_flattened_anyof([full, {"type": "null"}]) | default

    def str_schema(self, schema: core_schema.StringSchema) -> Schema:
        """An editor reads `2024` or `no` as a number or a boolean, where Moot reads text."""
        return super().str_schema(schema) | {"type": ["string", "number", "boolean"]}

    def int_schema(self, schema: core_schema.IntSchema) -> Schema:
        return super().int_schema(schema) | {"type": ["integer", "string"], "pattern": NUMERAL}

    def float_schema(self, schema: core_schema.FloatSchema) -> Schema:
        return super().float_schema(schema) | {"type": ["number", "string"], "pattern": NUMERAL}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Schema:
        return {}


def crew_schema() -> Schema:
    protocols = {name: plugin("protocol", name) for name in sorted(installed("protocol"))}
    references, schema = models_json_schema(
        [(model, "validation") for model in (Definition, *protocols.values())], schema_generator=_AsWritten
    )
    definitions = _link_protocols(schema["$defs"])
    chosen = {name: references[protocol, "validation"] for name, protocol in protocols.items()}
    for reference in chosen.values():
        definitions[reference["$ref"].rpartition("/")[2]]["properties"]["type"] = {"type": "string"}
    return {
        "$schema": _AsWritten.schema_dialect,
        "title": "Moot crew",
        "type": "object",
        "allOf": [references[Definition, "validation"]],
        "$defs": definitions | {"AnyProtocol": _any_protocol(chosen)},
    }


def _any_protocol(installed: dict[str, Schema]) -> Schema:
    """`type` picks the keys that apply. Those of a protocol in a user's own file are unknown here."""
    kind = {"anyOf": [{"enum": list(installed)}, {"type": "string", "pattern": ":"}]}
    keys = [
        {"if": {"properties": {"type": {"const": name}}, "required": ["type"]}, "then": reference}
        for name, reference in installed.items()
    ]
    return {
        "if": {"type": "string"},
        "then": kind,
        "else": {"type": "object", "required": ["type"], "properties": {"type": kind}, "allOf": keys},
    }


def _link_protocols(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_link_protocols(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    if ANY_PROTOCOL.items() <= schema.items():
        return {"$ref": "#/$defs/AnyProtocol"}
    return {key: _link_protocols(part) for key, part in schema.items()}


def _listed(kinds: str | list[str]) -> list[str]:
    return [kinds] if isinstance(kinds, str) else kinds
