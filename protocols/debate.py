"""Openings, rebuttals, and a verdict that neither a name nor a place in the prompt can sway."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from moot import AgentName, Message, Protocol, Run, Turn, gather
from moot.spec import Fault, Names, OneOrMany, Text, Typed, canonical, fill, names_in, template_faults, unknown

from .answers import WORK_IT_OUT, Position
from .judging import Outcome, Panel
from .quotations import QUOTE_EXACTLY, check_quotations

if TYPE_CHECKING:
    from .hints import AgentNames

Round = dict[str, Message[Any]]

OPEN_A_SIDE = (
    "You are in a debate. Your side: {side}\n"
    "Give your opening. Make the strongest honest case for your side, with your best few reasons and their evidence."
)
REBUT_A_SIDE = (
    "You are in a debate. Your side: {side}\n"
    "Give your rebuttal. Answer the strongest points against you, concede what is true, and do not repeat yourself."
)
REVISE_AN_ANSWER = (
    "Check each answer above for mistakes, and yours too. Then answer the question again: work it out step by step, "
    "then give the answer. Change your answer only for a better argument, never just to agree."
)


class Debate(Protocol, Typed):
    """Openings, `rounds` of rebuttals, and a judge's verdict.

    With `sides` each debater argues the one assigned. Without, each argues its own answer until all agree.
    """

    only_calls_run = True

    debaters: tuple[AgentName, ...] = Field(min_length=2)
    sides: dict[str, Text] = Field(default={})
    rounds: int = Field(default=1, ge=0, le=1000)
    opening: Literal["blind", "in_turn"] = "blind"
    topology: Literal["full", "ring"] = "full"
    judge: Annotated[tuple[AgentName, ...], OneOrMany] = ()

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            debaters: AgentNames,
            sides: Mapping[str, str] = ...,
            rounds: int = 1,
            opening: Literal["blind", "in_turn"] = "blind",
            topology: Literal["full", "ring"] = "full",
            judge: str | Sequence[str] | None = (),
            output: type[Any] | str | Sequence[str | float] | Mapping[str, Any] | None = None,
            output_schema: type[Any] | str | Mapping[str, Any] | None = None,
        ) -> None: ...

    async def play(self, run: Run, task: str) -> Any:
        """Return the verdict: its `winner`, `answer`, `confidence`, `reason` and `dissent`."""
        rounds: list[Round] = []
        said: dict[str, Any] = {}
        missing = dict.fromkeys([f"{_round_name(n)}/{name}" for n in range(self.rounds + 1) for name in self.debaters])
        missing["verdict"] = None
        run.partial(said, missing)
        sides = {name: fill(side, run.values) for name, side in self.sides.items()}
        sourced = run.has_sources(self.debaters)

        heard: dict[str, Round] = {name: {"Question": run.task} for name in self.debaters}  # of finished rounds

        async def speak(name: str, number: int, also: Round) -> None:
            key = f"{_round_name(number)}/{name}"
            if sides:
                ask = (REBUT_A_SIDE if number else OPEN_A_SIDE).format(side=sides[name])
            else:
                ask = REVISE_AN_ANSWER if number else WORK_IT_OUT
            if sourced:
                ask += f"\n{QUOTE_EXACTLY}"
            sees = heard[name] | also if also else heard[name]
            reply, about = (None, f"Your side: {sides[name]}") if sides else (Position, "")
            rounds[number][name] = await run.ask(name, ask, sees=sees, reply=reply, key=key, about=about)
            said[key] = rounds[number][name].body
            del missing[key]

        agreed = None
        for number in range(self.rounds + 1):
            rounds.append({})
            if number == 0 and self.opening == "in_turn":
                for name in self.debaters:
                    await speak(name, number, self.view(name, number, rounds[number], sides))
            else:
                await gather(speak(name, number, {}) for name in self.debaters)
            for name in self.debaters:
                heard[name] |= self.view(name, number, rounds[number], sides)
            if not sides and len({canonical(speech.body.answer) for speech in rounds[-1].values()}) == 1:
                agreed = rounds[-1][self.debaters[0]].body.answer
                break

        run.partial(said, ["verdict"])
        speeches = [(_round_name(n), name, spoken[name]) for n, spoken in enumerate(rounds) for name in self.debaters]
        if sourced:
            for when, name, speech in list(speeches):
                if report := await check_quotations(run, self.debaters, f"#quotations/{when}/{name}", speech):
                    speeches.append((f"{when}: its quotations, checked by code against the sources", name, report))
        if agreed or not self.judge:
            return await self.panel.sum_up(run, (*self.judge, *self.debaters)[0], speeches, sides, agreed)
        return await self.panel.decide(run, self.judge, speeches, sides)

    def view(self, name: str, number: int, spoken: Round, sides: Mapping[str, str]) -> Round:
        """What a debater hears of one round.

        The others go unnamed. A speech would repeat any name or letter, and a judge's letters change with the order.
        """
        place = self.debaters.index(name)
        if self.topology == "ring":
            others = [self.debaters[place - 1]]
        else:
            others = [other for other in self.debaters if other != name]
        heard = {f"You, {_round_name(number)}": spoken[name]} if name in spoken else {}
        speakers = [other for other in others if other in spoken]
        for count, other in enumerate(speakers, 1):
            side = f" (side: {sides[other]})" if sides else ""
            which = f" ({count} of {len(speakers)})" if len(speakers) > 1 else ""
            heard[f"Another debater{side}, {_round_name(number)}{which}"] = spoken[other]
        return heard

    @cached_property
    def panel(self) -> Panel:
        """What asks the judges."""
        return Panel(self.debaters, self.reply, has_sides=bool(self.sides))

    def outline(self) -> Iterator[Turn]:
        """Debaters hear one another as `topology` says, and judges hear them all."""
        reads = ["task", "attachments", *(name for side in self.sides.values() for name in names_in(side))]
        for place, name in enumerate(self.debaters):
            heard = (self.debaters[place - 1], name) if self.topology == "ring" else self.debaters
            if not self.rounds:
                heard = tuple(other for other in self.debaters[:place] if self.opening == "in_turn" and other in heard)
            yield Turn(name, hears=heard, reads=reads, times=self.rounds + 1)
        yield Turn(None, key="#quotations", hears=self.debaters, reads=reads)
        ruling: dict[str, Any] = {"key": "verdict", "name": "#verdict", "hears": self.debaters, "reads": reads}
        for place, judge in enumerate(self.judge):
            yield Turn(judge, times=2, most=2 if place else 3, **ruling)
        if not self.judge:
            yield Turn(self.debaters[0], **ruling)

    def faults(self, names: Names) -> Iterator[Fault]:
        for key, listed in (("debaters", self.debaters), ("judge", self.judge)):
            if len(set(listed)) < len(listed):
                yield Fault((key,), "an agent is listed twice; define a second one")
        for name, side in self.sides.items():
            if name not in self.debaters:
                yield Fault(("sides", name), unknown("debater", name, self.debaters))
            yield from template_faults(side, names, ("sides", name))
        if 0 < len(self.sides) < len(set(self.debaters)):
            sideless = ", ".join(name for name in self.debaters if name not in self.sides)
            yield Fault(("sides",), f"give every debater a side, or none; missing: {sideless}")

    def needs_task(self) -> bool:
        return True

    def output_fields(self) -> dict[str, Any]:
        fields = Outcome.model_json_schema()["properties"]
        return {"properties": fields | {"verdict": self.reply_schema} if self.reply else fields}


def _round_name(number: int) -> str:
    """The name of a round."""
    return f"rebuttal-{number}" if number else "opening"
