"""Commands that list, read and delete conversations."""

from __future__ import annotations

import sys
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import click
from click.core import ParameterSource

from moot.cli import options, outcome
from moot.cli.runner import perform
from moot.cli.screen import Screen, screen_for
from moot.core.errors import RunError
from moot.core.messages import plain
from moot.runtime.runtime import Runtime
from moot.runtime.threads import StoredExchange, find_thread
from moot.store import StoredThread, shown
from moot.views.requests import title
from moot.views.text import count, one_line
from moot.views.transcript import Aside, Speech

naming = options.together(
    click.argument("name", type=options.utf8),
    click.option("--scope", metavar="NAME", type=options.utf8, help="Its scope, if several use this name."),
    click.option("--crew", metavar="NAME", type=options.utf8, help="Its crew, if several use this name."),
    options.store,
    options.json,
)


@click.group(invoke_without_command=True)
@click.option("--crew", metavar="NAME", type=options.utf8, help="Only this crew's threads.")
@click.option("--status", type=click.Choice(list(outcome.EXIT_CODES)), help="Only those whose latest run has it.")
@click.option("--scope", metavar="NAME", type=options.utf8, help="Only this scope's threads.")
@options.limit(50)
@options.store
@options.json
@click.pass_context
def threads(context: click.Context, /, limit: int, store: str | None, json: bool, **filters: Any) -> None:
    """List conversations, the latest first, or read or delete one."""
    if context.invoked_subcommand:
        # Ignoring a --store or a --scope here could delete the wrong thread.
        if any(context.get_parameter_source(name) is ParameterSource.COMMANDLINE for name in context.params):
            raise click.UsageError(f"put the options after `{context.invoked_subcommand}`")
        return
    found = perform(lambda runtime: runtime.threads(limit=limit + 1 if limit else None, **filters), store)
    listed = found[: limit or None]
    if json:
        Screen(sys.stdout).json({"threads": [_data(thread) for thread in listed]})
    elif listed:
        scoped = any(thread.scope for thread in listed)
        rows = [_row(thread, scoped=scoped) for thread in listed]
        screen_for(sys.stdout).table([list(rows[0]), *(list(row.values()) for row in rows)])
    else:
        filtered = any(each is not None for each in filters.values())
        screen_for(sys.stderr).line(f"No {'such ' if filtered else ''}threads in {shown(store)}.")
    if len(found) > len(listed):
        screen_for(sys.stderr).line("There are older threads; --limit 0 lists them all.", "faint")


@threads.command()
@naming
@options.limit(50)
def show(name: str, scope: str | None, crew: str | None, limit: int, store: str | None, json: bool) -> None:
    """Print the latest exchanges of the thread NAME, oldest first."""

    async def read(runtime: Runtime) -> tuple[StoredThread, list[StoredExchange]]:
        thread = await _find(runtime, name, scope, crew, store)
        return thread, await runtime.thread(name, scope=thread.scope, crew=thread.crew, limit=limit or None)

    thread, exchanges = perform(read, store)
    if json:
        listed = [plain(each) | {"created": _time(each.created)} for each in exchanges]
        Screen(sys.stdout).json(_data(thread) | {"exchanges": listed})
    else:
        screen = screen_for(sys.stdout)
        for exchange in exchanges:
            show_exchange(screen, thread.crew, exchange)
    if 0 < limit < thread.runs:
        screen_for(sys.stderr).line("There are earlier exchanges; --limit 0 shows them all.", "faint")


@threads.command()
@naming
@click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
def delete(name: str, scope: str | None, crew: str | None, yes: bool, store: str | None, json: bool) -> None:
    """Delete the thread NAME.

    This stops its live runs, removes its runs and their episodes from memory, and cannot be undone. In a terminal it
    asks first.
    """
    thread = perform(lambda runtime: _find(runtime, name, scope, crew, store), store)
    if not yes and sys.stdin and sys.stdin.isatty() and not _agrees(thread):
        screen_for(sys.stderr).line("Nothing was deleted.")
        sys.exit(130)
    deleted = perform(lambda runtime: runtime.delete_thread(name, scope=thread.scope, crew=thread.crew), store)
    if json:
        Screen(sys.stdout).json(plain(deleted))
    else:
        what = f"{count(deleted.runs, 'run')} and {count(deleted.memories, 'episode')}"
        screen_for(sys.stdout).line(f"Deleted {what} of thread '{name}' from {shown(store)}.")


def show_exchange(screen: Screen, crew: str, exchange: StoredExchange) -> None:
    """What was asked, and then the answer or why there is none."""
    screen.entry(Speech("user", f"{datetime.fromtimestamp(exchange.created):%b %d %H:%M}", exchange.task))
    if exchange.status == "done":
        screen.entry(Speech(crew, f"run {exchange.run}", exchange.text, voice=0))
        return
    why = "; ".join(title(request) for request in exchange.pending) or exchange.reason
    state = f"run {exchange.run}: {exchange.status}"
    screen.entry(Aside(f"{state}: {one_line(why, 200)}" if why else state, "warning"))


async def _find(runtime: Runtime, name: str, scope: str | None, crew: str | None, store: str | None) -> StoredThread:
    opened = runtime.resources.existing_store(store)
    if opened and (thread := await find_thread(opened, name, scope, crew)):
        return thread
    narrowed = "".join(f" of {key} '{value}'" for key, value in (("crew", crew), ("scope", scope)) if value is not None)
    raise RunError(f"there is no thread '{name}'{narrowed} in {shown(store)}; `moot threads` lists them")


def _agrees(thread: StoredThread) -> bool:
    scope = f" in scope '{thread.scope}'" if thread.scope else ""
    what = f"Thread '{thread.name}' of crew '{thread.crew}'{scope} has {count(thread.runs, 'run')}."
    screen_for(sys.stderr).line(what, "warning")
    with suppress(click.Abort):
        return click.confirm("Delete it for good?", err=True)
    click.echo(err=True)
    return False


def _data(thread: StoredThread) -> dict[str, Any]:
    return {key: value for key, value in vars(thread).items() if key != "key"} | {"updated": _time(thread.updated)}


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def _row(thread: StoredThread, *, scoped: bool) -> dict[str, str]:
    return {
        "THREAD": thread.name,
        "STATUS": thread.status,
        "CREW": one_line(thread.crew, 24),
        **({"SCOPE": thread.scope} if scoped else {}),
        "RUNS": f"{thread.runs:,}",
        "UPDATED": f"{datetime.fromtimestamp(thread.updated):%b %d %H:%M}",
        "TITLE": one_line(thread.title, 80),
    }
