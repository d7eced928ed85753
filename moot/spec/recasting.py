"""The same crew on other models."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel

from moot.errors import CrewError, unknown
from moot.models.model import Model
from moot.spec.definition import Definition
from moot.spec.tools import Code

D = TypeVar("D", bound=Definition)


def with_models(crew: D, everyone: Model | None, by_agent: Mapping[str, Model]) -> D:
    """A copy of the crew with every model replaced, and then those of the agents named."""
    if everyone:
        crew = _without_models(crew).model_copy(update={"model": everyone})
    for path, model in by_agent.items():
        name, _, inner = path.partition("/")
        if name not in crew.agents:
            raise CrewError(f"model: {unknown('agent', name, crew.agents)}")
        agent = crew.agents[name]
        if agent.crew:
            change: dict[str, Any] = {
                "crew": with_models(agent.crew, None if inner else model, {inner: model} if inner else {})
            }
        else:
            change = {"model": model}
        crew = crew.model_copy(update={"agents": crew.agents | {name: agent.model_copy(update=change)}})
    return crew


def _without_models(value: Any) -> Any:
    if isinstance(value, Model):
        return None
    if isinstance(value, BaseModel):
        # Only the fields that were given: an update marks a field as given, and would give every input a default.
        fields = value.model_fields_set - {"embeddings"}  # a chat model cannot stand in for that one
        return value.model_copy(update={name: _without_models(getattr(value, name)) for name in fields})
    if isinstance(value, dict):
        return {_without_models(key): _without_models(part) for key, part in value.items()}
    if isinstance(value, Code) and isinstance(value.value, Definition):
        return Code(value.reference, _without_models(value.value))
    return type(value)(map(_without_models, value)) if type(value) in (list, tuple) else value
