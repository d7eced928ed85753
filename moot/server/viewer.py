"""The viewer's files, and the routes that only it needs. These are not part of the public API."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from contextlib import aclosing, suppress
from functools import partial
from importlib.resources import files
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query, Response
from pydantic_core import to_json
from sse_starlette import EventSourceResponse

from moot.agents.prompts import render, whole_prompt
from moot.agents.threads import ExchangeCache, stored_history
from moot.core.errors import MootError
from moot.core.messages import Message, ModelReply, as_text
from moot.core.result import last_status, read_result
from moot.journal.bus import Bus
from moot.models.provider import ToolOutput, UserTurn
from moot.server.gate import Calling, Served, operator_only
from moot.server.privacy import message_for, result_for
from moot.server.runs import Stored, listed, with_command
from moot.server.service import Service
from moot.server.tokens import Caller
from moot.store import StoredEval, StoredRun
from moot.store.damage import read_crew, whole_run
from moot.views.patches import Patches

MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
HEADERS = {
    # With trusted types required and none allowed, the browser refuses to turn any string into markup.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}
OPERATOR = [Depends(operator_only)]
MESSAGES_IN_A_PATCH = 500

pages = APIRouter(include_in_schema=False)
router = APIRouter(prefix="/viewer", tags=["viewer (may change)"])


@pages.get("/")
async def index() -> Response:
    """The page."""
    return await static("index.html")


@pages.get("/static/{name}")
async def static(name: str) -> Response:
    """One of the page's files."""
    shipped = [*files("moot.server").joinpath("static").iterdir(), files("moot.views").joinpath("page.css")]
    for file in (file for file in shipped if file.name == name):
        return Response(file.read_bytes(), headers=HEADERS, media_type=MEDIA_TYPES[name.rpartition(".")[2]])
    raise HTTPException(404, "there is no such file")


@router.get("/me")
async def get_caller(caller: Calling) -> dict[str, Any]:
    """What the caller's token allows."""
    return vars(caller)


@router.get("/runs/{run}")
async def get_outline(service: Served, caller: Calling, stored: Stored) -> dict[str, Any]:
    """The run's entry in the list, and the shape of the crew that was stored with it."""
    crew = read_crew(await service.store.definition(stored.key)) if caller.scope is None else None
    entry = await listed(service, stored)
    await whole_run(service.store, stored, brief=True)  # the tree's stream could not say that it is damaged
    served = await service.handle_to_continue(caller, stored) is not None
    return vars(entry) | {"served": served, "shape": crew and _shape(crew)}


@router.get("/runs/{run}/tree", response_class=EventSourceResponse)
async def stream_tree(
    service: Served, caller: Calling, stored: Stored, after: Annotated[int, Query(ge=0)] = 0
) -> EventSourceResponse:
    """Server-sent patches to the run's tree, from the message `after` until the run stops. The last has its result."""

    async def events() -> AsyncIterator[bytes]:
        with suppress(MootError):  # the run was erased or its store failed, which the next request will say
            async with aclosing(_patches(service, caller, stored, after)) as patches:
                async for patch in patches:
                    yield b"data: %b\n\n" % to_json(patch, by_alias=True, inf_nan_mode="null")

    return EventSourceResponse(events(), sep="\n")


@router.get("/runs/{run}/prompts/{id}", dependencies=OPERATOR)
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


@router.get("/evals", dependencies=OPERATOR)
async def list_evals(service: Served) -> list[dict[str, Any]]:
    """Every eval in the store, finished or not. One that `tunes` is a search."""
    return [await _listed_eval(service, each) for each in await service.store.evals()]


@router.get("/evals/{id}/status", dependencies=OPERATOR)
async def get_eval_status(service: Served, id: str) -> dict[str, Any]:
    """An eval's or a search's entry in the list."""
    for each in (each for each in await service.store.evals() if each.id == id):
        return await _listed_eval(service, each)
    raise HTTPException(404, "there is no eval of that name")


@router.get("/evals/{id}", dependencies=OPERATOR)
async def get_eval(service: Served, id: str, page: bool = False) -> dict[str, Any]:
    """A finished eval's report and findings, or with `page`, all of it as one HTML file."""
    from moot.evals import Evaluation, summary
    from moot.evals.page import as_html

    found = Evaluation.model_validate_json(await _report(service, id, tunes=False))
    if page:
        return {"page": await as_html(found, service.store)}
    findings = [*summary.findings(found), *summary.debate_findings(found)]
    return {
        "report": found.model_dump(include={"scenario", "cases", "repeats", "spent", "warnings"}),
        # A list, since a browser would put a crew named `2024` first among an object's keys.
        "scores": [score.model_dump(include={"rate", "interval", "results"}) for score in found.scores],
        "rows": summary.rows(found),
        "findings": findings,
        "agreement": [[summary.title(each), summary.agreement_rows(each)] for each in found.scores if each.agreement],
        "handing_over": summary.HANDING_OVER,
    }


@router.get("/searches/{id}", dependencies=OPERATOR)
async def get_search(service: Served, id: str, page: bool = False) -> dict[str, Any]:
    """A finished search's report with its words and plots, or with `page`, all of it as one HTML file."""
    from moot.evals import Tuning
    from moot.evals.tuning import plot, summary
    from moot.evals.tuning.page import as_html

    found = Tuning.model_validate_json(await _report(service, id, tunes=True))
    if page:
        return {"page": as_html(found)}
    return {
        "report": found,
        "facts": summary.facts(found),
        "headline": summary.headline(found),
        "findings": [*summary.findings(found), summary.spent(found)],
        "choices": summary.choices(found),
        "held_out": summary.held_out_table(found)._asdict(),
        "tried": summary.search_table(found)._asdict(),
        "plots": [plot.standalone_svg(found), plot.standalone_svg(found, width=plot.NARROW)],
    }


async def _listed_eval(service: Service, stored: StoredEval) -> dict[str, Any]:
    from moot.evals.plan import Plan

    plan, status = Plan.model_validate_json(stored.plan), "done"
    if plan.under_way or not stored.finished:
        at_work = [await service.store.runs(eval=stored.id, status=each, limit=1) for each in ("queued", "running")]
        status = "running" if any(at_work) else "unfinished"
    facts = {"id": stored.id, "scenario": stored.scenario, "created": stored.created}
    return facts | {"status": status, "tunes": plan.tunes, "cases": plan.cases, "plan": plan.fingerprint}


async def _report(service: Service, id: str, *, tunes: bool) -> str:
    entry = await get_eval_status(service, id)
    if (entry["status"], entry["tunes"]) == ("done", tunes) and (report := await service.store.eval_report(id)):
        return report
    what, name = ("search", "tune") if tunes else ("eval", "eval")
    raise HTTPException(404, f"there is no finished {what} of that name; `moot {name}` goes on with an unfinished one")


async def _patches(
    service: Service, caller: Caller, stored: StoredRun, after: int
) -> AsyncGenerator[dict[str, Any], None]:
    """The tree is built only from what the caller may see, so that no patch can hold more."""

    def visible(messages: Iterable[Message[Any]]) -> list[Message[Any]]:
        return [shown for message in messages if (shown := message_for(caller, message))]

    messages, handle = await service.store.messages(stored, brief=True), service.handle(stored)
    patches, past = Patches(visible(messages[:after])), visible(messages[after:])
    # There is always a first patch, which clears the page's drafts. The statuses in the past are not the run's now.
    for start in range(0, len(past) or 1, MESSAGES_IN_A_PATCH):
        yield patches.patch(past[start : start + MESSAGES_IN_A_PATCH], stored.status)
    async with aclosing(handle.stream(len(messages), deltas=True)) as live:
        async for message in live:
            if message.kind != "delta":
                messages.append(message)
            if shown := visible([message]):
                yield patches.patch(shown)
    ending = last_status(messages)
    done = ending and ending.status == "done"  # and so there is no need to read it all again
    result = read_result(stored.id, "done", messages) if done else await handle.result(wait=False)
    result = await with_command(service, caller, stored, result)
    limit = ending.limit if ending and caller.scope is None else None  # only the operator can raise it
    yield patches.patch([], result.status) | {"result": result_for(caller, result), "limit": limit}


def _shape(crew: dict[str, Any]) -> dict[str, Any]:
    nested = {name: _shape(agent["crew"]) for name, agent in crew["agents"].items() if agent.get("crew")}
    return {"protocol": crew["protocol"], "crews": nested}


def _chat_message(turn: UserTurn | ModelReply | ToolOutput) -> dict[str, str]:
    if isinstance(turn, UserTurn):
        return {"role": "user", "text": "\n\n".join(p if isinstance(p, str) else "[an image]" for p in turn.parts)}
    if isinstance(turn, ToolOutput):
        return {"role": "tool", "text": turn.text}
    calls = (f"[calls {call.name} {as_text(call.arguments)}]" for call in turn.tool_calls)
    return {"role": "assistant", "text": "\n".join(filter(None, [turn.text, *calls]))}
