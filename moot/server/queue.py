"""Works on so many runs at once. The store holds those that wait their turn, so a crash loses none."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from fastapi import HTTPException

from moot.compiler.compiled import CompiledCrew
from moot.core.errors import CrewError, RunError, StoreError
from moot.core.result import LIVE
from moot.runtime.execution import Execution
from moot.runtime.executors import LocalExecutor, QueueExecutor, RemoteExecutor
from moot.runtime.manager import Executor, RunManager
from moot.spec.definition import Definition
from moot.store import Store, StoredRun

RETRY = {"Retry-After": "5"}


class Queue(QueueExecutor):
    """The server's executor: `concurrency` runs are worked on here, and `length` more may wait."""

    recovers: Collection[str] = ("interrupted", "waiting", "queued")  # the statuses in which a run may be stranded

    def __init__(self, concurrency: int, length: int) -> None:
        self._slots = asyncio.Semaphore(concurrency)
        self._capacity = concurrency + length
        self._tasks: set[asyncio.Task[None]] = set()
        self._waiting: dict[tuple[str, str], asyncio.Task[None]] = {}
        self._concurrency, self._promised = concurrency, 0
        self.moving = asyncio.Event()
        self.moving.set()
        self.closed = False

    @contextmanager
    def place(self) -> Iterator[None]:
        """Holds room for a run while it is being stored."""
        if len(self._tasks) + self._promised >= self._capacity:
            raise HTTPException(429, "the queue is full; try again soon", RETRY)
        self._promised += 1
        try:
            yield
        finally:
            self._promised -= 1

    async def dispatch(self, run: RunManager) -> None:
        if not self.closed and (run.scope, run.id) not in self._waiting:
            # With a manager of its own, so that no request owns the run.
            task = self._waiting[run.scope, run.id] = run.resources.spawn(self._work(replace(run)))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    def wants(self, run: StoredRun) -> bool:
        """Whether a queued run is not yet in this queue, and could begin at once. Other servers may have it too."""
        return (run.scope, run.id) not in self._waiting and len(self._tasks) + self._promised < self._concurrency

    def withdraw(self, run: RunManager) -> None:
        """Give up a run's place, if it has not begun."""
        if task := self._waiting.pop((run.scope, run.id), None):
            task.cancel()

    async def close(self) -> None:
        """Interrupt the runs at work. All are taken up again at the next start."""
        self.closed = True
        await asyncio.gather(*(task for task in list(self._tasks) if task.cancel()), return_exceptions=True)

    async def _work(self, run: RunManager) -> None:
        await self.moving.wait()
        async with self._slots:
            del self._waiting[run.scope, run.id]
            try:
                await LocalExecutor().work_on(run, on_start=Execution.keep_drafts)
            except (RunError, StoreError) as error:  # it was deleted while it waited, or the store failed
                logging.getLogger("moot").warning("run %s was given up: %s", run.id, error)


class WorkersQueue(Queue, RemoteExecutor):
    """Passes each run on to workers, and only counts it until it ends."""

    recovers = ("waiting",)  # workers find their own queued runs, and an interrupted one was never theirs

    def __init__(self, concurrency: int, length: int, workers: RemoteExecutor) -> None:
        super().__init__(concurrency, length)
        self._workers = workers

    async def check_ready(self, store: Store, crews: Iterable[Definition]) -> None:
        await self._workers.check_ready(store, crews)

    async def admit(self, run: RunManager, new: CompiledCrew | None, *, in_eval: bool = False) -> None:
        try:
            await self._workers.admit(run, new, in_eval=in_eval)
        except CrewError as error:  # not the caller's fault, nor for the caller's eyes
            logging.getLogger("moot").warning("%s", error)
            raise HTTPException(503, "no worker can take this run; see the server's log", RETRY) from None

    async def why_queued(self, store: Store, run: StoredRun) -> str | None:
        return await self._workers.why_queued(store, run)

    async def dispatch(self, run: RunManager) -> None:
        await self._workers.dispatch(run)
        await super().dispatch(run)

    async def _work(self, run: RunManager) -> None:
        del self._waiting[run.scope, run.id]
        with suppress(RunError, StoreError):  # it has been deleted, or the workers go on with it all the same
            await run.watcher.until_not(LIVE)


def queue_before(executor: Executor, concurrency: int, length: int) -> Queue:
    """The queue that takes a runtime's executor's place in a server."""
    if isinstance(executor, RemoteExecutor):
        return WorkersQueue(concurrency, length, executor)
    return Queue(concurrency, length)
