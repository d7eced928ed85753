"""The calls that a run makes when all goes well, and the most that it can spend."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from moot.agents.remote import MOST_QUESTIONS
from moot.agents.replies import REPAIRS
from moot.compiler.roster import hosted_embeddings_of, nested_crew
from moot.core.price import MILLION
from moot.core.records import Record
from moot.engine.outline import outline_of
from moot.engine.protocol import Protocol
from moot.journal.budget import DEFAULT_CALLS, Budget
from moot.models.model import Model
from moot.models.prices import price_of, window_of
from moot.spec.definition import Agent, Definition

UNKNOWN = math.inf


class Bound(Record):
    """The most that a run can spend. An amount is None where it cannot be known."""

    calls: int
    tokens: int | None
    usd: float | None


class Cost(NamedTuple):
    """The most that some work can spend. An amount that has no bound is UNKNOWN."""

    calls: float = 0
    tokens: float = 0
    usd: float = 0
    # The worst single case, which turns a limit on one of those into a limit on the next.
    tokens_a_call: float = 0
    usd_a_call: float = 0
    usd_a_token: float = 0

    def times(self, count: float) -> Cost:
        """For the same work done so often."""
        return Cost._make([*(_product(count, amount) for amount in self[:3]), *self[3:]]) if count else Cost()

    def within(self, calls: float | None, tokens: float | None, usd: float | None) -> Cost:
        """Held to these limits."""
        calls = _least(self.calls, calls)
        tokens = _least(self.tokens, tokens, _product(calls, self.tokens_a_call))
        usd = _least(self.usd, usd, _product(calls, self.usd_a_call), _product(tokens, self.usd_a_token))
        return Cost(calls, tokens, usd, *self[3:])

    def under(self, budget: Budget | None) -> Cost:
        """Held to a budget."""
        return self.within(budget.calls, budget.tokens, budget.usd) if budget else self


UNPRICED_CALL = Cost(1, UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN)


@dataclass
class Totals:
    """Two bounds on a protocol, since a turn that any of several agents may take is counted in full for each."""

    usual: float = 0
    by_turn: list[Cost] = field(default_factory=list)
    by_agent: dict[str, list[Cost]] = field(default_factory=dict)


def costs_of(crew: Definition) -> tuple[int | None, Bound]:
    """The calls that a run makes when all goes well, and its bound."""
    usual, most = _crew(crew, None)
    most = most.under(crew.budget).within(DEFAULT_CALLS if crew.budget.calls is None else None, None, None)
    most = _with_embeddings(most, crew)
    usd = None if most.usd == UNKNOWN else math.ceil(round(most.usd * MILLION, 3)) / MILLION
    bound = Bound(calls=int(most.calls), tokens=None if most.tokens == UNKNOWN else int(most.tokens), usd=usd)
    return None if usual == UNKNOWN else int(usual), bound


def _with_embeddings(most: Cost, crew: Definition) -> Cost:
    """There may be any amount of text to embed, so only a budget bounds it. A model with no price adds no dollars."""
    if not (models := hosted_embeddings_of(crew)):
        return most
    tokens = _least(UNKNOWN, crew.budget.tokens)
    rate = max((price.worst(1, 0) for model in models if (price := price_of(model, 10**9))), default=0)
    return most._replace(tokens=tokens, usd=_least(most.usd + _product(tokens, rate), crew.budget.usd))


def _crew(crew: Definition, inherited: Model | None) -> tuple[float, Cost]:
    model = crew.model or inherited
    asks = {name: _ask(crew, agent, model) for name, agent in crew.agents.items()}
    totals = Totals()
    _count(crew.protocol, crew, model, asks, totals, 1, 1)
    # Those whom an agent consults do not pay from its budget.
    alone = {name: agent for name, agent in crew.agents.items() if not (agent.coworkers or any(crew.crews_of(agent)))}
    budgets = {name: agent.budget for name, agent in alone.items()}
    by_agent = _total(_total(costs).under(budgets.get(name)) for name, costs in totals.by_agent.items())
    return totals.usual, _total(totals.by_turn).within(*by_agent[:3])


def _count(
    protocol: Protocol,
    crew: Definition,
    model: Model | None,
    asks: dict[str, tuple[float, Cost]],
    totals: Totals,
    usually: float,
    at_most: float,
) -> None:
    def add(candidates: dict[str, tuple[float, Cost]], times: float, most: float) -> None:
        totals.usual += _product(times, max(usual for usual, _ in candidates.values()))
        totals.by_turn.append(Cost(*map(max, Cost(), *(cost for _, cost in candidates.values()))).times(most))
        for name, (_, cost) in candidates.items():
            totals.by_agent.setdefault(name, []).append(cost.times(most))

    if not (outline := outline_of(protocol)):
        nested = {f"/{name}": _crew(each.nested_in(crew), model) for name, each in crew.crews_in_protocol(protocol)}
        if candidates := asks | nested:
            add(candidates, UNKNOWN, UNKNOWN)
    for turn in outline.turns if outline else ():
        times, most = _product(usually, turn.times), _product(at_most, turn.limit)
        if isinstance(turn.plays, Protocol):
            _count(turn.plays, crew, model, asks, totals, times, most)
        elif turn.plays:
            add({f"/{turn.agent}": _crew(turn.plays.nested_in(crew), model)}, times, most)
        elif candidates := {name: asks[name] for name in turn.agents if name in asks}:
            add(candidates, times, most)


def _ask(crew: Definition, agent: Agent, model: Model | None) -> tuple[float, Cost]:
    if nested := nested_crew(agent):
        return _crew(nested.nested_in(crew), model)
    if agent.use:
        return 1, UNPRICED_CALL.times(1 + REPAIRS)
    if agent.a2a:
        return 1, UNPRICED_CALL.times(1 + REPAIRS + MOST_QUESTIONS)
    if not agent.is_model:
        return 0, Cost()
    consulted = [
        _crew(other.nested_in(crew), model)[1].times(UNKNOWN if scope.max_calls is None else scope.max_calls)
        for _, other, scope in crew.crews_of(agent)
    ]
    consulted += [_ask(crew, crew.as_coworker(name), model)[1].times(UNKNOWN) for name in agent.coworkers]
    model = agent.model or model
    strategy, memory, grants = agent.strategy, agent.memory, crew.grants_of(agent)
    tools = bool(grants)
    turn = _attempts(model)
    if memory.summary:  # any attempt may follow a compaction
        turn = _total([turn, _attempts(memory.summary.model or model).times(turn.calls)])
    plans = int(any(grant.may_be_auto for grant in grants))
    turns = strategy.most_calls(agent.max_turns - 1 if tools else 0) + plans * (1 + REPAIRS)
    turns *= 1 + agent.most_subagents
    own = turn.times(turns + 1 + REPAIRS if memory.reflect else turns)
    return plans + strategy.usual_calls(tools=tools), _total([own, *consulted])


def _attempts(model: Model | None) -> Cost:
    """One turn, with every retry and fallback."""
    if not model:
        return UNPRICED_CALL.times(1 + Model.model_fields["retries"].default)
    return _total(_attempt(each).times(1 + each.retries) for each in model.chain())


def _attempt(model: Model) -> Cost:
    """A prompt can fill the window, since a task may be of any length."""
    read = window_of(model) or UNKNOWN
    written = model.max_tokens or read
    if not (price := price_of(model, int(min(read, 10**9)))):
        return Cost(1, read + written, UNKNOWN, read + written, UNKNOWN, UNKNOWN)
    rates = price.worst(1, 0), price.worst(0, 1)
    usd = _product(read, rates[0]) + _product(written, rates[1])
    return Cost(1, read + written, usd, read + written, usd, max(rates))


def _total(costs: Iterable[Cost]) -> Cost:
    columns = list(zip(Cost(), *costs, strict=True))
    return Cost(*map(sum, columns[:3]), *map(max, columns[3:]))


def _product(one: float, other: float) -> float:
    return one * other if one and other else 0  # nothing, however often, is nothing


def _least(*amounts: float | None) -> float:
    return min(amount for amount in amounts if amount is not None)
