"""An eval as rows for a spreadsheet, in which no text can become a formula."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator

from moot.evals.report import Evaluation
from moot.export.text import clean

COLUMNS = (
    *("part", "name", "case", "repeat", "passed", "status", "cause", "detail", "answer"),
    *("calls", "input_tokens", "output_tokens", "usd", "seconds", "turns", "run", "scope"),
)
NEGATIVE = re.compile(r"-[0-9]+(\.[0-9]+)?")
SIGN = r"""[\s"\u200b-\u200f\u2060\ufeff]*+[-=+@－＝＋＠﹣﹦﹢﹫−]"""
# A spreadsheet that splits on semicolons or tabs ignores our quotes, so a cell may begin after those or a line break.
FORMULA = re.compile(rf"^(?=\t)|(?:^|(?<=[;\t\n]))(?={SIGN})")


def as_csv(evaluation: Evaluation) -> bytes:
    """A row for each run. Excel needs the byte order mark to read UTF-8."""
    out = io.StringIO()
    writer = csv.writer(out)
    writer.writerow(COLUMNS)
    writer.writerows([_cell(row[column]) for column in COLUMNS] for row in _rows(evaluation))
    return out.getvalue().encode("utf-8-sig")


def _rows(evaluation: Evaluation) -> Iterator[dict[str, object]]:
    parts = {"crew": [evaluation], "compared": evaluation.compared.values(), "baseline": evaluation.baselines.values()}
    for part, scores in parts.items():
        for score in scores:
            for trial in score.results:
                yield {"part": part, "name": score.name} | vars(trial) | vars(trial.usage)


def _cell(value: object) -> object:
    if isinstance(value, str):
        return value if NEGATIVE.fullmatch(value) else FORMULA.sub("'", clean(value))
    if isinstance(value, float):
        return f"{value:.10f}".rstrip("0").rstrip(".")  # never 1e-05
    return int(value) if isinstance(value, bool) else value  # 1 and 0 add up, in any language
