"""What a search looks for, and what a candidate's results so far say about that."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import ceil, sqrt
from statistics import fmean, pstdev
from typing import Literal

from moot.evals.statistics import RULE_OF_THREE, Z, mean_interval, paired_difference, pass_interval

Verdict = Literal["met", "unsure", "missed"]

MARGIN = 0.01  # a crew that passes this much less often still counts as no worse
SURE = 2.5  # standard errors. A search looks at a candidate many times, so it asks for more than a report does
ROUNDING = 1e-12  # of floats, which must not decide whether an aim is met


@dataclass
class Results:
    """A candidate's pass rate and cost on each case that it has run. All candidates take the cases in one order."""

    rates: list[float] = field(default_factory=list)
    costs: list[float] = field(default_factory=list)
    repeats: int = 1
    unanswered: set[int] = field(default_factory=set)  # the cases on which some call of a model got no reply

    def __len__(self) -> int:
        return len(self.rates)

    @property
    def rate(self) -> float:
        """Its pass rate over all of those cases."""
        return fmean(self.rates)

    @property
    def cost(self) -> float:
        """Its mean cost for a case."""
        return fmean(self.costs)

    @property
    def is_broken(self) -> bool:
        """Whether a model of its is down, so that it seems to cost less than it would."""
        return 2 * len(self.unanswered) > len(self)

    def interval(self, z: float = Z) -> tuple[float, float]:
        """The interval of its pass rate."""
        return pass_interval(self.rates, self.repeats, z)

    def gaps(self, other: Results) -> list[float]:
        """Its rate less the other's, on each case that both have run."""
        return _differences(self.rates, other.rates)

    def is_cheaper(self, other: Results, z: float = Z) -> bool:
        """Whether it costs less, by more than noise."""
        return mean_interval(_differences(self.costs, other.costs), z)[1] < 0

    def is_better(self, other: Results, z: float = Z) -> bool:
        """Whether it passes more often, by more than noise."""
        return paired_difference(self.gaps(other), z)[0] > 0


class Aim(ABC):
    """A condition that a crew must meet, and an order among those that do. By default the cheapest comes first."""

    is_met_by_original = False  # by definition, since each candidate is measured against it

    @abstractmethod
    def is_met(self, results: Results, original: Results) -> bool:
        """Whether the figures meet the condition, with no allowance for noise."""

    @abstractmethod
    def verdict(self, results: Results, original: Results, z: float = Z) -> Verdict:
        """Whether these results show that the condition is met, or missed, by more than noise."""

    @abstractmethod
    def cases_to_tell(self, results: Results, original: Results) -> int:
        """About how many cases would give a verdict, if they went as these did."""

    @abstractmethod
    def shortfall(self, results: Results) -> float:
        """How far they are from the condition, for choosing the nearest when no candidate meets it."""

    def rank(self, results: Results) -> tuple[float, float]:
        """A key that sorts the best first."""
        return results.cost, -results.rate

    def beats(self, one: Results, other: Results, z: float = Z) -> bool:
        """Whether the one comes first by more than noise."""
        return one.is_cheaper(other, z)


@dataclass(frozen=True)
class NoWorse(Aim):
    """The cheapest crew that is no worse than the original."""

    is_met_by_original = True

    def __str__(self) -> str:
        return "the cheapest crew that is no worse than this one"

    def is_met(self, results: Results, original: Results) -> bool:
        # Half of the margin, since the luckiest of many candidates looks better than it is.
        return fmean(results.gaps(original)) >= -MARGIN / 2

    def verdict(self, results: Results, original: Results, z: float = Z) -> Verdict:
        low, high = paired_difference(results.gaps(original), z)
        return _verdict(missed=high < 0, met=low >= -MARGIN)

    def cases_to_tell(self, results: Results, original: Results) -> int:
        gaps = results.gaps(original)
        return _paired_cases_for(gaps, max(fmean(gaps) + MARGIN, -fmean(gaps)))

    def shortfall(self, results: Results) -> float:
        return -results.rate


@dataclass(frozen=True)
class MinPass(Aim):
    """The cheapest crew that reaches a pass rate."""

    rate: float

    def __str__(self) -> str:
        return f"the cheapest crew that passes {100 * self.rate:g}% of cases"

    def is_met(self, results: Results, original: Results) -> bool:
        return results.rate >= self.rate - ROUNDING

    def verdict(self, results: Results, original: Results, z: float = Z) -> Verdict:
        low, high = results.interval(z)
        return _verdict(missed=high < self.rate, met=low >= self.rate)

    def cases_to_tell(self, results: Results, original: Results) -> int:
        spread = sqrt(max(self.rate * (1 - self.rate), MARGIN))
        return _cases_for(spread, max(abs(results.rate - self.rate), MARGIN))

    def shortfall(self, results: Results) -> float:
        return -results.interval()[0]


@dataclass(frozen=True)
class MaxUsd(Aim):
    """The best crew within a cost for each case."""

    usd: float

    def __str__(self) -> str:
        return f"the best crew that costs at most ${self.usd:.10f}".rstrip("0").rstrip(".") + " a case"

    def is_met(self, results: Results, original: Results) -> bool:
        return results.cost <= self.usd + ROUNDING

    def verdict(self, results: Results, original: Results, z: float = Z) -> Verdict:
        low, high = mean_interval(results.costs, z)
        return _verdict(missed=low > self.usd + ROUNDING, met=high <= self.usd + ROUNDING)

    def cases_to_tell(self, results: Results, original: Results) -> int:
        return _cases_for(pstdev(results.costs), max(abs(results.cost - self.usd), self.usd / 100, ROUNDING))

    def shortfall(self, results: Results) -> float:
        return results.cost

    def rank(self, results: Results) -> tuple[float, float]:
        return -results.rate, results.cost

    def beats(self, one: Results, other: Results, z: float = Z) -> bool:
        return one.is_better(other, z)


def cases_to_tell_apart(one: Results, other: Results) -> int:
    """About how many cases would show that two pass rates differ, if they went as these did."""
    gaps = one.gaps(other)
    return _paired_cases_for(gaps, max(abs(fmean(gaps)), MARGIN))


def _paired_cases_for(gaps: Sequence[float], distance: float) -> int:
    return max(_cases_for(sqrt(fmean(each**2 for each in gaps)), distance), ceil(RULE_OF_THREE / distance))


def _verdict(*, missed: bool, met: bool) -> Verdict:
    if missed:
        return "missed"
    return "met" if met else "unsure"


def _cases_for(spread: float, distance: float) -> int:
    """The sample size at which a 95% interval reaches no further than `distance`."""
    return ceil((Z * spread / distance) ** 2)


def _differences(ours: Sequence[float], theirs: Sequence[float]) -> list[float]:
    return [one - other for one, other in zip(ours, theirs, strict=False)]
