"""A server of Chat Completions and Messages. It answers with 600 characters, after some calls of any tool."""

import asyncio
import json
import logging
import socket
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from aiohttp import web
from contenders.script import PIECE, REMARK, TEXT, TOOL_CALLS
from processes import started

USAGE = {"prompt_tokens": 300, "completion_tokens": 150, "total_tokens": 450}
MESSAGE = {"id": "msg_1", "type": "message", "role": "assistant", "model": "bench", "stop_sequence": None}
MESSAGE_USAGE = {"input_tokens": USAGE["prompt_tokens"], "output_tokens": USAGE["completion_tokens"]}
LATENCY = web.AppKey("latency", float)
RECORD = web.AppKey("record", str)


@contextmanager
def serving(latency: float = 0, record: Path | str = "") -> Iterator[str]:
    """This server in a process of its own, and its base URL. It adds each request to the file `record`, as a line."""
    with started(sys.executable, __file__, latency, record) as (_, url):
        yield url


async def receive(request: web.Request) -> dict:
    body = await request.json()
    if record := request.app[RECORD]:
        with Path(record).open("a") as file:
            print(json.dumps(body), file=file)
    if latency := request.app[LATENCY]:
        await asyncio.sleep(latency)
    return body


async def stream(request: web.Request, events: Iterable[str]) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    for event in events:
        await response.write(f"{event}\n\n".encode())
    return response


def pieces(text: str, size: int = PIECE) -> list[str]:
    return [text[start : start + size] for start in range(0, len(text), size)]


def filled(schema: dict) -> object:
    if "properties" in schema:
        return {name: filled(part) for name, part in schema["properties"].items()}
    return schema["enum"][0] if "enum" in schema else {"number": 1}.get(schema.get("type"), TEXT[:60])


def completion(kind: str, choices: list[dict], **more: object) -> str:
    return json.dumps({"id": "chatcmpl-1", "object": kind, "created": 0, "model": "bench", "choices": choices, **more})


def chunks(text: str) -> Iterator[str]:
    for piece in pieces(text):
        yield "data: " + completion("chat.completion.chunk", [{"index": 0, "delta": {"content": piece}}])
    last = completion("chat.completion.chunk", [{"index": 0, "delta": {}, "finish_reason": "stop"}], usage=USAGE)
    yield f"data: {last}\n\ndata: [DONE]"


async def chat_completions(request: web.Request) -> web.StreamResponse:
    body = await receive(request)
    schema = body.get("response_format", {}).get("json_schema", {}).get("schema")
    text = json.dumps(filled(schema)) if schema else TEXT
    if body.get("stream"):
        return await stream(request, chunks(text))
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    made = sum(message["role"] == "tool" for message in body["messages"])
    if "tools" in body and made < TOOL_CALLS:
        function = {"name": body["tools"][0]["function"]["name"], "arguments": json.dumps({"number": made})}
        calls = [{"id": f"call_{made}", "type": "function", "function": function}]
        choice |= {"message": {"role": "assistant", "tool_calls": calls}, "finish_reason": "tool_calls"}
    return web.json_response(text=completion("chat.completion", [choice], usage=USAGE))


def message_events(blocks: list[dict], stop_reason: str) -> Iterator[str]:
    def event(kind: str, **fields: object) -> str:
        return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}"

    yield event("message_start", message=MESSAGE | {"content": [], "stop_reason": None, "usage": MESSAGE_USAGE})
    for index, block in enumerate(blocks):
        if block["type"] == "text":
            empty = block | {"text": ""}
            deltas = [{"type": "text_delta", "text": piece} for piece in pieces(block["text"])]
        else:
            empty = block | {"input": {}}
            arguments = pieces(json.dumps(block["input"]), 8)
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in arguments]
        yield event("content_block_start", index=index, content_block=empty)
        for delta in deltas:
            yield event("content_block_delta", index=index, delta=delta)
        yield event("content_block_stop", index=index)
    yield event("message_delta", delta={"stop_reason": stop_reason, "stop_sequence": None}, usage=MESSAGE_USAGE)
    yield event("message_stop")


async def messages(request: web.Request) -> web.StreamResponse:
    body = await receive(request)
    sent = [
        block for message in body["messages"] if isinstance(message["content"], list) for block in message["content"]
    ]
    made = sum(block["type"] == "tool_result" for block in sent)
    blocks, stop_reason = [{"type": "text", "text": TEXT}], "end_turn"
    if body.get("tools") and made < TOOL_CALLS:
        call = {"type": "tool_use", "id": f"toolu_{made}", "name": body["tools"][0]["name"], "input": {"number": made}}
        blocks, stop_reason = [{"type": "text", "text": REMARK}, call], "tool_use"
    if body.get("stream"):
        return await stream(request, message_events(blocks, stop_reason))
    return web.json_response(MESSAGE | {"content": blocks, "stop_reason": stop_reason, "usage": MESSAGE_USAGE})


def main(latency: str, record: str = "") -> None:
    logging.getLogger("aiohttp.server").disabled = True  # a client that is killed is no news
    app = web.Application(client_max_size=100_000_000)
    app[LATENCY], app[RECORD] = float(latency), record
    app.router.add_post("/v1/chat/completions", chat_completions)
    app.router.add_post("/v1/messages", messages)
    listener = socket.create_server(("127.0.0.1", 0), backlog=2048)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/v1", flush=True)
    web.run_app(app, sock=listener, print=None, access_log=None, backlog=2048)


if __name__ == "__main__":
    main(*sys.argv[1:])
