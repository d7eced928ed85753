"""A run has one driver: a manager, over an executor that says where the run is worked on."""

from __future__ import annotations

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from moot.agents.samples import Samples
from moot.compiler.compiled import CompiledCrew, compile_crew
from moot.compiler.models import Models, with_model
from moot.compiler.roster import remotes_of
from moot.core.errors import CrewError, RunError, StoreError, unknown
from moot.core.messages import Decision, Message, Pending, Status, Usage
from moot.core.paths import ROOT
from moot.core.restoring import output_as
from moot.core.result import LIVE, Result, last_status, read_result, total_usage, undecided
from moot.core.settings import faults_of
from moot.core.shapes import Shape
from moot.journal.budget import Account
from moot.journal.journal import Journal
from moot.models.model import Model
from moot.runtime.approvers import Approver
from moot.runtime.execution import LOOK_SECONDS, Execution
from moot.runtime.resources import Resources
from moot.runtime.titles import title_of
from moot.runtime.watcher import Callback, Watcher
from moot.spec.definition import Definition
from moot.store import NewRun, Store, StoredRun
from moot.store.damage import read_crew, whole_run

Limits = Mapping[str, float]

CANCEL_SECONDS = 5
UNFINISHED = ("interrupted", "queued", "waiting", "stopped", "failed", "cancelled")


@dataclass(frozen=True)
class LocalOptions:
    """What this process brings to a run. None of it is stored."""

    deps: Any = None
    approver: Approver | None = None
    on_message: Callback | None = None
    on_delta: Callback | None = None
    output: Shape | None = None
    model: Models | None = None  # in place of those of the stored crew
    shared: Account | None = None  # a budget that other runs pay from too
    samples: Samples | None = None  # other runs' replies, which it takes in place of asking again
    warnings: Sequence[str] = ()  # for the journal of a run that it takes up
    brief: bool = False  # whether its results and streams may leave out what each prompt was made of
    no_deltas: bool = False  # whether it is known that its caller will not stream deltas from it

    @property
    def may_want_deltas(self) -> bool:
        """Whether its caller listens for deltas, or may be about to."""
        return bool(self.on_delta) or not self.no_deltas


class Executor(ABC):
    """Where runs are worked on. The defaults are for this process. `runtime.executors` has the kinds."""

    batch_concurrency = 8  # how many of a batch's runs to have under way, unless the user says
    shares_budgets = True  # whether runs can reserve from an account in this process, such as an eval's
    outlives_caller = False  # whether a run goes on when the process that started it ends
    abandoned: Collection[str] = ("interrupted",)  # the statuses in which a repeated start takes a run up again

    @abstractmethod
    async def start(self, run: RunManager, crew: CompiledCrew, journal: Journal, opening: Status) -> bool:
        """Store a new run, whose task is in the journal, and set it going. False if its id is taken."""

    @abstractmethod
    async def resume(self, run: RunManager, statuses: Collection[str], budget: Limits) -> int | None:
        """Set a stored run going, if it has one of these statuses. Returns how many messages it had."""

    @abstractmethod
    async def outcome(self, run: RunManager) -> Result:
        """The result for a caller that started the run, if no execution here is that caller's own."""

    def prepare(self, crew: Definition) -> CompiledCrew:
        """The crew as it is to be stored: with this machine's default model, if it is to be played here."""
        return compile_crew(crew).ready()

    def check_keys(self, models: Iterable[Model]) -> None:
        """Raise CrewError if one of these lacks its key, as far as that can be known from here."""
        for model in models:
            model.connect()

    async def check_ready(self, store: Store, crews: Iterable[Definition]) -> None:
        """For a process that is to serve these crews: raise CrewError if their runs could not be worked on."""
        for crew in crews:
            self.prepare(crew).check_ready()

    async def why_queued(self, store: Store, run: StoredRun) -> str | None:
        """What keeps a queued run from being worked on, if it is more than its turn."""
        return None

    def is_working_on(self, run: RunManager) -> bool:
        """Whether a run that this manager has set going, or found going, is worth watching."""
        return run.execution is not None


@dataclass
class RunManager:
    """Starts, resumes, settles and stops one run. A `Handle` is its public face."""

    resources: Resources
    executor: Executor
    store: Store
    id: str
    scope: str
    crew: Definition | None  # None is the one that is stored in the run
    options: LocalOptions
    execution: Execution | None = field(default=None, init=False)  # if this manager set it going in this process
    has_begun: bool = field(default=False, init=False)  # whether it set the run going, and did not only find it

    def __post_init__(self) -> None:
        brief, why_queued = self.options.brief, self.executor.why_queued
        self.watcher = Watcher(self.resources, self.store, self.id, self.scope, brief=brief, why_queued=why_queued)

    async def start(self, journal: Journal, opening: Status) -> bool:
        """Start a new run whose task is in the journal. False if its id is taken."""
        assert self.crew
        # An eval's report names the models, so they are never left to a worker.
        crew = compile_crew(self.crew).ready() if journal.task.body.eval else self.executor.prepare(self.crew)
        crew.budgets(opening.budget)
        crew.check_safety(self.scope)
        if not await self.executor.start(self, crew, journal, opening):
            return False
        self._subscribe(after=0)
        return True

    async def resume(self, statuses: Collection[str], budget: Limits | None = None) -> bool:
        """Take the run up again, if it has one of these statuses."""
        self.execution = None
        after = await self.executor.resume(self, statuses, budget or {})
        if after is not None:
            self._subscribe(after)
        return after is not None

    async def result(self, *, wait: bool) -> Result:
        """As `Handle.result`."""
        if wait and (execution := self.current_execution()):
            return await self.presented(await asyncio.shield(execution.task))
        if wait and (attendant := self.watcher.attendant):
            await asyncio.wait([attendant])
        stored = await self.watcher.until_not(LIVE if wait else ())
        result = read_result(self.id, stored.status, await whole_run(self.store, stored, brief=self.options.brief))
        if result.pending and (decided := await self.store.decisions(stored.key)):
            result = result.model_copy(update={"pending": [each for each in result.pending if each.id not in decided]})
        return await self.presented(result)

    async def result_or_interrupt(self) -> Result:
        """Wait for the run as its owner: if this wait is cancelled, so is the run, and it can be resumed."""
        if not self.execution:
            return await self.executor.outcome(self)
        try:
            return await self.presented(await asyncio.shield(self.execution.task))
        finally:
            await self.interrupt()

    async def presented(self, result: Result) -> Result:
        """A result for the caller: after its callbacks, with the warnings of this process, and with a typed output."""
        if result.status not in LIVE:
            await self.watcher.catch_up()
        if warnings := self.watcher.warnings:
            result = result.model_copy(update={"warnings": [*result.warnings, *warnings.values()]})
        shape = self.options.output
        if not shape or result.status != "done":
            return result
        try:
            return result.model_copy(
                update={"output": output_as(shape, result.output, result.messages, shape.validate)}
            )
        except ValueError as problem:
            raise RunError(f"the output of run {self.id} is not a {shape.name}: {problem}", result) from None

    async def settle(self, id: str | None, decision: Decision, *, wait: bool) -> Result:
        """Record a decision on a request, and go on with the run."""
        await self.decide(id, decision)
        await self.watcher.until_not(["running"])
        try:
            await self.resume(("waiting", "interrupted"))
        except CrewError as error:
            problem = f"the decision is recorded, but the run cannot continue here: {error}. Resume it later"
            raise RunError(problem) from None
        return await self.result(wait=wait)

    async def decide(self, id: str | None, decision: Decision) -> None:
        """Record a decision on a request, named by its id or the start of it. With one request, None will do."""
        if id == "" or not isinstance(id, str | None):
            raise CrewError("name a request by its id, such as result.pending[0].id")
        self.execution = None
        result, key = await self.result(wait=False), (await self.stored()).key
        if result.pending and id in await self.store.decisions(key):
            raise RunError(f"{id} has already been decided", result)
        request = _choose(result, id)
        if problem := request.refuses(decision):
            raise RunError(problem, result)
        if not await self.store.decide(key, request.id, decision):
            raise RunError(f"{request.id} has already been decided")

    async def cancel(self) -> Result:
        """As `Handle.cancel`."""
        stored = await self.stored()
        asked = asyncio.ensure_future(self.store.request_cancel(stored.key))
        while not (await asyncio.wait([asked], timeout=LOOK_SECONDS))[0]:
            if trouble := self.store.trouble:
                asked.cancel()  # the wait, and not the write
                if not (execution := await self.resources.execution_of(self.store, stored.key)):
                    raise StoreError(f"{trouble}, so run {self.id} may not be cancelled; try again when that ends")
                execution.journal.lease.cancel()
                return await self.presented(await asyncio.shield(execution.task))
        asked.result()
        try:
            async with asyncio.timeout(CANCEL_SECONDS):
                await self.watcher.until_not(["running"])
        except TimeoutError:  # its owner is frozen, and will start nothing when it wakes
            return await self.result(wait=False)
        if _last_word(await whole_run(self.store, stored)) not in ("cancelled", "done"):
            await self.end(UNFINISHED, "cancelled", "it was cancelled")
        self.execution = None
        result = await self.result(wait=False)
        await self._cancel_remote_tasks(result.messages)
        return result

    async def _cancel_remote_tasks(self, messages: Sequence[Message[Any]]) -> None:
        """Those that no process was waiting on, as when the run had crashed or was waiting for a person."""
        from moot.agents.remote_call import open_tasks

        if tasks := open_tasks(messages):
            with suppress(CrewError):  # its crew cannot be loaded here
                remotes = remotes_of(await self.definition())
                await asyncio.gather(
                    *(each.cancel(task.id) for task in tasks for each in remotes if each.url == task.url)
                )

    async def interrupt(self) -> None:
        """Stop this manager's own execution, if it has one, and leave the run to be resumed."""
        if self.execution and not self.execution.task.done():
            self.execution.stop("interrupted", "it was interrupted")
            await asyncio.wait([self.execution.task])

    async def end(self, statuses: Collection[str], status: str, reason: str) -> None:
        """Give a run that nobody is working on its last word, if it has one of these statuses."""
        if journal := await self.claim(await self.stored(), statuses):
            _note_end(journal, status, reason)
            await journal.commit(release=(status, total_usage(journal.messages)))

    async def fail_unread(self, statuses: Collection[str]) -> None:
        """Mark a damaged run as failed, if it has one of these statuses. No message can be added to it."""
        stored = await self.stored()
        if lease := await self.store.claim(stored.key, statuses):
            await self.store.append(lease, [], release=("failed", stored.usage or Usage()))

    async def stored(self) -> StoredRun:
        """The run as the store lists it now. Raises RunError."""
        return await self.watcher.stored()

    async def definition(self) -> Definition:
        """The crew that the run goes on with."""
        if self.crew:
            return self.crew
        crew = stored_crew(await self.store.definition((await self.stored()).key))
        return with_model(crew, self.options.model) if self.options.model else crew

    def current_execution(self) -> Execution | None:
        """Its execution, if that is on this event loop and is still the last word on the run."""
        execution = self.execution
        if not execution or execution.loop is not asyncio.get_running_loop():
            return None
        task = execution.task
        may_have_gone_on = task.done() and (
            task.cancelled() or (not task.exception() and task.result().status != "done")
        )
        return None if may_have_gone_on else execution

    # The rest is for executors.

    async def create(self, crew: CompiledCrew, journal: Journal, opening: Status) -> bool:
        """Store a new run. Unless it opens as queued, this process then owns it."""
        journal.post("status", ROOT, opening, sender="moot")
        task = journal.task.body
        thread, eval = (None, "") if opening.fork_of else (task.thread, task.eval or "")  # a fork is part of neither
        title, queued = title_of(task), opening.status == "queued"
        return await journal.create(NewRun(self.id, self.scope, crew.name, crew.stored, title, thread, eval, queued))

    async def crew_to_resume(self, stored: StoredRun, budget: Limits, executor: Executor) -> CompiledCrew:
        """Raises CrewError if the run cannot go on with it."""
        crew = executor.prepare(await self.definition())
        if crew.name != stored.crew:
            raise CrewError(f"run {self.id} belongs to the crew '{stored.crew}', not '{crew.name}'")
        crew.budgets(budget)
        crew.check_safety(self.scope)
        return crew

    async def claim(self, stored: StoredRun, statuses: Collection[str], crew: str | None = None) -> Journal | None:
        """Become the run's owner, if it has one of these statuses. `crew` replaces its stored definition."""
        if not (lease := await self.store.claim(stored.key, statuses, crew)):
            return None
        try:
            journal = Journal(self.id, self.store, await whole_run(self.store, stored))
        except BaseException:
            self.store.abandon(lease)
            raise
        journal.lease = lease
        return journal

    @contextmanager
    def reopening(self, journal: Journal, stored: StoredRun, opening: Status) -> Iterator[None]:
        """Note that a claimed run goes on. If what follows fails, the run is given up."""
        try:
            if stored.status == "cancelled" and _last_word(journal.messages) != "cancelled":
                _note_end(journal, "cancelled", "it was cancelled")
            journal.post("status", ROOT, opening, sender="moot")
            yield
        except BaseException:
            self.store.abandon(journal.lease)
            raise

    def _subscribe(self, after: int) -> None:
        self.has_begun = True
        if self.options.on_message or self.options.on_delta:
            self.watcher.call_back(after, self.current_execution, self.options.on_message, self.options.on_delta)


async def has_decision(store: Store, run: StoredRun) -> bool:
    """Whether a waiting run has a decision that it has not acted on, as when another process recorded one."""
    decisions = await store.decisions(run.key)
    return bool(decisions) and any(each.id in decisions for each in undecided(await store.messages(run)))


def stored_crew(definition: str) -> Definition:
    """A run's own copy of its crew, with the code that it names loaded."""
    try:
        return Definition.model_validate(read_crew(definition))
    except ValidationError as error:
        raise CrewError(faults_of(error)) from None


def _last_word(messages: Sequence[Message[Any]]) -> str | None:
    status = last_status(messages)
    return status.status if status else None


def _note_end(journal: Journal, status: str, reason: str) -> None:
    so_far = read_result(journal.run, _last_word(journal.messages) or "interrupted", journal.messages)
    code = "error" if status == "failed" else None
    ending = Status(status=status, reason=reason, code=code, output=so_far.output, missing=tuple(so_far.missing))
    journal.post("status", ROOT, ending, sender="user", labels=journal.labels)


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
