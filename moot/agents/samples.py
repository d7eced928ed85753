"""Replies that runs of one case share, so that a model is not paid twice to answer one prompt."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any

from moot.agents.prompts import dated
from moot.core.digest import digest
from moot.core.messages import Message, ModelReply
from moot.models.model import Model
from moot.models.provider import Request

OUTSIDE = "outside"  # the provider of a member from another framework
# The settings that cannot change what a model answers.
IGNORED_SETTINGS = {
    "price",
    "fallback",
    "rpm",
    "concurrency",
    "timeout",
    "retries",
    "client",
    "context_window",
    "api_key_env",
}


class Samples:
    """What earlier runs were answered, read from their journals.

    A sample is named by its model and prompt, and by how many like calls its run made before it. So the ballots of
    one vote are different samples, and the first ballots of two votes are the same one.
    """

    def __init__(self) -> None:
        self._replies: dict[str, ModelReply] = {}

    def learn(self, messages: Iterable[Message[Any]]) -> None:
        """Take in the replies of a run."""
        for reply in samples_in(messages):
            self._replies.setdefault(reply.sample or "", reply)

    def get(self, sample: str) -> ModelReply | None:
        """The reply that an earlier run got, if one did."""
        return self._replies.get(sample)


def samples_in(messages: Iterable[Message[Any]]) -> list[ModelReply]:
    """A run's replies that another could share."""
    return [each.body for each in messages if each.kind == "model_reply" and each.body.sample and not each.body.error]


def next_sample(model: Model, request: Request, today: str | None, taken: set[str]) -> str:
    """The name of the first sample of this request that its run has not `taken`, which it now takes."""
    turns = [(turn.text, turn.tool_calls) if isinstance(turn, ModelReply) else turn for turn in request.turns]
    system = request.system.removesuffix(dated(today))  # work that goes on past midnight is still the same work
    asked = system, turns, list(request.tools), request.may_call_tools, request.shape and request.shape.schema
    prompt = digest(model.model_dump_json(exclude=IGNORED_SETTINGS), asked)
    sample = next(name for number in count(1) if (name := f"{prompt}/{number}") not in taken)
    taken.add(sample)
    return sample


def paid_part(messages: Sequence[Message[Any]]) -> list[Message[Any]]:
    """A run's messages, without the calls that an earlier run had paid for."""
    reused = {each.id for each in messages if each.kind == "model_call" and each.body.reused}
    return [m for m in messages if m.id not in reused and not (m.kind == "model_reply" and m.caused_by in reused)]
