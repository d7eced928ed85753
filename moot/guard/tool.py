"""`@tool`: a function that agents may call, and what it declares about itself."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict, Unpack, get_args, get_type_hints, overload

from pydantic import ConfigDict, Field, PydanticUserError, ValidationError, create_model

from moot.errors import CrewError, unknown
from moot.shapes import Schema, inline_refs, problems

Effect = Literal["read", "write", "send", "act"]
Arguments = dict[str, Any]

PORTABLE_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")


@dataclass(frozen=True)
class Context:
    """Given to a parameter annotated with it, which the model never sees."""

    run: str
    scope: str
    idempotency_key: str  # the same each time this one call is attempted
    deps: Any = None


@dataclass(frozen=True, eq=False)
class Tool:
    name: str
    description: str
    parameters: Schema
    function: Callable[..., Any] = field(repr=False)
    validate: Callable[[Arguments], Arguments] = field(repr=False)  # to keyword arguments, or raises ValueError
    context_parameter: str | None = None
    effect: Effect | None = None
    idempotent: bool = False
    timeout: float = 60

    def __post_init__(self) -> None:
        if not PORTABLE_NAME.fullmatch(self.name):
            raise CrewError(f"'{self.name}' cannot name a tool; use up to 64 of a-z, A-Z, 0-9, _ and -")
        if self.effect not in (None, *get_args(Effect)):
            raise CrewError(f"tool {self.name}: {unknown('effect', str(self.effect), get_args(Effect))}")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    @property
    def __wrapped__(self) -> Callable[..., Any]:
        return self.function

    @property
    def repeatable(self) -> bool:
        return self.effect == "read" or self.idempotent


class ToolOptions(TypedDict, total=False):
    name: str
    description: str
    effect: Effect
    idempotent: bool
    timeout: float


@overload
def tool(function: Callable[..., Any], /, **options: Unpack[ToolOptions]) -> Tool: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Make a tool of a sync or async function. Its type hints and docstring become the schema."""
    if function is None:
        return lambda function: tool(function, **options)
    from docstring_parser import parse

    docstring = parse(inspect.getdoc(function) or "")
    described = {parameter.arg_name: parameter.description for parameter in docstring.params}
    name = options.get("name") or getattr(function, "__name__", "tool")
    context = context_parameter(function)
    try:
        hints = get_type_hints(function, include_extras=True)
        # Fields go by alias, since a parameter may have a name that pydantic keeps for itself.
        fields: dict[str, Any] = {}
        for key, parameter in inspect.signature(function).parameters.items():
            if key != context and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                default = ... if parameter.default is parameter.empty else parameter.default
                notes: dict[str, Any] = {"description": described[key]} if described.get(key) else {}
                fields[f"arg_{key}"] = (hints.get(key, Any), Field(default, alias=key, **notes))
        model = create_model(name, __config__=ConfigDict(extra="forbid", allow_inf_nan=False), **fields)
        parameters = inline_refs(model.model_json_schema())
    except (NameError, TypeError, PydanticUserError) as error:
        cause = str(error).partition(". ")[0]
        raise CrewError(f"tool {name}: {cause}; use types that JSON can hold, and Context for the rest") from None

    def validate(arguments: Arguments) -> Arguments:
        try:
            return {key.removeprefix("arg_"): value for key, value in model.model_validate(arguments)}
        except ValidationError as error:
            raise ValueError(problems(error)) from None

    declared: dict[str, Any] = {"name": name, "description": (docstring.description or "").strip(), **options}
    return Tool(parameters=parameters, function=function, validate=validate, context_parameter=context, **declared)


def context_parameter(function: Callable[..., Any]) -> str | None:
    """The name of the parameter annotated `Context`, whether or not annotations are postponed."""
    for name, parameter in inspect.signature(function).parameters.items():
        hint = parameter.annotation
        if Context in (hint, *get_args(hint)) or re.fullmatch(r"(moot\.)?Context( \| None)?", str(hint)):
            return name
    return None
