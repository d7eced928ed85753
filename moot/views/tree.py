"""A run as a tree of turns. Every view draws this tree, and none works it out from the messages again."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from moot.core.messages import Message, Status, Usage
from moot.core.paths import ROOT, StepPath
from moot.core.result import add_up, total_usage

State = Literal["done", "failed", "running", "waiting", "unfinished"]

# The kind of message that ends a call, and the kind that begins it.
OUTCOMES = {"model_reply": "model_call", "tool_result": "tool_call", "decision": "approval"}
FAILURE_NOTES = ("failed", "skipped", "abstained")  # what a protocol records of a step that it went on without
NOTHING_USED = Usage(usd=0)


@dataclass(eq=False, slots=True)
class Call:
    """A model call, a tool call or a request to a person. A tool call that the guard refused has no `start`."""

    kind: str  # that of the message that begins it
    step: StepPath
    turn: Turn
    clock: float  # the run's, when it began
    start: Message[Any] | None = None
    end: Message[Any] | None = None

    @property
    def usage(self) -> Usage:
        """What it used, which is several calls for a member from another framework that reports several."""
        return total_usage([message for message in (self.start, self.end) if message])

    @property
    def follows_compaction(self) -> bool:
        """Whether its agent has just compacted its context. A retry repeats a prompt, and is no new compaction."""
        if not (self.kind == "model_call" and self.start and self.start.body.fresh):
            return False
        earlier = self.turn.calls[: self.turn.calls.index(self)]
        attempts = (call.start for call in earlier if (call.kind, call.step) == (self.kind, self.step))
        return all(attempt.body.prompt != self.start.body.prompt for attempt in attempts if attempt)


@dataclass(eq=False, slots=True)
class Turn:
    """A task, the work done for it, and its reply. A step that a protocol did itself is a turn with only a reply."""

    step: StepPath
    agent: str
    parent: Turn | None = None  # the turn that set it going: a review's step lies under its draft's, but is no child
    seq: int = 0  # that of its first message
    voice: int | None = None  # numbers the agents in the order of their first turns
    task: Message[Any] | None = None
    reply: Message[Any] | None = None
    children: list[Turn] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    work: list[Event] = field(default_factory=list)  # all that happened in it, but its task and its reply
    usage: Usage = NOTHING_USED  # with its children's, and without what a fork copied
    draft: str = ""  # what its latest model call has written so far, if that is for its answer
    in_side_conversation: bool = False  # whether that call is to plan, sum up or reflect instead
    failed: bool = False

    @property
    def key(self) -> StepPath:
        """Its step, as the protocol that asked for it names it."""
        return self.step.relative_to(self.parent.step) if self.parent else self.step

    @property
    def speaker(self) -> str:
        """Its agent, as a reader is shown it."""
        return f"{self.agent}'s subagent" if self.step.delegating_call else self.agent

    @property
    def typed(self) -> bool:
        """Whether its reply is to be data, and so is written as JSON."""
        return bool(self.task and self.task.body.reply)

    @property
    def answering_call(self) -> Call | None:
        """Its latest model call that was for its answer, and not to plan, sum up or reflect."""
        calls = (call for call in reversed(self.calls) if call.kind == "model_call")
        return next((call for call in calls if not call.step.side_conversation), None)

    def lineage(self) -> Iterator[Turn]:
        """This turn and those that it is nested in, up to the run's own."""
        turn: Turn | None = self
        while turn:
            yield turn
            turn = turn.parent

    def state(self, run_status: str) -> State:
        """How it stands. The run's status is given, since a run whose process died has no message to say so."""
        if self.failed:
            return "failed"
        if self.reply:
            return "done"
        if run_status == "failed" and not self._waits():
            return "failed"
        if run_status in ("running", "waiting", "done") and self._model_gave_up():  # and other steps went on
            return "failed"
        if run_status == "running":
            return "running"
        return "waiting" if run_status == "waiting" and self._waits() else "unfinished"

    def _model_gave_up(self) -> bool:
        last = self.work[-1].message if self.work else None
        return bool(last and last.kind == "model_reply" and last.body.error and last.body.retry_in is None)

    def _waits(self) -> bool:
        requests = {call.step: call for call in self.calls if call.kind == "approval"}  # one may be asked anew
        undecided = any(not request.end for request in requests.values())
        return undecided or any(child.state("waiting") == "waiting" for child in self.children)


@dataclass(eq=False, slots=True)
class Event:
    """A message in its place in the tree. `note` names a protocol's bookkeeping about the turn, such as `skipped`."""

    message: Message[Any]
    turn: Turn
    cause: Event | None
    call: Call | None = None  # the one that it begins or ends
    note: str | None = None

    @property
    def step(self) -> StepPath:
        """The message's step."""
        return StepPath(self.message.step)

    @property
    def is_failure(self) -> bool:
        """Whether it says that a call, a check or a step went wrong."""
        kind, body = self.message.kind, self.message.body
        if kind in ("model_reply", "tool_result"):
            return bool(body.error)
        return bool(body.reason) if kind == "check" else self.note in FAILURE_NOTES


class Tree:
    """Grows by one message at a time. It may be given only some kinds of message, such as the replies."""

    def __init__(self, messages: Iterable[Message[Any]] = ()) -> None:
        self.root = Turn(ROOT, agent="")  # the run's own
        self.turns: dict[str, Turn] = {ROOT: self.root}  # by step, in the order that they began
        self.drafts: dict[str, Turn] = {}  # by step: the turns that a model or a tool is working for
        self.events: dict[str | None, Event] = {}  # by their messages' ids, in order
        self.messages: list[Message[Any]] = []
        self.status = "running"
        self.fork: Status | None = None  # the status that it began with, if it is a fork
        self.copied = 0  # how many of its first messages a fork copied
        self.edited: set[str] = set()  # the ids of those that a person wrote, for this fork or one that it comes from
        self.attachments: list[Message[Any]] = []
        self.steers: list[tuple[Message[Any], Turn]] = []  # each with the turn among whose children it arrived
        self.functions: dict[str, Message[Any]] = {}  # by step: the calls of functions that were announced
        self.notes: defaultdict[str, dict[str, Message[Any]]] = defaultdict(dict)  # by name, and then by step
        self.clock = 0.0  # seconds so far, without those spent waiting
        self._voices: dict[str, int] = {}
        for message in messages:
            self.add(message)

    def add(self, message: Message[Any]) -> Event | None:
        """Put the run's next message in its place. A delta only adds to a draft, and is no event."""
        if message.kind == "delta":
            if self.adds_to_draft(message):
                self.turns[message.step].draft += message.body
            return None
        # What comes before a status is a wait, for a person or a place in the queue, or a crash.
        if self.messages and message.kind != "status":
            self.clock += max(0, message.at - self.messages[-1].at)
        self.messages.append(message)
        step = StepPath(message.step)
        event = self.events[message.id] = Event(message, self._turn_around(step), self.events.get(message.caused_by))
        is_a_step = message.kind == "post" and not step.relative_to(event.turn.step).is_internal
        if message.kind == "status":
            self._add_status(message)
        elif message.kind in ("task", "reply") or is_a_step:
            self._add_to_turn(event, step)
        else:
            self._add_work(event, step)
        return event

    def adds_to_draft(self, delta: Message[Any]) -> bool:
        """Whether it is part of a turn's answer. A side conversation's deltas have their turn's step too."""
        return delta.step in self.turns and not self.turns[delta.step].in_side_conversation

    def _turn_around(self, step: StepPath) -> Turn:
        if step in self.turns:
            return self.turns[step]
        return next((self.turns[outer] for outer in step.ancestors() if outer in self.turns), self.root)

    def _add_status(self, message: Message[Status]) -> None:
        status = message.body
        self.status = status.status
        self.drafts.clear()
        if status.fork_of:  # it did not pay for its past
            self.fork, self.copied = status, message.seq - 1
            if status.edited:
                self.edited.add(status.edited)
            for turn in self.turns.values():
                turn.usage = NOTHING_USED

    def _add_to_turn(self, event: Event, step: StepPath) -> None:
        message = event.message
        if step not in self.turns:
            agent = (message.to or "") if message.kind == "task" else message.sender
            parent = event.cause.turn if event.cause else self.root
            self.turns[step] = Turn(step, agent, parent, message.seq)
            parent.children.append(self.turns[step])
            if message.kind != "post":
                self.turns[step].voice = self._voices.setdefault(agent, len(self._voices))
        turn = event.turn = self.turns[step]
        if message.kind == "task":
            turn.task, turn.agent = message, message.to or ""
        else:
            turn.reply, turn.draft, turn.failed = message, "", False
            self.drafts.pop(step, None)

    def _add_work(self, event: Event, step: StepPath) -> None:
        kind = event.message.kind
        if kind == "post" and (note := step.note):
            event.note, subject = note
            event.turn = self._turn_around(subject)
            self.notes[event.note][subject] = event.message
            if event.note in FAILURE_NOTES and subject == event.turn.step:
                event.turn.failed = True
        elif kind in OUTCOMES.values():
            self._begin_call(event, step)
        elif kind in OUTCOMES:
            self._end_call(event, step)
        elif kind == "call":
            self.functions[step] = event.message
        elif kind == "attachment":
            self.attachments.append(event.message)
        elif kind == "steer":
            latest = next(reversed(self.turns.values()))
            still_open = (turn for turn in latest.lineage() if turn.children and not (turn.reply or turn.failed))
            self.steers.append((event.message, next(still_open, self.root)))
        event.turn.work.append(event)
        if kind in ("model_call", "model_reply", "embedding_reply"):
            used = total_usage([event.message])
            for turn in event.turn.lineage():
                turn.usage = add_up([turn.usage, used])

    def _begin_call(self, event: Event, step: StepPath) -> None:
        turn, kind = event.turn, event.message.kind
        event.call = Call(kind, step, turn, self.clock, start=event.message)
        turn.calls.append(event.call)
        turn.failed = False  # a voter who abstained may be asked again
        if kind != "approval":
            self.drafts[turn.step] = turn
        if kind == "model_call":
            turn.draft, turn.in_side_conversation = "", bool(step.side_conversation)

    def _end_call(self, event: Event, step: StepPath) -> None:
        turn, message = event.turn, event.message
        call = event.cause.call if event.cause else None
        if not call or call.kind != OUTCOMES[message.kind]:
            call = Call(OUTCOMES[message.kind], step, turn, self.clock)
            turn.calls.append(call)
        event.call, call.end = call, message
        if message.kind == "tool_result":
            self.drafts.pop(step.subagent(), None)  # one that failed has left no reply
        elif message.kind == "model_reply" and (message.body.error or step.side_conversation):
            self.drafts.pop(turn.step, None)
