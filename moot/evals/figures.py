"""From trials to the figures of a score."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean, median
from typing import Any

from moot.core.result import add_up
from moot.evals.agreement import agreement_figures
from moot.evals.report import Debates, Difference, Latency, Trial
from moot.evals.statistics import paired_difference, pass_interval


def figures(cases: Mapping[int, Sequence[Trial]], against: Mapping[int, Sequence[Trial]] | None) -> dict[str, Any]:
    """The fields of a Score, from the trials of each complete case."""
    trials = [trial for number in sorted(cases) for trial in cases[number]]
    passed, usage = sum(trial.passed for trial in trials), add_up(trial.usage for trial in trials)
    counts = {"cases": len(cases), "runs": len(trials), "passed": passed, "usage": usage, "results": trials}
    if not trials:
        return counts
    repeats, seconds = len(trials) // len(cases), sorted(trial.seconds for trial in trials)
    debates = [vars(trial.debate) for trial in trials if trial.debate]
    return counts | {
        "rate": passed / len(trials),
        "interval": pass_interval(list(map(_rate, cases.values())), repeats),
        "usd_per_pass": usage.usd / passed if passed and usage.usd is not None else None,
        "calls_per_pass": usage.calls / passed if passed else None,
        "latency": Latency(median=median(seconds), p95=seconds[int(0.95 * len(seconds))]),
        "turns": fmean(trial.turns for trial in trials),
        "failures": dict(Counter(trial.cause for trial in trials if trial.cause).most_common()),
        "debate": Debates(**{key: sum(each[key] for each in debates) for key in debates[0]}) if debates else None,
        "agreement": agreement_figures(trials),
        "difference": difference(against or {}, cases),
    }


def _rate(trials: Sequence[Trial]) -> float:
    return fmean(trial.passed for trial in trials)


def difference(ours: Mapping[int, Sequence[Trial]], theirs: Mapping[int, Sequence[Trial]]) -> Difference | None:
    """Our pass rate less theirs, over the cases that both have."""
    if not (gaps := [_rate(ours[case]) - _rate(theirs[case]) for case in ours if case in theirs]):
        return None
    low, high = paired_difference(gaps)
    return Difference(rate=fmean(gaps), interval=(low, high), significant=low > 0 or high < 0, cases=len(gaps))
