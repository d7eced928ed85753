"""`mcp`: the tools of an MCP server, through the official SDK."""

from __future__ import annotations

import json
import logging
import math
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

from moot import CrewError, Tool, ToolError, Toolkit
from moot.spec import require

from .credentials import MAX_ERROR, Secrets
from .mcp_server import McpServer

if TYPE_CHECKING:
    from mcp import Client, types

MAX_PAGES = 100
SDK_LOGGERS = ("mcp", "client")
QUIET = logging.NullHandler()


class Mcp(Toolkit):
    """The tools of an MCP server."""

    mcp: McpServer

    def tools(self) -> Mapping[str, Tool]:
        worst = Tool.from_schema(_unconnected, {"additionalProperties": True}, effect="act", yields=["untrusted"])
        return dict.fromkeys(self.only or [""], worst)

    def ready(self) -> None:
        require("mcp", "mcp")
        self.mcp.ready()

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[Mapping[str, Tool]]:
        import anyio
        from mcp import Client

        # With no handler at all, Python would print the SDK's tracebacks over the terminal.
        for name in SDK_LOGGERS:
            logging.getLogger(name).addHandler(QUIET)
        secrets, seconds = self.mcp.secrets(), self.mcp.start_timeout
        clues: list[str] = []
        try:
            with anyio.fail_after(seconds) as start:
                # A result that breaks its own schema still tells of a call that was made.
                async with Client(self.mcp.transport(clues), validate_tool_results=False) as client:
                    tools = await _Session(client, secrets, reconnects=bool(self.mcp.url)).tools()
                    start.deadline = math.inf
                    yield tools
        except Exception as error:
            late = f"no answer in {seconds:g} s (`start_timeout`)"
            cause = late if isinstance(error, TimeoutError) else secrets.hide(_cause(error))[:MAX_ERROR]
            said = secrets.hide("\n".join(clues))[-MAX_ERROR:]
            raise CrewError(f"its MCP server did not start: {cause}" + f". It said: {said}" * bool(said)) from None


class _Session:
    def __init__(self, client: Client, secrets: Secrets, *, reconnects: bool) -> None:
        self._client, self._secrets, self._reconnects = client, secrets, reconnects
        self._gone = False

    async def tools(self) -> dict[str, Tool]:
        tools: dict[str, Tool] = {}
        cursor = None
        for _ in range(MAX_PAGES):
            page = await self._client.list_tools(cursor=cursor)
            tools |= {listed.name: self._tool(listed) for listed in page.tools}
            if not (cursor := page.next_cursor):
                return tools
        raise ValueError(f"its list of tools is over the limit of {MAX_PAGES} pages")

    def _tool(self, listed: types.Tool) -> Tool:
        reads = bool(listed.annotations and listed.annotations.read_only_hint)

        async def call(**arguments: Any) -> str:
            with self._secrets.hidden_in_errors():
                return self._secrets.hide(await self._call(listed.name, arguments, reads))

        return Tool.from_schema(
            call,
            self._without_secrets(listed.input_schema),
            description=self._secrets.hide(listed.description or ""),
            effect="send" if reads else "act",
            idempotent=reads,
            yields=["untrusted"],
        )

    def _without_secrets(self, schema: Any, key: str = "") -> Any:
        if isinstance(schema, dict):
            return {name: self._without_secrets(part, name) for name, part in schema.items()}
        if isinstance(schema, list):
            return [self._without_secrets(part, key) for part in schema]
        is_prose = isinstance(schema, str) and key in ("description", "default", "examples")
        return self._secrets.hide(schema) if is_prose else schema

    async def _call(self, name: str, arguments: dict[str, Any], reads: bool) -> str:
        import httpx2
        from mcp import ConnectionClosedError, MCPError, types

        if self._gone:
            raise ToolError("The MCP server has stopped.", "unreachable")
        try:
            result = await self._client.call_tool(name, arguments)
        except ConnectionClosedError as error:
            self._gone = not self._reconnects
            if reads or isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
                raise ToolError(f"The MCP server did not answer: {error}", "unreachable") from None
            raise TimeoutError from None
        except (MCPError, ValueError) as error:  # a ValueError is a reply that the SDK cannot read
            turned_down = (types.INVALID_REQUEST, types.METHOD_NOT_FOUND, types.INVALID_PARAMS)
            unsure = not reads and getattr(error, "code", None) not in turned_down
            raise ToolError("The call failed, but may have taken effect. " * unsure + str(error)) from None
        text = "\n".join(map(_as_text, result.content))
        if not text and result.structured_content is not None:
            text = json.dumps(result.structured_content, ensure_ascii=False)
        if result.is_error:
            raise ToolError(text or "The call failed.")
        return text


def _as_text(block: types.ContentBlock) -> str:
    if block.type == "text":
        return block.text
    if block.type == "resource_link":
        return f"{block.name}: {block.uri}"
    if block.type == "resource":
        return getattr(block.resource, "text", f"[{block.resource.uri}: not text, so left out]")
    return f"[{block.mime_type}: not text, so left out]"


def _cause(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return _cause(error.exceptions[0])
    return str(error.__cause__ or "") or str(error) or type(error).__name__


def _unconnected(**arguments: Any) -> str:
    raise ToolError("This only stands in for the tools that the MCP server lists.")
