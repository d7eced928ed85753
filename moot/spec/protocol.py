"""A protocol as a crew file names it, and the agents and crews that its fields name."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, PlainSerializer, PlainValidator, WithJsonSchema

from moot.core.errors import Fault, Location
from moot.core.plugins import NOT_IMPORTABLE, installed, plugin, plugin_name
from moot.core.references import resolve_code
from moot.core.settings import refuse
from moot.engine.protocol import Protocol as Protocol

ANY_PROTOCOL = {"$comment": "protocol"}


class _AgentName(str):
    """Marks a name for the crew to check."""


AgentName = Annotated[str, AfterValidator(_AgentName)]
"""The type of a protocol's field that names an agent. The crew checks the name when it is loaded."""


def _parse(data: Any) -> Protocol:
    if isinstance(data, Protocol):
        return data
    fields = {"type": data} if isinstance(data, str) else data
    if not isinstance(fields, dict) or not isinstance(kind := fields.get("type"), str):
        raise ValueError(f"a protocol needs a `type`: {', '.join(installed('protocol'))} or ./file.py:Class")
    try:
        chosen = resolve_code(kind) if ":" in kind else plugin("protocol", kind)
        if not (isinstance(chosen, type) and issubclass(chosen, Protocol)) or chosen.__abstractmethods__:
            raise ValueError(f"{kind} is not a subclass of moot.Protocol with a `play` method")
    except ValueError as problem:
        refuse([Fault(("type",), str(problem))])
    protocol: Protocol = chosen.model_validate({key: value for key, value in fields.items() if key != "type"})
    return protocol


def _dump(protocol: Protocol | None, info: Any) -> Any:
    if protocol is None:
        return None
    kind = plugin_name("protocol", type(protocol))
    opaque: list[Any] = []
    fields = protocol.model_dump(
        mode="json", by_alias=True, exclude_defaults=info.exclude_defaults, fallback=opaque.append
    )
    return {"type": f"{NOT_IMPORTABLE}:{type(protocol).__name__}" if opaque else kind, **fields}


AnyProtocol = Annotated[Protocol, PlainValidator(_parse), PlainSerializer(_dump), WithJsonSchema(ANY_PROTOCOL)]
"""The type of a field that holds a nested protocol, written as a crew's own `protocol` is."""


def is_crew(value: Any) -> bool:
    """Whether it is a `Definition`, which holds protocols and tools and so cannot be named by them."""
    return hasattr(value, "crews_within")


def find(value: Any, kind: type, at: Location) -> Iterator[tuple[Location, Any]]:
    """Each value of a kind among a protocol's fields, however deep, with its location. Nested crews are closed."""
    if isinstance(value, kind):
        yield at, value
    elif isinstance(value, Mapping):
        for key, part in value.items():
            yield from find(key, kind, (*at, key))
            yield from find(part, kind, (*at, key))
    elif isinstance(value, list | tuple | set | frozenset):
        for index, part in enumerate(value):
            yield from find(part, kind, (*at, index))
    elif hasattr(type(value), "model_fields") and not is_crew(value):
        for name, field in type(value).model_fields.items():
            if (part := getattr(value, name)) and type(part) not in (str, int):
                yield from find(part, kind, (*at, field.alias or name))


def agent_names(protocol: Protocol) -> Iterator[tuple[Location, str]]:
    """Each field of the type `AgentName`, with its location."""
    return find(protocol, _AgentName, ("protocol",))
