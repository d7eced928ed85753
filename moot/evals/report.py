"""What an eval found. These models, as JSON, are `moot eval --json` and what the store keeps."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean, median
from typing import Any

from moot.evals.statistics import paired_difference, pass_interval
from moot.messages import Record, Usage


class Debates(Record):
    """`changes` of answer out of `chances` to make one, and rulings that were `swayed` by the speakers' order."""

    chances: int = 0
    changes: int = 0
    to_right: int = 0
    to_wrong: int = 0
    rulings: int = 0
    swayed: int = 0


class Trial(Record):
    """One run of one case. `cause` names the first check that failed, and `detail` says how."""

    case: str
    repeat: int
    run: str
    scope: str
    status: str
    passed: bool
    cause: str | None
    detail: str | None
    answer: str
    usage: Usage
    seconds: float
    turns: int
    debate: Debates | None = None


class Latency(Record):
    """Seconds for a run."""

    median: float
    p95: float


class Difference(Record):
    """The pass rate of the crew under test, less this one's, over the cases that both completed."""

    rate: float
    interval: tuple[float, float]
    significant: bool
    cases: int


class Score(Record):
    """How one crew or baseline did. With no complete case, the figures are None."""

    name: str
    models: list[str]
    voters: int | None = None
    cases: int
    runs: int
    passed: int
    rate: float | None = None
    interval: tuple[float, float] | None = None
    usage: Usage
    usd_per_pass: float | None = None
    calls_per_pass: float | None = None
    latency: Latency | None = None
    turns: float | None = None
    failures: dict[str, int] = {}
    debate: Debates | None = None
    difference: Difference | None = None
    results: list[Trial] = []


class Evaluation(Score):
    """The score of the crew under test, and of those beside it. `spent` also counts judging and unfinished runs."""

    eval: str
    scenario: str
    status: str
    reason: str | None = None
    warnings: list[str] = []
    planned: int  # cases
    repeats: int
    spent: Usage
    baselines: dict[str, Score] = {}
    compared: dict[str, Score] = {}

    @property
    def scores(self) -> list[Score]:
        return [self, *self.compared.values(), *self.baselines.values()]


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
        "difference": _difference(against or {}, cases),
    }


def add_up(usages: Iterable[Usage]) -> Usage:
    parts = list(usages)
    return Usage(
        calls=sum(part.calls for part in parts),
        input_tokens=sum(part.input_tokens for part in parts),
        output_tokens=sum(part.output_tokens for part in parts),
        usd=None if any(part.usd is None for part in parts) else round(sum(part.usd or 0 for part in parts), 10),
    )


def _rate(trials: Sequence[Trial]) -> float:
    return fmean(trial.passed for trial in trials)


def _difference(ours: Mapping[int, Sequence[Trial]], theirs: Mapping[int, Sequence[Trial]]) -> Difference | None:
    if not (gaps := [_rate(ours[case]) - _rate(theirs[case]) for case in ours if case in theirs]):
        return None
    low, high = paired_difference(gaps)
    return Difference(rate=fmean(gaps), interval=(low, high), significant=low > 0 or high < 0, cases=len(gaps))
