"""95% intervals in which the case is the unit, since its repeats are not independent."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf, sqrt
from statistics import NormalDist, fmean

Z = NormalDist().inv_cdf(0.975)
RULE_OF_THREE = 3  # n cases may miss a kind of case that is as common as 3 in n


def pass_interval(rates: Sequence[float], repeats: int, z: float = Z) -> tuple[float, float]:
    """Wilson's interval for the mean of the cases' pass rates, at their effective sample size."""
    cases, rate = len(rates), fmean(rates)
    # A sample often misses the rare case that always fails, or always passes, so one is imagined.
    squares = sum((each - rate) ** 2 for each in rates) + max(rate, 1 - rate) ** 2
    size = min(max(cases**2 * rate * (1 - rate) / squares, cases), cases * repeats)
    centre = (rate + z**2 / (2 * size)) / (1 + z**2 / size)
    margin = z * sqrt(rate * (1 - rate) / size + z**2 / (4 * size**2)) / (1 + z**2 / size)
    return (centre - margin if rate else 0.0), (centre + margin if rate < 1 else 1.0)


def paired_difference(gaps: Sequence[float], z: float = Z) -> tuple[float, float]:
    """An interval for the mean gap, from the spread that it would have if each gap's sign were chance."""
    gap, margin = fmean(gaps), z * sqrt(sum(each**2 for each in gaps)) / len(gaps)
    if margin >= abs(gap):  # agreement on a few cases does not prove crews equal
        margin = max(margin, RULE_OF_THREE / len(gaps))
    return max(gap - margin, -1), min(gap + margin, 1)


def mean_interval(values: Sequence[float], z: float = Z) -> tuple[float, float]:
    """An interval for the mean of amounts, such as costs."""
    count, mean = len(values), fmean(values)
    if count < 2:
        return -inf, inf
    student = z * (1 + (z**2 + 1) / (4 * max(0.5, count - 2)))  # close to Student's t, from four values on
    margin = student * sqrt(sum((each - mean) ** 2 for each in values) / (count - 1) / count)
    return mean - margin, mean + margin
