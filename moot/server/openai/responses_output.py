"""A run as the Responses API shows it: one object, or a stream of events."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing
from itertools import count
from typing import Any

from moot.core.errors import MootError
from moot.core.messages import as_text
from moot.core.result import Result, own_part, run_task
from moot.runtime.handle import Handle
from moot.runtime.text import TextStream, Withdrawn
from moot.server.openai.common import text_and_replies
from moot.server.privacy import result_for, unfinished
from moot.server.refusals import error_message
from moot.server.tokens import Caller
from moot.store import StoredRun

PREFIX = "resp_"
# A run of any other status goes on, at once or after a restart or a person's decision, so its caller should ask again.
STATUSES = {
    "queued": "queued",
    "done": "completed",
    "failed": "failed",
    "cancelled": "cancelled",
    "stopped": "incomplete",
}


def response_of(run: StoredRun, result: Result) -> dict[str, Any]:
    """The response object. `run`, `run_status` and `thread` are our own."""
    task, status = run_task(result.messages).body, STATUSES.get(result.status, "in_progress")
    format = {"type": "json_schema", "name": task.reply, "schema": task.output} if task.output else {"type": "text"}
    has_ended = status not in ("queued", "in_progress")
    return {
        "id": PREFIX + run.id,
        "object": "response",
        "created_at": int(run.created),
        "model": run.crew,
        "status": status,
        "error": _error(result) if status in ("failed", "incomplete") else None,
        "incomplete_details": None,
        "output": [_item(f"msg_{run.id}", "completed", as_text(result.output))] if status == "completed" else [],
        "previous_response_id": PREFIX + task.follows[-1] if task.follows else None,
        "text": {"format": format},
        "usage": _usage(result) if has_ended else None,
        "store": True,
        "parallel_tool_calls": False,
        "tool_choice": "none",
        "tools": [],
        "run": run.id,
        "run_status": result.status,
        "thread": task.thread,
    }


async def events(caller: Caller, handle: Handle, run: StoredRun) -> AsyncIterator[bytes]:
    """A response's stream, from its start."""
    stream, text = _Stream(run.id), TextStream()
    try:
        begun = response_of(run, result_for(caller, await handle.result(wait=False)))
        begun |= {"status": "in_progress", "output": [], "error": None, "usage": None}  # a repeat may have ended
        yield stream.event("response.created", response=begun) + stream.event("response.in_progress", response=begun)
        async with aclosing(text_and_replies(handle, text)) as items:
            async for item in items:
                if isinstance(item, str):
                    yield b"".join(stream.write(item))
        result = result_for(caller, await handle.result())
    except MootError as error:  # the run was erased, or its store failed
        yield stream.event("error", code="server_error", message=error_message(error), param=None)
        return
    response = response_of(run, result)
    if result.status == "done":
        for piece in text.end(as_text(result.output)):
            yield b"".join(stream.write(piece))
        yield b"".join(stream.close("completed"))
        yield stream.event("response.completed", response=response | {"output": [stream.closed]})
        return
    if text.sent:
        yield b"".join(stream.close("incomplete"))
    status = "failed" if result.status == "failed" else "incomplete"
    ending = {"status": status, "error": _error(result), "usage": _usage(result)}
    yield stream.event(f"response.{status}", response=response | ending)


class _Stream:
    """Numbers the events. Each attempt at the answer is an output item, and one that is taken back ends incomplete."""

    def __init__(self, run: str) -> None:
        self._run, self._numbers, self._index = run, count(), 0
        self._pieces: list[str] | None = None  # None between items
        self.closed: dict[str, Any] = {}  # the latest item to end

    def event(self, type: str, **fields: Any) -> bytes:
        data = as_text({"type": type, "sequence_number": next(self._numbers), **fields})
        return f"event: {type}\ndata: {data}\n\n".encode()

    def write(self, piece: str) -> Iterator[bytes]:
        yield from self._open()
        assert self._pieces is not None
        self._pieces.append(piece)
        marks = {"withdrawn": True} if isinstance(piece, Withdrawn) else {}
        yield self.event("response.output_text.delta", **self._place, delta=str(piece), logprobs=[], **marks)
        if marks:
            yield from self.close("incomplete")

    def close(self, status: str) -> Iterator[bytes]:
        yield from self._open()
        text = "".join(self._pieces or ())
        self.closed = _item(self._place["item_id"], status, text)
        yield self.event("response.output_text.done", **self._place, text=text, logprobs=[])
        yield self.event("response.content_part.done", **self._place, part=_part(text))
        yield self.event("response.output_item.done", output_index=self._index, item=self.closed)
        self._pieces, self._index = None, self._index + 1

    def _open(self) -> Iterator[bytes]:
        if self._pieces is None:
            self._pieces, item = [], _item(self._place["item_id"], "in_progress", None)
            yield self.event("response.output_item.added", output_index=self._index, item=item)
            yield self.event("response.content_part.added", **self._place, part=_part(""))

    @property
    def _place(self) -> dict[str, Any]:
        id = f"msg_{self._run}_{self._index}" if self._index else f"msg_{self._run}"
        return {"item_id": id, "output_index": self._index, "content_index": 0}


def _item(id: str, status: str, text: str | None) -> dict[str, Any]:
    content = [] if text is None else [_part(text)]
    return {"id": id, "type": "message", "role": "assistant", "status": status, "content": content}


def _part(text: str) -> dict[str, Any]:
    return {"type": "output_text", "text": text, "annotations": []}


def _error(result: Result) -> dict[str, str]:
    return {"code": "server_error", "message": unfinished(result)}


def _usage(result: Result) -> dict[str, Any]:
    used, replies = result.usage, [each.body for each in own_part(result.messages) if each.kind == "model_reply"]
    return {
        "input_tokens": used.input_tokens,
        "input_tokens_details": {
            "cached_tokens": sum(reply.cache_read_tokens for reply in replies),
            "cache_write_tokens": sum(reply.cache_write_tokens for reply in replies),
        },
        "output_tokens": used.output_tokens,
        "output_tokens_details": {"reasoning_tokens": 0},  # not counted apart
        "total_tokens": used.tokens,
    }
