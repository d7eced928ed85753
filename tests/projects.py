"""CrewAI projects and AutoGen teams, in the forms that their users write."""

import json
from pathlib import Path
from textwrap import indent

import yaml
from click.testing import CliRunner
from support import write

from moot.cli import main

AGENTS = """
    scout:
      role: >
        {topic} Scout
      goal: Find facts on {topic}
      backstory: You are the scout.
    writer:
      role: Writer
      goal: Write clearly
      backstory: You are the writer.
    editor:
      role: Editor
      goal: Cut what is not needed
      backstory: You are the editor.
"""
DOERS = {"gather": "scout", "compare": "scout", "draft": "writer", "polish": "editor", "title": "writer"}
TASKS = "".join(
    f"{name}:\n  description: Do the {name} job on {{topic}}.\n  expected_output: The {name} notes.\n" for name in DOERS
)
# The arguments that each task is given in Python.
ORDERS = {
    "sequential": {},
    "context": {"compare": "context=[]", "draft": "context=[self.gather()]", "title": "context=[self.polish()]"},
    "async": {
        "compare": "async_execution=True",
        "draft": "async_execution=True, context=[self.gather()]",
        "polish": "context=[self.draft()]",
    },
}


def crewai_project(tasks=(), agents=(), crew="", top="", members="", kickoff="inputs={'topic': 'tides'}"):
    """A @CrewBase project in ./desk whose tasks have their agents in Python alone."""
    tasks, agents = dict(tasks), dict(agents)
    methods = [
        f"@agent\ndef the_{name}(self):\n    return Agent(config=self.agents_config['{name}'], {agents.get(name, '')})"
        for name in ("scout", "writer", "editor")
    ] + [
        f"@task\ndef {name}(self):\n"
        f"    return Task(config=self.tasks_config['{name}'], agent=self.the_{doer}(), {tasks.get(name, '')})"
        for name, doer in DOERS.items()
    ]
    methods += [members, f"@crew\ndef crew(self):\n    return Crew(agents=self.agents, tasks=self.tasks, {crew})"]
    head = (
        "from crewai import LLM, Agent, Crew, Process, Task\nfrom crewai.project import CrewBase, agent, crew, task\n"
    )
    write("desk/src/desk/config/agents.yaml", AGENTS)
    write("desk/src/desk/config/tasks.yaml", TASKS)
    write("desk/src/desk/crew.py", f"{head}{top}\n@CrewBase\nclass Desk:\n" + indent("\n\n".join(methods), "    "))
    write("desk/src/desk/main.py", f"from desk.crew import Desk\n\ndef run():\n    Desk().crew().kickoff({kickoff})\n")
    return "desk"


def part(provider, kind="other", **config):
    return {"provider": provider, "component_type": kind, "version": 1, "config": config}


def client(**config):
    return part("autogen_ext.models.openai.OpenAIChatCompletionClient", "model", **{"model": "gpt-4o"} | config)


def assistant(name, **config):
    usual = {
        "model_client": client(),
        "description": f"Does the {name} work.",
        "system_message": f"You are the {name}.",
        "reflect_on_tool_use": False,
        "tool_call_summary_format": "{result}",
    }
    return part("autogen_agentchat.agents.AssistantAgent", "agent", name=name, **usual | config)


def ending(kind, **config):
    return part(f"autogen_agentchat.conditions.{kind}Termination", "termination", **config)


def either(*conditions):
    return part("autogen_agentchat.base.OrTerminationCondition", "termination", conditions=list(conditions))


def team(kind="RoundRobinGroupChat", participants=None, until=None, **config):
    participants = participants or [assistant(name) for name in ("planner", "writer", "critic")]
    if kind == "SelectorGroupChat":
        prompt = "Choose from {participants}.\n{roles}\n{history}"
        config = {"model_client": client(), "selector_prompt": prompt, "allow_repeated_speaker": False} | config
    provider = f"autogen_agentchat.teams.{kind}"
    return part(provider, "team", participants=participants, termination_condition=until, **config)


def saved(data, name="team.json"):
    return write(name, json.dumps(data, indent=1))


def run_import(*arguments):
    return CliRunner().invoke(main, ["import", *map(str, arguments)], catch_exceptions=False)


def imported(*arguments):
    """The crew file as data, and its notes. Each of those must be both on stderr and in the file."""
    done = run_import(*arguments, "--force")
    assert done.exit_code == 0, done.stderr
    text = Path("crew.yaml").read_text(encoding="utf-8")
    lines = text.split("\n")
    for note in done.stderr.splitlines():
        _, line, words = note.split(":", 2)
        assert lines[int(line) - 1].strip().startswith(f"# NOTE: {words.split()[0]}")
    assert text.count("# NOTE: ") == len(done.stderr.splitlines())
    return yaml.safe_load(text), done.stderr
