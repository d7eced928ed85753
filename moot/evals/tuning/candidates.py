"""The crews that a search tries."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count, islice
from typing import Any

from moot.compiler.compiled import compile_crew
from moot.core.digest import digest
from moot.core.errors import CrewError
from moot.evals.settings import ScenarioSettings
from moot.evals.tuning.data import Known, Value, differences, identity_of, values_at, without_secrets
from moot.evals.tuning.editing import NoModel
from moot.evals.tuning.grid import Grid
from moot.evals.tuning.presets import short_names, swaps, votes
from moot.evals.tuning.variants import MOST_CANDIDATES, Variant, Variants, too_many
from moot.evals.tuning.votes import NoVote, vote_site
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
    """The original and then its rivals, with warnings. Raises CrewError.

    The rivals are the combinations of the scenario's `tune`, and then the preset crews on `models`.
    """
    if not scenario.choices and not models:
        raise CrewError(
            "there is nothing to try; name some models (--models A,B), or list values in the scenario's `tune`"
        )
    variants, warnings = Variants(scenario), list[str]()
    listed = list(Grid(scenario).variants()) if scenario.choices else []
    presets = list(islice(_presets(scenario, variants.models(models), warnings), MOST_CANDIDATES)) if models else []
    if 1 + len(listed) + len(presets) > MOST_CANDIDATES:
        raise CrewError(too_many("models"))

    original, whole = scenario.crew, Value.of(scenario.crew)
    seen, rivals, paths = {identity_of(original)}, list[Candidate](), dict.fromkeys(scenario.choices)
    left_out: defaultdict[str, list[str]] = defaultdict(list)
    for number, (name, values) in enumerate([*listed, *presets]):
        try:
            crew = variants.crew(values)
        except NoModel:
            raise
        except CrewError as error:
            left_out[str(error.faults[0])].append(name)
            continue
        if (identity := identity_of(crew)) not in seen:
            seen.add(identity)
            is_listed = number < len(listed)
            choices = values_at(crew, scenario.choices) if is_listed else dict(differences(whole, Value.of(crew)))
            rivals.append(Candidate(_new_name(name, rivals), _written(choices, variants.known), crew))
            paths |= dict.fromkeys(choices)
    for problem, names in left_out.items():
        more = f" and {len(names) - 1} more" if len(names) > 1 else ""
        warnings.append(f"left out '{names[0]}'{more}: {problem}")
    if not rivals:
        raise CrewError("; ".join(["there is nothing to try but the crew as it is", *warnings, "give other values"]))
    return [Candidate(AS_IT_IS, _written(values_at(original, paths), variants.known), original), *rivals], warnings


def _presets(scenario: ScenarioSettings, models: list[Model], warnings: list[str]) -> Iterator[Variant]:
    yield from swaps(scenario.crew, models, short_names(models))
    try:
        site = vote_site(compile_crew(scenario.crew).ready_if_possible().crew, scenario.cases)
    except NoVote as reason:
        warnings.append(f"no votes or cascades are tried: {reason}")
        return
    if site.model and site.model.name not in [model.name for model in models]:
        models = [*models, site.model]
    yield from votes(site, models, short_names(models))


def _new_name(name: str, others: list[Candidate]) -> str:
    taken = {AS_IT_IS, *(each.name for each in others)}
    return next(each for each in chain([name], (f"{name} ({n})" for n in count(2))) if each not in taken)


def _written(values: dict[str, Value], known: Known) -> dict[str, Any]:
    return {path: without_secrets(value.written(known), path) for path, value in values.items()}
