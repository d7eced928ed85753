"""Following a run, whether it is queued, runs in this process or runs in another."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection, Coroutine, Iterable, Iterator
from contextlib import aclosing, closing
from dataclasses import dataclass
from functools import partial
from typing import Any

from moot.core.concurrency import call_off_loop
from moot.core.errors import CrewError, RunError, describe, unknown
from moot.core.messages import KINDS, Message
from moot.core.result import LIVE
from moot.runtime.execution import Execution, log
from moot.runtime.resources import Resources
from moot.store import Store, StoredRun
from moot.store.subscription import Subscription

Callback = Callable[[Message[Any]], object]
WhyQueued = Callable[[Store, StoredRun], Awaitable[str | None]]

NO_WORKER = "no worker"  # the key of a warning
FIRST_PAUSE, LONGEST_PAUSE = 0.02, 0.5  # seconds
CALLBACK_SECONDS = 1  # how long a result waits for callbacks that are behind


class Watcher:
    """Reads one run, and never writes to it. With `brief`, messages may lack what each prompt was made of."""

    def __init__(
        self, resources: Resources, store: Store, id: str, scope: str, *, brief: bool, why_queued: WhyQueued
    ) -> None:
        self._why_queued = why_queued
        self._resources, self._store, self._id, self._scope, self._brief = resources, store, id, scope, brief
        self.warnings: dict[str, str] = {}  # by their cause: what went wrong here, and not in the run
        self._subscriber: asyncio.Task[None] | None = None
        self._attendant: asyncio.Task[None] | None = None
        self._early: Subscription | None = None
        self._called_back = 0  # the last `seq`

    async def stored(self) -> StoredRun:
        """The run as the store lists it now. Raises RunError."""
        if found := await self._store.runs(id=self._id, scope=self._scope):
            if found[0].status in ("running", "done"):
                self.warnings.pop(NO_WORKER, None)
            return found[0]
        raise RunError(f"there is no run '{self._id}'" + (f" in scope '{self._scope}'" if self._scope else ""))

    async def until_not(self, statuses: Collection[str]) -> StoredRun:
        """Wait until the run has none of these statuses."""
        pauses = _pauses()
        while (stored := await self.stored()).status in statuses:
            if execution := await self._next_change(stored, None, next(pauses)):
                await asyncio.wait([execution.task])
        return stored

    async def follow(
        self, after: int, execution: Execution | None, *, unstored: Collection[str]
    ) -> AsyncGenerator[Message[Any], None]:
        """Each message above `after`, until the run stops. They come from the store until it has an execution here.

        Those that are never stored come too, in their places, if they are of a kind in `unstored`.
        """
        pauses, store = _pauses(), self._store
        with closing(_Cursor(after, unstored, self._claim_early(after) if unstored else None)) as cursor:
            while not execution:
                attendant = self.attendant
                stored = await self.stored()
                if execution := await self._resources.execution_of(store, stored.key):
                    break
                if stored.status in LIVE or attendant:
                    cursor.subscribe(store, stored)
                if messages := await store.messages(stored, cursor.after, brief=self._brief):
                    pauses = _pauses()
                    for message in await cursor.advance(messages):
                        yield message
                if stored.status not in LIVE:
                    if not attendant:  # whose approver might yet let it go on
                        return
                    await asyncio.wait([attendant], timeout=next(pauses))
                    continue
                changed = asyncio.ensure_future(self._next_change(stored, cursor.after, next(pauses)))
                async with aclosing(cursor.deltas_until(changed)) as deltas:
                    async for delta in deltas:
                        yield delta
                execution = changed.result()
        async with aclosing(_listen(execution, cursor.after, unstored)) as heard:
            async for message in heard:
                yield message

    async def subscribe_early(self) -> None:
        """Subscribe before a worker is given the run, so that the first to `follow` it misses none of its deltas."""
        self._early = self._store.subscribe(await self.stored())
        if early := self._early:
            try:
                await early.catch_up()
            finally:
                early.hold()

    def _claim_early(self, after: int) -> Subscription | None:
        early, self._early = self._early, None
        return early if early and early.claim(after) else None

    async def _next_change(self, stored: StoredRun, after: int | None, seconds: float) -> Execution | None:
        """Wait as `Store.changed` does, or until the run has an execution here."""
        if stored.status == "queued" and (why := await self._why_queued(self._store, stored)):
            self.warnings[NO_WORKER] = f"the run is queued, but {why}"
        change = partial(self._store.changed, stored, after, seconds)
        return await self._resources.execution_of(self._store, stored.key, change)

    def attend(self, work: Coroutine[Any, Any, None]) -> None:
        """Do work that may let a waiting run go on. Until it ends, the run does not count as having stopped."""
        self._attendant = self._resources.spawn(work)

    @property
    def attendant(self) -> asyncio.Task[None] | None:
        """That work, if it is going on on this event loop."""
        return _if_going_on_here(self._attendant)

    def call_back(
        self,
        after: int,
        execution: Callable[[], Execution | None],
        on_message: Callback | None,
        on_delta: Callback | None,
    ) -> None:
        """Have each callback made in turn, from a task that the run never waits for."""
        earlier = self._subscriber

        async def deliver() -> None:
            if behind := _if_going_on_here(earlier):
                await asyncio.wait([behind])
            unstored = ["delta"] if on_delta else []
            async for message in self.follow(max(after, self._called_back), execution(), unstored=unstored):
                self._called_back = message.seq or self._called_back
                name, callback = ("on_delta", on_delta) if message.kind == "delta" else ("on_message", on_message)
                try:
                    if callback:
                        await call_off_loop(callback, message)
                except Exception as error:
                    log.exception("%s failed in run %s", name, self._id)
                    self.warnings.setdefault(name, f"{name} failed: {describe(error)}")

        self._subscriber = self._resources.spawn(deliver())

    async def catch_up(self) -> None:
        """Give callbacks a moment to finish."""
        if behind := _if_going_on_here(self._subscriber):
            await asyncio.wait([behind], timeout=CALLBACK_SECONDS)


@dataclass
class _Cursor:
    """How far a follower has read in the store, and its subscription to the `unstored` kinds that a worker sends."""

    after: int
    unstored: Collection[str]
    subscription: Subscription | None

    def subscribe(self, store: Store, run: StoredRun) -> None:
        if self.unstored and not self.subscription:
            self.subscription = store.subscribe(run)

    async def advance(self, messages: Iterable[Message[Any]]) -> list[Message[Any]]:
        """The next stored messages, with the deltas that came before each."""
        if self.subscription:
            await self.subscription.catch_up()
        merged = []
        for message in messages:
            merged += [*self._due(), message]
            self.after = message.seq
        return merged

    async def deltas_until(self, end: asyncio.Future[Any]) -> AsyncGenerator[Message[Any], None]:
        """Those that are due, as they come, until `end` is done. Leaving early cancels it."""
        try:
            while self.subscription and not end.done():
                for delta in self._due():
                    yield delta
                await asyncio.wait([end, self.subscription.arrival()], return_when="FIRST_COMPLETED")
            await end
        finally:
            end.cancel()

    def close(self) -> None:
        if self.subscription:
            self.subscription.close()

    def _due(self) -> Iterable[Message[Any]]:
        come = self.subscription.take(self.after) if self.subscription else ()
        return (each for each in come if each.kind in self.unstored)


def kinds_among(kinds: Collection[str] | None) -> list[str] | None:
    """The kinds of message that a caller asked for. Raises CrewError for one that is misspelt."""
    if kinds is None:
        return None
    listed = [kinds] if isinstance(kinds, str) else list(kinds)
    for kind in listed:
        if kind not in KINDS:
            raise CrewError(unknown("kind", kind, KINDS))
    return listed


async def _listen(execution: Execution, after: int, unstored: Collection[str]) -> AsyncGenerator[Message[Any], None]:
    journal = execution.journal
    # Not an asyncio.Queue, which costs more than all else about a delta.
    unread = deque((*journal.messages[after : journal.committed], *(execution.drafts() if unstored else ())))
    news = asyncio.Event()

    def hear(message: Message[Any]) -> None:
        if not unread:
            news.set()
        unread.append(message)

    def finished(_: object) -> None:
        news.set()

    audiences = [journal.listeners, journal.delta_listeners] if unstored else [journal.listeners]
    for audience in audiences:
        audience.append(hear)
    execution.task.add_done_callback(finished)
    try:
        while unread or not execution.task.done():
            if not unread:
                news.clear()
                await news.wait()
            elif (heard := unread.popleft()).seq > after or heard.kind in unstored:
                yield heard
        execution.task.result()  # raises if the store failed
    finally:
        execution.task.remove_done_callback(finished)
        for audience in audiences:
            audience.remove(hear)


def _if_going_on_here(task: asyncio.Task[None] | None) -> asyncio.Task[None] | None:
    return task if task and not task.done() and task.get_loop() is asyncio.get_running_loop() else None


def _pauses() -> Iterator[float]:
    pause = FIRST_PAUSE
    while True:
        yield pause
        pause = min(1.5 * pause, LONGEST_PAUSE)
