"""The ways that an agent may go about a task, chosen by its `strategy`."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from moot.agents.agent import Strategy
from moot.agents.strategies.plan import Plan
from moot.agents.strategies.react import React
from moot.agents.strategies.rewoo import Rewoo
from moot.agents.strategies.thoughts import ChainOfThought, TreeOfThoughts
from moot.core.errors import unknown

__all__ = ["ANY_STRATEGY", "STRATEGIES", "AnyStrategy", "Strategy", "StrategyName"]

ANY_STRATEGY = {"$comment": "strategy"}
StrategyName = Literal["native", "react", "chain_of_thought", "tree_of_thoughts", "rewoo", "plan"]
STRATEGIES: dict[str, type[Strategy]] = {
    "native": Strategy,
    "react": React,
    "chain_of_thought": ChainOfThought,
    "tree_of_thoughts": TreeOfThoughts,
    "rewoo": Rewoo,
    "plan": Plan,
}


def _parse(data: Any) -> Strategy:
    if isinstance(data, Strategy):
        return data
    fields = dict(data) if isinstance(data, dict) else {"type": data or "native"}
    if (kind := str(fields.pop("type", ""))) not in STRATEGIES:
        raise ValueError(unknown("strategy", kind, STRATEGIES))
    return STRATEGIES[kind].model_validate(fields)


def _dump(strategy: Strategy) -> dict[str, Any]:
    return {"type": next(name for name, kind in STRATEGIES.items() if kind is type(strategy)), **vars(strategy)}


AnyStrategy = Annotated[Strategy, PlainValidator(_parse), PlainSerializer(_dump), WithJsonSchema(ANY_STRATEGY)]
