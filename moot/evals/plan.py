"""Who takes part in an eval. The plan is stored, so that the same command resumes it and a rescore finds its runs."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import chain, count
from pathlib import Path
from typing import Literal

from moot.compiler.compiled import CompiledCrew, compile_crew
from moot.compiler.roster import models_of
from moot.core.digest import digest
from moot.core.errors import CrewError, unknown
from moot.core.plugins import installed
from moot.core.records import Record
from moot.evals.exposure import targets_of
from moot.evals.report import Exposure
from moot.models.model import Model
from moot.runtime.crew import Crew
from moot.spec.loading import find_file
from moot.store import StoredEval

BASELINES = ("single", "vote")


class Entrant(Record):
    """A crew that an eval runs. `key` changes with anything about it that could change an answer."""

    name: str
    part: Literal["crew", "compared", "baseline"]
    key: str
    models: list[str]
    voters: int | None = None
    simulated: bool = True
    injected: bool = False
    targets: list[Exposure] = []  # what there is to try, if it is injected


class Plan(Record):
    """What an eval sets out to run. Its `fingerprint` is the same when the same command is given again."""

    fingerprint: str
    entrants: list[Entrant]
    cases: int
    repeats: int
    tunes: bool = False  # it is a search, whose report is a `Tuning`
    under_way: bool = False  # it has yet to be reported on, so any stored report is that of an earlier plan

    @property
    def injected(self) -> bool:
        """Whether it tests the crew's exposure."""
        return self.entrants[0].injected


def plan_of(stored: StoredEval) -> Plan:
    """The plan of a stored eval or search."""
    return Plan.model_validate_json(stored.plan)


def entrant(
    name: str, part: Literal["crew", "compared", "baseline"], crew: Crew, *, act: bool, voters: int | None = None
) -> Entrant:
    """A crew's entry in an eval's plan."""
    compiled = compile_crew(crew).ready()
    key = key_of(name, compiled, compiled.fingerprint, act=act)
    names = list(dict.fromkeys(model.name for _, model in models_of(compiled.crew) if model))
    return Entrant(name=name, part=part, key=key, models=names, voters=voters, simulated=not act)


def with_injection(each: Entrant, crew: Crew) -> Entrant:
    """The same entry for an eval with `inject`, under a key of its own so that no ordinary run is taken for its."""
    changes = {"key": digest(each.key, "injected"), "injected": True, "targets": list(targets_of(crew))}
    return each.model_copy(update=changes)


def key_of(name: str, crew: CompiledCrew, fingerprint: str, *, act: bool) -> str:
    """As `Entrant.key`."""
    models = [(agent, *_answer_settings(model)) for agent, model in models_of(crew.crew) if model]
    return digest(name, fingerprint, models, act)


def _answer_settings(model: Model) -> list[object]:
    """The settings that change its answers. Those that the first release lacked count only if they are given."""
    later = model.model_dump(
        mode="json", include={"reasoning", "top_p", "seed", "stop", "extra_body"}, exclude_defaults=True
    )
    return [model.name, model.temperature, *sorted(later.items())]


def compared_crews(crew: Crew, compare: Sequence[str | Path | Crew | Model], taken: Collection[str]) -> dict[str, Crew]:
    """Other crews, and this one on other models, by names that tell them apart."""
    found: dict[str, Crew] = {}
    for each in [compare] if isinstance(compare, str | Path | Crew | Model) else compare:
        if isinstance(each, Model) or (isinstance(each, str) and each.partition(":")[0] in installed("provider")):
            name, rival = each.name if isinstance(each, Model) else each, crew.with_model(each)
        else:
            rival = each if isinstance(each, Crew) else _load(each)
            name = rival.name
            if any(model is None for _, model in models_of(rival)):  # like is compared with like
                rival = rival.model_copy(update={"model": crew.model})
        names = chain([name], (f"{name}-{n}" for n in count(2)))
        found[next(free for free in names if free not in (crew.name, *found, *taken))] = rival
    return found


def _load(name: str | Path) -> Crew:
    try:
        find_file("crew", name)
    except (ValueError, OSError) as problem:
        raise CrewError(f"{problem}; to compare a model, write it as provider:name") from None
    return Crew.load(name)


def baselines_among(given: Collection[str]) -> list[str]:
    """The baselines that were asked for, in their usual order. Raises CrewError."""
    names = [given] if isinstance(given, str) else list(given)
    for name in names:
        if name not in BASELINES:
            raise CrewError(unknown("baseline", name, BASELINES))
    return [name for name in BASELINES if name in names]
