"""Finding, reading and deleting stored threads."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any

from moot.core.errors import CrewError, RunError
from moot.core.messages import Pending, plain
from moot.core.records import Record
from moot.core.result import Result, run_task
from moot.runtime.memories import Erased, stop_runs
from moot.runtime.text import words_in
from moot.store import Store, StoredRun, StoredThread
from moot.store.damage import passing_over_damage
from moot.store.files import removing_files

MOST_NAMED = 10


class StoredExchange(Record):
    """One run of a thread. `task` is what was asked, and `text` the words for the user, once it is done."""

    run: str
    task: str
    status: str
    output: Any
    text: str
    reason: str | None
    pending: list[Pending]
    created: float


async def find_thread(store: Store, name: str, scope: str | None, crew: str | None) -> StoredThread | None:
    """The one thread of this name, if there is one. Raises RunError if the scope and crew leave several."""
    if not isinstance(name, str):  # None would match every thread
        raise CrewError(f"a thread's name is text, not {name!r}")
    found = await store.threads(thread=name, scope=scope, crew=crew, limit=MOST_NAMED)
    if len(found) > 1:
        owners = (f"crew '{each.crew}' in scope '{each.scope}'" for each in found)
        differing = [key for key in ("crew", "scope") if len({getattr(each, key) for each in found}) > 1]
        raise RunError(
            f"the thread '{name}' could be that of {' or '.join(owners)}; name its {' and '.join(differing)}"
        )
    return found[0] if found else None


async def latest_runs(
    store: Store, thread: StoredThread, limit: int | None, before: int | None = None
) -> list[StoredRun]:
    """Oldest first. `before` is a key."""
    found = await store.runs(scope=thread.scope, crew=thread.crew, thread=thread.name, before=before, limit=limit)
    return found[::-1]


async def exchanges_of(
    runs: Sequence[StoredRun], result_of: Callable[[StoredRun], Awaitable[Result]]
) -> list[StoredExchange]:
    """One for each run, but for those that are damaged or have just been removed."""
    exchanges = []
    for run in runs:
        with passing_over_damage(run), suppress(RunError):
            exchanges.append(_exchange(run, await result_of(run)))
    return exchanges


async def delete_thread(store: Store, thread: StoredThread) -> Erased:
    """As `Runtime.delete_thread`."""
    await stop_runs(store, thread.scope, thread.crew, thread.name)
    async with removing_files(store, thread.scope):
        runs, memories = await store.delete_thread(thread)
    return Erased(runs=runs, memories=memories)


def _exchange(run: StoredRun, result: Result) -> StoredExchange:
    return StoredExchange(
        run=run.id,
        task=run_task(result.messages).text,
        status=result.status,
        output=result.output,
        text=words_in(plain(result.output)) if result.status == "done" else "",
        reason=result.reason,
        pending=result.pending,
        created=run.created,
    )
