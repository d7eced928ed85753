"""Hands runs to the workers."""

from __future__ import annotations

import asyncio
import json
import logging
from typing import TYPE_CHECKING

from moot.cluster.matching import offers_of
from moot.cluster.settings import Temporal
from moot.errors import CrewError
from moot.handle import Handle
from moot.journal import Store
from moot.launching import NO_WORKER
from moot.spec.casting import Cast

if TYPE_CHECKING:
    from temporalio.client import Client

    from moot.journal.postgres import PostgresStore

LOOKS, PAUSE_SECONDS = 4, 0.25  # a worker that has lost its connection is back within that

log = logging.getLogger("moot")


class TemporalExecutor:
    """The set-up is checked once. After that, runs wait in the store through any outage or deployment."""

    remote = True

    def __init__(self, temporal: str | Temporal | None) -> None:
        given = {"address": temporal} if isinstance(temporal, str) else {}
        self.settings = temporal if isinstance(temporal, Temporal) else Temporal(**given)
        self._client: Client | None = None
        self._served: set[str] = set()

    async def reach(self, store: Store) -> tuple[PostgresStore, Client]:
        if not hasattr(store, "advertise"):
            raise CrewError(
                "workers cannot share a SQLite store; give them and this a postgresql:// URL as --store or MOOT_STORE"
            )
        shared: PostgresStore = store  # type: ignore[assignment]
        self._client = self._client or await self.settings.connect()
        shared.queue = self.settings.queue
        return shared, self._client

    async def admit(self, handle: Handle, new: Cast | None, *, in_eval: bool = False) -> None:
        if handle._host.deps is not None:
            raise CrewError("`deps` cannot reach a worker; give them to moot.cluster.Worker")
        store, _ = await self.reach(handle._store)
        if (name := new.definition if new else "") in self._served:
            return
        # An eval makes crews of its own, such as its baselines, which no worker names.
        offers = [(), *(offers_of(json.loads(new.definition)) if new and not in_eval else ())]
        for _ in range(LOOKS):
            if all(offered := await store.offered(offers)):
                self._served |= {"", name}
                handle._complaints.pop(NO_WORKER, None)
                return
            await asyncio.sleep(PAUSE_SECONDS)
        lack = self._lack(offers[offered.index(False)], store)
        if new:
            raise CrewError(lack)
        handle._complaints[NO_WORKER] = f"the run is queued, but {lack}"
        log.warning("run %s is queued, but %s", handle.id, lack)

    async def dispatch(self, handle: Handle) -> None:
        store, client = await self.reach(handle._store)
        from temporalio.service import RPCError

        from moot.cluster.workflow import start

        key = (await handle._stored()).key
        try:
            await start(client, self.settings.task_queue, store.database.id, key, handle.id, signal=True)
        except RPCError as error:  # the run is in the store, where a worker's sweep will find it
            log.warning("run %s will start late, since Temporal did not answer: %s", handle.id, error)

    def _lack(self, offer: tuple[str, ...], store: PostgresStore) -> str:
        nobody = f"no worker on the task queue '{self.settings.task_queue}'"
        match offer:
            case (crew, tool):
                return f"{nobody} has the tool '{tool}' in its crew '{crew}'; give the workers this crew file"
            case (crew,):
                return f"{nobody} serves the crew '{crew}'; add it to `moot worker`, or choose another --task-queue"
        return (
            f"{nobody} uses {store.database.shown}; start one with: moot worker CREW --temporal {self.settings.address}"
        )
