"""Tests that repeat one check over many cases."""

import pytest


def slow_but(quick, cases):
    """The cases, of which `make test` runs only the `quick` ones, and `make test-slow` the rest."""
    assert set(quick) <= set(cases)
    return [pytest.param(case, marks=() if case in quick else pytest.mark.slow) for case in cases]
