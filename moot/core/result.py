"""A run's outcome, read from its messages."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, Generic, Self

from pydantic import Field
from typing_extensions import TypeVar

from moot.core.errors import RunError
from moot.core.messages import Message, Pending, Status, Task, Usage, further_calls, new_usage, plain
from moot.core.paths import StepPath
from moot.core.plugins import plugin
from moot.core.records import Record, unchecked
from moot.core.upgrades import with_code

Output = TypeVar("Output", default=Any)

# The kinds of message that begin and end a call of a hosted embedding model. Each body has `input_tokens` and `usd`.
EMBEDDING_CALL, EMBEDDING_REPLY = "embedding_call", "embedding_reply"
LIVE = ("running", "queued")  # the statuses of a run that has not stopped
UNRECORDED_ENDS = {"interrupted": "its process ended before it did", "cancelled": "it was cancelled"}


class Result(Record, Generic[Output]):
    """Until `status` is `done`, `output` is what the run has achieved and `missing` is what it has not."""

    run: str
    status: str
    output: Output = None  # type: ignore[assignment]
    reason: str | None = None
    warnings: list[str] = []
    usage: Usage
    pending: list[Pending] = []
    missing: list[str] = []
    messages: list[Message[Any]] = Field(default=[], exclude=True, repr=False)

    def raise_for_status(self) -> Self:
        """Raise RunError unless the run is done."""
        if self.status != "done":
            raise RunError(f"run {self.run} is {self.status}" + (f": {self.reason}" if self.reason else ""), self)
        return self

    def _repr_html_(self) -> str:
        return str(plugin("view", "notebook")(self))


_new_result = unchecked(Result)


def run_task(messages: Sequence[Message[Any]]) -> Message[Task]:
    """The run's own task, which comes before those of its members."""
    return next(message for message in messages if message.kind == "task")


def last_status(messages: Sequence[Message[Any]]) -> Status | None:
    """The run's last message, if that is a status."""
    last = messages[-1].body
    return with_code(last, messages) if isinstance(last, Status) else None


def read_result(run: str, status: str, messages: list[Message[Any]]) -> Result:
    """A run's result, given the status that the store has for it."""
    last = messages[-1].body
    if not (isinstance(last, Status) and last.status == status):
        last = Status(status=status, reason=UNRECORDED_ENDS.get(status))
    output, missing = last.output, list(last.missing)
    if status != "done":
        answered = {message.step: message.body for message in messages if message.kind == "reply"}
        if not output:
            output, missing = plain(answered) or None, [step for step in missing if step not in answered]
        missing = missing or [m.step for m in messages if m.kind == "task" and m.step and m.step not in answered]
    return _new_result(
        run=run,
        status=status,
        output=output,
        reason=last.reason,
        warnings=[message.body for message in messages if message.kind == "warning"],
        usage=total_usage(messages),
        pending=[] if status in ("done", "cancelled") else undecided(messages),
        missing=missing,
        messages=messages,
    )


def undecided(messages: Sequence[Message[Any]]) -> list[Pending]:
    """The requests that wait for a person."""
    requests: dict[str, Pending] = {}  # by step, since a call that has changed is asked about anew
    for message in messages:
        if message.kind == "approval":
            requests[message.step] = message.body.model_copy(update={"id": message.id})
        elif message.kind == "decision":
            requests.pop(message.step, None)
        elif message.kind == "status" and message.body.status == "cancelled":
            requests.clear()
    return list(requests.values())


def own_part(messages: Sequence[Message[Any]]) -> Sequence[Message[Any]]:
    """Without what a fork copied, which it neither did nor paid for."""
    starts = [n for n, message in enumerate(messages) if message.kind == "status" and message.body.fork_of]
    return messages[starts[-1] :] if starts else messages


def budget_changes(messages: Sequence[Message[Any]]) -> dict[str, float]:
    """The limits that were given at its start and its resumes, in place of the crew's."""
    return {key: limit for each in messages if each.kind == "status" for key, limit in each.body.budget.items()}


def seconds_spent(messages: Sequence[Message[Any]]) -> float:
    """Each session counts from its first message to its last, which leaves out waiting."""

    def worked_for(message: Message[Any]) -> bool:
        if message.kind != "status":
            return True
        return message.body.status not in LIVE and message.sender != "user"

    return sum(later.at - earlier.at for earlier, later in pairwise(own_part(messages)) if worked_for(later))


def turns_taken(messages: Sequence[Message[Any]]) -> int:
    """The tasks that agents answered with a model."""
    worked = {StepPath(message.step).turn for message in messages if message.kind == "model_call"}
    return sum(message.kind == "reply" and message.step in worked for message in own_part(messages))


def total_usage(messages: Sequence[Message[Any]]) -> Usage:
    """Every attempt at a reply is a call. Tokens and dollars are those of the attempts that ended, embeddings' too."""
    calls = input_tokens = output_tokens = 0
    usd, is_priced = 0.0, True
    for message in own_part(messages):
        kind, used = message.kind, None
        if kind == "model_call":
            calls += 1
            is_priced = is_priced and message.body.reserved.usd is not None
        elif kind == "model_reply":
            used = message.body.usage
        elif kind == EMBEDDING_REPLY:
            used = Usage.model_validate(message.body)
        if used:
            calls += further_calls(used)
            input_tokens += used.input_tokens
            output_tokens += used.output_tokens
            usd += used.usd or 0
    cost = round(usd, 10) if is_priced else None
    return new_usage(calls=calls, input_tokens=input_tokens, output_tokens=output_tokens, usd=cost)


def add_up(usages: Iterable[Usage]) -> Usage:
    """The total of several runs or calls."""
    parts = list(usages)
    return Usage(
        calls=sum(part.calls for part in parts),
        input_tokens=sum(part.input_tokens for part in parts),
        output_tokens=sum(part.output_tokens for part in parts),
        usd=None if any(part.usd is None for part in parts) else round(sum(part.usd or 0 for part in parts), 10),
    )
