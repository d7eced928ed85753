"""The routes that list, read and delete threads."""

from __future__ import annotations

from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query
from pydantic import BaseModel, Field

from moot.core.result import Result, run_task
from moot.runtime import threads
from moot.runtime.memories import Erased
from moot.server.bodies import LARGEST, Status
from moot.server.gate import Calling, Served
from moot.server.privacy import message_for, result_for
from moot.server.refusals import Problem
from moot.store import StoredRun, StoredThread

Limit = Annotated[int, Query(ge=1, le=500)]
Before = Annotated[int | None, Query(ge=0, le=LARGEST)]

router = APIRouter(responses={status: {"model": Problem} for status in (400, 401, 403, 404, 409, 503)})


class ListedThread(BaseModel):
    """A thread, as lists show it."""

    name: str
    scope: str
    crew: str
    runs: int
    title: str = Field(description="The start of its first message.")
    status: str = Field(description="That of its latest run.")
    updated: float = Field(description="When its latest run began.")


class ThreadPage(BaseModel):
    """Some of the threads that match."""

    threads: list[ListedThread]
    next: int | None = Field(description="The `before` of the next page.")


class Thread(ListedThread):
    """A thread, with its latest exchanges, oldest first."""

    exchanges: list[threads.StoredExchange]
    next: int | None = Field(description="The `before` of the exchanges that came earlier.")


async def _stored(
    service: Served,
    caller: Calling,
    name: str,
    scope: Annotated[str | None, Query(description="Needed only if several scopes use this name.")] = None,
    crew: Annotated[str | None, Query(description="Needed only if several crews use this name.")] = None,
) -> StoredThread:
    if not (thread := await threads.find_thread(service.store, name, service.scope_for(caller, scope), crew)):
        raise HTTPException(404, f"there is no thread '{name[:200]}'")
    return thread


Stored = Annotated[StoredThread, Depends(_stored)]


@router.get("/threads")
async def list_threads(
    service: Served,
    caller: Calling,
    limit: Limit = 50,
    before: Before = None,
    status: Status | None = None,
    crew: str | None = None,
    scope: str | None = None,
) -> ThreadPage:
    """The one that was last written to comes first."""
    scope = service.scope_for(caller, scope)
    found = await service.store.threads(scope=scope, crew=crew, status=status, before=before, limit=limit + 1)
    listed = [ListedThread(**vars(thread)) for thread in found[:limit]]
    return ThreadPage(threads=listed, next=found[limit - 1].key if len(found) > limit else None)


@router.get("/threads/{name:path}")
async def get_thread(
    service: Served, caller: Calling, stored: Stored, limit: Limit = 50, before: Before = None
) -> Thread:
    """What was asked and answered in a thread."""

    async def result_of(run: StoredRun) -> Result:
        return result_for(caller, await service.handle(run).result(wait=False))

    runs = await threads.latest_runs(service.store, stored, limit + 1, before)
    exchanges = await threads.exchanges_of(runs[-limit:], result_of)
    return Thread(**vars(stored), exchanges=exchanges, next=runs[1].key if len(runs) > limit else None)


@router.get("/viewer/thread", tags=["viewer (may change)"])
async def get_conversation(service: Served, caller: Calling, stored: Stored, limit: Limit = 50) -> dict[str, Any]:
    """A thread, with the inputs of its latest run if the caller may see them. Its name, such as `..`, is no path."""
    thread, inputs = await get_thread(service, caller, stored, limit), {}
    for exchange in thread.exchanges[-1:]:
        messages = await service.store.messages(await service.find(caller, exchange.run, stored.scope), brief=True)
        if task := message_for(caller, run_task(messages)):
            inputs = task.body.inputs
    return vars(thread) | {"inputs": inputs}


@router.delete("/threads/{name:path}")
async def delete_thread(service: Served, caller: Calling, stored: Stored) -> Erased:
    """Stop a thread's live runs, and remove its runs and their episodes for good."""
    if caller.usd is not None:
        raise HTTPException(403, "this token's spend is counted from its runs, so deleting them takes another token")
    for run in await service.store.runs(scope=stored.scope, crew=stored.crew, thread=stored.name, status="queued"):
        service.queue.withdraw(service.handle(run).manager)
    return await threads.delete_thread(service.store, stored)
