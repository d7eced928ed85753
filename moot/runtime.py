"""Owns what runs share: stores, providers, and the event loop behind the sync API."""

from __future__ import annotations

import asyncio
import atexit
import os
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from moot.curation import Erased, StoredMemory, erase, find_memories, forget
from moot.errors import CrewError, RunError
from moot.execution import Execution, log
from moot.journal import Store, StoredRun, exists, locate, open_store, shown
from moot.messages import well_formed
from moot.models.pool import Pool
from moot.plugins import plugin
from moot.result import total_usage
from moot.stats import CrewStats, stats_of
from moot.tracing import Tracing

if TYPE_CHECKING:
    from moot.crew import Models
    from moot.handle import Handle
    from moot.launching import Executor

T = TypeVar("T")

DAY = 24 * 3600


class Runtime:
    """Pass one as `runtime=` to control its lifetime. Otherwise a default is made on first use and closed at exit.

    With `temporal`, or else MOOT_TEMPORAL, its runs go to workers. False keeps them here.
    """

    def __init__(self, store: str | Path | None = None, *, temporal: Any = None) -> None:
        self._default_store = store
        self._pool = Pool()
        self._tracing = Tracing()
        self._executions: dict[tuple[Store, int], Execution] = {}
        remote = os.environ.get("MOOT_TEMPORAL") if temporal is None else temporal
        self._executor: Executor | None = plugin("executor", "temporal")(remote) if remote else None
        self._awaited: dict[tuple[Store, int], set[asyncio.Future[None]]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._stores: dict[str, Store] = {}
        self._lock = threading.Lock()
        self._background: tuple[asyncio.AbstractEventLoop, threading.Thread] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def runs(
        self,
        *,
        store: str | Path | None = None,
        scope: str | None = None,
        crew: str | None = None,
        status: str | None = None,
        eval: str | None = None,
        limit: int | None = None,
    ) -> list[StoredRun]:
        """The stored runs that match, newest first. An eval's runs are listed only under its id."""
        opened = self._existing_store(store)
        if not opened:
            return []
        found = await opened.runs(scope=scope, crew=crew, status=status, eval=eval or "", limit=limit)
        # One that is running, or was killed, has left no total.
        return [run if run.usage else replace(run, usage=total_usage(await opened.messages(run))) for run in found]

    async def stats(
        self,
        *,
        store: str | Path | None = None,
        scope: str | None = None,
        crew: str | None = None,
        status: str | None = None,
        eval: str | None = None,
        limit: int | None = None,
    ) -> list[CrewStats]:
        """How each crew has done in the runs that `runs` would list, forks apart."""
        opened = self._existing_store(store)
        if not opened:
            return []
        found = await opened.runs(scope=scope, crew=crew, status=status, eval=eval or "", limit=limit)
        return await stats_of(opened, found)

    async def find(
        self,
        run_id: str,
        *,
        scope: str | None = None,
        store: str | Path | None = None,
        model: Models | None = None,
        deps: Any = None,
    ) -> Handle:
        """Reopen a run by its id, or the start of it, with the crew stored in it. With no `scope`, any will do."""
        from moot.handle import Handle, Host

        opened = self._existing_store(store)
        found = opened and (await opened.runs(id=run_id, scope=scope) or await opened.runs(start=run_id, scope=scope))
        if not opened or not found or not run_id:
            within = f" of scope '{scope}'" if scope else ""
            raise RunError(f"there is no run '{run_id}'{within} in {shown(store or self._default_store)}")
        if len(found) > 1:
            choices = ", ".join(run.id + (f" in scope '{run.scope}'" if run.scope else "") for run in found[:10])
            raise RunError(f"'{run_id}' could be {choices}; give the whole id, and its scope")
        return Handle(self, opened, found[0].id, found[0].scope, None, Host(deps=deps, model=model))

    async def memories(
        self,
        query: str | None = None,
        *,
        store: str | Path | None = None,
        scope: str | None = None,
        crew: str | None = None,
        agent: str | None = None,
        limit: int | None = None,
    ) -> list[StoredMemory]:
        """Newest first, or those that best match a query's words. `agent` may be a shared memory's name."""
        opened = self._existing_store(store)
        return (
            await find_memories(opened, self._pool, query, limit, scope=scope, crew=crew, agent=agent) if opened else []
        )

    async def forget(self, *ids: str, store: str | Path | None = None, scope: str | None = None) -> int:
        """Remove memories, and say how many there were."""
        opened = self._existing_store(store)
        return await forget(opened, ids, scope=scope) if opened else 0

    async def erase(self, scope: str, *, store: str | Path | None = None) -> Erased:
        """Stop a scope's live runs, and remove all that it has stored. This cannot be undone."""
        if not isinstance(scope, str):
            raise CrewError(f"a scope is text, such as 'user-42', not {scope!r}")
        opened = self._existing_store(store)
        return await erase(opened, well_formed(scope)) if opened else Erased(runs=0, memories=0)

    async def prune(self, days: float, *, store: str | Path | None = None, dry_run: bool = False) -> int:
        """Remove the runs that ended more than so many days ago, and count them. This cannot be undone."""
        if not days >= 0:
            raise CrewError("the days to keep are a number from 0 up")
        opened = self._existing_store(store)
        return await opened.prune(time.time() - days * DAY, really=not dry_run) if opened else 0

    def close(self) -> None:
        """Interrupt its runs and release everything. In async code, use `aclose`."""
        here = asyncio._get_running_loop()
        tasks = [*self._tasks, *(execution.task for execution in list(self._executions.values()))]
        for loop in {*self._pool.loops(), *(task.get_loop() for task in tasks)}:
            if loop is not here and loop.is_running():
                asyncio.run_coroutine_threadsafe(self._leave_loop(), loop).result()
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
        self._pool.close()
        self._tracing.close()

    async def aclose(self) -> None:
        await self._leave_loop()
        self.close()

    async def _leave_loop(self) -> None:
        here = [each for each in list(self._executions.values()) if each.loop is asyncio.get_running_loop()]
        for execution in here:
            execution.stop("interrupted", "its runtime was closed")
        await asyncio.gather(*(execution.task for execution in here), return_exceptions=True)
        kept = [task for task in list(self._tasks) if task.get_loop() is asyncio.get_running_loop()]
        await asyncio.gather(*(task for task in kept if task.cancel()), return_exceptions=True)
        await self._pool.close_loop()

    @property
    def _remote(self) -> bool:
        return bool(self._executor and self._executor.remote)

    def _store(self, store: str | Path | None) -> Store:
        location = locate(store or self._default_store)
        with self._lock:
            if location not in self._stores:
                self._stores[location] = open_store(location)
            return self._stores[location]

    def _existing_store(self, store: str | Path | None) -> Store | None:
        """Looking for runs must not leave an empty store behind."""
        return self._store(store) if exists(locate(store or self._default_store)) else None

    def _adopt(self, execution: Execution) -> Execution:
        key = execution.bus.store, execution.bus.lease.key
        self._executions[key] = execution
        execution.task.add_done_callback(lambda _: self._executions.get(key) is execution and self._executions.pop(key))
        for waiter in self._awaited.get(key, set()).copy():
            if waiter.get_loop() is execution.loop and not waiter.done():
                waiter.set_result(None)
        return execution

    async def _execution_of(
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

    def _keep(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Work in the background, until it ends or the runtime closes."""

        def forget(done: asyncio.Task[None]) -> None:
            self._tasks.discard(done)
            if not done.cancelled() and (error := done.exception()):
                log.error("background work failed", exc_info=error)

        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(forget)
        return task

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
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
                tidied.result(timeout=5)
            raise


_default: dict[int, Runtime] = {}  # by process id, since threads do not survive a fork


def default_runtime() -> Runtime:
    pid = os.getpid()
    if pid not in _default and _default.setdefault(pid, runtime := Runtime()) is runtime:
        atexit.register(lambda: runtime.close() if os.getpid() == pid else None)
    return _default[pid]
