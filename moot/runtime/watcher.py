"""Following a run, whether it is queued, runs in this process or runs in another."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection, Coroutine, Iterable, Iterator
from contextlib import aclosing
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
            await self._explain_wait(stored)
            change = partial(self._store.changed, stored, None, next(pauses))
            if execution := await self._resources.execution_of(self._store, stored.key, change):
                await asyncio.wait([execution.task])
        return stored

    async def follow(
        self, after: int, execution: Execution | None, *, unstored: Collection[str]
    ) -> AsyncGenerator[Message[Any], None]:
        """Each message above `after`, until the run stops. They come from the store until it has an execution here.

        Those that are never stored come too, in their places, if they are of a kind in `unstored`.
        """
        pauses, store = _pauses(), self._store
        subscription = self._claim_early(after) if unstored else None
        try:
            while not execution:
                attendant = self.attendant
                stored = await self.stored()
                if execution := await self._resources.execution_of(store, stored.key):
                    break
                if unstored and not subscription and (stored.status in LIVE or attendant):
                    subscription = store.subscribe(stored)
                messages = await store.messages(stored, after, brief=self._brief)
                if subscription and messages:
                    await subscription.catch_up()
                for message in messages:
                    for delta in _due(subscription, after, unstored):
                        yield delta
                    after, pauses = message.seq, _pauses()
                    yield message
                if stored.status in LIVE:
                    await self._explain_wait(stored)
                    change = partial(store.changed, stored, after, next(pauses))
                    changed = asyncio.ensure_future(self._resources.execution_of(store, stored.key, change))
                    async with aclosing(_deltas_until(changed, subscription, after, unstored)) as deltas:
                        async for delta in deltas:
                            yield delta
                    execution = changed.result()
                elif attendant:  # whose approver may yet let it go on
                    await asyncio.wait([attendant], timeout=next(pauses))
                else:
                    return
        finally:
            if subscription:
                subscription.close()
        async with aclosing(_listen(execution, after, unstored)) as heard:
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

    async def _explain_wait(self, stored: StoredRun) -> None:
        if stored.status == "queued" and (why := await self._why_queued(self._store, stored)):
            self.warnings[NO_WORKER] = f"the run is queued, but {why}"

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


def _due(subscription: Subscription | None, after: int, kinds: Collection[str]) -> Iterable[Message[Any]]:
    return (each for each in subscription.take(after) if each.kind in kinds) if subscription else ()


async def _deltas_until(
    end: asyncio.Future[Any], subscription: Subscription | None, after: int, kinds: Collection[str]
) -> AsyncGenerator[Message[Any], None]:
    """Those that are due, as they come, until `end` is done. Leaving early cancels it."""
    try:
        while subscription and not end.done():
            for delta in _due(subscription, after, kinds):
                yield delta
            await asyncio.wait([end, subscription.arrival()], return_when="FIRST_COMPLETED")
        await end
    finally:
        end.cancel()


def _if_going_on_here(task: asyncio.Task[None] | None) -> asyncio.Task[None] | None:
    return task if task and not task.done() and task.get_loop() is asyncio.get_running_loop() else None


def _pauses() -> Iterator[float]:
    pause = FIRST_PAUSE
    while True:
        yield pause
        pause = min(1.5 * pause, LONGEST_PAUSE)
