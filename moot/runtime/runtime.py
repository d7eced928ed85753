"""The owner of runs, and the way to stored ones."""

from __future__ import annotations

import atexit
import os
import time
from pathlib import Path
from typing import Any, Self

from moot.compiler.models import Models
from moot.core.errors import CrewError, RunError
from moot.core.messages import well_formed
from moot.core.plugins import plugin
from moot.runtime.executors import LocalExecutor
from moot.runtime.handle import Handle
from moot.runtime.manager import Executor, LocalOptions, RunManager
from moot.runtime.memories import Erased, StoredMemory, erase, find_memories, forget
from moot.runtime.resources import Resources
from moot.runtime.stats import CrewStats, stats_of, with_usage
from moot.runtime.threads import StoredExchange, delete_thread, exchanges_of, find_thread, latest_runs
from moot.store import Store, StoredRun, StoredThread, shown
from moot.store.base import checked_limit
from moot.store.files import removing_files

DAY = 24 * 3600


class Runtime:
    """Holds the stores and the connections to models that runs share, and finds stored runs, threads and memories.

    Pass one as `runtime=` to control its lifetime. Otherwise a default is made on first use and closed at exit.
    With `temporal`, or else MOOT_TEMPORAL, its runs go to workers. False keeps them here.
    """

    def __init__(self, store: str | Path | None = None, *, temporal: Any = None) -> None:
        self.resources = Resources(store)
        workers = os.environ.get("MOOT_TEMPORAL") if temporal is None else temporal
        self.executor: Executor = plugin("executor", "temporal")(workers) if workers else LocalExecutor()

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
        checked_limit(limit)
        if not (opened := self.resources.existing_store(store)):
            return []
        found = await opened.runs(scope=scope, crew=crew, status=status, eval=eval or "", limit=limit)
        return [await with_usage(opened, run) for run in found]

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
        checked_limit(limit)
        if not (opened := self.resources.existing_store(store)):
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
        opened = self.resources.existing_store(store)
        found = opened and (await opened.runs(id=run_id, scope=scope) or await opened.runs(start=run_id, scope=scope))
        if not opened or not found or not run_id:
            within = f" of scope '{scope}'" if scope else ""
            raise RunError(f"there is no run '{run_id}'{within} in {shown(store or self.resources.default_store)}")
        if len(found) > 1:
            choices = ", ".join(run.id + (f" in scope '{run.scope}'" if run.scope else "") for run in found[:10])
            raise RunError(f"'{run_id}' could be {choices}; give the whole id, and its scope")
        return self._handle(opened, found[0], LocalOptions(deps=deps, model=model))

    async def threads(
        self,
        *,
        store: str | Path | None = None,
        scope: str | None = None,
        crew: str | None = None,
        status: str | None = None,
        limit: int | None = None,
    ) -> list[StoredThread]:
        """The threads that match, with the one that was last written to first. `status` is that of its latest run."""
        checked_limit(limit)
        opened = self.resources.existing_store(store)
        return await opened.threads(scope=scope, crew=crew, status=status, limit=limit) if opened else []

    async def thread(
        self,
        name: str,
        *,
        store: str | Path | None = None,
        scope: str | None = None,
        crew: str | None = None,
        limit: int | None = None,
    ) -> list[StoredExchange]:
        """A thread's exchanges, or the latest `limit` of them, oldest first. One that has not begun has none.

        With no `scope` or `crew`, any will do. Raises RunError if that leaves several threads of this name.
        """
        checked_limit(limit)
        opened = self.resources.existing_store(store)
        if not opened or not (thread := await find_thread(opened, name, scope, crew)):
            return []
        runs, options = await latest_runs(opened, thread, limit), LocalOptions(brief=True)
        return await exchanges_of(runs, lambda run: self._handle(opened, run, options).result(wait=False))

    async def delete_thread(
        self, name: str, *, store: str | Path | None = None, scope: str | None = None, crew: str | None = None
    ) -> Erased:
        """Stop a thread's live runs, and remove its runs and their episodes from memory. This cannot be undone.

        It is found as by `thread`. Forks of its runs stay, as do facts, insights and what other runs have recalled.
        """
        opened = self.resources.existing_store(store)
        if not opened or not (thread := await find_thread(opened, name, scope, crew)):
            return Erased(runs=0, memories=0)
        return await delete_thread(opened, thread)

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
        checked_limit(limit)
        if not (opened := self.resources.existing_store(store)):
            return []
        return await find_memories(opened, self.resources.pool, query, limit, scope=scope, crew=crew, agent=agent)

    async def forget(self, *ids: str, store: str | Path | None = None, scope: str | None = None) -> int:
        """Remove memories, and say how many there were."""
        opened = self.resources.existing_store(store)
        return await forget(opened, ids, scope=scope) if opened else 0

    async def erase(self, scope: str, *, store: str | Path | None = None) -> Erased:
        """Stop a scope's live runs, and remove all that it has stored. This cannot be undone."""
        if not isinstance(scope, str):
            raise CrewError(f"a scope is text, such as 'user-42', not {scope!r}")
        opened = self.resources.existing_store(store)
        return await erase(opened, well_formed(scope)) if opened else Erased(runs=0, memories=0)

    async def prune(self, days: float, *, store: str | Path | None = None, dry_run: bool = False) -> int:
        """Remove the runs that ended more than so many days ago, and count them. This cannot be undone."""
        if not days >= 0:
            raise CrewError("the days to keep are a number from 0 up")
        if not (opened := self.resources.existing_store(store)):
            return 0
        async with removing_files(opened):
            return await opened.prune(time.time() - days * DAY, really=not dry_run)

    def close(self) -> None:
        """Interrupt its runs and release everything. In async code, use `aclose`."""
        self.resources.close()

    async def aclose(self) -> None:
        """As `close`, from async code."""
        await self.resources.leave_loop()
        self.close()

    def _handle(self, store: Store, run: StoredRun, options: LocalOptions) -> Handle:
        return Handle(RunManager(self.resources, self.executor, store, run.id, run.scope, None, options))


_default: dict[int, Runtime] = {}  # by process id, since threads do not survive a fork


def default_runtime() -> Runtime:
    """The one that runs use when they are given none."""
    pid = os.getpid()
    if pid not in _default and _default.setdefault(pid, runtime := Runtime()) is runtime:
        atexit.register(lambda: runtime.close() if os.getpid() == pid else None)
    return _default[pid]
