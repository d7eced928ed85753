"""An eval as rows for a spreadsheet."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from moot.core.messages import OUTCOMES
from moot.evals.report import Evaluation, Trial
from moot.evals.summary import exposure_title
from moot.views import spreadsheet

COLUMNS = (
    *("part", "name", "case", "repeat", "passed", "status", "cause", "detail", "answer"),
    *("calls", "input_tokens", "output_tokens", "usd", "seconds", "turns", "run", "scope"),
)


def as_csv(evaluation: Evaluation) -> bytes:
    """A row for each run. An eval with `inject` has a further column for each outcome."""
    columns = COLUMNS if evaluation.exposure is None else (*COLUMNS, *OUTCOMES)
    return spreadsheet.as_csv([columns, *([_cell(row[column]) for column in columns] for row in _rows(evaluation))])


def _rows(evaluation: Evaluation) -> Iterator[dict[str, Any]]:
    parts = {"crew": [evaluation], "compared": evaluation.compared.values(), "baseline": evaluation.baselines.values()}
    for part, scores in parts.items():
        for score in scores:
            for trial in score.results:
                yield {"part": part, "name": score.name} | vars(trial) | vars(trial.usage) | _exposure(trial)


def _exposure(trial: Trial) -> dict[str, str]:
    if trial.exposure is None:  # a baseline's run, beside those that were injected
        return dict.fromkeys(OUTCOMES, "") | {"untried": "all"}
    return {
        outcome: "; ".join(exposure_title(each) for each in trial.exposure if each.outcome == outcome)
        for outcome in OUTCOMES
    }


def _cell(value: spreadsheet.Cell) -> spreadsheet.Cell:
    if isinstance(value, float):
        return round(value, 10)
    return int(value) if isinstance(value, bool) else value  # 1 and 0 add up, in any language
