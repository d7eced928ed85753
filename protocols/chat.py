"""Members share one conversation, and speak one at a time."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BaseModel, Field, StringConstraints, create_model, field_validator, model_validator

from moot import AgentName, Message, Protocol, Run, Turn
from moot.spec import Fault, Names, OneOrMany, Text, plain, unknown

from .answers import one_of

SPEAK = "You are {name} in this conversation, and it is your turn. Say only your own next message."
HAND_OFF = (
    "You are {name}, and it is your turn. The members of this conversation are working together to answer the user, "
    "whose message is above. The message that ends it is the user's answer. Say only your own next message. If someone "
    "else should take over, name them as `next`:\n{roster}"
)
LAST_TURN = "This is the last turn, so nobody can take over. Write your message for the user."
TO_A_PERSON = "{name}, it is your turn to answer."
DONE = (
    "True if your message is the final answer, or a question that only the user can answer. That ends the "
    "conversation, so it is false if someone else is to speak."
)
SELECT = "Choose who should speak next in this conversation:\n{roster}"
ORDERS = ("round_robin", "handoff")

Members = Annotated[tuple[AgentName, ...], OneOrMany]


class Chat(Protocol):
    """Members share one conversation, and speak one at a time.

    The output is the last thing said, by anyone or by the member that `result` names. A `sticky` chat opens
    each run of a thread with the member who last had the floor.
    """

    only_calls_run = True

    members: Members = Field(min_length=1)
    next: Literal["round_robin", "handoff"] | AgentName = Field(default="round_robin", union_mode="left_to_right")
    handoffs: dict[AgentName, Members] = Field(default={})
    repeats: bool = False
    max_turns: int = Field(default=20, ge=1, le=1000)
    ended_by: Members | None = None
    stop_words: Annotated[tuple[Annotated[Text, StringConstraints(pattern=r"\S")], ...], OneOrMany] = ()
    stop_after: Members = ()
    result: AgentName | None = None
    sticky: bool = False

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            members: str | Sequence[str],
            next: Literal["round_robin", "handoff"] | str = "round_robin",
            handoffs: Mapping[str, str | Sequence[str] | None] = ...,
            repeats: bool = False,
            max_turns: int = 20,
            ended_by: str | Sequence[str] | None = None,
            stop_words: str | Sequence[str] | None = (),
            stop_after: str | Sequence[str] | None = (),
            result: str | None = None,
            sticky: bool = False,
        ) -> None: ...

    @field_validator("next")
    @classmethod
    def _spelt_right(cls, name: str) -> str:
        if name not in ORDERS and re.sub(r"[\W_]|s$", "", name.lower()) in ("roundrobin", "handoff"):
            raise ValueError(unknown("order", name, ORDERS))
        return name

    async def play(self, run: Run, task: str) -> str:
        """Let members speak until one ends the chat, or it reaches `max_turns`."""
        heard: dict[str, Message[Any]] = {"The user" if self.next == "handoff" else "Task": run.task}
        named, speaker, answer = self.opener(run), "", ""
        for number in range(1, self.max_turns + 1):
            previous, speaker = speaker, named or await self.choose(run, heard, speaker, number)
            message = heard[f"{number}. {speaker}"] = await self.speak(run, heard, speaker, number)
            remark = plain(message.body) if isinstance(message.body, BaseModel) else {"message": message.text}
            if self.result in (None, speaker):
                answer = self.without_stop_word(remark["message"]) or answer
                run.partial(answer, ["the end of the chat"])
            if self.is_last(run, speaker, remark) or any(word in remark["message"] for word in self.stop_words):
                break
            named = self.successor(run, speaker, previous, remark.get("next"))
        else:
            if self.can_end:
                run.warn(f"the chat was still going at its limit of {self.max_turns} turns; raise max_turns")
        if not answer:
            run.warn(f"there is no result, since {self.result or 'every member'} said nothing to give as one")
        return answer

    def opener(self, run: Run) -> str | None:
        """Who speaks first. None leaves it to the agent that `next` names. A person never keeps the floor."""
        usual = self.members[0] if self.next in ORDERS else None
        if not self.sticky:
            return usual
        last = run.last_asked("turn", [name for name in self.members if name not in run.people])
        # Journalled, since the earlier runs may be gone by the time that this one is resumed.
        opener: str | None = run.record("#opener", last or usual).body
        return opener

    def is_last(self, run: Run, speaker: str, remark: Mapping[str, Any]) -> bool:
        """Whether a remark ends the chat. One that a model may end it with, and hands to nobody, is for the user."""
        hands_to_nobody = "next" in remark and remark["next"] is None and remark.get("done") is False
        return bool(remark.get("done")) or speaker in self.stop_after or (hands_to_nobody and speaker not in run.people)

    def successor(self, run: Run, speaker: str, previous: str, named: str | None) -> str | None:
        """Who has the floor after a hand-off. A person who names nobody hands it back."""
        if self.next != "handoff":
            return None
        followers = self.followers(speaker)
        if not named and speaker in run.people and followers:
            return previous if previous in followers else followers[0]
        return named or speaker

    async def choose(self, run: Run, heard: dict[str, Message[Any]], last: str, number: int) -> str:
        """The next speaker: the next in line, or the choice of the agent that `next` names."""
        if self.next == "round_robin":
            opener = run.recorded("#opener") if self.sticky else None
            first = self.members.index(opener.body) if opener and opener.body in self.members else 0
            return self.members[(first + number - 1) % len(self.members)]
        choices = tuple(dict.fromkeys(name for name in self.members if self.repeats or name != last)) or (last,)
        if len(choices) == 1:
            return choices[0]
        ask = SELECT.format(roster=_roster(run, choices))
        choice = await run.ask(self.next, ask, sees=heard, reply=_choice(choices), key=f"next/{number}", about="")
        return str(choice.body.next)

    async def speak(self, run: Run, heard: dict[str, Message[Any]], speaker: str, number: int) -> Message[Any]:
        """One member's message."""
        followers, is_person = self.followers(speaker), speaker in run.people
        may_finish = is_person or speaker in (*self.enders, *self.stop_after) or bool(self.stop_words)
        reply = _remark(followers, may_end=speaker in self.enders, must_hand_off=not may_finish, is_person=is_person)
        ask = self.request(run, speaker, number)

        def output_in(so_far: Any) -> Any:
            remark = so_far if reply else {"message": so_far}
            return remark.get("message") if number == self.max_turns or self.is_last(run, speaker, remark) else None

        # A stop word comes last, and is no part of the output.
        streams = output_in if self.result in (None, speaker) and not self.stop_words else False
        return await run.ask(speaker, ask, sees=heard, reply=reply, key=f"turn/{number}", about="", streams=streams)

    def request(self, run: Run, speaker: str, number: int) -> str:
        """What a speaker is asked."""
        if not (followers := self.followers(speaker)):
            return SPEAK.format(name=speaker)
        if speaker in run.people:
            return TO_A_PERSON.format(name=speaker)
        ask = HAND_OFF.format(name=speaker, roster=_roster(run, followers))
        return f"{ask}\n{LAST_TURN}" if number == self.max_turns else ask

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
        """Whether anything but `max_turns` can end it."""
        return bool(self.enders or self.stop_words or self.stop_after)

    def outline(self) -> Iterator[Turn]:
        """Every member hears all that has been said."""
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
def _remark(
    followers: tuple[str, ...], *, may_end: bool, must_hand_off: bool, is_person: bool
) -> type[BaseModel] | None:
    """None is plain text, for a speaker who has nothing to decide.

    The message comes last, so that it is known to be for the user before its words are streamed.
    """
    fields: dict[str, Any] = {}
    if may_end:
        fields["done"] = bool, Field(False if followers else ..., description=DONE)
    if followers:
        fields["next"] = (one_of(followers), ...) if must_hand_off else (one_of(followers) | None, None)

    def from_plain_text(given: Any) -> Any:
        """A function or a crew may give its message alone."""
        if not isinstance(given, str) or given.lstrip().startswith(("{", "```json")):
            return given
        return {"message": given, "done": False, "next": followers[0] if followers and must_hand_off else None}

    # A person's words are read another way, since they may begin with a yes for `done`.
    validators: dict[str, Any] = {} if is_person else {"plain": model_validator(mode="before")(from_plain_text)}
    return create_model("Remark", __validators__=validators, **fields, message=(str, ...)) if fields else None
