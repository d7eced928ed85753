"""It reaches Anthropic's format through LiteLLM."""

from agents import Agent, ModelSettings, Runner, function_tool, set_tracing_disabled
from agents.extensions.models.litellm_model import LitellmModel

from tool_loop import MAX_TOKENS, MAX_TURNS, MODEL, SYSTEM, TASK, look_up


async def prepare(url):
    set_tracing_disabled(True)
    model = LitellmModel(f"anthropic/{MODEL}", base_url=url.removesuffix("/v1"))
    settings = ModelSettings(max_tokens=MAX_TOKENS)
    agent = Agent(
        "researcher", instructions=SYSTEM, model=model, model_settings=settings, tools=[function_tool(look_up)]
    )

    async def run():
        events = Runner.run_streamed(agent, TASK, max_turns=MAX_TURNS).stream_events()
        raw = (event.data async for event in events if event.type == "raw_response_event")
        return [data.delta async for data in raw if data.type == "response.output_text.delta"]

    return run
