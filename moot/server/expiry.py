"""Ends an answer that is still open when its token expires, whichever route gives it."""

from __future__ import annotations

import asyncio
import json
import time

from fastapi import HTTPException
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from moot.server.refusals import error_response, route_of

EXPIRED = "this token has expired"
SERVER_ERROR = -32000  # JSON-RPC's code for an error of the server's own. A2A has none for a token


async def serve_until(expires: float, app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
    """At `expires`, a stream gets a last event, and a request with no answer yet gets a 401.

    The route is not cancelled, since it may be storing a run. It sees its caller hang up, and acts as it does then.
    """
    headers: Headers | None = None  # those of the answer, once it has begun
    is_over = False

    async def send_in_time(message: Message) -> None:
        nonlocal headers, is_over
        if is_over:
            return
        if message["type"] == "http.response.start":
            headers = Headers(raw=list(message.get("headers", [])))
        else:
            is_over = not message.get("more_body")
        await send(message)

    async def end() -> None:
        nonlocal is_over
        await asyncio.sleep(expires - time.time())
        if is_over or (headers and "content-length" in headers):  # the whole answer is already on its way
            return
        is_over = True
        answer = error_response(route_of(scope), HTTPException(401, EXPIRED, {"WWW-Authenticate": "Bearer"}))
        if headers is None:
            await answer(scope, receive, send)
        else:
            is_events = headers.get("content-type", "").startswith("text/event-stream")
            last = _last_event(scope, bytes(answer.body)) if is_events else b""
            await send({"type": "http.response.body", "body": last})

    ending = asyncio.create_task(end())
    try:
        await app(scope, receive, send_in_time)
    finally:
        ending.cancel()


def _last_event(scope: Scope, refused: bytes) -> bytes:
    """In the stream's own protocol, if its clients can read no other. `refused` is the body of the 401."""
    path = route_of(scope)
    event: dict[str, object]
    if path.startswith("/ag-ui/"):
        event = {"type": "RUN_ERROR", "message": EXPIRED, "code": "expired"}
    elif path.startswith("/a2a/"):
        event = {"jsonrpc": "2.0", "id": scope.get("moot.rpc_id"), "error": {"code": SERVER_ERROR, "message": EXPIRED}}
    else:
        return b"event: expired\ndata: %b\n\n" % refused
    return b"data: %b\n\n" % json.dumps(event).encode()
