"""It makes a client for each call, so it is given one HTTP client to share."""

from ag2 import Agent
from ag2.config import OpenAIConfig
from openai import DefaultAsyncHttpxClient

from pipeline import MODEL, ROLES, TASK, system


async def prepare(url):
    config = OpenAIConfig(model=MODEL, base_url=url, http_client=DefaultAsyncHttpxClient())
    agents = [Agent(role, prompt=system(role), config=config) for role in ROLES]

    async def run():
        seen = [TASK]
        for agent in agents:
            seen.append((await agent.ask("\n\n".join(seen))).body)
        return seen[-1]

    return run
