"""What a scoped token is shown. Anything that may quote a prompt, a tool or this machine is left out."""

from __future__ import annotations

from typing import Any

from moot.core.messages import Message, Pending, Status, Task
from moot.core.result import Result
from moot.server.tokens import Caller

SAFE_REASONS = ("stopped", "cancelled", "interrupted")  # the statuses whose reasons the engine alone writes
STOCK_REASONS = {"failed": "it failed; the server's operator can see why", "waiting": "it waits for a person"}


def result_for(caller: Caller, result: Result) -> Result:
    """A result as this caller may see it."""
    if caller.scope is None:
        return result
    pending = [_unquoted(request) if caller.approves else _bare(request) for request in result.pending]
    return result.model_copy(update=_ending(result) | {"warnings": [], "pending": pending})


def message_for(caller: Caller, message: Message[Any]) -> Message[Any] | None:
    """A message as this caller may see it, or None. A scoped token sees only replies and statuses.

    That leaves out a `steer`, which may be the operator's own words to the agents.
    """
    if caller.scope is None or message.kind == "reply":
        return message
    if message.kind == "status":
        return message.model_copy(update={"body": message.body.model_copy(update=_ending(message.body))})
    return None


def task_for(caller: Caller, task: Task) -> Task:
    """A run's own task. A scoped token sees only its text, as in its threads: inputs may be the operator's."""
    return task if caller.scope is None else Task(text=task.text)


def unfinished(result: Result) -> str:
    """The error message for a run that is not done, for an API that has only answers and errors."""
    state = "failed" if result.status == "failed" else f"is {result.status}"
    remedy = "settle it" if result.status == "waiting" else "read it"
    return f"run {result.run} {state}: {result.reason}; a person can {remedy} in the viewer, or from `moot show`"


def _ending(end: Result | Status) -> dict[str, Any]:
    reason = end.reason if end.status in SAFE_REASONS else STOCK_REASONS.get(end.status)
    return {"reason": reason, "output": end.output if end.status == "done" else None}


def _unquoted(request: Pending) -> Pending:
    """Its `rule` still names each place. `found` quotes them, and points to messages that the caller cannot read."""
    return request.model_copy(update={"found": ()})


def _bare(request: Pending) -> Pending:
    return Pending(id=request.id, kind=request.kind, agent=request.agent, reason=STOCK_REASONS["waiting"])
