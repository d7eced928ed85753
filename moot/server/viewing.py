"""The viewer's files, and the routes that only it needs. These are not part of the public API."""

from __future__ import annotations

import json
from importlib.resources import files
from typing import Any

from fastapi import APIRouter, Depends, HTTPException, Response

from moot.agents.prompts import render, whole_prompt
from moot.messages import ModelReply, as_text
from moot.models.provider import ToolOutput, UserTurn
from moot.server.gate import Calling, Served, operator_only
from moot.server.runs import Stored, listed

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

pages = APIRouter(include_in_schema=False)
router = APIRouter(prefix="/viewer", tags=["viewer (may change)"])


@pages.get("/")
async def index() -> Response:
    return await static("index.html")


@pages.get("/static/{name}")
async def static(name: str) -> Response:
    shipped = [*files("moot.server").joinpath("static").iterdir(), files("moot.export").joinpath("page.css")]
    for file in (file for file in shipped if file.name == name):
        return Response(file.read_bytes(), headers=HEADERS, media_type=MEDIA_TYPES[name.rpartition(".")[2]])
    raise HTTPException(404, "there is no such file")


@router.get("/me")
async def get_caller(caller: Calling) -> dict[str, Any]:
    return vars(caller)


@router.get("/runs/{run}")
async def get_outline(service: Served, caller: Calling, stored: Stored) -> dict[str, Any]:
    """The run's entry in the list, and the shape of the crew that was stored with it."""
    crew = json.loads(await service.store.definition(stored.key)) if caller.scope is None else None
    entry = await listed(service, stored)
    return vars(entry) | {"served": stored.crew in service.crews, "shape": crew and _shape(crew)}


@router.get("/runs/{run}/prompts/{id}", dependencies=OPERATOR)
async def get_prompt(service: Served, stored: Stored, id: str) -> list[dict[str, str]]:
    """The whole prompt of a model call, of which the journal keeps only what it added."""
    messages = {message.id: message for message in await service.store.messages(stored)}
    if id not in messages or messages[id].kind != "model_call":
        raise HTTPException(404, "there is no such model call")
    system, turns = render(whole_prompt(messages[id], messages), messages)
    return [*([{"role": "system", "text": system}] if system else []), *map(_turn, turns)]


@router.get("/evals", dependencies=OPERATOR)
async def list_evals(service: Served) -> list[dict[str, Any]]:
    return [{k: v for k, v in vars(each).items() if k != "plan"} for each in await service.store.evals()]


@router.get("/evals/{id}", dependencies=OPERATOR)
async def get_eval(service: Served, id: str, page: bool = False) -> dict[str, Any]:
    from moot.evals import Evaluation, summary
    from moot.evals.page import as_html

    if not (report := await service.store.eval_report(id)):
        raise HTTPException(404, "there is no finished eval of that name; `moot eval` goes on with an unfinished one")
    found = Evaluation.model_validate_json(report)
    if page:
        return {"page": await as_html(found, service.store)}
    findings = [*summary.findings(found), *summary.debate_findings(found)]
    return {"report": found, "rows": summary.rows(found), "findings": findings}


def _shape(crew: dict[str, Any]) -> dict[str, Any]:
    nested = {name: _shape(agent["crew"]) for name, agent in crew["agents"].items() if agent.get("crew")}
    return {"protocol": crew["protocol"], "crews": nested}


def _turn(turn: UserTurn | ModelReply | ToolOutput) -> dict[str, str]:
    if isinstance(turn, UserTurn):
        return {"role": "user", "text": "\n\n".join(p if isinstance(p, str) else "[an image]" for p in turn.parts)}
    if isinstance(turn, ToolOutput):
        return {"role": "tool", "text": turn.text}
    calls = (f"[calls {call.name} {as_text(call.arguments)}]" for call in turn.tool_calls)
    return {"role": "assistant", "text": "\n".join(filter(None, [turn.text, *calls]))}
