"""A function that agents may call, and what it declares about itself."""

from __future__ import annotations

import inspect
import re
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal, Protocol, TypedDict, Unpack, get_args, overload

from pydantic import PydanticUserError

from moot.core.errors import CrewError, unknown
from moot.core.labels import UNTRUSTED, Label, is_closed
from moot.core.shapes import Schema
from moot.guard.allowlist import as_rule
from moot.guard.schemas import tool_parameters
from moot.guard.signatures import VARIADIC, Signature, is_required, underlying
from moot.guard.validation import check_arguments
from moot.journal.state import State

Effect = Literal["read", "write", "send", "act"]
Arguments = dict[str, Any]

PORTABLE_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
CONTEXT_IN_QUOTES = re.compile(
    r"""((typing\.)?(Optional|Annotated)\[)?['"]?(moot\.)?Context['"]?( \| None|(,.*)?\])?"""
)
FIELD_PATH = re.compile(r"\*|(?!true$)[^.,*$\[\]]+(\.[^.,*\[\]]+)*")
NO_TIME_LIMIT = 10**9  # seconds, for work that only the run's budget should end
UNNAMED = "*"  # stands for arguments that a schema lets through without naming them


class ToolError(Exception):
    """Raise this from a tool to tell the model what went wrong, in your own words."""

    def __init__(self, message: str, kind: str = "failed") -> None:
        super().__init__(message)
        self.kind = kind


class BadTool(CrewError):
    """What a tool declares, or what a crew file says of it, cannot be right."""

    def __init__(self, name: str, problem: str, *, heading: str | None = None) -> None:
        super().__init__(f"{heading or f'tool {name}'}: {problem}")
        self.name, self.problem = name, problem


async def _nobody(question: str) -> str:
    raise RuntimeError("only a tool that an agent called can ask a person")


class _GivesState(Protocol):
    def __call__(self, name: str, *, source: Path | None = None) -> Awaitable[State]: ...


async def _no_state(name: str, *, source: Path | None = None) -> State:
    raise RuntimeError("only a tool, a check, or a function that is a step or a member can use a run's state")


@dataclass(frozen=True)
class Context:
    """Given to a tool's parameter that is annotated with it. The model never sees that parameter.

    Attributes:
        run: The run's id.
        scope: Whose run it is, such as `user-42`, or empty.
        idempotency_key: The same each time this one call is attempted, and different for any other call.
        deps: What the app gave the run as `deps`.
        step: The call's place in the run.
        labels: Those of this call. Any that a tool adds go on its result.
        permits: Whether the agent's scope would allow this value for an argument, such as the target of a redirect.
        ask: Gives a person's answer to a question. The run waits for it and then calls the tool anew, so the tool
            must be repeatable.
        state: Gives the run's `State` of this name. Any other call that asks for one waits until this call ends.
            A state that is to begin from the files at `source` gets their labels.
        toolkits: The entries of the crew's `tools`, by name.
        trusted_inputs: Those of the crew's inputs that no outsider or model can have written.
        granted: The name of each tool that the calling agent has, with the toolkit that gives it.
    """

    run: str
    scope: str
    idempotency_key: str
    deps: Any = None
    step: str = ""
    labels: set[str] = field(default_factory=set)
    permits: Callable[[str, Any], bool] = field(default=lambda argument, value: True, repr=False)
    ask: Callable[[str], Awaitable[str]] = field(default=_nobody, repr=False)
    state: _GivesState = field(default=_no_state, repr=False)
    toolkits: Mapping[str, Any] = field(default_factory=dict, repr=False)
    trusted_inputs: Mapping[str, Any] = field(default_factory=dict, repr=False)
    granted: Mapping[str, Any] = field(default_factory=dict, repr=False)


class ToolOptions(TypedDict, total=False):
    """What `@tool` takes. Each is a field of `Tool`."""

    name: str
    description: str
    effect: Effect
    yields: Sequence[Label]
    destination: Sequence[str]
    vouches: Sequence[str]
    allow: Mapping[str, Any]
    idempotent: bool
    timeout: float
    retries: int
    cache: bool
    asks: bool
    stateful: bool
    place: str
    locate: Callable[[Arguments], str]


@dataclass(frozen=True, eq=False)
class Tool:
    """A function that agents may call, with its schema and what it declares about itself. `@tool` makes one.

    Attributes:
        parameters: The JSON Schema of its arguments.
        validate: Turns a model's arguments into the function's, or raises ValueError.
        context_parameter: The parameter that is given a `Context`.
        effect: `read`, `write` (to something of the crew's own), `send` (data out) or `act` (on the world).
        yields: The labels of what it returns.
        destination: The arguments that say where data goes.
        vouches: The fields of its result that no outsider can choose, such as `email` or `orders.id`, or `*` for all.
        allow: Allowlists that hold for every agent, beside those of its scope.
        idempotent: Whether making a call twice is the same as making it once.
        timeout: In seconds.
        retries: Further attempts after an exception. This and `cache` apply to `read` tools alone.
        cache: Whether a like call in the same run gets the same result, until something is written.
        asks: Whether it uses `Context.ask`, so that `moot check` lists it among the calls that wait.
        stateful: Whether it uses `Context.state`, so that `moot check` follows labels through that. Its `place` is
            then only what the state begins from.
        place: The folder that it reads or writes, whose files keep their writers' labels.
        locate: The part of `place` that a call with these arguments touches.
        signature: Set by `@tool`: how the arguments map onto the function's parameters.
    """

    name: str
    description: str
    parameters: Schema
    function: Callable[..., Any] = field(repr=False)
    _: KW_ONLY
    validate: Callable[[Arguments], Arguments] = field(repr=False)
    context_parameter: str | None = None
    effect: Effect | None = None
    yields: Sequence[Label] = ()
    destination: Sequence[str] | None = None
    vouches: Sequence[str] = ()
    allow: Mapping[str, Any] = field(default_factory=dict)
    idempotent: bool = False
    timeout: float = 60
    retries: int = 2
    cache: bool = True
    asks: bool = False
    stateful: bool = False
    place: str | None = None
    locate: Callable[[Arguments], str] | None = field(default=None, repr=False)
    signature: Signature | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not PORTABLE_NAME.fullmatch(self.name):
            raise CrewError(f"'{self.name}' cannot name a tool; use up to 64 of a-z, A-Z, 0-9, _ and -")
        if isinstance(self.vouches, bool):
            raise BadTool(self.name, 'vouches: name the fields, such as ["email"], or ["*"] for all')
        for key in ("yields", "destination", "vouches"):
            if isinstance(one := getattr(self, key), str):
                object.__setattr__(self, key, (one,))
        if odd := [path for path in self.vouches if not FIELD_PATH.fullmatch(path)]:
            raise BadTool(self.name, f"vouches: '{odd[0]}' names no field; write it as email, orders.id or *")
        try:
            rules = {self.argument_for(name): as_rule(rule) for name, rule in self.allow.items()}
        except ValueError as problem:
            raise BadTool(self.name, f"allow: {problem}") from None
        object.__setattr__(self, "allow", rules)
        if self.destination and self.signature and self.signature.aliases:
            object.__setattr__(self, "destination", tuple(map(self.argument_for, self.destination)))
        for what, named, choices in (
            ("effect", [self.effect] if self.effect else [], get_args(Effect)),
            ("label", self.yields, get_args(Label)),
            ("argument", [] if self.open_ended else [*(self.destination or ()), *self.allow], self.arguments),
        ):
            if unknown_names := [name for name in named if name not in choices]:
                raise BadTool(self.name, unknown(what, str(unknown_names[0]), choices))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    @classmethod
    def from_schema(cls, function: Callable[..., Any], schema: Schema, /, **options: Unpack[ToolOptions]) -> Tool:
        """Make a tool whose arguments a JSON Schema describes. `function` is given them by name."""
        parameters = tool_parameters(schema)
        validate = partial(check_arguments, parameters)
        declared: dict[str, Any] = {"name": "tool", "description": "", **options}
        context = context_parameter(function)
        return cls(parameters=parameters, function=function, validate=validate, context_parameter=context, **declared)

    @property
    def __wrapped__(self) -> Callable[..., Any]:
        return self.function

    @property
    def arguments(self) -> dict[str, Schema]:
        """The schema of each argument, by name."""
        return self.parameters.get("properties") or {}

    def argument_for(self, name: str) -> str:
        """The schema's name for an argument. A rule may call one that has an alias by its parameter's name too."""
        return name if name in self.arguments or not self.signature else self.signature.aliases.get(name, name)

    @property
    def open_ended(self) -> bool:
        """Whether it takes arguments that its schema does not name."""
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
        """Whether a call may be made again without asking anyone."""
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

    inner = underlying(function)
    docstring = parse(_docstring(inner))
    described = {parameter.arg_name.lstrip("*"): parameter.description for parameter in docstring.params}
    name = options.get("name") or getattr(inner, "__name__", type(inner).__name__)
    context = context_parameter(function)
    try:
        signature = Signature(function, context, described)
    except (NameError, TypeError, PydanticUserError) as error:
        cause = str(error).partition(". ")[0]
        raise BadTool(name, f"{cause}; use types that JSON can hold, and Context for the rest") from None
    declared: dict[str, Any] = {"name": name, "description": (docstring.description or "").strip(), **options}
    declared |= {"validate": signature.validate, "signature": signature, "context_parameter": context}
    return Tool(parameters=signature.schema, function=function, **declared)


def _docstring(function: Callable[..., Any]) -> str:
    """An object that can be called is described by its `__call__`, or else by its class."""
    method = type(function).__call__
    own = method.__doc__ if inspect.isfunction(method) and not hasattr(function, "__name__") else None
    return inspect.cleandoc(own) if own else inspect.getdoc(function) or ""


def portable(name: str) -> str:
    """A name that every provider takes for a tool."""
    return re.sub(r"[^\w-]", "_", name, flags=re.ASCII)[:64]


def parameters_of(function: Callable[..., Any]) -> dict[str, bool]:
    """The names that a function takes beside its `Context`, and whether each is required."""
    context = context_parameter(function)
    return {
        name: is_required(parameter)
        for name, parameter in inspect.signature(function).parameters.items()
        if name != context and parameter.kind not in VARIADIC
    }


def context_parameter(function: Callable[..., Any]) -> str | None:
    """The name of the parameter annotated `Context`, whether or not annotations are postponed."""
    for name, parameter in inspect.signature(function).parameters.items():
        hint = parameter.annotation
        if Context in (hint, *get_args(hint)) or CONTEXT_IN_QUOTES.fullmatch(str(hint)):
            return name
    return None
