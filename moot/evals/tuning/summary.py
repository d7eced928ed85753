"""A search in words, the same in a terminal, on a page and in the viewer. Its caller escapes the text.

Every claim comes from the held-out cases. The search's own figures flatter whichever candidate it chose by them.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import ceil
from typing import NamedTuple

from moot.evals.report import Difference
from moot.evals.tuning.report import Estimate, Measured, Tuning
from moot.views.text import cost, count, one_line, rounded, spending

LONGEST_NAME = 200


class Row(NamedTuple):
    """A candidate's line of a table. `roles` says what else it is, such as `original, frontier`."""

    name: str
    roles: str
    cells: list[str]
    run: str


class Table(NamedTuple):
    """`header` has a title for the name, and then one for each cell."""

    heading: str
    note: str
    header: list[str]
    rows: list[Row]


def forecast(estimate: Estimate) -> list[str]:
    """What a search is about to do, and what that may cost."""
    fewest, most = estimate.calls
    calls = count(most, "call") if fewest == most else f"{fewest:,} to {most:,} calls"
    price = " to ".join(dict.fromkeys(map(cost, estimate.usd))) if estimate.usd else "an unknown price"
    return [
        f"{count(estimate.candidates, 'candidate')}, {_split(estimate)}.",
        f"Estimate: {calls}, at {price}. That takes replies to be of a usual length, and leaves out shared calls "
        "and judging.",
    ]


def facts(found: Tuning) -> list[str]:
    """The facts for the line under a report's title."""
    return [f"Search {found.id} of {found.scenario}", _split(found), f"Aim: {found.aim}"]


def headline(found: Tuning) -> str:
    """The outcome, in a sentence."""
    if not found.best:
        return "The search is unfinished, so no crew is chosen yet."
    if found.verdict == "missed":
        return "No crew was found that meets the aim."
    if not found.changed:
        return "The original stays."
    if found.verdict == "unsure":
        return f"Best so far, but not proven: {name_of(found.best)}"
    return f"This crew meets the aim: {name_of(found.best)}"


def findings(found: Tuning) -> Iterator[str]:
    """What the held-out cases show, and what they are too few to show."""
    best, original = found.best, found.original
    if not best or not original:
        return
    if found.verdict == "missed":
        nearest = name_of(best) if found.changed else "the original"
        yield f"The nearest is {nearest}, which on the held-out cases {_how_it_did(found, best)}."
    if found.rejected:
        yield (
            f"The search proposed {name_of(found.rejected)}, but the held-out cases did not bear it out: it "
            f"{_how_it_did(found, found.rejected)}, and the original {_how_it_did(found, original)}."
        )
    elif not found.changed and found.verdict != "missed":
        yield "No candidate served the aim better on the search's cases."
    if found.difference:
        yield _on_cost(found, cost_of(found, best), cost_of(found, original))
        yield from _on_passing(found, found.difference)
    yield from _doubts(found, best)


def spent(found: Tuning) -> str:
    """What was paid, against what trying everything would have cost."""
    paid = f"Spent: {spending(found.spent)}."
    if not found.exhaustive_usd:
        return paid
    everything = cost(found.exhaustive_usd)
    return f"{paid} Every candidate on every case would have cost about {everything}, before any judging."


def choices(found: Tuning) -> list[tuple[str, str]]:
    """Each path that the best crew sets in the original, with its value."""
    if not found.best or not found.changed or found.verdict == "missed":
        return []
    return [(path, "none" if value is None else one_line(value, 300)) for path, value in found.best.choices.items()]


def held_out_table(found: Tuning) -> Table:
    """The figures from the held-out cases. It has no rows until the search is done."""
    crews = filter(None, [found.best if found.changed else None, found.original, found.rejected])
    rows = [Row(name_of(each), ", ".join(roles_of(found, each)), _cells(found, each), each.run) for each in crews]
    note = "The search never saw these cases, so every claim rests on them."
    return Table(f"On {count(found.held_out_cases, 'held-out case')}", note, ["Crew", *_titles(found)], rows)


def search_table(found: Tuning, *, brief: bool = False) -> Table:
    """Every candidate, from the lowest cost up. If `brief`, only the frontier and those that have a role."""
    rows = []
    for each in sorted(found.tried, key=lambda each: cost_of(found, each)):
        roles = [*roles_of(found, each), *(["frontier"] if each in found.frontier else [])]
        if roles or not brief:
            roles += [cut_short(found)] if each.cases < found.search_cases else []
            rows.append(Row(name_of(each), ", ".join(roles), [f"{each.cases:,}", *_cells(found, each)], each.run))
    most = max((each.cases for each in found.tried), default=0)
    note = (
        f"{count(len(found.tried), 'candidate')} ran up to {count(most, 'case')} each. The search "
        "chose by these figures, so they flatter its choice and are no evidence of a gain."
    )
    return Table("The search's own figures", note, ["Candidate", "Cases", *_titles(found)], rows)


def roles_of(found: Tuning, candidate: Measured) -> list[str]:
    """Which of `best` (or `nearest`, if it misses the aim), `original` and `rejected` it is."""
    holders = {
        "nearest" if found.verdict == "missed" else "best": found.best,
        "original": found.tried[0],
        "rejected": found.rejected,
    }
    return [role for role, each in holders.items() if each and each.name == candidate.name]


def cut_short(found: Tuning) -> str:
    """What to call a candidate that has not run all of the search's cases."""
    return "dropped early" if found.status == "done" else "dropped or unfinished"


def name_of(candidate: Measured) -> str:
    """A candidate's name, on one line."""
    return one_line(candidate.name, LONGEST_NAME)


def cost_of(found: Tuning, candidate: Measured) -> float:
    """A candidate's cost for a case, in the unit that the search went by."""
    return candidate.tokens_per_case if found.cost_in == "tokens" else candidate.usd_per_case or 0


def price_of(found: Tuning, candidate: Measured) -> str:
    """`cost_of` in words, with its unit."""
    if found.cost_in == "tokens":
        return f"{candidate.tokens_per_case:,.0f} tokens"
    return "unknown" if candidate.usd_per_case is None else f"${rounded(candidate.usd_per_case)}"


def _split(search: Tuning | Estimate) -> str:
    return f"{count(search.search_cases, 'case')} to search on and {search.held_out_cases:,} held out"


def _how_it_did(found: Tuning, candidate: Measured) -> str:
    return f"passed {candidate.rate:.1%} at {price_of(found, candidate)} a case"


def _on_cost(found: Tuning, ours: float, theirs: float) -> str:
    unit = "cost" if found.cost_in == "usd" else "tokens"
    if not theirs:
        return "It has a cost, and the original has none." if ours else "Neither it nor the original has any cost."
    ratio = f"{rounded(ours / theirs)} times the original's {unit}"
    if found.cheaper:
        return f"It is cheaper, at {ratio}."
    return f"It ran at {ratio}." if ours >= theirs else f"It ran at {ratio}, but that saving may be noise."


def _on_passing(found: Tuning, gap: Difference) -> Iterator[str]:
    low, high = gap.interval
    points = f"{100 * gap.rate:+.1f} points case by case, 95% interval {100 * low:+.1f} to {100 * high:+.1f}"
    if found.better:
        yield f"It passes more often than the original ({points})."
    elif high < 0:
        yield f"It passes less often than the original ({points})."
    else:
        yield f"These cases cannot tell its pass rate from the original's ({points})."
    if low < 0:
        yield f"It could still be as much as {ceil(round(-1000 * low, 6)) / 10:.1f} points worse than the original."


def _doubts(found: Tuning, best: Measured) -> Iterator[str]:
    too_few = f"{count(found.held_out_cases, 'held-out case')} are too few to tell"
    if found.verdict == "unsure":
        yield f"{too_few} whether {'it' if found.changed else 'the original'} meets the aim."
        if not found.changed:
            yield f"Its true pass rate could be as low as {best.interval[0]:.1%}."
    elif found.near_miss:
        near = f"{name_of(found.near_miss)} just missed the aim, as it {_how_it_did(found, found.near_miss)}"
        yield f"{near}. The search's {count(found.search_cases, 'case')} are too few to tell whether that was bad luck."
    elif found.verdict == "met" and found.cases_needed:
        yield f"{too_few} whether it is a gain on the original."
    elif found.cases_needed:
        yield f"None met the aim on the search's cases, and {too_few} whether that was bad luck."
    if found.cases_needed:
        has = found.search_cases + found.held_out_cases
        yield f"It would take about {found.cases_needed:,} cases in all, where this search had {has:,}."


def _titles(found: Tuning) -> list[str]:
    return ["Rate", "$/case" if found.cost_in == "usd" else "Tokens/case", "95% interval", "Calls/case"]


def _cells(found: Tuning, each: Measured) -> list[str]:
    low, high = each.interval
    price = price_of(found, each).removesuffix(" tokens")
    return [f"{each.rate:.1%}", price, f"{low:.1%} to {high:.1%}", f"{each.calls_per_case:.2f}"]
