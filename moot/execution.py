"""Drives one stretch of a run, from its start or a resume to a true status."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from moot.agents.member import Stretch
from moot.budget import Account
from moot.errors import Halt, MootError, StoreError, describe
from moot.messages import Message, Status, plain, well_formed
from moot.result import Result, read_result, total_usage
from moot.run import Run, Stage

log = logging.getLogger("moot")
log.addHandler(logging.NullHandler())


class Execution:
    def __init__(self, stretch: Stretch, stage: Stage) -> None:
        self.stretch, self.bus = stretch, stretch.bus
        self.loop = asyncio.get_running_loop()
        self._stop: asyncio.Future[Halt] = self.loop.create_future()
        self._playing = asyncio.create_task(self._play(stage))
        self.task = asyncio.create_task(self._drive())
        self.bus.lease.on_cancel = lambda: self.stop("cancelled", "it was cancelled")

    def stop(self, status: str, reason: str) -> None:
        """End now, cancelling calls in flight. May be called from any thread."""

        def signal() -> None:
            if not self._stop.done():
                self._stop.set_result(Halt(status, reason))

        with suppress(RuntimeError):  # the loop has closed, and the run with it
            self.loop.call_soon_threadsafe(signal)

    async def _play(self, stage: Stage) -> Any:
        task = self.bus.find("task", "")
        assert task
        if _time_left(self.stretch.ledger.run, self.bus.messages) == 0:
            raise self.stretch.ledger.run.stop("seconds")
        try:
            output = plain(await stage.play(Run(self.stretch, stage, task), task.text))
        except asyncio.CancelledError:
            if not self.stretch.halt:
                raise
        except (Exception, Halt, BaseExceptionGroup):
            if not self.stretch.halt:
                self.stretch.closed = True
                await self._drain()
                raise
        if self.stretch.halt:  # also if the protocol swallowed it
            await self._drain()
            raise self.stretch.halt
        return output

    async def _drain(self) -> None:
        """Let work in flight, which is being paid for, commit."""
        while self.stretch.working:
            await asyncio.wait(self.stretch.working)

    async def _drive(self) -> Result:
        bus = self.bus
        try:
            ending = await self._ending()
            bus.post("status", "", ending, sender="moot")
            await bus.commit(release=(ending.status, total_usage(bus.messages)))
        except BaseException:
            bus.store.abandon(bus.lease)
            raise
        return read_result(bus.run, ending.status, bus.messages)

    async def _ending(self) -> Status:
        account, playing = self.stretch.ledger.run, self._playing
        outcome: BaseException | None = Halt("interrupted", "its task was cancelled")
        with suppress(asyncio.CancelledError):
            time_left = _time_left(account, self.bus.messages)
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
            reason=well_formed(describe(error)),
            output=plain(achieved, fallback=repr),
            missing=tuple(missing),
        )


def _time_left(account: Account, messages: Iterable[Message[Any]]) -> float | None:
    """Each stretch counts from its first message to its last, which leaves out waiting."""
    if account.budget.seconds is None:
        return None
    spent, previous = 0.0, None
    for message in messages:
        opens = message.kind == "status" and message.body.status == "running"
        if previous is not None and not opens and not (message.kind == "status" and message.sender == "user"):
            spent += message.at - previous
        previous = message.at
    return max(0, account.budget.seconds - spent)
