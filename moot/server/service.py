"""The served crews and their runs, as every route and protocol reaches them."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from fastapi import HTTPException

from moot.crew import Crew, Origin, RunOptions, by_name
from moot.errors import CrewError, Fault, MootError, unknown
from moot.handle import Handle, Host
from moot.journal import Store, StoredRun
from moot.launching import decided, go_on
from moot.messages import Attachment
from moot.result import Result
from moot.runtime import Runtime
from moot.server.queue import Queue
from moot.server.refusals import field
from moot.server.tokens import Caller
from moot.spec.casting import cast_of
from moot.spec.inputs import accept_inputs, missing_inputs
from moot.watching import LIVE

VIA = "serve"

log = logging.getLogger("moot")


class Service:
    def __init__(self, crews: Iterable[Crew | str | Path], runtime: Runtime, deps: Any, queue: Queue) -> None:
        self.crews, self.queue, self._deps, self._runtime = by_name(crews), queue, deps, runtime
        queue.workers, runtime._executor = runtime._executor, queue
        self._opening = asyncio.Lock()
        self._opened = False

    @property
    def store(self) -> Store:
        return self._runtime._store(None)

    async def open(self) -> None:
        """Take up again the runs that a server accepted and did not finish."""
        if self._opened:
            return
        async with self._opening:
            if not self._opened:
                self.queue.moving.clear()  # or the first runs would slow the finding of the rest, and so the start
                # Workers find their own queued runs, and an interrupted one was never theirs.
                for status in ["waiting"] if self.queue.remote else ["interrupted", "waiting", "queued"]:
                    for run in reversed(await self.store.runs(eval="", status=status)):
                        await self._recover(run)
                self.queue.moving.set()
                self._opened = True

    async def close(self) -> None:
        await self.queue.close()
        await self._runtime.aclose()

    def crew(self, name: str) -> Crew:
        if name not in self.crews:
            raise CrewError([Fault(("crew",), unknown("crew", name, self.crews))])
        return self.crews[name]

    async def start(
        self,
        caller: Caller,
        crew: Crew,
        task: str,
        *,
        inputs: Mapping[str, Any],
        scope: str | None = None,
        id: str | None = None,
        thread: str | None = None,
        attachments: Sequence[Attachment] = (),
    ) -> Handle:
        scope = self.scope_for(caller, scope) or ""
        options = RunOptions(inputs=inputs, attachments=attachments, scope=scope, run_id=id, thread=thread)
        options |= RunOptions(runtime=self._runtime, deps=self._deps)
        try:
            repeated = id and await self.store.runs(id=id, scope=scope)
            with nullcontext() if repeated else self.queue.place(), field("crew"):
                return await crew._start(task, Origin(via=VIA), options)
        except (MootError, HTTPException):
            _blame_a_field(crew, task, inputs, scope)
            raise

    def scope_for(self, caller: Caller, asked: str | None) -> str | None:
        if caller.scope is not None and asked not in (None, caller.scope):
            raise HTTPException(403, "this token is for another scope")
        return asked if caller.scope is None else caller.scope

    async def find(self, caller: Caller, id: str, scope: str | None) -> StoredRun:
        evals = None if caller.scope is None else ""
        found = await self.store.runs(id=id, scope=self.scope_for(caller, scope), eval=evals, limit=2)
        if not found:
            raise HTTPException(404, f"there is no run '{id[:200]}'")
        if found[1:] and not (found := await self.store.runs(id=id, scope="")):
            raise HTTPException(409, f"several scopes have a run '{id}'; name one as ?scope=")
        return found[0]

    def handle(self, run: StoredRun, *, brief: bool = True) -> Handle:
        """A run goes on with the served crew of its name. No stored definition is ever loaded."""
        host = Host(deps=self._deps, brief=brief)
        return Handle(self._runtime, self.store, run.id, run.scope, self.crews.get(run.crew), host)

    def served_handle(self, run: StoredRun) -> Handle:
        if run.crew not in self.crews:
            raise HTTPException(409, f"the crew '{run.crew}' is not served here; serve it, or use the command line")
        return self.handle(run)

    async def cancel(self, handle: Handle) -> Result:
        self.queue.withdraw(handle)
        return await handle.cancel()

    def abandon(self, handle: Handle) -> None:
        """Its caller has gone, so it should cost no more. One that already waits for a person is left to them."""

        async def stop() -> None:
            if (await handle._stored()).status in LIVE:
                await self.cancel(handle)

        if not self.queue.closed:
            self._runtime._keep(stop())

    async def _recover(self, run: StoredRun) -> None:
        if run.status == "waiting" and not await decided(self.store, run):
            return
        if run.status != "queued" and not await self._was_accepted(run):
            return
        try:
            if run.crew not in self.crews:
                raise CrewError(f"its crew '{run.crew}' is not served")
            if run.status == "queued":
                await self.queue.dispatch(self.handle(run))
            else:
                await go_on(self.handle(run), [run.status])
        except CrewError as error:
            log.warning("run %s stays %s: %s", run.id, run.status, error)

    async def _was_accepted(self, run: StoredRun) -> bool:
        """A server takes on any run that has been queued. One that a person interrupted elsewhere is theirs."""
        return any(m.kind == "status" and m.body.status == "queued" for m in await self.store.messages(run, brief=True))


def _blame_a_field(crew: Crew, task: str, inputs: Mapping[str, Any], scope: str) -> None:
    """Raise any fault of the request itself, with its field. It comes before other refusals, such as a full queue."""
    if missing := missing_inputs(crew.inputs, inputs):
        raise CrewError(Fault(("inputs", name), "this input is required") for name in missing)
    with field("inputs"):
        accept_inputs(crew.inputs, inputs)
    with field("task"):
        crew._task(task, inputs, Origin())
    with field("scope"):
        cast_of(crew).refuse_unfit(scope)
