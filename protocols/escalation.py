"""Who decides a vote that its voters leave open, and where a protocol's verdict is in its output."""

from __future__ import annotations

import json
from collections.abc import Callable
from operator import itemgetter
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator, SerializationInfo, TypeAdapter

from moot import AgentName, Protocol
from moot.spec import AnyProtocol


def _parse(value: Any) -> Any:
    """A name alone is always an agent's, so installing a protocol can never change what a crew means."""
    if isinstance(value, dict | Protocol):
        return TypeAdapter(AnyProtocol).validate_python(value)
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError("expected an agent's name, or a protocol such as {type: debate, debaters: [a, b]}")
    return TypeAdapter(AgentName).validate_python(str(value))


def _dump(value: Any, info: SerializationInfo) -> Any:
    if not isinstance(value, Protocol):
        return value
    return TypeAdapter(AnyProtocol).dump_python(value, mode="json", exclude_defaults=info.exclude_defaults)


AgentOrProtocol = Annotated[
    Protocol | str, PlainValidator(_parse, json_schema_input_type=AgentName | AnyProtocol), PlainSerializer(_dump)
]


def with_settings(protocol: Protocol, settings: dict[str, Any]) -> Protocol:
    """A protocol with these keys changed. A plain copy would keep what the original has cached from the old ones."""
    if not settings:
        return protocol
    own = {name: getattr(protocol, name) for name in type(protocol).model_fields}
    return protocol.model_construct(**own | settings)


def verdict_reader(given: dict[str, Any], wanted: dict[str, Any]) -> Callable[[Any], Any] | None:
    """What takes a value of the `wanted` schema from an output of the `given` one. None if it holds none."""
    if given == wanted:
        return lambda output: output
    fields, own = given.get("properties", {}), wanted.get("properties", {})
    for name in ("verdict", "answer"):
        if fields.get(name) == wanted:
            return itemgetter(name)
    if own and all(fields.get(name) == own[name] for name in own):  # as another vote's has, beside its tally
        return lambda output: {name: output[name] for name in own if name in output}
    return None


def verdict_as_text(output: Any) -> str:
    """The verdict for a vote with no type: an output's `answer`, or else all of it."""
    answer = output.get("answer", output) if isinstance(output, dict) else output
    return answer.strip() if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False)
