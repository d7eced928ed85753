"""The CREW of a command, which may also be a scenario."""

from __future__ import annotations

from typing import TYPE_CHECKING

from moot.compiler.models import Models
from moot.runtime.crew import Crew
from moot.spec.loading import find_scenario

if TYPE_CHECKING:
    from moot.evals import Scenario


def crew_or_scenario(name: str, model: Models) -> tuple[Crew, Scenario | None]:
    """The crew of this name, with its scenario if that is what the name is."""
    if not find_scenario(name):
        return Crew.load(name, model=model), None
    from moot.evals import Scenario

    scenario = Scenario.load(name, model=model)
    return scenario.crew, scenario
