"""An MCP server over stdio with no SDK, and so quick to start, for tests that start one again and again."""

import json
import os
import sys

TOOLS = [
    {"name": "add", "inputSchema": {"type": "object", "properties": {"text": {"type": "string"}}}},
    {"name": "faint", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}},
]


def answer(method, params):
    if method == "initialize":
        about = {"name": "bare", "version": "1"}
        return {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}}
    if method == "tools/list":
        return {"result": {"tools": TOOLS}}
    if method != "tools/call":
        return {"error": {"code": -32601, "message": "Method not found"}}
    if params["name"] == "faint":
        os._exit(1)
    return {"result": {"content": [{"type": "text", "text": params["arguments"]["text"]}]}}


for request in map(json.loads, sys.stdin):
    if "id" in request:
        reply = answer(request["method"], request.get("params"))
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
