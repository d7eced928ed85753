import json

import aiohttp

from tool_loop import MAX_TOKENS, MODEL, SYSTEM, TASK, look_up

SCHEMA = {"type": "object", "properties": {"number": {"type": "integer"}}, "required": ["number"]}
TOOL = {"name": "look_up", "description": look_up.__doc__, "input_schema": SCHEMA}
REQUEST = {"model": MODEL, "max_tokens": MAX_TOKENS, "system": SYSTEM, "tools": [TOOL], "stream": True}


async def prepare(url):
    session = aiohttp.ClientSession()

    async def events(messages):
        async with session.post(f"{url}/messages", json=REQUEST | {"messages": messages}) as reply:
            async for line in reply.content:
                if line.startswith(b"data: "):
                    yield json.loads(line.removeprefix(b"data: "))

    async def run():
        messages, pieces = [{"role": "user", "content": TASK}], []
        while True:
            text, arguments, block = "", "", {}
            async for event in events(messages):
                block, delta = event.get("content_block", block), event.get("delta", {})
                if "text" in delta:
                    pieces.append(delta["text"])
                    text += delta["text"]
                arguments += delta.get("partial_json", "")
            if block["type"] != "tool_use":
                return pieces
            block["input"] = json.loads(arguments)
            result = {"type": "tool_result", "tool_use_id": block["id"], "content": await look_up(**block["input"])}
            messages.append({"role": "assistant", "content": [{"type": "text", "text": text}, block]})
            messages.append({"role": "user", "content": [result]})

    return run
