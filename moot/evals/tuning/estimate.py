"""What can be said of a search's cost before it starts."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import fmean
from typing import Literal, NamedTuple

from moot.compiler.compiled import compile_crew
from moot.compiler.costs import costs_of
from moot.core.errors import CrewError
from moot.evals.cases import Case
from moot.evals.tuning.candidates import Candidate
from moot.evals.tuning.report import Estimate
from moot.evals.tuning.search import Search
from moot.models.prices import price_of
from moot.models.provider import BYTES_A_TOKEN

USUAL_PROMPT, USUAL_REPLY = 300, 300  # tokens, beside the task


class _Run(NamedTuple):
    calls: int
    usd: float | None


def cost_unit(candidates: Sequence[Candidate], *, needs_usd: bool) -> Literal["usd", "tokens"]:
    """What to compare their costs in. Raises CrewError if only some have prices, or dollars are needed and none has."""
    prices = [(model.name, price_of(model)) for each in candidates for model in compile_crew(each.crew).ready().models]
    unpriced = sorted({name for name, price in prices if not price})
    any_costs = any(price.input or price.output for _, price in prices if price)
    if unpriced and (any_costs or needs_usd):
        raise CrewError(
            f"no price is known for {', '.join(unpriced)}, so costs cannot be compared; "
            f"write it as {{name: '{unpriced[0]}', price: {{input: 0.5, output: 2}}}}, in dollars for a million tokens"
        )
    return "usd" if any_costs or needs_usd else "tokens"


def estimate(
    candidates: Sequence[Candidate], search: Search, cases: Sequence[Case], held_out: int, repeats: int
) -> Estimate:
    """What a search may spend. The least is if every candidate is dropped at once, and the most if none ever is."""
    read = USUAL_PROMPT + round(fmean(len(case.task) + len(str(case.inputs)) for case in cases) / BYTES_A_TOKEN)
    runs = [_usual_run(candidate, read) for candidate in candidates]

    def span(costs: Sequence[float]) -> tuple[float, float]:
        least = sum(costs) * search.first_cases + costs[0] * held_out
        most = sum(costs) * search.cases + (costs[0] + max(costs)) * held_out
        return least * repeats, most * repeats

    fewest, most = span([run.calls for run in runs])
    prices = [run.usd for run in runs if run.usd is not None]
    return Estimate(
        candidates=len(candidates),
        search_cases=search.cases,
        held_out_cases=held_out,
        calls=(round(fewest), round(most)),
        usd=span(prices) if len(prices) == len(runs) else None,
    )


def _usual_run(candidate: Candidate, read: int) -> _Run:
    """Its calls are taken to be spread evenly over its models."""
    compiled = compile_crew(candidate.crew).ready()
    calls = costs_of(compiled.crew)[0] or len(compiled.crew.agents)
    prices = [price_of(model, read) for model in compiled.models]
    if None in prices:
        return _Run(calls, None)
    return _Run(calls, calls * fmean([price.cost(read, USUAL_REPLY, 0, 0) for price in prices if price] or [0]))
