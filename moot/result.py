"""A run's outcome, read from its messages."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

from pydantic import Field

from moot.errors import RunError
from moot.messages import Message, Pending, Record, Status, Usage, plain

UNRECORDED_ENDS = {"interrupted": "its process ended before it did", "cancelled": "it was cancelled"}


class Result(Record):
    """Until `status` is `done`, `output` is what the run has achieved and `missing` is what it has not."""

    run: str
    status: str
    output: Any = None
    reason: str | None = None
    warnings: list[str] = []
    usage: Usage
    pending: list[Pending] = []
    missing: list[str] = []
    messages: list[Message[Any]] = Field(default=[], exclude=True, repr=False)

    def raise_for_status(self) -> Self:
        if self.status != "done":
            raise RunError(f"run {self.run} is {self.status}" + (f": {self.reason}" if self.reason else ""), self)
        return self


def read_result(run: str, status: str, messages: list[Message[Any]]) -> Result:
    last = messages[-1].body
    if not (isinstance(last, Status) and last.status == status):
        last = Status(status=status, reason=UNRECORDED_ENDS.get(status))
    output, missing = last.output, list(last.missing)
    if status != "done":
        answered = {message.step: message.body for message in messages if message.kind == "reply"}
        if not output:
            output, missing = plain(answered) or None, [step for step in missing if step not in answered]
        missing = missing or [m.step for m in messages if m.kind == "task" and m.step and m.step not in answered]
    return Result.model_construct(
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
    requests: dict[str, Pending] = {}  # by step, since a call that has changed is asked about anew
    for message in messages:
        if message.kind == "approval":
            requests[message.step] = message.body.model_copy(update={"id": message.id})
        elif message.kind == "decision":
            requests.pop(message.step, None)
        elif message.kind == "status" and message.body.status == "cancelled":
            requests.clear()
    return list(requests.values())


def total_usage(messages: Sequence[Message[Any]]) -> Usage:
    """Every attempt is a call. Tokens and dollars are those that providers reported."""
    calls = [message.body for message in messages if message.kind == "model_call"]
    reported = [m.body.usage for m in messages if m.kind == "model_reply" and m.body.usage]
    priced = all(call.reserved.usd is not None for call in calls)
    return Usage(
        calls=len(calls),
        input_tokens=sum(usage.input_tokens for usage in reported),
        output_tokens=sum(usage.output_tokens for usage in reported),
        usd=round(sum(usage.usd or 0 for usage in reported), 10) if priced else None,
    )
