"""MCP servers of the official SDK on loopback: with any tools, over either HTTP transport, and behind OAuth."""

import asyncio
import base64
import hashlib
import secrets
import socket
import threading
from contextlib import contextmanager
from urllib.parse import parse_qsl, urlencode

import uvicorn
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.sse import SseServerTransport
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import Mount, Route

CLIENT_SECRET = "s3cret-91c4"


class Echo:
    """Lists a tool for each of `schemas`. A call is noted in `calls`, and gets its name's `results` or else "ok"."""

    def __init__(self):
        self.schemas, self.results, self.calls = {}, {}, []
        self.server = Server("echo", on_list_tools=self._list, on_call_tool=self._call)

    async def _list(self, context, params):
        tools = [types.Tool(name=name, input_schema={"type": "object"} | each) for name, each in self.schemas.items()]
        return types.ListToolsResult(tools=tools)

    async def _call(self, context, params):
        self.calls.append((params.name, params.arguments))
        said = context.request.headers.get("authorization", "ok")
        return self.results.get(params.name) or types.CallToolResult(content=[types.TextContent(text=said)])


def sse_app(server, hang_ups=None):
    """The older transport, at /sse and at /events. `hang_ups` gets a function for each stream, which ends it."""
    transport = SseServerTransport("/messages/")

    async def stream(request):
        gone, loop = asyncio.Event(), asyncio.get_running_loop()
        if hang_ups is not None:
            hang_ups.append(lambda: loop.call_soon_threadsafe(gone.set))
        async with transport.connect_sse(request.scope, request.receive, request._send) as streams:
            closing = asyncio.create_task(gone.wait())
            closing.add_done_callback(lambda _: streams[1].close())
            await server.run(*streams, server.create_initialization_options())
            gone.set()
        return Response()

    routes = [Route("/sse", stream), Route("/events", stream), Mount("/messages/", transport.handle_post_message)]
    return Starlette(routes=routes)


@contextmanager
def serving(app):
    """Gives the app's URL."""
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


class Authority:
    """An authorisation server that agrees at once, in front of an app that it guards. A refresh token works once."""

    def __init__(self, app):
        self.app, self.url = app, None  # the URL is known once it is served
        self.reset()

    def reset(self):
        self.access, self.refresh, self.codes, self.grants = set(), set(), {}, []
        self.registers, self.missing_scope, self.resource = True, None, None

    async def __call__(self, scope, receive, send):
        answer = await self._answer(Request(scope, receive)) if scope["type"] == "http" else None
        await (answer or self.app)(scope, receive, send)

    async def _answer(self, request):
        base, path = str(request.base_url).rstrip("/"), request.url.path
        if path.startswith("/.well-known/oauth-protected-resource"):
            return JSONResponse({"resource": self.resource or self.url, "authorization_servers": [base]})
        if path == "/.well-known/oauth-authorization-server":
            metadata = {"issuer": base, "response_types_supported": ["code"]}
            metadata |= {"authorization_endpoint": f"{base}/authorize", "token_endpoint": f"{base}/token"}
            metadata |= {"registration_endpoint": f"{base}/register"} if self.registers else {}
            return JSONResponse(metadata | {"code_challenge_methods_supported": ["S256"]})
        if path == "/register":
            return JSONResponse(await request.json() | {"client_id": "new", "token_endpoint_auth_method": "none"}, 201)
        if path == "/authorize":
            asked, code = request.query_params, secrets.token_hex()
            self.codes[code] = asked["code_challenge"]
            return RedirectResponse(f"{asked['redirect_uri']}?{urlencode({'code': code, 'state': asked['state']})}")
        if path == "/token":
            return self._token(dict(parse_qsl((await request.body()).decode())), request.headers.get("authorization"))
        if request.headers.get("authorization", "").removeprefix("Bearer ") not in self.access:
            return Response(status_code=401, headers={"WWW-Authenticate": "Bearer"})
        if self.missing_scope and request.headers.get("mcp-method") == "tools/call":
            challenge = f'Bearer error="insufficient_scope", scope="{self.missing_scope}"'
            return Response(status_code=403, headers={"WWW-Authenticate": challenge})
        return None

    def _token(self, form, login):
        grant = form["grant_type"]
        if grant == "client_credentials":
            if login != "Basic " + base64.b64encode(f"robot:{CLIENT_SECRET}".encode()).decode():
                return JSONResponse({"error": "invalid_client"}, 401)
        elif grant == "authorization_code":
            proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).decode()
            if self.codes.pop(form["code"], None) != proof.rstrip("="):
                return JSONResponse({"error": "invalid_grant"}, 400)
        elif form["refresh_token"] in self.refresh:
            self.refresh.remove(form["refresh_token"])
        else:
            return JSONResponse({"error": "invalid_grant"}, 400)
        self.grants.append(" ".join([grant, *form.get("scope", "").split()]))
        tokens = {"access_token": secrets.token_hex(), "refresh_token": secrets.token_hex()}
        self.access.add(tokens["access_token"])
        self.refresh.add(tokens["refresh_token"])
        return JSONResponse(tokens | {"token_type": "Bearer", "expires_in": 3600})
