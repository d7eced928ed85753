"""Members share one conversation, and speak one at a time."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, StringConstraints, create_model, field_validator

from moot import AgentName, Message, Protocol, Run, Turn
from moot.spec import Fault, Names, OneOrMany, Text, unknown

from .answers import one_of

SPEAK = "You are {name} in this conversation, and it is your turn. Say only your own next message."
HAND_OFF = "Then name who speaks next:\n{roster}"
SELECT = "Choose who should speak next in this conversation:\n{roster}"
ORDERS = ("round_robin", "handoff")

Members = Annotated[tuple[AgentName, ...], OneOrMany]


class Chat(Protocol):
    """The output is the last thing said, by anyone or by the member that `result` names."""

    members: Members = Field(min_length=1)
    next: Literal["round_robin", "handoff"] | AgentName = Field(default="round_robin", union_mode="left_to_right")
    handoffs: dict[AgentName, Members] = Field(default={})
    repeats: bool = False
    max_turns: int = Field(default=20, ge=1, le=1000)
    ended_by: Members | None = None
    stop_words: Annotated[tuple[Annotated[Text, StringConstraints(pattern=r"\S")], ...], OneOrMany] = ()
    stop_after: Members = ()
    result: AgentName | None = None

    @field_validator("next")
    @classmethod
    def _spelt_right(cls, name: str) -> str:
        if name not in ORDERS and re.sub(r"[\W_]|s$", "", name.lower()) in ("roundrobin", "handoff"):
            raise ValueError(unknown("order", name, ORDERS))
        return name

    async def play(self, run: Run, task: str) -> str:
        heard: dict[str, Message[Any]] = {"Task": run.task}
        speaker, named, answer = "", self.members[0], ""
        for number in range(1, self.max_turns + 1):
            speaker = named if self.next == "handoff" else await self.choose(run, heard, speaker, number)
            message = heard[f"{number}. {speaker}"] = await self.speak(run, heard, speaker, number)
            said = getattr(message.body, "message", message.text)
            if self.result in (None, speaker):
                answer = self.without_stop_word(said) or answer
                run.partial(answer, ["the end of the chat"])
            named = getattr(message.body, "next", speaker)
            signalled = getattr(message.body, "done", False) or any(word in said for word in self.stop_words)
            if signalled or speaker in self.stop_after:
                break
        else:
            if self.can_end:
                run.warn(f"the chat was still going at its limit of {self.max_turns} turns; raise max_turns")
        if not answer:
            run.warn(f"there is no result, since {self.result or 'every member'} said nothing to give as one")
        return answer

    async def choose(self, run: Run, heard: dict[str, Message[Any]], last: str, number: int) -> str:
        if self.next == "round_robin":
            return self.members[(number - 1) % len(self.members)]
        choices = tuple(dict.fromkeys(name for name in self.members if self.repeats or name != last)) or (last,)
        if len(choices) == 1:
            return choices[0]
        ask = SELECT.format(roster=_roster(run, choices))
        return str((await run.ask(self.next, ask, sees=heard, reply=_choice(choices), key=f"next/{number}")).body.next)

    async def speak(self, run: Run, heard: dict[str, Message[Any]], speaker: str, number: int) -> Message[Any]:
        followers = self.followers(speaker)
        ask = SPEAK.format(name=speaker) + f" {HAND_OFF.format(roster=_roster(run, followers))}" * bool(followers)
        reply = _remark(followers, may_end=speaker in self.enders)
        return await run.ask(speaker, ask, sees=heard, reply=reply, key=f"turn/{number}")

    def followers(self, speaker: str) -> tuple[str, ...]:
        """Those whom a speaker may name. With none, it keeps the floor."""
        others = tuple(name for name in self.members if name != speaker)
        return tuple(dict.fromkeys(self.handoffs.get(speaker, others))) if self.next == "handoff" else ()

    def without_stop_word(self, said: str) -> str:
        """One that closes a message is a signal, and no part of the answer."""
        for word in self.stop_words:
            before, found, after = said.rpartition(word)
            if found and not after.strip(" \n.!*`'\""):
                said = before.rstrip("*`'\"")
        return said.strip()

    @property
    def enders(self) -> Sequence[str]:
        """Those who are asked whether the chat is done."""
        usual = () if self.stop_words or self.stop_after else self.members
        return usual if self.ended_by is None else self.ended_by

    @property
    def can_end(self) -> bool:
        return bool(self.enders or self.stop_words or self.stop_after)

    def outline(self) -> Iterator[Turn]:
        usual = min(len(self.members), self.max_turns) if self.can_end else self.max_turns
        yield Turn(self.members, key="turn", hears=["turn", "next"], times=usual, most=self.max_turns)
        if self.next not in ORDERS:
            yield Turn(self.next, key="next", hears=["turn"], times=usual, most=self.max_turns)

    def faults(self, names: Names) -> Iterator[Fault]:
        named = {("ended_by",): self.ended_by or (), ("stop_after",): self.stop_after, ("result",): [self.result]}
        for at, listed in (named | {("handoffs", name): (name, *to) for name, to in self.handoffs.items()}).items():
            for name in listed:
                if name and name not in self.members:
                    yield Fault(at, unknown("member", name, self.members))
        if self.handoffs and self.next != "handoff":
            yield Fault(("handoffs",), "`handoffs` goes with `next: handoff`")
        if self.repeats and self.next in ORDERS:
            yield Fault(("repeats",), "`repeats` goes with a selecting agent under `next`")

    def needs_task(self) -> bool:
        return True

    def output_fields(self) -> dict[str, Any]:
        return {"type": "string"}


def _roster(run: Run, names: Sequence[str]) -> str:
    return "\n".join(f"- {name}: {run.fill(run.agents[name])}".rstrip(": ") for name in names)


@cache
def _choice(names: tuple[str, ...]) -> Any:
    return create_model("Choice", next=(one_of(names), ...))


@cache
def _remark(followers: tuple[str, ...], *, may_end: bool) -> type[BaseModel] | None:
    """None is plain text, for a speaker who has nothing to decide."""
    fields: dict[str, Any] = {"next": (one_of(followers), ...)} if followers else {}
    if may_end:
        about = "True if the task is complete and your message is the final answer. That ends the conversation."
        fields["done"] = bool, Field(description=about)
    return create_model("Remark", message=(str, ...), **fields) if fields else None
