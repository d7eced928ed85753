"""The routes that start, read and steer runs."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, HTTPException, Query
from sse_starlette import EventSourceResponse

from moot.errors import CrewError, Fault, MootError, unknown
from moot.handle import Handle
from moot.journal import StoredRun
from moot.messages import Decision, Message
from moot.models.model import Model
from moot.result import Result, total_usage
from moot.server.bodies import Fork, Listed, Page, Resume, ServedCrew, Settle, Start, Status, Waiting
from moot.server.gate import Calling, Served, operator_only
from moot.server.privacy import message_for, result_for
from moot.server.refusals import Problem, field
from moot.server.service import Service
from moot.server.tokens import Caller
from moot.spec.casting import cast_of
from moot.spec.inputs import inputs_schema
from moot.spec.protocol import name_of

EVENTS_IN_A_WRITE = 500
LARGEST = 2**62
NOT_SERVED = "the decision is recorded, but this server does not serve the crew; continue the run with `moot resume`"

router = APIRouter(responses={status: {"model": Problem} for status in (400, 401, 403, 404, 409, 413, 429, 503)})


async def _stored(
    service: Served,
    caller: Calling,
    run: str,
    scope: Annotated[str | None, Query(description="Needed only if several scopes use this id.")] = None,
) -> StoredRun:
    return await service.find(caller, run, scope)


Stored = Annotated[StoredRun, Depends(_stored)]


@router.get("/crews")
async def list_crews(service: Served, caller: Calling) -> list[ServedCrew]:
    return [
        ServedCrew(
            name=name,
            description=crew.description,
            protocol=name_of(crew.protocol),
            inputs=inputs_schema(crew.inputs),
            needs_scope=bool(cast_of(crew).scoped_tool),
            models=list(_models(service, name)) if caller.scope is None else [],
        )
        for name, crew in service.crews.items()
    ]


@router.post("/runs", status_code=202)
async def start_run(service: Served, caller: Calling, body: Start) -> Result:
    """The run is stored before this answers, and goes on after a restart."""
    crew = service.crew(body.crew)
    handle = await service.start(
        caller, crew, body.task, inputs=body.inputs, scope=body.scope, id=body.id, thread=body.thread
    )
    return await _so_far(caller, handle)


@router.get("/runs")
async def list_runs(
    service: Served,
    caller: Calling,
    limit: Annotated[int, Query(ge=1, le=500)] = 50,
    before: Annotated[int | None, Query(ge=0, le=LARGEST)] = None,
    search: Annotated[str | None, Query(description="Part of an id, a crew's name or a title.")] = None,
    status: Status | None = None,
    crew: str | None = None,
    scope: str | None = None,
) -> Page:
    """Newest first."""
    scope = service.scope_for(caller, scope)
    found = await service.store.runs(
        scope=scope, crew=crew, status=status, search=search, eval="", before=before, limit=limit + 1
    )
    runs = [await listed(service, run) for run in found[:limit]]
    return Page(runs=runs, next=found[limit - 1].key if found[limit:] else None)


@router.get("/runs/{run}")
async def get_run(service: Served, caller: Calling, stored: Stored) -> Result:
    return await _so_far(caller, service.handle(stored))


@router.get(
    "/runs/{run}/messages", response_class=EventSourceResponse, responses={200: {"content": {"text/event-stream": {}}}}
)
async def stream_messages(
    service: Served,
    caller: Calling,
    stored: Stored,
    after: Annotated[int, Query(ge=0, le=LARGEST)] = 0,
    deltas: bool = False,
    brief: Annotated[bool, Query(description="Let it empty `sees` and `prompt`, which can be long.")] = False,
    last_event_id: Annotated[int | None, Header(ge=0, le=LARGEST)] = None,
) -> EventSourceResponse:
    """Server-sent events until the run stops. An event's name is its message's `kind`, and its id the `seq`."""
    brief, after = brief or caller.scope is not None, last_event_id or after

    async def events() -> AsyncIterator[bytes]:
        with suppress(MootError):  # the run was erased or its store failed, which the next request will say
            past = await service.store.messages(stored, after, brief=brief)
            for start in range(0, len(past), EVENTS_IN_A_WRITE):
                yield b"".join(_event(caller, message) for message in past[start : start + EVENTS_IN_A_WRITE])
            seen, past = past[-1].seq if past else after, []
            live = service.handle(stored, brief=brief).stream(seen, deltas=deltas and caller.scope is None)
            async with aclosing(live):
                async for message in live:
                    if event := _event(caller, message):
                        yield event

    return EventSourceResponse(events(), sep="\n")


@router.get("/approvals")
async def list_approvals(service: Served, caller: Calling) -> list[Waiting]:
    """The runs that wait for a person, oldest first."""
    found = []
    for run in reversed(await service.store.runs(scope=caller.scope, status="waiting", eval="")):
        if pending := (await _so_far(caller, service.handle(run))).pending:
            found.append(Waiting(**vars(await listed(service, run)), pending=pending))
    return found


@router.post("/runs/{run}/approvals/{id}")
async def settle(service: Served, caller: Calling, stored: Stored, id: str, body: Settle) -> Result:
    """Approve, deny or answer what the run waits for, and continue it."""
    if not caller.approves:
        raise HTTPException(403, "this token may not approve; that takes one made with `moot token --approve`")
    if body.approve is None and body.answer is None:
        raise CrewError([Fault(("approve",), "give true or false, or an `answer`")])
    handle, approves = service.handle(stored), body.approve is not False
    decision = Decision(approve=approves, reason=body.reason, answer=body.answer if approves else None)
    requests = {m.id: m.body for m in await service.store.messages(stored, brief=True) if m.kind == "approval"}
    if id not in requests:
        raise HTTPException(404, f"run {stored.id} has no request '{id[:200]}'")
    if problem := requests[id].refuses(decision):
        raise CrewError([Fault(("answer",), id + problem)])
    if stored.crew in service.crews:
        return result_for(caller, await handle._settle(id, decision, wait=False))
    await handle._decide(id, decision)
    result = await _so_far(caller, handle)
    return result.model_copy(update={"warnings": [*result.warnings, NOT_SERVED]})


@router.post("/runs/{run}/cancel")
async def cancel_run(service: Served, caller: Calling, stored: Stored) -> Result:
    return result_for(caller, await service.cancel(service.handle(stored)))


@router.post("/runs/{run}/resume", status_code=202)
async def resume_run(service: Served, caller: Calling, stored: Stored, body: Resume | None = None) -> Result:
    """Continue anything but a run that is done. Only the full token may change its budget."""
    if budget := body and body.budget:
        await operator_only(caller)
    with service.queue.place(), field("budget"):
        return result_for(caller, await service.served_handle(stored).resume(budget=budget or None, wait=False))


@router.post("/runs/{run}/fork", status_code=202, dependencies=[Depends(operator_only)])
async def fork_run(service: Served, stored: Stored, body: Fork) -> Result:
    """Begin a new run that shares this one's past."""
    source, models = service.served_handle(stored), _models(service, *service.crews)
    if body.model is not None and body.model not in models:
        raise CrewError([Fault(("model",), unknown("model", body.model, models))])
    with field("budget"):
        cast_of(service.crews[stored.crew]).budgets(body.budget)
    with service.queue.place(), field("crew" if body.edit is None else "edit"):
        model = models.get(body.model or "")
        fork = await source.fork(body.at, edit=body.edit, model=model, run_id=body.id, budget=body.budget)
    return await fork.result(wait=False)


async def listed(service: Service, run: StoredRun) -> Listed:
    usage = run.usage or total_usage(await service.store.messages(run, brief=True))
    facts: dict[str, Any] = vars(run) | {"run": run.id, "usage": usage}
    return Listed(**facts)


def _event(caller: Caller, message: Message[Any]) -> bytes:
    if not (shown := message_for(caller, message)):
        return b""
    id = f"id: {shown.seq}\n" if shown.seq else ""
    return f"{id}event: {shown.kind}\ndata: {shown.model_dump_json(by_alias=True)}\n\n".encode()


async def _so_far(caller: Caller, handle: Handle) -> Result:
    return result_for(caller, await handle.result(wait=False))


def _models(service: Service, *crews: str) -> dict[str, Model]:
    found: dict[str, Model] = {}
    for name in crews:
        with suppress(CrewError):  # it names no model, and nor does the environment
            found |= {
                each.name: each for model in cast_of(service.crews[name]).ready().models for each in model.chain()
            }
    return found
