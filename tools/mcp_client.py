"""`mcp`: the tools of an MCP server, through the official SDK."""

from __future__ import annotations

import asyncio
import json
import logging
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any

from typing_extensions import override

from moot import CrewError, Tool, ToolError, Toolkit
from moot.models import Image
from moot.spec import require

from .credentials import MAX_ERROR, Secrets
from .mcp_oauth import explained, sign_in
from .mcp_server import Diagnostics, McpServer, Transport

if TYPE_CHECKING:
    from mcp import Client, types
    from mcp.client.oauth import UserAuth

MAX_PAGES = 100
WRONG_TRANSPORT = (400, 404, 405, 406)  # what a server answers to a request of the other HTTP transport
SDK_LOGGERS = ("mcp", "client")
QUIET = logging.NullHandler()


class Mcp(Toolkit):
    """The tools of an MCP server."""

    mcp: McpServer

    @override
    def tools(self) -> Mapping[str, Tool]:
        # Its tools are known only once it is connected. Until then, checks assume the worst of each.
        worst = Tool.from_schema(_unconnected, {"additionalProperties": True}, effect="act", yields=["untrusted"])
        return dict.fromkeys(self.only or [""], worst)

    @override
    def ready(self) -> None:
        require("mcp", "mcp")
        self.mcp.ready()

    @override
    @asynccontextmanager
    async def connect(self) -> AsyncIterator[Mapping[str, Tool]]:
        # With no handler at all, Python would print the SDK's tracebacks over the terminal.
        for name in SDK_LOGGERS:
            logging.getLogger(name).addHandler(QUIET)
        session = _Session(self.mcp, self._is_repeatable)
        try:
            yield await session.tools()
        finally:
            await session.close()

    def _is_repeatable(self, name: str, tool: Tool) -> bool:
        """Whether a call may be made again, once the crew file has had its say about the tool."""
        tool = self.applied_to(tool)
        return (self.only[name].applied_to(tool) if self.only and name in self.only else tool).repeatable


class _Connection:
    """One start of an MCP server. It has a task of its own, since the SDK must be closed by the task that opened it."""

    client: Client

    def __init__(self, server: McpServer, secrets: Secrets) -> None:
        self.listed: list[types.Tool] = []
        self.broken = False
        self._server, self._secrets = server, secrets
        self._problem = "it was stopped"
        self._transport: Transport = "stdio"
        self._diagnostics = Diagnostics()
        self._settled, self._closing = asyncio.Event(), asyncio.Event()
        self._task = asyncio.create_task(self._run())

    @property
    def has_ended(self) -> bool:
        """Whether the server failed to start, or has closed the one stream that its answers come through."""
        if self._task.done():
            return True
        if not self.is_one_stream or not self._settled.is_set():
            return False
        return self.broken or self._diagnostics.has_closed()

    @property
    def is_one_stream(self) -> bool:
        """Whether it must be opened anew after a break. Over streamable HTTP, each call is a request of its own."""
        return self._transport != "http"

    async def started(self) -> None:
        """Wait until the server has listed its tools. Raises CrewError."""
        await self._settled.wait()
        if self._task.done():
            raise CrewError(f"its MCP server did not start: {self._problem}")

    async def close(self) -> None:
        """Disconnect, and wait for a program to end."""
        if not self._settled.is_set() and not self._closing.is_set():
            self._task.cancel()
        self._closing.set()
        await asyncio.wait([self._task])

    async def _run(self) -> None:
        try:
            await self._serve_signed_in(self._server.auth())
        except Exception as error:
            late = f"no answer in {self._server.start_timeout:g} s (`start_timeout`)"
            cause = late if isinstance(error, TimeoutError) else self._secrets.hide(_cause(error))[:MAX_ERROR]
            said = self._secrets.hide(self._diagnostics.message)[-MAX_ERROR:]
            self._problem = f"{cause}. It said: {said}" if said else cause
        finally:
            self._settled.set()

    async def _serve_signed_in(self, auth: UserAuth | None) -> None:
        """A person signs in here alone: never within `start_timeout`, nor in a call, which it would leave in doubt."""
        from mcp.client.oauth import AuthorizationRequiredError

        if not (auth and self._server.oauth and self._server.oauth.needs_a_person):
            return await self._serve_on_either_transport(auth)
        try:
            await auth.get_access_token()  # now, since some servers list their tools to anyone
            return await self._serve_on_either_transport(auth)
        except Exception as error:
            if self._settled.is_set() or not isinstance(refusal := _innermost(error), AuthorizationRequiredError):
                raise
        await sign_in(auth, refusal.challenge)
        return await self._serve_on_either_transport(auth)

    async def _serve_on_either_transport(self, auth: UserAuth | None) -> None:
        """A URL does not say which HTTP transport it speaks, so the other is tried if it refuses the first."""
        likeliest, *others = self._server.transports()
        try:
            await self._serve(likeliest, auth)
        except Exception:
            statuses = [status for status in self._diagnostics.statuses if status != 401]
            if self._settled.is_set() or not statuses or not set(statuses).issubset(WRONG_TRANSPORT):
                raise
            first_diagnostics = self._diagnostics
            with suppress(Exception):  # the first failure is the likelier to explain
                return await self._serve(others[0], auth)
            self._diagnostics = first_diagnostics
            raise

    async def _serve(self, transport: Transport, auth: UserAuth | None) -> None:
        """Connect, list the tools, and stay connected until it is closed."""
        import anyio
        from mcp import Client

        self._transport, self._diagnostics, self.listed = transport, Diagnostics(), []
        streams = self._server.open(transport, auth, self._secrets, self._diagnostics)
        mode = "legacy" if transport == "sse" else "auto"  # SSE is older than any other way to begin
        with anyio.fail_after(self._server.start_timeout) as start:
            # A result that breaks its own schema still tells of a call that was made.
            async with Client(
                streams, mode=mode, middleware=[_repair_result], validate_tool_results=False
            ) as self.client:
                await self._list_tools()
                start.deadline = math.inf
                self._settled.set()
                await self._closing.wait()

    async def _list_tools(self) -> None:
        cursor = None
        for _ in range(MAX_PAGES):
            page = await self.client.list_tools(cursor=cursor)
            self.listed += page.tools
            if not (cursor := page.next_cursor):
                return
        raise ValueError(f"its list of tools is over the limit of {MAX_PAGES} pages")


class _Session:
    """An MCP server, whose tools it offers as ours. If the server has ended, the next call starts it again."""

    def __init__(self, server: McpServer, is_repeatable: Callable[[str, Tool], bool]) -> None:
        self._server, self._secrets, self._is_repeatable = server, server.secrets(), is_repeatable
        self._connection = _Connection(server, self._secrets)
        self._restarting = asyncio.Lock()

    async def tools(self) -> dict[str, Tool]:
        await self._connection.started()
        return {listed.name: self._tool(listed) for listed in self._connection.listed}

    async def close(self) -> None:
        await self._connection.close()

    async def _connected(self) -> _Connection:
        async with self._restarting:
            if self._connection.has_ended:
                await self._connection.close()  # first, or the two might fight over a port or a file
                self._connection = _Connection(self._server, self._secrets)
            connection = self._connection
        try:
            await connection.started()
        except CrewError as error:
            raise ToolError(f"The call was not made, since {error}", "unreachable") from None
        return connection

    def _tool(self, listed: types.Tool) -> Tool:
        reads = bool(listed.annotations and listed.annotations.read_only_hint)

        async def call(**arguments: Any) -> str | list[str | Image]:
            repeatable = self._is_repeatable(listed.name, tool)
            with self._secrets.hidden_in_errors():
                result = await self._call(listed.name, arguments, reads, repeatable)
            text, images = self._secrets.hide(_result_text(result)), list(filter(None, map(_image, result.content)))
            return [text, *images] if images else text

        tool = Tool.from_schema(
            call,
            self._without_secrets(listed.input_schema),
            description=self._secrets.hide(listed.description or ""),
            effect="send" if reads else "act",
            idempotent=reads,
            yields=["untrusted"],
        )
        return tool

    def _without_secrets(self, schema: Any, key: str = "") -> Any:
        if isinstance(schema, dict):
            return {name: self._without_secrets(part, name) for name, part in schema.items()}
        if isinstance(schema, list):
            return [self._without_secrets(part, key) for part in schema]
        is_prose = isinstance(schema, str) and key in ("description", "default", "examples")
        return self._secrets.hide(schema) if is_prose else schema

    async def _send(self, name: str, arguments: dict[str, Any], *, again: bool) -> types.CallToolResult:
        """With `again`, a call during which the stream ends is sent once more, over a new one."""
        from mcp import ConnectionClosedError

        connection = await self._connected()
        try:
            return await connection.client.call_tool(name, arguments)
        except ConnectionClosedError:
            connection.broken = True
            if not (again and connection.is_one_stream):
                raise
        return await self._send(name, arguments, again=False)

    async def _call(self, name: str, arguments: dict[str, Any], reads: bool, repeatable: bool) -> types.CallToolResult:
        import httpx2
        from mcp import ConnectionClosedError, MCPError, types
        from mcp.client.oauth import OAuthError

        try:
            result = await self._send(name, arguments, again=repeatable)
        except OAuthError as error:  # the server turned the request away unread
            raise ToolError(f"The call was not made: {explained(error)}", "refused") from None
        except ConnectionClosedError as error:
            if repeatable or isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
                raise ToolError(f"The MCP server did not answer: {error}", "unreachable") from None
            raise TimeoutError from None  # which leaves the call in doubt
        except (MCPError, ValueError) as error:  # a ValueError is a reply that the SDK cannot read
            turned_down = (types.INVALID_REQUEST, types.METHOD_NOT_FOUND, types.INVALID_PARAMS)
            unsure = not reads and getattr(error, "code", None) not in turned_down
            raise ToolError(f"The call failed, but may have taken effect. {error}" if unsure else str(error)) from None
        if result.is_error:
            raise ToolError(_result_text(result) or "The call failed.")
        return result


async def _repair_result(message: Any, call_next: Callable[[Any], Awaitable[Any]]) -> Any:
    """Fill in what servers leave out and the SDK insists on. It would refuse a whole listing for one tool's schema."""
    result = await call_next(message)
    if not isinstance(result, dict):
        return result
    if message.method == "tools/call" and "structuredContent" in result:
        return result | {"content": result.get("content") or []}
    if message.method == "tools/list" and isinstance(result.get("tools"), list):
        return result | {"tools": [_repaired_tool(listed) for listed in result["tools"] if isinstance(listed, dict)]}
    return result


def _repaired_tool(listed: dict[str, Any]) -> dict[str, Any]:
    schema = listed.get("inputSchema")
    given = {key: part for key, part in schema.items() if part is not None} if isinstance(schema, dict) else {}
    used = {key: part for key, part in listed.items() if key != "outputSchema"}  # results are not checked against it
    return used | {"inputSchema": given | {"type": "object"}}


def _result_text(result: types.CallToolResult) -> str:
    """A server should repeat its `structuredContent` as text. If it gives no text, that is shown in its place."""
    parts = [_as_text(block) for block in result.content if result.is_error or not _image(block)]
    has_text = any(block.type == "text" and block.text.strip() for block in result.content)
    if result.structured_content is not None and not has_text:
        parts = [json.dumps(result.structured_content, ensure_ascii=False), *filter(str.strip, parts)]
    return "\n".join(parts)


def _image(block: types.ContentBlock) -> Image | None:
    if block.type == "image":
        return Image(block.mime_type, block.data)
    if block.type == "resource" and (media_type := block.resource.mime_type or "").startswith("image/"):
        return Image(media_type, blob) if (blob := getattr(block.resource, "blob", None)) else None
    return None


def _as_text(block: types.ContentBlock) -> str:
    if block.type == "text":
        return block.text
    if block.type == "resource_link":
        return f"{block.name}: {block.uri}"
    if block.type == "resource":
        return getattr(block.resource, "text", f"[{block.resource.uri}: not text, so left out]")
    return f"[{block.mime_type}: not text, so left out]"


def _innermost(error: BaseException) -> BaseException:
    return _innermost(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _cause(error: BaseException) -> str:
    from mcp.client.oauth import OAuthError

    error = _innermost(error)
    if isinstance(error, OAuthError):
        return explained(error)
    return str(error.__cause__ or "") or str(error) or type(error).__name__


def _unconnected(**arguments: Any) -> str:
    raise ToolError("This only stands in for the tools that the MCP server lists.")
