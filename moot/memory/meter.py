"""Pays for calls of a hosted embedding model from a run's budget, and records them in its journal."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from moot.core.errors import ModelError
from moot.core.messages import Message, Usage
from moot.core.paths import ROOT, StepPath
from moot.core.result import EMBEDDING_CALL, EMBEDDING_REPLY
from moot.journal.budget import RUN, BudgetSpent, Ledger
from moot.journal.journal import Journal
from moot.models.model import Model
from moot.models.prices import price_of
from moot.models.provider import TEMPLATE_TOKENS, Request


@dataclass
class Charge:
    """One attempt to embed some texts."""

    model: Model
    reserved: Usage
    lacks_price: bool  # its model has no price, though the budget has a limit in dollars
    used: Usage | None = None  # None if it was cut off, and may still be billed
    reported_tokens: int | None = None
    announced: Message[Any] | None = None


class Meter(ABC):
    """An `Embedder` makes each attempt inside `paying`. The two kinds differ in when they write to the journal."""

    def __init__(self, ledger: Ledger, agent: str) -> None:
        self._ledger, self._agent = ledger, agent

    @asynccontextmanager
    async def paying(self, model: Model, texts: Sequence[str]) -> AsyncIterator[Charge]:
        """Reserve what the texts can cost, and settle when the block ends. Raises BudgetSpent."""
        tokens = Request("", "\n".join(texts), (), (), False, None).estimate_tokens() - TEMPLATE_TOKENS
        reservation = await self._ledger.reserve_input(self._agent, _usage(model, tokens))
        has_usd_limit = any(account.budget.usd is not None for account in reservation.accounts)
        charge = Charge(model, reservation.usage, lacks_price=has_usd_limit and not price_of(model))
        try:
            await self._began(charge)
            yield charge
            charge.used = _usage(model, charge.reported_tokens or tokens)
        except ModelError as error:
            charge.used = None if error.maybe_billed else Usage(usd=0)
            raise
        finally:
            self._ledger.settle(reservation, charge.used)
            self._ended(charge)

    @abstractmethod
    async def _began(self, charge: Charge) -> None: ...

    @abstractmethod
    def _ended(self, charge: Charge) -> None: ...


class TurnMeter(Meter):
    """For an agent's searches. Each attempt is committed before it is made, so a crash cannot hide one."""

    def __init__(self, ledger: Ledger, journal: Journal, agent: str, task: Message[Any]) -> None:
        super().__init__(ledger, agent)
        self._journal, self._task = journal, task

    async def _began(self, charge: Charge) -> None:
        self._journal.supervisor.refuse_if_closed()
        _post_call(self._journal, charge, StepPath(self._task.step), self._agent, self._task.id)
        await self._journal.commit()
        self._journal.refuse_if_cancelled()

    def _ended(self, charge: Charge) -> None:
        _post_reply(self._journal, charge)


class IndexingMeter(Meter):
    """For the indexing before a run starts or resumes, when this process cannot yet write to the run's journal."""

    def __init__(self, ledger: Ledger) -> None:
        super().__init__(ledger, RUN)
        self._charges: list[Charge] = []
        self.stop: BudgetSpent | None = None  # set by whoever indexes, if the budget could not pay for all of it

    def post_to(self, journal: Journal) -> None:
        """Record what was spent, now that the run is this process's."""
        for charge in self._charges:
            _post_call(journal, charge, ROOT, None, None)
            _post_reply(journal, charge)

    async def _began(self, charge: Charge) -> None:
        pass

    def _ended(self, charge: Charge) -> None:
        self._charges.append(charge)


def unpriced_warning(model: Model) -> str:
    """The warning of a run and of `moot check`. It is no error, since the first release ran such crews."""
    return (
        f"no price is known for the embedding model {model.name}, so dollars leave its calls out; give one in dollars "
        f'per million tokens, as embeddings: {{name: "{model.name}", price: {{input: 0.02, output: 0}}}}'
    )


def _usage(model: Model, tokens: int) -> Usage:
    price = price_of(model, tokens)
    return Usage(input_tokens=tokens, usd=price.cost(tokens, 0) if price else None)


def _post_call(journal: Journal, charge: Charge, turn: StepPath, agent: str | None, cause: str | None) -> None:
    if charge.lacks_price:
        journal.warn(unpriced_warning(charge.model))
    step = turn.work(f"embedding-{len(journal.messages)}")  # nothing looks it up, so it need only be unique
    body = _body(charge.model, charge.reserved)
    charge.announced = journal.post(EMBEDDING_CALL, step, body, sender="memory", to=agent, caused_by=cause)


def _post_reply(journal: Journal, charge: Charge) -> None:
    if (call := charge.announced) and charge.used:
        body = _body(charge.model, charge.used)
        journal.post(EMBEDDING_REPLY, call.step, body, sender="memory", to=call.to, caused_by=call.id)


def _body(model: Model, usage: Usage) -> dict[str, Any]:
    return {"model": model.name, "input_tokens": usage.input_tokens, "usd": usage.usd}
