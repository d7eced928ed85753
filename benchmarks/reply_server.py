"""A server of Chat Completions and Messages. It answers with 600 characters, after some calls of any tool."""

import asyncio
import json
import logging
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from aiohttp import web

TEXT = ("The flock crossed the ford before noon, and none was lost. " * 11)[:600]
PIECE = 30  # characters in each chunk of a stream
TOOL_CALLS = 9
USAGE = {"prompt_tokens": 300, "completion_tokens": 150, "total_tokens": 450}
LATENCY = web.AppKey("latency", float)


@contextmanager
def serving(latency: float = 0) -> Iterator[str]:
    """This server in a process of its own, and its base URL."""
    with subprocess.Popen([sys.executable, __file__, str(latency)], stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip() or sys.exit("the model's server did not start")
        finally:
            server.kill()


def filled(schema: dict) -> object:
    if "properties" in schema:
        return {name: filled(part) for name, part in schema["properties"].items()}
    return schema["enum"][0] if "enum" in schema else {"number": 1}.get(schema.get("type"), TEXT[:60])


def completion(kind: str, choices: list[dict], **more: object) -> str:
    return json.dumps({"id": "chatcmpl-1", "object": kind, "created": 0, "model": "bench", "choices": choices, **more})


async def reply(request: web.Request) -> web.StreamResponse:
    body = await request.json()
    schema = body.get("response_format", {}).get("json_schema", {}).get("schema")
    text = json.dumps(filled(schema)) if schema else TEXT
    if latency := request.app[LATENCY]:
        await asyncio.sleep(latency)
    if not body.get("stream"):
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        if "tools" in body and (made := sum(message["role"] == "tool" for message in body["messages"])) < TOOL_CALLS:
            function = {"name": body["tools"][0]["function"]["name"], "arguments": json.dumps({"number": made})}
            calls = [{"id": f"call_{made}", "type": "function", "function": function}]
            choice |= {"message": {"role": "assistant", "tool_calls": calls}, "finish_reason": "tool_calls"}
        return web.json_response(text=completion("chat.completion", [choice], usage=USAGE))
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    for start in range(0, len(text), PIECE):
        chunk = completion("chat.completion.chunk", [{"index": 0, "delta": {"content": text[start : start + PIECE]}}])
        await response.write(f"data: {chunk}\n\n".encode())
    last = completion("chat.completion.chunk", [{"index": 0, "delta": {}, "finish_reason": "stop"}], usage=USAGE)
    await response.write(f"data: {last}\n\ndata: [DONE]\n\n".encode())
    return response


async def message(request: web.Request) -> web.Response:
    await request.read()
    said = {"id": "msg_1", "type": "message", "role": "assistant", "model": "bench", "stop_reason": "end_turn"}
    usage = {"input_tokens": USAGE["prompt_tokens"], "output_tokens": USAGE["completion_tokens"]}
    return web.json_response(said | {"content": [{"type": "text", "text": TEXT}], "usage": usage})


if __name__ == "__main__":
    logging.getLogger("aiohttp.server").disabled = True  # a client that is killed is no news
    app = web.Application(client_max_size=100_000_000)
    app[LATENCY] = float(sys.argv[1])
    app.router.add_post("/v1/chat/completions", reply)
    app.router.add_post("/v1/messages", message)
    listener = socket.create_server(("127.0.0.1", 0), backlog=2048)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/v1", flush=True)
    web.run_app(app, sock=listener, print=None, access_log=None, backlog=2048)
