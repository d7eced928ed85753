"""The server itself: takes a request, checks it, and sends the next thing in the script."""

import asyncio
import json
import re
import threading
import time
from functools import partial

from aiohttp import web
from support import example

from . import chat, dialects, embeddings, messages, responses
from .script import Call, Fault, Invalid, Received, Reply, Status, need, only, pieces

FORMATS = {"chat": chat, "responses": responses, "messages": messages}
APIS = tuple(FORMATS)
SCHEMA_IN_PROMPT = "in this schema:\n"
WORDED = ("system", "instructions", "messages", "input", "content", "text", "output")


class FakeServer:
    """`script` is a list, used up in order, or a function of a `Received`.

    An item is text, a dict (sent as JSON text), a `Call` or a list of them, a `Reply`, a `Status`, a `Fault`, bytes
    (the whole response body) or None (any valid reply).
    """

    def __init__(self, script=(), *, delay=0, context_window=None, schemas="enforced", tls=None):
        self.script = script if callable(script) else list(script)
        self.delay = delay  # seconds before each reply
        self.context_window = context_window  # in tokens of four characters
        self.schemas = schemas  # or "ignored": the default reply sets its JSON in prose; or "refused": 400
        self.dialects = set()  # see `dialects`; on Responses, "azure" and "no_encrypted_thinking"
        self.piece = 7  # characters of text in each event of a stream
        self.pages = {}  # JSON to answer with, by path
        self.tls = tls  # a context, to serve HTTPS
        self.requests = []
        self.embedding = embeddings.Embeddings()
        self.most_at_once = 0
        self.holding = False  # while true, each stream pauses half way
        self._at_once = 0
        self._signed = {}  # thinking that must come back unchanged

    def model(self, api="chat", **settings):
        """A crew's `model` for this server."""
        name, path = ("anthropic:fake", "") if api == "messages" else ("openai:fake", "/v1")
        return {"name": name, "base_url": self.url + path, "api": api, **settings}

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _start(self):
        app = web.Application(client_max_size=100_000_000)
        app.router.add_post("/v1/embeddings", self.embedding.handle)
        app.router.add_post("/{path:.*}", self._handle)
        app.router.add_get("/{path:.*}", self._page)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=self.tls).start()
        self.url = f"{'https' if self.tls else 'http'}://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _page(self, http):
        if http.path not in self.pages:
            raise web.HTTPNotFound
        return web.json_response(self.pages[http.path])

    async def _handle(self, http):
        if http.path in self.pages:
            return await self._page(http)
        body, path = await http.json(), http.path
        if vertex := re.search(r"/publishers/anthropic/models/(.+):(rawPredict|streamRawPredict)$", path):
            is_whole = body.pop("anthropic_version", None) and "model" not in body
            if not is_whole or body.get("stream", False) != (vertex[2] == "streamRawPredict"):
                raise web.HTTPBadRequest
            body["model"], path = vertex[1], messages.PATH
        api = next((api for api, wire in FORMATS.items() if path.endswith(wire.PATH)), None)
        if not api or f"no_{api}" in self.dialects:
            raise web.HTTPNotFound
        wire = FORMATS[api]
        headers = {name.lower(): value for name, value in http.headers.items()}
        request = Received(api, http.path_qs, headers, body, time.monotonic(), _words(body), wire.schema(body))
        self.requests.append(request)
        if refusal := self._refusal(wire, request):
            request.refused = refusal.message
            return web.json_response(wire.error(refusal), status=400)
        item = self.script(request) if callable(self.script) else self.script.pop(0) if self.script else None
        self._at_once += 1
        self.most_at_once = max(self.most_at_once, self._at_once)
        try:
            await asyncio.sleep(3600 if item is Fault.STALL else self.delay)
        finally:
            self._at_once -= 1
        if isinstance(item, Status):
            return web.json_response(item.body or wire.error(item), status=item.code, headers=item.headers)
        return await self._send(http, self._content(wire, request, item), body.get("stream"), item)

    def _refusal(self, wire, request):
        body = request.body
        try:
            only(body, " ".join([wire.PARAMETERS, *(dialects.PARAMETERS.get(each, "") for each in self.dialects)]))
            need(body.get("tools") or not body.keys() & {"tools", "tool_choice"}, "'tools' must not be empty.")
            need(not request.schema or self.schemas != "refused", f"'{wire.FORMAT_KEY}' is not supported.")
            for dialect in self.dialects & dialects.CHECKS.keys():
                dialects.CHECKS[dialect](body)
            refuses_include = "no_encrypted_thinking" in self.dialects and "include" in body
            need(not refuses_include, "Encrypted content is not supported with this model.")
            wire.check(body, {} if "no_thinking_back" in self.dialects else self._signed)
        except Invalid as problem:
            return Status(400, str(problem))
        except (LookupError, TypeError, ValueError) as problem:
            return Status(400, f"Missing or malformed parameter: {problem!r}")
        if self.context_window and (tokens := len(request.text) // 4) > self.context_window:
            code = None if wire is messages else "context_length_exceeded"
            return Status(400, wire.TOO_LONG.format(tokens=tokens, limit=self.context_window), error_code=code)
        return None

    def _content(self, wire, request, item):
        body, stream = request.body, request.body.get("stream")
        if isinstance(item, bytes):
            return item
        if item is Fault.MALFORMED:
            return b"event: message_start\ndata: <html>\n\n" if stream else b"<html>"
        response = wire.NO_CHOICES
        if item is not Fault.NO_CHOICES:
            response = wire.write(self._reply(request, item), body, self._signed)
            if wire is chat:
                response = dialects.rewrite(response, self.dialects)
            if "azure" in self.dialects and "reasoning.encrypted_content" not in body.get("include", ()):
                response["output"] = [each | {"encrypted_content": None} for each in response["output"]]
        halved = item in (Fault.BROKEN, Fault.UNFINISHED, Fault.ERROR_EVENT)
        if not stream:
            if item is Fault.ERROR_EVENT:
                return json.dumps(wire.error(Status(500, "Overloaded"))).encode()
            content = json.dumps(response).encode()
            return content[: len(content) // 2] if halved else content
        events = list(wire.events(response, body, partial(pieces, size=self.piece)))
        if halved:
            events[len(events) // 2 :] = [wire.ERROR_EVENT] if item is Fault.ERROR_EVENT else []
        return "".join(map(_event, events)).encode()

    def _reply(self, request, item):
        match item:
            case Reply():
                return item
            case str():
                return Reply(item)
            case dict():
                return Reply(json.dumps(item))
            case Call():
                return Reply(calls=(item,))
            case list():
                return Reply(calls=tuple(item))
        schema = request.schema
        if not schema and SCHEMA_IN_PROMPT in request.text:
            schema, _ = json.JSONDecoder().raw_decode(request.text.rpartition(SCHEMA_IN_PROMPT)[2])
        if not schema:
            return Reply("words")
        text = json.dumps(example(schema))
        return Reply(f"Here it is:\n```json\n{text}\n```" if self.schemas == "ignored" else text)

    async def _send(self, http, content, stream, item):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream" if stream else "application/json"})
        if item is not Fault.RESET:
            await response.prepare(http)
            if stream and self.holding:
                await response.write(content[: len(content) // 2])
                content = content[len(content) // 2 :]
                while self.holding:
                    await asyncio.sleep(0.01)
            await response.write(content)
        if item in (Fault.RESET, Fault.BROKEN):
            http.transport.close()
        return response


def _event(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    return (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"


def _words(node):
    if isinstance(node, dict):
        node = [node.get(key) for key in WORDED]
    if isinstance(node, list):
        return "\n\n".join(filter(None, map(_words, node)))
    return node if isinstance(node, str) else ""
