"""A token's limits on runs at once and on spend. Both are counted from the store, over the runs of its scope.

A run is given a share of the dollars that are left, as its budget. That is in its journal, so it binds after a restart
and on any worker, and runs at work together cannot spend the same dollar.
"""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import NamedTuple
from weakref import WeakValueDictionary

from fastapi import HTTPException

from moot.compiler.compiled import compile_crew
from moot.compiler.roster import hosted_embeddings_of
from moot.core.messages import Decision, Usage
from moot.core.result import Result, budget_changes, own_part, total_usage
from moot.journal.budget import RUN, SHORTEST_REPLY, Budget, Ledger
from moot.models.prices import price_of
from moot.runtime.manager import Limits, RunManager
from moot.server.queue import RETRY
from moot.server.tokens import Caller
from moot.spec.definition import Definition
from moot.store import Store, StoredRun
from moot.store.damage import Damaged
from moot.views.text import count

AT_WORK = ("queued", "running", "interrupted")  # a server takes an interrupted run up again by itself
HOLDING = (*AT_WORK, "waiting")  # the statuses in which a run keeps its share
SMALLEST_SHARE = 0.05  # dollars, or a tenth of the token's limit if that is less
FEW_CALLS = 4  # a share that would not pay for so many of the cheapest calls is not worth giving
MOST_CACHED_COSTS = 100_000
NO_RETRY = {"x-should-retry": "false"}


class Cost(NamedTuple):
    """What a run's journal says of its spend."""

    spent: float = 0
    allowed: float | None = None  # its limit in dollars, if it was given one in place of its crew's
    shortest_prompt: int = 0  # in tokens, if it has called a model


@dataclass
class Admissions:
    """One scope's runs that have been let in, and that the store may not show yet, each with its dollars."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    promised: list[tuple[str, float]] = field(default_factory=list)


class Quotas:
    """Lets a caller's runs in, one at a time for each scope."""

    def __init__(self) -> None:
        self._scopes: WeakValueDictionary[str, Admissions] = WeakValueDictionary()
        self._costs: dict[int, tuple[Usage | None, Cost]] = {}  # of runs that have ended, by key

    @asynccontextmanager
    async def admit(
        self, store: Store, caller: Caller, crew: Definition, id: str, *, is_start: bool = False
    ) -> AsyncIterator[Limits]:
        """Hold a place for a run while it is set going, and give the budget to set it going with. Raises a 429."""
        if caller.scope is None or not caller.is_limited:
            yield {}
            return
        admissions = self._scopes.setdefault(caller.scope, Admissions())
        async with admissions.lock:
            promised = dict(admissions.promised)  # before the store is read, so that no run is in neither
            runs = {run.id: run for run in await store.runs(scope=caller.scope, eval="")}
            adds_work = id not in runs or not (is_start or runs[id].status == "done")
            budget = await self._budget(store, caller, crew, id, runs, promised) if adds_work else {}
            promise = id, budget.get("usd", 0)
            if adds_work:
                admissions.promised.append(promise)
        try:
            yield budget
        finally:
            if adds_work:
                admissions.promised.remove(promise)

    async def _budget(
        self,
        store: Store,
        caller: Caller,
        crew: Definition,
        id: str,
        runs: Mapping[str, StoredRun],
        promised: Mapping[str, float],
    ) -> Limits:
        """What the run `id` may go on with. Raises if it may not."""
        at_work = {*promised, *(run.id for run in runs.values() if run.status in AT_WORK)}
        if caller.runs is not None and id not in at_work and len(at_work) >= caller.runs:
            problem = f"this token may have {count(caller.runs, 'run')} at once; wait for one to end, or cancel it"
            raise HTTPException(429, problem, RETRY)
        if caller.usd is None:
            return {}
        if promised.get(id):  # another request has just let it in
            return {"usd": promised[id]}
        costs = {run.id: await self._cost(store, run) for run in runs.values()}
        holding = {run.id: costs[run.id].allowed for run in runs.values() if run.status in HOLDING}
        if holding.get(id) is not None:
            return {}  # it goes on with the share that it has
        prompts = (costs[run.id].shortest_prompt for run in runs.values() if run.crew == crew.name)
        call = _cheapest_call(crew, min(filter(None, prompts), default=0))
        held = 0.0
        for other in {*holding, *promised}:
            allowed = max(holding.get(other) or 0, promised.get(other, 0))
            held += max(0, allowed - costs.get(other, Cost()).spent)
        own, spent = costs.get(id, Cost()), sum(cost.spent for cost in costs.values())
        # A crew's own limit stands, or the higher one that the operator has given this run.
        wanted = None if crew.budget.usd is None else max(0, max(crew.budget.usd, own.allowed or 0) - own.spent)
        is_last = len(at_work - {id}) + 1 == caller.runs
        return {"usd": round(own.spent + _share(caller.usd, spent, held, wanted, call, is_last=is_last), 10)}

    async def _cost(self, store: Store, run: StoredRun) -> Cost:
        if run.status not in HOLDING and (known := self._costs.get(run.key)) and known[0] == run.usage:
            return known[1]
        cost = Cost((run.usage or Usage()).usd or 0)
        with suppress(Damaged):
            messages = await store.messages(run, brief=True)
            # As for a budget, a call that was cut off counts as its worst case. So cancelling makes nothing free.
            spent, allowed = Ledger({RUN: Budget()}, own_part(messages)).run.usd, budget_changes(messages).get("usd")
            if allowed and total_usage(messages).usd is None:  # it had a member that tells no price
                spent = max(spent, allowed)
            prompts = (each.body.reserved.input_tokens for each in messages if each.kind == "model_call")
            cost = Cost(spent, allowed, min(prompts, default=0))
        if run.status not in HOLDING:
            if len(self._costs) >= MOST_CACHED_COSTS:
                self._costs.clear()
            self._costs[run.key] = run.usage, cost
        return cost


@dataclass
class LimitedManager(RunManager):
    """A run that goes on only within its caller's limits, whichever face resumes or settles it."""

    quotas: Quotas
    caller: Caller

    async def resume(self, statuses: Collection[str], budget: Limits | None = None) -> bool:
        async with self._admitted() as share:
            return await super().resume(statuses, {**(budget or {}), **share})

    async def decide(self, id: str | None, decision: Decision) -> None:
        async with self._admitted():  # since a run that is decided goes on by itself
            await super().decide(id, decision)

    async def settle(self, id: str | None, decision: Decision, *, wait: bool) -> Result:
        async with self._admitted():  # its place is held from the decision to the resume
            result = await super().settle(id, decision, wait=False)
        return await self.result(wait=True) if wait else result

    def _admitted(self) -> AbstractAsyncContextManager[Limits]:
        assert self.crew
        return self.quotas.admit(self.store, self.caller, self.crew, self.id)


def _share(limit: float, spent: float, held: float, wanted: float | None, call: float, *, is_last: bool) -> float:
    """What a run is given: what its crew asks for, or else half of what is left, so that others can start too.

    `call` is the least that a call could cost. With less than that left, a run would only stop.
    """
    left, smallest = limit - spent - held, min(SMALLEST_SHARE, limit / 10)
    needed = max(smallest, call) if wanted is None else min(max(smallest, call), wanted)
    if limit - spent < needed:
        problem = f"this token may spend ${limit:,.6g}, and ${spent:,.6g} is spent, which leaves too little"
        raise HTTPException(429, f"{problem}; ask for one with a higher limit", NO_RETRY)
    if left < needed:
        problem = f"the rest of this token's ${limit:,.6g} is held by runs that have not ended; wait, or cancel one"
        raise HTTPException(429, problem, RETRY)
    if wanted is not None:
        return min(wanted, left)
    return left if is_last or left / 2 < max(smallest, FEW_CALLS * call) else left / 2


def _cheapest_call(crew: Definition, input_tokens: int) -> float:
    """In dollars. Raises a 403 if the crew has a model with no known price, whose calls would count for nothing."""
    compiled = compile_crew(crew).ready_if_possible()
    prices = [price_of(each) for model in compiled.models for each in model.chain()]
    if not all([*prices, *map(price_of, hosted_embeddings_of(crew))]):
        problem = f"this token has a limit on spend, and a model of '{crew.name}' has no known price"
        raise HTTPException(403, f"{problem}; the server's operator can give it a `price`")
    return min((price.worst(input_tokens, SHORTEST_REPLY) for price in prices if price), default=0)
