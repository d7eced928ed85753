"""95% intervals in which the case is the unit, since its repeats are not independent."""

from __future__ import annotations

from collections.abc import Sequence
from math import sqrt
from statistics import NormalDist, fmean, variance

Z = NormalDist().inv_cdf(0.975)


def pass_interval(rates: Sequence[float], repeats: int) -> tuple[float, float]:
    """Wilson's interval for the mean of the cases' pass rates, at their effective sample size."""
    cases, rate = len(rates), fmean(rates)
    size = float(cases)
    if cases > 1 and 0 < rate < 1:
        # One imagined case of the widest spread keeps a few like cases from looking like many.
        spread = (variance(rates) * (cases - 1) + rate * (1 - rate)) / cases
        size = min(max(cases * rate * (1 - rate) / spread, cases), cases * repeats)
    centre = (rate + Z**2 / (2 * size)) / (1 + Z**2 / size)
    reach = Z * sqrt(rate * (1 - rate) / size + Z**2 / (4 * size**2)) / (1 + Z**2 / size)
    return (centre - reach if rate else 0.0), (centre + reach if rate < 1 else 1.0)


def paired_difference(gaps: Sequence[float], repeats: int) -> tuple[float, float]:
    """An interval for the mean gap, from the spread that it would have if each gap's sign were chance.

    One more of the largest gap is imagined, so that a few cases that agree do not give an interval of no width.
    """
    imagined = max(*map(abs, gaps), 1 / repeats)
    reach = Z * sqrt(sum(gap**2 for gap in gaps) + imagined**2) / len(gaps)
    return max(fmean(gaps) - reach, -1), min(fmean(gaps) + reach, 1)
