"""The served crews and their runs, as every route and protocol reaches them."""

from __future__ import annotations

import asyncio
import shlex
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

from fastapi import HTTPException

from moot.compiler.compiled import compile_crew
from moot.core.errors import CrewError, Fault, MootError, RunError, StoreError, unknown
from moot.core.messages import Attachment
from moot.core.result import LIVE, Result
from moot.runtime.crew import Crew, RunOptions, by_name, start_run
from moot.runtime.handle import Handle
from moot.runtime.manager import LocalOptions, RunManager
from moot.runtime.runtime import Runtime
from moot.runtime.start import RunSource, checked_id, task_for
from moot.server.queue import Queue
from moot.server.quota import LimitedManager, Quotas
from moot.server.recovery import Recovery
from moot.server.refusals import field
from moot.server.tokens import Caller
from moot.spec.inputs import accept_inputs, missing_inputs
from moot.spec.loading import find_scenario
from moot.store import Store, StoredRun
from moot.store.damage import whole_run
from moot.store.trouble import UNREACHABLE, UNUSABLE

VIA = "serve"
PROBE_SECONDS, POLL_SECONDS = 5, 0.05


class Service:
    """What the routes share. `queue` is the runtime's executor.

    With `continues_stored`, the operator may continue a run that began elsewhere, with the crew that is stored in it.
    """

    def __init__(self, crews: Iterable[Crew | str | Path], runtime: Runtime, deps: Any, queue: Queue) -> None:
        self.crews, self.queue, self._deps, self._runtime = by_name(map(_crew_of, crews)), queue, deps, runtime
        self.continues_stored = False
        self._recovery, self._quotas = Recovery(self), Quotas()
        self._watching: asyncio.Task[None] | None = None
        self._probing: asyncio.Future[object] | None = None
        runtime.resources.replaces_lost_stores = False  # in an empty store, a repeated id would repeat its actions

    @property
    def store(self) -> Store:
        """The runtime's store."""
        return self._runtime.resources.store()

    async def open(self) -> None:
        """Take up again the runs that a server accepted and did not finish, now and from now on."""
        if self._recovery.has_started:
            return
        store = self.store
        if not self._watching:
            self._watching = self._runtime.resources.spawn(self._recovery.watch())
        while not (self._recovery.has_started or self._watching.done() or store.trouble):
            await asyncio.sleep(POLL_SECONDS)

    async def close(self) -> None:
        """Interrupt the runs at work, and release everything."""
        if self._watching:
            self._watching.cancel()
        await self.queue.close()
        await self._runtime.aclose()

    async def store_problem(self) -> str | None:
        """Why the store cannot be written, in words for anyone, or None if it can. Callers share one trial write."""
        try:
            store = self.store
            if not self._probing or self._probing.done():
                self._probing = asyncio.ensure_future(store.probe())
                # Its failure is read, or asyncio would log one that no caller waited for.
                self._probing.add_done_callback(lambda done: done.cancelled() or done.exception())
            probing = self._probing
            async with asyncio.timeout(PROBE_SECONDS):
                while not (await asyncio.wait([probing], timeout=POLL_SECONDS))[0]:
                    if store.trouble:
                        return store.trouble
        except TimeoutError:
            return UNREACHABLE
        except StoreError:
            return UNUSABLE
        return (store.trouble or UNUSABLE) if probing.exception() else None

    def crew(self, name: str) -> Crew:
        """A served crew, by name."""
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
        history: Sequence[Mapping[str, Any]] | None = None,
        attachments: Sequence[Attachment] = (),
        output: Any = None,
        follows: tuple[str, ...] = (),
    ) -> Handle:
        """Store a run for a caller, and queue it. Raises a 429 if the queue, or the caller's token, allows no more."""
        scope = self.scope_for(caller, scope) or ""
        options = RunOptions(inputs=inputs, attachments=attachments, scope=scope, run_id=id, thread=thread)
        options |= RunOptions(history=history, runtime=self._runtime, deps=self._deps)
        try:
            repeated = id and await self.store.runs(id=id, scope=scope)
            options["run_id"] = checked_id(id) if caller.is_limited else id  # its place is held by name
            async with self._quotas.admit(self.store, caller, crew, options["run_id"] or "", is_start=True) as share:
                with nullcontext() if repeated else self.queue.place(), field("crew"):
                    source = RunSource(via=VIA, follows=follows)
                    return Handle(await start_run(crew, task, source, options | {"budget": share}, output))
        except (MootError, HTTPException):
            _blame_a_field(crew, task, inputs, scope)
            raise

    def scope_for(self, caller: Caller, asked: str | None) -> str | None:
        """The scope that a caller works in: its token's, if that has one."""
        if caller.scope is not None and asked not in (None, caller.scope):
            raise HTTPException(403, "this token is for another scope")
        return asked if caller.scope is None else caller.scope

    async def find(self, caller: Caller, id: str, scope: str | None) -> StoredRun:
        """A run that this caller may see."""
        evals = None if caller.scope is None else ""
        found = await self.store.runs(id=id, scope=self.scope_for(caller, scope), eval=evals, limit=2)
        if not found:
            raise HTTPException(404, f"there is no run '{id[:200]}'")
        if len(found) == 1:
            return found[0]
        if unscoped := await self.store.runs(id=id, scope=""):
            return unscoped[0]
        raise HTTPException(409, f"several scopes have a run '{id}'; name one as ?scope=")

    def handle(self, run: StoredRun, *, brief: bool = True, own_crew: bool = False) -> Handle:
        """A run goes on with the served crew of its name, or with its `own_crew`, whose code is then loaded."""
        crew, options = None if own_crew else self.crews.get(run.crew), LocalOptions(deps=self._deps, brief=brief)
        return Handle(RunManager(self._runtime.resources, self.queue, self.store, run.id, run.scope, crew, options))

    async def needs_own_crew(self, run: StoredRun) -> bool:
        """Whether a run is to go on with its stored crew. One of the same name that is served may be another."""
        if not self.continues_stored:
            return False
        messages = await whole_run(self.store, run, brief=True)
        return run.crew not in self.crews or not any(m.kind == "task" and m.body.via == VIA for m in messages)

    async def handle_to_continue(self, caller: Caller, run: StoredRun) -> Handle | None:
        """As `handle`, if this caller may have the run go on here. It resumes and settles within the token's limits."""
        if await self.needs_own_crew(run):
            return self.handle(run, own_crew=True) if caller.scope is None else None
        if run.crew not in self.crews:
            return None
        crew, options = self.crews[run.crew], LocalOptions(deps=self._deps, brief=True)
        resources, quotas = self._runtime.resources, self._quotas
        return Handle(
            LimitedManager(resources, self.queue, self.store, run.id, run.scope, crew, options, quotas, caller)
        )

    async def served_handle(self, caller: Caller, run: StoredRun) -> Handle:
        """As `handle_to_continue`, but a refusal if it may not."""
        if not (handle := await self.handle_to_continue(caller, run)):
            raise HTTPException(409, f"the crew '{run.crew}' is not served here; serve it, or use the command line")
        return handle

    async def command_for(self, run: StoredRun) -> str | None:
        """The command that continues a run which is due to go on, if this server will not do so by itself."""
        return resume_command(run) if await self._recovery.will_not_resume(run) else None

    async def cancel(self, handle: Handle) -> Result:
        """Stop a run, queued or at work."""
        self.queue.withdraw(handle.manager)
        return await handle.cancel()

    def abandon(self, handle: Handle) -> None:
        """Cancel a run whose caller has gone. One that already waits for a person is left to them."""

        async def stop() -> None:
            with suppress(RunError):  # it has been deleted
                if (await handle.manager.stored()).status in LIVE:
                    await self.cancel(handle)

        if not self.queue.closed:
            self._runtime.resources.spawn(stop())


def resume_command(run: StoredRun) -> str:
    """What continues a run from the command line."""
    return shlex.join(["moot", "resume", run.id, *(["--scope", run.scope] if run.scope else [])])


def _crew_of(given: Crew | str | Path) -> Crew | str | Path:
    """A scenario stands for its crew."""
    if isinstance(given, Crew) or not find_scenario(given):
        return given
    from moot.evals import Scenario

    return Scenario.load(given).crew


def _blame_a_field(crew: Crew, task: str, inputs: Mapping[str, Any], scope: str) -> None:
    """Raise any fault of the request itself, with its field. It comes before other refusals, such as a full queue."""
    if missing := missing_inputs(crew.inputs, inputs):
        raise CrewError(Fault(("inputs", name), "this input is required") for name in missing)
    with field("inputs"):
        accept_inputs(crew.inputs, inputs)
    with field("task"):
        task_for(crew, task, inputs, RunSource())
    with field("scope"):
        compile_crew(crew).check_safety(scope)
