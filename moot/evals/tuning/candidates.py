"""The crews that a search tries."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from moot.compiler.compiled import compile_crew
from moot.core.digest import digest
from moot.evals.settings import ScenarioSettings
from moot.models.model import Model
from moot.runtime.crew import Crew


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
    crew = scenario.crew
    names = [each if isinstance(each, str) else each.name for each in models]
    rivals = [Candidate(name, {"model": name}, crew.with_model(each)) for name, each in zip(names, models, strict=True)]
    return [Candidate("as it is", {}, crew), *rivals], []
