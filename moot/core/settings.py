"""The base of everything that a crew file describes."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, LiteralString

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    GetCoreSchemaHandler,
    GetJsonSchemaHandler,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails, InitErrorDetails, PydanticCustomError, core_schema

from moot.core.errors import CrewError, Fault, nearest, unknown
from moot.core.records import DEFER_BUILD

MAX_FAULTS = 50
ENV_REFERENCE = re.compile(r"\$\{(\w+)\}")
PLAIN_WORDS = {
    "missing": "this key is required",
    "dict_type": "expected a mapping of keys to values",
    "model_type": "expected a mapping of keys to values",
    "list_type": "expected a list, such as [a, b]",
    "tuple_type": "expected a list, such as [a, b]",
    "string_type": "expected text",
    "int_type": "expected a whole number",
    "int_parsing": "expected a whole number, in digits alone",
    "float_parsing": "expected a number, in digits alone",
    "too_short": "expected a list of at least {min_length}",
    "too_long": "this is over the limit of {max_length:,} items",
}


# The files being loaded, outermost first.
LOADING: ContextVar[tuple[Path, ...]] = ContextVar("loading", default=())


def folder() -> Path:
    """What paths are relative to: the file that names them."""
    return files[-1].parent if (files := LOADING.get()) else Path.cwd()


def _as_typed(value: Any) -> Any:
    if isinstance(value, dict | list):
        raise ValueError("expected text; put it in quotes if it starts with '{' or '[', or holds ': '")
    return str(value).lower() if isinstance(value, bool) else value


Text = Annotated[str, BeforeValidator(_as_typed)]
"""The type of a field of text. It also takes what YAML reads as a number or a boolean."""


class _OneOrMany:
    """Lets a list of one be written as the item alone."""

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> core_schema.CoreSchema:
        return core_schema.no_info_before_validator_function(self._listed, handler(source))

    def __get_pydantic_json_schema__(self, schema: core_schema.CoreSchema, handler: GetJsonSchemaHandler) -> Any:
        many = handler(schema)
        return {"anyOf": [many, many["items"]]}

    @staticmethod
    def _listed(value: Any) -> Any:
        if value is None:
            return ()
        return value if isinstance(value, list | tuple) else [value]


OneOrMany = _OneOrMany()
"""Lets a list of one be written as the item alone: `Annotated[tuple[Text, ...], OneOrMany]`."""


if TYPE_CHECKING:
    # Type checkers make a constructor of a class's fields only under pydantic's own metaclass.
    from pydantic._internal._model_construction import ModelMetaclass as _RaisesCrewError
else:

    class _RaisesCrewError(type(BaseModel)):
        # Not `__init__`, which pydantic would also call for nested values and so lose their locations.
        def __call__(cls, *args, **fields):
            try:
                return super().__call__(*args, **fields)
            except ValidationError as error:
                raise CrewError(faults_of(error)) from None


class Settings(BaseModel, metaclass=_RaisesCrewError):
    """An immutable pydantic model that refuses unknown keys, naming the nearest valid one.

    Type checkers take its fields as its constructor's arguments. A subclass that accepts more than its fields hold,
    such as a list for a tuple, says so with an `__init__` under `if TYPE_CHECKING:`.
    """

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        defer_build=DEFER_BUILD,
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        if isinstance(data, dict) and cls.model_config.get("extra") == "forbid":
            keys = [field.alias or name for name, field in cls.model_fields.items()]
            if unknown_keys := [str(key) for key in data if key not in keys][: MAX_FAULTS + 1]:
                raise ValidationError.from_exception_data(
                    cls.__name__,
                    [_detail(Fault((key,), _unknown_key(key, keys, data)), nearest(key, keys)) for key in unknown_keys],
                )
        return data


def _unknown_key(key: str, keys: list[str], data: dict[Any, Any]) -> str:
    if data.get(key, "") is None and not nearest(key, keys):
        return unknown("key", key, keys) + " (inside braces, text that holds a comma needs quotes)"
    return unknown("key", key, keys)


def _detail(fault: Fault, meant: str | None = None, kind: LiteralString = "fault") -> InitErrorDetails:
    error = PydanticCustomError(kind, "{message}", {"fault": fault, "meant": meant, "message": fault.message})
    return InitErrorDetails(type=error, loc=fault.location, input=None)


def refuse(faults: Iterable[Fault], kind: LiteralString = "fault") -> None:
    """From inside a validator, report faults at locations below the value being validated."""
    if details := [_detail(fault, kind=kind) for fault in faults]:
        raise ValidationError.from_exception_data("crew", details)


def faults_of(error: ValidationError) -> list[Fault]:
    """pydantic's errors, in our words."""
    return list(map(fault_of, details_of(error)))


def details_of(error: ValidationError) -> list[ErrorDetails]:
    """pydantic also calls a list too short when its items are faulty, which is left out."""
    details = error.errors(include_url=False)
    holders = {detail["loc"][:length] for detail in details for length in range(len(detail["loc"]))}
    return [detail for detail in details if detail["type"] != "too_short" or detail["loc"] not in holders]


def fault_of(detail: ErrorDetails) -> Fault:
    """One of pydantic's errors, in our words."""
    location, context = tuple(part for part in detail["loc"] if part != "[key]"), detail.get("ctx", {})
    if isinstance(fault := context.get("fault"), Fault):
        return fault._replace(location=location)
    if detail["type"] in PLAIN_WORDS:
        return Fault(location, PLAIN_WORDS[detail["type"]].format(**context))
    return Fault(location, detail["msg"].removeprefix("Value error, ").replace("Input should be", "expected"))


def expand(setting: str) -> str:
    """Fill in `${VAR}` from the environment. Done at the moment of use, so that no value is ever stored."""

    def lookup(match: re.Match[str]) -> str:
        if not (value := os.environ.get(match[1])):
            raise CrewError(f"{match[1]} is not set; export it, or put it in .env")
        return value

    return ENV_REFERENCE.sub(lookup, setting)
