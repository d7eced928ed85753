"""The route that serves each crew to front ends, over AG-UI."""

from __future__ import annotations

from typing import Annotated, Any

from fastapi import APIRouter, HTTPException
from pydantic import ConfigDict, Field, JsonValue
from sse_starlette import EventSourceResponse

from moot.core.concurrency import call_off_loop
from moot.core.errors import unknown
from moot.core.plugins import require
from moot.server.bodies import Body, Lenient, Name, RunId
from moot.server.gate import Calling, Served
from moot.server.refusals import REFUSALS

router = APIRouter(responses=REFUSALS)


class ForwardedProps(Lenient):
    """What a run takes that AG-UI has no word for."""

    inputs: dict[str, JsonValue] = {}
    scope: Name | None = None
    field: str | None = Field(default=None, description="The output's field that holds the words.")
    output: dict[str, Any] | None = Field(default=None, description="A JSON Schema for the output.")


class AgentInput(Body):
    """AG-UI's `RunAgentInput`. These are the fields of which Moot asks more than AG-UI does."""

    model_config = ConfigDict(extra="allow")

    thread: Annotated[Name, Field(min_length=1)] = Field(alias="threadId")
    run: RunId = Field(alias="runId")
    props: ForwardedProps | None = Field(None, alias="forwardedProps")


@router.post(
    "/ag-ui/{crew:path}", response_class=EventSourceResponse, responses={200: {"content": {"text/event-stream": {}}}}
)
async def run_agent(service: Served, caller: Calling, crew: str, body: AgentInput) -> EventSourceResponse:
    """Start a run in a thread, or settle what one waits for, and send AG-UI's events until it stops."""
    if crew not in service.crews:
        raise HTTPException(404, unknown("crew", crew[:200], service.crews))
    # The SDK is large, so it is loaded by the first caller that wants it.
    module = await call_off_loop(require, "moot.server.ag_ui.handler", "server")
    props = body.props or ForwardedProps()
    handler = module.Handler(service, caller, service.crews[crew], body.model_dump(by_alias=True), props.scope)
    response: EventSourceResponse = await handler.respond(props.inputs, props.output, props.field)
    return response
