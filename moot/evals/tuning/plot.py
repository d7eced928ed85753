"""A search's candidates as SVG: pass rate against cost, by the search's own figures."""

from __future__ import annotations

from collections.abc import Iterator
from html import escape

from moot.evals import chart
from moot.evals.chart import BOTTOM, FAINT, FOOT, GROUND, LEFT, LINE, WIDE, Mark, x_at, y_at
from moot.evals.chart import NARROW as NARROW
from moot.evals.tuning import summary
from moot.evals.tuning.report import Measured, Tuning
from moot.evals.tuning.scales import cost_scale, rate_scale
from moot.views.html import stylesheet
from moot.views.text import count, visible

VOICES = {"best": 0, "nearest": 0, "original": 1, "rejected": 4}
INK = "var(--ink, currentColor)"
DOTS = {
    "frontier": f'r="3.5" fill="{INK}"',
    "finished": f'r="3.5" fill="{FAINT}" fill-opacity=".7"',
    "dropped": f'r="3" fill="none" stroke="{FAINT}"',
    "dropped frontier": f'r="3.5" fill="{GROUND}" stroke="{INK}" stroke-width="1.5"',
}
FRONTIER_LINE = f'fill="none" stroke="{INK}" stroke-opacity=".55" stroke-width="1.5"'
MARGIN = 16


def svg(found: Tuning, *, width: int = WIDE) -> str:
    """The plot for a page, whose colours it takes. It is empty if no candidate has run."""
    if not found.tried:
        return ""
    named = [(each, roles) for each in found.tried if (roles := summary.roles_of(found, each))]
    named.sort(key=lambda pair: VOICES[pair[1][0]])
    rates = rate_scale([*(each.rate for each in found.tried), *(end for each, _ in named for end in each.interval)])
    costs = cost_scale(found, width // 110)

    def point(each: Measured) -> tuple[float, float]:
        return x_at(costs.place(summary.cost_of(found, each)), width), y_at(rates.place(each.rate))

    marks = []
    for each, roles in named:
        label = chart.shortened(visible(summary.name_of(each)))
        label = ", ".join(roles) if "original" in roles or width < WIDE else f"{roles[0]}: {label}"
        low, high = (y_at(rates.place(end)) for end in each.interval)
        marks.append(Mark(VOICES[roles[0]], label, _tip(found, each), *point(each), high, low))
    heading = "Pass rate on the search's own cases"
    heights = {y_at(place): words for place, words in rates.ticks.items()}
    amounts = {x_at(place, width): words for place, words in costs.ticks.items()}
    parts = list(chart.axes(heading, heights, amounts, costs.unit, width))
    if corners := list(map(point, found.frontier)):
        steps = "".join(f"H{x}V{y}" for x, y in corners[1:])
        parts.append(f'<path d="M{corners[0][0]} {corners[0][1]}{steps}" {FRONTIER_LINE}/>')
    for each in sorted(found.tried, key=lambda each: (each in found.frontier, each.cases)):
        (x, y), look = point(each), DOTS[_kind(found, each)]
        parts.append(f'<circle cx="{x}" cy="{y}" {look}><title>{escape(_tip(found, each))}</title></circle>')
    is_stacked = width < WIDE
    parts += _legend(found, is_stacked=is_stacked)
    return chart.picture(marks, parts, width, FOOT + 3 * LINE if is_stacked else FOOT, map(point, found.tried))


def standalone_svg(found: Tuning, *, width: int = WIDE) -> str:
    """A file of its own, with a background, which follows its reader's light or dark theme."""
    if not (inner := svg(found, width=width)):
        return ""
    height = float(inner.split('viewBox="')[1].split('"')[0].split()[-1])
    rules = (line for line in stylesheet().splitlines() if line.startswith(".voice-"))
    colours = stylesheet().partition("\n* {")[0] + "\n" + "\n".join(rules)
    across, down = width + 2 * MARGIN, f"{height + 2 * MARGIN:g}"
    placed = f'<svg x="{MARGIN}" y="{MARGIN}" width="{width}" height="{height:g}"{inner.removeprefix("<svg")}'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{across}" height="{down}" viewBox="0 0 {across} {down}">\n'
        f'<style>\n{colours}\n</style>\n<rect width="100%" height="100%" fill="{GROUND}"/>\n{placed}\n</svg>\n'
    )


def _kind(found: Tuning, each: Measured) -> str:
    is_on_frontier = each in found.frontier
    if each.cases < found.search_cases:
        return "dropped frontier" if is_on_frontier else "dropped"
    return "frontier" if is_on_frontier else "finished"


def _tip(found: Tuning, each: Measured) -> str:
    figures = f"{each.rate:.1%} of {count(each.cases, 'case')}, at {summary.price_of(found, each)} a case"
    return f"{visible(summary.name_of(each))}: {figures}"


def _legend(found: Tuning, *, is_stacked: bool) -> Iterator[str]:
    keys = {
        "frontier": f'<path d="M-8 0h16" {FRONTIER_LINE}/>',
        f"ran all {count(found.search_cases, 'case')}": f"<circle {DOTS['finished']}/>",
        summary.cut_short(found): f"<circle {DOTS['dropped']}/>",
    }
    x, y = LEFT + 8, BOTTOM + 38 + (LINE if is_stacked else 0)
    for words, key in keys.items():
        yield f'<g transform="translate({x} {y})">{key}<text x="14" y="4" fill="{FAINT}">{words}</text></g>'
        x, y = (x, y + LINE) if is_stacked else (x + 44 + 6 * len(words), y)
