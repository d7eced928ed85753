"""Each crew as an agent over A2A. A task is a run and a context is a thread, so nothing is stored for A2A alone."""

from __future__ import annotations

import os
import re

from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from moot.core.concurrency import call_off_loop
from moot.core.plugins import require


class Endpoint:
    """Serves A2A. The SDK is large, so it is loaded by the first caller that wants it."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        os.environ.setdefault("OTEL_INSTRUMENTATION_A2A_SDK_ENABLED", "false")  # or it adds spans to the app's traces
        routes = await call_off_loop(require, "moot.server.a2a.routes", "server")
        await routes.serve_request(scope, receive, send)


def a2a_route() -> Route:
    """The route for every crew's endpoint and card."""
    route = Route("/a2a/{path:path}", Endpoint(), methods=["GET", "POST"], include_in_schema=False)
    route.path_regex = re.compile(route.path_regex.pattern, re.DOTALL)  # a crew's name may hold a line break
    return route
