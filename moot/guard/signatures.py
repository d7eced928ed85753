"""Reads a function's parameters as pydantic does, and calls it with values that are given by name."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from inspect import Parameter
from types import FrameType, MethodType, SimpleNamespace
from typing import Annotated, Any, get_args, get_origin

from pydantic import (
    AliasChoices,
    AliasPath,
    ConfigDict,
    Field,
    PydanticUserError,
    TypeAdapter,
    ValidationError,
    create_model,
)
from pydantic.fields import FieldInfo
from pydantic_core import to_json
from typing_extensions import get_type_hints, is_typeddict

from moot.core.shapes import Schema, has_validators, inline_refs, problems

ABSENT = object()  # the value of an optional argument that was not given, and has no default to pass on
PREFIX = "arg_"  # a parameter may have a name that pydantic keeps for itself
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)


class Signature:
    """What a model may pass to a function: its schema, the check of its arguments, and where each goes in the call.

    `hidden` names the `Context` parameter, and `described` has what the docstring says of each parameter.
    Raises NameError, TypeError or PydanticUserError for a type that cannot be used.
    """

    def __init__(self, function: Callable[..., Any], hidden: str | None, described: Mapping[str, str | None]) -> None:
        self.aliases: dict[str, str] = {}  # each parameter that the model knows by another name, and that name
        self._described = described
        self._parameters = list(inspect.signature(function).parameters.values())
        self._hidden = {hidden, *_fixed_by_partial(function)}
        self._fields: dict[str, Any] = {}
        self._others: Any = None  # the type of the arguments that `**kwargs` takes
        names = _names_around(underlying(function))
        for parameter in self._parameters:
            if parameter.kind in VARIADIC:
                self._add_variadic(parameter, names)
            elif parameter.name not in self._hidden:
                self._add(parameter.name, _evaluated(parameter.annotation, names), parameter.default)
        config = ConfigDict(extra="forbid" if self._others is None else "allow", allow_inf_nan=False)
        typed_extras: dict[str, Any] = {}
        if self._others is not None:
            typed_extras["__pydantic_extra__"] = dict[str, self._others]  # type: ignore[name-defined]
        self._model = create_model("Arguments", __config__=config, **self._fields, **typed_extras)
        self.schema: Schema = inline_refs(self._model.model_json_schema())
        self.has_validators = has_validators(self._model.__pydantic_core_schema__)

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """A model's arguments as the function's, by the names of its parameters. Raises ValueError."""
        try:
            # As JSON, since a strict date or tuple can be given in no other way.
            valid = self._model.model_validate_json(to_json(arguments))
        except ValidationError as error:
            raise ValueError(problems(error)) from None
        named = {key.removeprefix(PREFIX): vars(valid)[key] for key in self._fields}
        others = valid.model_extra or {}
        if taken := others.keys() & {*named, *self._hidden}:  # it would replace a value that is bound or checked
            raise ValueError(f"{min(taken)}: this argument cannot be given")
        return {name: value for name, value in named.items() if value is not ABSENT} | others

    def call_of(self, function: Callable[..., Any], arguments: dict[str, Any]) -> partial[Any]:
        """The call to make with validated arguments."""
        named, placed = dict(arguments), []
        rest = next((each.name for each in self._parameters if each.kind is Parameter.VAR_POSITIONAL), "")
        more = named.pop(rest, []) if PREFIX + rest in self._fields else []
        for parameter in self._parameters:
            if parameter.kind is Parameter.POSITIONAL_ONLY or (more and parameter.kind in POSITIONAL):
                placed.append(named.pop(parameter.name))
        return partial(_without_validate_call(function), *placed, *more, **named)

    def _add(self, name: str, hint: Any, default: Any) -> None:
        if repr(default) == "<factory>":  # how a class's signature shows a `default_factory`
            default = Field(default_factory=lambda: ABSENT)
        if isinstance(default, FieldInfo):
            hint, default = Annotated[hint, default], Parameter.empty
        declared = FieldInfo.from_annotation(hint)
        choices = _alias_choices(declared)
        shown = next((choice for choice in choices if isinstance(choice, str)), name)
        if shown != name:
            self.aliases[name] = shown
        settings: dict[str, Any] = {"validation_alias": AliasChoices(*_each_once([shown, *choices, name]))}
        if default is not Parameter.empty:
            settings["default"] = default
        if self._described.get(name) and not declared.description:
            settings["description"] = self._described[name]
        self._fields[PREFIX + name] = (hint, Field(**settings))

    def _add_variadic(self, parameter: Parameter, names: dict[str, Any]) -> None:
        """One with no type is left out: it is there to pass things on, and a model should not reach through it."""
        try:
            hint = _evaluated(parameter.annotation, names)
        except NameError:
            return
        if _qualifier(hint) == "Unpack" and is_typeddict(keys := get_args(hint)[0]):
            self._add_keys(keys, names)
        elif hint in (Any, object) or not _fits_json(hint):
            return
        elif parameter.kind is Parameter.VAR_POSITIONAL:
            self._add(parameter.name, list[hint], Field(default_factory=list))  # type: ignore[valid-type]
        else:
            self._others = hint

    def _add_keys(self, keys: Any, names: dict[str, Any]) -> None:
        """The keys of the TypedDict in `**kwargs: Unpack[...]` are parameters like any other."""
        for name, hint in get_type_hints(keys, localns=names, include_extras=True).items():
            required = name in keys.__required_keys__  # which is not to be trusted if annotations are postponed
            while (qualifier := _qualifier(hint)) in ("Required", "NotRequired", "ReadOnly"):
                required = required if qualifier == "ReadOnly" else qualifier == "Required"
                hint = get_args(hint)[0]
            if name in self._hidden:
                continue
            if required or not FieldInfo.from_annotation(hint).is_required():
                self._add(name, hint, Parameter.empty)
            else:
                self._add(name, hint, Field(default_factory=lambda: ABSENT))


def underlying(function: Callable[..., Any]) -> Callable[..., Any]:
    """What a `partial` calls in the end. One that was given a name and docstring of its own stands for itself."""
    while isinstance(function, partial) and not hasattr(function, "__name__"):
        function = function.func
    return function


def is_required(parameter: Parameter) -> bool:
    """Whether a parameter has no default, of its own or in a pydantic `Field`."""
    if parameter.default is Parameter.empty or isinstance(parameter.default, FieldInfo):
        return not _field_with_default(parameter)
    return False


def completed(call: Callable[[], Any]) -> Callable[[], Any]:
    """A `partial` of keywords, with its positional-only arguments in place and the defaults of its `Field`s added."""
    if not isinstance(call, partial):
        return call
    function, named = partial(call.func, *call.args), dict(call.keywords)
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # some built-in functions have none
        return call
    placed = []
    for parameter in parameters:
        if parameter.name not in named and (field := _field_with_default(parameter)):
            named[parameter.name] = field.get_default(call_default_factory=True, validated_data=named)
        if parameter.kind is Parameter.POSITIONAL_ONLY and (parameter.name in named or not is_required(parameter)):
            placed.append(named.pop(parameter.name, parameter.default))
    return partial(function, *placed, **named)


def _field_with_default(parameter: Parameter) -> FieldInfo | None:
    found = [parameter.default]
    if parameter.default is Parameter.empty:
        found += getattr(parameter.annotation, "__metadata__", ())
    return next((each for each in found if isinstance(each, FieldInfo) and not each.is_required()), None)


def _fixed_by_partial(function: Callable[..., Any]) -> Iterator[str]:
    """What a `partial` sets is often a connection or a key, which a model should neither see nor replace."""
    while isinstance(function, partial) and not hasattr(function, "__wrapped__"):
        yield from function.keywords
        function = function.func


def _without_validate_call(function: Callable[..., Any]) -> Callable[..., Any]:
    """pydantic's own decorator would run each validator a second time, on what the first had made."""
    if isinstance(function, partial):
        return partial(_without_validate_call(function.func), *function.args, **function.keywords)
    if isinstance(function, MethodType):
        return MethodType(_without_validate_call(function.__func__), function.__self__)
    raw: Callable[..., Any] = getattr(function, "raw_function", function)
    # A decorator that is put on top copies `raw_function`, and must not be skipped.
    return raw if raw is getattr(function, "__wrapped__", None) else function


def _names_around(function: Callable[..., Any]) -> dict[str, Any]:
    """The names that annotations in quotes may use: the module's, and those of the code that defines the function."""
    inner = inspect.unwrap(underlying(inspect.unwrap(function)))
    owner = inner if hasattr(inner, "__qualname__") else type(inner)
    module = sys.modules.get(owner.__module__)
    code = inner if owner is inner else owner.__call__
    names = dict(getattr(code, "__globals__", None) or getattr(module, "__dict__", {}))
    enclosing = []
    frame: FrameType | None = inspect.currentframe() if "." in owner.__qualname__ else None
    while frame:
        is_same_module = frame.f_globals.get("__name__") == owner.__module__
        if is_same_module and owner.__qualname__.startswith(f"{frame.f_code.co_qualname}."):
            enclosing.append(frame.f_locals)
        frame = frame.f_back
    for local in reversed(enclosing):
        names |= local
    return names | {each.__name__: each for each in getattr(inner, "__type_params__", ())}


def _evaluated(annotation: Any, names: dict[str, Any]) -> Any:
    """One annotation alone, so that a return type that is imported only for type checkers does no harm."""
    if annotation is Parameter.empty:
        return Any
    holder = SimpleNamespace(__annotations__={"it": annotation})
    return get_type_hints(holder, names, dict(names), include_extras=True)["it"]


def _qualifier(hint: Any) -> str | None:
    """By name, since `typing` and `typing_extensions` may each have their own `Unpack` or `ReadOnly`."""
    return getattr(get_origin(hint), "__name__", None)


def _fits_json(hint: Any) -> bool:
    try:
        TypeAdapter(hint).json_schema()
    except (TypeError, PydanticUserError):
        return False
    return True


def _alias_choices(field: FieldInfo) -> list[str | AliasPath]:
    alias = field.validation_alias or field.alias
    if isinstance(alias, AliasChoices):
        return alias.choices
    return [alias] if alias else []


def _each_once(choices: list[str | AliasPath]) -> list[str | AliasPath]:
    return [choice for position, choice in enumerate(choices) if choice not in choices[:position]]
