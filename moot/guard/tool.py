"""A function that agents may call, and what it declares about itself."""

from __future__ import annotations

import inspect
import re
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any, Literal, TypedDict, Unpack, get_args, get_type_hints, overload

from pydantic import ConfigDict, Field, PydanticUserError, ValidationError, create_model

from moot.errors import CrewError, unknown
from moot.labels import UNTRUSTED, Label, is_closed
from moot.shapes import Schema, inline_refs, problems

Effect = Literal["read", "write", "send", "act"]
Arguments = dict[str, Any]

PORTABLE_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
UNNAMED = "*"  # stands for arguments that a schema lets through without naming them


class ToolError(Exception):
    """Raise this from a tool to tell the model what went wrong, in your own words."""

    def __init__(self, message: str, kind: str = "failed") -> None:
        super().__init__(message)
        self.kind = kind


async def _nobody(question: str) -> str:
    raise RuntimeError("only a tool that an agent called can ask a person")


@dataclass(frozen=True)
class Context:
    """Given to a parameter annotated with it, which the model never sees."""

    run: str
    scope: str
    idempotency_key: str  # the same each time this one call is attempted
    deps: Any = None
    step: str = ""
    labels: set[str] = field(default_factory=set)  # of this call; any that a tool adds go on its result
    # Whether the agent's scope would allow this value for an argument, such as the target of a redirect.
    permits: Callable[[str, Any], bool] = field(default=lambda argument, value: True, repr=False)
    # A person's answer. The run waits for it and then calls the tool anew, so the tool must be repeatable.
    ask: Callable[[str], Awaitable[str]] = field(default=_nobody, repr=False)
    _work: Any = field(default=None, repr=False)


class ToolOptions(TypedDict, total=False):
    name: str
    description: str
    effect: Effect
    yields: Sequence[Label]
    destination: Sequence[str]
    allow: Mapping[str, Any]
    idempotent: bool
    timeout: float
    retries: int
    cache: bool
    asks: bool
    place: str
    locate: Callable[[Arguments], str]


@dataclass(frozen=True, eq=False)
class Tool:
    name: str
    description: str
    parameters: Schema
    function: Callable[..., Any] = field(repr=False)
    _: KW_ONLY
    validate: Callable[[Arguments], Arguments] = field(repr=False)  # to keyword arguments, or raises ValueError
    context_parameter: str | None = None
    effect: Effect | None = None
    yields: Sequence[Label] = ()
    destination: Sequence[str] | None = None  # the arguments that say where data goes
    allow: Mapping[str, Any] = field(default_factory=dict)  # holds for every agent, beside its scope's
    idempotent: bool = False
    timeout: float = 60
    retries: int = 2  # this and `cache` apply to `read` tools alone
    cache: bool = True
    asks: bool = False  # it uses `Context.ask`, so `moot check` lists it among the calls that wait
    place: str | None = None  # the folder that it reads or writes, whose files keep their writers' labels
    locate: Callable[[Arguments], str] | None = field(default=None, repr=False)  # the part of it that a call touches

    def __post_init__(self) -> None:
        if not PORTABLE_NAME.fullmatch(self.name):
            raise CrewError(f"'{self.name}' cannot name a tool; use up to 64 of a-z, A-Z, 0-9, _ and -")
        for key in ("yields", "destination"):
            if isinstance(one := getattr(self, key), str):
                object.__setattr__(self, key, (one,))
        for what, named, choices in (
            ("effect", [self.effect] if self.effect else [], get_args(Effect)),
            ("label", self.yields, get_args(Label)),
            ("argument", [] if self.open_ended else [*(self.destination or ()), *self.allow], self.arguments),
        ):
            if strangers := [name for name in named if name not in choices]:
                raise CrewError(f"tool {self.name}: {unknown(what, str(strangers[0]), choices)}")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    @classmethod
    def from_schema(cls, function: Callable[..., Any], schema: Schema, /, **options: Unpack[ToolOptions]) -> Tool:
        """Make a tool whose arguments a JSON Schema describes. `function` is given them by name."""
        parameters = {"type": "object", "properties": {}, "additionalProperties": False, **inline_refs(schema)}

        def validate(arguments: Arguments) -> Arguments:
            from jsonschema import validators
            from referencing import Registry

            checker = validators.validator_for(parameters)(parameters, registry=Registry())  # which fetches nothing
            if errors := list(checker.iter_errors(arguments))[:10]:
                raise ValueError("; ".join(f"{error.json_path}: {error.message[:200]}" for error in errors))
            return arguments

        declared: dict[str, Any] = {"name": "tool", "description": "", **options}
        context = context_parameter(function)
        return cls(parameters=parameters, function=function, validate=validate, context_parameter=context, **declared)

    @property
    def __wrapped__(self) -> Callable[..., Any]:
        return self.function

    @property
    def arguments(self) -> dict[str, Schema]:
        return self.parameters.get("properties") or {}

    @property
    def open_ended(self) -> bool:
        return bool(self.parameters.get("additionalProperties") or self.parameters.get("patternProperties"))

    @cached_property
    def destinations(self) -> Sequence[str]:
        """With none declared, any free text might be one."""
        if self.destination is not None:
            return self.destination
        free = [name for name, schema in self.arguments.items() if not is_closed(schema, any_number=True)]
        if not free and self.effect != "send":  # then a number, such as an account's, says where it goes
            free = [name for name, schema in self.arguments.items() if not is_closed(schema)]
        return [*free, UNNAMED] if self.open_ended else free

    def acts(self, labels: Collection[str]) -> bool:
        """Whether it counts as `act` for an agent that holds these labels."""
        return self.effect == "act" or (not self.effect and UNTRUSTED in labels)

    @property
    def repeatable(self) -> bool:
        return self.effect == "read" or self.idempotent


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
        for key, parameter in _named_parameters(function).items():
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


def portable(name: str) -> str:
    return re.sub(r"[^\w-]", "_", name, flags=re.ASCII)[:64]


def parameters_of(function: Callable[..., Any]) -> dict[str, bool]:
    """The names that a function takes beside its `Context`, and whether each is required."""
    return {name: parameter.default is parameter.empty for name, parameter in _named_parameters(function).items()}


def _named_parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    context = context_parameter(function)
    return {
        name: parameter
        for name, parameter in inspect.signature(function).parameters.items()
        if name != context and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }


def context_parameter(function: Callable[..., Any]) -> str | None:
    """The name of the parameter annotated `Context`, whether or not annotations are postponed."""
    for name, parameter in inspect.signature(function).parameters.items():
        hint = parameter.annotation
        if Context in (hint, *get_args(hint)) or re.fullmatch(r"(moot\.)?Context( \| None)?", str(hint)):
            return name
    return None
