"""What OpenAI's two APIs, Chat Completions and Responses, have in common."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from typing import Annotated, Any, Literal

from fastapi import Header, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from pydantic import Field

from moot.core.concurrency import call_off_loop
from moot.core.errors import CrewError, unknown
from moot.core.messages import Message
from moot.core.result import Result
from moot.core.shapes import Shape
from moot.runtime.crew import Crew
from moot.runtime.handle import Handle
from moot.runtime.text import TextStream
from moot.server.bodies import Lenient, RunId
from moot.server.privacy import result_for, unfinished
from moot.server.refusals import field, openai_error
from moot.server.schemas import shape_for
from moot.server.service import Service
from moot.server.tokens import Caller

IdempotencyKey = Annotated[RunId | None, Header(description="The run's id. It then outlives the request.")]
ERRORS: dict[int | str, dict[str, Any]] = {"default": {"description": "An error, in OpenAI's form"}}


class Format(Lenient):
    """The form that the answer is to have."""

    type: Literal["text", "json_object", "json_schema"]
    schema_: dict[str, Any] | None = Field(None, alias="schema")
    description: str | None = None

    async def shape(self, name: str) -> Shape | None:
        """None for text. A fault is blamed on the field of this name."""
        if self.type == "text":
            return None
        with field(name):
            schema = {"type": "object"} if self.type == "json_object" else self.schema_
            if schema is None:
                raise CrewError("the type `json_schema` needs a `schema`")
            described = {"description": self.description} if self.description else {}
            shape: Shape = await call_off_loop(shape_for, described | schema)
            return shape


def crew_named(service: Service, model: str) -> Crew:
    """The served crew that a request names as its model."""
    if model not in service.crews:
        raise HTTPException(404, unknown("model", model[:200], service.crews))
    return service.crews[model]


async def text_and_replies(handle: Handle, text: TextStream) -> AsyncGenerator[str | Message[Any], None]:
    """Pieces of the output as it is written, and each agent's reply, until the run stops.

    Data is sent whole, as JSON, so it has no pieces. Nor has text that is yet to be put into the caller's format.
    """
    manager = handle.manager
    async with aclosing(manager.watcher.follow(0, None, unstored=["draft"])) as messages:
        async for message in messages:
            if message.kind == "draft" and isinstance(message.body, str) and not manager.options.output:
                for piece in text.draft(message.body.strip()):
                    yield piece
            elif message.kind == "reply":
                yield message


async def answer_when_done(
    caller: Caller,
    handle: Handle,
    request: Request,
    on_disconnect: Callable[[], Awaitable[None]],
    body_of: Callable[[Result], dict[str, Any]],
) -> Response:
    """The answer to a request that is not streamed. `on_disconnect` is called if the caller hangs up first."""
    if not (ended := await _result_unless_disconnected(handle, request)):
        await on_disconnect()
        return Response(status_code=499)
    if (result := result_for(caller, ended)).status != "done":
        status, error = error_of(result)
        return JSONResponse(error, status, {"x-should-retry": "false"})  # or the SDK would pay for two more runs
    return JSONResponse(body_of(result))


def error_of(result: Result) -> tuple[int, dict[str, Any]]:
    """The HTTP status and the body for a run that is not done."""
    status = {"failed": 502, "interrupted": 503}.get(result.status, 409)
    error = openai_error(unfinished(result), status, result.status)
    return status, {"error": error["error"] | {"run": result.run}}


async def _result_unless_disconnected(handle: Handle, request: Request) -> Result | None:
    result, disconnect = asyncio.create_task(handle.result()), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([result, disconnect], return_when="FIRST_COMPLETED")
        return result.result() if result.done() else None
    finally:
        result.cancel()
        disconnect.cancel()
