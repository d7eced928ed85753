from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic

from tool_loop import MAX_TOKENS, MODEL, SYSTEM, TASK, look_up


async def prepare(url):
    model = ChatAnthropic(model=MODEL, base_url=url.removesuffix("/v1"), max_tokens=MAX_TOKENS)
    graph = create_agent(model, [look_up], system_prompt=SYSTEM)

    async def run():
        chunks = graph.astream({"messages": [("user", TASK)]}, stream_mode="messages")
        return [chunk.text async for chunk, _ in chunks if chunk.type == "AIMessageChunk"]

    return run
