"""The JSON Schema of a crew file, for editors. It knows keys and shapes; names and templates are checked at load."""

from __future__ import annotations

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, models_json_schema
from pydantic_core import core_schema

from moot.agents.strategies import ANY_STRATEGY, STRATEGIES
from moot.core.plugins import installed, plugin
from moot.core.shapes import Schema
from moot.memory.settings import SWITCH
from moot.spec.definition import Definition
from moot.spec.protocol import ANY_PROTOCOL
from moot.spec.tools import ANY_TOOLKIT, OneTool

MARKERS = {"AnyProtocol": ANY_PROTOCOL, "AnyStrategy": ANY_STRATEGY, "AnyToolkit": ANY_TOOLKIT}
NUMERAL = r"^\s*[-+]?[\d_]*\.?\d*([eE][-+]?\d+)?\s*$"
FUNCTION = r":(.*\.)?[a-z_]\w*$"  # a class, which has keys of its own, starts with a capital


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

    def bool_schema(self, schema: core_schema.BoolSchema) -> Schema:
        """Some editors read `yes` and `off` as text, where Moot reads a switch."""
        return {"type": ["boolean", "string"], "pattern": f"^({'|'.join(SWITCH)})$"}

    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> Schema:
        """A count that may be written as a switch keeps its lower limit."""
        least = schema["schema"].get("ge")
        return super().function_before_schema(schema) | ({} if least is None else {"minimum": least})

    def int_schema(self, schema: core_schema.IntSchema) -> Schema:
        return super().int_schema(schema) | {"type": ["integer", "string"], "pattern": NUMERAL}

    def float_schema(self, schema: core_schema.FloatSchema) -> Schema:
        return super().float_schema(schema) | {"type": ["number", "string"], "pattern": NUMERAL}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Schema:
        return {}


def crew_schema() -> Schema:
    """The JSON Schema of crew files, with every installed protocol and toolkit."""
    tools = {name: plugin("tool", name) for name in sorted(installed("tool"))}
    families = {
        "AnyProtocol": {name: plugin("protocol", name) for name in sorted(installed("protocol"))},
        "AnyStrategy": STRATEGIES,
        "AnyToolkit": {name: kit if isinstance(kit, type) else OneTool for name, kit in tools.items()},
    }
    models: dict[Any, None] = {Definition: None, OneTool: None} | {
        model: None for family in families.values() for model in family.values()
    }
    references, schema = models_json_schema([(model, "validation") for model in models], schema_generator=_AsWritten)
    definitions = _linked(schema["$defs"])
    for title, family in families.items():
        key = "use" if title == "AnyToolkit" else "type"
        chosen = {name: references[model, "validation"] for name, model in family.items()}
        for reference in chosen.values():
            definitions[reference["$ref"].rpartition("/")[2]]["properties"][key] = {"type": "string"}
        definitions[title] = _any_of(chosen, key, own_code=title != "AnyStrategy")
    function = {"properties": {"use": {"pattern": FUNCTION}}, "required": ["use"]}
    definitions["AnyToolkit"]["else"]["allOf"].append({"if": function, "then": references[OneTool, "validation"]})
    rule = {"propertyNames": {"enum": ["min", "max"]}}
    definitions["Scope"]["properties"]["allow"]["additionalProperties"] = rule
    definitions["Source"]["type"].append("number")  # a folder such as 2024
    definitions["Source"]["anyOf"] = [{"required": ["path"]}, {"required": ["use"]}]
    return {
        "$schema": _AsWritten.schema_dialect,
        "title": "Moot crew",
        "type": "object",
        "allOf": [references[Definition, "validation"]],
        "$defs": definitions,
    }


def _any_of(kinds: dict[str, Schema], key: str, *, own_code: bool) -> Schema:
    """One key picks the others that apply. Those of a class in a user's own file are unknown here."""
    kind: Schema = {"anyOf": [{"enum": list(kinds)}]}
    if own_code:
        kind["anyOf"].append({"type": "string", "pattern": ":"})
    picks: Schema = {name: {"properties": {key: {"const": name}}, "required": [key]} for name in kinds}
    alone = {name: {"required": [name]} for name in ("mcp", "crew") if key == "use"}  # these need no `use`
    picks |= alone
    keys = [{"if": picks[name], "then": reference} for name, reference in kinds.items()]
    named = {"anyOf": [{"required": [key]}, *alone.values()]}
    return {
        "if": {"type": "string"},
        "then": kind,
        "else": {"type": "object", "properties": {key: kind}, "allOf": [named, *keys]},
    }


def _linked(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_linked(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    for title, marker in MARKERS.items():
        if marker.items() <= schema.items():
            return {"$ref": f"#/$defs/{title}"}
    return {key: _linked(part) for key, part in schema.items()}


def _listed(kinds: str | list[str]) -> list[str]:
    return [kinds] if isinstance(kinds, str) else kinds
