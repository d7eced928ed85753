"""Its agents keep their conversations, so each run makes its own, on one shared client and tool."""

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.messages import ModelClientStreamingChunkEvent
from autogen_core.tools import FunctionTool
from autogen_ext.models.anthropic import AnthropicChatCompletionClient

from tool_loop import MAX_TOKENS, MAX_TURNS, MODEL, SYSTEM, TASK, look_up

ABILITIES = {"function_calling": True, "vision": True, "json_output": True, "structured_output": False}


async def prepare(url):
    client = AnthropicChatCompletionClient(
        model=MODEL,
        base_url=url.removesuffix("/v1"),
        max_tokens=MAX_TOKENS,
        model_info=ABILITIES | {"family": "unknown"},
    )
    tools = [FunctionTool(look_up, look_up.__doc__)]

    async def run():
        agent = AssistantAgent(
            "researcher",
            client,
            tools=tools,
            system_message=SYSTEM,
            model_client_stream=True,
            max_tool_iterations=MAX_TURNS,
        )
        events = agent.run_stream(task=TASK)
        return [event.content async for event in events if isinstance(event, ModelClientStreamingChunkEvent)]

    return run
