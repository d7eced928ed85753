"""The end of a debate: judges see speakers as letters, and judge in both orders."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from statistics import fmean
from string import ascii_uppercase
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, create_model

from moot import Message, Run, gather
from moot.spec import canonical

from .answers import SHORT_ANSWER, Position, one_of

Speeches = list[tuple[str, str, Message[Any]]]  # round, debater, speech

LETTERED = re.compile(r"Speaker [A-Z]\d*(?![A-Za-z])")

JUDGE = (
    "Judge this debate on the truth and strength of its arguments, not on their order, length or confidence. "
    "First give your reason, then your own answer to the question. Name the speaker who made the best case, or a tie."
)
BALANCE = (
    "This debate was too close to call. Give a balanced answer to the question: what holds on each side, and what "
    "the choice depends on."
)
SETTLE = (
    "This debate was too close to call. Check each speaker's steps for mistakes. First give your reason, then the "
    "answer that you find right."
)
SUM_UP = "The debate is over. Sum it up fairly, and give the answer that its arguments best support."
TIE = "verdict/tie"


# The fields that every ruling has. A docstring here would be sent to the model.
class Summary(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    reason: str = Field(description="The arguments that decide the matter.")
    answer: str = Field(description="Your answer or recommendation, for a reader who has not seen the debate.")
    confidence: float = Field(ge=0, le=1, description="The probability that the answer is right.")
    dissent: str = Field(description="The strongest point against the answer that still stands.")


class Outcome(BaseModel):
    """A debate's output. `winner` is None for a tie."""

    model_config = ConfigDict(extra="allow")

    winner: str | None
    answer: str
    confidence: float
    reason: str
    dissent: str


class Panel:
    """Asks a debate's judges for their rulings. `own_fields` is the debate's `output`, if it has one."""

    def __init__(self, debaters: Sequence[str], own_fields: Any, *, has_sides: bool) -> None:
        self.debaters = list(debaters)
        self.letters = [f"Speaker {ascii_uppercase[n % 26]}{n // 26 or ''}" for n in range(len(debaters))]
        extra: dict[str, Any] = {"verdict": (own_fields, ...)} if own_fields else {}
        if not has_sides:  # the debaters' answers are short, and a ruling's is compared with them
            extra["answer"] = str, Field(description=SHORT_ANSWER)
        self.summary = create_model("Summary", __base__=Summary, **extra)
        self.verdict = create_model("Verdict", __base__=self.summary, winner=(one_of([*self.letters, "tie"]), ...))

    async def decide(self, run: Run, judges: Sequence[str], speeches: Speeches, sides: Mapping[str, str]) -> Outcome:
        """A judge whom the order swayed has voted for a tie. A winner needs more than half of the panel."""
        orders = {"forward": self.debaters, "reversed": self.debaters[::-1]}
        rulings = await gather(
            (
                self.ask_for_ruling(run, judge, JUDGE, speeches, sides, order, self.verdict, f"verdict/{judge}/{way}")
                for judge in judges
                for way, order in orders.items()
            )
        )
        if majority := _majority(rulings, lambda ruling: ruling.winner):
            return _joined(majority)
        # A run in which a tie has already been called keeps to that.
        if not run.recorded(f"{TIE}/speakers") and (outcome := _common_ground(rulings, speeches, sides)):
            return outcome
        ask = BALANCE if sides else SETTLE
        return await self.ask_for_ruling(run, judges[0], ask, speeches, sides, self.debaters, self.summary, TIE)

    async def sum_up(
        self, run: Run, agent: str, speeches: Speeches, sides: Mapping[str, str], agreed: str | None
    ) -> Outcome:
        """The outcome of a debate that has no judge, or whose debaters have `agreed`."""
        outcome = await self.ask_for_ruling(
            run, agent, SUM_UP, speeches, sides, self.debaters, self.summary, "verdict/summary"
        )
        return outcome.model_copy(update={"answer": agreed}) if agreed else outcome

    async def ask_for_ruling(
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
        rounds = {title: place for place, title in enumerate(dict.fromkeys(title for title, _, _ in speeches))}
        sees = {"Question": run.task} | {
            f"{letters[name]}{f' (side: {sides[name]})' if sides else ''}, {title}": speech
            for title, name, speech in sorted(speeches, key=lambda each: (rounds[each[0]], order.index(each[1])))
        }
        run.record(f"{key}/speakers", names)  # for people who read the run
        said = await run.ask(agent, task, sees=sees, reply=reply, key=key, about="")
        ruling = LETTERED.sub(lambda match: names.get(match[0], match[0]), said.body.model_dump_json(by_alias=True))
        return Outcome.model_validate(json.loads(ruling) | {"winner": names.get(getattr(said.body, "winner", ""))})


def _majority(rulings: Sequence[Outcome], vote: Callable[[Outcome], Hashable]) -> list[Outcome]:
    """The rulings of the judges, if more than half, who all vote alike in both orders. Each judge has two in a row."""
    steady = [pair for pair in zip(rulings[::2], rulings[1::2], strict=True) if vote(pair[0]) == vote(pair[1])]
    panel_size = len(rulings) // 2
    for choice, judges in Counter(vote(first) for first, _ in steady).items():
        if judges > panel_size / 2:
            return [ruling for pair in steady for ruling in pair if vote(ruling) == choice]
    return []


def _common_ground(rulings: Sequence[Outcome], speeches: Speeches, sides: Mapping[str, str]) -> Outcome | None:
    """The outcome of judges who differ on the best speaker, and yet agree on the matter."""
    # Debaters stand together if they have the same side, or ended with the same answer.
    stands = dict(sides) or {
        name: canonical(speech.body.answer) for _, name, speech in speeches if isinstance(speech.body, Position)
    }
    if majority := _majority(rulings, lambda ruling: stands.get(ruling.winner or "")):
        return _joined(majority)
    if not sides and len({canonical(ruling.answer) for ruling in rulings}) == 1:
        return _joined(rulings).model_copy(update={"winner": None})
    return None


def _joined(rulings: Sequence[Outcome]) -> Outcome:
    """The first ruling for the debater who is named most often, with the mean confidence of all."""
    winner, _ = Counter(ruling.winner for ruling in rulings).most_common(1)[0]
    first = next(ruling for ruling in rulings if ruling.winner == winner)
    return first.model_copy(update={"confidence": round(fmean(ruling.confidence for ruling in rulings), 4)})
