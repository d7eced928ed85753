"""Sets a run going: in this process, or through the runtime's executor, which queues it for a worker."""

from __future__ import annotations

import typing
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from moot.agents.member import Stretch
from moot.budget import Ledger
from moot.bus import Bus
from moot.errors import CrewError, ModelError
from moot.execution import Approver, Execution, put_to
from moot.journal import NewRun, Store, StoredRun
from moot.journal.memories import NoVectors, Shelf
from moot.memory.knowledge import index
from moot.memory.library import Library
from moot.messages import Status
from moot.result import budget_changes, own_part, read_result, total_usage, undecided
from moot.spec.casting import Cast, cast_of
from moot.watching import LIVE, until_not

if TYPE_CHECKING:
    from moot.crew import Crew
    from moot.handle import Handle
    from moot.runtime import Runtime

Limits = Mapping[str, float]

NO_WORKER = "no worker"  # among a handle's complaints


class Executor(typing.Protocol):
    """Takes the place of running at once. The store holds the run, so only its name need be passed on."""

    @property
    def remote(self) -> bool:
        """Whether its runs are worked on in other processes, with their own code, keys and default model."""

    async def admit(self, handle: Handle, new: Cast | None, *, in_eval: bool = False) -> None:
        """Raise CrewError, before anything is stored, if it cannot take this run. `new` is the cast of a new one."""

    async def dispatch(self, handle: Handle) -> None:
        """Have `work_on` called for a queued run, now or later, here or elsewhere. It may be told twice."""


async def begin(handle: Handle, crew: Crew, bus: Bus, opening: Status) -> bool:
    """Start a new run whose task is on the bus. False if its id is taken."""
    task, executor = bus.task.body, handle._runtime._executor
    cast = cast_of(crew) if handle._runtime._remote and not task.eval else cast_of(crew).ready()
    budgets = cast.budgets(opening.budget)
    cast.refuse_unfit(handle.scope)
    if executor:
        await executor.admit(handle, cast, in_eval=bool(task.eval))
    providers = {} if executor else await open_providers(handle._runtime, cast)
    for warning in () if executor else await open_memories(handle._runtime, handle._store, cast):
        bus.warn(warning)
    bus.post("status", "", opening.model_copy(update={"status": "queued"}) if executor else opening, sender="moot")
    thread, eval = (None, "") if opening.fork_of else (task.thread, task.eval or "")  # a fork is part of neither
    title = " ".join(task.text[:200].split())
    new = NewRun(handle.id, handle.scope, cast.crew.name, cast.definition, title, thread, eval, queued=bool(executor))
    if not await bus.create(new):
        return False
    if executor:
        await executor.dispatch(handle)
    else:
        _execute(handle, cast, bus, Ledger(budgets, shared=handle._host.shared), providers)
    handle._subscribe(after=0)
    return True


async def go_on(handle: Handle, statuses: Collection[str], budget: Limits | None = None) -> bool:
    """Take the run up again, if it has one of these statuses."""
    executor = handle._runtime._executor
    if (after := await (_queue if executor else _take_up)(handle, statuses, budget or {})) is None:
        return False
    if executor:
        await executor.dispatch(handle)
    handle._subscribe(after)
    return True


async def work_on(handle: Handle, *, streaming: bool = False) -> None:
    """What an executor's worker does with a run. Cancelling this interrupts it."""
    waiting = ("queued", "interrupted")
    try:
        await _take_up(handle, waiting, {})
    except CrewError as error:  # whoever started it is no longer there to be told
        await end(handle, waiting, "failed", str(error))
    if not handle._execution:
        return
    if streaming:
        handle._execution.keep_drafts()
    await handle._result_or_interrupt()


async def attend(handle: Handle, approver: Approver) -> None:
    """Put a run's requests to an approver here, while workers have the run."""
    while (stored := await until_not(handle, LIVE)).status == "waiting":
        requests = undecided(await handle._store.messages(stored))
        await put_to(approver, requests, handle._store, stored.key, partial(handle._complaints.setdefault, "approver"))
        if not await decided(handle._store, stored):
            return
        await go_on(handle, ["waiting"])


async def end(handle: Handle, statuses: Collection[str], status: str, reason: str) -> None:
    """Give a run that nobody is working on its last word."""
    stored = await handle._stored()
    if bus := await _claim(handle, stored, statuses):
        _note_end(bus, status, reason)
        await bus.commit(release=(status, total_usage(bus.messages)))


async def decided(store: Store, run: StoredRun) -> bool:
    """Whether a waiting run has a decision that it has not acted on, as when another process recorded one."""
    decisions = await store.decisions(run.key)
    return bool(decisions) and any(each.id in decisions for each in undecided(await store.messages(run)))


async def _take_up(handle: Handle, statuses: Collection[str], budget: Limits) -> int | None:
    """Returns how many messages it had."""
    handle._execution = None
    if (stored := await handle._stored()).status not in statuses:
        return None
    cast = await _cast_for(handle, stored, budget)
    providers = await open_providers(handle._runtime, cast)
    warnings = [*handle._host.warnings, *await open_memories(handle._runtime, handle._store, cast)]
    if not (bus := await _claim(handle, stored, statuses, cast.definition)):
        return None
    with _abandoning_on_failure(bus):
        _reopen(bus, stored, Status(status="running", budget=dict(budget)))
        for warning in warnings:
            bus.warn(warning)
        ledger = Ledger(cast.budgets(budget_changes(bus.messages)), own_part(bus.messages), handle._host.shared)
        _execute(handle, cast, bus, ledger, providers)
    return bus.committed


async def _queue(handle: Handle, statuses: Collection[str], budget: Limits) -> int | None:
    """As `_take_up`, for an executor. If only the workers have the crew's code, it is not loaded here."""
    handle._execution, executor = None, handle._runtime._executor
    assert executor
    if (stored := await handle._stored()).status not in statuses:
        return None
    as_it_is = executor.remote and not (handle._crew or handle._host.model or budget)
    definition = None if as_it_is else (await _cast_for(handle, stored, budget)).definition
    await executor.admit(handle, None)
    if not (bus := await _claim(handle, stored, statuses, definition)):
        return None
    known = bus.committed
    with _abandoning_on_failure(bus):
        _reopen(bus, stored, Status(status="queued", budget=dict(budget)))
        await bus.commit(release=("queued", total_usage(bus.messages)))
    return known


async def _cast_for(handle: Handle, stored: StoredRun, budget: Limits) -> Cast:
    cast = cast_of(handle._crew or await handle._stored_crew())
    cast = cast if handle._runtime._remote else cast.ready()
    if cast.crew.name != stored.crew:
        raise CrewError(f"run {handle.id} belongs to the crew '{stored.crew}', not '{cast.crew.name}'")
    if not (handle._crew or handle._runtime._remote) and handle._host.deps is None:
        messages = await handle._store.messages(stored)
        if next(message.body.deps for message in messages if message.kind == "task"):
            raise CrewError("its tools were given `deps`, which only its app has; call crew.recover(deps=...) there")
    cast.budgets(budget)
    cast.refuse_unfit(handle.scope)
    return cast


def _reopen(bus: Bus, stored: StoredRun, opening: Status) -> None:
    if stored.status == "cancelled" and last_status(bus.messages) != "cancelled":
        _note_end(bus, "cancelled", "it was cancelled")
    bus.post("status", "", opening, sender="moot")


@contextmanager
def _abandoning_on_failure(bus: Bus) -> Iterator[None]:
    try:
        yield
    except BaseException:
        bus.store.abandon(bus.lease)
        raise


async def _claim(
    handle: Handle, stored: StoredRun, statuses: Collection[str], definition: str | None = None
) -> Bus | None:
    store = handle._store
    if not (lease := await store.claim(stored.key, statuses, definition)):
        return None
    try:
        bus = Bus(handle.id, store, await store.messages(stored))
    except BaseException:
        store.abandon(lease)
        raise
    bus.lease = lease
    return bus


def _execute(handle: Handle, cast: Cast, bus: Bus, ledger: Ledger, providers: dict[int, Any]) -> None:
    runtime, host = handle._runtime, handle._host
    stretch = Stretch(bus, ledger, runtime._pool, handle.scope, host.deps, providers)
    handle._execution = runtime._adopt(Execution(stretch, cast.stage(bus.task, host.output), host.approver))
    runtime._tracing.watch(handle._execution, cast.crew.name)


async def open_providers(runtime: Runtime, cast: Cast) -> dict[int, Any]:
    """Find every missing key, and load SDKs and local models, before anything is spent or timed."""
    cast.refuse_lacks()
    for model in cast.models:
        for fallback in model.fallback:
            for each in fallback.chain():
                each.connect()
    return {id(model): await runtime._pool.get(model) for model in cast.models}


async def open_memories(runtime: Runtime, store: Store, cast: Cast) -> list[str]:
    """Load embedding models and index knowledge, and return a warning for each file that is skipped."""
    warnings = []
    for embeddings in dict.fromkeys(memory.embeddings for memory in cast.memories):
        library = Library(store, runtime._pool, embeddings)
        sources = (source for each in cast.memories if each.embeddings == embeddings for source in each.knowledge)
        try:
            if library.embedder:
                await store.memories.unembedded(Shelf("knowledge", ""), library.embedder.name, 0)  # can it hold them?
                await library.embedder.open()
            for path in dict.fromkeys(path for source in sources for path in source.path):
                warnings += await index(library, path)
        except ModelError as error:
            raise CrewError(f"cannot index the knowledge: {error}") from None
        except NoVectors as error:
            raise CrewError(str(error)) from None
    return warnings


def last_status(messages: list[Any]) -> str | None:
    last = messages[-1].body
    return last.status if isinstance(last, Status) else None


def _note_end(bus: Bus, status: str, reason: str) -> None:
    so_far = read_result(bus.run, last_status(bus.messages) or "interrupted", bus.messages)
    ending = Status(status=status, reason=reason, output=so_far.output, missing=tuple(so_far.missing))
    bus.post("status", "", ending, sender="user")
