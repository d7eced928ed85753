"""Each function makes its member anew for a turn, so `moot check` needs no key."""

import os

os.environ.setdefault("CREWAI_DISABLE_TELEMETRY", "true")

from autogen_agentchat.agents import AssistantAgent
from autogen_ext.models.openai import OpenAIChatCompletionClient
from crewai import Agent


def researcher():
    return Agent(
        role="Researcher",
        goal="Make the case from evidence",
        backstory="You say how well each claim is established.",
        llm="openai/gpt-4o-mini",
    )


def critic():
    client = OpenAIChatCompletionClient(model="gpt-4o-mini")
    return AssistantAgent("critic", client, system_message="You find what is unproven in an argument.")
