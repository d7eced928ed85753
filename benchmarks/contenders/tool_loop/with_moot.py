"""Its journal is on a file, the default store."""

from moot import Crew, tool
from tool_loop import MAX_TOKENS, MAX_TURNS, MODEL, SYSTEM, TASK, look_up


async def prepare(url):
    price = {"input": 3, "output": 15}
    model = {"name": f"anthropic:{MODEL}", "base_url": url, "max_tokens": MAX_TOKENS, "price": price}
    agent = {"instructions": SYSTEM, "tools": [tool(effect="read")(look_up)], "max_turns": MAX_TURNS}
    steps = [{"name": "note", "agent": "researcher"}]
    crew = Crew(model=model, agents={"researcher": agent}, protocol={"type": "pipeline", "steps": steps})

    async def run():
        return [message.body async for message in crew.stream(TASK, deltas=True) if message.kind == "delta"]

    return run
