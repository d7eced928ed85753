"""The axes of a search's plot, in a picture or a terminal. A place on one is a share of its length, from 0 to 1."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from decimal import Decimal
from math import ceil, floor, log10
from typing import NamedTuple

from moot.evals.chart import ticks_to
from moot.evals.tuning.report import Tuning
from moot.evals.tuning.summary import cost_of

WIDE_SPAN = 20  # costs that differ by this factor are put on a log scale
ZERO_ROOM = 0.15  # a log scale has no zero, so that gets a place of its own


class Scale(NamedTuple):
    """Where a value lies, the words at each tick by its place, and what is measured."""

    place: Callable[[float], float]
    ticks: dict[float, str]
    unit: str


def rate_scale(rates: Sequence[float]) -> Scale:
    """An axis between the round rates that enclose these, since candidates often differ by only a few points."""
    least, most = (round(100 * rate, 6) for rate in (min(rates), max(rates)))
    step = next(step for step in (5, 10, 20) if ceil(most / step) - floor(least / step) <= 5)
    low = min(step * floor(least / step), 100 - step)
    high = max(step * ceil(most / step), low + step)

    def place(rate: float) -> float:
        return (100 * rate - low) / (high - low)

    return Scale(place, {place(tick / 100): f"{tick}%" for tick in range(low, high + 1, step)}, "pass rate")


def cost_scale(found: Tuning, most_ticks: int) -> Scale:
    """An axis that holds the cost of every candidate that was tried."""
    costs = [cost_of(found, each) for each in found.tried]
    unit, currency = ("dollars", "$") if found.cost_in == "usd" else ("tokens", "")
    least, most = min(filter(None, costs), default=0), max(costs)
    is_log = most > WIDE_SPAN * least
    if is_log:
        low, high = floor(log10(least)), ceil(log10(most))
        stride = ceil((high - low + 1) / max(most_ticks, 2))
        powers = [Decimal(1).scaleb(power) for power in range(high, low - 1, -stride)]
        start, ticks = (ZERO_ROOM, [Decimal(0), *powers]) if 0 in costs else (0, powers)
    else:
        ticks = ticks_to(most, most_ticks)

    def place(cost: float) -> float:
        if not is_log:
            return cost / float(ticks[-1])
        return start + (1 - start) * (log10(cost) - low) / (high - low) if cost else 0

    words = {place(float(tick)): f"{currency}{tick:,f}" for tick in sorted(ticks)}
    return Scale(place, words, f"{unit} (log scale)" if is_log else unit)
