"""The routes behind the viewer's page of one run. These are not part of the public API."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from contextlib import aclosing, suppress
from functools import partial
from importlib import import_module
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query
from pydantic_core import to_json
from sse_starlette import EventSourceResponse

from moot.agents.prompts import render, whole_prompt
from moot.agents.threads import ExchangeCache, stored_history
from moot.core.concurrency import call_off_loop
from moot.core.digest import digest
from moot.core.errors import MootError
from moot.core.messages import Attachment, Message, ModelReply, as_text
from moot.core.result import Result, last_status, read_result
from moot.documents.document import sections_in
from moot.journal.bus import Bus
from moot.models.provider import ToolOutput, UserTurn
from moot.server.gate import Calling, Served, operator_only
from moot.server.privacy import message_for, result_for, task_for
from moot.server.runs import Stored, listed, with_command
from moot.server.service import Service, resume_command
from moot.server.tokens import Caller
from moot.store import StoredRun
from moot.store.damage import read_crew, whole_run
from moot.views.comparison import compare
from moot.views.diffs import changed_files, changes_of
from moot.views.patches import Patches
from moot.views.pipeline_graph import parameters_in
from moot.views.tree import Tree

OPERATOR = [Depends(operator_only)]
MESSAGES_IN_A_PATCH = 500

router = APIRouter(prefix="/runs/{run}")


@router.get("")
async def get_outline(service: Served, caller: Calling, stored: Stored) -> dict[str, Any]:
    """The run's entry in the list, its task, and how it can be continued. A new `version` means that there is news."""
    if caller.scope is None:
        read_crew(await service.store.definition(stored.key))  # the tree's stream could not say that it is damaged
    entry = await listed(service, stored)
    messages = await whole_run(service.store, stored, brief=True)
    task = next((task_for(caller, message.body) for message in messages if message.kind == "task"), None)
    waits = await service.handle(stored).result(wait=False) if stored.status == "waiting" else None
    return vars(entry) | {
        "task": task and task.model_dump(include={"text", "inputs", "simulated"}),
        "served": await service.handle_to_continue(caller, stored) is not None,
        "command": resume_command(stored) if caller.scope is None else None,
        "version": _version(stored.status, _visible(caller, messages), waits),
    }


@router.get("/tree", response_class=EventSourceResponse)
async def stream_tree(
    service: Served, caller: Calling, stored: Stored, after: Annotated[int, Query(ge=0)] = 0
) -> EventSourceResponse:
    """Server-sent patches to the run's tree, from the message `after` until the run stops. The last has its result."""

    async def events() -> AsyncIterator[bytes]:
        with suppress(MootError):  # the run was erased or its store failed, which the next request will say
            async with aclosing(_patches(service, caller, stored, after)) as patches:
                async for patch in patches:
                    if change := _last_change(patch["messages"]):
                        patch["workspace"] = change
                    yield b"data: %b\n\n" % to_json(patch, by_alias=True, inf_nan_mode="null")

    return EventSourceResponse(events(), sep="\n")


@router.get("/prompts/{id}", dependencies=OPERATOR)
async def get_prompt(service: Served, stored: Stored, id: str) -> list[dict[str, str]]:
    """The whole prompt of a model call, of which the journal keeps only what it added."""
    messages = await service.store.messages(stored)
    if not (call := next((each for each in messages if each.id == id and each.kind == "model_call"), None)):
        raise HTTPException(404, "there is no such model call")
    then = Bus(stored.id, service.store, messages[: call.seq])
    history = await stored_history(then, stored.scope, ExchangeCache())
    past = partial(history.turns, call.sender, has_tools=True)
    system, turns = render(whole_prompt(call, then.by_id), then.by_id, past=past)
    return [*([{"role": "system", "text": system}] if system else []), *map(_chat_message, turns)]


@router.get("/pages/{id}", dependencies=OPERATOR)
async def get_page(service: Served, stored: Stored, id: str, page: str) -> Attachment:
    """An attachment with only one of its pages, slides or sheets."""
    messages = await service.store.messages(stored, brief=True)
    if not (file := next((each.body for each in messages if each.id == id and each.kind == "attachment"), None)):
        raise HTTPException(404, "there is no such attachment")
    text = "".join(each.marked(each.text.strip("\n")) for each in sections_in(file.text) if str(each.page) == page)
    return Attachment(name=file.name, text=text, scans=tuple(each for each in file.scans if str(each.page) == page))


@router.get("/diff", dependencies=OPERATOR)
async def get_diff(service: Served, stored: Stored) -> dict[str, Any]:
    """What the run has changed in its workspaces, and the new files that are left out as ignored or secret."""
    changes = changes_of(service.handle(stored))
    files = await call_off_loop(changed_files, await changes.patch())
    return {"files": files, "left_out": await changes.left_out()}


@router.get("/beside")
async def get_comparison(
    service: Served, caller: Calling, stored: Stored, other: str, other_scope: str | None = None
) -> list[tuple[str, str]]:
    """The steps of this run and the `other`, each with how their replies compare."""
    runs = [stored, await service.find(caller, other, other_scope)]
    return list(compare(*[Tree(_visible(caller, await whole_run(service.store, run, brief=True))) for run in runs]))


async def _patches(
    service: Service, caller: Caller, stored: StoredRun, after: int
) -> AsyncGenerator[dict[str, Any], None]:
    """The tree is built only from what the caller may see, so that no patch can hold more."""
    crew = read_crew(await service.store.definition(stored.key)) if caller.scope is None else None
    parameters = parameters_in(service.crews[stored.crew]) if stored.crew in service.crews else None
    messages, handle = await service.store.messages(stored, brief=True), service.handle(stored)
    patches, past = Patches(_visible(caller, messages[:after]), crew, parameters), _visible(caller, messages[after:])
    # There is always a first patch, which clears the page's drafts. The statuses in the past are not the run's now.
    for start in range(0, len(past) or 1, MESSAGES_IN_A_PATCH):
        yield patches.patch(past[start : start + MESSAGES_IN_A_PATCH], stored.status)
    async with aclosing(handle.stream(len(messages), deltas=True)) as live:
        async for message in live:
            if message.kind != "delta":
                messages.append(message)
            if shown := _visible(caller, [message]):
                yield patches.patch(shown)
    ending = last_status(messages)
    done = ending and ending.status == "done"  # and so there is no need to read it all again
    result = read_result(stored.id, "done", messages) if done else await handle.result(wait=False)
    result = await with_command(service, caller, stored, result)
    yield patches.patch([], result.status) | {
        "result": result_for(caller, result),
        "limit": ending.limit if ending and caller.scope is None else None,  # only the operator can raise it
        "version": _version(result.status, patches.tree.messages, result if result.status == "waiting" else None),
    }


def _visible(caller: Caller, messages: Iterable[Message[Any]]) -> list[Message[Any]]:
    return [shown for message in messages if (shown := message_for(caller, message))]


def _version(status: str, messages: list[Message[Any]], waits: Result | None) -> str:
    """A decision is no message until the run goes on, so the requests that still wait are part of it."""
    return digest(status, len(messages), [request.id for request in waits.pending] if waits else [])


def _last_change(messages: list[Message[Any]]) -> str | None:
    """The id of the last of these that holds a workspace's state."""
    for message in reversed(messages):
        if message.kind == "state":
            prefix = import_module("moot.tools.workspace.saved").STATE
            if any(name.startswith(prefix) and kept.value for name, kept in message.body.kept.items()):
                return str(message.id)
    return None


def _chat_message(turn: UserTurn | ModelReply | ToolOutput) -> dict[str, str]:
    if isinstance(turn, UserTurn):
        return {"role": "user", "text": "\n\n".join(p if isinstance(p, str) else "[an image]" for p in turn.parts)}
    if isinstance(turn, ToolOutput):
        return {"role": "tool", "text": turn.text}
    calls = (f"[calls {call.name} {as_text(call.arguments)}]" for call in turn.tool_calls)
    return {"role": "assistant", "text": "\n".join(filter(None, [turn.text, *calls]))}
