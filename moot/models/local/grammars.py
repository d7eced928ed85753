"""llguidance grammars, which let a local model write only what fits."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence

from moot.core.shapes import Schema

HEADER = "%llguidance {}\nstart: "
# Unless it is lenient, one keyword that llguidance lacks turns the whole grammar off, with no error.
OPTIONS = {"x-guidance": {"lenient": True, "whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}}


def regex_grammar(pattern: str) -> str:
    """A grammar for the texts that match a pattern."""
    return f"{HEADER}/{pattern}/"


def text_rule(end_tokens: Sequence[int]) -> str:
    """A rule for any text that does not begin with a tag.

    It names the model's end token, since llama.cpp may take another for that and so let no reply end.
    """
    return r"/ ?[^<\s](.|\n)*/" + "".join(f" <[{token}]>?" for token in end_tokens)


def json_grammar(schema: Schema, narrow: Callable[[Schema, str], Schema] = lambda node, field: node) -> str:
    """A grammar for JSON that fits a schema. `narrow` may tighten each part, given the name of its field."""
    return HEADER + json_rule(schema, narrow)


def json_rule(schema: Schema, narrow: Callable[[Schema, str], Schema] = lambda node, field: node) -> str:
    """As `json_grammar`, but one rule of a larger grammar."""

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

    return f"%json {json.dumps(visit(schema | OPTIONS, ''))}"
