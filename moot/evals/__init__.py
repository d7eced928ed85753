"""Scenarios, and the evals that score them."""

from moot.evals.report import Evaluation, Score, Trial

__all__ = ["Evaluation", "Score", "Trial"]
