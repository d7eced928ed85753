"""What all parts of a run share between its start, or a resume, and its next stop."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from moot.agents.history import History
from moot.agents.prompts import SpanCache
from moot.agents.samples import Samples, samples_in
from moot.agents.threads import ExchangeCache
from moot.core.messages import Message
from moot.guard.session import ToolSession
from moot.models.limits import Limiter
from moot.models.model import Model
from moot.models.pool import ProviderPool
from moot.models.provider import Provider

Providers = dict[int, tuple[Provider, Limiter]]  # by the id of the crew's `Model`


@dataclass
class Session:
    """None of this is stored. What a later session needs of it is read from the journal."""

    tools: ToolSession
    pool: ProviderPool
    providers: Providers
    exchanges: ExchangeCache = field(default_factory=ExchangeCache)
    samples: Samples | None = None  # the replies of other runs that this one may share
    history: History = field(default_factory=History)  # the conversation before the run
    prompt_limits: dict[int, float] = field(default_factory=dict)  # by model: the tokens that fit, as a refusal showed
    inboxes: dict[str, list[Message[Any]]] = field(default_factory=dict)  # by agent: posts that it has yet to be shown
    partial: tuple[Any, Collection[str]] = (None, ())  # as given to `Run.partial`
    oldest_shown: dict[tuple[str, int], int] = field(default_factory=dict)  # see `Compactor`
    committing: defaultdict[str, asyncio.Lock] = field(default_factory=lambda: defaultdict(asyncio.Lock))  # by part
    crew_changed: bool = False  # since the run began

    def __post_init__(self) -> None:
        self.journal, self.ledger, self.scope = self.tools.journal, self.tools.ledger, self.tools.scope
        self.spans = SpanCache(self.journal)
        messages = self.journal.messages
        self.delivered = {(m.to, post.id) for m in messages if m.kind == "task" for post in m.body.delivered}
        self.samples_taken = {reply.sample or "" for reply in samples_in(messages)} if self.samples else set()
        self.failures = [m.seq for m in messages if m.kind == "status" and m.body.status == "failed"]

    async def provider(self, model: Model) -> tuple[Provider, Limiter]:
        """The provider that answers for a model, and the limiter that its calls queue at."""
        if id(model) not in self.providers:
            self.providers[id(model)] = await self.pool.get(model)
        return self.providers[id(model)]

    def following(self) -> Session:
        """The next session in the same process, with tools' servers still connected."""
        self.journal.rewind()
        self.tools.forget_reads()
        return Session(self.tools, self.pool, self.providers, self.exchanges, self.samples)
