from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from pipeline import MODEL, ROLES, TASK, system


async def prepare(url):
    model = OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=url))
    agents = [Agent(model, instructions=system(role)) for role in ROLES]

    async def run():
        seen = [TASK]
        for agent in agents:
            seen.append((await agent.run("\n\n".join(seen))).output)
        return seen[-1]

    return run
