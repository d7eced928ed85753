"""The same crew on other models."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel

from moot.core.errors import CrewError, unknown
from moot.models.model import Model
from moot.spec.definition import Definition
from moot.spec.tools import Code

D = TypeVar("D", bound=Definition)
Models = str | Model | Mapping[str, Any]


def with_model(crew: D, model: Models) -> D:
    """As `Crew.with_model`."""
    is_by_agent = isinstance(model, Mapping) and ("name" not in model or model.keys() <= {"*", *crew.agents})
    named = model if isinstance(model, Mapping) and is_by_agent else {"*": model}
    try:
        models = {name: _model(each) for name, each in named.items()}
    except CrewError as error:
        raise CrewError(
            fault._replace(location=("model", *(key for key in fault.location if key != "name")))
            for fault in error.faults
        ) from None
    return _with_models(crew, models.pop("*", None), models)


def _model(given: Any) -> Model:
    if isinstance(given, Model):
        return given
    return Model(**given) if isinstance(given, Mapping) else Model(name=given)


def _with_models(crew: D, everyone: Model | None, by_agent: Mapping[str, Model]) -> D:
    if everyone:
        crew = _without_models(crew).model_copy(update={"model": everyone})
    for path, model in by_agent.items():
        name, _, inner = path.partition("/")
        if name not in crew.agents:
            raise CrewError(f"model: {unknown('agent', name, crew.agents)}")
        agent = crew.agents[name]
        change: dict[str, Any] = {"model": model}
        if agent.crew:
            change = {
                "crew": _with_models(agent.crew, None, {inner: model}) if inner else with_model(agent.crew, model)
            }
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
