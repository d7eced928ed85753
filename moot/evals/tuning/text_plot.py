"""A search's candidates in characters: pass rate against cost, by the search's own figures. It needs no colour."""

from __future__ import annotations

from itertools import pairwise
from textwrap import wrap

from moot.evals.tuning import summary
from moot.evals.tuning.report import Measured, Tuning
from moot.evals.tuning.scales import Scale, cost_scale, rate_scale

FINISHED, DROPPED, TREAD, RISER = "●", "○", "╌", "╎"
MARGIN = len("100% ┤")
ROWS = 12  # about
NARROWEST = 24
UNBROKEN = "\N{NO-BREAK SPACE}"


def text_plot(found: Tuning, width: int) -> list[str]:
    """Lines no longer than `width`. There are none if no candidate has run, or there is no room."""
    if not found.tried or width < NARROWEST:
        return []
    columns = width - MARGIN
    rates, costs = rate_scale([each.rate for each in found.tried]), cost_scale(found, max(columns // 12, 2))
    gaps = len(rates.ticks) - 1
    top = gaps * min(ROWS // gaps, 5)  # so that each tick falls on a row

    def cell(each: Measured) -> tuple[int, int]:
        return round(top * rates.place(each.rate)), round((columns - 1) * costs.place(summary.cost_of(found, each)))

    grid = [[" "] * columns for _ in range(top + 1)]
    for (row, start), (next_row, end) in pairwise(map(cell, found.frontier)):
        grid[row][start:end] = TREAD * (end - start)
        for between in range(row, next_row):
            grid[between][end] = RISER
    for each in sorted(found.tried, key=lambda each: (each in found.frontier, each.cases)):
        row, column = cell(each)
        grid[row][column] = DROPPED if each.cases < found.search_cases else FINISHED
    keys = {}
    for each in found.tried:
        if roles := summary.roles_of(found, each):
            (row, column), letter = cell(each), "O" if "original" in roles else roles[0][0].upper()
            free = (other for other in range(columns) if not grid[row][other].isalpha())  # no letter hides another
            grid[row][min(free, key=lambda other: abs(other - column))] = letter
            keys[letter] = " and ".join(roles)
    keys |= {TREAD: "frontier", FINISHED: "ran all cases", DROPPED: summary.cut_short(found)}
    labels = {round(top * place): f"{words} ┤" for place, words in rates.ticks.items()}
    lines = [f"{labels.get(row, '│'):>{MARGIN}}{''.join(grid[row])}".rstrip() for row in range(top, -1, -1)]
    legend = "   ".join(f"{key} {words}".replace(" ", UNBROKEN) for key, words in keys.items())
    return [
        *lines,
        *_cost_axis(costs, columns),
        *(line.rjust(width) for line in wrap(f"{costs.unit} for a case", width)),
        *(line.replace(UNBROKEN, " ") for line in wrap(legend, width)),
    ]


def _cost_axis(costs: Scale, columns: int) -> list[str]:
    """A tick whose words would touch those before it is left out."""
    rule, labels = ["─"] * columns, ""
    for place, words in costs.ticks.items():
        column = round((columns - 1) * place)
        start = min(MARGIN + column - len(words) // 2, MARGIN + columns - len(words))
        if start > len(labels):
            rule[column], labels = "┬", labels.ljust(start) + words
    return [f"{'└':>{MARGIN}}{''.join(rule)}", labels]
