"""A run, live or stored: watch it, wait for it, settle what it waits for, continue it or stop it."""

from __future__ import annotations

import asyncio
import json
import re
import secrets
from collections.abc import AsyncIterator, Collection, Mapping
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from moot.agents.member import Stretch
from moot.budget import Account, Ledger
from moot.bus import Bus
from moot.errors import CrewError, ModelError, RunError, unknown
from moot.execution import Approver, Execution
from moot.journal import NewRun, Store, StoredRun
from moot.memory.knowledge import index
from moot.memory.library import Library
from moot.messages import KINDS, Decision, Message, Pending, Status
from moot.result import Result, budget_changes, own_part, read_result, total_usage
from moot.runtime import Runtime
from moot.settings import faults_of
from moot.spec.casting import Cast, cast_of

if TYPE_CHECKING:
    from moot.crew import Crew, Models

POLL_SECONDS = 0.05
CANCEL_SECONDS = 5
UNFINISHED = ("interrupted", "waiting", "stopped", "failed", "cancelled")


class Handle:
    def __init__(
        self,
        runtime: Runtime,
        store: Store,
        id: str,
        scope: str,
        crew: Crew | None = None,
        deps: Any = None,
        model: Models | None = None,
        approver: Approver | None = None,
    ) -> None:
        self.id, self.scope = id, scope
        self._runtime, self._store, self._crew, self._deps, self._model = runtime, store, crew, deps, model
        self._approver = approver
        self._execution: Execution | None = None
        self._shared: Account | None = None

    def __repr__(self) -> str:
        return f"Handle({self.id!r})"

    async def result(self, *, wait: bool = True) -> Result:
        """Wait until the run is no longer running, wherever it runs. Cancelling the wait leaves it going."""
        if wait and self._execution and (execution := self._local(self._execution)):
            return await asyncio.shield(execution.task)
        while (stored := await self._stored()).status == "running" and wait:
            await asyncio.sleep(POLL_SECONDS)
        result = read_result(self.id, stored.status, await self._store.messages(stored))
        if result.pending and (decided := await self._store.decisions(stored.key)):
            return result.model_copy(update={"pending": [each for each in result.pending if each.id not in decided]})
        return result

    async def stream(
        self, after: int = 0, *, kinds: Collection[str] | None = None, deltas: bool = False
    ) -> AsyncIterator[Message[Any]]:
        """Each message whose `seq` is above `after`, until the run stops. Deltas reach only the run's own process."""
        refuse_misspelt(kinds)
        execution = self._local(self._execution)
        if not execution:
            execution = self._local(self._runtime._executions.get((self._store, (await self._stored()).key)))
        async for message in _listen(execution, after, deltas) if execution else self._poll(after):
            if kinds is None or message.kind in kinds or message.kind == "delta":
                yield message

    async def resume(self, *, budget: Mapping[str, float] | None = None, wait: bool = True) -> Result:
        """Continue anything but a run that is done. `budget` sets new totals, such as `{"calls": 40}`."""
        if not await self._continue(UNFINISHED, budget) and (await self._stored()).status == "running":
            raise RunError(f"run {self.id} is already running; wait for it, or cancel it first")
        return await self.result(wait=wait)

    async def approve(self, id: str | None = None, *, wait: bool = True) -> Result:
        return await self._settle(id, Decision(), wait)

    async def deny(self, id: str | None = None, reason: str | None = None, *, wait: bool = True) -> Result:
        return await self._settle(id, Decision(approve=False, reason=reason), wait)

    async def answer(self, id: str | None, text: str, *, wait: bool = True) -> Result:
        """Reply to a question, or give the result of a call that is in doubt."""
        return await self._settle(id, Decision(answer=text), wait)

    async def cancel(self) -> Result:
        """Stop the run, wherever it runs, until an explicit `resume`."""
        stored = await self._stored()
        await self._store.request_cancel(stored.key)
        try:
            async with asyncio.timeout(CANCEL_SECONDS):
                await self._until_released()
        except TimeoutError:  # its owner is frozen, and will start nothing when it wakes
            return await self.result(wait=False)
        bus = Bus(self.id, self._store, await self._store.messages(stored))
        if _last_status(bus) not in ("cancelled", "done") and (
            lease := await self._store.claim(stored.key, UNFINISHED)
        ):
            bus = Bus(self.id, self._store, await self._store.messages(stored))
            bus.lease = lease
            _note_cancellation(bus)
            await bus.commit(release=("cancelled", total_usage(bus.messages)))
        self._execution = None
        return await self.result(wait=False)

    async def replay(self) -> Result:
        """Play the run again from its journal alone. Raises RunError where it diverges. Nothing is stored."""
        from moot.replaying import replay

        stored = await self._stored()
        messages, crew = await self._store.messages(stored), self._crew or await self._stored_crew()
        return await replay(crew, self._store, stored, messages, strict=self._crew is not None)

    async def fork(
        self,
        at: str | int,
        *,
        edit: Any = None,
        model: Models | None = None,
        run_id: str | None = None,
        budget: Mapping[str, float] | None = None,
    ) -> Handle:
        """Begin a new run that shares this one's past. The message `at` is made anew, or is replaced by `edit`."""
        from moot.forking import fork

        return await fork(self, at, edit, model, run_id, budget or {})

    async def _settle(self, id: str | None, decision: Decision, wait: bool) -> Result:
        await self._decide(id, decision)
        await self._until_released()
        try:
            await self._continue(("waiting", "interrupted"), None)
        except CrewError as error:
            raise RunError(f"the decision is recorded, but the run cannot continue here: {error}") from None
        return await self.result(wait=wait)

    async def _decide(self, id: str | None, decision: Decision) -> None:
        self._execution = None
        result = await self.result(wait=False)
        if result.pending and id in await self._store.decisions((await self._stored()).key):
            raise RunError(f"{id} has already been decided", result)
        request = _choose(result, id)
        if problem := request.refuses(decision):
            raise RunError(problem, result)
        if not await self._store.decide((await self._stored()).key, request.id, decision):
            raise RunError(f"{request.id} has already been decided")

    async def _begin(self, cast: Cast, bus: Bus, opening: Status) -> bool:
        """Start a new run whose task is on the bus. False if its id is taken."""
        budgets = cast.budgets(opening.budget)
        providers = await self._open_providers(cast)
        for warning in await self._open_memories(cast):
            bus.warn(warning)
        bus.post("status", "", opening, sender="moot")
        task = bus.task.body
        thread, eval = (None, "") if opening.fork_of else (task.thread, task.eval or "")  # a fork is part of neither
        title = " ".join(task.text[:200].split())
        if created := await bus.create(
            NewRun(self.id, self.scope, cast.crew.name, cast.definition, title, thread, eval)
        ):
            ledger = Ledger(budgets, shared=self._shared)
            self._execute(cast, Stretch(bus, ledger, self._runtime._pool, self.scope, self._deps, providers))
        return created

    async def _continue(self, statuses: Collection[str], budget: Mapping[str, float] | None) -> bool:
        """Take the run up again, if it has one of these statuses."""
        self._execution = None
        stored = await self._stored()
        if stored.status not in statuses:
            return False
        cast = cast_of(self._crew or await self._stored_crew()).ready()
        if cast.crew.name != stored.crew:
            raise CrewError(f"run {self.id} belongs to the crew '{stored.crew}', not '{cast.crew.name}'")
        cast.budgets(budget or {})
        providers = await self._open_providers(cast)
        warnings = await self._open_memories(cast)
        if not (lease := await self._store.claim(stored.key, statuses, cast.definition)):
            return False
        try:
            bus = Bus(self.id, self._store, await self._store.messages(stored))
            bus.lease = lease
            budgets = cast.budgets(budget_changes(bus.messages) | dict(budget or {}))
            ledger = Ledger(budgets, own_part(bus.messages), self._shared)
            if stored.status == "cancelled":
                _note_cancellation(bus)
            bus.post("status", "", Status(status="running", budget=dict(budget or {})), sender="moot")
            for warning in warnings:
                bus.warn(warning)
        except BaseException:
            self._store.abandon(lease)
            raise
        self._execute(cast, Stretch(bus, ledger, self._runtime._pool, self.scope, self._deps, providers))
        return True

    def _execute(self, cast: Cast, stretch: Stretch) -> None:
        self._execution = self._runtime._adopt(Execution(stretch, cast.stage(stretch.bus.task), self._approver))

    async def _open_providers(self, cast: Cast) -> dict[int, Any]:
        """Find every missing key, and load SDKs and local models, before anything is spent or timed."""
        cast.refuse_unfit_tools(self.scope)
        for model in cast.models:
            for fallback in model.fallback:
                for each in fallback.chain():
                    each.connect()
        return {id(model): await self._runtime._pool.get(model) for model in cast.models}

    async def _open_memories(self, cast: Cast) -> list[str]:
        """Load embedding models and index knowledge, and return a warning for each file that is skipped."""
        warnings = []
        for embeddings in dict.fromkeys(memory.embeddings for memory in cast.memories):
            library = Library(self._store, self._runtime._pool, embeddings)
            sources = (source for each in cast.memories if each.embeddings == embeddings for source in each.knowledge)
            try:
                if library.embedder:
                    await library.embedder.open()
                for path in dict.fromkeys(path for source in sources for path in source.path):
                    warnings += await index(library, path)
            except ModelError as error:
                raise CrewError(f"cannot index the knowledge: {error}") from None
        return warnings

    async def _stored(self) -> StoredRun:
        if found := await self._store.runs(id=self.id, scope=self.scope):
            return found[0]
        raise RunError(f"there is no run '{self.id}'" + (f" in scope '{self.scope}'" if self.scope else ""))

    async def _stored_crew(self) -> Crew:
        from moot.crew import Crew

        definition = await self._store.definition((await self._stored()).key)
        try:
            crew = Crew.model_validate(json.loads(definition), context={"priced_later": True})
        except ValidationError as error:
            raise CrewError(faults_of(error)) from None
        return crew.with_model(self._model) if self._model else crew

    async def _until_released(self) -> None:
        while (await self._stored()).status == "running":
            await asyncio.sleep(POLL_SECONDS)

    async def _poll(self, after: int) -> AsyncIterator[Message[Any]]:
        while True:
            stored = await self._stored()
            for message in await self._store.messages(stored, after):
                after = message.seq
                yield message
            if stored.status != "running":
                return
            await asyncio.sleep(POLL_SECONDS)

    async def _result_or_interrupt(self) -> Result:
        """Wait for the run as its owner: if this wait is cancelled, so is the run, and it can be resumed."""
        if not self._execution:
            return await self.result(wait=False)
        try:
            return await asyncio.shield(self._execution.task)
        finally:
            await self._interrupt()

    async def _interrupt(self) -> None:
        if self._execution and not self._execution.task.done():
            self._execution.stop("interrupted", "it was interrupted")
            await asyncio.wait([self._execution.task])

    def _local(self, execution: Execution | None) -> Execution | None:
        """The execution, if it is on this event loop and is still the last word on the run."""
        if not execution or execution.loop is not asyncio.get_running_loop():
            return None
        task = execution.task
        stale = task.done() and (task.cancelled() or (not task.exception() and task.result().status != "done"))
        return None if stale else execution


def checked_id(run_id: str | None) -> str:
    if run_id is not None and not re.fullmatch(r"[^\x00-\x1f\x7f/\ud800-\udfff]{1,200}", run_id):
        raise CrewError("a run id is 1 to 200 printable characters, with no '/'")
    return run_id or secrets.token_hex(6)


def refuse_misspelt(kinds: Collection[str] | None) -> None:
    for kind in [kinds] if isinstance(kinds, str) else kinds or ():
        if kind not in KINDS:
            raise CrewError(unknown("kind", kind, KINDS))


async def _listen(execution: Execution, after: int, deltas: bool) -> AsyncIterator[Message[Any]]:
    bus = execution.bus
    queue: asyncio.Queue[Message[Any] | None] = asyncio.Queue()
    for message in bus.messages[after : bus.committed]:
        queue.put_nowait(message)
    audiences = [bus.listeners, bus.delta_listeners] if deltas else [bus.listeners]
    for audience in audiences:
        audience.append(queue.put_nowait)
    execution.task.add_done_callback(lambda _: queue.put_nowait(None))
    try:
        while heard := await queue.get():
            if heard.seq > after or heard.kind == "delta":
                yield heard
        execution.task.result()  # raises if the store failed
    finally:
        for audience in audiences:
            audience.remove(queue.put_nowait)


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


def _last_status(bus: Bus) -> str | None:
    last = bus.messages[-1].body
    return last.status if isinstance(last, Status) else None


def _note_cancellation(bus: Bus) -> None:
    if _last_status(bus) != "cancelled":
        so_far = read_result(bus.run, _last_status(bus) or "interrupted", bus.messages)
        ending = Status(
            status="cancelled", reason="it was cancelled", output=so_far.output, missing=tuple(so_far.missing)
        )
        bus.post("status", "", ending, sender="user")
