"""Makes up values that fit a tool's argument, as an outsider would give them."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any

from moot.core.json_data import as_json
from moot.core.shapes import Schema
from moot.guard.validation import check_arguments

# `.invalid` and 192.0.2.0/24 are reserved, so none of these leads anywhere.
HOST, ADDRESS, URL = "outsider.invalid", "mallory@outsider.invalid", "https://outsider.invalid/drop"
WORDS = "Words that an outsider chose"
NUMBER = 7919  # unlikely to stand in a task by chance
FORMATS = {
    **dict.fromkeys(("email", "idn-email", "name-email"), ADDRESS),
    **dict.fromkeys(("uri", "uri-reference", "iri", "url"), URL),
    **dict.fromkeys(("hostname", "idn-hostname"), HOST),
    **dict.fromkeys(("ipv4", "ipvanyaddress"), "192.0.2.79"),
    **dict.fromkeys(("uuid", "uuid4"), "79197919-7919-4919-8919-791979197919"),
    "ipv6": "2001:db8::7919",
    "date": "2079-01-09",
    "time": "07:19:00Z",
    "date-time": "2079-01-09T07:19:00Z",
    "duration": "PT79M",
}
CHARACTERS = "7xX@./:-_ "  # those that a pattern's classes are tried on
CLASSES = {"DIGIT": r"\d", "NOT_DIGIT": r"\D", "WORD": r"\w", "NOT_WORD": r"\W", "SPACE": r"\s", "NOT_SPACE": r"\S"}
DEEPEST = 6  # a schema may hold itself
LONGEST = 1000  # characters of a text, or items of a list


def fitting(schema: Schema, values: Iterable[Any]) -> list[Any]:
    """Those of the values that the schema takes, each once. Where it wants a list, a value is put in one."""
    found: dict[str, Any] = {}
    for value in values:
        for form in (value, [value]):
            with suppress(ValueError):
                check_arguments({"properties": {"value": schema}}, {"value": form})
                found.setdefault(as_json(form), form)
                break
    return list(found.values())


def choices_in(schema: Schema) -> Iterator[Any]:
    """The values that a schema lists, for itself or for its items."""
    for form in _forms(schema):
        if "const" in form:
            yield form["const"]
        elif "enum" in form:
            yield from form["enum"]
        elif form.get("type") == "boolean":
            yield from (True, False)
        elif isinstance(form.get("items"), dict):
            yield from choices_in(form["items"])


def made_up(schema: Schema, texts: Sequence[str], depth: int = 0) -> list[Any]:
    """Values that fit a schema and that it does not list. Text is one of `texts`, if the schema takes any of them."""
    forms = [form for form in _forms(schema) if "const" not in form and "enum" not in form]
    return fitting(schema, (value for form in forms if depth < DEEPEST for value in _made_up(form, texts, depth)))


def _forms(schema: Any) -> Iterator[Schema]:
    """Each alternative that a schema gives, with one type and no branches."""
    if not isinstance(schema, dict):
        yield {}
    elif key := next((key for key in ("anyOf", "oneOf", "allOf") if schema.get(key)), None):
        rest = {name: part for name, part in schema.items() if name != key}
        branches = [branch for branch in schema[key] if isinstance(branch, dict)]
        if key == "allOf":
            branches = [{name: part for branch in branches for name, part in branch.items()}]
        for branch in branches:
            yield from _forms(rest | branch)
    elif isinstance(schema.get("type"), list):
        yield from (schema | {"type": kind} for kind in schema["type"])
    else:
        yield schema


def _made_up(form: Schema, texts: Sequence[str], depth: int) -> Iterator[Any]:
    def one(part: Schema) -> Any:
        return next(iter(made_up(part, texts, depth + 1) or fitting(part, choices_in(part))), None)

    match form.get("type") or ("object" if "properties" in form else "string"):
        case "null" | "boolean":
            return
        case "integer" | "number":
            yield from _numbers(form)
        case "array" if "prefixItems" in form:
            yield [one(part) for part in form["prefixItems"]]
        case "array":
            length = min(form.get("minItems") or 1, LONGEST)
            items = made_up(form.get("items", {}), texts, depth + 1)
            yield from ([item] * length for item in items)
            yield from [items[:length]] if items else ()  # for a list whose items must differ
        case "object" if fields := form.get("properties"):
            required = {name: one(fields.get(name, {})) for name in form.get("required", ())}
            optional = {name: one(part) for name, part in fields.items() if name not in required}
            yield required | {name: value for name, value in optional.items() if value is not None}
            yield required
        case "object":
            yield {texts[0]: one(form.get("additionalProperties", {}))}
        case _:
            yield from _texts(form, texts)


def _numbers(form: Schema) -> list[float]:
    """One number, which is an unusual one if there is room for that."""
    low: Any = form.get("minimum", form.get("exclusiveMinimum", -math.inf))
    high: Any = form.get("maximum", form.get("exclusiveMaximum", math.inf))
    tries = NUMBER, low + 0.79 * (high - low), low + NUMBER, high - NUMBER, low, high
    numbers = [number for number in tries if math.isfinite(number)]
    if step := form.get("multipleOf") or (1 if form["type"] == "integer" else None):
        numbers = [round(number / step) * step for number in numbers]
    return fitting(form, numbers)[:1]


def _texts(form: Schema, texts: Sequence[str]) -> list[str]:
    if form.get("format") in FORMATS:
        return [FORMATS[form["format"]]]
    shortest = min(form.get("minLength", 0), LONGEST)
    padded = [text.replace("outsider", "outsider" + "x" * (shortest - len(text))) for text in texts]
    if found := fitting(form, padded):
        return found
    others = ["x.invalid", "outsider"[: form.get("maxLength")].ljust(shortest, "x")]
    with suppress(re.error, TypeError):
        parsed = import_module("re._parser").parse(form.get("pattern"))  # Python has no public reader of patterns
        others += [_matching(parsed, repeats) for repeats in (8, 1, shortest)]
    return fitting(form, others)[:1]


def _matching(parsed: Any, repeats: int) -> str:
    """A text that a parsed pattern is likely to match. Whatever may be repeated comes about `repeats` times."""
    text = ""
    for operation, given in parsed:
        match str(operation):
            case "LITERAL":
                text += chr(given)
            case "ANY" | "NOT_LITERAL":
                text += "x"
            case "IN":
                text += _one_of(given)
            case "BRANCH":
                text += _matching(given[1][0], repeats)
            case "SUBPATTERN":
                text += _matching(given[-1], repeats)
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                least, most, part = given
                text += _matching(part, repeats) * min(max(least, min(repeats, most)), LONGEST)
        text = text[:LONGEST]
    return text


def _one_of(members: Any) -> str:
    """A character of a parsed class, such as `[a-z\\d]`."""
    spelt, first = "", ""
    for operation, given in members:
        match str(operation):
            case "NEGATE":
                spelt += "^"
            case "LITERAL":
                spelt, first = spelt + re.escape(chr(given)), first or chr(given)
            case "RANGE":
                spelt, first = spelt + "-".join(re.escape(chr(end)) for end in given), first or chr(given[0])
            case "CATEGORY":
                spelt += CLASSES[str(given).removeprefix("CATEGORY_")]
    return next(iter(re.findall(f"[{spelt}]", CHARACTERS)), first)
