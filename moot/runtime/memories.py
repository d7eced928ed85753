"""Reading and removing what agents have remembered, and erasing all that a scope has stored."""

from __future__ import annotations

import asyncio
from collections.abc import Collection
from contextlib import suppress
from functools import partial

from moot.core.records import Record
from moot.models.pool import ProviderPool
from moot.store import Store
from moot.store.files import removing_files
from moot.store.memories import Item, Namespace

STOP_SECONDS, POLL_SECONDS = 5, 0.05
EVERY = 10**9


class StoredMemory(Item):
    """It is an `agent`'s own, or in a `shared` memory."""

    crew: str
    scope: str
    agent: str | None
    shared: str | None


class Erased(Record):
    """How much `Runtime.erase` or `Runtime.delete_thread` removed."""

    runs: int
    memories: int


async def find_memories(
    store: Store, pool: ProviderPool, query: str | None, limit: int | None, **wanted: str | None
) -> list[StoredMemory]:
    """As `Runtime.memories`."""
    from moot.memory.search import MemorySearch, fuse

    most = EVERY if limit is None else limit
    found: list[tuple[StoredMemory, float]] = []
    for namespace in await _namespaces(store, **wanted):
        if query is None:
            hits = [(item, item.created) for item in await store.memories.newest(namespace, limit)]
        else:
            hits = [
                hit for hits in await MemorySearch(store, pool).rankings([namespace], [query], most) for hit in hits
            ]
        owner = {
            "agent": None,
            "shared": None,
            namespace.kind: namespace.name,
            "crew": namespace.crew,
            "scope": namespace.scope,
        }
        found += [(StoredMemory.model_validate(vars(item) | owner), score) for item, score in hits]
    found.sort(key=lambda hit: -hit[1])
    by_id = {memory.id: memory for memory, _ in found}
    return list(by_id.values())[:limit] if query is None else [by_id[each.id] for each in fuse([found], most)]


async def forget(store: Store, ids: Collection[str], **wanted: str | None) -> int:
    """As `Runtime.forget`."""
    return sum([await store.memories.remove(namespace, ids) for namespace in await _namespaces(store, **wanted)])


async def erase(store: Store, scope: str) -> Erased:
    """As `Runtime.erase`."""
    await stop_runs(store, scope)
    async with removing_files(store, scope):
        runs, memories = await store.erase(scope)
    return Erased(runs=runs, memories=memories)


async def stop_runs(store: Store, scope: str, crew: str | None = None, thread: str | None = None) -> None:
    """Cancel live runs that are about to be removed. One that is slow, or begins meanwhile, has its writes refused."""
    runs = partial(store.runs, scope=scope, crew=crew, thread=thread)
    # The latest go first, since each would otherwise set to work when the one before it stops.
    for run in [*await runs(status="queued"), *await runs(status="running")]:
        await store.request_cancel(run.key)
    with suppress(TimeoutError):
        async with asyncio.timeout(STOP_SECONDS):
            while await runs(status="running", limit=1):
                await asyncio.sleep(POLL_SECONDS)


async def _namespaces(store: Store, **wanted: str | None) -> list[Namespace]:
    def fits(namespace: Namespace) -> bool:
        has = {"crew": namespace.crew, "scope": namespace.scope, "agent": namespace.name}
        return all(value in (None, has[key]) for key, value in wanted.items())

    return list(filter(fits, await store.memories.namespaces()))
