"""Its agents keep their conversations, so each run makes its own. Chaining them by hand is faster than a team."""

from autogen_agentchat.agents import AssistantAgent
from autogen_ext.models.openai import OpenAIChatCompletionClient
from work import MODEL, ROLES, TASK, system


async def prepare(url):
    client = OpenAIChatCompletionClient(model=MODEL, base_url=url)

    async def run():
        seen = [TASK]
        for role in ROLES:
            agent = AssistantAgent(role, client, system_message=system(role))
            seen.append((await agent.run(task="\n\n".join(seen))).messages[-1].content)
        return seen[-1]

    return run
