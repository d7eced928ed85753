"""Following a run, whether it is queued, runs in this process or runs in another."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncGenerator, Collection, Iterator
from contextlib import aclosing
from functools import partial
from typing import TYPE_CHECKING, Any

from moot.concurrency import call_off_loop
from moot.errors import CrewError, describe, unknown
from moot.execution import Execution
from moot.journal import StoredRun
from moot.messages import KINDS, Message

if TYPE_CHECKING:
    from moot.handle import Handle

LIVE = ("running", "queued")
FIRST_PAUSE, LONGEST_PAUSE = 0.02, 0.5  # seconds

log = logging.getLogger("moot")


async def until_not(handle: Handle, statuses: Collection[str]) -> StoredRun:
    pauses = _pauses()
    while (stored := await handle._stored()).status in statuses:
        change = partial(handle._store.changed, stored, None, next(pauses))
        if execution := await handle._runtime._execution_of(handle._store, stored.key, change):
            await asyncio.wait([execution.task])
    return stored


async def follow(handle: Handle, after: int, *, deltas: bool) -> AsyncGenerator[Message[Any], None]:
    """Each message above `after`, until the run stops."""
    execution, pauses, store = handle._local(), _pauses(), handle._store
    while not execution:
        attendant = handle._attending()
        stored = await handle._stored()
        if execution := await handle._runtime._execution_of(store, stored.key):
            break
        for message in await store.messages(stored, after, brief=handle._host.brief):
            after, pauses = message.seq, _pauses()
            yield message
        if stored.status in LIVE:
            change = partial(store.changed, stored, after, next(pauses))
            execution = await handle._runtime._execution_of(store, stored.key, change)
        elif attendant:  # whose approver may yet let it go on
            await asyncio.wait([attendant], timeout=next(pauses))
        else:
            return
    async with aclosing(_listen(execution, after, deltas)) as heard:
        async for message in heard:
            yield message


async def call_back(handle: Handle, after: int, earlier: asyncio.Task[None] | None) -> None:
    """Each callback in turn, from a task that the run never waits for. `earlier` is that of its last stretch."""
    host = handle._host
    if earlier and earlier.get_loop() is asyncio.get_running_loop() and not earlier.done():
        await asyncio.wait([earlier])
    async for message in follow(handle, max(after, handle._called_back), deltas=bool(host.on_delta)):
        handle._called_back = message.seq or handle._called_back
        name = "on_delta" if message.kind == "delta" else "on_message"
        try:
            if callback := getattr(host, name):
                await call_off_loop(callback, message)
        except Exception as error:
            log.exception("%s failed in run %s", name, handle.id)
            handle._complaints.setdefault(name, f"{name} failed: {describe(error)}")


def refuse_misspelt(kinds: Collection[str] | None) -> None:
    for kind in [kinds] if isinstance(kinds, str) else kinds or ():
        if kind not in KINDS:
            raise CrewError(unknown("kind", kind, KINDS))


async def _listen(execution: Execution, after: int, deltas: bool) -> AsyncGenerator[Message[Any], None]:
    bus = execution.bus
    queue: asyncio.Queue[Message[Any] | None] = asyncio.Queue()
    for message in (*bus.messages[after : bus.committed], *(execution.drafts() if deltas else ())):
        queue.put_nowait(message)

    def finished(_: object) -> None:
        queue.put_nowait(None)

    audiences = [bus.listeners, bus.delta_listeners] if deltas else [bus.listeners]
    for audience in audiences:
        audience.append(queue.put_nowait)
    execution.task.add_done_callback(finished)
    try:
        while heard := await queue.get():
            if heard.seq > after or heard.kind == "delta":
                yield heard
        execution.task.result()  # raises if the store failed
    finally:
        execution.task.remove_done_callback(finished)
        for audience in audiences:
            audience.remove(queue.put_nowait)


def _pauses() -> Iterator[float]:
    pause = FIRST_PAUSE
    while True:
        yield pause
        pause = min(1.5 * pause, LONGEST_PAUSE)
