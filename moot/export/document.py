"""What an exported run holds, whatever its format."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from moot.export.text import spending
from moot.export.transcript import Aside, Speech, Transcript
from moot.messages import Message
from moot.result import Result


def entries(messages: Sequence[Message[Any]], *, calls: bool) -> Iterator[tuple[str, Speech | Aside]]:
    """Each entry with the kind of its message. Tool calls are always there, and model calls only with `calls`."""
    transcript = Transcript()
    for message in messages:
        transcript.add(message)
        if entry := transcript.record(message, calls=calls or message.kind.startswith("tool_")):
            yield message.kind, entry
        elif message.kind == "warning":
            yield "warning", Aside(f"warning: {message.body}", "warning")
        elif message.kind == "status" and message.body.status == "done":
            yield "answer", Speech("Answer", "", message.body.output)


def summary(result: Result) -> dict[str, Any]:
    crew = next(message.to for message in result.messages if message.kind == "task")
    facts = {"crew": crew, "status": result.status, "reason": result.reason, "missing": ", ".join(result.missing)}
    return {name: fact for name, fact in facts.items() if fact} | {"usage": spending(result.usage)}
