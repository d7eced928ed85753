"""Checks a tool's arguments against its JSON Schema. A rule that cannot be read is left to the tool itself."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING, Any

from moot.core.shapes import Schema

if TYPE_CHECKING:
    from jsonschema import ValidationError

MAX_PROBLEMS = 10
Rule = Callable[[Any, Any, Any, Schema], Any]


def check_arguments(parameters: Schema, arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments as they are. Raises ValueError with what is wrong, in words meant for the model."""
    from jsonschema import validators
    from referencing import Registry

    dialect = validators.validator_for(parameters, default=validators.Draft202012Validator)
    if dialect is validators.Draft4Validator:  # its bounds have been rewritten in the later form
        dialect = validators.Draft7Validator
    checker = _checker(dialect)
    errors = checker(parameters, registry=Registry()).iter_errors(arguments)  # an empty registry fetches nothing
    if found := [f"{error.json_path}: {_problem(error)}" for error in islice(errors, MAX_PROBLEMS)]:
        raise ValueError("; ".join(dict.fromkeys(found)))
    return arguments


def _problem(error: ValidationError) -> str:
    """That a value fits no branch of an `anyOf` is of little help, so this says what each branch wants."""
    if not error.context:
        return error.message[:200]
    wants = dict.fromkeys(each.message[:200] for each in error.context[:MAX_PROBLEMS])
    return f"it fits none of its forms ({', or '.join(wants)})"


@cache
def _checker(dialect: Any) -> Any:
    from jsonschema import validators

    rules = dialect.VALIDATORS | {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": _additional_properties(dialect.VALIDATORS["additionalProperties"]),
    }
    return validators.extend(dialect, {key: _if_readable(rule) for key, rule in rules.items()})  # type: ignore[no-untyped-call]


def _if_readable(rule: Rule) -> Rule:
    """A server's `type: any`, or its list of `items` with no `$schema`, should not make every call fail."""
    from jsonschema.exceptions import UnknownType
    from referencing.exceptions import Unresolvable

    def check(checker: Any, setting: Any, value: Any, schema: Schema) -> Iterator[ValidationError]:
        with suppress(AttributeError, TypeError, UnknownType, Unresolvable, re.error):
            yield from rule(checker, setting, value, schema) or ()

    return check


def _matches(pattern: str, text: str) -> bool:
    """JSON Schema's patterns are JavaScript's, but a Python server's are Python's. Either reading will do."""
    readings = []
    with suppress(re.error):
        readings.append(bool(re.search(pattern, text)))
    if not any(readings):
        import regress

        with suppress(regress.RegressError):
            readings.append(regress.Regex(pattern, "u").find(text) is not None)
    return any(readings) or not readings


def _pattern(checker: Any, pattern: str, value: Any, schema: Schema) -> Iterator[ValidationError]:
    from jsonschema import ValidationError

    if isinstance(value, str) and not _matches(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _pattern_properties(checker: Any, patterns: Schema, value: Any, schema: Schema) -> Iterator[ValidationError]:
    for name in value if isinstance(value, dict) else ():
        for pattern, part in patterns.items():
            if _matches(pattern, name):
                yield from checker.descend(value[name], part, path=name, schema_path=pattern)


def _additional_properties(usual: Rule) -> Rule:
    """The usual rule reads `patternProperties` with Python's `re`, so it is told which names they match."""

    def check(checker: Any, setting: Any, value: Any, schema: Schema) -> Any:
        if isinstance(value, dict) and (patterns := schema.get("patternProperties")):
            matched = [name for name in value if any(_matches(pattern, name) for pattern in patterns)]
            schema = {"properties": [*schema.get("properties", ()), *matched]}
        return usual(checker, setting, value, schema)

    return check
