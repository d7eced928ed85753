"""Limits on a run and on its agents. Each call reserves its worst case first, so parallel calls cannot overshoot."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pydantic import Field

from moot.core.errors import Halt
from moot.core.messages import Limit, Message, Usage, further_calls, new_usage
from moot.core.price import Price
from moot.core.result import EMBEDDING_CALL, EMBEDDING_REPLY
from moot.core.settings import Settings

DEFAULT_CALLS = 500
SHORTEST_REPLY = 16  # tokens; providers refuse a lower limit
SMALL_REPLY = 1024
RUN = ""  # the name of the whole run's account
EVAL = "the whole eval"  # and of the one that all of an eval's runs pay from


class Budget(Settings):
    """The most that may be spent, over all resumes."""

    calls: int | None = Field(default=None, ge=0)
    tokens: int | None = Field(default=None, ge=0)
    usd: float | None = Field(default=None, ge=0)
    seconds: float | None = Field(default=None, ge=0)


class BudgetSpent(Halt):
    """Stops a run that has reached a limit."""

    def __init__(self, account: str, problem: str, limit: Limit) -> None:
        verb = "go on" if account == EVAL else "resume"
        super().__init__("stopped", problem, f"{verb} with a higher '{limit.key}'")
        self.code = "eval_budget" if account == EVAL else "budget"
        self.limit = limit


@dataclass
class Account:
    """What the run, one of its agents or a whole eval may spend, and has spent."""

    name: str
    budget: Budget
    calls: int = 0
    tokens: int = 0  # tokens and dollars include what calls in flight have reserved
    usd: float = 0
    seconds: float = 0
    in_flight: int = 0
    reported: dict[str, float] = field(default_factory=lambda: {"tokens": 0, "usd": 0})
    _settled: asyncio.Event | None = None  # from when a call first has to wait

    async def next_settlement(self) -> None:
        """Wait until one of the calls in flight has been settled."""
        self._settled = self._settled or asyncio.Event()
        await self._settled.wait()

    def end_call(self) -> None:
        """Count a call as settled, and wake those that wait for room."""
        self.in_flight -= 1
        if self._settled:
            self._settled.set()
            self._settled.clear()

    def charge(self, usage: Usage, sign: int = 1) -> None:
        """Add tokens and dollars, or with a sign of -1 give them back."""
        self.tokens += sign * usage.tokens
        self.usd += sign * (usage.usd or 0)

    def room(self, input_tokens: int, price: Price | None) -> tuple[float, str]:
        """The output tokens that a call could still pay for, and the limit that says so."""
        rooms = [(math.inf, "")]
        if self.budget.tokens is not None:
            rooms.append((self.budget.tokens - self.tokens - input_tokens, "tokens"))
        if self.budget.usd is not None and price:
            rooms.append((price.output_for(self.budget.usd - self.usd, input_tokens), "usd"))
        return min(rooms)

    def exceeded_by(self, usage: Usage) -> str | None:
        """The limit that could not cover so much more, if any."""
        if self.budget.tokens is not None and self.tokens + usage.tokens > self.budget.tokens:
            return "tokens"
        if self.budget.usd is not None and usage.usd and self.usd + usage.usd > self.budget.usd:
            return "usd"
        return None

    def stop(self, limit: str, wanted: str = "another reply") -> BudgetSpent:
        """What to raise when this limit, such as `calls`, is reached."""
        whose = f"{self.name or 'the run'}'s"
        key = limit if self.name in (RUN, EVAL) else f"{self.name}.{limit}"
        amount = getattr(self.budget, limit)
        allowed = f"{amount:,.10g} {limit.removesuffix('s') if amount == 1 else limit}"
        if limit in ("tokens", "usd"):
            spent, held = self.reported[limit], round(getattr(self, limit) - self.reported[limit], 9)
            lost = f", and {held:,.6g} held for calls that never reported their usage" if held else ""
            state = f"cannot cover {wanted} ({spent:,.6g} spent{lost})"
        else:
            state = "is spent"
        return BudgetSpent(self.name, f"{whose} budget of {allowed} {state}", Limit(key=key, amount=amount))


@dataclass(slots=True)
class Reservation:
    """The worst case of one model call, which its accounts hold until it is settled."""

    usage: Usage
    accounts: list[Account]
    binding: bool  # a token or dollar limit applies, so the provider must be held to `usage.output_tokens`
    stop_if_cut: Callable[[], Halt] | None  # the stop that is due if the reply does not fit the shrunken limit


class Ledger:
    """Accounts are named by agent. A nested crew's agent, `team/writer`, also pays from `team`."""

    def __init__(
        self, budgets: Mapping[str, Budget], history: Iterable[Message[Any]] = (), shared: Account | None = None
    ) -> None:
        """`shared` is an account that other runs pay from too. It has already been charged for the history."""
        self._accounts = {name: Account(name, budget) for name, budget in budgets.items()}
        self._shared = [shared] if shared else []
        self.run = self._accounts[RUN]
        reserved: dict[str | None, Usage] = {}
        for message in history:
            if message.kind == "model_call":
                reserved[message.id] = message.body.reserved
                for account in self.accounts(message.sender):
                    account.calls += 1
                    account.charge(message.body.reserved)
            elif message.kind == "model_reply":
                self._book(self.accounts(message.sender), reserved[message.caused_by], message.body.usage)
            elif message.kind == EMBEDDING_CALL:
                reserved[message.id] = Usage.model_validate(message.body)
                for account in self.accounts(message.to or RUN):
                    account.charge(reserved[message.id])
            elif message.kind == EMBEDDING_REPLY:
                used = Usage.model_validate(message.body)
                self._book(self.accounts(message.to or RUN), reserved[message.caused_by], used)
            if message.kind in ("model_reply", "tool_result"):
                self.spend_time(message.to or message.sender, message.body.seconds)

    def accounts(self, agent: str) -> list[Account]:
        """Those that an agent pays from, the run's first."""
        if len(self._accounts) == 1 or agent == RUN:
            return [self.run]
        parts = agent.split("/")
        names = ("/".join(parts[:length]) for length in range(len(parts) + 1))
        return [self._accounts[name] for name in names if name in self._accounts]

    async def reserve(
        self,
        agent: str,
        input_tokens: int,
        output_tokens: int,
        price: Price | None,
        *,
        keep_half: bool,
        is_paid: bool = False,
    ) -> Reservation:
        """If `keep_half`, a large reservation takes half of what is left, so that a lost call does not end the run.

        A reply that `is_paid` for already, by another run, takes nothing from an account that the runs share.
        """
        accounts = self.accounts(agent) + ([] if is_paid else self._shared)
        while True:
            for account in accounts:
                if account.budget.calls is not None and account.calls >= account.budget.calls:
                    raise account.stop("calls")
                if account.name and account.budget.seconds is not None and account.seconds >= account.budget.seconds:
                    raise account.stop("seconds")
            rooms = [account.room(input_tokens, price) for account in accounts]
            room, limit = min(rooms)
            tightest = accounts[rooms.index((room, limit))]
            if room >= output_tokens or not tightest.in_flight:
                break
            await tightest.next_settlement()
        if keep_half:
            room = max(room / 2, min(room, SMALL_REPLY))
        stop_if_cut = partial(tightest.stop, limit) if room < output_tokens else None
        if stop_if_cut and room < SHORTEST_REPLY:
            raise stop_if_cut()
        output_tokens = int(min(room, output_tokens))
        usd = price.worst(input_tokens, output_tokens) if price else None
        usage = new_usage(input_tokens=input_tokens, output_tokens=output_tokens, usd=usd)
        for account in accounts:
            account.calls += 1
            account.in_flight += 1
            account.charge(usage)
        return Reservation(usage, accounts, binding=room != math.inf, stop_if_cut=stop_if_cut)

    async def reserve_input(self, agent: str, usage: Usage) -> Reservation:
        """For a call that writes nothing, such as to embed texts. It is not one of the `calls`, which are replies."""
        accounts = self.accounts(agent) + self._shared
        while short := [(account, limit) for account in accounts if (limit := account.exceeded_by(usage))]:
            account, limit = short[0]
            if not account.in_flight:
                raise account.stop(limit, "the embedding of more text")
            await account.next_settlement()
        for account in accounts:
            account.in_flight += 1
            account.charge(usage)
        return Reservation(usage, accounts, binding=False, stop_if_cut=None)

    def settle(self, reservation: Reservation, usage: Usage | None) -> None:
        """Replace a reservation by what was used. If that is unknown, the reservation stands."""
        self._book(reservation.accounts, reservation.usage, usage)
        for account in reservation.accounts:
            account.end_call()

    def time_left(self, agent: str) -> tuple[float, Account | None]:
        """The tightest limit on an agent's time. The run's own is kept by its clock."""
        least, tightest = math.inf, None
        for account in self.accounts(agent)[1:]:
            if account.budget.seconds is not None and account.budget.seconds - account.seconds < least:
                least, tightest = account.budget.seconds - account.seconds, account
        return least, tightest

    def spend_time(self, agent: str, seconds: float) -> None:
        """Count the time of a model call or a tool call against an agent's limits."""
        for account in self.accounts(agent)[1:]:
            account.seconds += seconds

    def _book(self, accounts: list[Account], reserved: Usage, usage: Usage | None) -> None:
        if usage is not None:
            for account in accounts:
                account.charge(reserved, -1)
                account.charge(usage)
                account.calls += further_calls(usage)
                account.reported["tokens"] += usage.tokens
                account.reported["usd"] += usage.usd or 0
