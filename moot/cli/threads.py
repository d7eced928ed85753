"""`moot threads`: listing, reading and deleting conversations."""

from __future__ import annotations

import sys
from typing import Any

import click
from click.core import ParameterSource

from moot.cli import options, outcome
from moot.cli.listing import confirm_or_exit, is_interactive, iso_time, print_none_found, print_table, short_time
from moot.cli.runner import with_runtime
from moot.cli.screen import Screen, print_json, screen_for
from moot.core.errors import RunError
from moot.core.messages import plain
from moot.runtime.runtime import Runtime
from moot.runtime.threads import StoredExchange, find_thread
from moot.store import StoredThread, shown
from moot.views.requests import title
from moot.views.text import count, one_line
from moot.views.transcript import Aside, Speech

thread_options = options.together(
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
    found = with_runtime(lambda runtime: runtime.threads(limit=limit + 1 if limit else None, **filters), store)
    listed = found[: limit or None]
    if json:
        print_json({"threads": [_data(thread) for thread in listed]})
    elif listed:
        print_table([_row(thread) for thread in listed], optional=["SCOPE"])
    else:
        print_none_found("threads", store, filters.values())
    if len(found) > len(listed):
        screen_for(sys.stderr).line("There are older threads; --limit 0 lists them all.", "faint")


@threads.command()
@thread_options
@options.limit(50)
def show(name: str, scope: str | None, crew: str | None, limit: int, store: str | None, json: bool) -> None:
    """Print the latest exchanges of the thread NAME, oldest first."""

    async def read(runtime: Runtime) -> tuple[StoredThread, list[StoredExchange]]:
        thread = await _find(runtime, name, scope, crew, store)
        return thread, await runtime.thread(name, scope=thread.scope, crew=thread.crew, limit=limit or None)

    thread, exchanges = with_runtime(read, store)
    if json:
        listed = [plain(each) | {"created": iso_time(each.created)} for each in exchanges]
        print_json(_data(thread) | {"exchanges": listed})
    else:
        screen = screen_for(sys.stdout)
        for exchange in exchanges:
            show_exchange(screen, thread.crew, exchange)
    if 0 < limit < thread.runs:
        screen_for(sys.stderr).line("There are earlier exchanges; --limit 0 shows them all.", "faint")


@threads.command()
@thread_options
@options.yes
def delete(name: str, scope: str | None, crew: str | None, yes: bool, store: str | None, json: bool) -> None:
    """Delete the thread NAME.

    This stops its live runs, removes its runs and their episodes from memory, and cannot be undone. In a terminal it
    asks first.
    """
    thread = with_runtime(lambda runtime: _find(runtime, name, scope, crew, store), store)
    if not yes and is_interactive():
        within = f" in scope '{thread.scope}'" if thread.scope else ""
        warning = f"Thread '{thread.name}' of crew '{thread.crew}'{within} has {count(thread.runs, 'run')}."
        confirm_or_exit(warning, "Delete it for good?", "Nothing was deleted.")
    deleted = with_runtime(lambda runtime: runtime.delete_thread(name, scope=thread.scope, crew=thread.crew), store)
    if json:
        print_json(plain(deleted))
    else:
        what = f"{count(deleted.runs, 'run')} and {count(deleted.memories, 'episode')}"
        screen_for(sys.stdout).line(f"Deleted {what} of thread '{name}' from {shown(store)}.")


def show_exchange(screen: Screen, crew: str, exchange: StoredExchange) -> None:
    """What was asked, and then the answer or why there is none."""
    screen.entry(Speech("user", short_time(exchange.created), exchange.task))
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


def _data(thread: StoredThread) -> dict[str, Any]:
    return {key: value for key, value in vars(thread).items() if key != "key"} | {"updated": iso_time(thread.updated)}


def _row(thread: StoredThread) -> dict[str, str]:
    return {
        "THREAD": thread.name,
        "STATUS": thread.status,
        "CREW": one_line(thread.crew, 24),
        "SCOPE": thread.scope,
        "RUNS": f"{thread.runs:,}",
        "UPDATED": short_time(thread.updated),
        "TITLE": one_line(thread.title, 80),
    }
