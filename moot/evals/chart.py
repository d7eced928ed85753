"""Pass rate against cost, as SVG. It takes its colours from the page around it, and can do without them."""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from html import escape
from itertools import count
from typing import NamedTuple

from moot.evals.report import Evaluation, Score
from moot.evals.summary import title
from moot.views.html import VOICES
from moot.views.text import rounded, visible

WIDE, NARROW = 820, 330  # the narrow one keeps its words legible on a phone
LEFT, RIGHT, TOP, BOTTOM, FOOT = 44, 28, 36, 296, 50
LINE, LETTER = 18, 8  # the room for a line and for a letter of a label, whose font has a fixed width
LONGEST_NAME = 28
FAINT, RULE, GROUND = "var(--faint, gray)", "var(--line, lightgray)", "var(--card, white)"
VOICE = "var(--voice, currentColor)"


class Box(NamedTuple):
    """A rectangle of the picture, such as a label takes up."""

    left: float
    top: float
    right: float
    bottom: float

    def meets(self, other: Box) -> bool:
        """Whether the two overlap."""
        return (
            self.left < other.right and other.left < self.right and self.top < other.bottom and other.top < self.bottom
        )


class Mark(NamedTuple):
    """One crew's point, with its interval from `top` to `bottom`."""

    voice: int
    label: str
    tip: str
    x: float
    y: float
    top: float
    bottom: float


def chart(evaluation: Evaluation, *, width: int = WIDE) -> str:
    """An eval's chart, which is empty if no case is complete."""
    if not any(score.runs for score in evaluation.scores):
        return ""
    unit, costs = costs_of(evaluation.scores)
    ticks = ticks_to(max(costs), width // 110)

    def across(cost: float) -> float:
        return x_at(cost / float(ticks[-1]), width)

    marks = []
    for voice, (score, cost) in enumerate(zip(evaluation.scores, costs, strict=True)):
        if score.rate is not None and score.interval:
            name, (low, high) = visible(" ".join(title(score).split())), score.interval
            tip = f"{name}: {score.rate:.1%} ({low:.1%} to {high:.1%}), at {rounded(cost)} {unit} a case"
            label = f"{shortened(name)} · {score.rate:.0%}"
            marks.append(Mark(voice % VOICES, label, tip, across(cost), y_at(score.rate), y_at(high), y_at(low)))
    currency = "$" if unit == "dollars" else ""
    rates = {y_at(rate): f"{rate:.0%}" for rate in (0, 0.25, 0.5, 0.75, 1)}
    amounts = {across(float(tick)): f"{currency}{tick:,f}" for tick in ticks}
    return picture(marks, axes("Pass rate, with its 95% interval", rates, amounts, unit, width), width)


def picture(
    marks: Sequence[Mark],
    beneath: Iterable[str],
    width: int,
    foot: int = FOOT,
    dots: Iterable[tuple[float, float]] = (),
) -> str:
    """The marks with their labels, over the elements `beneath`.

    `foot` is the room below the axis of cost, and `dots` are further points that no label may cover.
    """
    places = list(_places(marks, dots, width))
    top = min(0, *(place.top for place in places))
    described = escape("Pass rate against cost. " + "; ".join(mark.tip for mark in marks))
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" class="chart" viewBox="0 {top:g} {width} {BOTTOM + foot - top:g}"'
            f' role="img" aria-label="{described}" font-family="system-ui, sans-serif" font-size="12"'
            ' overflow="visible">',
            *beneath,
            *map(_point, reversed(marks), reversed(places)),  # the crew's own lies on top
            *map(_label, marks, places),
            "</svg>",
        ]
    )


def costs_of(scores: Sequence[Score]) -> tuple[str, list[float]]:
    """What each spends on one run, in the first unit that is known for all and is not always zero."""
    measures: dict[str, list[float | None]] = {
        "dollars": [score.usage.usd if score.runs else 0 for score in scores],
        "tokens": [score.usage.tokens for score in scores],
        "model calls": [score.usage.calls for score in scores],
    }
    unit = next((unit for unit, totals in measures.items() if None not in totals and any(totals)), "model calls")
    return unit, [(total or 0) / (score.runs or 1) for total, score in zip(measures[unit], scores, strict=True)]


def x_at(share: float, width: int) -> float:
    """The coordinate of a share of the horizontal axis."""
    return round(LEFT + (width - LEFT - RIGHT) * share, 1)


def y_at(share: float) -> float:
    """The coordinate of a share of the vertical axis."""
    return round(BOTTOM - (BOTTOM - TOP) * share, 1)


def ticks_to(highest: float, most: int) -> list[Decimal]:
    """Round numbers from zero to a little past the highest."""
    reach = Decimal(highest * 1.05 or 1)
    steps = (Decimal(digit).scaleb((reach / most).adjusted()) for digit in (1, 2, 5, 10))
    step = next(step for step in steps if step * most >= reach).normalize()
    return [Decimal(0), *(step * n for n in range(1, math.ceil(reach / step) + 1))]


def _display_width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text)


def shortened(name: str) -> str:
    """A name that fits a label. Its middle is cut, since models' names tend to differ at their ends."""
    cuts = (f"{name[: kept // 2]}…{name[-kept:]}" for kept in range(LONGEST_NAME, 0, -1))
    return (
        name
        if _display_width(name) <= LONGEST_NAME
        else next(cut for cut in cuts if _display_width(cut) <= LONGEST_NAME)
    )


def _places(marks: Sequence[Mark], dots: Iterable[tuple[float, float]], width: int) -> Iterator[Box]:
    """The nearest free place for each label. There is always one, since the picture can grow upwards."""
    taken = [Box(m.x - 7, min(m.top, m.y - 7), m.x + 7, max(m.bottom, m.y + 7)) for m in marks]
    taken += [Box(x - 3, y - 3, x + 3, y + 3) for x, y in dots]
    taken.append(Box(0, 0, width, TOP - LINE / 2))  # the heading of the axis
    for mark in marks:
        place = next(box for box in _beside(mark, width) if not any(map(box.meets, taken)))
        taken.append(place)
        yield place


def _beside(mark: Mark, width: int) -> Iterator[Box]:
    length = LETTER * _display_width(mark.label)
    lefts = [max(LEFT, min(left, width - length)) for left in (mark.x + 12, mark.x - 12 - length)]
    for distance in count(0, LINE // 2):
        for y in (mark.y - distance, mark.y + distance):
            if y + LINE / 2 <= BOTTOM:
                yield from (Box(left, y - LINE / 2, left + length, y + LINE / 2) for left in lefts)


def axes(heading: str, rates: dict[float, str], costs: dict[float, str], unit: str, width: int) -> Iterator[str]:
    """The elements of both axes. `rates` and `costs` are the words at each tick, by its place."""
    yield f'<g fill="{FAINT}"><text x="2" y="14">{escape(heading)}</text>'
    for y, words in rates.items():
        yield f'<path d="M{LEFT} {y}H{width - RIGHT}" stroke="{FAINT if y == BOTTOM else RULE}"/>'
        yield f'<text x="{LEFT - 8}" y="{y + 4}" text-anchor="end">{words}</text>'
    for x, words in costs.items():
        yield f'<path d="M{x} {BOTTOM}v5" stroke="{FAINT}"/>'
        yield f'<text x="{x}" y="{BOTTOM + 20}" text-anchor="middle">{words}</text>'
    yield f'<text x="{width - RIGHT}" y="{BOTTOM + 42}" text-anchor="end">{unit.capitalize()} for a case</text></g>'


def _point(mark: Mark, label: Box) -> str:
    x, y = mark.x, mark.y
    end = min(max(x, label.left - 2), label.right + 2), min(max(y, label.top + 4), label.bottom - 4)
    leader = f'<path d="M{x} {y}L{end[0]:g} {end[1]:g}" stroke-dasharray="2 3"/>' if math.dist((x, y), end) > 12 else ""
    return (
        f'<g class="voice-{mark.voice}" stroke="{VOICE}"><title>{escape(mark.tip)}</title>{leader}'
        f'<path d="M{x} {mark.top}V{mark.bottom}m-4 0h8M{x} {mark.top}m-4 0h8" stroke-width="1.5"/>'
        f'<circle cx="{x}" cy="{y}" r="6" fill="{VOICE}" stroke="{GROUND}" stroke-width="1.5"/></g>'
    )


def _label(mark: Mark, place: Box) -> str:
    """`textLength` holds it to its place, whatever the reader's fonts."""
    return (
        f'<text class="label voice-{mark.voice}" x="{place.left:g}" y="{place.bottom - 4.5:g}" fill="{VOICE}"'
        f' textLength="{place.right - place.left:g}" lengthAdjust="spacingAndGlyphs" font-size="13"'
        f' font-family="ui-monospace, monospace" stroke="{GROUND}" stroke-width="4" stroke-linejoin="round"'
        f' paint-order="stroke">{escape(mark.label)}</text>'
    )
