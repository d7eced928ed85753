"""What the runs of one `Runtime` share: stores, providers, and the event loop behind the sync API."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from moot.agents.threads import ExchangeCache
from moot.models.pool import ProviderPool
from moot.runtime.execution import Execution, log
from moot.runtime.tracing import Tracing
from moot.store import Store, exists, locate, open_store
from moot.store.forks import ForkAware, set_aside, watch_forks

T = TypeVar("T")

TIDYING_SECONDS = 5


class Resources(ForkAware):
    """Each is opened on first use, and all are released by `close`."""

    def __init__(self, default_store: str | Path | None) -> None:
        self.default_store = default_store
        self.replaces_lost_stores = True  # whether a store whose file is deleted or replaced is opened anew
        self._stores: dict[str, Store] = {}
        self._reset()
        watch_forks(self)

    def after_fork_in_child(self) -> None:
        """The runs, the event loop and the connections are the parent's. Each store sees to itself."""
        set_aside(dict(vars(self)))
        self._reset()

    def _reset(self) -> None:
        self.pool = ProviderPool()
        self.exchanges = ExchangeCache()
        self.tracing = Tracing()
        self._executions: dict[tuple[Store, int], Execution] = {}
        self._awaited: dict[tuple[Store, int], set[asyncio.Future[None]]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._lock = threading.Lock()
        self._background: tuple[asyncio.AbstractEventLoop, threading.Thread] | None = None

    def store(self, store: str | Path | None = None) -> Store:
        """The store at a location, or else the default one. It is made if it does not exist."""
        location = locate(store or self.default_store)
        with self._lock:
            if location in self._stores and self.replaces_lost_stores and self._stores[location].gone:
                self._stores.pop(location).close()
            if location not in self._stores:
                self._stores[location] = open_store(location)
            return self._stores[location]

    def existing_store(self, store: str | Path | None) -> Store | None:
        """Looking for runs must not leave an empty store behind."""
        return self.store(store) if exists(locate(store or self.default_store)) else None

    @property
    def executions(self) -> list[Execution]:
        """The runs at work in this process."""
        return list(self._executions.values())

    def adopt(self, execution: Execution) -> None:
        """Let watchers find an execution, and `close` stop it."""
        key = execution.journal.store, execution.journal.lease.key

        def forget(_: object) -> None:
            if self._executions.get(key) is execution:
                del self._executions[key]

        self._executions[key] = execution
        execution.task.add_done_callback(forget)
        for waiter in self._awaited.get(key, set()).copy():
            if waiter.get_loop() is execution.loop and not waiter.done():
                waiter.set_result(None)

    async def execution_of(
        self, store: Store, run: int, until: Callable[[], Awaitable[None]] | None = None
    ) -> Execution | None:
        """The run's execution on this event loop, if there is one now or before that wait is over."""
        loop, key = asyncio.get_running_loop(), (store, run)

        def here() -> Execution | None:
            found = self._executions.get(key)
            return found if found and found.loop is loop and not found.task.done() else None

        if until and not here():
            waiters = self._awaited.setdefault(key, set())
            waiters.add(waiter := loop.create_future())
            waiting = asyncio.ensure_future(until())
            try:
                await asyncio.wait([waiter, waiting], return_when="FIRST_COMPLETED")
            finally:
                waiting.cancel()
                waiters.discard(waiter)
                if not waiters:
                    self._awaited.pop(key, None)
        return here()

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Work in the background, until it ends or the runtime closes."""

        def forget(done: asyncio.Task[None]) -> None:
            self._tasks.discard(done)
            if not done.cancelled() and (error := done.exception()):
                log.error("background work failed", exc_info=error)

        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(forget)
        return task

    def wait(self, work: Coroutine[Any, Any, T]) -> T:
        """Run async work from sync code, also inside a running loop. Ctrl-C cancels it and lets it tidy up."""
        with self._lock:
            if not self._background:
                loop = asyncio.new_event_loop()
                self._background = loop, threading.Thread(target=loop.run_forever, name="moot-loop", daemon=True)
                self._background[1].start()
            loop, thread = self._background
        if thread is threading.current_thread():
            work.close()
            raise RuntimeError("this async code is part of a run; await `crew.arun` in place of `crew.run`")
        tidied: Future[None] = Future()

        async def work_then_tell() -> T:
            try:
                return await work
            finally:
                tidied.set_result(None)

        outcome = asyncio.run_coroutine_threadsafe(work_then_tell(), loop)
        try:
            return outcome.result()
        except KeyboardInterrupt:
            outcome.cancel()
            with suppress(TimeoutError):
                tidied.result(timeout=TIDYING_SECONDS)
            raise

    def close(self) -> None:
        """Interrupt the runs on other threads' event loops, and release everything."""
        here = None
        with suppress(RuntimeError):
            here = asyncio.get_running_loop()
        tasks = [*self._tasks, *(execution.task for execution in self.executions)]
        for loop in {*self.pool.loops(), *(task.get_loop() for task in tasks)}:
            if loop is not here and loop.is_running():
                asyncio.run_coroutine_threadsafe(self.leave_loop(), loop).result()
        with self._lock:
            background, stores, self._background, self._stores = self._background, self._stores, None, {}
        if background:
            loop, thread = background
            asyncio.run_coroutine_threadsafe(loop.shutdown_default_executor(), loop).result()
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()
        for store in stores.values():
            store.close()
        self.pool.close()
        self.tracing.close()

    async def leave_loop(self) -> None:
        """Interrupt the runs on this event loop, and close its connections."""
        loop = asyncio.get_running_loop()
        here = [execution for execution in self.executions if execution.loop is loop]
        for execution in here:
            execution.stop("interrupted", "its runtime was closed")
        await asyncio.gather(*(execution.task for execution in here), return_exceptions=True)
        spawned = [task for task in list(self._tasks) if task.get_loop() is loop]
        await asyncio.gather(*(task for task in spawned if task.cancel()), return_exceptions=True)
        await self.pool.close_loop()
