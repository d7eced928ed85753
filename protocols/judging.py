"""The end of a debate: judges see speakers as letters, and judge in both orders."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean
from string import ascii_uppercase
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, create_model

from moot import Message, Run, gather

from .answers import one_of

Speeches = list[tuple[str, str, Message[Any]]]  # round, debater, speech

LETTERED = re.compile(r"Speaker [A-Z]\d*(?![A-Za-z])")

JUDGE = (
    "Judge this debate on the truth and strength of its arguments, not on their order, length or confidence. "
    "Name the speaker who made the better case, or a tie, and answer the question yourself."
)
BALANCE = (
    "This debate was too close to call. Give a balanced answer to the question: what holds on each side, and what "
    "the choice depends on."
)
SUM_UP = "The debate is over. Sum it up fairly, and give the answer that its arguments best support."


class Summary(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    reason: str = Field(description="The arguments that decide the matter.")
    answer: str = Field(description="Your answer or recommendation, for a reader who has not seen the debate.")
    confidence: float = Field(ge=0, le=1, description="The probability that the answer is right.")
    dissent: str = Field(description="The strongest point against the answer that still stands.")


class Outcome(BaseModel):
    model_config = ConfigDict(extra="allow")

    winner: str | None
    answer: str
    confidence: float
    reason: str
    dissent: str


class Bench:
    def __init__(self, debaters: Sequence[str], own_fields: Any) -> None:
        self.debaters = list(debaters)
        self.letters = [f"Speaker {ascii_uppercase[n % 26]}{n // 26 or ''}" for n in range(len(debaters))]
        extra: dict[str, Any] = {"verdict": (own_fields, ...)} if own_fields else {}
        self.summary = create_model("Summary", __base__=Summary, **extra)
        self.verdict = create_model("Verdict", __base__=self.summary, winner=(one_of([*self.letters, "tie"]), ...))

    async def decide(self, run: Run, judges: Sequence[str], speeches: Speeches, sides: Mapping[str, str]) -> Outcome:
        """A judge whom the order swayed has voted for a tie. A winner needs more than half of the panel."""
        orders = {"forward": self.debaters, "reversed": self.debaters[::-1]}
        rulings = await gather(
            (
                self.hear(run, judge, JUDGE, speeches, sides, order, self.verdict, f"verdict/{judge}/{way}")
                for judge in judges
                for way, order in orders.items()
            )
        )
        steady = [pair for pair in zip(rulings[::2], rulings[1::2], strict=True) if pair[0].winner == pair[1].winner]
        winner, votes = Counter(first.winner for first, _ in steady).most_common(1)[0] if steady else (None, 0)
        if votes <= len(judges) / 2:
            return await self.hear(run, judges[0], BALANCE, speeches, sides, self.debaters, self.summary, "verdict/tie")
        majority = [ruling for pair in steady for ruling in pair if ruling.winner == winner]
        return majority[0].model_copy(update={"confidence": round(fmean(each.confidence for each in majority), 4)})

    async def sum_up(
        self, run: Run, agent: str, speeches: Speeches, sides: Mapping[str, str], agreed: str | None
    ) -> Outcome:
        outcome = await self.hear(run, agent, SUM_UP, speeches, sides, self.debaters, self.summary, "verdict/summary")
        return outcome.model_copy(update={"answer": agreed}) if agreed else outcome

    async def hear(
        self,
        run: Run,
        agent: str,
        task: str,
        speeches: Speeches,
        sides: Mapping[str, str],
        order: list[str],
        reply: type[BaseModel],
        key: str,
    ) -> Outcome:
        """Ask for one ruling, with the debaters lettered in this order, and put their names back into it."""
        letters, names = dict(zip(order, self.letters, strict=True)), dict(zip(self.letters, order, strict=True))
        rounds = list(dict.fromkeys(title for title, _, _ in speeches))
        sees = {"Question": run.task} | {
            f"{letters[name]}{f' (side: {sides[name]})' if sides else ''}, {title}": speech
            for title, name, speech in sorted(speeches, key=lambda each: (rounds.index(each[0]), order.index(each[1])))
        }
        run.record(f"{key}/speakers", names)  # for people who read the run
        said = await run.ask(agent, task, sees=sees, reply=reply, key=key)
        ruling = LETTERED.sub(lambda match: names.get(match[0], match[0]), said.body.model_dump_json(by_alias=True))
        return Outcome.model_validate(json.loads(ruling) | {"winner": names.get(getattr(said.body, "winner", ""))})
