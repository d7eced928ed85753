"""Who takes part in an eval. The plan is stored, so that the same command resumes it and a rescore finds its runs."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Literal

from moot.bus import digest
from moot.crew import Crew
from moot.errors import CrewError, unknown
from moot.messages import Record
from moot.models.model import Model
from moot.plugins import installed
from moot.spec.casting import cast_of
from moot.spec.loading import find_file
from moot.spec.roster import models_of

BASELINES = ("single", "vote")


class Entrant(Record):
    """`key` changes with anything about its crew that could change an answer."""

    name: str
    part: Literal["crew", "compared", "baseline"]
    key: str
    models: list[str]
    voters: int | None = None
    simulated: bool = True


class Plan(Record):
    fingerprint: str
    entrants: list[Entrant]
    cases: int
    repeats: int


def entrant(
    name: str, part: Literal["crew", "compared", "baseline"], crew: Crew, *, act: bool, voters: int | None = None
) -> Entrant:
    cast = cast_of(crew).ready()
    models = [(agent, model.name, model.temperature) for agent, model in models_of(cast.crew) if model]
    key = digest(name, cast.fingerprint, models, act)
    names = list(dict.fromkeys(model for _, model, _ in models))
    return Entrant(name=name, part=part, key=key, models=names, voters=voters, simulated=not act)


def rivals(crew: Crew, compare: Sequence[str | Path | Crew | Model], taken: Collection[str]) -> dict[str, Crew]:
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
        spares = (f"{name}-{n}" for n in range(2, len(found) + 5))
        found[next(n for n in (name, *spares) if n not in (crew.name, *found, *taken))] = rival
    return found


def _load(name: str | Path) -> Crew:
    try:
        find_file("crew", name)
    except (ValueError, OSError) as problem:
        raise CrewError(f"{problem}; to compare a model, write it as provider:name") from None
    return Crew.load(name)


def baselines_among(given: Collection[str]) -> list[str]:
    names = [given] if isinstance(given, str) else list(given)
    for name in names:
        if name not in BASELINES:
            raise CrewError(unknown("baseline", name, BASELINES))
    return [name for name in BASELINES if name in names]
