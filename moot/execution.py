"""Drives one stretch of a run, from its start or a resume to a true status."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Iterable
from contextlib import aclosing, suppress
from typing import Any

from moot.agents.member import Stretch
from moot.concurrency import call_off_loop
from moot.errors import Halt, MootError, StoreError, describe, whereabouts
from moot.journal import Store
from moot.messages import Decision, Message, Pending, Status, plain, well_formed
from moot.result import Result, own_part, read_result, seconds_spent, total_usage, undecided
from moot.run import Run, Stage

# Returns True or False, an answer, a Decision, or None to leave the request waiting. It may be async.
Approver = Callable[[Pending], Any]

REPLAY_SECONDS = 5

log = logging.getLogger("moot")
log.addHandler(logging.NullHandler())


class Execution:
    def __init__(self, stretch: Stretch, stage: Stage, approver: Approver | None) -> None:
        self.stretch, self.bus, self._stage, self._approver = stretch, stretch.bus, stage, approver
        self.loop = asyncio.get_running_loop()
        self._stop: asyncio.Future[Halt] = self.loop.create_future()
        self._decided = sum(message.kind == "decision" for message in own_part(self.bus.messages))
        self._drafts: dict[str, tuple[Message[str], list[str]]] = {}
        self.task = asyncio.create_task(self._drive())
        self.bus.lease.on_cancel = lambda: self.stop("cancelled", "it was cancelled")

    def keep_drafts(self) -> None:
        """Have models stream though nobody listens yet, so that a watcher who comes late misses no text."""

        def settle(message: Message[Any]) -> None:
            if message.kind == "model_reply":
                self._drafts.pop(message.step.rpartition("#")[0], None)

        self.bus.delta_listeners.append(
            lambda delta: self._drafts.setdefault(delta.step, (delta, []))[1].append(delta.body)
        )
        self.bus.listeners.append(settle)

    def drafts(self) -> list[Message[str]]:
        return [first.model_copy(update={"body": "".join(parts)}) for first, parts in self._drafts.values()]

    def stop(self, status: str, reason: str) -> None:
        """End now, cancelling calls in flight. May be called from any thread."""

        def signal() -> None:
            if not self._stop.done():
                self._stop.set_result(Halt(status, reason))

        with suppress(RuntimeError):  # the loop has closed, and the run with it
            self.loop.call_soon_threadsafe(signal)

    def wind_down(self, status: str, reason: str) -> None:
        """End once the agents at work have answered."""
        self.stretch.barred = self.stretch.barred or Halt(status, reason)

    async def _play(self) -> Any:
        stage, task = self._stage, self.bus.task
        self._run = Run(self.stretch, stage, task)
        try:
            output = plain(await stage.play(self._run, task.text))
        except asyncio.CancelledError:
            if not self.stretch.halt:
                raise
        except (Exception, Halt, BaseExceptionGroup):
            if not self.stretch.halt:
                self.stretch.closed = True
                await self.stretch.drain()
                raise
        if self.stretch.halt:  # also if the protocol swallowed it
            await self.stretch.drain()
            raise self.stretch.halt
        return output

    async def _drive(self) -> Result:
        bus = self.bus
        try:
            async with aclosing(self.stretch.workshop):
                ending = await self._ending()
                while ending.status == "waiting" and self._approver and (further := await self._attended(ending)):
                    ending = further
            labels = self._run._hearing.everything() if ending.status == "done" else ()  # those of the output
            bus.post("status", "", ending, sender="moot", labels=labels)
            await bus.commit(release=(ending.status, total_usage(bus.messages)))
        except BaseException:
            bus.store.abandon(bus.lease)
            raise
        finally:
            bus.lease.on_cancel = None  # a cycle, which would keep the whole run in memory until a collection
        return read_result(bus.run, ending.status, bus.messages)

    async def _ending(self) -> Status:
        account, playing = self.stretch.ledger.run, asyncio.create_task(self._play())
        outcome: BaseException | None = Halt("interrupted", "its task was cancelled")
        with suppress(asyncio.CancelledError):
            limit = account.budget.seconds
            time_left = None if limit is None else max(0, limit - seconds_spent(self.bus.messages))
            if time_left == 0:  # the journal is still replayed, to say what has been achieved
                self.stretch.barred, time_left = account.stop("seconds"), REPLAY_SECONDS
            ended, _ = await asyncio.wait([playing, self._stop], timeout=time_left, return_when="FIRST_COMPLETED")
            if not ended:
                outcome = account.stop("seconds")
        if playing.done() and not playing.cancelled():
            outcome = playing.exception()
        elif self._stop.done():
            outcome = self._stop.result()
        self.stretch.closed = True
        if unfinished := [task for task in (playing, *self.stretch.working) if task.cancel()]:
            await asyncio.gather(*unfinished, return_exceptions=True)
        return Status(status="done", output=playing.result()) if outcome is None else self._short_of_done(outcome)

    async def _attended(self, waiting: Status) -> Status | None:
        """Put the requests to the approver, and play on if it settles any. The wait is not counted as run time."""
        self.bus.post("status", "", waiting, sender="moot")
        await self.bus.commit()
        asking = asyncio.create_task(self._ask_approver())
        with suppress(asyncio.CancelledError):
            either: list[asyncio.Future[Any]] = [asking, self._stop]
            await asyncio.wait(either, return_when="FIRST_COMPLETED")
        if asking.cancel() or asking.cancelled() or not asking.result() or self._stop.done():
            return self._short_of_done(self._stop.result()) if self.bus.lease.cancelled and self._stop.done() else None
        self.bus.post("status", "", Status(status="running"), sender="moot")
        self.stretch = self.stretch.following()
        return await self._ending()

    async def _ask_approver(self) -> bool:
        assert self._approver
        store, key = self.bus.store, self.bus.lease.key
        await put_to(self._approver, undecided(self.bus.messages), store, key, self.bus.warn)
        known, self._decided = self._decided, len(await store.decisions(key))
        return self._decided > known

    def _short_of_done(self, error: BaseException) -> Status:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, StoreError):
            raise error
        if not isinstance(error, Halt | MootError):
            log.error("run %s failed", self.bus.run, exc_info=error)
        if self.bus.lease.cancelled:
            error = Halt("cancelled", "it was cancelled")
        achieved, missing = self.stretch.partial
        return Status(
            status=error.status if isinstance(error, Halt) else "failed",
            reason=well_formed(describe(error) + whereabouts(error)),
            output=plain(achieved, fallback=repr),
            missing=tuple(missing),
        )


async def put_to(
    approver: Approver, requests: Iterable[Pending], store: Store, run: int, warn: Callable[[str], object]
) -> None:
    """Record the approver's word on each request that has no decision yet."""
    for request in requests:
        if request.id not in await store.decisions(run):
            try:
                decision = _decision(request, await call_off_loop(approver, request))
            except Exception as error:
                decision = None
                warn(well_formed(f"the approver failed, so {request.id} waits: {describe(error)}"))
            if decision:
                await store.decide(run, request.id, decision)


def _decision(request: Pending, word: Any) -> Decision | None:
    if isinstance(word, bool):
        word = Decision(approve=word)
    elif isinstance(word, str):
        word = Decision(answer=word)
    if not isinstance(word, Decision | None):
        raise TypeError(f"it returned {type(word).__name__}; return True, False, an answer, a Decision or None")
    if word and (problem := request.refuses(word)):
        raise ValueError(problem)
    return word
