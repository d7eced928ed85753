"""Each crew as a model of OpenAI's Responses API. A response is a run, and its id is the run's after `resp_`."""

from __future__ import annotations

from typing import Annotated, Any, Literal, Self

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.responses import JSONResponse
from pydantic import Field, JsonValue, field_validator, model_validator
from sse_starlette import EventSourceResponse

from moot.core.errors import CrewError, Fault
from moot.core.messages import Task
from moot.core.result import run_task
from moot.runtime.start import checked_id
from moot.server.bodies import Lenient, Name
from moot.server.client_messages import ClientMessage, Upload, run_input
from moot.server.gate import Calling, Served
from moot.server.openai.common import ERRORS, Format, IdempotencyKey, answer_when_done, crew_named
from moot.server.openai.responses_output import PREFIX, events, response_of
from moot.server.privacy import result_for
from moot.server.service import Service
from moot.server.tokens import Caller
from moot.store import StoredRun
from moot.store.damage import whole_run

MOST_FOLLOWED = 200  # of the responses that lead to one, the latest so many are its conversation

router = APIRouter(prefix="/v1", responses=ERRORS)


class InputPart(Lenient):
    """Text, an image or a file."""

    type: Literal["input_text", "output_text", "input_image", "input_file"]
    text: str = ""
    image_url: str | None = None
    file_data: str | None = None
    filename: str | None = None

    def upload(self) -> Upload:
        """Its image or file."""
        if self.type == "input_image":
            return Upload.from_url(self.image_url or "", is_image=True)
        if self.file_data and self.file_data.startswith("data:"):
            return Upload.from_url(self.file_data, self.filename)
        return Upload(self.file_data, name=self.filename)


class Item(Lenient):
    """One message of the `input`."""

    role: Literal["system", "developer", "user", "assistant"]
    content: list[InputPart]

    @model_validator(mode="before")
    @classmethod
    def _is_a_message(cls, data: Any) -> Any:
        if isinstance(data, dict) and data.get("type") not in (None, "message"):
            raise ValueError("only messages are offered as items: a crew calls its own tools, and keeps no items")
        return data

    @field_validator("content", mode="before")
    @classmethod
    def _in_parts(cls, content: Any) -> Any:
        return [{"type": "input_text", "text": content}] if isinstance(content, str) else content

    def as_message(self) -> ClientMessage:
        """Its words and its files."""
        uploads = [part.upload() for part in self.content if part.type in ("input_image", "input_file")]
        return ClientMessage.of(self.role, [part.text for part in self.content], uploads)


class TextOptions(Lenient):
    """The request's `text`."""

    format: Format | None = None


class CreateResponse(Lenient):
    """A Responses request, whose `model` names a crew."""

    model: str
    input: list[Item] = Field(min_length=1, description="Or text, which is one message of the user's.")
    instructions: str | None = None
    previous_response_id: str | None = None
    stream: bool | None = None
    background: bool | None = None
    text: TextOptions | None = None
    tool_choice: Literal["auto", "none"] | None = None
    conversation: Any = Field(None, description="Not offered.")
    prompt: Any = Field(None, description="Not offered.")
    inputs: dict[str, JsonValue] = {}
    scope: Name | None = None

    @field_validator("input", mode="before")
    @classmethod
    def _as_items(cls, given: Any) -> Any:
        return [{"role": "user", "content": given}] if isinstance(given, str) else given

    @model_validator(mode="after")
    def _is_offered(self) -> Self:
        if self.conversation is not None:
            raise ValueError("`conversation` is not offered; continue one with `previous_response_id`")
        if self.prompt is not None:
            raise ValueError("`prompt` is not offered; a crew has its own, so send only `input`")
        return self

    def messages(self) -> list[ClientMessage]:
        """The `instructions` are a system message."""
        return [ClientMessage("system", self.instructions or ""), *(item.as_message() for item in self.input)]


async def _stored(
    service: Served,
    caller: Calling,
    id: str,
    scope: Annotated[str | None, Query(description="Needed only if several scopes use this id.")] = None,
) -> StoredRun:
    return await _find(service, caller, id, scope)


Stored = Annotated[StoredRun, Depends(_stored)]


@router.post("/responses", responses={200: {"content": {"text/event-stream": {}}}})
async def create_response(
    service: Served, caller: Calling, request: Request, body: CreateResponse, idempotency_key: IdempotencyKey = None
) -> Response:
    """The last message of the input is the task. Responses that continue one another make a thread."""
    crew, id = crew_named(service, body.model), checked_id(idempotency_key)
    shape = await body.text.format.shape("text.format") if body.text and body.text.format else None
    follows: tuple[str, ...] = ()
    if body.previous_response_id is None:
        given = await run_input(body.messages(), "input")
        thread, history = _thread_begun_by(id), given.history
    else:
        # A history comes before a thread's runs, so further messages go with the task instead.
        given = await run_input(body.messages(), "input", speakers=())
        previous, its_task = await _previous(service, caller, body, body.previous_response_id)
        thread = its_task.thread or _thread_begun_by(previous.id)
        history = [said.model_dump() for said in its_task.history]
        follows = (*its_task.follows, previous.id)[-MOST_FOLLOWED:]
    handle = await service.start(
        caller,
        crew,
        given.task,
        inputs=body.inputs,
        scope=body.scope,
        id=id,
        thread=thread,
        history=history,
        follows=follows,
        attachments=given.attachments,
        output=shape,
    )
    stored = await handle.manager.stored()

    async def on_disconnect(_: object = None) -> None:
        if not (idempotency_key or body.background):
            service.abandon(handle)

    if body.stream:
        return EventSourceResponse(
            events(caller, handle, stored), sep="\n", client_close_handler_callable=on_disconnect
        )
    if body.background:
        return JSONResponse(await get_response(service, caller, stored) | {"background": True})
    return await answer_when_done(caller, handle, request, on_disconnect, lambda result: response_of(stored, result))


@router.get("/responses/{id}")
async def get_response(
    service: Served, caller: Calling, stored: Stored, stream: Annotated[bool, Query(description="Not offered.")] = False
) -> dict[str, Any]:
    """A response, as far as it has come."""
    if stream:
        raise HTTPException(400, f"a stream cannot be taken up again here; follow /runs/{stored.id}/text instead")
    return response_of(stored, result_for(caller, await service.handle(stored).result(wait=False)))


@router.post("/responses/{id}/cancel")
async def cancel_response(service: Served, caller: Calling, stored: Stored) -> dict[str, Any]:
    """Stop a response's run until it is resumed."""
    return response_of(stored, result_for(caller, await service.cancel(service.handle(stored))))


@router.api_route("/responses/{_:path}", methods=["GET", "POST", "DELETE"], include_in_schema=False)
async def not_offered() -> None:
    """The rest of the API, such as deleting a response or listing its input items."""
    offered = "a response can only be created, retrieved and cancelled; DELETE /threads/NAME removes its conversation"
    raise HTTPException(404, f"this is not offered: {offered}")


def _thread_begun_by(run: str) -> str:
    """A conversation is named after its first response, within the limit on a thread's name."""
    return (PREFIX + run)[:200]


async def _find(service: Service, caller: Caller, id: str, scope: str | None) -> StoredRun:
    if not (id.startswith(PREFIX) and id.isprintable()):
        raise HTTPException(404, f"there is no response {id[:200]!r}; the id of one begins with '{PREFIX}'")
    return await service.find(caller, id.removeprefix(PREFIX), scope)


async def _previous(service: Service, caller: Caller, body: CreateResponse, id: str) -> tuple[StoredRun, Task]:
    """It is looked for only in the new run's scope, so no conversation crosses from one to another."""
    run = await _find(service, caller, id, service.scope_for(caller, body.scope) or "")
    if run.crew != body.model:
        problem = f"that response is of the crew '{run.crew}'; name it as the `model`, or send the messages as `input`"
        raise CrewError([Fault(("previous_response_id",), problem)])
    return run, run_task(await whole_run(service.store, run, brief=True)).body
