"""The crews that a search tries."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from moot.compiler.compiled import compile_crew
from moot.core.digest import digest
from moot.evals.settings import ScenarioSettings
from moot.evals.tuning.data import Known, identity_of, values_at, without_secrets
from moot.evals.tuning.grid import Grid
from moot.evals.tuning.variants import Variant, Variants
from moot.models.model import Model
from moot.runtime.crew import Crew

AS_IT_IS = "as it is"


@dataclass(frozen=True)
class Candidate:
    """A crew, a short name for it, and what it sets in the original, by path and as JSON data."""

    name: str
    choices: dict[str, Any]
    crew: Crew

    @property
    def key(self) -> str:
        """The same for two candidates only if they are the same crew."""
        return digest(compile_crew(self.crew).ready().stored)


def candidates_of(scenario: ScenarioSettings, models: Sequence[str | Model]) -> tuple[list[Candidate], list[str]]:
    """The original and then its rivals, with warnings. Raises CrewError."""
    variants = Variants(scenario)
    wanted = list(Grid(scenario).variants()) if scenario.choices else []
    wanted += [Variant(str(each), {"model": each}) for each in models]
    paths = list(scenario.choices)
    found = {
        identity_of(scenario.crew): Candidate(AS_IT_IS, _choices(scenario.crew, paths, variants.known), scenario.crew)
    }
    for name, values in wanted:
        crew = variants.crew(values)
        found.setdefault(identity_of(crew), Candidate(name, _choices(crew, paths, variants.known), crew))
    return list(found.values()), []


def _choices(crew: Crew, paths: list[str], known: Known) -> dict[str, Any]:
    return {path: without_secrets(value.written(known), path) for path, value in values_at(crew, paths).items()}
