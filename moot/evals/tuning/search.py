"""Which candidate to run next, and which one to propose. Nothing here knows what a crew is.

Every candidate runs a few cases. Then the most promising one runs as many again, and so on, until it has run them all
or is shown not to do. Those that wait behind it run further only if they might yet beat it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from moot.evals.tuning.aims import SURE, Aim, Results, Verdict, cases_to_tell_apart

ORIGINAL = 0  # the first candidate is the crew as it is
FIRST_CASES = 16
FIRST_SHARE = 1 / 40  # of the search's cases, if that is more


class Search:
    """The state of a search over so many `cases`. Its caller runs what `steps` asks for, and adds to `results`."""

    def __init__(self, aim: Aim, candidates: int, cases: int, repeats: int = 1) -> None:
        self.aim, self.cases = aim, cases
        self.results = [Results(repeats=repeats) for _ in range(candidates)]
        self.first_cases = min(cases, max(FIRST_CASES, round(cases * FIRST_SHARE)))
        self.open = list(range(candidates))  # those that may run further
        self.dropped: list[int] = []

    def steps(self) -> Iterator[tuple[int, int]]:
        """A candidate, and how many cases it is to have run."""
        for candidate in range(len(self.results)):
            yield candidate, self.first_cases
        self._prune(list(self.open))
        while self.open:
            candidate = min(self.open, key=lambda each: self.aim.rank(self.results[each]))
            cases = min(self.cases, 2 * len(self.results[candidate]))
            if self.aim.is_met_by_original and len(self.results[ORIGINAL]) < cases:
                yield ORIGINAL, cases
            yield candidate, cases
            self._prune(list(self.open) if cases == self.cases else [candidate])  # a finished one may beat others

    def proposal(self) -> int:
        """Once the steps are over: the first of those that meet the aim, or else the nearest to it."""
        if qualified := self._qualified():
            return min(qualified, key=lambda each: self.aim.rank(self.results[each]))
        return min([ORIGINAL, *self._working()], key=lambda each: self.aim.shortfall(self.results[each]))

    @property
    def has_found_one(self) -> bool:
        """Whether any candidate met the aim on all of the search's cases."""
        return bool(self._qualified())

    def near_miss(self) -> int | None:
        """One that would beat the proposal, and whose falling short of the aim may be only bad luck."""
        proposal, original = self.results[self.proposal()], self.results[ORIGINAL]
        near = [
            each
            for each in self._working()
            if len(results := self.results[each]) == self.cases
            and self.aim.beats(results, proposal)
            and self.aim.verdict(results, original) == "unsure"
        ]
        return min(near, key=lambda each: self.aim.shortfall(self.results[each]), default=None)

    def frontier(self) -> list[int]:
        """The candidates that no cheaper one did as well as, cheapest first.

        They have run different numbers of cases, so each is held to the low end of its interval.
        """
        frontier: list[int] = []
        for each in sorted(
            self._working(), key=lambda each: (self.results[each].cost, -self.results[each].interval()[0])
        ):
            results = self.results[each]
            if not frontier or results.interval()[0] > self.results[frontier[-1]].interval()[0]:
                frontier = [*(other for other in frontier if self.results[other].rate < results.rate), each]
        return frontier

    def _working(self) -> list[int]:
        """The candidates that have run, and whose models are not down."""
        return [each for each, results in enumerate(self.results) if results and not results.is_broken]

    def _qualified(self) -> list[int]:
        """The candidates that met the aim on every case. One that passes nothing may only be failing for free."""
        original = self.results[ORIGINAL]
        finished = (each for each, results in enumerate(self.results) if len(results) == self.cases)
        working = (each for each in finished if self.results[each].rate and not self.results[each].is_broken)
        found = [each for each in working if self.aim.is_met(self.results[each], original)]
        return sorted({ORIGINAL, *found}) if self.aim.is_met_by_original else found

    def _prune(self, candidates: Sequence[int]) -> None:
        """Close those of these candidates that are finished, hopeless or beaten."""
        aim, qualified = self.aim, self._qualified()
        self.open = [each for each in self.open if each not in qualified and len(self.results[each]) < self.cases]
        for each in (each for each in candidates if each in self.open):
            results = self.results[each]
            is_hopeless = results.is_broken or aim.verdict(results, self.results[ORIGINAL], SURE) == "missed"
            if is_hopeless or any(aim.beats(self.results[other], results, SURE) for other in qualified):
                self.open.remove(each)
                self.dropped.append(each)


@dataclass(frozen=True)
class Conclusion:
    """What the held-out cases make of a proposal. Unless it is `taken`, the original stays."""

    taken: bool
    verdict: Verdict
    cases_needed: int | None = None  # held-out ones, if these were too few to tell


def rule_on(aim: Aim, proposal: Results, original: Results) -> Conclusion:
    """Whether to take a proposal, by cases that the search did not use. The proposal may be the original itself."""
    if proposal is original and aim.is_met_by_original:
        return Conclusion(taken=False, verdict="met")
    of_proposal = aim.verdict(proposal, original)
    of_original = "met" if aim.is_met_by_original else aim.verdict(original, original)
    if proposal is original:
        taken = False
    elif of_original == "missed" or (of_original == "unsure" and of_proposal == "met"):
        taken = True
    else:  # the original may do, so a change must at least look like a gain
        taken = of_proposal != "missed" and aim.rank(proposal) < aim.rank(original)
    verdict, chosen = (of_proposal, proposal) if taken else (of_original, original)
    needs: Sequence[int] = [aim.cases_to_tell(chosen, original)] if verdict == "unsure" else []
    has_gained = aim.beats(proposal, original) or proposal.is_cheaper(original) or of_original != "met"
    if taken and not has_gained:
        needs = [*needs, cases_to_tell_apart(proposal, original)]
    return Conclusion(taken, verdict, max(len(chosen) + 1, *needs) if needs else None)
