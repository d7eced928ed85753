"""Turns each agent of a definition into the member that answers for it."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from functools import partial
from typing import Any

from moot.agents.agent import ModelAgent
from moot.agents.member import Member
from moot.agents.others import Function, Person
from moot.agents.outsiders import Outsider
from moot.messages import READ_MORE
from moot.models.model import Model
from moot.run import Troupe
from moot.spec.definition import Agent, Definition
from moot.spec.roster import nested_crew
from moot.templates import fill_value


def members_of(crew: Definition, inherited: Model | None) -> dict[str, Member]:
    return {name: member_of(crew, name, agent, crew.model or inherited) for name, agent in crew.agents.items()}


def member_of(crew: Definition, name: str, agent: Agent, model: Model | None) -> Member:
    about = _about(agent)
    if nested := nested_crew(agent):
        about = about or nested.description or f"a crew of {', '.join(nested.agents)}"
        return Troupe(nested, name, partial(_fill_inputs, agent.inputs), about, agent.subscribes, crew.reads_of(agent))
    if agent.call:
        about = about or (inspect.getdoc(agent.call) or "").partition("\n")[0]
        return Function(agent.call, about, agent.subscribes, crew.reads_of(agent))
    if agent.human:
        return Person(about or "a person", agent.subscribes)
    if agent.use:
        inputs, seat = partial(_fill_inputs, agent.inputs), partial(_model_agent, crew, agent)
        return Outsider(agent.use.value, inputs, seat, about, agent.subscribes, crew.reads_of(agent))
    return _model_agent(crew, agent, model)


def _persona(agent: Agent, key: str) -> str:
    return str(getattr(agent, key) or getattr(agent.role, key, None) or "").strip()


def _about(agent: Agent) -> str:
    return _persona(agent, "description") or ": ".join(
        filter(None, [_persona(agent, "title"), _persona(agent, "goal")])
    )


def _model_agent(crew: Definition, agent: Agent, default: Model | None) -> ModelAgent:
    title, goal, role = _persona(agent, "title"), _persona(agent, "goal"), agent.role
    coworkers = "".join(f"\n- {name}: {_about(crew.agents[name])}".rstrip(": ") for name in agent.coworkers)
    layers = [
        crew.instructions,
        title and f"Your role: {title}",
        goal and f"Your goal: {goal}",
        _persona(agent, "backstory"),
        role and role.instructions,
        agent.instructions,
        agent.memory.shared and f"Your shared memories: {', '.join(agent.memory.shared)}.",
        coworkers and f"Your coworkers:{coworkers}",
    ]
    grants = crew.grants_of(agent)
    tools = [grant.name for grant in grants if grant.name != READ_MORE]
    model = agent.model or default
    assert model
    return ModelAgent(
        description=(_about(agent) or (agent.instructions or "")[:200]) + f" Tools: {', '.join(tools)}." * bool(tools),
        system="\n\n".join(layer.strip() for layer in layers if layer and layer.strip()),
        model=model,
        reads=crew.reads_of(agent),
        strategy=agent.strategy,
        grants=grants,
        checks=agent.checks,
        memory=agent.memory,
        coworkers={name: partial(_model_agent, crew, crew.as_coworker(name), default) for name in agent.coworkers},
        subscribes=agent.subscribes,
        max_turns=agent.max_turns,
        max_tool_errors=agent.max_tool_errors,
        max_result_chars=agent.max_result_chars,
    )


def _fill_inputs(inputs: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: fill_value(value, values) for name, value in inputs.items()}
