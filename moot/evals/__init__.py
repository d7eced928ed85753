"""Scenarios, and the evals that score them."""

from moot.evals.cases import Case
from moot.evals.report import Evaluation, Score, Trial
from moot.evals.scenario import Scenario
from moot.evals.tuning.report import Tuning

__all__ = ["Case", "Evaluation", "Scenario", "Score", "Trial", "Tuning"]
