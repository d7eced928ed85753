"""The base class of protocols, ours and users' alike."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Annotated, Any, cast

from pydantic import AfterValidator, ConfigDict, PlainSerializer, PlainValidator, WithJsonSchema

from moot.errors import Fault, Location
from moot.outline import Outline, Turn
from moot.plugins import NOT_IMPORTABLE, installed, plugin, reference_to
from moot.references import resolve_code
from moot.run import Run, Stage
from moot.settings import Settings, refuse
from moot.shapes import Schema
from moot.templates import Names

ANY_PROTOCOL = {"$comment": "protocol"}


class _AgentName(str):
    """Marks a name for the crew to check."""


AgentName = Annotated[str, AfterValidator(_AgentName)]


class Protocol(Settings):
    """How a crew's agents take turns. A subclass's fields are its keys in the crew file."""

    model_config = ConfigDict(validate_default=True)

    @abstractmethod
    async def play(self, run: Run, task: str) -> Any:
        """Return the crew's output. It is played again on resume, so all outside work must go through `run`."""

    def outline(self) -> Iterable[Turn] | None:
        """Who hears whom, and how often. Without one, everyone is taken to hear everyone, any number of times."""
        return None

    def faults(self, names: Names) -> Iterator[Fault]:
        """What else is wrong with these fields, found when the crew is loaded. Templates may use `names`."""
        return iter(())

    def needs_task(self) -> bool:
        """Whether to refuse a run that is given no task."""
        return False

    def output_fields(self) -> Schema | None:
        """The schema of the output, if known, so that templates which use it are checked."""
        return None

    def _stage(self, outer: Stage, name: str, inputs: Mapping[str, Any]) -> Stage:
        return replace(outer, name=name_of(self), play=self.play, outline=outline_of(self))


def outline_of(protocol: Protocol) -> Outline | None:
    owner, outline = protocol.__dict__.get("_outline", (None, None))
    if owner is not protocol:  # a copy of a protocol carries the original's
        outline = None if (turns := protocol.outline()) is None else Outline(turns)
        protocol.__dict__["_outline"] = protocol, outline
    return cast("Outline | None", outline)


def name_of(protocol: Protocol) -> str:
    return type(protocol).__name__.lower()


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
    reference = reference_to(type(protocol))
    kind = next((name for name, point in installed("protocol").items() if point.value == reference), reference)
    opaque: list[Any] = []
    fields = protocol.model_dump(
        mode="json", by_alias=True, exclude_defaults=info.exclude_defaults, fallback=opaque.append
    )
    return {"type": f"{NOT_IMPORTABLE}:{type(protocol).__name__}" if opaque else kind, **fields}


AnyProtocol = Annotated[Protocol, PlainValidator(_parse), PlainSerializer(_dump), WithJsonSchema(ANY_PROTOCOL)]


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
    elif hasattr(type(value), "model_fields") and (isinstance(value, Protocol) or not hasattr(value, "_stage")):
        for name, field in type(value).model_fields.items():
            if (part := getattr(value, name)) and type(part) not in (str, int):
                yield from find(part, kind, (*at, field.alias or name))


def agent_names(protocol: Protocol) -> Iterator[tuple[Location, str]]:
    return find(protocol, _AgentName, ("protocol",))
