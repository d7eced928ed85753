"""A web server on loopback, and a crew of one agent that makes the calls it is given."""

import json
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

from desk import calling
from support import bodies, load

from moot import Runtime
from moot.testing import ScriptedModel

HANG, DROP, DRIP = "hang", "drop", "drip"


def reply(body="", status=200, **headers):
    if not isinstance(body, str | bytes):
        body, headers = json.dumps(body), {"content_type": "application/json"} | headers
    return status, {"content_type": "text/plain"} | headers, body.encode() if isinstance(body, str) else body


def page(markup):
    return reply(markup, content_type="text/html; charset=utf-8")


def redirect(location, status=302):
    return reply(status=status, location=location)


class Site(ThreadingHTTPServer):
    """`routes` maps a path, or "*", to a reply, a fault, or a function of the request that gives one."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.routes, self.requests, self.closing = {}, [], threading.Event()
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = SimpleNamespace(
            method=self.command,
            target=self.path,
            path=url.path,
            query=parse_qsl(url.query, keep_blank_values=True),
            headers=self.headers,
            json=json.loads(body or "null"),
        )
        self.server.requests.append(request)
        routes = self.server.routes
        answer = routes.get(url.path) or routes.get("*") or reply("no such page", 404)
        with suppress(ConnectionError):
            self.answer(answer(request) if callable(answer) else answer)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def answer(self, answer):
        if answer == HANG:
            self.server.closing.wait()
        elif answer == DRIP:
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
            while not self.server.closing.wait(0.02):
                self.wfile.write(b".")
        elif answer != DROP:
            status, headers, body = answer
            self.send_response(status)
            for name, value in ({"content_length": len(body)} | headers).items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def closed_port():
    """A port that is ours, and takes no connection."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def crew_with(settings, *calls, **scope):
    """Its tool is called `it`. The calls are made one after another; a list of them is made at once."""
    definition = {
        "tools": {"it": settings},
        "agents": {"solo": {"tools": [{"it": scope}], "max_tool_errors": 10}},
        "protocol": {"type": "pipeline", "steps": [{"name": "work", "agent": "solo"}]},
    }
    model = ScriptedModel(calling(solo=calls))
    return load(json.dumps(definition, ensure_ascii=False), model), model


def use(settings, *calls, secrets=(), **scope):
    """The results of the calls, from a run that went on to its end and kept the secrets."""
    crew, model = crew_with(settings, *calls, **scope)
    result = crew.run("go", approver=lambda request: request.kind == "approval" or None)
    assert result.status == "done", (result.reason, result.pending)
    assert_kept(secrets, model)
    return bodies(result, "tool_result")


def assert_kept(secrets, model):
    stored = b"".join(file.read_bytes() for file in Path(".moot").glob("moot.db*") if file.is_file())
    prompts = " ".join(f"{request.text} {request.tools}" for request in model.requests)
    assert b"solo" in stored
    assert [secret for secret in secrets if secret.encode() in stored or secret in prompts] == []


def ends_in_doubt(settings, call):
    crew, _ = crew_with(settings, call)
    result = crew.run("go", approver=lambda request: request.kind == "approval" or None)
    return (result.status, [request.kind for request in result.pending]) == ("waiting", ["in_doubt"])


async def use_from_the_store(settings, call, monkeypatch):
    """The result of a call that is made by the crew as the store kept it, from another folder."""
    crew, model = crew_with(settings, call)
    stopped, store = await crew.arun("go", budget={"calls": 0}), Path(".moot/moot.db").resolve()
    assert stopped.status == "stopped"
    Path("crew.yaml").unlink()
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    async with Runtime() as runtime:
        handle = await runtime.find(stopped.run, store=store, model=model)
        result = await handle.resume(budget={"calls": 5})
        result = await handle.approve() if result.pending else result
    assert result.status == "done", result.reason
    (outcome,) = bodies(result, "tool_result")
    return outcome


def errors(results):
    return [result.error for result in results]
