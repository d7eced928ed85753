"""The routes that start, read and steer runs."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, HTTPException, Query
from pydantic_core import to_json
from sse_starlette import EventSourceResponse

from moot.compiler.compiled import compile_crew
from moot.core.concurrency import call_off_loop
from moot.core.errors import CrewError, Fault, MootError, unknown
from moot.core.messages import Decision, Message, Usage
from moot.core.result import Result
from moot.engine.outline import name_of
from moot.models.model import Model
from moot.runtime.handle import Handle
from moot.runtime.stats import with_usage
from moot.runtime.steering import steer
from moot.runtime.text import Withdrawn
from moot.server.bodies import (
    LARGEST,
    Fork,
    Listed,
    Page,
    Resume,
    ServedCrew,
    Settle,
    Start,
    Status,
    Steer,
    Waiting,
)
from moot.server.client_messages import attachments_in
from moot.server.coalescing import coalesced
from moot.server.gate import Calling, Served, operator_only
from moot.server.privacy import message_for, result_for
from moot.server.refusals import REFUSALS, field
from moot.server.service import Service
from moot.server.tokens import Caller
from moot.spec.inputs import inputs_schema
from moot.store import StoredRun
from moot.store.damage import passing_over_damage

EVENTS_IN_A_WRITE = 500
NOT_SERVED = "the decision is recorded, but this server does not serve the crew; continue the run with `moot resume`"
LEFT = "this server will not go on with the run by itself; to continue it: {command}"

router = APIRouter(responses=REFUSALS)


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
    """The crews that are served here."""
    return [
        ServedCrew(
            name=name,
            description=crew.description,
            protocol=name_of(crew.protocol),
            inputs=inputs_schema(crew.inputs),
            needs_scope=bool(compile_crew(crew).scoped_tool),
            models=list(_models(service, name)) if caller.scope is None else [],
        )
        for name, crew in service.crews.items()
    ]


@router.post("/runs", status_code=202)
async def start_run(service: Served, caller: Calling, body: Start) -> Result:
    """The run is stored before this answers, and goes on after a restart."""
    crew = service.crew(body.crew)
    history = [said.model_dump() for said in body.history]
    files = await call_off_loop(attachments_in, body.attachments) if body.attachments else []
    handle = await service.start(
        caller,
        crew,
        body.task,
        inputs=body.inputs,
        scope=body.scope,
        id=body.id,
        thread=body.thread,
        history=history,
        attachments=files,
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
    """A run's result so far."""
    result = await _so_far(caller, service.handle(stored))
    return await with_command(service, caller, stored, result)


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
    past = await service.store.messages(stored, after, brief=brief)

    async def events() -> AsyncGenerator[bytes, None]:
        nonlocal past
        with suppress(MootError):  # the run was erased or its store failed, which the next request will say
            for start in range(0, len(past), EVENTS_IN_A_WRITE):
                yield b"".join(_event(caller, message) for message in past[start : start + EVENTS_IN_A_WRITE])
                await asyncio.sleep(0)  # a long run must not keep the server to itself
            seen, past = past[-1].seq if past else after, []
            live = service.handle(stored, brief=brief).stream(seen, deltas=deltas and caller.scope is None)
            async with aclosing(live):
                async for message in live:
                    if event := _event(caller, message):
                        yield event

    return EventSourceResponse(coalesced(events()), sep="\n")


@router.get(
    "/runs/{run}/text", response_class=EventSourceResponse, responses={200: {"content": {"text/event-stream": {}}}}
)
async def stream_text(
    service: Served,
    caller: Calling,
    stored: Stored,
    field: Annotated[str | None, Query(description="The output's field that holds the words.")] = None,
) -> EventSourceResponse:
    """The words for the user, from their start, as server-sent events whose data is JSON.

    `text` is a piece to append, `withdrawn` takes back all before it, and `result` or `error` comes last.
    """
    handle = service.handle(stored)

    async def events() -> AsyncGenerator[bytes, None]:
        try:
            async with aclosing(handle.stream_text(field=field)) as pieces:
                async for piece in pieces:
                    yield _named("withdrawn" if isinstance(piece, Withdrawn) else "text", str(piece))
            yield _named("result", await _so_far(caller, handle))
        except CrewError as error:
            yield _named("error", str(error))
        except MootError:  # the run was erased or its store failed, which the next request will say
            return

    return EventSourceResponse(coalesced(events()), sep="\n")


@router.get("/approvals")
async def list_approvals(service: Served, caller: Calling) -> list[Waiting]:
    """The runs that wait for a person, oldest first."""
    found = []
    for run in reversed(await service.store.runs(scope=caller.scope, status="waiting", eval="")):
        with passing_over_damage(run):
            pending = (await _so_far(caller, service.handle(run))).pending
            command = await service.command_for(run)
            if pending or command:
                found.append(Waiting(**vars(await listed(service, run)), pending=pending, command=command))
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
    if problem := requests[id].model_copy(update={"id": id}).refuses(decision):
        raise CrewError([Fault(("answer",), problem)])
    if going_on := await service.handle_to_continue(caller, stored):
        return result_for(caller, await going_on.manager.settle(id, decision, wait=False))
    await handle.manager.decide(id, decision)
    result = await _so_far(caller, handle)
    return result.model_copy(update={"warnings": [*result.warnings, NOT_SERVED]})


@router.post("/runs/{run}/steer", status_code=202)
async def steer_run(service: Served, caller: Calling, stored: Stored, body: Steer) -> Result:
    """Send a message that each agent is shown from its next model call on. A run that has stopped stays stopped."""
    handle = service.handle(stored)
    with field("text"):
        await steer(handle.manager, body.text, from_outside=True)
    return await _so_far(caller, handle)


@router.post("/runs/{run}/cancel")
async def cancel_run(service: Served, caller: Calling, stored: Stored) -> Result:
    """Stop a run until it is resumed."""
    return result_for(caller, await service.cancel(service.handle(stored)))


@router.post("/runs/{run}/resume", status_code=202)
async def resume_run(service: Served, caller: Calling, stored: Stored, body: Resume | None = None) -> Result:
    """Continue anything but a run that is done. Only the full token may change its budget."""
    if budget := body and body.budget:
        await operator_only(caller)
    handle = await service.served_handle(caller, stored)
    with service.queue.place(), field("budget"):
        return result_for(caller, await handle.resume(budget=budget or None, wait=False))


@router.post("/runs/{run}/fork", status_code=202, dependencies=[Depends(operator_only)])
async def fork_run(service: Served, caller: Calling, stored: Stored, body: Fork) -> Result:
    """Begin a new run that shares this one's past."""
    source, models = await service.served_handle(caller, stored), _models(service, *service.crews)
    if body.model is not None and body.model not in models:
        raise CrewError([Fault(("model",), unknown("model", body.model, models))])
    with field("budget"):
        compile_crew(await source.manager.definition()).budgets(body.budget)
    with service.queue.place(), field("crew" if body.edit is None else "edit"):
        model = models.get(body.model or "")
        fork = await source.fork(body.at, edit=body.edit, model=model, run_id=body.id, budget=body.budget)
    return await fork.result(wait=False)


async def listed(service: Service, run: StoredRun) -> Listed:
    """A stored run, as lists show it."""
    usage = (await with_usage(service.store, run)).usage or Usage()
    facts: dict[str, Any] = vars(run) | {"run": run.id, "usage": usage}
    return Listed(**facts)


async def with_command(service: Service, caller: Caller, run: StoredRun, result: Result) -> Result:
    """A result that tells the operator how to continue the run, if it would otherwise sit."""
    if caller.scope is None and result.status == run.status and (command := await service.command_for(run)):
        return result.model_copy(update={"warnings": [*result.warnings, LEFT.format(command=command)]})
    return result


def _event(caller: Caller, message: Message[Any]) -> bytes:
    if not (shown := message_for(caller, message)):
        return b""
    event = b"event: %b\ndata: %b\n\n" % (shown.kind.encode(), to_json(shown, inf_nan_mode="null"))
    return b"id: %d\n%b" % (shown.seq, event) if shown.seq else event


def _named(name: str, data: Any) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (name.encode(), to_json(data))


async def _so_far(caller: Caller, handle: Handle) -> Result:
    return result_for(caller, await handle.result(wait=False))


def _models(service: Service, *crews: str) -> dict[str, Model]:
    found: dict[str, Model] = {}
    for name in crews:
        with suppress(CrewError):  # it names no model, and nor does the environment
            found |= {
                each.name: each for model in compile_crew(service.crews[name]).ready().models for each in model.chain()
            }
    return found
