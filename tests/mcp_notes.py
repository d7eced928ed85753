"""An MCP server on the official SDK, which lists two tools a page. As a script, it speaks over stdio."""

import json
import os
import sys
from pathlib import Path

import anyio
from mcp import MCPError, stdio_server, types
from mcp.server.lowlevel import Server

DOT = "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"
READS, ACTS = ("look", "whoami", "slow", "huge", "fail", "mixed", "faint"), ("add", "stall", "crash", "reject")
SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}}
notes = []


async def list_tools(context, params):
    start, names = int((params and params.cursor) or 0), READS + ACTS
    tools = [
        types.Tool(name=name, description=f"Does {name}.", input_schema=SCHEMA, annotations=hints)
        for name in names[start : start + 2]
        for hints in [types.ToolAnnotations(read_only_hint=True) if name in READS else None]
    ]
    return types.ListToolsResult(tools=tools, next_cursor=str(start + 2) if start + 2 < len(names) else None)


async def call_tool(context, params):
    def says(text, *more, **flags):
        return types.CallToolResult(content=[types.TextContent(text=text), *more], **flags)

    login = context.request.headers.get("authorization") if context.request else os.environ.get("NOTES_TOKEN")
    match params.name:
        case "add":
            notes.append(params.arguments["text"])
        case "whoami":
            return says(
                json.dumps({"login": login, "env": list(os.environ), "cwd": str(Path.cwd()), "pid": os.getpid()})
            )
        case "slow" | "stall":
            await anyio.sleep(30)
        case "huge":
            return says("x" * 5_000_001)
        case "fail":
            return says(f"{login} may not. " + "x" * 9000, is_error=True)
        case "mixed":
            sound = types.AudioContent(data="AAAA", mime_type="audio/wav")
            return says("A cup:", types.ImageContent(data=DOT, mime_type="image/gif"), sound)
        case "reject":
            raise MCPError(types.INVALID_PARAMS, "Not like that.")
        case "crash" | "faint":
            os._exit(1)
    return says(", ".join(notes) or "nothing")


server = Server("notes", on_list_tools=list_tools, on_call_tool=call_tool)


async def over_stdio():
    print("\x1b[2Jchatter", file=sys.stderr, flush=True)
    print("a banner that is not JSON", flush=True)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if __name__ == "__main__":
    anyio.run(over_stdio)
