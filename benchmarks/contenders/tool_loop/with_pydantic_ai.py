from pydantic_ai import Agent, PartDeltaEvent, PartStartEvent, TextPart, TextPartDelta
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider

from tool_loop import MAX_TOKENS, MODEL, SYSTEM, TASK, look_up


async def prepare(url):
    model = AnthropicModel(MODEL, provider=AnthropicProvider(base_url=url.removesuffix("/v1")))
    agent = Agent(model, instructions=SYSTEM, tools=[look_up], model_settings={"max_tokens": MAX_TOKENS})

    async def run():
        pieces = []

        async def collect(context, events):
            async for event in events:
                match event:
                    case (
                        PartStartEvent(part=TextPart(content=text))
                        | PartDeltaEvent(delta=TextPartDelta(content_delta=text))
                    ):
                        pieces.append(text)

        await agent.run(TASK, event_stream_handler=collect)
        return pieces

    return run
