"""Works on the runs that Temporal hands out."""

from __future__ import annotations

import asyncio
import json
import logging
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from moot.cluster.executor import TemporalExecutor
from moot.cluster.matching import ServedCrews, offers_of
from moot.cluster.publisher import Publisher
from moot.cluster.settings import Temporal
from moot.compiler.compiled import compile_crew
from moot.compiler.models import Models
from moot.core.errors import CrewError, MootError, RunError
from moot.core.result import LIVE
from moot.runtime.crew import Crew, by_name
from moot.runtime.executors import LocalExecutor, warm_up
from moot.runtime.manager import LocalOptions, RunManager
from moot.runtime.runtime import Runtime
from moot.store import StoredRun
from moot.store.damage import Damaged

if TYPE_CHECKING:
    from temporalio.worker import Worker as Poller

SWEEP_SECONDS = 1
STRANDED_SECONDS, STRANDED_AT_ONCE = 5, 10
STOPPED = "its worker was stopped, and another will go on with it"

log = logging.getLogger("moot")


class Worker:
    """Works on the runs of these crews that Temporal hands out, `concurrency` at a time.

    One that is silent for `heartbeat` seconds loses its runs. Once told to stop, it has `grace` seconds.
    """

    def __init__(
        self,
        *crews: Crew | str | Path,
        store: str | None = None,
        temporal: str | Temporal | None = None,
        model: Models | None = None,
        deps: Any = None,
        concurrency: int = 20,
        heartbeat: float = 10,
        grace: float = 25,
    ) -> None:
        if not crews or concurrency < 1 or heartbeat < 1 or grace < 0:
            raise CrewError(
                "a worker needs a crew, a `concurrency` and a `heartbeat` of at least 1, and a `grace` of at least 0"
            )
        self._crews = ServedCrews(by_name(crews), model)
        for crew in self._crews.served.values():
            compile_crew(crew).ready().check_ready()
        self._executor, self._runtime = TemporalExecutor(temporal), Runtime(store, temporal=False)
        self.settings = self._executor.settings
        self._deps, self._concurrency, self._heartbeat, self._grace = deps, concurrency, heartbeat, grace
        self._slots = asyncio.Semaphore(concurrency)
        self._working: dict[int, asyncio.Task[None]] = {}
        self._stopping = asyncio.Event()
        self.ready = asyncio.Event()

    async def run(self) -> None:
        """Work until `stop` is called, and then until every run here has ended or been handed over."""
        async with self._runtime:
            self._store, self._client = await self._executor.connect(self._runtime.resources.store())
            hearing = self._runtime.resources.spawn(self._store.hear_subscribers())
            for crew in self._crews.served.values():  # slow the first time, and may find something lacking
                await warm_up(self._runtime.resources, self._store, compile_crew(crew).ready())
            await hearing
            poller = self._poller()
            polling, sweeping = asyncio.create_task(poller.run()), asyncio.create_task(self._sweep())
            polling.add_done_callback(lambda _: self.stop())
            self._store.advertise(self._crews.offers(), self._heartbeat)
            self.ready.set()
            try:
                await self._stopping.wait()
            finally:
                self.stop()
                sweeping.cancel()
                self._store.advertise((), self._heartbeat)
                await asyncio.gather(self._drain(), poller.shutdown())
            await polling

    def stop(self) -> None:
        """Take no more runs, and let those here finish or hand them over."""
        self._stopping.set()

    def _poller(self) -> Poller:
        from temporalio import activity
        from temporalio.worker import Worker as Poller

        from moot.cluster.workflow import ACTIVITY, RunWorkflow, heartbeats

        @activity.defn(name=ACTIVITY)
        async def run_activity(store: str, key: int) -> None:
            running = asyncio.create_task(self._run_until_stopped(store, key))
            try:
                while not (await asyncio.wait([running], timeout=self._heartbeat / 4))[0]:
                    activity.heartbeat()
                await running
            finally:
                running.cancel()

        return Poller(
            self._client,
            task_queue=self.settings.task_queue,
            workflows=[RunWorkflow],
            activities=[run_activity],
            interceptors=[heartbeats(timedelta(seconds=self._heartbeat))],
            max_concurrent_activities=self._concurrency,
            max_cached_workflows=0,  # or a dead worker's would wait for it
            disable_eager_activity_execution=True,  # which would let new runs pass those that are queued
            max_heartbeat_throttle_interval=timedelta(seconds=self._heartbeat / 4),
            graceful_shutdown_timeout=timedelta(seconds=self._grace),
        )

    async def _run_until_stopped(self, store: str, key: int) -> None:
        """Temporal may give up on this, as when it restarts. The run is not stopped for that."""
        from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

        def retry_elsewhere(why: str) -> ApplicationError:
            return ApplicationError(why, category=ApplicationErrorCategory.BENIGN)

        if store != self._store.database.id:
            log.warning("another store's run is on this task queue; give each store a --task-queue of its own")
            raise retry_elsewhere("this worker has another store")
        try:
            while (found := await self._store.runs(key=key)) and found[0].status in LIVE:
                if found[0].status == "queued" and self._stopping.is_set():
                    raise retry_elsewhere(STOPPED)
                if found[0].status == "queued" or key in self._working:
                    await asyncio.shield(self._work_on(key))
                else:
                    await self._store.changed(found[0], None, 0)
        except Exception as error:  # its words stay out of Temporal's history
            raise retry_elsewhere(STOPPED if self._stopping.is_set() else type(error).__name__) from None

    def _work_on(self, key: int) -> asyncio.Task[None]:
        def forget(done: asyncio.Task[None]) -> None:
            del self._working[key]
            if not done.cancelled() and (error := done.exception()):
                log.warning("a run was given up: %s", error, exc_info=None if isinstance(error, MootError) else error)

        if key not in self._working:
            self._working[key] = asyncio.create_task(self._work_in_slot(key))
            self._working[key].add_done_callback(forget)
        return self._working[key]

    async def _work_in_slot(self, key: int) -> None:
        async with self._slots:
            if self._stopping.is_set():
                return
            for run in await self._store.runs(key=key, status="queued"):
                resources, here = self._runtime.resources, LocalExecutor()
                manager = RunManager(resources, here, self._store, run.id, run.scope, None, LocalOptions())
                try:
                    await self._play(run, manager, here)
                except Damaged as error:  # no other worker could read it either
                    log.warning("run %s has failed: %s", run.id, error)
                    await manager.fail_unread(["queued", "interrupted"])

    async def _play(self, run: StoredRun, manager: RunManager, here: LocalExecutor) -> None:
        definition = await self._store.definition(run.key)
        try:
            crew, warnings = self._crews.choose(definition, bool(run.eval))
        except CrewError as error:
            if not run.eval and all(await self._store.offered(offers_of(json.loads(definition)))):
                raise RunError(f"run {run.id} is left to a worker that can play it: {error}") from None
            await manager.end(["queued"], "failed", str(error))
        else:
            options = LocalOptions(deps=self._deps, warnings=warnings)
            await self._store.catch_up()  # on who has subscribed to the run
            await here.work_on(replace(manager, crew=crew, options=options), partial(Publisher, self._store.relay))

    async def _sweep(self) -> None:
        """Temporal retries a dead worker's runs from the back of its queue, and may hand them to a frozen one."""
        suspects: set[int] = set()
        redispatching: asyncio.Task[None] | None = None
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            with suppress(MootError):
                orphans = set(await self._store.orphans())
                for key in sorted(orphans & suspects):  # seen twice, so its owner is not just reconnecting
                    self._work_on(key)
                suspects = orphans
            if not redispatching or redispatching.done():
                redispatching = self._runtime.resources.spawn(self._redispatch())

    async def _redispatch(self) -> None:
        """Queue again what Temporal never heard of, or has forgotten. Any such run comes to be among the oldest."""
        from temporalio.service import RPCError

        from moot.cluster.workflow import start

        after, found_lost, queue = 0, True, self.settings.task_queue
        with suppress(MootError, RPCError):
            while found_lost:
                runs = await self._store.queued(after, STRANDED_SECONDS, STRANDED_AT_ONCE)
                starts = [await start(self._client, queue, self._store.database.id, *run, signal=False) for run in runs]
                after, found_lost = max(runs, default=(0, ""))[0], any(starts)
        await asyncio.sleep(STRANDED_SECONDS)

    async def _drain(self) -> None:
        """Runs may finish for half of the grace, and agents for the rest."""
        resources = self._runtime.resources
        await self._wait_for_runs(self._grace / 2)
        for execution in resources.executions:
            execution.wind_down("queued", STOPPED)
        await self._wait_for_runs(self._grace / 2)
        for execution in resources.executions:
            log.warning("run %s is cut short, since the grace is over", execution.journal.run)
        while self._working:  # again and again, for a run that was only just starting
            for execution in resources.executions:
                execution.stop("queued", STOPPED)
            await self._wait_for_runs(SWEEP_SECONDS)

    async def _wait_for_runs(self, seconds: float) -> None:
        if self._working:
            await asyncio.wait(self._working.values(), timeout=seconds)
