"""`moot memory`: reading and removing what agents have remembered."""

from __future__ import annotations

import sys
from datetime import UTC, datetime
from typing import Any

import click

from moot.cli import options
from moot.cli.hints import command
from moot.cli.listing import confirm_or_exit, is_interactive, print_none_found, print_table
from moot.cli.runner import with_runtime
from moot.cli.screen import print_json, screen_for
from moot.core.errors import CrewError
from moot.core.messages import plain
from moot.runtime.memories import StoredMemory
from moot.runtime.runtime import Runtime
from moot.store import shown
from moot.views.text import count, one_line

LONGEST_TEXT = 240

scope = click.option("--scope", metavar="NAME", type=options.utf8, help="Only this scope's memories.")
filter_options = options.together(
    scope,
    click.option("--crew", metavar="NAME", type=options.utf8, help="Only this crew's."),
    click.option("--agent", metavar="NAME", type=options.utf8, help="Only this agent's, or this shared memory's."),
    options.store,
)


@click.group()
def memory() -> None:
    """Read and remove what agents have remembered. Every scope is included unless --scope names one."""


@memory.command("list")
@filter_options
@options.limit(50)
@options.json
def list_(**given: Any) -> None:
    """List memories, newest first."""
    _list(None, **given)


@memory.command()
@click.argument("query", type=options.utf8)
@filter_options
@options.limit(10)
@options.json
def search(query: str, **given: Any) -> None:
    """List the memories that best match the words of QUERY."""
    _list(query, **given)


@memory.command()
@filter_options
def export(store: str | None, **filters: Any) -> None:
    """Print every field of every memory, as JSON Lines."""
    found = with_runtime(lambda runtime: runtime.memories(**filters), store)
    for each in found:
        print_json(_data(each))
    if not found:
        print_none_found("memories", store, filters.values())


@memory.command()
@click.argument("ids", metavar="ID...", nargs=-1, type=options.utf8)
@scope
@options.store
@options.json
def forget(ids: tuple[str, ...], scope: str | None, store: str | None, json: bool) -> None:
    """Remove memories by their ids. The runs that made or recalled them stay."""
    if not ids:
        erasing = command("memory", "erase", scope=scope or "NAME", store=store)
        raise CrewError(f"give the ids to forget, from `moot memory list`; to remove all of a scope, use `{erasing}`")

    async def remove(runtime: Runtime) -> int:
        known = {each.id for each in await runtime.memories(scope=scope)}
        if unknown_ids := [f"'{one_line(id, 40)}'" for id in dict.fromkeys(ids) if id not in known]:
            within = "" if scope is None else f" of scope '{scope}'"
            raise CrewError(
                f"there is no memory {' or '.join(unknown_ids[:10])}{within} in {shown(store)}, so nothing was "
                "forgotten; copy whole ids from `moot memory list`"
            )
        return await runtime.forget(*ids, scope=scope)

    removed = with_runtime(remove, store)
    if json:
        print_json({"memories": removed})
    else:
        screen_for(sys.stdout).line(f"Forgot {_memories(removed)}.")


@memory.command()
@click.option("--scope", metavar="NAME", type=options.utf8, required=True, help="The user or tenant to erase.")
@options.yes
@options.store
@options.json
def erase(scope: str, yes: bool, store: str | None, json: bool) -> None:
    """Erase all that a scope has stored.

    This stops its live runs, removes its runs and memories, and cannot be undone. In a terminal it asks first.
    """
    if not scope:  # most likely a shell variable that was never set
        raise CrewError("--scope is empty, so nothing was erased; name the user or tenant")
    if not yes and is_interactive():
        _confirm_erasing(scope, store)
    # Also when nothing is listed, since the text of what was removed before may linger in the files.
    erased = with_runtime(lambda runtime: runtime.erase(scope), store)
    if json:
        print_json(plain(erased))
    else:
        what = f"{count(erased.runs, 'run')} and {_memories(erased.memories)}"
        screen_for(sys.stdout).line(f"Erased {what} of scope '{scope}' from {shown(store)}.")


def _confirm_erasing(scope: str, store: str | None) -> None:
    async def stored(runtime: Runtime) -> tuple[list[str], int]:
        return [run.status for run in await runtime.runs(scope=scope)], len(await runtime.memories(scope=scope))

    statuses, memories = with_runtime(stored, store)
    if statuses or memories:
        live = f" ({statuses.count('running'):,} still running)" if "running" in statuses else ""
        what = f"{count(len(statuses), 'run')}{live} and {_memories(memories)}"
        confirm_or_exit(f"Scope '{scope}' has {what} in {shown(store)}.", "Erase them for good?", "Nothing was erased.")


def _list(query: str | None, limit: int, store: str | None, json: bool, **filters: Any) -> None:
    found = with_runtime(lambda runtime: runtime.memories(query, limit=limit + 1 if limit else None, **filters), store)
    listed = found[: limit or None]
    if json:
        print_json({"memories": [_data(each) for each in listed]})
    elif listed:
        rows = [_row(each) for each in listed]
        print_table(rows, optional=rows[0], wrap_last=True)
    else:
        print_none_found("memories", store, [query, *filters.values()])
    if len(found) > len(listed):
        screen_for(sys.stderr).line("There are more; --limit 0 lists them all.", "faint")


def _data(memory: StoredMemory) -> dict[str, Any]:
    return {**plain(memory), "created": datetime.fromtimestamp(memory.created, UTC).isoformat()}


def _row(memory: StoredMemory) -> dict[str, str]:
    return {
        "ID": memory.id,
        "CREW": one_line(memory.crew, 24),
        "AGENT": memory.agent or f"{memory.shared} (shared)",
        "SCOPE": memory.scope,
        "KIND": memory.kind,
        "DATE": f"{datetime.fromtimestamp(memory.created):%Y-%m-%d}",
        "LABELS": ",".join(memory.labels),
        "TEXT": one_line(memory.text, LONGEST_TEXT),
    }


def _memories(number: int) -> str:
    return count(number, "memory", "memories")
