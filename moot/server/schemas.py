"""A JSON Schema that a caller gives for a run's output. It is rebuilt so that checking a reply takes little time."""

from __future__ import annotations

import math
import re
from contextlib import suppress
from typing import Any

from pydantic_core import to_json

from moot.compiler.outputs import stand_in
from moot.core.digest import digest
from moot.core.errors import CrewError
from moot.core.shapes import Schema, Shape
from moot.spec.types import linear_pattern

LARGEST, DEEPEST, MOST_PARTS = 100_000, 32, 2000  # bytes, levels, and schemas within it
ALL_PATTERNS = 2000  # characters, with their repeats written out
ROUNDS = 3  # how often a part that holds itself is written out, if there is room

ONE_SCHEMA = ("items", "additionalProperties", "propertyNames", "contains", "not", "if", "then", "else")
LIST_OF_SCHEMAS = ("anyOf", "oneOf", "allOf", "prefixItems")
SCHEMAS_BY_NAME = ("properties", "dependentSchemas")
VALUES = (
    *("type", "enum", "const", "required", "dependentRequired", "description", "default", "format", "pattern"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength"),
    *("minItems", "maxItems", "uniqueItems", "minContains", "maxContains", "minProperties", "maxProperties"),
)
REFUSED = (
    *("patternProperties", "unevaluatedProperties", "unevaluatedItems", "additionalItems", "dependencies"),
    *("$dynamicRef", "$recursiveRef"),
)
# Any other keyword, such as `title`, `$id` or `$schema`, is left out.
KNOWN = ("$ref", *VALUES, *ONE_SCHEMA, *LIST_OF_SCHEMAS, *SCHEMAS_BY_NAME, *REFUSED)
REPEAT = re.compile(r"(?<=(.))\{\s*+(\d*+)\s*+,?\s*+(\d*+)\s*+\}", re.DOTALL)
VERBOSE = re.compile(r"\(\?[a-zA-Z-]*x")  # its comments could hide what a repeat applies to


class TooLarge(CrewError):
    """With its references written out, the schema is over a limit."""


def shape_for(schema: Schema) -> Shape:
    """The shape that a worker, or this server after a restart, will make from the run's copy. Raises CrewError."""
    if len(to_json(schema)) > LARGEST:
        raise CrewError(f"the schema is over the limit of {LARGEST:,} bytes; send a smaller one")
    written = _written_out(schema)
    if not isinstance(written, dict) or written.get("type") != "object":
        raise CrewError('the schema must have "type": "object" at its top; put any other type in a property')
    try:
        # A repeated run id is compared by this name.
        return stand_in(f"Output_{digest(written)}", to_json(written))
    except ValueError as error:
        raise CrewError(str(error)) from None
    except (LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        raise CrewError("the schema cannot be used; make it simpler") from None


def _written_out(schema: Schema) -> Any:
    for rounds in range(ROUNDS, 1, -1):
        with suppress(TooLarge):
            return _Writer(schema, rounds).write(schema, ("#",), 0)
    return _Writer(schema, 1).write(schema, ("#",), 0)


class _Writer:
    """Makes a bounded tree with no references, so that nothing is fetched and no check goes round in circles."""

    def __init__(self, root: Schema, rounds: int) -> None:
        self._root, self._rounds = root, rounds
        self._size = self._parts = self._patterns = 0

    def write(self, node: Any, inside: tuple[str, ...], depth: int) -> Any:
        self._parts += 1
        if depth > DEEPEST or self._parts > MOST_PARTS or self._size > LARGEST:
            limits = f"{DEEPEST} levels, {MOST_PARTS:,} parts or {LARGEST:,} bytes"
            raise TooLarge(f"with each $ref written out, the schema is over {limits}; send a smaller one")
        if isinstance(node, bool):
            return node
        if not isinstance(node, dict):
            raise CrewError("not a valid JSON Schema: each part must be an object (for a tuple, use `prefixItems`)")
        node = _known(node)
        if "$ref" in node:
            reference = node.pop("$ref")
            target = self._target(reference)
            if inside.count(reference) >= self._rounds:
                return {"description": "nested as above"}
            return self.write(target | node, (*inside, reference), depth + 1)
        return {key: self._value(key, value, inside, depth + 1) for key, value in node.items()}

    def _value(self, key: str, value: Any, inside: tuple[str, ...], depth: int) -> Any:
        if key in REFUSED:
            raise CrewError(f"the keyword `{key}` is not offered; leave it out")
        if key in ONE_SCHEMA:
            return self.write(value, inside, depth)
        if key in LIST_OF_SCHEMAS and isinstance(value, list):
            return [self.write(part, inside, depth) for part in value]
        if key in SCHEMAS_BY_NAME and isinstance(value, dict):
            self._size += sum(map(len, value))
            return {name: self.write(part, inside, depth) for name, part in value.items()}
        if key == "pattern" and isinstance(value, str):
            self._admit(value)
        self._size += len(to_json(value))
        return value

    def _admit(self, pattern: str) -> None:
        """Matching takes time in proportion to the text's length, times that of the patterns."""
        self._patterns += _length_of(pattern)
        if self._patterns > ALL_PATTERNS:
            limit = f"with their repeats written out, they may have {ALL_PATTERNS:,} characters in all"
            raise TooLarge(f"the schema's patterns could take too long to match: {limit}; use fewer, or `maxLength`")
        if VERBOSE.search(pattern) or not linear_pattern(pattern):
            remedy = "write it with no look-around, back-reference, `x` flag or large repeat"
            raise CrewError(f"the pattern {pattern[:100]!r} is not valid, or could take too long to match; {remedy}")

    def _target(self, reference: Any) -> Schema:
        if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
            raise CrewError("a $ref may only point inside the schema, as '#/$defs/Name' does")
        target: Any = self._root
        for key in reference.split("/")[1:]:
            target = target.get(key.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
        if not isinstance(target, dict):
            raise CrewError(f"a $ref points to '{reference[:200]}', which the schema does not define")
        return _known(target)


def _known(node: Schema) -> Schema:
    return {key: node[key] for key in KNOWN if key in node}


def _length_of(pattern: str) -> int:
    """At least its length with each repeat written out. A repeated group is taken to be all of it."""
    length, groups = len(pattern), []
    for before, *bounds in REPEAT.findall(pattern[:ALL_PATTERNS]):
        count = max(1, *(int(bound.lstrip("0")[:9] or 0) for bound in bounds))
        if before.isalnum() or before in "].":  # it repeats one character
            length += count
        else:
            groups.append(count)
    return length * math.prod(groups)
