"""A CrewAI agent or crew as a member, and a crew as a CrewAI tool."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Unpack

from pydantic import Field, create_model

from moot.core.concurrency import call_off_loop
from moot.core.errors import StepError
from moot.core.messages import Usage
from moot.core.plugins import require
from moot.interop.hosting import answer_of

if TYPE_CHECKING:
    from moot.runtime.crew import Crew, RunOptions


async def take_turn(member: Any, prompt: str, inputs: Mapping[str, Any]) -> tuple[str, Usage]:
    """Have a CrewAI agent or crew answer a prompt. Returns its words, and the usage that it reports."""
    output = await call_off_loop(_kick_off, member, prompt, inputs)
    spent = output.token_usage
    usage = Usage(
        calls=spent.successful_requests, input_tokens=spent.prompt_tokens, output_tokens=spent.completion_tokens
    )
    return output.raw, usage


def _kick_off(member: Any, prompt: str, inputs: Mapping[str, Any]) -> Any:
    """On a copy, since theirs keep the state of a run, and ours may serve many at once."""
    crewai = require("crewai", "crewai")
    if isinstance(member, type):  # a @CrewBase class
        member = member().crew()
    if isinstance(member, crewai.Agent):
        task = crewai.Task(description="{prompt}", expected_output="What is asked for above.", agent=member.copy())
        crew = crewai.Crew(agents=[task.agent], tasks=[task], verbose=member.verbose)
    elif isinstance(member, crewai.Crew):
        crew = member.copy()
    else:
        raise StepError(f"a CrewAI {type(member).__name__} cannot take a seat; give an Agent or a Crew")
    for agent in filter(None, [*crew.agents, crew.manager_agent]):
        agent.llm = _uncounted(agent.llm)
    if crew.manager_llm and not isinstance(crew.manager_llm, str):
        crew.manager_llm = _uncounted(crew.manager_llm)
    if not any("{prompt}" in task.description for task in crew.tasks):
        for task in crew.tasks:
            task.description += "\n\n{prompt}"
    if missing := sorted(crew.fetch_inputs() - {*inputs, "prompt"}):
        raise StepError(f"its placeholder {{{missing[0]}}} has no value; give it under this member's `inputs`")
    return crew.kickoff(inputs={**inputs, "prompt": prompt})


def _uncounted(llm: Any) -> Any:
    """A copy of an LLM shares its running totals, which a crew reports once for each agent that has them."""
    llm = copy.copy(llm)
    llm._token_usage = dict.fromkeys(llm._token_usage, 0)  # noqa: SLF001 (CrewAI has no public way)
    return llm


def crewai_tool(crew: Crew, **options: Unpack[RunOptions]) -> Any:
    """A CrewAI tool that runs the crew. The model gives the task, and any input that `inputs` leaves out."""
    from moot.spec.crew_tool import about, tool_name

    tools = require("crewai.tools", "crewai")
    fixed = options.pop("inputs", None) or {}
    asked = [name for name, spec in crew.inputs.items() if name not in fixed and spec.required]
    fields: dict[str, Any] = {"task": (str, Field(description="All that it needs to know. It sees nothing else."))}
    fields |= {name: (str, Field(description=crew.inputs[name].description)) for name in asked}

    class MootCrew(tools.BaseTool):  # type: ignore[misc, name-defined]
        def _run(self, task: str, **inputs: Any) -> str:
            from moot.runtime.runtime import default_runtime

            answering = answer_of(crew, task, {**options, "inputs": {**inputs, **fixed}})
            return (options.get("runtime") or default_runtime()).resources.wait(answering)[0]

    return MootCrew(name=tool_name(crew), description=about(crew), args_schema=create_model("Arguments", **fields))
