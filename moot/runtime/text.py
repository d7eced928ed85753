"""The words of a run's output that are meant for its user, as they are written."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from moot.agents.readable import readable
from moot.core.errors import CrewError, unknown
from moot.core.messages import plain
from moot.runtime.manager import RunManager

USUAL_FIELDS = ("message", "reply", "answer", "response", "text")


class Withdrawn(str):
    """In a stream of text: all the text before this is taken back, and the answer starts again.

    As text it is a blank line, so a reader that only prints each piece begins a new paragraph.

    Example:
        ```python
        async for piece in crew.stream_text("Where is my order?"):
            shown = "" if isinstance(piece, Withdrawn) else shown + piece
        ```
    """

    __slots__ = ()


class TextStream:
    """Turns successive drafts of a text into pieces to append."""

    def __init__(self) -> None:
        self.sent = ""

    def draft(self, text: str) -> list[str]:
        """The pieces for a text that is still being written. A new attempt may only be catching up."""
        return [] if self.sent.startswith(text) else self.end(text)

    def end(self, text: str) -> list[str]:
        """The pieces after which the reader has this very text."""
        pieces = [text[len(self.sent) :]] if text.startswith(self.sent) else [Withdrawn("\n\n"), text]
        self.sent = text
        return list(filter(None, pieces))


async def stream_text(run: RunManager, field: str | None) -> AsyncGenerator[str, None]:
    """As `Handle.stream_text`."""
    stream = TextStream()
    async with aclosing(run.watcher.follow(0, run.current_execution(), unstored=["draft"])) as messages:
        async for message in messages:
            if message.kind == "draft":
                for piece in stream.draft(words_so_far(message.body, field).strip()):
                    yield piece
    result = await run.result(wait=False)
    for piece in stream.end(words_in(plain(result.output), field) if result.status == "done" else ""):
        yield piece


def words_in(output: Any, field: str | None = None) -> str:
    """What a user is shown of a run's output: its words if it has a field for them, and otherwise all of it."""
    if not isinstance(output, dict):
        if field:
            raise CrewError(f"the output has no field '{field}', since it has no fields; leave `field` out")
        return readable(output)
    texts = [name for name, value in output.items() if isinstance(value, str)]
    if field and field not in output:
        raise CrewError(f"in the output: {unknown('field', field, output)}")
    field = field or _usual_field(output) or (texts[0] if len(texts) == 1 else None)
    return readable(output[field] if field else output).strip()


def words_so_far(draft: Any, field: str | None) -> str:
    """As `words_in`, for a draft of the output."""
    if isinstance(draft, dict):
        draft = draft.get(field or _usual_field(draft))
    elif field:  # text that has yet to be put into the type that the caller asked for
        return ""
    return draft if isinstance(draft, str) else ""


def _usual_field(output: dict[str, Any]) -> str | None:
    return next((name for name, value in output.items() if name in USUAL_FIELDS and isinstance(value, str)), None)
