"""Takes up the runs that a server accepted and nobody is working on: after a restart, or an outage of the store."""

from __future__ import annotations

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Protocol

from fastapi import HTTPException

from moot.core.errors import CrewError, MootError, RunError
from moot.core.result import LIVE
from moot.runtime.crew import Crew
from moot.runtime.handle import Handle
from moot.runtime.manager import has_decision
from moot.server.queue import Queue
from moot.store import Store, StoredRun
from moot.store.damage import passing_over_damage, whole_run

SWEEP_SECONDS, LONGEST_SWEEP_SECONDS = 2, 20
REST_RATIO = 50  # in a large store, it rests so many times as long as a sweep takes
MOST_TRIES = 3  # for a run that is stranded again and again, though the store is well

State = tuple[int, str, int]  # a run's key, its status, and how many decisions it has

log = logging.getLogger("moot")


class Server(Protocol):
    """What recovery needs of the service."""

    crews: dict[str, Crew]
    queue: Queue

    @property
    def store(self) -> Store:
        """Where its runs are."""

    def handle(self, run: StoredRun) -> Handle:
        """A run, with the served crew of its name."""

    async def needs_own_crew(self, run: StoredRun) -> bool:
        """Whether no served crew is the run's."""


class Recovery:
    """Finds runs that nobody is working on, and queues them again.

    It uses only served crews. A stored one names code, which is never loaded unless the operator asks.
    """

    def __init__(self, server: Server) -> None:
        self._server = server
        self.has_started = False  # whether it has been through what the last server left
        self._suspects: set[State] = set()  # as the last sweep found them
        self._skipped: set[State] = set()  # not this server's to take up
        self._tries: Counter[int] = Counter()

    async def watch(self) -> None:
        """Take up all that the last server left, and then each run that is stranded, by this server or another."""
        self._server.queue.moving.clear()  # or the first runs would slow the finding of the rest, and so the start
        try:
            for state, run in (await self._stranded()).items():
                await self._recover(state, run, at_start=True)
        except MootError as error:
            log.warning("unfinished runs will be taken up later: %s", error)
        finally:
            self._server.queue.moving.set()
            self.has_started = True
        pause: float = SWEEP_SECONDS
        while not self._server.queue.closed:
            await asyncio.sleep(min(max(pause, SWEEP_SECONDS), LONGEST_SWEEP_SECONDS))
            store, pause = self._server.store, 0
            if store.trouble:
                self._tries.clear()
            with suppress(MootError):  # the next sweep tries again
                await store.runs(limit=0)  # which waits out an outage, and so learns that it is over
                if store.trouble:
                    continue
                began = time.monotonic()
                found = await self._stranded()
                pause = REST_RATIO * (time.monotonic() - began)
                await self._sweep(found)

    async def will_not_resume(self, run: StoredRun) -> bool:
        """Whether a run is due to go on, and will not unless a person continues it."""
        store = self._server.store
        if run.status == "waiting":
            if not await has_decision(store, run):
                return False
            return await self._state(run) in self._skipped or not await self._has_crew(run)
        return run.status == "queued" and await self._state(run) in self._skipped

    async def _sweep(self, found: Mapping[State, StoredRun]) -> None:
        """A run must be found twice, since its owner may be reconnecting, or about to go on with it."""
        suspects, self._suspects = self._suspects, set(found)
        self._skipped &= self._suspects
        for state, run in found.items():
            is_due = state in suspects and state not in self._skipped and not self._server.queue.closed
            if is_due and (run.status != "queued" or self._server.queue.wants(run)):
                await self._recover(state, run, at_start=False)

    async def _stranded(self) -> dict[State, StoredRun]:
        store, found = self._server.store, {}
        for status in self._server.queue.recovers:
            if status == "waiting":
                runs = await store.runs(eval="", status=status, decided=True)
            else:
                runs = await store.runs(eval="", status=status, queue="" if status == "queued" else None)
            for run in reversed(runs):
                with passing_over_damage(run):
                    found[await self._state(run)] = run
        return found

    async def _state(self, run: StoredRun) -> State:
        decisions = await self._server.store.decisions(run.key) if run.status == "waiting" else {}
        return run.key, run.status, len(decisions)

    async def _recover(self, state: State, run: StoredRun, *, at_start: bool) -> None:
        """Set a run going, or note that it is to be left. If the store fails, neither is done."""
        try:
            with passing_over_damage(run):
                if await self._belongs_to_a_server(run, at_start=at_start):
                    await self._resume(run)
                    return
        except (CrewError, RunError, HTTPException) as error:
            log.warning("run %s stays %s: %s", run.id, run.status, error)
        self._skipped.add(state)

    async def _belongs_to_a_server(self, run: StoredRun, *, at_start: bool) -> bool:
        """A server takes on any run that has been queued. One that a person interrupted elsewhere is theirs."""
        store = self._server.store
        if run.status == "queued":
            return True
        if run.status == "waiting" and not await has_decision(store, run):
            return False
        statuses = [each.body.status for each in await whole_run(store, run, brief=True) if each.kind == "status"]
        if run.status == "interrupted" and not at_start:  # it may have been resumed elsewhere, and stopped with Ctrl-C
            statuses = [status for status in statuses if status in LIVE][-2:]
        return "queued" in statuses

    async def _resume(self, run: StoredRun) -> None:
        if not await self._has_crew(run):
            raise CrewError(f"its crew '{run.crew}' is not served; `moot resume` continues it")
        if self._tries[run.key] >= MOST_TRIES:
            raise CrewError(f"it has been taken up {MOST_TRIES} times; `moot resume` continues it")
        manager = self._server.handle(run).manager
        if run.status == "queued":
            await self._server.queue.dispatch(manager)
        elif await manager.resume([run.status]) and run.status == "interrupted":
            self._tries[run.key] += 1

    async def _has_crew(self, run: StoredRun) -> bool:
        return run.crew in self._server.crews and not await self._server.needs_own_crew(run)
