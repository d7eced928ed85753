"""A run, live or stored: watch it, wait for it, settle what it waits for, continue it or stop it."""

from __future__ import annotations

import asyncio
import json
import re
import secrets
from collections.abc import AsyncGenerator, Callable, Collection, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic

from pydantic import ValidationError

from moot.budget import Account
from moot.errors import CrewError, RunError, StoreError, unknown
from moot.execution import Approver, Execution
from moot.journal import Store, StoredRun
from moot.launching import attend, end, go_on, last_status
from moot.messages import Decision, Message, Pending
from moot.result import Output, Result, read_result
from moot.runtime import Runtime
from moot.settings import faults_of
from moot.shapes import Shape
from moot.watching import LIVE, call_back, follow, refuse_misspelt, until_not

if TYPE_CHECKING:
    from moot.crew import Crew, Models

Callback = Callable[[Message[Any]], object]

CANCEL_SECONDS = 5
CALLBACK_SECONDS = 1  # how long a result waits for callbacks that are behind
UNFINISHED = ("interrupted", "queued", "waiting", "stopped", "failed", "cancelled")


@dataclass(frozen=True)
class Host:
    """What this process brings to a run. None of it is stored."""

    deps: Any = None
    approver: Approver | None = None
    on_message: Callback | None = None
    on_delta: Callback | None = None
    output: Shape | None = None
    model: Models | None = None  # in place of those of the stored crew
    shared: Account | None = None
    warnings: Sequence[str] = ()  # for the journal of a run that it takes up
    brief: bool = False  # whether its results and streams may leave out what each prompt was made of


class Handle(Generic[Output]):
    def __init__(self, runtime: Runtime, store: Store, id: str, scope: str, crew: Crew | None, host: Host) -> None:
        self.id, self.scope = id, scope
        self._runtime, self._store, self._crew, self._host = runtime, store, crew, host
        self._execution: Execution | None = None
        self._subscriber: asyncio.Task[None] | None = None
        self._attendant: asyncio.Task[None] | None = None
        self._begun = False  # whether it has set the run going, and did not only find it
        self._called_back = 0  # the last `seq`
        self._complaints: dict[str, str] = {}

    def __repr__(self) -> str:
        return f"Handle({self.id!r})"

    async def result(self, *, wait: bool = True) -> Result[Output]:
        """Wait until the run is no longer queued or running, wherever it runs. Cancelling the wait leaves it going."""
        if wait and (execution := self._local()):
            return await self._presented(await asyncio.shield(execution.task))
        if wait and (attendant := self._attending()):
            await asyncio.wait([attendant])
        stored = await until_not(self, LIVE if wait else ())
        result = read_result(self.id, stored.status, await self._store.messages(stored, brief=self._host.brief))
        if result.pending and (decided := await self._store.decisions(stored.key)):
            result = result.model_copy(update={"pending": [each for each in result.pending if each.id not in decided]})
        return await self._presented(result)

    async def stream(
        self, after: int = 0, *, kinds: Collection[str] | None = None, deltas: bool = False
    ) -> AsyncGenerator[Message[Any], None]:
        """Each message whose `seq` is above `after`, until the run stops. Deltas reach only the run's own process."""
        refuse_misspelt(kinds)
        wanted = [kinds] if isinstance(kinds, str) else kinds
        async with aclosing(follow(self, after, deltas=deltas or "delta" in (wanted or ()))) as messages:
            async for message in messages:
                if wanted is None or message.kind in wanted or message.kind == "delta":
                    yield message

    async def resume(self, *, budget: Mapping[str, float] | None = None, wait: bool = True) -> Result[Output]:
        """Continue anything but a run that is done. `budget` sets new totals, such as `{"calls": 40}`."""
        if not await go_on(self, UNFINISHED, budget) and (await self._stored()).status == "running":
            raise RunError(f"run {self.id} is already running; wait for it, or cancel it first")
        return await self.result(wait=wait)

    async def approve(self, id: str | None = None, *, wait: bool = True) -> Result[Output]:
        return await self._settle(id, Decision(), wait)

    async def deny(self, id: str | None = None, reason: str | None = None, *, wait: bool = True) -> Result[Output]:
        return await self._settle(id, Decision(approve=False, reason=reason), wait)

    async def answer(self, id: str | None, text: str, *, wait: bool = True) -> Result[Output]:
        """Reply to a question, or give the result of a call that is in doubt."""
        return await self._settle(id, Decision(answer=text), wait)

    async def cancel(self) -> Result[Output]:
        """Stop the run, wherever it runs, until an explicit `resume`."""
        stored = await self._stored()
        await self._store.request_cancel(stored.key)
        try:
            async with asyncio.timeout(CANCEL_SECONDS):
                await until_not(self, ["running"])
        except TimeoutError:  # its owner is frozen, and will start nothing when it wakes
            return await self.result(wait=False)
        if last_status(await self._store.messages(stored)) not in ("cancelled", "done"):
            await end(self, UNFINISHED, "cancelled", "it was cancelled")
        self._execution = None
        return await self.result(wait=False)

    async def replay(self) -> Result[Output]:
        """Play the run again from its journal alone. Raises RunError where it diverges. Nothing is stored."""
        from moot.replaying import replay

        stored = await self._stored()
        messages, crew = await self._store.messages(stored), self._crew or await self._stored_crew()
        return await self._presented(await replay(crew, self._store, stored, messages, strict=self._crew is not None))

    async def fork(
        self,
        at: str | int,
        *,
        edit: Any = None,
        model: Models | None = None,
        run_id: str | None = None,
        budget: Mapping[str, float] | None = None,
    ) -> Handle[Output]:
        """Begin a new run that shares this one's past. The message `at` is made anew, or is replaced by `edit`."""
        from moot.forking import fork

        return await fork(self, at, edit, model, run_id, budget or {})

    async def _settle(self, id: str | None, decision: Decision, wait: bool) -> Result[Output]:
        await self._decide(id, decision)
        await until_not(self, ["running"])
        try:
            await go_on(self, ("waiting", "interrupted"))
        except CrewError as error:
            raise RunError(
                f"the decision is recorded, but the run cannot continue here: {error}. Resume it later"
            ) from None
        return await self.result(wait=wait)

    async def _decide(self, id: str | None, decision: Decision) -> None:
        if id == "" or not isinstance(id, str | None):
            raise CrewError("name a request by its id, such as result.pending[0].id")
        self._execution = None
        result = await self.result(wait=False)
        if result.pending and id in await self._store.decisions((await self._stored()).key):
            raise RunError(f"{id} has already been decided", result)
        request = _choose(result, id)
        if problem := request.refuses(decision):
            raise RunError(problem, result)
        if not await self._store.decide((await self._stored()).key, request.id, decision):
            raise RunError(f"{request.id} has already been decided")

    async def _stored(self) -> StoredRun:
        if found := await self._store.runs(id=self.id, scope=self.scope):
            return found[0]
        raise RunError(f"there is no run '{self.id}'" + (f" in scope '{self.scope}'" if self.scope else ""))

    async def _stored_crew(self) -> Crew:
        crew = crew_from(await self._store.definition((await self._stored()).key))
        return crew.with_model(self._host.model) if self._host.model else crew

    def _attending(self) -> asyncio.Task[None] | None:
        task = self._attendant
        return task if task and not task.done() and task.get_loop() is asyncio.get_running_loop() else None

    def _subscribe(self, after: int) -> None:
        self._begun = True
        if self._host.approver and self._runtime._remote and not self._attending():
            self._attendant = self._runtime._keep(attend(self, self._host.approver))
        if self._host.on_message or self._host.on_delta:
            self._subscriber = self._runtime._keep(call_back(self, after, self._subscriber))

    async def _presented(self, result: Result) -> Result[Output]:
        if self._subscriber and result.status not in LIVE and self._subscriber.get_loop() is asyncio.get_running_loop():
            await asyncio.wait([self._subscriber], timeout=CALLBACK_SECONDS)
        if self._complaints:
            result = result.model_copy(update={"warnings": [*result.warnings, *self._complaints.values()]})
        if not self._host.output or result.status != "done":
            return result
        try:
            return result.model_copy(update={"output": self._host.output.validate(result.output)})
        except ValueError as problem:
            raise RunError(
                f"the output of run {self.id} is not a {self._host.output.name}: {problem}", result
            ) from None

    async def _result_or_interrupt(self) -> Result[Output]:
        """Wait for the run as its owner: if this wait is cancelled, so is the run, and it can be resumed."""
        if not self._execution:
            return await self.result(wait=bool(self._runtime._executor))
        try:
            return await self._presented(await asyncio.shield(self._execution.task))
        finally:
            await self._interrupt()

    async def _interrupt(self) -> None:
        if self._execution and not self._execution.task.done():
            self._execution.stop("interrupted", "it was interrupted")
            await asyncio.wait([self._execution.task])

    def _local(self) -> Execution | None:
        """Its execution, if that is on this event loop and is still the last word on the run."""
        if not (execution := self._execution) or execution.loop is not asyncio.get_running_loop():
            return None
        task = execution.task
        stale = task.done() and (task.cancelled() or (not task.exception() and task.result().status != "done"))
        return None if stale else execution


def crew_from(definition: str) -> Crew:
    from moot.crew import Crew

    try:
        return Crew.model_validate(json.loads(definition), context={"priced_later": True})
    except json.JSONDecodeError:
        raise StoreError("the store's copy of this run's crew is damaged; restore it from a backup") from None
    except ValidationError as error:
        raise CrewError(faults_of(error)) from None


def checked_id(run_id: str | None) -> str:
    if run_id is not None and not re.fullmatch(r"[^\x00-\x1f\x7f/\ud800-\udfff]{1,200}", run_id):
        raise CrewError("a run id is 1 to 200 printable characters, with no '/'")
    return run_id or secrets.token_hex(6)


def _choose(result: Result, id: str | None) -> Pending:
    ids = [request.id for request in result.pending]
    matches = [request for request in result.pending if request.id.startswith(id or "")]
    if not ids:
        raise RunError(f"run {result.run} is {result.status} and has nothing left to decide", result)
    if not matches:
        raise RunError(unknown("request", id or "", ids), result)
    if len(matches) > 1:
        raise RunError(f"run {result.run} waits for several decisions; name one of {', '.join(ids)}", result)
    return matches[0]
