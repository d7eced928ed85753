"""Reading and removing what agents have remembered, and erasing all that a scope has stored."""

from __future__ import annotations

import asyncio
from collections.abc import Collection
from contextlib import suppress

from moot.journal import Store
from moot.journal.memories import Item, Shelf
from moot.memory.library import Library, fuse
from moot.messages import Record
from moot.models.pool import Pool

STOP_SECONDS, POLL_SECONDS = 5, 0.05
EVERY = 10**9


class StoredMemory(Item):
    """It is an `agent`'s own, or in a `shared` memory."""

    crew: str
    scope: str
    agent: str | None
    shared: str | None


class Erased(Record):
    runs: int
    memories: int


async def find_memories(
    store: Store, pool: Pool, query: str | None, limit: int | None, **wanted: str | None
) -> list[StoredMemory]:
    most = EVERY if limit is None else limit
    found: list[tuple[StoredMemory, float]] = []
    for shelf in await _shelves(store, **wanted):
        if query is None:
            hits = [(item, item.created) for item in await store.memories.newest(shelf, limit)]
        else:
            hits = [hit for hits in await Library(store, pool).rankings([shelf], [query], most) for hit in hits]
        owner = {"agent": None, "shared": None, shelf.kind: shelf.name, "crew": shelf.crew, "scope": shelf.scope}
        found += [(StoredMemory.model_validate(vars(item) | owner), score) for item, score in hits]
    found.sort(key=lambda hit: -hit[1])
    by_id = {memory.id: memory for memory, _ in found}
    return list(by_id.values())[:limit] if query is None else [by_id[each.id] for each in fuse([found], most)]


async def forget(store: Store, ids: Collection[str], **wanted: str | None) -> int:
    return sum([await store.memories.remove(shelf, ids) for shelf in await _shelves(store, **wanted)])


async def erase(store: Store, scope: str) -> Erased:
    """An owner that does not stop in time, or a run begun meanwhile, finds its next write refused."""
    for run in await store.runs(scope=scope, status="running"):
        await store.request_cancel(run.key)
    with suppress(TimeoutError):
        async with asyncio.timeout(STOP_SECONDS):
            while await store.runs(scope=scope, status="running", limit=1):
                await asyncio.sleep(POLL_SECONDS)
    runs, memories = await store.erase(scope)
    return Erased(runs=runs, memories=memories)


async def _shelves(store: Store, **wanted: str | None) -> list[Shelf]:
    def fits(shelf: Shelf) -> bool:
        has = {"crew": shelf.crew, "scope": shelf.scope, "agent": shelf.name}
        return all(value in (None, has[key]) for key, value in wanted.items())

    return list(filter(fits, await store.memories.shelves()))
