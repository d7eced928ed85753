from agents import Agent, OpenAIChatCompletionsModel, Runner, set_tracing_disabled
from openai import AsyncOpenAI

from pipeline import MODEL, ROLES, TASK, system


async def prepare(url):
    set_tracing_disabled(True)
    model = OpenAIChatCompletionsModel(MODEL, AsyncOpenAI(base_url=url))
    agents = [Agent(role, instructions=system(role), model=model) for role in ROLES]

    async def run():
        seen = [TASK]
        for agent in agents:
            seen.append((await Runner.run(agent, "\n\n".join(seen))).final_output)
        return seen[-1]

    return run
