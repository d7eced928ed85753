"""Makes a scenario's crew anew with other values, and refuses what the scenario could not run."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, NamedTuple

from pydantic import ValidationError

from moot.compiler.compiled import compile_crew
from moot.compiler.roster import price_faults
from moot.core.errors import CrewError, Fault
from moot.core.settings import LOADING, faults_of
from moot.evals.settings import ScenarioSettings, mismatches
from moot.evals.tuning.editing import edited
from moot.evals.tuning.paths import keys_in, walk
from moot.models.model import Model
from moot.runtime.crew import Crew
from moot.spec.loading import file_of

MOST_CANDIDATES = 500
MODEL_KEYS = ("model", "fallback")
LOOKS_THE_SAME = "a stored run could not tell two of these apart; give each its own name"


def too_many(what: str) -> str:
    """Why a search is refused."""
    return f"that makes more than {MOST_CANDIDATES} candidates, which is the limit; try fewer {what} at a time"


class Variant(NamedTuple):
    """A short name, and what to set in the crew, by path."""

    name: str
    values: Mapping[str, Any]


class Variants:
    """Makes variants of one scenario's crew."""

    def __init__(self, scenario: ScenarioSettings) -> None:
        self._scenario = scenario

    @cached_property
    def known(self) -> dict[str, Model]:
        """The models that a name alone stands for: the first of that name in the crew, or else in the scenario."""
        scenario, known = self._scenario, dict[str, Model]()
        tried = [{keys_in(path)[-1]: value} for path, values in scenario.choices.items() for value in values]
        for path, value in walk([scenario.crew, tried, scenario.baseline, scenario.judge]):
            if isinstance(value, dict) and len(value) > 1 and path.endswith(".model"):
                with suppress(ValidationError), self._in_its_folder():
                    value = Model.model_validate(value)
            if isinstance(value, Model):
                known.setdefault(value.name, value)
        return known

    def with_models(self, value: Any, key: str, replaced: Any = None) -> Any:
        """A value for a key, with each model that it gives by name alone as the known one of that name."""
        if isinstance(value, str) and key in MODEL_KEYS:
            return replaced if isinstance(replaced, Model) and replaced.name == value else self.known.get(value, value)
        if isinstance(value, dict):
            return {name: self.with_models(part, name) for name, part in value.items()}
        return [self.with_models(item, key) for item in value] if isinstance(value, list) else value

    def models(self, given: Sequence[str | Model]) -> list[Model]:
        """The models of `--models`, each once. Raises CrewError."""
        if isinstance(given, str):
            raise CrewError(f"models: expected a list, such as [{given!r}]")
        models: dict[str, Model] = {}
        for each in given:
            try:
                model = Model.model_validate(self.with_models(each, "model"))
            except ValidationError as error:
                raise CrewError(f"models: {faults_of(error)[0].message}") from None
            if models.setdefault(model.model_dump_json(), model) != model:
                raise CrewError(f"models: {LOOKS_THE_SAME}")
        return list(models.values())

    def edited(self, values: Mapping[str, Any]) -> Crew:
        """The crew with these values, whose files are found from the scenario's. Raises CrewError."""
        with self._in_its_folder():
            return edited(self._scenario.crew, values)

    def crew(self, values: Mapping[str, Any]) -> Crew:
        """As `edited`, if it is also safe and fits the scenario."""
        crew = self.edited(values)
        if faults := [fault for fault in self._faults(crew) if fault not in self._own_faults]:
            raise CrewError(faults)
        return crew

    @cached_property
    def _own_faults(self) -> list[Fault]:
        """The faults of the crew as it is, for which no value is to blame."""
        return self._faults(self._scenario.crew)

    def _faults(self, crew: Crew) -> list[Fault]:
        return [*mismatches(self._scenario, crew), *price_faults(crew), *compile_crew(crew).unsafe]

    @contextmanager
    def _in_its_folder(self) -> Iterator[None]:
        file = file_of(self._scenario)
        token = LOADING.set((file,) if file else LOADING.get())
        try:
            yield
        finally:
            LOADING.reset(token)
