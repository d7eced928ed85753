"""From an HTTP request to a crew's card, or to the SDK's JSON-RPC dispatcher."""

from __future__ import annotations

from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher
from a2a.utils.constants import AGENT_CARD_WELL_KNOWN_PATH
from fastapi import HTTPException, Request
from fastapi.responses import JSONResponse, Response
from google.protobuf.json_format import MessageToDict
from sse_starlette import EventSourceResponse
from starlette.types import Receive, Scope, Send

from moot.core.errors import unknown
from moot.runtime.crew import Crew
from moot.server.a2a.card import full_card, public_card, url_of
from moot.server.a2a.handler import CrewHandler
from moot.server.service import Service
from moot.server.tokens import Caller


async def serve_request(scope: Scope, receive: Receive, send: Send) -> None:
    """Nothing is kept between requests, so each is served for its own token."""
    response = await _respond(Request(scope, receive), scope["moot.service"], scope["moot.caller"])
    await response(scope, receive, send)


async def _respond(request: Request, service: Service, caller: Caller | None) -> Response:
    path = request.path_params["path"]
    if request.method == "POST":
        if not caller:  # the gate lets these through only to a card's address
            raise HTTPException(401, "send a token, as Authorization: Bearer TOKEN", {"WWW-Authenticate": "Bearer"})
        crew = _crew(service, caller, path)
        handler = CrewHandler(service, caller, crew, url_of(request, crew))
        response = await JsonRpcDispatcher(handler).handle_requests(request)
        if isinstance(response, EventSourceResponse):  # if the token expires, the stream's last event names its request
            request.scope["moot.rpc_id"] = (await request.json()).get("id")
        return response
    if not path.endswith(AGENT_CARD_WELL_KNOWN_PATH):
        raise HTTPException(405, f"send a POST, or add {AGENT_CARD_WELL_KNOWN_PATH} for the card", {"Allow": "POST"})
    crew = _crew(service, caller, path.removesuffix(AGENT_CARD_WELL_KNOWN_PATH))
    card = (full_card if caller else public_card)(crew, url_of(request, crew))
    return JSONResponse(MessageToDict(card), headers={"Cache-Control": "no-store"})  # it depends on the headers


def _crew(service: Service, caller: Caller | None, name: str) -> Crew:
    if crew := service.crews.get(name) or service.crews.get(name.removesuffix("/")):
        return crew
    raise HTTPException(404, unknown("crew", name[:200], service.crews) if caller else "there is no such crew")
