"""Each crew as a model of OpenAI's Chat Completions API."""

from __future__ import annotations

import asyncio
import base64
import re
import time
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Header, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from pydantic import ConfigDict, Field, JsonValue
from sse_starlette import EventSourceResponse

from moot.core.errors import CrewError, Fault, unknown
from moot.core.messages import IMAGE_TYPES, Attachment, as_text, plain
from moot.core.result import Result
from moot.runtime.crew import Crew
from moot.runtime.handle import Handle
from moot.runtime.text import TextStream, Withdrawn
from moot.server.bodies import Body, Name, RunId
from moot.server.gate import Calling, Served
from moot.server.privacy import result_for, unfinished
from moot.server.refusals import openai_error
from moot.server.service import Service
from moot.views.text import field_lines

SPEAKERS = ("user", "assistant")
DATA_URL = re.compile(r"data:([\w/]+);base64,(.*)", re.DOTALL)

router = APIRouter(prefix="/v1", responses={"default": {"description": "An error, in OpenAI's form"}})


class Lenient(Body):
    """Clients send settings for sampling and for tools, which a crew has of its own."""

    model_config = ConfigDict(extra="ignore")


class ImageUrl(Lenient):
    """An image, as a data URL."""

    url: str


class Part(Lenient):
    """Text or an image."""

    type: Literal["text", "image_url"]
    text: str = ""
    image_url: ImageUrl | None = None


class ChatMessage(Lenient):
    """One turn of the caller's conversation."""

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[Part] | None = None

    @property
    def parts(self) -> list[Part]:
        """Its content, however it was given."""
        return [Part(type="text", text=self.content)] if isinstance(self.content, str) else self.content or []

    @property
    def text(self) -> str:
        """Its content without images."""
        return "\n".join(part.text for part in self.parts if part.text)


class StreamOptions(Lenient):
    """As in OpenAI's API."""

    include_usage: bool | None = None


class Format(Lenient):
    """The `response_format`."""

    type: Literal["text"]


class Chat(Lenient):
    """A Chat Completions request, whose `model` names a crew."""

    model: str
    messages: list[ChatMessage] = Field(min_length=1)
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    n: Literal[1] | None = None
    tool_choice: Literal["auto", "none"] | None = None
    response_format: Format | None = None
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
    return _as_model(_crew(service, model))


@router.post("/chat/completions", responses={200: {"content": {"text/event-stream": {}}}})
async def complete_chat(
    service: Served,
    caller: Calling,
    request: Request,
    chat: Chat,
    idempotency_key: Annotated[RunId | None, Header(description="The run's id. It then outlives the request.")] = None,
) -> Response:
    """The last message is the task, and those before it are the run's history."""
    crew, (task, history, files) = _crew(service, chat.model), _task_of(chat.messages)
    handle = await service.start(
        caller,
        crew,
        task,
        inputs=chat.inputs,
        scope=chat.scope,
        thread=chat.thread,
        history=history,
        id=idempotency_key,
        attachments=files,
    )
    head = {"id": f"chatcmpl-{handle.id}", "created": int(time.time()), "model": chat.model, "run": handle.id}

    async def left(_: object = None) -> None:
        if not idempotency_key:  # nobody can ask for this answer again
            service.abandon(handle)

    async def chunks() -> AsyncIterator[bytes]:
        yield _chunk(head, {"role": "assistant", "content": ""})
        text = TextStream()
        async with aclosing(handle.manager.watcher.follow(0, None, unstored=["draft"])) as messages:
            async for message in messages:
                if message.kind == "draft" and isinstance(message.body, str):  # data is sent whole, as JSON
                    for piece in text.draft(message.body.strip()):
                        yield _content(head, piece)
                elif message.kind == "reply" and not text.sent:
                    words = "\n".join(field_lines(plain(message.body)))
                    yield _chunk(head, {"reasoning_content": f"{message.sender}:\n{words}\n\n"})
        if (result := result_for(caller, await handle.result())).status != "done":
            yield _event(_error(result)[1])
            return
        for piece in text.end(as_text(result.output)):
            yield _content(head, piece)
        yield _chunk(head, {}, "stop")
        if chat.stream_options and chat.stream_options.include_usage:
            yield _event(head | {"object": "chat.completion.chunk", "choices": [], "usage": _usage(result)})
        yield _event("[DONE]")

    if chat.stream:
        return EventSourceResponse(chunks(), sep="\n", client_close_handler_callable=left)
    if not (ended := await _result_unless_left(handle, request)):
        await left()
        return Response(status_code=499)
    if (result := result_for(caller, ended)).status != "done":
        status, error = _error(result)
        return JSONResponse(error, status, {"x-should-retry": "false"})  # or the SDK would pay for two more runs
    message = {"role": "assistant", "content": as_text(result.output)}
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    return JSONResponse(head | {"object": "chat.completion", "choices": [choice], "usage": _usage(result)})


async def _result_unless_left(handle: Handle, request: Request) -> Result | None:
    """None if the caller hangs up before the run stops."""
    tasks: list[asyncio.Future[Any]] = [asyncio.create_task(handle.result()), asyncio.ensure_future(request.receive())]
    try:
        await asyncio.wait(tasks, return_when="FIRST_COMPLETED")
        return tasks[0].result() if tasks[0].done() else None
    finally:
        for task in tasks:
            task.cancel()


def _crew(service: Service, name: str) -> Crew:
    if name not in service.crews:
        raise HTTPException(404, unknown("model", name[:200], service.crews))
    return service.crews[name]


def _as_model(crew: Crew) -> dict[str, Any]:
    return {"id": crew.name, "object": "model", "created": 0, "owned_by": "moot"}


def _task_of(messages: list[ChatMessage]) -> tuple[str, list[dict[str, str]], list[Attachment]]:
    """The task, the history and the attachments. A caller's system message is data, since the crew has its own."""
    *earlier, last = messages
    if last.role != "user":
        raise CrewError([Fault(("messages",), "the last message is the task, so it must be the user's")])
    urls = [part.image_url.url for message in messages for part in message.parts if part.image_url]
    files = [_image(url, f"image {number}") for number, url in enumerate(urls, 1)]
    history = [{"role": each.role, "content": each.text} for each in earlier if each.role in SPEAKERS]
    others = (f"{each.role}: {each.text}" for each in earlier if each.text and each.role not in SPEAKERS)
    if said := "\n\n".join(others):
        files.insert(0, Attachment(name="the caller's other messages", text=said))
    return last.text, history, files


def _image(url: str, name: str) -> Attachment:
    try:
        if (found := DATA_URL.fullmatch(url)) and found[1] in IMAGE_TYPES and base64.b64decode(found[2], validate=True):
            return Attachment(name=name, media_type=found[1], image=found[2])
    except ValueError:
        pass
    raise CrewError([Fault(("messages",), f"send {name} as a base64 data: URL of a PNG, JPEG, GIF or WebP")])


def _error(result: Result) -> tuple[int, dict[str, Any]]:
    status = {"failed": 502, "interrupted": 503}.get(result.status, 409)
    error = openai_error(unfinished(result), status, result.status)
    return status, {"error": error["error"] | {"run": result.run}}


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
