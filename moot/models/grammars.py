"""llguidance grammars, which let a local model write only what fits."""

from __future__ import annotations

import json
from collections.abc import Callable

from moot.shapes import Schema

HEADER = "%llguidance {}\nstart: "
# Unless it is lenient, one keyword that llguidance lacks turns the whole grammar off, with no error.
OPTIONS = {"x-guidance": {"lenient": True, "whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}}


def regex_grammar(pattern: str) -> str:
    return f"{HEADER}/{pattern}/"


def json_grammar(schema: Schema, narrow: Callable[[Schema, str], Schema] = lambda node, field: node) -> str:
    """`narrow` may tighten each part of the schema, given the name of the field that it is in."""

    def visit(node: Schema | bool, field: str) -> Schema | bool:
        if isinstance(node, bool):
            return node
        closed = {"additionalProperties": False} if node.get("properties") else {}
        node = narrow(closed | node, field)
        for key in node.keys() & {"properties", "$defs"}:
            node[key] = {name: visit(part, name) for name, part in node[key].items()}
        for key in node.keys() & {"anyOf", "oneOf", "prefixItems"}:
            node[key] = [visit(part, field) for part in node[key]]
        for key in node.keys() & {"items", "additionalProperties"}:
            node[key] = visit(node[key], field)
        return node

    return f"{HEADER}%json {json.dumps(visit(schema | OPTIONS, ''))}"
