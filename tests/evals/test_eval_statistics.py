"""The intervals keep their promises in seeded simulation. benchmarks/intervals.py has a fuller table."""

from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moot.evals.statistics import paired_difference, pass_interval

EVALS = 1000  # so a share near 5% or 95% has a standard error of 0.7 points
DESIGNS = pytest.mark.parametrize(
    ("cases", "repeats", "correlation"), [(30, 1, 0.3), (30, 5, 0.05), (40, 3, 0.5), (100, 3, 0.8)]
)


def chances(random, cases, rate, correlation):
    """Each case's chance of a pass, spread so that two runs of one case have this correlation."""
    weight = 1 / correlation - 1
    return [random.betavariate(rate * weight, (1 - rate) * weight) for _ in range(cases)]


def play(random, chances, repeats):
    return [sum(random.random() < chance for _ in range(repeats)) / repeats for chance in chances]


def coverage(cases, repeats, correlation, rate):
    random = Random(1)
    evals = (play(random, chances(random, cases, rate, correlation), repeats) for _ in range(EVALS))
    return sum(low <= rate <= high for low, high in (pass_interval(rates, repeats) for rates in evals)) / EVALS


def differences(cases, repeats, correlation, *, skill):
    """Intervals for a crew that passes 70% against one with `skill` times its chance on each case."""
    random = Random(1)
    for _ in range(EVALS):
        ours = chances(random, cases, 0.7, correlation)
        pairs = zip(play(random, ours, repeats), play(random, [skill * each for each in ours], repeats), strict=True)
        yield paired_difference([a - b for a, b in pairs])


@DESIGNS
@pytest.mark.parametrize("rate", [0.2, 0.5, 0.8])
def test_the_interval_covers_the_true_rate_about_95_times_in_100(cases, repeats, correlation, rate):
    assert 0.93 <= coverage(cases, repeats, correlation, rate) <= 0.99


@pytest.mark.parametrize(("cases", "rate"), [(10, 0.8), (30, 0.95), (30, 0.05)])
def test_many_repeats_do_not_make_up_for_the_rare_case_that_a_sample_missed(cases, rate):
    assert coverage(cases, 20, 0.8, rate) >= 0.93


@DESIGNS
def test_equal_crews_are_called_different_about_5_times_in_100(cases, repeats, correlation):
    called = sum(low > 0 or high < 0 for low, high in differences(cases, repeats, correlation, skill=1))
    assert 0.025 <= called / EVALS <= 0.075


@pytest.mark.parametrize(("cases", "repeats"), [(100, 1), (30, 5)])
def test_a_better_crew_is_usually_found_and_its_lead_covered(cases, repeats):
    intervals = list(differences(cases, repeats, 0.5, skill=5 / 7))
    assert sum(low > 0 for low, _ in intervals) / EVALS > 0.85
    assert sum(low <= 0.2 <= high for low, high in intervals) / EVALS >= 0.93


def test_without_repeats_the_interval_is_wilsons():
    assert pass_interval([1] * 8 + [0] * 2, 1) == pytest.approx((0.4902, 0.9433), abs=1e-4)


def test_repeats_that_always_agree_add_nothing():
    rates = [1] * 40 + [0] * 10
    assert pass_interval(rates, 20) == pytest.approx(pass_interval(rates, 1))


def test_one_failure_does_not_look_better_than_none():
    assert pass_interval([1] * 29 + [0.95], 20)[0] < pass_interval([1] * 30, 20)[0]


def test_crews_that_agree_on_a_few_cases_are_not_proved_equal():
    assert paired_difference([0] * 10) == pytest.approx((-0.3, 0.3))


@pytest.mark.parametrize("gap", [1, 0.2])
def test_it_takes_four_cases_to_call_crews_different(gap):
    assert paired_difference([gap] * 3 + [0] * 20)[0] < 0 < paired_difference([gap] * 4 + [0] * 20)[0]


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1, max_size=20))
def test_an_interval_holds_its_estimate_and_stays_in_range(passes):
    rates, gaps = [a / 4 for a, _ in passes], [(a - b) / 4 for a, b in passes]
    low, high = pass_interval(rates, 4)
    assert 0 <= low <= sum(rates) / len(rates) <= high <= 1 and low < high
    low, high = paired_difference(gaps)
    assert -1 <= low <= sum(gaps) / len(gaps) <= high <= 1 and low < high
    assert paired_difference([-gap for gap in gaps]) == (-high, -low)
