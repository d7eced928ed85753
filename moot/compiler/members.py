"""Turns each agent of a definition into the member that answers for it."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from functools import partial
from typing import Any

from moot.agents.agent import ModelAgent
from moot.agents.external import ExternalMember
from moot.agents.function import FunctionMember
from moot.agents.member import Member
from moot.agents.person import PersonMember
from moot.compiler.roster import nested_crew
from moot.core.messages import READ_MORE
from moot.core.templates import fill_value
from moot.engine.run import NestedMember
from moot.models.model import Model
from moot.spec.definition import Agent, Definition


def members_of(crew: Definition, inherited: Model | None) -> dict[str, Member]:
    """A crew's members, by name. `inherited` is the model of the crew that this one is nested in."""
    return {name: member_of(crew, name, agent, crew.model or inherited) for name, agent in crew.agents.items()}


def member_of(crew: Definition, name: str, agent: Agent, model: Model | None) -> Member:
    """The member that answers for an agent. `model` is used if the agent names none."""
    about = _about(agent)
    if nested := nested_crew(agent):
        about = about or nested.description or f"a crew of {', '.join(nested.agents)}"
        return NestedMember(
            nested, name, partial(_fill_inputs, agent.inputs), about, agent.subscribes, crew.reads_of(agent)
        )
    if agent.call:
        about = about or (inspect.getdoc(agent.call) or "").partition("\n")[0]
        return FunctionMember(agent.call, about, agent.subscribes, crew.reads_of(agent), agent.idempotent)
    if agent.human:
        return PersonMember(about or "a person", agent.subscribes)
    if agent.use:
        inputs, as_agent = partial(_fill_inputs, agent.inputs), partial(_model_agent, crew, agent)
        return ExternalMember(agent.use.value, inputs, as_agent, about, agent.subscribes, crew.reads_of(agent))
    if agent.a2a:
        from moot.agents.remote import RemoteMember

        as_agent, about = partial(_model_agent, crew, agent), about or "a remote agent"
        return RemoteMember(agent.a2a, bool(agent.idempotent), as_agent, about, agent.subscribes, crew.reads_of(agent))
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
    about = _about(agent) or (agent.instructions or "")[:200]
    return ModelAgent(
        description=f"{about} Tools: {', '.join(tools)}." if tools else about,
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
