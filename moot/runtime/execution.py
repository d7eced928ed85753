"""Drives a run in this process, from its start or a resume to a true status."""

from __future__ import annotations

import asyncio
import logging
import textwrap
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from typing import Any

from moot.agents.session import Session
from moot.core.errors import Halt, ModelError, MootError, StoreError, describe, user_code_location
from moot.core.messages import Message, Status, Usage, new_status, plain, steers_in, well_formed
from moot.core.origins import Origin
from moot.core.paths import ROOT, StepPath
from moot.core.result import Result, own_part, read_result, seconds_spent, undecided
from moot.core.storable import check_storable
from moot.journal.budget import BudgetSpent
from moot.journal.journal import Outcome
from moot.runtime.approvers import Approver, put_to

Play = Callable[[Session], Awaitable[Outcome]]

REPLAY_SECONDS = 5
LOOK_SECONDS = 0.1

log = logging.getLogger("moot")
log.addHandler(logging.NullHandler())


class Execution:
    """Owns the run while `task` lasts. That task gives its result, and raises only if the store has failed."""

    def __init__(self, session: Session, play: Play, approver: Approver | None) -> None:
        self._session, self.journal, self._play, self._approver = session, session.journal, play, approver
        self.loop = asyncio.get_running_loop()
        self._stop: asyncio.Future[Halt] = self.loop.create_future()
        self._decided = sum(message.kind == "decision" for message in own_part(self.journal.messages))
        self._drafts: dict[str, tuple[Message[str], list[str]]] = {}
        self._output_draft: list[Message[Any]] = []  # the latest, if there is one
        self._output_origin = Origin.derived("moot", ())
        self._is_playing = False
        self._cut_by: Halt | None = None  # what cancelled the playing
        self.task = asyncio.create_task(self._drive())
        self.journal.lease.on_cancel = lambda: self.stop("cancelled", "it was cancelled")

    def keep_drafts(self) -> Callable[[], None]:
        """Have models stream, and keep their text for a watcher who comes late. Returns what undoes this."""

        def extend(delta: Message[str]) -> None:
            if delta.kind == "draft":
                self._output_draft = [delta]
            else:
                self._drafts.setdefault(delta.step, (delta, []))[1].append(delta.body)

        def settle(message: Message[Any]) -> None:
            if message.kind == "model_reply":
                self._drafts.pop(StepPath(message.step).turn, None)

        def undo() -> None:
            self.journal.delta_listeners.remove(extend)
            self.journal.listeners.remove(settle)
            self._drafts, self._output_draft = {}, []

        self.journal.delta_listeners.append(extend)
        self.journal.listeners.append(settle)
        return undo

    def drafts(self) -> list[Message[Any]]:
        """What each model has written of a reply that is not yet complete, as one delta, and the output's draft."""
        deltas = (first.model_copy(update={"body": "".join(parts)}) for first, parts in self._drafts.values())
        return [*deltas, *self._output_draft]

    def stop(self, status: str, reason: str) -> None:
        """End now, cancelling calls in flight. May be called from any thread."""

        def signal() -> None:
            if not self._stop.done():
                self._stop.set_result(Halt(status, reason))
                self._cut(self._stop.result())

        with suppress(RuntimeError):  # the loop has closed, and the run with it
            self.loop.call_soon_threadsafe(signal)

    def wind_down(self, status: str, reason: str) -> None:
        """End once the agents at work have answered."""
        supervisor = self.journal.supervisor
        supervisor.barred = supervisor.barred or Halt(status, reason)

    async def _drive(self) -> Result:
        journal = self.journal
        try:
            async with aclosing(self._session.tools):
                ending = await self._ending()
                while ending.status == "waiting" and self._approver and (further := await self._attended(ending)):
                    ending = further
            origin = self._output_origin if ending.status == "done" else Origin.derived("moot", journal.labels)
            journal.receive("status", ROOT, ending, origin)
            result = read_result(journal.run, ending.status, journal.messages)
            if halt := await self._commit(release=(ending.status, result.usage)):
                journal.store.abandon(journal.lease)
                return read_result(journal.run, halt.status, journal.messages[: journal.committed])
        except BaseException:
            journal.store.abandon(journal.lease)
            raise
        finally:
            journal.lease.on_cancel = None  # a cycle, which would keep the whole run in memory until a collection
        return result

    async def _commit(self, release: tuple[str, Usage] | None = None) -> Halt | None:
        """A run that is told to stop does not wait for a store in trouble, which makes the write later if it can."""
        journal = self.journal
        last, written = len(journal.messages), asyncio.ensure_future(journal.submit(release=release))
        try:
            if not written.done():
                either: list[asyncio.Future[Any]] = [written, self._stop]
                await asyncio.wait(either, return_when="FIRST_COMPLETED")
            while not written.done():
                if not (await asyncio.wait([written], timeout=LOOK_SECONDS))[0] and journal.store.trouble:
                    return self._stop.result()
            written.result()
        finally:
            written.cancel()
        journal.deliver(last)
        return None

    async def _ending(self) -> Status:
        """Play the protocol until it ends, is stopped, or is out of time."""
        if self._stop.done():
            return self._short_of_done(self._stop.result())
        error: BaseException | None = None
        clock = self._start_clock()
        self._is_playing, self._cut_by = True, None
        try:
            output, origin = await self._play_out()
        except asyncio.CancelledError:
            error = Halt("interrupted", "its task was cancelled")
        except (KeyboardInterrupt, SystemExit, GeneratorExit):  # which end the process, and not only the run
            raise
        except BaseException as raised:
            error = raised
        finally:
            self._is_playing = False
            if clock:
                clock.cancel()
        while self.task.cancelling():  # it has been heeded
            self.task.uncancel()
        if not self._cut_by:
            self.journal.supervisor.cancel()
        await self.journal.supervisor.drain()
        if error := self._cut_by or error:
            return self._short_of_done(error)
        self._warn_of_unread_steers()
        self._output_origin = origin._replace(sender="moot")
        return new_status(status="done", output=output)

    def _start_clock(self) -> asyncio.TimerHandle | None:
        account = self._session.ledger.run
        if account.budget.seconds is None:
            return None
        time_left = account.budget.seconds - seconds_spent(self.journal.messages)
        if time_left <= 0:  # the journal is still replayed, to say what has been achieved
            self.journal.supervisor.barred, time_left = account.stop("seconds"), REPLAY_SECONDS
        return self.loop.call_later(time_left, lambda: self._cut(account.stop("seconds")))

    def _cut(self, halt: Halt) -> None:
        """Cancel the protocol and its calls in flight, if it is being played."""
        if self._is_playing and not self._cut_by:
            self._cut_by = halt
            self.journal.supervisor.cancel()
            self.task.cancel()

    async def _play_out(self) -> Outcome:
        """Whatever ends the protocol, work in flight is first left to commit."""
        supervisor = self.journal.supervisor
        try:
            await self.journal.commit()  # a run that goes on learns of what people have sent while it stood still
            outcome = await self._play(self._session)
            await self.journal.commit_soon()  # likewise before it ends
        except asyncio.CancelledError:
            if not supervisor.halt:
                raise
        except (Exception, Halt, BaseExceptionGroup):
            if not supervisor.halt:
                supervisor.closed = True
                await supervisor.drain()
                raise
        if supervisor.halt:  # also if the protocol swallowed it
            await supervisor.drain()
            raise supervisor.halt
        return outcome

    def _warn_of_unread_steers(self) -> None:
        journal = self.journal
        for steer in journal.steers:
            later = journal.messages[steer.seq :]
            if not any(steer.id in steers_in(each.body.prompt) for each in later if each.kind == "model_call"):
                excerpt = textwrap.shorten(steer.text, 80, placeholder="…")
                journal.warn(
                    f"no model was called after this message came, so none has read it: {excerpt}", steer.labels
                )

    async def _attended(self, waiting: Status) -> Status | None:
        """Put the requests to the approver, and play on if it settles any. The wait is not counted as run time."""
        self.journal.post("status", ROOT, waiting, sender="moot", labels=self.journal.labels)
        if await self._commit():
            return None
        asking = asyncio.create_task(self._ask_approver())
        with suppress(asyncio.CancelledError):
            either: list[asyncio.Future[Any]] = [asking, self._stop]
            await asyncio.wait(either, return_when="FIRST_COMPLETED")
        unanswered = asking.cancel() or asking.cancelled() or not asking.result()
        if self._stop.done() and self.journal.lease.cancelled:
            return self._short_of_done(self._stop.result())
        if unanswered or self._stop.done():
            return None
        self.journal.post("status", ROOT, Status(status="running"), sender="moot")
        self._session = self._session.following()
        return await self._ending()

    async def _ask_approver(self) -> bool:
        assert self._approver
        store, key = self.journal.store, self.journal.lease.key
        await put_to(self._approver, undecided(self.journal.messages), store, key, self.journal.warn)
        known, self._decided = self._decided, len(await store.decisions(key))
        return self._decided > known

    def _short_of_done(self, error: BaseException) -> Status:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, StoreError):
            raise error
        if not isinstance(error, Halt | MootError):
            log.error("run %s failed", self.journal.run, exc_info=error)
        if self.journal.lease.cancelled:
            error = Halt("cancelled", "it was cancelled")
        achieved, missing = self._session.partial
        return Status(
            status=error.status if isinstance(error, Halt) else "failed",
            reason=well_formed(describe(error) + user_code_location(error)),
            code=_code_of(error),
            limit=error.limit if isinstance(error, BudgetSpent) else None,
            output=_storable(achieved),
            missing=tuple(well_formed(str(name)) for name in missing),
        )


def _storable(achieved: Any) -> Any:
    """None if the journal could not hold it. The result then lists the replies so far."""
    try:
        check_storable(data := plain(achieved, fallback=repr))
    except ValueError:
        return None
    return data


def _code_of(error: BaseException) -> str | None:
    if isinstance(error, Halt):
        return error.code or ("error" if error.status == "failed" else None)
    cause: BaseException | None = error
    while cause and not isinstance(cause, ModelError):
        cause = cause.__cause__ or cause.__context__
    return "outage" if cause else "error"
