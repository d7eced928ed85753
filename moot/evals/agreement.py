"""How often a vote is right at each level of agreement, so that a user can choose where a person takes over."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from moot.evals.report import Agreement, Trial
from moot.evals.statistics import pass_interval

TALLY_FIELDS = frozenset(["tally", "settled", "agreement"])  # what a vote adds to its answer, unless it is a plain one


def without_tally(fields: dict[str, Any]) -> dict[str, Any]:
    """An output, or its schema's properties, without what a vote has added."""
    is_from_a_vote = fields.keys() >= TALLY_FIELDS
    return {name: fields[name] for name in fields if name not in TALLY_FIELDS} if is_from_a_vote else fields


def agreement_of(output: Any) -> float | None:
    """The share of a vote's voters who gave its answer. None for an output that is not a vote's."""
    if not isinstance(output, dict) or not isinstance(tally := output.get("tally"), dict):
        return None
    if output.keys() >= TALLY_FIELDS and isinstance(output["agreement"], int | float):
        return output["agreement"]
    is_plain = output.keys() == {"answer", "tally"} and all(type(n) is int and n > 0 for n in tally.values())
    return round(max(tally.values()) / sum(tally.values()), 4) if is_plain and tally else None


def agreement_figures(trials: Sequence[Trial]) -> list[Agreement] | None:
    """The figures of each level that the runs had, lowest first. None if no run's output is a vote's."""
    levels = sorted({trial.agreement for trial in trials if trial.agreement is not None})
    return [_at(level, trials) for level in levels] or None


def _at(level: float, trials: Sequence[Trial]) -> Agreement:
    here = [trial.passed for trial in trials if trial.agreement == level]
    kept = [trial for trial in trials if trial.agreement is not None and trial.agreement > level]
    counts = Agreement(agreement=level, runs=len(here), passed=sum(here), kept=len(kept) / len(trials))
    if not kept:
        return counts
    rate = sum(trial.passed for trial in kept) / len(kept)
    # Cases keep unequal numbers of their repeats, so to be safe each counts as one run.
    interval = pass_interval([rate] * len({trial.case for trial in kept}), repeats=1)
    return counts.model_copy(update={"kept_rate": rate, "kept_interval": interval})
