"""The kinds of thing that a run does once, and for each, what in the journal counts as having done it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from moot.core.messages import Attempt, Entry, Message, ModelCall, Task, ToolCall, ToolResult, plain
from moot.core.restoring import body_as
from moot.core.shapes import Shape
from moot.journal.bus import Bus

Change = tuple[str, Any, Any]  # what it is, then, and now

NOT_STARTED, OUT_OF_TIME = "not_started", "out_of_time"
NO_ANSWER = (NOT_STARTED, OUT_OF_TIME)  # the errors of a tool's result after which a resume takes the call up again
ATTEMPTS = ("tool_call", "call")  # the kinds of message that announce a call of a tool, and of a function


@dataclass
class Intent:
    """What is about to be done at a step. `to` and `caused_by` go on the message that records the outcome."""

    caused_by: str
    to: str | None

    outcome: ClassVar[str] = "post"  # the kind of that message
    announcement: ClassVar[str | None] = None  # the kind of message that the work sends before each attempt
    commits_before: ClassVar[bool] = False  # whether all that led to the work is committed before it begins
    commits_after: ClassVar[bool] = False  # if not, the outcome goes with the next commit, which is about to come

    @property
    def needs(self) -> str | None:
        """What a replay lacks if the journal has no answer. None if nothing outside the run is asked."""
        return None

    def is_answered_by(self, outcome: Message[Any]) -> bool:
        """False if the work is to be taken up again."""
        return True

    def may_share_commit(self, announced: Message[Any] | None) -> bool:
        """Whether the commit after it may be put off for a moment, as by `Bus.commit_soon`."""
        return False

    def supersedes(self, bus: Bus, outcome: Message[Any]) -> bool:
        """Whether the crew now writes something else here, which is to take the recorded message's place."""
        return False

    def mismatches(self, bus: Bus, outcome: Message[Any]) -> Iterator[Change]:
        """What must be as it was, or the recorded outcome would answer another question."""
        return iter(())

    def changes(self, bus: Bus, outcome: Message[Any]) -> Iterator[Change]:
        """What may differ on a resume, and is reported by a replay."""
        return iter(())

    def restored(self, bus: Bus, outcome: Message[Any]) -> Any:
        """The recorded body, with the types that it first had. Raises ValueError."""
        return outcome.body

    def withdrawal(self, announced: Any) -> tuple[str, Any] | None:
        """The kind and body of the message to add if an attempt is announced and then never begins."""
        return None


@dataclass
class PostIntent(Intent):
    """A protocol records or publishes a value. The first stands, unless a later one `replaces` it."""

    value: Any
    replaces: bool = False

    def supersedes(self, bus: Bus, outcome: Message[Any]) -> bool:
        return self.replaces and plain(outcome.body) != plain(self.value)


@dataclass
class PlanIntent(Intent):
    """An agent's plan is shown, or a step of it ticked off."""

    outcome = "plan"


@dataclass
class CommitmentIntent(Intent):
    """An agent commits to the calls that it may make unasked."""

    outcome = "commitment"


@dataclass
class TaskIntent(Intent):
    """A member is given a task."""

    task: Task

    outcome = "task"

    @property
    def needs(self) -> str:
        return f"a task for {self.to}"

    def supersedes(self, bus: Bus, outcome: Message[Any]) -> bool:
        return not bus.find("reply", outcome.step) and self.differs_from(bus, outcome)

    def differs_from(self, bus: Bus, recorded: Message[Task]) -> bool:
        """Whether it has been reworded, or is shown a message that has been replaced."""
        then, now = self._seen(bus, recorded.body)
        return recorded.body.text != self.task.text or then != now

    def _seen(self, bus: Bus, recorded: Task) -> tuple[list[str], list[str]]:
        """The ids of what it saw then and sees now, less any that both have from the same earlier task."""
        alike = recorded.continues == self.task.continues
        then, now = (task.sees if alike else bus.sees_of(task) for task in (recorded, self.task))
        return [quote.id for quote in then], [quote.id for quote in now]

    def mismatches(self, bus: Bus, outcome: Message[Any]) -> Iterator[Change]:
        then, now = ([bus.by_id[id].step for id in ids] for ids in self._seen(bus, outcome.body))
        if bus.task.body.is_from_first_release:  # which showed a reviser fewer reviews
            now = [step for step in now if step in then]
        yield "agent", outcome.to, self.to
        yield "reply type", outcome.body.reply, self.task.reply
        yield "messages seen", then, now

    def changes(self, bus: Bus, outcome: Message[Any]) -> Iterator[Change]:
        yield "task", outcome.text, self.task.text


@dataclass
class TurnIntent(Intent):
    """A member answers its task. Each call that it makes has an intent of its own."""

    shape: Shape | None = None
    shares_commit: bool = False  # only code that cannot block or crash lies between its reply and the next commit

    outcome = "reply"
    commits_after = True

    def may_share_commit(self, announced: Message[Any] | None) -> bool:
        return self.shares_commit

    def restored(self, bus: Bus, outcome: Message[Any]) -> Any:
        return body_as(self.shape, outcome, bus.messages) if self.shape else outcome.body


@dataclass
class ModelIntent(Intent):
    """A model is called. `prompt` is what has been added to its conversation since its last reply."""

    prompt: Sequence[Entry]

    outcome = "model_reply"
    announcement = "model_call"

    @property
    def needs(self) -> str:
        return "a model call"

    def is_answered_by(self, outcome: Message[Any]) -> bool:
        return not outcome.body.error

    def changes(self, bus: Bus, outcome: Message[Any]) -> Iterator[Change]:
        sent: ModelCall = bus.by_id[outcome.caused_by or ""].body
        if not sent.fresh:
            yield "prompt", [entry for entry in sent.prompt if entry.tag != "steer"], self.prompt


@dataclass
class ToolIntent(Intent):
    """A tool is called, by an agent that has the tools `granted`."""

    call: ToolCall
    granted: Collection[str]

    outcome = "tool_result"
    announcement = "tool_call"
    commits_after = True

    @property
    def needs(self) -> str:
        return f"a call of {self.call.name}"

    def is_answered_by(self, outcome: Message[Any]) -> bool:
        return outcome.body.error not in NO_ANSWER

    def may_share_commit(self, announced: Message[Attempt] | None) -> bool:
        return not (announced and announced.body.acts)

    def changes(self, bus: Bus, outcome: Message[Any]) -> Iterator[Change]:
        if (announced := bus.find("tool_call", outcome.step)) and announced.to not in self.granted:
            yield "tool", announced.to, "not granted"

    def withdrawal(self, announced: Attempt) -> tuple[str, ToolResult]:
        return "tool_result", ToolResult(call_id=self.call.id, name=self.call.name, error=NOT_STARTED)


@dataclass
class FunctionIntent(Intent):
    """A user's function is called, as a step or as a member."""

    announcement = "call"
    commits_after = True

    @property
    def needs(self) -> str:
        return "a function"

    def withdrawal(self, announced: Attempt) -> tuple[str, Attempt]:
        return "call", announced.model_copy(update={"withdrawn": True})


@dataclass
class CheckIntent(Intent):
    """An agent's checks are run. With `appeal`, an earlier rejection does not stand."""

    appeal: bool

    outcome = "check"
    commits_before = True

    @property
    def needs(self) -> str:
        return "a check"

    def is_answered_by(self, outcome: Message[Any]) -> bool:
        return not (self.appeal and outcome.body.reason)


@dataclass
class RecallIntent(Intent):
    """Memory or knowledge is searched. A resume sees what was found then, whatever has been learned since."""

    outcome = "recall"

    @property
    def needs(self) -> str:
        return "a search of memory"


@dataclass
class HistoryIntent(Intent):
    """The conversation before the run is read. A resume sees it as it was then, whatever has happened in it since."""

    outcome = "history"

    @property
    def needs(self) -> str:
        return "the conversation before it"


def never_began(bus: Bus, attempt: Message[Attempt]) -> bool:
    """Whether an announced call was withdrawn, as when the run was cancelled just then."""
    latest = bus.find("call" if attempt.kind == "call" else "tool_result", attempt.step)
    return is_withdrawal(attempt) or bool(latest and latest.caused_by == attempt.id and is_withdrawal(latest))


def is_withdrawal(message: Message[Any]) -> bool:
    """Whether it says that the attempt which caused it never began."""
    if message.kind == "tool_result":
        return bool(message.body.error == NOT_STARTED)
    return message.kind == "call" and message.body.withdrawn
