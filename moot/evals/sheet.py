"""An eval as rows for a spreadsheet."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from moot.evals.report import Evaluation
from moot.views import spreadsheet

COLUMNS = (
    *("part", "name", "case", "repeat", "passed", "status", "cause", "detail", "answer"),
    *("calls", "input_tokens", "output_tokens", "usd", "seconds", "turns", "run", "scope"),
)


def as_csv(evaluation: Evaluation) -> bytes:
    """A row for each run."""
    return spreadsheet.as_csv([COLUMNS, *([_cell(row[column]) for column in COLUMNS] for row in _rows(evaluation))])


def _rows(evaluation: Evaluation) -> Iterator[dict[str, Any]]:
    parts = {"crew": [evaluation], "compared": evaluation.compared.values(), "baseline": evaluation.baselines.values()}
    for part, scores in parts.items():
        for score in scores:
            for trial in score.results:
                yield {"part": part, "name": score.name} | vars(trial) | vars(trial.usage)


def _cell(value: spreadsheet.Cell) -> spreadsheet.Cell:
    if isinstance(value, float):
        return round(value, 10)
    return int(value) if isinstance(value, bool) else value  # 1 and 0 add up, in any language
