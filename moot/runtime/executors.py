"""Where runs are worked on: at once in this process, or from a queue, which may lead to other machines."""

from __future__ import annotations

import asyncio
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable
from functools import partial

from moot.agents.session import Providers, Session
from moot.compiler.compiled import CompiledCrew, compile_crew
from moot.core.errors import CrewError, Halt, ModelError
from moot.core.messages import Status
from moot.core.result import LIVE, Result, budget_changes, own_part, run_task, total_usage, undecided
from moot.guard.session import ToolSession
from moot.journal.budget import BudgetSpent, Ledger
from moot.journal.journal import Journal, Outcome
from moot.memory.meter import IndexingMeter, Meter
from moot.models.model import Model
from moot.runtime.approvers import Approver, put_to
from moot.runtime.execution import Execution
from moot.runtime.manager import Executor, Limits, RunManager, has_decision
from moot.runtime.resources import Resources
from moot.runtime.watcher import NO_WORKER
from moot.spec.definition import Definition
from moot.store import Store, StoredRun
from moot.store.damage import Damaged, whole_run
from moot.store.memories import Namespace, NoVectors
from moot.store.trouble import notify

HEAD_START = 3  # turns of the event loop


class LocalExecutor(Executor):
    """Works on a run at once, on the caller's event loop. It is also what a queue's worker uses."""

    async def start(self, run: RunManager, crew: CompiledCrew, journal: Journal, opening: Status) -> bool:
        if not opening.fork_of:  # whose tools may have all that they need in its past
            crew.check_inputs(journal.task)
        ledger = Ledger(crew.budgets(opening.budget), shared=run.options.shared)
        meter = IndexingMeter(ledger)
        providers, warnings = await warm_up(run.resources, run.store, crew, meter)
        for warning in warnings:
            journal.warn(warning)
        if not await run.create(crew, journal, opening):
            return False
        meter.post_to(journal)
        _execute(run, crew, journal, ledger, providers, meter.stop)
        return True

    async def resume(self, run: RunManager, statuses: Collection[str], budget: Limits) -> int | None:
        if (stored := await run.stored()).status not in statuses:
            return None
        crew = await run.crew_to_resume(stored, budget, self)
        await _refuse_missing_deps(run, stored)
        meter = IndexingMeter(await _ledger_before_resume(run, stored, crew, budget))
        providers, warnings = await warm_up(run.resources, run.store, crew, meter)
        if not (journal := await run.claim(stored, statuses, crew.stored)):
            return None
        with run.reopening(journal, stored, Status(status="running", budget=dict(budget))):
            for warning in (*run.options.warnings, *warnings):
                journal.warn(warning)
            limits = budget_changes(journal.messages)
            for key in [key for key in limits if not crew.has_account(key)]:
                journal.warn(f"the limit {key}={limits.pop(key):g} no longer applies, since the crew has no such agent")
            meter.post_to(journal)
            ledger = Ledger(crew.budgets(limits), own_part(journal.messages), run.options.shared)
            _execute(run, crew, journal, ledger, providers, meter.stop)
        return journal.committed

    async def outcome(self, run: RunManager) -> Result:
        return await run.result(wait=False)

    async def work_on(self, run: RunManager, on_start: Callable[[Execution], object]) -> None:
        """See a queued run through to its next stop. Cancelling this interrupts it.

        `on_start` is given its execution before any model is called.
        """
        try:
            await self.resume(run, ["queued"], {})
        except CrewError as error:  # whoever started it is no longer there to be told
            await run.end(["queued"], "failed", str(error))
        except Damaged as error:
            notify(f"run {run.id} has failed: {error}")
            await run.fail_unread(["queued", "interrupted"])  # the latter if it was claimed, and then given up
        if run.execution:
            on_start(run.execution)
            await run.result_or_interrupt()


class QueueExecutor(Executor):
    """Stores a run as queued. The store then holds all of it, so only its name need be passed on."""

    abandoned: Collection[str] = ("interrupted", "queued")

    @abstractmethod
    async def dispatch(self, run: RunManager) -> None:
        """Have `LocalExecutor.work_on` called for a queued run, now or later. It may be told twice."""

    async def admit(self, run: RunManager, new: CompiledCrew | None, *, in_eval: bool = False) -> None:
        """Raise, before anything is stored, if it cannot take this run. `new` is the crew of a new one."""

    async def start(self, run: RunManager, crew: CompiledCrew, journal: Journal, opening: Status) -> bool:
        await self.admit(run, crew, in_eval=bool(journal.task.body.eval))
        if not await run.create(crew, journal, opening.model_copy(update={"status": "queued"})):
            return False
        await self._hand_over(run)
        return True

    async def resume(self, run: RunManager, statuses: Collection[str], budget: Limits) -> int | None:
        if (stored := await run.stored()).status not in statuses:
            return None
        definition = await self._new_definition(run, stored, budget)
        await self.admit(run, None)
        if not (journal := await run.claim(stored, statuses, definition)):
            return None
        known = journal.committed
        with run.reopening(journal, stored, Status(status="queued", budget=dict(budget))):
            await journal.commit(release=("queued", total_usage(journal.messages)))
        await self._hand_over(run)
        return known

    async def outcome(self, run: RunManager) -> Result:
        return await run.result(wait=True)

    async def _new_definition(self, run: RunManager, stored: StoredRun, budget: Limits) -> str | None:
        crew = await run.crew_to_resume(stored, budget, self)
        await _refuse_missing_deps(run, stored)
        return crew.stored

    async def _hand_over(self, run: RunManager) -> None:
        await self.dispatch(run)


class RemoteExecutor(QueueExecutor):
    """A queue whose workers are other processes, with their own code, keys and default model."""

    batch_concurrency = 200
    shares_budgets = False
    outlives_caller = True

    def prepare(self, crew: Definition) -> CompiledCrew:
        return compile_crew(crew)

    def check_keys(self, models: Iterable[Model]) -> None:
        pass

    def is_working_on(self, run: RunManager) -> bool:
        return NO_WORKER not in run.watcher.warnings

    async def _new_definition(self, run: RunManager, stored: StoredRun, budget: Limits) -> str | None:
        if not (run.crew or run.options.model or budget):
            return None  # nothing changes, so code that only the workers may have is not loaded here
        return (await run.crew_to_resume(stored, budget, self)).stored

    async def _hand_over(self, run: RunManager) -> None:
        if run.options.may_want_deltas:
            await run.watcher.subscribe_early()
        await self.dispatch(run)
        if run.options.approver and not run.watcher.attendant:
            run.watcher.attend(_attend(run, run.options.approver))


async def warm_up(
    resources: Resources, store: Store, crew: CompiledCrew, meter: IndexingMeter | None = None
) -> tuple[Providers, list[str]]:
    """Find every missing key, load SDKs and models, and index knowledge, before a run's clock starts.

    Returns the providers, and a warning for each file of knowledge that is skipped. If it is for a run, that
    pays for hosted embeddings through its `meter`.
    """
    crew.check_requirements()
    for model in crew.models:
        for fallback in model.fallback:
            for each in fallback.chain():
                each.connect()
    providers = {id(model): await resources.pool.get(model) for model in crew.models}
    try:
        return providers, await _index_knowledge(resources, store, crew, meter) if crew.memories else []
    except BudgetSpent as stop:
        assert meter
        meter.stop = stop  # the run is stored all the same, so that it can be resumed with more
        return providers, []
    except ModelError as error:
        raise CrewError(f"cannot index the knowledge: {error}") from None
    except NoVectors as error:
        raise CrewError(str(error)) from None


async def _index_knowledge(resources: Resources, store: Store, crew: CompiledCrew, meter: Meter | None) -> list[str]:
    from moot.memory.knowledge import index
    from moot.memory.search import MemorySearch

    warnings = []
    for embeddings in dict.fromkeys(memory.embeddings for memory in crew.memories):
        search = MemorySearch(store, resources.pool, embeddings, meter)
        if search.embedder:
            # This raises NoVectors if the store cannot hold any.
            await store.memories.unembedded(Namespace("knowledge", ""), search.embedder.name, 0)
            await search.embedder.open()
        sources = (source for each in crew.memories if each.embeddings == embeddings for source in each.knowledge)
        for path in dict.fromkeys(path for source in sources for path in source.path):
            warnings += await index(search, path)
    return warnings


async def _ledger_before_resume(run: RunManager, stored: StoredRun, crew: CompiledCrew, budget: Limits) -> Ledger:
    """What a run has left for indexing. Its journal is read only if that can cost something."""
    may_cost = any(memory.knowledge and memory.hosted_embeddings() for memory in crew.memories)
    messages = await whole_run(run.store, stored, brief=True) if may_cost else []
    limits = {key: limit for key, limit in budget_changes(messages).items() if crew.has_account(key)}
    return Ledger(crew.budgets(limits | dict(budget)), own_part(messages), run.options.shared)


def _execute(
    run: RunManager, crew: CompiledCrew, journal: Journal, ledger: Ledger, providers: Providers, stop: Halt | None
) -> None:
    async def play(session: Session) -> Outcome:
        if stop:
            raise stop
        if options.may_want_deltas:  # a model streams only if someone listens, so let the caller's tasks begin to
            for _ in range(HEAD_START):
                await asyncio.sleep(0)
        return await crew.play(session, options.output)

    resources, options = run.resources, run.options
    tools = ToolSession(journal, ledger, run.scope, options.deps)
    session = Session(tools, resources.pool, providers, resources.exchanges, options.samples)
    run.execution = Execution(session, play, options.approver)
    resources.adopt(run.execution)
    resources.tracing.watch(run.execution, crew.name)


async def _refuse_missing_deps(run: RunManager, stored: StoredRun) -> None:
    if run.crew or run.options.deps is not None:
        return
    messages = await whole_run(run.store, stored)
    if run_task(messages).body.deps:
        raise CrewError("its tools were given `deps`, which only its app has; call crew.recover(deps=...) there")


async def _attend(run: RunManager, approver: Approver) -> None:
    """Put a run's requests to an approver here, while workers have the run."""
    warn = partial(run.watcher.warnings.setdefault, "approver")
    while (stored := await run.watcher.until_not(LIVE)).status == "waiting":
        await put_to(approver, undecided(await run.store.messages(stored)), run.store, stored.key, warn)
        if not await has_decision(run.store, stored):
            return
        await run.resume(["waiting"])
