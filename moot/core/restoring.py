"""A value is validated once. When it is needed again, it is made from its stored data without its validators.

They may convert, count or look things up, so a second run of them would give another value.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import is_dataclass
from functools import lru_cache, partial
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, PlainValidator, PydanticUserError, RootModel, TypeAdapter
from pydantic_core import to_json
from typing_extensions import get_type_hints, is_typeddict

from moot.core.messages import Message, Validated, plain
from moot.core.shapes import Shape

UNFIT = (ValueError, TypeError, NameError, PydanticUserError)


def body_as(shape: Shape, message: Message[Any], messages: Sequence[Message[Any]]) -> Any:
    """The value in one of a run's messages, validated now unless it has been. Raises ValueError."""
    value = _value_in(message)
    if not is_validated(message, shape) or shape.is_instance(value):
        return shape.validate(value)
    earlier = (messages[n] for n in reversed(range(min(message.seq, len(messages)))))
    return plain(value) if shape.is_stand_in else restored(shape, plain(value), earlier)


def output_as(shape: Shape, output: Any, messages: Sequence[Message[Any]], fit: Callable[[Any], Any]) -> Any:
    """A protocol's output in a shape: by `fit`, unless it is the data of a value that the run has validated."""
    data = plain(output)
    sources = [each for each in messages if is_validated(each, shape) and plain(_value_in(each)) == data]
    if not sources or shape.is_instance(output):
        return fit(output)
    return body_as(shape, next((each for each in sources if shape.is_instance(each.body)), sources[0]), messages)


def is_validated(message: Message[Any], shape: Shape) -> bool:
    """Whether a message's value has been through the validators of this shape's class."""
    return isinstance(message, Validated) and message.validated_as == shape.name


def restored(shape: Shape, data: Any, earlier: Iterable[Message[Any]] = ()) -> Any:
    """The value that was stored as `data`. `earlier` are the messages before it, latest first. Raises ValueError."""
    if _only_checks(shape):
        return shape.validate(data)
    with suppress(*UNFIT):
        if _is_whole(value := constructed(shape.type, data)) and plain(value) == data:
            return value
    # Its data does not hold all of it, as when a field is excluded. What the model wrote does.
    for text in (message.text for message in earlier if message.kind == "model_reply"):
        with suppress(*UNFIT):
            if plain(value := with_stored_defaults(shape.parse(text), data)) == data:
                return value
    with suppress(*UNFIT):  # its serialisers may undo what its validators did
        if plain(value := shape.validate(data)) == data:
            return value
    with suppress(*UNFIT):
        return constructed(shape.type, data)
    return shape.validate(data)


def with_stored_defaults(value: Any, data: Any) -> Any:
    """Give a value that was made anew the defaults that it first had, since one such as an id differs each time."""
    if isinstance(value, BaseModel) and isinstance(data, dict):
        for name, field in type(value).model_fields.items():
            key = field.serialization_alias or name
            if key in data and field.default_factory and name not in value.model_fields_set:
                with suppress(*UNFIT):
                    vars(value)[name] = constructed(field.annotation, data[key])
            elif key in data:
                with_stored_defaults(getattr(value, name), data[key])
    elif isinstance(value, dict) and isinstance(data, dict):
        for key in value.keys() & data.keys():
            with_stored_defaults(value[key], data[key])
    elif isinstance(value, list | tuple) and isinstance(data, list):
        for item, stored in zip(value, data, strict=False):
            with_stored_defaults(item, stored)
    return value


def constructed(kind: Any, data: Any) -> Any:
    """JSON data as a type, with none of that type's validators run. Raises one of UNFIT."""
    return _adapter(kind).validate_json(to_json(data))


def _value_in(message: Message[Any]) -> Any:
    return message.body.output if message.kind == "status" else message.body


def _is_whole(value: Any) -> bool:
    """Whether a value has no part that is kept out of its data."""
    if isinstance(value, BaseModel):
        kind = type(value)
        if kind.__private_attributes__ or any(field.exclude for field in kind.model_fields.values()):
            return False
        return _is_whole(vars(value))
    if isinstance(value, dict | list | tuple):
        return all(map(_is_whole, value.values() if isinstance(value, dict) else value))
    return not hasattr(value, "get_secret_value")


@lru_cache(maxsize=1024)
def _only_checks(shape: Shape) -> bool:
    """Whether the type reads what it writes, and runs none of a user's code to do so."""
    adapter: TypeAdapter[Any] = TypeAdapter(shape.type)
    with suppress(PydanticUserError):
        return not _has_code(adapter.core_schema) and adapter.json_schema() == adapter.json_schema(mode="serialization")
    return False


def _has_code(node: Any) -> bool:
    if isinstance(node, list | tuple):
        return any(map(_has_code, node))
    if not isinstance(node, dict):
        return False
    if callable(function := node.get("function")):
        return not (getattr(function, "__module__", None) or "").startswith("moot.")
    return bool(node.get("post_init")) or any(map(_has_code, node.values()))


@lru_cache(maxsize=1024)
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(_without_validators(kind))


def _without_validators(kind: Any) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return _without_validators(arguments[0])
    if origin is None and isinstance(kind, type) and issubclass(kind, BaseModel):
        return Annotated[Any, PlainValidator(partial(_model, kind))]
    if origin is None and (is_dataclass(kind) or is_typeddict(kind)):
        return Annotated[Any, PlainValidator(partial(_record, kind))]
    if origin is None or origin is Literal or not arguments:
        return kind
    generic: Any = Union if origin is UnionType else origin
    return generic[tuple(map(_without_validators, arguments))]


def _model(kind: type[BaseModel], data: Any) -> BaseModel:
    fields = kind.model_fields
    if issubclass(kind, RootModel):
        return kind.model_construct(constructed(fields["root"].annotation, data))
    names = {field.serialization_alias or name: name for name, field in fields.items()}
    required = {key for key, name in names.items() if fields[name].is_required() and not fields[name].exclude}
    if not isinstance(data, dict) or not required <= data.keys():
        raise ValueError("it lacks a field")
    computed = {field.alias or name for name, field in kind.model_computed_fields.items()}
    extra = {key: data[key] for key in data if key not in names and key not in computed}
    if extra and kind.model_config.get("extra") != "allow":
        raise ValueError("it has another class's field")
    values = {name: constructed(fields[name].annotation, data[key]) for key, name in names.items() if key in data}
    return kind.model_construct(**values, **extra)


def _record(kind: Any, data: Any) -> Any:
    """A dataclass or a TypedDict."""
    types = get_type_hints(kind)
    if not isinstance(data, dict) or not data.keys() <= types.keys():
        raise ValueError("it has another class's field")
    values = {name: constructed(types[name], value) for name, value in data.items()}
    if is_typeddict(kind):
        return values
    if not values.keys() >= kind.__dataclass_fields__.keys():
        raise ValueError("it lacks a field")
    record = object.__new__(kind)
    for name, value in values.items():
        object.__setattr__(record, name, value)  # it may be frozen
    return record
