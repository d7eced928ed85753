"""How often a search says something that is not so. The search and its statistics are Moot's, and the crews are dice.

Each case has a difficulty that all candidates share, so their results are related, as real crews' are.
"""

import random
import sys
from statistics import NormalDist

from moot.evals.statistics import paired_difference
from moot.evals.tuning.aims import MARGIN, MaxUsd, MinPass, NoWorse, Results
from moot.evals.tuning.search import ORIGINAL, Search, rule_on

RIVALS = 20
SHARED = 0.7  # the share of a result's variance that comes from its case
AIMS = {"no worse": NoWorse(), "`--min-pass 0.7`": MinPass(0.7), "`--max-usd`": MaxUsd(2)}
WORLDS = {
    "All equal": lambda dice: [0.7] * RIVALS,
    "All 3 points worse": lambda dice: [0.67] * RIVALS,
    "From 20 worse to 5 better": lambda dice: [dice.uniform(0.5, 0.75) for _ in range(RIVALS)],
}
ERRORS = ("claims better", "interval too high", "says met", "takes a worse")


def extend(results: Results, rate: float, cost: float, difficulties: list[float], dice: random.Random) -> None:
    bar = NormalDist().inv_cdf(rate)
    for difficulty in difficulties[len(results) :]:
        results.rates.append(float(SHARED**0.5 * difficulty + (1 - SHARED) ** 0.5 * dice.gauss() < bar))
        results.costs.append(cost * dice.uniform(0.5, 1.5))


def errors_of_one(aim, rates: list[float], cases: int, dice: random.Random) -> tuple[bool, ...]:
    """As ERRORS. `rates` are the candidates' true ones, the original's first."""
    costs = [1, *(dice.uniform(0.2, 1.2) for _ in rates[1:])]
    searched, held_out = ([dice.gauss() for _ in range(cases // 2)] for _ in range(2))
    search = Search(aim, len(rates), len(searched))
    for each, count in search.steps():
        extend(search.results[each], rates[each], costs[each], searched[:count], dice)
    proposal = search.proposal()
    results = {each: Results() for each in (ORIGINAL, proposal)}
    for each in results:
        extend(results[each], rates[each], costs[each], held_out, dice)
    ruling = rule_on(aim, results[proposal], results[ORIGINAL])
    best = proposal if ruling.taken else ORIGINAL
    gap, ours, original = rates[best] - rates[ORIGINAL], results[best], results[ORIGINAL]
    truly_meets = {NoWorse: gap >= -MARGIN, MinPass: rates[best] >= 0.7, MaxUsd: True}[type(aim)]
    return (
        ours.is_better(original) and gap <= 0,
        gap < paired_difference(ours.gaps(original))[0],
        ruling.verdict == "met" and not truly_meets,
        gap < -MARGIN,
    )


def error_rates(aim, world, cases: int, searches: int) -> dict[str, float]:
    dice = random.Random(cases)
    found = [errors_of_one(aim, [0.7, *world(dice)], cases, dice) for _ in range(searches)]
    return {name: sum(column) / searches for name, column in zip(ERRORS, zip(*found, strict=True), strict=True)}


def main(searches: int = 1000) -> None:
    print(f"| Rivals | Aim | Cases | {' | '.join(map(str.capitalize, ERRORS))} |\n|---|---|{'--:|' * 5}")
    for name, world in WORLDS.items():
        for words, aim in AIMS.items():
            for cases in (100, 1000):
                rates = error_rates(aim, world, cases, searches).values()
                print(f"| {name} | {words} | {cases:,} | {' | '.join(f'{rate:.1%}' for rate in rates)} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
