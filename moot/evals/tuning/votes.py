"""Where a vote can stand in for what gives a crew's answer, so that its scenario scores it as before."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from moot.compiler.roster import all_agents
from moot.engine.outline import name_of
from moot.evals.cases import Case
from moot.evals.expect import SCORERS, Expect
from moot.evals.tuning.data import Value
from moot.guard.tool import parameters_of
from moot.models.model import Model
from moot.spec.definition import Agent, Definition
from moot.spec.protocol import agent_names

SHORT_SCORERS = {"equals", "number", "choice", "f1", "abstains"}


class NoVote(Exception):
    """Says why a crew's answer cannot be put to a vote."""


@dataclass(frozen=True)
class VoteSite:
    """The place of a vote in a crew, and the agent whose copies are to vote there."""

    crew: Definition
    agent: str
    at: str  # the vote's path
    values: dict[str, Any]  # what makes room for it
    output_type: dict[str, Any] | None  # a new vote's type, or None if the crew has the vote already

    @property
    def model(self) -> Model | None:
        """The agent's model."""
        return self.crew.agents[self.agent].model or self.crew.model

    @property
    def voters(self) -> int:
        """How many voters it has, if it is a vote already."""
        vote = Value.of(self.crew).at(self.at).held if self.output_type is None else None
        return len(vote.voters) if vote else 0

    def vote(self, voters: Sequence[Model], lead: int | None, escalate: Model | None = None) -> dict[str, Any]:
        """What to set in the crew, by path, for a vote among these models."""
        names: dict[Model, str] = {}
        for model in dict.fromkeys([*voters, *([escalate] if escalate else [])]):
            names[model] = self.agent if model == self.model else self._new_name(model, list(names.values()))
        agent = self.crew.agents[self.agent]
        values: dict[str, Any] = {
            f"agents.{name}": None for name in self._unused_agents() if name not in names.values()
        }
        for model, name in names.items():
            if name != self.agent:
                values[f"agents.{name}"] = agent.model_copy(update={"model": model})
        vote = {"voters": [names[model] for model in voters], "lead": lead, "escalate": escalate and names[escalate]}
        if self.output_type is None:
            return values | {f"{self.at}.{key}": value for key, value in vote.items()}
        given = {key: value for key, value in vote.items() if value}
        return values | self.values | {self.at: {"type": "vote", **given, **self.output_type}}

    def _new_name(self, model: Model, taken: list[str]) -> str:
        name = f"{self.agent}-{re.sub(r'[^A-Za-z0-9_]+', '-', model.id.rpartition('/')[2]).strip('-')}"
        while name in self.crew.agents or name in taken:
            name += "-2"
        return name

    def _unused_agents(self) -> set[str]:
        """The agents that only the replaced step or vote asks."""
        place = self.at if self.output_type is None else self.at.removesuffix(".protocol")
        here, elsewhere = set[str](), {name for agent in self.crew.agents.values() for name in agent.coworkers}
        for location, name in agent_names(self.crew.protocol):
            is_here = f"{'.'.join(map(str, location))}.".startswith(f"{place}.")
            (here if is_here else elsewhere).add(name)
        return here - elsewhere


def vote_site(crew: Definition, cases: Sequence[Case]) -> VoteSite:
    """Where a vote can give this crew's answer. Raises NoVote."""
    site = _find_site(crew, cases)
    if not crew.agents[site.agent].is_model:
        raise NoVote(f"{site.agent} is not a model")
    if tool := _tool_with_effects(crew, crew.agents[site.agent]):
        raise NoVote(f"each voter would have the tool '{tool}', whose `effect` is not `read`")
    if crew.agents[site.agent].memory.episodic:
        raise NoVote(f"copies of {site.agent} would not have its memories")
    return site


def _find_site(crew: Definition, cases: Sequence[Case]) -> VoteSite:
    protocol: Any = crew.protocol
    if name_of(protocol) == "vote":
        return VoteSite(crew, protocol.voters[0], "protocol", {}, None)
    if name_of(protocol) != "pipeline" or len(protocol.result) > 1 or any(step.stoppers for step in protocol.steps):
        raise NoVote("the crew is no vote, and its answer does not come from one agent's step")
    index = protocol.graph.order[protocol.graph.results[0]]
    step, at = protocol.steps[index], f"protocol.steps.{index}"
    if step.protocol and name_of(step.protocol) == "vote":
        return VoteSite(crew, step.protocol.voters[0], f"{at}.protocol", {}, None)
    if step.name not in protocol.graph.output_steps or step.when:
        raise NoVote("the crew is no vote, and its answer does not come from one agent's step")
    if step.review or step.save_to or crew.agents[step.agent].checks:
        raise NoVote(f"the reply of the step '{step.name}' is reviewed, checked or saved, and a vote's is another")
    if not step.task and ("task" in step.hide or not all(case.task.strip() for case in cases)):
        raise NoVote(f"the step '{step.name}' has no task to put to the voters")
    checks = [each for case in cases for each in case.expect if each.scores_the_answer]
    output_type = {key: getattr(step, key) for key in ("output", "output_schema") if getattr(step, key)}
    values = {f"{at}.agent": None}
    if not _needs_its_own_type(step, checks):
        values |= dict.fromkeys(f"{at}.{key}" for key in output_type)
    return VoteSite(crew, step.agent, f"{at}.protocol", values, output_type | _counted_field(step, checks))


def _needs_its_own_type(step: Any, checks: list[Expect]) -> bool:
    """Whether the step must drop what a vote adds to an answer, since the scorers would read that too."""
    schema = step.reply_schema
    fields = schema.get("properties", {})
    scorers = {key for each in checks for key in SCORERS if getattr(each, key) not in (None, ())}
    is_text = not fields and schema.get("type") == "string" and "enum" not in schema
    if not scorers or "rubric" in scorers or (is_text and not scorers <= SHORT_SCORERS):
        raise NoVote("the scenario does not check a short or typed answer, so ballots could not be compared")
    sees_all = any(each.call and parameters_of(each.call).keys() & {"output", "result"} for each in checks)
    if fields:
        is_read_whole = sees_all or ("answer" not in fields and not all(each.field for each in checks))
        if not is_read_whole or (step.output and isinstance(step.output.source, dict)):
            return is_read_whole
    elif not (sees_all or schema.get("type") == "object" or any(each.field for each in checks)):
        return False
    raise NoVote("the scenario reads the whole output, to which a vote adds its tally; give each check a `field`")


def _counted_field(step: Any, checks: list[Expect]) -> dict[str, str]:
    """If only one field is checked, ballots need agree on no other."""
    checked = {(each.field or "answer").partition(".")[0] for each in checks}
    is_one = len(checked) == 1 and checked < step.reply_schema.get("properties", {}).keys()
    return {"field": checked.pop()} if is_one else {}


def _tool_with_effects(crew: Definition, agent: Agent) -> str | None:
    """One that may write, send or act: the agent's own, or that of anyone whom it can ask."""
    members = [(crew, each) for each in (agent, *map(crew.as_coworker, agent.coworkers))]
    members += [inner for _, each in members for _, nested, _ in crew.crews_of(each) for inner in all_agents(nested)]
    tools = (pair for owner, each in members for grant in owner.grants_of(each) for pair in grant.tools.items())
    return next((name for name, tool in tools if tool.effect != "read"), None)
