"""Every request passes here before its body is read, so a new route is closed unless it is listed as open."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from moot.core.errors import StoreError
from moot.core.messages import MAX_BYTES
from moot.server.expiry import serve_until
from moot.server.refusals import error_response, route_of
from moot.server.service import Service
from moot.server.tokens import Caller, caller_of

OPEN = re.compile(r"/|/health|/static/[\w-]+\.\w+")
CARD = re.compile(r"/a2a/.*/\.well-known/agent-card\.json", re.DOTALL)  # with no token, it only says how to sign in
# DNS rebinding needs a name, so an address is always safe.
ADDRESS = re.compile(r"localhost|\d+\.\d+\.\d+\.\d+|\[[0-9a-f:.]+\]")


class Gate:
    """Checks each request's host, origin and token before any route sees it."""

    def __init__(
        self, app: ASGIApp, service: Service, token: str, hosts: Collection[str], origins: Collection[str]
    ) -> None:
        self._app, self._service, self._token = app, service, token
        self._hosts, self._origins = set(map(_without_port, hosts)), origins

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            path = route_of(scope)
            try:
                scope["moot.caller"] = caller = self._admit(path, Headers(scope=scope))
                await self._service.open()  # a mounted app may never hear of its host's start
            except (HTTPException, StoreError) as error:
                await error_response(path, error)(scope, receive, send)
                return
            scope["moot.service"] = self._service
            if caller and caller.expires:
                await serve_until(caller.expires, self._app, scope, receive, send)
                return
        await self._app(scope, receive, send)

    def _admit(self, path: str, headers: Headers) -> Caller | None:
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        if not ADDRESS.fullmatch(name := _without_port(host)) and name not in self._hosts:
            raise HTTPException(403, f"the host '{name[:100]}' is not allowed; name it in --allow-host or `hosts`")
        if origin is not None and origin not in (f"http://{host}", f"https://{host}", *self._origins):
            raise HTTPException(
                403, f"the origin '{origin[:100]}' is not allowed; name it in --allow-origin or `origins`"
            )
        if OPEN.fullmatch(path) or (CARD.fullmatch(path) and "authorization" not in headers):
            return None
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and (caller := caller_of(bearer.strip(), self._token)):
            if (length := headers.get("content-length", "")).isdecimal() and int(length[:20]) > MAX_BYTES:
                raise HTTPException(413, "the body is over the limit of 20 MB")
            return caller
        problem = "this token is wrong or has expired" if bearer else "send a token, as Authorization: Bearer TOKEN"
        raise HTTPException(401, problem, {"WWW-Authenticate": "Bearer"})


def _without_port(host: str) -> str:
    return re.sub(r":\d+$", "", host.lower())


async def _service(request: Request) -> Service:
    service: Service = request.scope["moot.service"]
    return service


async def _caller(request: Request) -> Caller:
    caller: Caller = request.scope["moot.caller"]
    return caller


# A route's parameter of one of these types is given the service, or the request's caller.
Served = Annotated[Service, Depends(_service)]
Calling = Annotated[Caller, Depends(_caller)]


async def operator_only(caller: Calling) -> None:
    """Refuse a scoped token."""
    if caller.scope is not None:
        raise HTTPException(403, "this needs the server's full token")
