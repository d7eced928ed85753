"""The crews that are worth trying on any set of models: each alone, one agent at a time, early votes and cascades."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations
from math import inf

from moot.evals.tuning.paths import keys_in, walk
from moot.evals.tuning.variants import Variant
from moot.evals.tuning.votes import VoteSite
from moot.models.model import Model
from moot.models.prices import price_of
from moot.spec.definition import Agent, Definition

EARLY_VOTES = ((5, 2), (7, 3))  # the most ballots, and the lead that ends the vote


def swaps(crew: Definition, models: Sequence[Model], names: dict[Model, str]) -> Iterator[Variant]:
    """The whole crew on each model, and then each of its agents."""
    parts = list(walk(crew))
    named = [path for path, part in parts if isinstance(part, Model) and path.endswith(".model")]
    for model in models:
        yield Variant(names[model], dict.fromkeys(named) | {"model": model})
    for path in (path for path, part in parts if isinstance(part, Agent) and part.is_model):
        agent = "/".join(word for word in keys_in(path) if word not in ("agents", "crew", "protocol", "steps", "tools"))
        for model in models:
            yield Variant(f"{agent or keys_in(path)[-1]} on {names[model]}", {f"{path}.model": model})


def votes(site: VoteSite, models: Sequence[Model], names: dict[Model, str]) -> Iterator[Variant]:
    """Early votes and cascades. Of models that cost the same, the later is taken to be the stronger."""
    models = sorted(models, key=_price)
    if site.voters > 1:
        yield from (Variant(f"one ballot of {names[model]}", site.vote([model], None)) for model in models)
    if site.voters > 2:  # so that a lead could spare the last of them
        yield Variant("lead 2", {f"{site.at}.lead": 2})
    for model in filter(_varies, models):
        for most, lead in EARLY_VOTES:
            yield Variant(f"{most}×{names[model]}, lead {lead}", site.vote([model] * most, lead))
    for cheap, dear in combinations(models, 2):
        if _varies(cheap):
            yield Variant(f"2×{names[cheap]} → {names[dear]}", site.vote([cheap, cheap], 2, dear))
    for one, other, dear in combinations(models, 3):
        yield Variant(f"{names[one]}+{names[other]} → {names[dear]}", site.vote([one, other], 2, dear))


def short_names(models: Sequence[Model]) -> dict[Model, str]:
    """Each without its provider, unless another has the same."""
    ids = [model.id for model in models]
    return {model: model.id if ids.count(model.id) == 1 else model.name for model in models}


def _varies(model: Model) -> bool:
    """Whether asking it again may give another answer."""
    return model.temperature != 0 and model.seed is None


def _price(model: Model) -> float:
    price = price_of(model)
    return price.input + price.output if price else inf
