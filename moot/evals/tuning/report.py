"""What a search found. These models, as JSON, are `moot tune --json` and what the store keeps."""

from __future__ import annotations

from typing import Any, Literal

from moot.core.messages import Usage
from moot.core.records import Record
from moot.evals.report import Difference


class Measured(Record):
    """How one candidate did on so many cases. Its cost is in full, though some of its calls were paid for only once.

    Attributes:
        choices: What it sets in the crew, by path.
        interval: That of its pass rate, at 95%.
        usd_per_case: None if a model has no known price.
        run: One of its runs: the first that did not pass, or else the first.
    """

    name: str
    choices: dict[str, Any]
    cases: int
    rate: float
    interval: tuple[float, float]
    usd_per_case: float | None
    tokens_per_case: float
    calls_per_case: float
    run: str


class Estimate(Record):
    """What a search may spend, at the least and at the most, if calls are of a usual length and none is shared."""

    candidates: int
    search_cases: int
    held_out_cases: int
    calls: tuple[int, int]
    usd: tuple[float, float] | None


class Tuning(Record):
    """The outcome of a search. Until its `status` is `done`, it has no `best`, `original` or `verdict`.

    Attributes:
        aim: In words.
        cost_in: What "cheaper" goes by. That is tokens if no model costs anything, or none has a known price.
        verdict: Whether the held-out cases show that `best` has `met` the aim or `missed` it, or leave that `unsure`.
        best: The crew to use, on the held-out cases. It is the original if no other was found.
        original: The crew as it was, on the same cases.
        rejected: A candidate that the search proposed and those cases did not bear out, as it did on them.
        near_miss: One that would be better still, if it fell short on the search's cases by chance, as it did on them.
        changed: Whether `best` is another crew than the original.
        difference: The pass rate of `best` less the original's, case by case. None if nothing is changed.
        better: Whether the held-out cases show that `best` passes more often, by more than noise.
        cheaper: Whether they show that it costs less.
        cases_needed: If they were too few to tell, about how many cases the scenario would need in all.
        tried: Every candidate, the original first, on as many of the search's cases as it ran.
        frontier: Those of `tried` that no cheaper one did as well as, cheapest first.
        spent: What was really paid for, judging included.
        exhaustive_usd: About what running every candidate on every case would have cost.
    """

    id: str
    scenario: str
    status: str
    reason: str | None = None
    warnings: list[str] = []
    aim: str
    cost_in: Literal["usd", "tokens"]
    search_cases: int
    held_out_cases: int
    verdict: Literal["met", "unsure", "missed"] | None = None
    best: Measured | None = None
    original: Measured | None = None
    rejected: Measured | None = None
    near_miss: Measured | None = None
    changed: bool = False
    difference: Difference | None = None
    better: bool = False
    cheaper: bool = False
    cases_needed: int | None = None
    tried: list[Measured]
    frontier: list[Measured]
    spent: Usage
    exhaustive_usd: float | None = None
