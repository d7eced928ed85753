"""Keeps a prompt inside the model's window: clear stale tool output, then drop or sum up old turns, then clip.

Each compaction goes well below the limit, since history may only grow until the next, and a cache is lost each time.
"""

from __future__ import annotations

import math
import re
from collections.abc import Awaitable, Callable, Sequence

from pydantic_core import to_json

from moot.agents.member import Job
from moot.messages import Entry, ModelReply, Quote, as_text
from moot.models.model import Model
from moot.models.prices import window_of
from moot.models.provider import Image, Request, UserTurn

Turn = list[Entry]  # a model's reply and all that answers it, so that no call is parted from its result
Summarise = Callable[[Sequence[Entry]], Awaitable[str]]

TOO_LONG = re.compile(
    r"context.{0,20}(length|window|size|limit)|(prompt|input) is too long|too many (input )?tokens|input token count",
    re.IGNORECASE,
)
# A number by itself or a sum of two, and not part of a model's name or an address.
COUNT = re.compile(r"(?<![\w.:/@-])(\d{3,8})(?: \+ (\d{1,8}))?(?![\w-]|\.\d)")
BYTES_A_TOKEN, IMAGE_TOKENS, TURN_TOKENS = 3.6, 1000, 8
TARGET, SUMMARY_SHARE = 0.6, 0.15  # of the room
SMALL_PROMPT = 4000  # tokens; no listed model's window is near this
SHORTEST_CLIP = 200
DROPPED = "[Earlier turns of this task were dropped to save room.]"


class Compactor:
    def __init__(self, job: Job, model: Model, turns: int | None, summarise: Summarise | None) -> None:
        self._job, self._model, self._turns, self._summarise = job, model, turns, summarise
        self._room = min(_room(model, model.context_window), job.stretch.rooms.get(id(model), math.inf))
        # The price table knows windows too. A crew that gives its own price is spared loading it.
        self._may_look_up = not (model.context_window or model.price or model.base_url)
        self._scale = 1.0
        self._refusals = 0

    def is_due(self, entries: Sequence[Entry], request: Request) -> bool:
        if self._turns and sum(entry.role == "assistant" for entry in entries) >= 2 * self._turns:
            return True
        if self._may_look_up and self._size(request) > SMALL_PROMPT:
            self._room, self._may_look_up = min(self._room, _room(self._model, window_of(self._model))), False
        return self._room < math.inf and self._size(request) > self._room

    def answered(self, request: Request, reply: ModelReply) -> None:
        """Learn if this model counts more tokens than is typical. Some servers report too few, so never fewer."""
        self._refusals = 0
        if self._room < math.inf and reply.usage and reply.usage.input_tokens:
            self._scale = min(3, max(1, reply.usage.input_tokens / _tokens(request)))

    def refused(self, request: Request, error: str) -> None:
        """Learn from a provider's complaint, which often gives the limit and the length."""
        counts = (int(first) + int(second or 0) for first, second in COUNT.findall(error.replace(",", "")))
        numbers = [count for count in counts if count > 599][:2]  # above any HTTP status
        share = 0.85 * min(numbers) / max(numbers) if len(numbers) == 2 else 0.8
        self._room = self._size(request) * min(share, 0.4 if self._refusals else 1)
        self._job.stretch.rooms[id(self._model)] = self._room / self._scale
        self._refusals += 1

    async def compact(
        self, entries: Sequence[Entry], reminder: Entry, request: Callable[[Sequence[Entry]], Request]
    ) -> list[Entry]:
        head, digest, turns = _split(entries)
        tail = [reminder] if turns else []

        def size(kept: Sequence[Turn]) -> float:
            return self._size(request([*head, *digest, *(entry for turn in kept for entry in turn), *tail]))

        target = self._room * TARGET
        keep = min(len(turns), self._turns or len(turns))
        for fresh in (3, 1):
            if size(turns[-keep:]) > target:
                turns = [*(_limited(turn, 0) for turn in turns[:-fresh]), *turns[-fresh:]]
        if size(turns[-keep:]) > target:
            # Leave room for a summary, and for some turns before the next compaction.
            while keep > 1 and size(turns[-keep:]) > target - self._room * SUMMARY_SHARE:
                keep = keep * 2 // 3
        if dropped := [entry for turn in turns[: len(turns) - keep] for entry in turn]:
            digest = await self._digest(digest, dropped)
        return self._clip([*head, *digest, *(entry for turn in turns[-keep:] for entry in turn)], tail, request)

    async def _digest(self, earlier: list[Entry], dropped: list[Entry]) -> list[Entry]:
        if self._summarise and (summary := await self._summarise([*earlier, *dropped])):
            longest = int(min(20_000, self._room * SUMMARY_SHARE * BYTES_A_TOKEN))
            return [Entry(role="user", parts=(f"Your summary of the work so far:\n{summary[:longest]}",), tag="digest")]
        return earlier or [Entry(role="user", parts=(DROPPED,), tag="digest")]

    def _clip(self, kept: list[Entry], tail: list[Entry], request: Callable[[Sequence[Entry]], Request]) -> list[Entry]:
        """The last resort: show only the start of the longest things. Tasks stay whole."""
        messages = self._job.stretch.bus.by_id
        quotes = [
            part for entry in kept if entry.role != "assistant" for part in entry.parts if isinstance(part, Quote)
        ]
        lengths = {q: len(as_text(messages[q.id].body)) for q in quotes if messages[q.id].kind != "task"}
        limit, clipped = max(lengths.values(), default=0), kept
        while self._size(request([*clipped, *tail])) > self._room and limit > SHORTEST_CLIP:
            limit = limit * 3 // 4
            clipped = _limited(kept, limit, lambda quote: lengths.get(quote, 0) > limit)  # noqa: B023
        for quote in lengths:
            if len(messages[quote.id].text) > limit and messages[quote.id].kind not in ("tool_result", "model_reply"):
                where = f"{self._job.agent} at '{self._job.task.step}'"
                self._job.stretch.bus.warn(
                    f"{where} saw only the start of '{quote.heading}', to fit its context window"
                )
        return [*clipped, *tail]

    def _size(self, request: Request) -> float:
        return self._scale * _tokens(request)


def _room(model: Model, window: int | None) -> float:
    """The tokens that a prompt may have, leaving some for the reply and for error."""
    return 0.95 * (window - min(model.max_tokens or min(4096, window / 4), window / 2)) if window else math.inf


def _tokens(request: Request) -> float:
    """A typical count, where the budget's is an upper one."""
    replies = [turn for turn in request.turns if isinstance(turn, ModelReply)]
    parts = [part for turn in request.turns if isinstance(turn, UserTurn) for part in turn.parts]
    length = len(request.text.encode()) + len(to_json([request.tools, [reply.tool_calls for reply in replies]]))
    thinking = sum(reply.usage.output_tokens for reply in replies if reply.native and reply.usage)
    images = sum(isinstance(part, Image) for part in parts)
    return length / BYTES_A_TOKEN + thinking + IMAGE_TOKENS * images + TURN_TOKENS * len(request.turns)


def _split(entries: Sequence[Entry]) -> tuple[list[Entry], list[Entry], list[Turn]]:
    """The brief, the digest of what was dropped before, and the turns."""
    head: list[Entry] = []
    turns: list[Turn] = []
    for entry in entries:
        if entry.role == "assistant":
            turns.append([entry.model_copy(update={"tag": "kept"})])
        elif not entry.tag:
            (turns[-1] if turns else head).append(entry)
    return head, [entry for entry in entries if entry.tag == "digest"], turns


def _limited(
    entries: Sequence[Entry], limit: int, applies: Callable[[Quote], bool] = lambda quote: True
) -> list[Entry]:
    def shorter(part: str | Quote) -> str | Quote:
        if isinstance(part, str) or not applies(part) or (part.limit is not None and part.limit <= limit):
            return part
        return part.model_copy(update={"limit": limit})

    return [
        entry if entry.role == "assistant" else entry.model_copy(update={"parts": tuple(map(shorter, entry.parts))})
        for entry in entries
    ]
