"""The agents, models and budgets of a crew and of all that are nested in it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from moot.agents.remote_agent import RemoteAgent
from moot.core.errors import Fault
from moot.journal.budget import RUN, Budget
from moot.models.model import Model
from moot.models.prices import price_of
from moot.spec.definition import Agent, Definition


def nested_crew(agent: Agent) -> Definition | None:
    """The crew that a member is, if any, with the member's `model` as its default."""
    return agent.crew.model_copy(update={"model": agent.model}) if agent.crew and agent.model else agent.crew


def all_agents(crew: Definition) -> Iterator[tuple[Definition, Agent]]:
    """Each agent with the crew that it belongs to, nested crews' too."""
    for agent in crew.agents.values():
        yield from all_agents(agent.crew) if agent.crew else [(crew, agent)]
    for _, nested in crew.crews_within():
        yield from all_agents(nested)


def models_of(crew: Definition, inherited: Model | None = None, prefix: str = "") -> Iterator[tuple[str, Model | None]]:
    """Each agent that calls a model, nested ones too, with its model if one is named."""
    default = crew.model or inherited
    for name, agent in crew.agents.items():
        if nested := nested_crew(agent):
            yield from models_of(nested, default, f"{prefix}{name}/")
        elif agent.is_model:
            yield prefix + name, agent.model or default
            if agent.memory.summary and agent.memory.summary.model:
                yield prefix + name, agent.memory.summary.model
    for name, nested in crew.crews_within():
        yield from models_of(nested, default, f"{prefix}{name}/")


def remotes_of(crew: Definition) -> list[RemoteAgent]:
    """Its members that are behind A2A, nested crews' too."""
    return [agent.a2a for _, agent in all_agents(crew) if agent.a2a]


def hosted_embeddings_of(crew: Definition) -> list[Model]:
    """The embedding models that its runs pay for, nested crews' too."""
    models = (agent.memory.hosted_embeddings() for _, agent in all_agents(crew))
    return list(dict.fromkeys(model for model in models if model))


def budgets_of(crew: Definition, prefix: str = "") -> Iterator[tuple[str, Budget]]:
    """Agents' own budgets. A nested crew shares the run's, and its file's is not used."""
    for name, agent in crew.agents.items():
        if agent.budget:
            yield prefix + name, agent.budget
        if agent.crew:
            yield from budgets_of(agent.crew, f"{prefix}{name}/")
    for name, nested in crew.crews_within():
        yield from budgets_of(nested, f"{prefix}{name}/")


def price_faults(crew: Definition, budgets: Mapping[str, Budget] | None = None) -> Iterator[Fault]:
    """A limit in dollars needs a price for every model that pays from it."""
    budgets = budgets or {RUN: crew.budget, **dict(budgets_of(crew))}
    for account in [name for name, budget in budgets.items() if budget.usd is not None]:
        paying = [
            model for name, model in models_of(crew) if model and (not account or f"{name}/".startswith(f"{account}/"))
        ]
        for name in dict.fromkeys(each.name for model in paying for each in model.chain() if not price_of(each)):
            yield Fault(
                ("agents", account.partition("/")[0], "budget", "usd") if account else ("budget", "usd"),
                f"no price is known for {name}; give one in dollars per million tokens, as "
                f'model: {{name: "{name}", price: {{input: 3, output: 15}}}}',
            )
