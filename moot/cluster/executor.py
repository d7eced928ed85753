"""Hands runs to the workers."""

from __future__ import annotations

import asyncio
import json
import logging
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from moot.cluster.matching import offers_of
from moot.cluster.settings import Temporal
from moot.compiler.compiled import CompiledCrew
from moot.core.errors import CrewError
from moot.runtime.executors import RemoteExecutor
from moot.runtime.manager import RunManager
from moot.runtime.watcher import NO_WORKER
from moot.spec.definition import Definition
from moot.store import Store, StoredRun
from moot.store.forks import ForkAware, set_aside, watch_forks
from moot.store.trouble import notify

if TYPE_CHECKING:
    from temporalio.client import Client

    from moot.store.postgres import PostgresStore

CHECKS, PAUSE_SECONDS = 4, 0.25  # a worker that has lost its connection is back within that
RECHECK_SECONDS = 2

log = logging.getLogger("moot")


class TemporalExecutor(RemoteExecutor, ForkAware):
    """The set-up is checked once. After that, runs wait in the store through any outage or deployment."""

    def __init__(self, temporal: str | Temporal | None) -> None:
        given: dict[str, Any] = {"address": temporal} if isinstance(temporal, str) else {}
        self.settings = temporal if isinstance(temporal, Temporal) else Temporal(**given)
        self._client: Client | None = None
        self._admitted: set[str] = set()
        self._checked_at: dict[str, float] = {}  # when it last asked for a worker, by crew
        self._problems: dict[str, str] = {}  # what it then found wrong
        watch_forks(self)

    def after_fork_in_child(self) -> None:
        """The parent's client has no threads here."""
        set_aside(self._client)
        self._client = None

    async def connect(self, store: Store) -> tuple[PostgresStore, Client]:
        """Connect to Temporal, once the store is known to be one that workers can share."""
        if not hasattr(store, "advertise"):
            raise CrewError(
                "workers cannot share a SQLite store; give them and this a postgresql:// URL as --store or MOOT_STORE"
            )
        shared: PostgresStore = store  # type: ignore[assignment]
        self._client = self._client or await self.settings.connect()
        shared.queue = self.settings.queue
        return shared, self._client

    async def check_ready(self, store: Store, crews: Iterable[Definition]) -> None:
        await self.connect(store)

    async def admit(self, run: RunManager, new: CompiledCrew | None, *, in_eval: bool = False) -> None:
        if run.options.deps is not None:
            raise CrewError("`deps` cannot reach a worker; give them to moot.cluster.Worker")
        store, _ = await self.connect(run.store)
        if (name := new.stored if new else "") in self._admitted:
            return
        # An eval makes crews of its own, such as its baselines, which no worker names.
        offers = [(), *(offers_of(json.loads(new.stored)) if new and not in_eval else ())]
        if not (problem := await self._missing_worker(store, offers)):
            self._admitted |= {"", name}
            run.watcher.warnings.pop(NO_WORKER, None)
            return
        if new:
            raise CrewError(problem)
        run.watcher.warnings[NO_WORKER] = f"the run is queued, but {problem}"
        log.warning("run %s is queued, but %s", run.id, problem)

    async def why_queued(self, store: Store, run: StoredRun) -> str | None:
        crew = "" if run.eval else run.crew  # any worker plays an eval's crews
        if hasattr(store, "advertise") and time.monotonic() > self._checked_at.get(crew, 0) + RECHECK_SECONDS:
            self._checked_at[crew] = time.monotonic()  # so that the runs of a batch share one check
            shared: PostgresStore = store  # type: ignore[assignment]
            shared.queue = self.settings.queue
            if not (problem := await self._missing_worker(shared, [(), (crew,)] if crew else [()])):
                self._problems.pop(crew, None)
            elif self._problems.get(crew) != problem:
                self._problems[crew] = problem
                notify(f"waiting, since {problem}")
        return self._problems.get(crew)

    async def _missing_worker(self, store: PostgresStore, offers: list[tuple[str, ...]]) -> str | None:
        """Say which of these no live worker offers, if any."""
        for _ in range(CHECKS):
            if all(offered := await store.offered(offers)):
                return None
            await asyncio.sleep(PAUSE_SECONDS)
        return self._explain(offers[offered.index(False)], store)

    async def dispatch(self, run: RunManager) -> None:
        store, client = await self.connect(run.store)
        from temporalio.service import RPCError

        from moot.cluster.workflow import start

        key = (await run.stored()).key
        try:
            await start(client, self.settings.task_queue, store.database.id, key, run.id, signal=True)
        except RPCError as error:  # the run is in the store, where a worker's sweep will find it
            log.warning("run %s will start late, since Temporal did not answer: %s", run.id, error)

    def _explain(self, offer: tuple[str, ...], store: PostgresStore) -> str:
        nobody = f"no worker on the task queue '{self.settings.task_queue}'"
        match offer:
            case (crew, tool):
                return f"{nobody} has the tool '{tool}' in its crew '{crew}'; give the workers this crew file"
            case (crew,):
                return f"{nobody} serves the crew '{crew}'; add it to `moot worker`, or choose another --task-queue"
        return (
            f"{nobody} uses {store.database.shown}; start one with: moot worker CREW --temporal {self.settings.address}"
        )
