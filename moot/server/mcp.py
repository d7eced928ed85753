"""Each crew as a tool over MCP."""

from __future__ import annotations

import asyncio
from contextlib import aclosing
from importlib.metadata import version
from typing import Any

from fastapi import HTTPException
from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import Receive, Scope, Send

from moot.core.errors import CrewError, Fault, MootError, unknown
from moot.core.messages import MAX_BYTES, as_text, plain
from moot.core.result import Result
from moot.runtime.crew import Crew
from moot.server.privacy import result_for, unfinished
from moot.server.refusals import error_message
from moot.server.service import Service
from moot.server.tokens import Caller
from moot.spec.crew_tool import about, arguments_of, tool_name

Context = ServerRequestContext[Any, Any]


async def serve_request(scope: Scope, receive: Receive, send: Send) -> None:
    """No session is kept, so each request is served for its own token."""
    server = _server(scope["moot.service"], scope["moot.caller"])
    manager = StreamableHTTPSessionManager(server, stateless=True, max_request_body_size=MAX_BYTES)
    async with manager.run():
        await manager.handle_request(scope, receive, send)


async def serve_stdio(service: Service) -> None:
    """Serve MCP on standard input and output, to the operator."""
    server = _server(service, Caller())
    try:
        async with stdio_server() as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())
    finally:
        await service.close()


def _server(service: Service, caller: Caller) -> Server[Any]:
    crews: dict[str, Crew] = {}
    for crew in service.crews.values():
        name = tool_name(crew)[:56]
        crews[f"{name}-{len(crews) + 1}" if name in crews else name] = crew

    async def list_tools(_: Context, __: object) -> types.ListToolsResult:
        tools = [
            types.Tool(name=name, title=crew.name, description=about(crew), input_schema=arguments_of(crew))
            for name, crew in crews.items()
        ]
        return types.ListToolsResult(tools=tools)

    async def call_tool(context: Context, call: types.CallToolRequestParams) -> types.CallToolResult:
        if call.name not in crews:
            raise MCPError(types.INVALID_PARAMS, unknown("tool", call.name[:200], crews))
        try:
            result = result_for(caller, await _run(service, caller, crews[call.name], call.arguments or {}, context))
        except (MootError, HTTPException) as error:
            return types.CallToolResult(content=[types.TextContent(text=error_message(error))], is_error=True)
        done = result.status == "done"
        text = types.TextContent(text=as_text(result.output) if done else unfinished(result))
        return types.CallToolResult(content=[text], structured_content=plain(result), is_error=not done)

    return Server("moot", version=version("moot"), on_list_tools=list_tools, on_call_tool=call_tool)


async def _run(service: Service, caller: Caller, crew: Crew, arguments: dict[str, Any], context: Context) -> Result:
    inputs = dict(arguments)
    if not isinstance(task := inputs.pop("task", None), str):
        raise CrewError([Fault(("task",), "expected text")])
    handle = await service.start(caller, crew, task, inputs=inputs)
    try:
        async with aclosing(handle.stream(kinds=["reply"])) as replies:
            async for reply in replies:
                await context.session.report_progress(reply.seq, message=f"{reply.sender} has answered")
        return await handle.result()
    except asyncio.CancelledError:
        service.abandon(handle)
        raise
