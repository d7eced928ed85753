"""A Chat Completions server that answers at once with 600 characters. Prints its base URL, and serves until killed."""

import json
import socket

from aiohttp import web

TEXT = ("The flock crossed the ford before noon, and none was lost. " * 11)[:600]
REPLY = json.dumps(
    {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 0,
        "model": "bench",
        "choices": [{"index": 0, "message": {"role": "assistant", "content": TEXT}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 300, "completion_tokens": 150, "total_tokens": 450},
    }
)


async def reply(request: web.Request) -> web.Response:
    await request.read()
    return web.json_response(text=REPLY)


if __name__ == "__main__":
    app = web.Application()
    app.router.add_post("/v1/chat/completions", reply)
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/v1", flush=True)
    web.run_app(app, sock=listener, print=None, access_log=None)
