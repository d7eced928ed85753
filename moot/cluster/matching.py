"""Which crew a worker plays for a run: its own copy, whose code and files it has, with the run's models and limits."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from pydantic import BaseModel

from moot.compiler.compiled import compile_crew
from moot.compiler.fingerprint import significant_part
from moot.compiler.models import Models
from moot.compiler.roster import models_of
from moot.core.errors import CrewError
from moot.journal.budget import Budget
from moot.models.model import Model
from moot.runtime.crew import Crew
from moot.runtime.manager import stored_crew
from moot.spec.definition import Definition
from moot.store.damage import read_crew

FROM_CALLER: dict[str, type[BaseModel]] = {"model": Model, "budget": Budget}
DIFFERS = "the worker's copy of this crew differs from the one that the run was given, and the worker's was used"
CACHE_SIZE = 64


class ServedCrews:
    """A worker's crews. `model` takes the place of a crew's own, unless a run was given others."""

    def __init__(self, crews: Mapping[str, Crew], model: Models | None) -> None:
        self._crews, self._model = crews, model
        self.served = {name: crew.with_model(model) if model else crew for name, crew in crews.items()}
        self.choose = lru_cache(CACHE_SIZE)(self._choose)

    def offers(self) -> list[tuple[str, ...]]:
        """What the worker tells callers that it has."""
        return [(), *(offer for crew in self._crews.values() for offer in offers_of(_data(crew)))]

    def _choose(self, definition: str, in_eval: bool) -> tuple[Definition, tuple[str, ...]]:
        """A crew, and any warning. An eval must score just what it was asked to."""
        given = read_crew(definition)
        own = self._crews.get(given["name"])
        same = own is not None and _comparable(_data(own), own) == _comparable(given, own)
        if in_eval and not same:
            return stored_crew(definition), ()
        if not own:
            raise CrewError(f"the worker does not serve the crew '{given['name']}'; add it to each worker on the queue")
        if missing := sorted(set(_tools(given)) - set(_tools(_data(own)))):
            raise CrewError(f"the worker's copy of {own.name} lacks the tool '{missing[0]}'; give it this crew file")
        crew = _with_overrides(own, _data(own), given)
        if not any(model for _, model in models_of(crew)):  # the caller left that to the workers
            crew = own.model_copy(update={"budget": crew.budget})
        if self._model and not in_eval and list(models_of(crew)) == list(models_of(own)):
            crew = crew.with_model(self._model)
        return crew, () if same else (DIFFERS,)


def offers_of(crew: Mapping[str, Any]) -> list[tuple[str, ...]]:
    """What a worker must have to play a crew: its name, and each of its tools."""
    return [(crew["name"],), *((crew["name"], tool) for tool in sorted(set(_tools(crew))))]


def _data(crew: Crew) -> Any:
    return json.loads(compile_crew(crew).stored)


def _tools(data: Any, key: str = "") -> Iterator[str]:
    """The names in every agent's list of tools, however deep, without the paths of their files."""
    if key == "tools" and isinstance(data, list):
        yield from (name.rpartition(":")[2] for entry in data if isinstance(entry, dict) for name in entry)
    elif isinstance(data, dict | list):
        for name, part in data.items() if isinstance(data, dict) else enumerate(data):
            yield from _tools(part, str(name))


def _comparable(data: Any, crew: Crew) -> str:
    """Without absolute paths, which differ between machines, or the files of code, which an app may hold itself."""
    return re.sub(r'"/[^"]*"|[^"]*\.py:', "", json.dumps(significant_part(data, crew)))


def _with_overrides(value: Any, own: Any, given: Any, key: str = "") -> Any:
    """A part of the crew, whose data is `own`, with the models and budgets that `given` has in their places."""
    if own == given:
        return value
    if key in FROM_CALLER and isinstance(value, FROM_CALLER[key] | None):
        return FROM_CALLER[key].model_validate(given) if given else given
    if isinstance(value, tuple | list) and isinstance(given, list) and len(given) == len(value):
        return type(value)(map(_with_overrides, value, own, given))
    if not isinstance(value, BaseModel | dict) or not isinstance(own, dict) or not isinstance(given, dict):
        return value
    parts = {name: part for name, part in dict(value).items() if name in given and own.get(name) != given[name]}
    changes = {name: _with_overrides(part, own.get(name), given[name], name) for name, part in parts.items()}
    return value | changes if isinstance(value, dict) else value.model_copy(update=changes)
