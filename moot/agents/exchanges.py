"""An earlier run of a thread, read as one exchange of a conversation: what was asked, done and answered."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from moot.agents.readable import readable
from moot.core.labels import UNTRUSTED
from moot.core.messages import Attachment, Earlier, Message, Pending, Said, Status, ToolCall, ToolResult, as_text
from moot.core.paths import HISTORY, StepPath
from moot.core.result import LIVE, read_result
from moot.journal.bus import Bus
from moot.journal.intents import NO_ANSWER, never_began
from moot.store import Store

FUNCTION = "#function"  # the id of a call that is not of a tool


@dataclass(frozen=True)
class Action:
    """A call of a tool or a function. One that `began` and has no `outcome` may have taken effect."""

    step: StepPath
    agent: str
    call: ToolCall
    acts: bool
    began: bool
    outcome: Message[Any] | None
    labels: tuple[str, ...]

    @property
    def result(self) -> Message[ToolResult] | None:
        """Its outcome, if it is a tool's."""
        return self.outcome if self.outcome and self.outcome.kind == "tool_result" else None

    @property
    def succeeded(self) -> bool:
        """Whether it ended, and with no error."""
        return bool(self.outcome) and not (self.result and self.result.body.error)


@dataclass(frozen=True)
class Exchange:
    """One earlier request, with what was done for it and its answer.

    `labels` are those of all that any member is shown of it. An agent's own tool calls bring theirs too.
    """

    id: str  # its run's
    asked: str
    answer: str  # or, unless it is done, what it had achieved
    labels: frozenset[str]
    status: str = "done"
    length: int = 0  # how many messages its run had
    trusted: Mapping[str, str] = field(default_factory=dict)  # the "request" and the "answer", if they are
    inputs: str = ""
    steers: Sequence[str] = ()  # what people sent while it was under way
    attachments: Sequence[Message[Attachment]] = ()
    actions: Sequence[Action] = ()
    pending: Mapping[str, Pending] = field(default_factory=dict)  # by the step of the call that each is about
    turns: Sequence[tuple[StepPath, str]] = ()  # each with the member that was asked
    compactions: Mapping[str, Message[Earlier]] = field(default_factory=dict)  # each agent's latest
    saw_unfinished: Mapping[str, int] = field(default_factory=dict)  # as `Earlier.unfinished`

    def actions_of(self, agent: str) -> list[Action]:
        """The tool calls that an agent made in its own turns. A subagent's stay out of its prompt, as they did then."""
        own = (each for each in self.actions if each.agent == agent and each.call.id != FUNCTION)
        return [each for each in own if not each.step.turn.delegating_call]

    @property
    def texts(self) -> list[str]:
        """All that it holds that may be long."""
        outcomes = (each.outcome.text for each in self.actions if each.outcome)
        images = (as_text(each.result.body.images) for each in self.actions if each.result)
        files = (as_text(each.body) for each in self.attachments)
        return [self.asked, self.inputs, *self.steers, self.answer, *outcomes, *images, *files]


def exchange_of(run: str, store: Store, messages: list[Message[Any]]) -> Exchange:
    """The exchange that a run's messages make, as far as they go."""
    bus, last = Bus(run, store, messages), messages[-1]
    has_stopped = isinstance(last.body, Status) and last.body.status not in LIVE
    result = read_result(run, last.body.status if has_stopped else "interrupted", messages)
    opening = bus.find("history", HISTORY)
    answer = readable(result.output)
    steered = [label for steer in bus.steers for label in steer.labels]
    labels = frozenset([*bus.task.labels, *steered, *last.labels] if result.status == "done" else bus.labels)
    return Exchange(
        id=run,
        asked=bus.task.text,
        answer=answer,
        labels=labels,
        trusted=_trusted(bus.task.text, bus.task.labels, answer, bus.labels),
        status=result.status,
        length=len(messages),
        inputs=readable(bus.task.body.inputs or None),
        steers=[steer.text for steer in bus.steers],
        attachments=[message for message in messages if message.kind == "attachment"],
        actions=list(_actions(bus)),
        pending={StepPath(bus.by_id[request.id].step).call: request for request in result.pending},
        turns=[(StepPath(each.step), each.to or "") for each in messages if each.kind == "task" and each.step],
        compactions=compactions_in(messages),
        saw_unfinished=opening.body.unfinished if opening else {},
    )


def compactions_in(messages: Sequence[Message[Any]]) -> dict[str, Message[Earlier]]:
    """Each agent's latest note of how much of the conversation it keeps."""
    return {each.sender: each for each in messages if each.kind == "history" and each.body.since}


def exchanges_among(history: Sequence[Said], labels: frozenset[str]) -> Iterator[Exchange]:
    """The exchanges of a conversation that an app keeps itself, which need not alternate."""
    pairs: list[dict[str, list[str]]] = []
    for said in history:
        if not pairs or (said.role == "user" and pairs[-1]["assistant"]):
            pairs.append({"user": [], "assistant": []})
        pairs[-1][said.role].append(said.content)
    for number, pair in enumerate(pairs, 1):
        asked, answer = "\n\n".join(pair["user"]), "\n\n".join(pair["assistant"])
        # No run's id has a slash.
        yield Exchange(f"given/{number}", asked, answer, labels, trusted=_trusted(asked, labels, answer, labels))


def _trusted(asked: str, its_labels: Collection[str], answer: str, all_labels: Collection[str]) -> dict[str, str]:
    parts = ("request", asked, its_labels), ("answer", answer, all_labels)
    return {name: text for name, text, labels in parts if text and UNTRUSTED not in labels}


def _actions(bus: Bus) -> Iterator[Action]:
    """In the order in which they were asked for. A model may call a tool in its text, and a call may be refused."""
    calls: dict[StepPath, tuple[Message[Any], ToolCall]] = {}
    for message in bus.messages:
        step, body = StepPath(message.step), message.body
        if message.kind == "model_reply" and not body.error:
            calls |= {step.tool_call(number): (message, call) for number, call in enumerate(body.tool_calls, 1)}
        elif message.kind == "approval" and body.tool and step == step.call:
            calls.setdefault(step, (message, ToolCall(id="", name=body.tool, arguments=body.arguments)))
        elif message.kind == "tool_call":
            calls.setdefault(step, (message, ToolCall(id=body.id, name=body.name, arguments=body.arguments)))
        elif message.kind == "call" and not step.note:
            calls.setdefault(step, (message, ToolCall(id=FUNCTION, name=body.name, arguments={})))
    for step, (message, call) in calls.items():
        is_function = call.id == FUNCTION
        attempt = bus.find("call" if is_function else "tool_call", step)
        outcome = bus.find("post" if is_function else "tool_result", step)
        if outcome and not is_function and outcome.body.error in NO_ANSWER:
            outcome = None
        began = attempt is not None and not never_began(bus, attempt)
        acts = is_function or bool(attempt and attempt.body.acts)
        yield Action(step, message.sender, call, acts, began, outcome, (outcome or message).labels)
