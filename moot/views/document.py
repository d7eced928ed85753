"""What an exported run holds, whatever its format."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from moot.core.messages import Message
from moot.core.result import Result, run_task
from moot.views.text import spending
from moot.views.transcript import Aside, Speech, Transcript

TOOL_KINDS = ("tool_call", "tool_result")


def entries(messages: Sequence[Message[Any]], *, calls: bool) -> Iterator[tuple[str, Speech | Aside]]:
    """Each entry with the kind of its message. Tool calls are always there, and model calls only with `calls`."""
    transcript = Transcript(messages)
    for message in messages:
        for entry in transcript.record(message, calls=calls or message.kind in TOOL_KINDS):
            yield message.kind, entry
        if message.kind == "warning":
            yield "warning", Aside(f"warning: {message.body}", "warning")
        elif message.kind == "status" and message.body.status == "done":
            yield "answer", Speech("Answer", "", message.body.output)


def summary(result: Result) -> dict[str, Any]:
    """The facts that head a document, without those that are empty."""
    crew = run_task(result.messages).to
    facts = {"crew": crew, "status": result.status, "reason": result.reason, "missing": ", ".join(result.missing)}
    return {name: fact for name, fact in facts.items() if fact} | {"usage": spending(result.usage)}
