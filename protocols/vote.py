"""Blind ballots, counted in code."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, Field

from moot import AgentName, Protocol, Run, StepError, Turn
from moot.spec import Fault, Names, Text, Typed, plain, unknown

from .ballots import BALLOT, Ballots
from .counting import Tally
from .escalation import AgentOrProtocol, verdict_as_text, verdict_reader, with_settings

if TYPE_CHECKING:
    from .hints import AgentNames

ESCALATION = "escalation"
READS = ("task", "attachments")


# The output of a plain vote. A docstring here would become part of its schema, and so of an eval's baseline.
class Count(BaseModel):
    answer: str
    tally: dict[str, int]


# What any other vote's output has beside its answer.
class Standing(BaseModel):
    tally: dict[str, int]
    settled: Literal["lead", "count", "escalation"]
    agreement: float = Field(ge=0, le=1)


class Vote(Protocol, Typed):
    """Each voter answers alone, and the commonest answer wins. A tie goes to that of the earliest listed voter.

    Attributes:
        voters: Who is asked. One that is listed twice casts two ballots.
        lead: Ask the voters in order, and stop once an answer is this many ballots ahead of the next.
        escalate: The agent or protocol that decides if no answer gets that lead. With no `lead`, all must agree.
        field: The one field of `output` that is counted. Without it, whole answers are compared.
    """

    only_calls_run = True

    voters: tuple[AgentName, ...] = Field(min_length=1)
    lead: int | None = Field(default=None, ge=1)
    escalate: AgentOrProtocol | None = None
    field: Text | None = None

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            voters: AgentNames,
            lead: int | None = None,
            escalate: str | Protocol | Mapping[str, Any] | None = None,
            field: str | None = None,
            output: type[Any] | str | Sequence[str | float] | Mapping[str, Any] | None = None,
            output_schema: type[Any] | str | Mapping[str, Any] | None = None,
        ) -> None: ...

    async def play(self, run: Run, task: str) -> Any:
        """Return the `answer` and the `tally`. Unless it is a plain vote, also how it was `settled` and `agreement`."""
        tally = Tally(self.reply_schema, self.field)
        ballots = Ballots(run, self.voters, self.reply, tally, may_abstain=bool(self._lead))
        if self.lead and not self.escalate:
            ballots.start_over_if_nobody_voted()
        while more := self._next_batch(tally, left=len(self.voters) - ballots.asked):
            await ballots.collect(more)
        if not tally.ranked and not self.escalate:
            raise StepError(f"nobody voted: {ballots.last_error}")
        if self._is_plain:
            return Count(answer=tally.ranked[0].answer, tally=tally.counts)

        settled = "count"
        if self._lead and tally.lead >= self._lead:
            settled = "lead"
        elif self.escalate:
            settled = ESCALATION
        count = {"tally": tally.counts, "settled": settled}
        turnout = {"lead": self._lead, "asked": ballots.asked, "voters": len(self.voters)}
        run.record("#vote", count | turnout, replace=True)  # for people who read the run

        answer = await self._escalated(run, task, ballots) if settled == ESCALATION else tally.ranked[0].answer
        agreement = round(tally.ballots_for(answer) / ballots.asked, 4)
        return {**(answer if self._own_fields else {"answer": answer}), **count, "agreement": agreement}

    def _next_batch(self, tally: Tally, left: int) -> int:
        """How many more voters to ask at once: the fewest who could settle it, or none if it is over."""
        if not self._lead:
            return left
        short_by = self._lead - tally.lead
        if short_by <= left:
            return max(short_by, 0)
        return 1 if not self.escalate and tally.could_change(left) else 0

    async def _escalated(self, run: Run, task: str, ballots: Ballots) -> Any:
        run.partial(ballots.bodies, [ESCALATION])
        if isinstance(self.escalate, str):
            return plain((await ballots.ask(self.escalate, ESCALATION)).body.answer)
        assert self._protocol
        known = self._protocol.output_fields()
        read = verdict_reader(known, self.reply_schema) if known and self.reply else None
        sees = {f"Ballot {n} of a vote that did not settle it": each for n, each in enumerate(ballots.cast, 1)}
        reply = None if read else self.reply
        said = await run.play(self._protocol, task, key=ESCALATION, sees=sees, reply=reply, about=run.task.body.about)
        output = plain(said.body)
        if read:
            return read(output)
        return output if self.reply else verdict_as_text(output)

    @property
    def _lead(self) -> int | None:
        return self.lead or (len(self.voters) if self.escalate else None)

    @property
    def _is_plain(self) -> bool:
        return not (self._lead or self.reply)

    @property
    def _own_fields(self) -> dict[str, Any]:
        """The fields of its type, if that has any."""
        schema = self.reply_schema
        return dict(schema.get("properties", {})) if schema.get("type") == "object" else {}

    @property
    def _handed_on(self) -> dict[str, Any]:
        """Its type, for a protocol that it escalates to which could have one and has none. A vote takes `field` too."""
        if not isinstance(self.escalate, Typed) or self.escalate.reply:
            return {}
        keys = {"output": self.output, "output_schema": self.output_schema}
        if isinstance(self.escalate, Vote) and not self.escalate.field:
            keys["field"] = self.field
        return {key: value for key, value in keys.items() if value}

    @property
    def _protocol(self) -> Protocol | None:
        """The protocol that it escalates to, if it does."""
        if not isinstance(self.escalate, Protocol):
            return None
        return with_settings(self.escalate, self._handed_on)

    def outline(self) -> Iterator[Turn]:
        """No voter hears another, and nor does an agent that it escalates to."""
        key, always = None if self._is_plain else BALLOT, self._lead or len(self.voters)
        for place, voter in enumerate(self.voters):
            yield Turn(voter, key=key, reads=READS, times=1 if place < always else 0, most=1)
        if isinstance(self.escalate, str):
            yield Turn(self.escalate, key=ESCALATION, reads=READS, times=0, most=1)
        elif self.escalate:
            yield Turn(ESCALATION, key=ESCALATION, hears=[BALLOT], reads=READS, times=0, most=1, plays=self._protocol)

    def faults(self, names: Names) -> Iterator[Fault]:
        if self.lead and self.lead > (most := len(self.voters)):
            yield Fault(("lead",), f"these voters can give a lead of {most} at most; lower it, or list more voters")
        if self.field is not None and not self._own_fields:
            yield Fault(("field",), "`field` names a field of `output`; declare one, as in output: {label: str}")
        elif self.field is not None and self.field not in self._own_fields:
            yield Fault(("field",), unknown("field", self.field, self._own_fields))
        for name in Standing.model_fields:
            if name in self._own_fields:
                key = "output" if self.output else "output_schema"
                yield Fault((key,), f"a vote adds `{name}` to its output; rename the field of that name")
        if protocol := self._protocol:
            for fault in protocol.faults(names):
                if fault.location[:1] not in [(key,) for key in self._handed_on]:  # those are reported above
                    yield fault._replace(location=("escalate", *fault.location))
            known = protocol.output_fields()
            if known and self.reply and not verdict_reader(known, self.reply_schema):
                yield Fault(("escalate",), "its output is not of the vote's type; end it with the same `output`")

    def needs_task(self) -> bool:
        return True

    def output_fields(self) -> dict[str, Any]:
        if self._is_plain:
            return Count.model_json_schema()
        schema, added = self.reply_schema, Standing.model_json_schema()["properties"]
        own = self._own_fields or {"answer": {key: schema[key] for key in schema if key != "$defs"}}
        required = schema.get("required", []) if self._own_fields else ["answer"]
        definitions = {"$defs": schema["$defs"]} if "$defs" in schema else {}
        return {"type": "object", "properties": own | added, "required": [*required, *added], **definitions}
