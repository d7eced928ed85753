"""Its agents keep their conversations, so each run makes its own."""

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_ext.models.openai import OpenAIChatCompletionClient

from pipeline import MODEL, ROLES, TASK, system


async def prepare(url, team=None, **options):
    client = OpenAIChatCompletionClient(model=MODEL, base_url=url, **options)

    async def run_team():
        agents = [AssistantAgent(role, client, system_message=system(role)) for role in ROLES]
        return (await RoundRobinGroupChat(agents, max_turns=len(agents)).run(task=TASK)).messages[-1].content

    async def run():
        seen = [TASK]
        for role in ROLES:
            agent = AssistantAgent(role, client, system_message=system(role))
            seen.append((await agent.run(task="\n\n".join(seen))).messages[-1].content)
        return seen[-1]

    return run_team if team else run
