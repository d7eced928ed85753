"""Ends an answer that is still open when its token expires, whichever route gives it."""

from __future__ import annotations

import asyncio
import time

from fastapi import HTTPException
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from moot.server.refusals import refusal, route_of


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
        answer = refusal(route_of(scope), HTTPException(401, "this token has expired", {"WWW-Authenticate": "Bearer"}))
        if headers is None:
            await answer(scope, receive, send)
        else:
            is_events = headers.get("content-type", "").startswith("text/event-stream")
            last = b"event: expired\ndata: %b\n\n" % bytes(answer.body) if is_events else b""
            await send({"type": "http.response.body", "body": last})

    ending = asyncio.create_task(end())
    try:
        await app(scope, receive, send_in_time)
    finally:
        ending.cancel()
