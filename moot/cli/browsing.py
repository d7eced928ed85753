"""Commands that read the store."""

from __future__ import annotations

import sys
from datetime import UTC, datetime
from typing import Any

import click

from moot.cli import options, outcome
from moot.cli.driving import perform, standing
from moot.cli.screen import Screen, screen_for
from moot.cli.text import cost, one_line
from moot.export.transcript import Transcript
from moot.journal import StoredRun, locate
from moot.messages import plain
from moot.result import Result
from moot.runtime import Runtime


@click.command()
@click.option("--crew", metavar="NAME", type=options.utf8, help="Only this crew's runs.")
@click.option("--status", type=click.Choice(list(outcome.EXIT_CODES)), help="Only runs with this status.")
@click.option("--scope", metavar="NAME", type=options.utf8, help="Only this scope's runs.")
@options.limit(50)
@options.store
@options.json
def runs(limit: int, store: str | None, json: bool, **filters: Any) -> None:
    """List the runs in the store, newest first."""
    found = perform(lambda runtime: runtime.runs(limit=limit + 1 if limit else None, **filters), store)
    listed = found[: limit or None]
    if json:
        Screen(sys.stdout).json({"runs": [_summary(run) for run in listed]})
    elif listed:
        scoped = any(run.scope for run in listed)
        rows = [_row(run, scoped=scoped) for run in listed]
        screen_for(sys.stdout).table([list(rows[0]), *(list(row.values()) for row in rows)])
    else:
        screen_for(sys.stderr).line(f"No {'such ' if any(filters.values()) else ''}runs in {locate(store)}.")
    if len(found) > len(listed):
        screen_for(sys.stderr).line("There are older runs; --limit 0 lists them all.", "faint")


def _summary(run: StoredRun) -> dict[str, Any]:
    return {
        "run": run.id,
        "status": run.status,
        "crew": run.crew,
        "scope": run.scope,
        "task": run.title,
        "created": datetime.fromtimestamp(run.created, UTC).isoformat(timespec="seconds"),
        "usage": plain(run.usage),
    }


def _row(run: StoredRun, *, scoped: bool) -> dict[str, str]:
    return {
        "RUN": run.id,
        "STATUS": run.status,
        "CREW": one_line(run.crew, 24),
        **({"SCOPE": run.scope} if scoped else {}),
        "STARTED": f"{datetime.fromtimestamp(run.created):%b %d %H:%M}",
        "CALLS": f"{run.usage.calls:,}" if run.usage else "",
        "COST": cost(run.usage.usd) if run.usage else "",
        "TASK": one_line(run.title, 80),
    }


@click.command()
@options.run
@click.option("--calls", is_flag=True, help="Show each model call and tool call too.")
@options.scope
@options.store
@click.option("--json", is_flag=True, help="Print every message as JSON, one a line.")
def show(run: str, calls: bool, scope: str | None, store: str | None, json: bool) -> None:
    """Print the transcript of RUN, and how it stands. The start of its id will do."""

    async def read(runtime: Runtime) -> tuple[Result, str | None]:
        return await standing(runtime, await runtime.find(run, scope=scope))

    result, its_scope = perform(read, store)
    if json:
        for message in result.messages:
            Screen(sys.stdout).json(plain(message))
        return
    out, transcript = screen_for(sys.stdout), Transcript()
    pending = {request.id for request in result.pending}  # these are shown at the end
    for message in result.messages:
        transcript.add(message)
        if message.id not in pending and (entry := transcript.record(message, calls=calls)):
            out.entry(entry)
    if result.status == "done":
        out.conclusion(result.output)
    outcome.warnings(out, result.warnings)
    outcome.headline(out, result)
    if result.status != "done":
        outcome.unfinished(out, result, store, its_scope)
