"""`moot runs`."""

from __future__ import annotations

import sys
from typing import Any

import click
from click.core import ParameterSource

from moot.cli import options, outcome
from moot.cli.listing import iso_time, print_none_found, print_table, short_time
from moot.cli.runner import with_runtime
from moot.cli.screen import print_json, screen_for
from moot.core.messages import plain
from moot.runtime.stats import CrewStats
from moot.store import StoredRun
from moot.views.text import cost, one_line


@click.command()
@click.option("--crew", metavar="NAME", type=options.utf8, help="Only this crew's runs.")
@click.option("--status", type=click.Choice(list(outcome.EXIT_CODES)), help="Only runs with this status.")
@click.option("--scope", metavar="NAME", type=options.utf8, help="Only this scope's runs.")
@click.option("--eval", metavar="ID", type=options.utf8, help="This eval's runs, which are otherwise left out.")
@click.option("--stats", is_flag=True, help="Sum up each crew's runs: all of them, unless --limit is given.")
@options.limit(50)
@options.store
@options.json
@click.pass_context
def runs(context: click.Context, /, stats: bool, limit: int, store: str | None, json: bool, **filters: Any) -> None:
    """List the runs in the store, newest first."""
    if stats:
        is_limited = context.get_parameter_source("limit") is ParameterSource.COMMANDLINE
        _sum_up(limit if is_limited else 0, store, filters, json=json)
        return
    found = with_runtime(lambda runtime: runtime.runs(limit=limit + 1 if limit else None, **filters), store)
    listed = found[: limit or None]
    if json:
        print_json({"runs": [_summary(run) for run in listed]})
    elif listed:
        print_table([_row(run) for run in listed], optional=["SCOPE"])
    else:
        print_none_found("runs", store, filters.values())
    if len(found) > len(listed):
        screen_for(sys.stderr).line("There are older runs; --limit 0 lists them all.", "faint")


def _sum_up(limit: int, store: str | None, filters: dict[str, Any], *, json: bool) -> None:
    crews = with_runtime(lambda runtime: runtime.stats(limit=limit or None, **filters), store)
    if json:
        print_json({"crews": plain(crews)})
    elif crews:
        print_table([_stats_row(crew) for crew in crews])
    else:
        print_none_found("runs", store, filters.values())


def _stats_row(stats: CrewStats) -> dict[str, str]:
    def or_dash(figure: float | None, form: str) -> str:
        return "-" if figure is None else format(figure, form)

    return {
        "CREW": one_line(stats.crew, 24),
        "RUNS": f"{stats.runs:,}",
        "SUCCESS": or_dash(stats.success_rate, ".0%"),
        "COST/DONE": cost(stats.usd_per_done) if stats.done else "-",
        "TURNS": or_dash(stats.turns, ".1f"),
        "ASKED": f"{stats.approvals:,}",
        "APPROVED": or_dash(stats.approval_rate, ".0%"),
        "DENIED": or_dash(stats.denial_rate, ".0%"),
    }


def _summary(run: StoredRun) -> dict[str, Any]:
    return {
        "run": run.id,
        "status": run.status,
        "crew": run.crew,
        "scope": run.scope,
        "task": run.title,
        "created": iso_time(run.created),
        "usage": plain(run.usage),
    }


def _row(run: StoredRun) -> dict[str, str]:
    return {
        "RUN": run.id,
        "STATUS": run.status,
        "CREW": one_line(run.crew, 24),
        "SCOPE": run.scope,
        "STARTED": short_time(run.created),
        "CALLS": f"{run.usage.calls:,}" if run.usage else "",
        "COST": cost(run.usage.usd) if run.usage else "",
        "TASK": one_line(run.title, 80),
    }
