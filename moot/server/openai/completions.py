"""Each crew as a model of OpenAI's Chat Completions API."""

from __future__ import annotations

import time
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from pydantic import Field, JsonValue
from sse_starlette import EventSourceResponse

from moot.core.errors import MootError
from moot.core.messages import as_text, plain
from moot.core.result import Result
from moot.runtime.crew import Crew
from moot.runtime.handle import Handle
from moot.runtime.text import TextStream, Withdrawn
from moot.server.bodies import Lenient, Name
from moot.server.client_messages import ClientMessage, Upload, run_input
from moot.server.gate import Calling, Served
from moot.server.openai.common import (
    ERRORS,
    Format,
    IdempotencyKey,
    answer_when_done,
    crew_named,
    error_of,
    text_and_replies,
)
from moot.server.privacy import result_for
from moot.server.refusals import error_message, openai_error
from moot.server.tokens import Caller
from moot.views.text import field_lines

router = APIRouter(prefix="/v1", responses=ERRORS)


class ImageUrl(Lenient):
    """An image, as a data URL."""

    url: str


class Part(Lenient):
    """Text or an image."""

    type: Literal["text", "image_url"]
    text: str = ""
    image_url: ImageUrl | None = None


class ChatMessage(Lenient):
    """One message of the caller's conversation."""

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[Part] | None = None

    def as_message(self) -> ClientMessage:
        """Its words and its images."""
        parts = [Part(type="text", text=self.content)] if isinstance(self.content, str) else self.content or []
        images = [Upload.from_url(part.image_url.url, is_image=True) for part in parts if part.image_url]
        return ClientMessage.of(self.role, [part.text for part in parts], images)


class StreamOptions(Lenient):
    """As in OpenAI's API."""

    include_usage: bool | None = None


class JsonSchemaFormat(Lenient):
    """A `response_format`'s `json_schema`."""

    schema_: dict[str, Any] = Field(alias="schema")
    description: str | None = None


class ChatFormat(Lenient):
    """The `response_format`."""

    type: Literal["text", "json_object", "json_schema"]
    json_schema: JsonSchemaFormat | None = None

    def as_format(self) -> Format:
        """As the Responses API writes it."""
        return Format(type=self.type, **(self.json_schema.model_dump(by_alias=True) if self.json_schema else {}))


class Chat(Lenient):
    """A Chat Completions request, whose `model` names a crew."""

    model: str
    messages: list[ChatMessage] = Field(min_length=1)
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    n: Literal[1] | None = None
    tool_choice: Literal["auto", "none"] | None = None
    response_format: ChatFormat | None = None
    inputs: dict[str, JsonValue] = {}
    scope: Name | None = None
    thread: Name | None = None


@router.get("/models")
async def list_models(service: Served) -> dict[str, Any]:
    """The served crews, as models."""
    return {"object": "list", "data": [_as_model(crew) for crew in service.crews.values()]}


@router.get("/models/{model:path}")
async def get_model(service: Served, model: str) -> dict[str, Any]:
    """One served crew, as a model."""
    return _as_model(crew_named(service, model))


@router.post("/chat/completions", responses={200: {"content": {"text/event-stream": {}}}})
async def complete_chat(
    service: Served,
    caller: Calling,
    request: Request,
    chat: Chat,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """The last message is the task, and those before it are the run's history."""
    crew = crew_named(service, chat.model)
    shape = await chat.response_format.as_format().shape("response_format") if chat.response_format else None
    given = await run_input([message.as_message() for message in chat.messages], "messages")
    handle = await service.start(
        caller,
        crew,
        given.task,
        inputs=chat.inputs,
        scope=chat.scope,
        thread=chat.thread,
        history=given.history,
        id=idempotency_key,
        attachments=given.attachments,
        output=shape,
    )
    head = {"id": f"chatcmpl-{handle.id}", "created": int(time.time()), "model": chat.model, "run": handle.id}

    async def on_disconnect(_: object = None) -> None:
        if not idempotency_key:  # nobody can ask for this answer again
            service.abandon(handle)

    def completion(result: Result) -> dict[str, Any]:
        message = {"role": "assistant", "content": as_text(result.output)}
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        return head | {"object": "chat.completion", "choices": [choice], "usage": _usage(result)}

    if chat.stream:
        with_usage = bool(chat.stream_options and chat.stream_options.include_usage)
        chunks = _chunks(caller, handle, head, with_usage=with_usage)
        return EventSourceResponse(chunks, sep="\n", client_close_handler_callable=on_disconnect)
    return await answer_when_done(caller, handle, request, on_disconnect, completion)


async def _chunks(caller: Caller, handle: Handle, head: dict[str, Any], *, with_usage: bool) -> AsyncIterator[bytes]:
    """A completion's stream. Until the answer begins, each agent's reply is sent as reasoning."""
    yield _chunk(head, {"role": "assistant", "content": ""})
    text = TextStream()
    try:
        async with aclosing(text_and_replies(handle, text)) as items:
            async for item in items:
                if isinstance(item, str):
                    yield _content(head, item)
                elif not text.sent:
                    words = "\n".join(field_lines(plain(item.body)))
                    yield _chunk(head, {"reasoning_content": f"{item.sender}:\n{words}\n\n"})
        result = result_for(caller, await handle.result())
    except MootError as error:  # the run was erased, or its store failed
        yield _event(openai_error(error_message(error), 503))
        return
    if result.status != "done":
        yield _event(error_of(result)[1])
        return
    for piece in text.end(as_text(result.output)):
        yield _content(head, piece)
    yield _chunk(head, {}, "stop")
    if with_usage:
        yield _event(head | {"object": "chat.completion.chunk", "choices": [], "usage": _usage(result)})
    yield _event("[DONE]")


def _as_model(crew: Crew) -> dict[str, Any]:
    return {"id": crew.name, "object": "model", "created": 0, "owned_by": "moot"}


def _usage(result: Result) -> dict[str, int]:
    used = result.usage
    return {"prompt_tokens": used.input_tokens, "completion_tokens": used.output_tokens, "total_tokens": used.tokens}


def _content(head: dict[str, Any], piece: str) -> bytes:
    """The API cannot take words back. A client that does not know of `withdrawn` shows a new paragraph."""
    return _chunk(head, {"content": str(piece)} | ({"withdrawn": True} if isinstance(piece, Withdrawn) else {}))


def _chunk(head: dict[str, Any], delta: dict[str, Any], finish: str | None = None) -> bytes:
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return _event(head | {"object": "chat.completion.chunk", "choices": [choice]})


def _event(data: Any) -> bytes:
    return f"data: {as_text(data)}\n\n".encode()
