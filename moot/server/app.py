"""Puts the server together."""

from __future__ import annotations

from collections.abc import AsyncIterator, Collection, Iterable
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import Depends, FastAPI, Response
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.types import Receive, Scope, Send

from moot.core.concurrency import call_off_loop
from moot.core.errors import CrewError, MootError
from moot.core.messages import MAX_BYTES
from moot.core.plugins import require
from moot.runtime.crew import Crew
from moot.runtime.runtime import Runtime
from moot.server import ag_ui, refusals, runs, threads, viewer
from moot.server.a2a import a2a_route
from moot.server.gate import Gate
from moot.server.openai import completions, responses
from moot.server.queue import queue_before
from moot.server.service import Service
from moot.server.tokens import full_token


class McpEndpoint:
    """Serves MCP. The SDK is large, so it is loaded by the first caller that wants it."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        module = await call_off_loop(require, "moot.server.mcp", "server")
        await module.serve_request(scope, receive, send)


def create_app(
    *crews: Crew | str | Path,
    token: str | None = None,
    store: str | Path | None = None,
    temporal: Any = None,
    deps: Any = None,
    concurrency: int = 100,
    queue: int = 1000,
    hosts: Collection[str] = (),
    origins: Collection[str] = (),
) -> FastAPI:
    """An ASGI app that serves these crews. `token` is by default MOOT_TOKEN."""
    if concurrency < 1 or queue < 0:
        raise CrewError("`concurrency` is at least 1, and `queue` at least 0")
    token, origins = full_token(token), [origin.lower().rstrip("/") for origin in _listed(origins)]
    runtime = Runtime(store, temporal=temporal)
    runtime.executor = limited = queue_before(runtime.executor, concurrency, queue)
    service = Service(crews, runtime, deps, limited)

    @asynccontextmanager
    async def lifespan(_: object) -> AsyncIterator[None]:
        try:
            await service.open()
            yield
        finally:
            await service.close()

    app = FastAPI(
        title="Moot",
        version=version("moot"),
        lifespan=lifespan,
        docs_url=None,  # those pages load scripts from the network
        redoc_url=None,
        max_body_size=MAX_BYTES,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.service = service

    @app.get("/health", responses={503: {"description": "The store cannot be written, and `reason` says why."}})
    async def health(response: Response) -> dict[str, str]:
        if reason := await service.store_problem():
            response.status_code = 503
            return {"status": "unavailable", "reason": reason}
        return {"status": "ok"}

    app.include_router(viewer.pages)
    for router in (runs.router, threads.router, completions.router, responses.router, ag_ui.router, viewer.router):
        app.include_router(router, dependencies=[Depends(HTTPBearer(auto_error=False))])  # for OpenAPI alone
    app.add_route("/mcp", McpEndpoint(), ["POST"], include_in_schema=False)  # type: ignore[arg-type]
    app.router.routes.append(a2a_route())
    for error in (HTTPException, RequestValidationError, MootError):
        app.add_exception_handler(error, refusals.handle_error)
    app.add_middleware(Gate, service, token, _listed(hosts), origins)
    if origins:
        app.add_middleware(CORSMiddleware, origins, ["GET", "POST", "DELETE"], ["*"], expose_headers=["Retry-After"])
    return app


def _listed(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
