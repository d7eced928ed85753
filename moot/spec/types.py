"""The crew file's short way to write a type, for `output` and inputs, and the long way, `output_schema`."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from functools import lru_cache, partial
from typing import Annotated, Any, Literal, Self, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    PydanticUserError,
    WithJsonSchema,
    create_model,
    model_validator,
)
from pydantic_core import SchemaError as PatternError
from pydantic_core import SchemaValidator, core_schema

from moot.core.cited import Cited
from moot.core.errors import Fault, Location, unknown
from moot.core.plugins import existing_file, reference_to
from moot.core.references import resolve_code
from moot.core.settings import Settings, folder, refuse
from moot.core.shapes import Schema, inline_refs, shape_of

SCALARS = {"str": str, "int": int, "float": float, "bool": bool, "list": list[str], "dict": dict[str, Any]}
SYNONYMS = {"string": "str", "text": "str", "integer": "int", "number": "float", "boolean": "bool"}
CITABLE = {"str": str, "int": int, "float": float, "date": date}
DETAILS = ("type", "min", "max", "items", "description")
LENGTH, WHOLE, DECIMAL = r"\d{1,9}", r"-?\d{1,18}", r"-?(\d{1,18}|\d{0,18}\.\d+)(e[-+]?\d\d?)?"
REPLY_CONFIG = ConfigDict(
    coerce_numbers_to_str=True, allow_inf_nan=False, serialize_by_alias=True, protected_namespaces=()
)


def build_type(spec: Any, *, detailed: bool = False) -> Any:
    """The Python type that `spec` describes. At the top, `type` is a field's name unless limits or items follow it."""
    faults: list[Fault] = []
    if not isinstance(spec, dict):
        built = _type(spec, (), faults)
    elif detailed or (_is_detailed(spec) and _has_limits_or_items(spec)):
        built = _detailed(spec, (), faults)
    else:
        built = _fields(spec, (), faults)
    refuse(faults)
    return built


def _type(spec: Any, at: Location, faults: list[Fault]) -> Any:
    if isinstance(spec, str):
        return _named(spec.strip(), at, faults)
    if isinstance(spec, list) and len(spec) == 1 and (isinstance(spec[0], dict) or _is_type_name(spec[0])):
        faults.append(Fault(at, 'brackets list choices; for a list write "list[str]" or {type: list, items: ...}'))
        return Any
    if isinstance(spec, list) and spec and all(isinstance(choice, str | int | float) for choice in spec):
        return Literal[tuple(spec)]
    if isinstance(spec, dict):
        return (_detailed if _is_detailed(spec) else _fields)(spec, at, faults)
    faults.append(Fault(at, "expected a type such as str, a list of choices, or a mapping of fields"))
    return Any


def _named(name: str, at: Location, faults: list[Fault]) -> Any:
    if name.count("[") + name.count("?") > 10:
        faults.append(Fault(at, "this type is nested too deeply"))
    elif name.endswith("?"):
        return _named(name[:-1], at, faults) | None
    elif inner := re.fullmatch(r"list\[(.+)\]", name):
        return list[_named(inner[1].strip(), at, faults)]  # type: ignore[misc]
    elif inner := re.fullmatch(r"cited\[\s*(.+?)\s*\]", name):
        if kind := CITABLE.get(SYNONYMS.get(inner[1], inner[1])):
            return Cited[kind]  # type: ignore[valid-type]
        faults.append(Fault(at, "`cited` takes str, int, float or date, as in cited[str]? or list[cited[str]]"))
    elif SYNONYMS.get(name, name) in SCALARS:
        return SCALARS[SYNONYMS.get(name, name)]
    else:
        faults.append(Fault(at, unknown("type", name, [*SCALARS, "list[str]"])))
    return Any


def _is_type_name(value: Any) -> bool:
    if not isinstance(value, str):
        return False
    return value.startswith("cited[") or re.split(r"[\[?]", value)[0] in (*SCALARS, *SYNONYMS)


def _is_detailed(spec: dict[str, Any]) -> bool:
    """`{type: float, min: 0}` describes one value, while `{type: str, name: str}` lists two fields."""
    others = [value for key, value in spec.items() if key not in ("type", "items")]
    return "type" in spec and not any(_is_type_name(value) or isinstance(value, list | dict) for value in others)


def _has_limits_or_items(spec: dict[str, Any]) -> bool:
    return "min" in spec or "max" in spec or ("items" in spec and spec["type"] == "list")


def _detailed(spec: dict[str, Any], at: Location, faults: list[Fault]) -> Any:
    faults += [Fault((*at, key), unknown("key", key, DETAILS)) for key in spec if key not in DETAILS]
    optional = isinstance(spec["type"], str) and spec["type"].endswith("?")
    base = spec["type"][:-1] if optional else spec["type"]
    built = _type(base, (*at, "type"), faults)
    if "items" in spec and base != "list":
        faults.append(Fault((*at, "items"), "`items` goes with `type: list`"))
    elif "items" in spec:
        built = list[_type(spec["items"], (*at, "items"), faults)]  # type: ignore[misc]
    limits = _limits(spec, built, at, faults) if built is not Any else {}
    if built is float:
        limits["allow_inf_nan"] = False
    if "description" in spec:
        limits["description"] = str(spec["description"])
    built = Annotated[built, Field(**limits)]
    return built | None if optional else built


def _limits(spec: dict[str, Any], built: Any, at: Location, faults: list[Fault]) -> dict[str, Any]:
    """`min` and `max` bound a number, and the length of text or a list."""
    sized = built is str or get_origin(built) is list
    number = DECIMAL if built is float else WHOLE
    found: dict[str, float] = {}
    for key in [key for key in ("min", "max") if key in spec]:
        if not sized and built not in (int, float):
            faults.append(Fault((*at, key), f"`{key}` goes with a number, text or a list"))
        elif re.fullmatch(LENGTH if sized else number, text := str(spec[key])):
            found[key] = int(text) if re.fullmatch(WHOLE, text) else float(text)
        else:
            faults.append(Fault((*at, key), "expected a number" if built is float else "expected a whole number"))
    if len(found) == 2 and found["min"] > found["max"]:
        faults.append(Fault((*at, "min"), "`min` is above `max`"))
    names = {"min": "min_length", "max": "max_length"} if sized else {"min": "ge", "max": "le"}
    return {names[key]: limit for key, limit in found.items()}


def _fields(spec: dict[str, Any], at: Location, faults: list[Fault]) -> Any:
    if not spec:
        faults.append(Fault(at, "expected at least one field"))
    fields: dict[str, Any] = {}
    for number, (name, part) in enumerate(spec.items()):
        declared = part.get("type") if isinstance(part, dict) and _is_detailed(part) else part
        default = None if isinstance(declared, str) and declared.strip().endswith("?") else ...
        usable = re.fullmatch(r"(?!field_|model_)[a-z]\w*", name) and not hasattr(BaseModel, name)
        fields[name if usable else f"field_{number}"] = (_type(part, (*at, name), faults), Field(default, alias=name))
    return create_model("Output", __config__=REPLY_CONFIG, **fields)


def from_json_schema(schema: Schema, *, linear: bool = False) -> Any:
    """A type whose values are checked against a JSON Schema. With `linear`, by `linear_pattern` wherever it can be."""
    from jsonschema import SchemaError, validators

    try:
        checker = validators.validator_for(schema)
        checker.check_schema(schema)
        shown = inline_refs(schema)
    except SchemaError as error:
        raise ValueError(f"not a valid JSON Schema: {error.message}") from None
    except (TypeError, AttributeError):
        raise ValueError("not a JSON Schema that can be used: check its `$schema` and `$defs`") from None
    except KeyError as error:
        raise ValueError(f"a $ref points to {error}, which the schema does not define") from None
    if re.search(r'"\$(dynamicRef|ref)": "[^#]', json.dumps(schema)):
        raise ValueError("a $ref may only point inside the schema")
    if linear:
        usual = checker.VALIDATORS["pattern"]
        checker = validators.extend(checker, {"pattern": partial(_check_pattern, usual)})  # type: ignore[no-untyped-call]
    validator = checker(schema)

    def check(value: Any) -> Any:
        if errors := list(validator.iter_errors(value)):
            raise ValueError("; ".join(f"{error.json_path}: {error.message[:200]}" for error in errors[:10]))
        return value

    # A recursive part is shown one level deep, and checked in full.
    shown.pop("$defs", None)
    shown = json.loads(re.sub(r'"\$ref": "#[^"]*"', '"description": "nested as above"', json.dumps(shown)))
    return Annotated[Any, AfterValidator(check), WithJsonSchema(shown)]


@lru_cache(maxsize=64)
def linear_pattern(pattern: str) -> SchemaValidator | None:
    """A pattern as pydantic reads it, which never backtracks. None if it needs to, as a look-ahead does."""
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex"))
    except PatternError:
        return None


def _check_pattern(usual: Any, checker: Any, pattern: str, value: Any, schema: Schema) -> Iterator[Exception]:
    from jsonschema import ValidationError

    if not (linear := linear_pattern(pattern)):
        yield from usual(checker, pattern, value, schema)
    elif isinstance(value, str) and not linear.isinstance_python(value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


@dataclass(frozen=True)
class Declared:
    """A type, with the words it was declared in."""

    source: Any
    type: Any = field(compare=False)

    def dump(self) -> Any:
        """As it was written."""
        return reference_to(self.source) if isinstance(self.source, type) else self.source


def _declare(value: Any, *, short: bool) -> Declared | None:
    if value is None or isinstance(value, Declared):
        return value
    if isinstance(value, str) and value.endswith(".json"):
        if short:
            raise ValueError("a JSON Schema goes under `output_schema`")
        try:
            value = json.loads(existing_file(folder(), value, "*.json").read_bytes())
        except (OSError, RecursionError, json.JSONDecodeError) as error:
            raise ValueError(f"cannot read {value}: {error}") from None
    if isinstance(value, type) or (isinstance(value, str) and (":" in value or not short)):
        value = built = resolve_code(value)
        if not isinstance(built, type):
            raise ValueError("expected a class, such as a pydantic model")
    elif short:
        built = build_type(value)
    elif isinstance(value, dict):
        built = from_json_schema(value)
    else:
        raise ValueError("expected a JSON Schema, ./schema.json or ./models.py:Class")
    try:
        shape_of(built)
    except (PydanticUserError, TypeError):
        raise ValueError("expected a pydantic model, or another type that pydantic can validate") from None
    return Declared(value, built)


_DUMP = PlainSerializer(lambda declared: declared and declared.dump())


class Typed(Settings):
    """Adds `output` and `output_schema` to a protocol or a step."""

    output: Annotated[Any, PlainValidator(lambda value: _declare(value, short=True)), _DUMP] = None
    output_schema: Annotated[Any, PlainValidator(lambda value: _declare(value, short=False)), _DUMP] = None

    @model_validator(mode="after")
    def _one_or_the_other(self) -> Self:
        if self.output and self.output_schema:
            refuse([Fault(("output_schema",), "give `output` or `output_schema`, not both")])
        return self

    @property
    def reply(self) -> Any:
        """The declared type, to pass to `run.ask`. None for text."""
        declared = self.output or self.output_schema
        return declared and declared.type

    @property
    def reply_schema(self) -> Schema:
        """The JSON Schema of `reply`."""
        return shape_of(self.reply or str).value_schema
