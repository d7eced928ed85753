"""A crew as JSON data, in the words that a crew file would use, and where two crews differ."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from moot.agents.strategies import Strategy
from moot.compiler.compiled import compile_crew
from moot.compiler.roster import models_of
from moot.core.digest import digest
from moot.core.plugins import reference_to
from moot.core.secrets import refuse_literal, without_keys
from moot.evals.tuning.paths import WrongPath, key_for, keys_in, keys_of, parts_of
from moot.models.model import Model
from moot.runtime.crew import Crew
from moot.spec.definition import Agent
from moot.spec.role import Role, is_shipped

HIDDEN = "[secret]"
FREE_FORM = ("extra_body", "bind")  # elsewhere, a crew that spells out a secret is refused

Known = Mapping[str, Model]  # the models that a name alone stands for


class Value(NamedTuple):
    """A part of a crew, with its data. That comes from the whole crew's, since only a field knows how it is written."""

    held: Any
    data: Any

    @classmethod
    def of(cls, held: Any) -> Value:
        """The value of a whole crew, a model, or a default."""
        if isinstance(held, BaseModel):
            data = held.model_dump(mode="json", by_alias=True, exclude_defaults=True)
            return cls(held, {"type": "native"} if type(held) is Strategy else data)
        return cls(held, to_jsonable_python(held, fallback=reference_to))

    def part(self, key: Any) -> Value:
        """The value under a key or an index, though it is only a default."""
        held, data = parts_of(self.held).get(key), parts_of(self.data)
        return Value(held, data[key]) if key in data else Value.of(held)

    def at(self, path: str, inherited: Model | None = None) -> Value:
        """Where the path leads, with a model that is left out as the one inherited. Raises WrongPath."""
        value = self
        for word in keys_in(path):
            is_settings = isinstance(value.held, BaseModel)
            if is_settings and isinstance(model := getattr(value.held, "model", None), Model):
                inherited = model
            value = value.part(word if word in parts_of(value.data) else key_for(value.held, word))
            if is_settings and word == "model" and value.held is None:
                value = Value.of(inherited)
        return value

    def written(self, known: Mapping[str, Model] = {}) -> Any:
        """Its data, with the short forms that people write."""
        held, data = self
        if isinstance(held, Role) and is_shipped(held):
            return held.name
        if isinstance(held, Model) and data == Value.of(known.get(held.name) or Model(name=held.name)).data:
            return held.name
        if isinstance(data, list):
            return [self.part(index).written(known) for index in range(len(data))]
        if not isinstance(data, dict):
            return data
        data = {key: self.part(key).written(known) for key in data}
        if isinstance(held, Agent) and "tools" in data:
            data["tools"] = [next(iter(each)) if list(each.values()) == [{}] else each for each in data["tools"]]
        return data


def values_at(crew: Crew, paths: Collection[str]) -> dict[str, Value]:
    """The value at each path. It is None at one that leads nowhere in this crew."""
    whole, model = Value.of(crew), compile_crew(crew).ready_if_possible().crew.model
    values = dict.fromkeys(paths, Value(None, None))
    for path in paths:
        with suppress(WrongPath):
            values[path] = whole.at(path, model)
    return values


def differences(old: Value, new: Value, at: str = "") -> Iterator[tuple[str, Value]]:
    """The paths and values that turn one crew into another."""
    if old.data == new.data:
        return
    if at and not _is_alike(old, new):
        yield at, new
        return
    for word, key in (keys_of(old.held) | keys_of(new.held)).items():
        yield from differences(old.part(key), new.part(key), f"{at}.{word}" if at else word)


def _is_alike(old: Value, new: Value) -> bool:
    """Whether one is best told as the other with some parts changed."""
    if isinstance(old.held, Model) and isinstance(new.held, Model):
        return old.held.name == new.held.name
    if isinstance(old.held, Role) or type(old.held) is not type(new.held):
        return False
    if isinstance(old.held, list | tuple):
        are_steps = not any(word.isdecimal() for word in keys_of(old.held))
        return are_steps and keys_of(old.held) == keys_of(new.held)
    return isinstance(old.held, BaseModel | dict) and not any(
        "." in word for word in keys_of(old.held) | keys_of(new.held)
    )


def identity_of(crew: Crew) -> str:
    """A digest that is the same for crews that differ only in where they name their agents' models."""
    crew = crew.model_copy(update={"model": compile_crew(crew).ready_if_possible().crew.model})
    rest = crew.model_dump(mode="json", exclude={"model": True, "agents": {"__all__": {"model"}}})
    models = sorted((name, model.model_dump_json() if model else "") for name, model in models_of(crew))
    return digest(json.dumps(rest, sort_keys=True), models)


def without_secrets(data: Any, path: str) -> Any:
    """The data at a path, fit for a report."""
    if isinstance(data, dict):
        return {key: without_secrets(part, f"{path}.{key}") for key, part in data.items()}
    if isinstance(data, list):
        return [without_secrets(item, path) for item in data]
    if not isinstance(data, str):
        return data
    *outer, key = keys_in(path)
    try:
        if any(word in FREE_FORM for word in outer):
            refuse_literal(key, data)
    except ValueError:
        return HIDDEN
    return without_keys(data, HIDDEN)
