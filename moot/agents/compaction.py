"""Keeps a prompt inside the model's window: clear stale tool output, then drop or sum up old turns, then clip.

Each compaction goes well below the limit, since history may only grow until the next, and a cache is lost each time.
"""

from __future__ import annotations

import math
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Protocol

from moot.agents.history import View
from moot.agents.history_compaction import compact_history
from moot.agents.member import Job
from moot.agents.prompts import IMAGE_LENGTH, INSTRUCTIONS
from moot.agents.threads import DEFAULT_WINDOW
from moot.core.messages import Entry, ModelReply, Quote, as_text
from moot.core.paths import HISTORY
from moot.models.model import Model
from moot.models.prices import window_of
from moot.models.provider import BYTES_A_TOKEN, Request

Turn = list[Entry]  # a model's reply and all that answers it, so that no call is parted from its result

# A number by itself or a sum of two, and not part of a model's name or an address.
COUNT = re.compile(r"(?<![\w.:/@-])(\d{3,8})(?: \+ (\d{1,8}))?(?![\w-]|\.\d)")
TARGET, SUMMARY_SHARE = 0.6, 0.15  # of the room
SMALL_PROMPT = 4000  # tokens; no listed model's window is near this
SHORTEST_CLIP = 200
LATEST = 2  # messages of a long exchange that are clipped, and never left out
NEVER_FORGOTTEN = ("task", "attachment", "history")  # at its start
MOST_NAMED = 3  # clipped messages, in warnings
LEFT_OUT = "[The oldest messages are left out to save room.]"
DROPPED = "[Earlier turns of this task were dropped to save room.]"


class Summariser(Protocol):
    """Has a model sum up what is about to be dropped. Each method gives no text if the model does not."""

    async def sum_up(self, entries: Sequence[Entry]) -> str:
        """The summary of some turns of the task."""

    async def sum_up_history(self, history: Quote) -> str:
        """That of a span of the conversation before the run."""


class Render(Protocol):
    """Makes the request for some entries, so that they can be measured."""

    def __call__(self, entries: Sequence[Entry], view: View | None = None) -> Request:
        """With a `view`, as if the agent kept that much of the conversation before the run."""


class Compactor:
    """For one conversation. `turns` is how many to keep, if the agent has a `window`.

    A task that continues a long exchange loses that exchange's oldest messages. The session notes how many, so that
    the next task starts from the same one, and with the same prompt.
    """

    def __init__(self, job: Job, model: Model, turns: int | None, summariser: Summariser | None) -> None:
        self._job, self._model, self._turns, self._summariser = job, model, turns, summariser
        # Whatever its model could hold, a thread has a limit, so that a turn's cost does not grow with it.
        self._exchanges = turns or (DEFAULT_WINDOW if job.journal.task.body.thread else None)
        self._room = min(_room(model, model.context_window), job.session.prompt_limits.get(id(model), math.inf))
        # The price table knows windows too. A crew that gives its own price is spared loading it.
        self._may_look_up = not (model.context_window or model.price or model.base_url)
        self._scale = 1.0
        self._refusals = 0
        self._exchange = "", 0

    def seen(self) -> Sequence[str | Quote]:
        """What the task is shown. The middle of a long exchange is one quote, with a span."""
        job = self._job
        seen, messages = job.seen, job.journal.by_id
        history = 1 if job.history else 0  # which is shown as turns of its own
        if not job.task.body.continues:
            return seen[history:]
        end = len(seen) - len(job.task.body.delivered) - LATEST
        first = next((n for n in range(end) if messages[seen[n].id].kind not in NEVER_FORGOTTEN), end)
        self._exchange = seen[first].id, id(self._model)
        start = min(end, max(first, job.session.oldest_shown.get(self._exchange, first)))
        middle: list[str | Quote] = [Quote(id=job.task.id, span=(start, end))]
        return [*seen[history:first], *([LEFT_OUT] if start > first else ()), *middle, *seen[end:]]

    def is_due(self, entries: Sequence[Entry], request: Request) -> bool:
        """Whether this prompt must be shortened before it is sent."""
        if self._turns and sum(entry.role == "assistant" for entry in entries) >= 2 * self._turns:
            return True
        if _history_in(entries) and self._has_too_many_exchanges():
            return True
        if self._may_look_up and self._size(request) > SMALL_PROMPT:
            self._room, self._may_look_up = min(self._room, _room(self._model, window_of(self._model))), False
        return self._room < math.inf and self._size(request) > self._room

    def answered(self, request: Request, reply: ModelReply) -> None:
        """Learn if this model counts more tokens than is typical. Some servers report too few, so never fewer."""
        self._refusals = 0
        if self._room < math.inf and reply.usage and reply.usage.input_tokens:
            self._scale = min(3, max(1, reply.usage.input_tokens / request.typical_tokens()))

    def refused(self, request: Request, error: str) -> None:
        """Learn from a provider's complaint, which often gives the limit and the length."""
        counts = (int(first) + int(second or 0) for first, second in COUNT.findall(error.replace(",", "")))
        numbers = [count for count in counts if count > 599][:2]  # above any HTTP status
        share = 0.85 * min(numbers) / max(numbers) if len(numbers) == 2 else 0.8
        self._room = self._size(request) * min(share, 0.4 if self._refusals else 1)
        self._job.session.prompt_limits[id(self._model)] = self._room / self._scale
        self._refusals += 1

    async def compact(self, entries: Sequence[Entry], reminder: Entry, request: Render) -> list[Entry]:
        """The entries to send in place of these."""
        head, digest, turns = _split(entries)
        if history := _history_in(head):
            async with self._job.session.history.compacting[self._job.agent]:  # its parallel turns share one summary
                await self._compact_history(history, lambda view: self._size(request(head, view)))
        tail = [reminder] if turns else []

        def size(shown: Sequence[Turn]) -> float:
            return self._size(request([*head, *digest, *(entry for turn in shown for entry in turn), *tail]))

        target = self._room * TARGET
        keep = min(len(turns), self._turns or len(turns))
        is_over = size(turns[-keep:]) > target
        for fresh in (3, 1):
            if is_over:
                turns = [*(_limited(turn, 0) for turn in turns[:-fresh]), *turns[-fresh:]]
                is_over = size(turns[-keep:]) > target
        if is_over:
            # Leave room for a summary, and for some turns before the next compaction.
            while keep > 1 and is_over:
                keep = keep * 2 // 3
                is_over = size(turns[-keep:]) > target - self._room * SUMMARY_SHARE
        if dropped := [entry for turn in turns[: len(turns) - keep] for entry in turn]:
            digest = await self._digest(digest, dropped)
        rest = [*digest, *(entry for turn in turns[-keep:] for entry in turn)]
        head = self._without_oldest(head, lambda head: self._size(request([*head, *rest, *tail])))
        return self._clip([*head, *rest], tail, request)

    def _has_too_many_exchanges(self) -> bool:
        history = self._job.session.history
        shown = len(history.exchanges) - history.view_of(self._job.agent).start
        return self._exchanges is not None and shown >= 2 * self._exchanges

    async def _compact_history(self, history: Quote, size: Callable[[View], float]) -> None:
        """`size` is that of the brief alone, so that one long task does not cost the thread its past."""
        job, summariser, too_many = self._job, self._summariser, self._has_too_many_exchanges()
        exchanges = job.session.history.exchanges
        if not exchanges or not (too_many or size(job.session.history.view_of(job.agent)) > self._room * TARGET):
            return

        async def sum_up(view: View, end: int) -> str:
            """Of as many of the exchanges as one prompt can hold."""
            assert summariser
            too_old = bisect_left(
                range(view.start, end - 1),
                True,
                key=lambda start: size(replace(view, start=start)) - size(replace(view, start=end)) <= self._room,
            )
            span = history.model_copy(update={"span": (view.start + too_old, end), "limit": None})
            return (await summariser.sum_up_history(span))[: self._longest_summary]

        target = self._room * (TARGET - SUMMARY_SHARE)
        window = self._exchanges if too_many else None
        await compact_history(job, window, lambda view: size(view) <= target, sum_up if summariser else None)

    @property
    def _longest_summary(self) -> int:
        return int(min(20_000, self._room * SUMMARY_SHARE * BYTES_A_TOKEN))

    def _without_oldest(self, head: list[Entry], size: Callable[[list[Entry]], float]) -> list[Entry]:
        """The brief, with as few of a long exchange's oldest messages left out as will do."""
        parts = (part for entry in head if entry.role == "user" for part in entry.parts)
        spans = (part.span for part in parts if isinstance(part, Quote) and part.span)
        first, end = next(spans, (0, 0))
        if first == end or size(head) <= self._room:
            return head

        def starting_at(start: int) -> list[Entry]:
            return [entry.model_copy(update={"parts": tuple(_from(start, entry.parts))}) for entry in head]

        target, job = self._room * TARGET, self._job
        start = first + bisect_left(range(first, end), True, key=lambda start: size(starting_at(start)) <= target)
        job.session.oldest_shown[self._exchange] = start
        job.warn(f"the oldest messages no longer fit the context window of {self._model.name}, and are left out")
        return starting_at(start)

    async def _digest(self, earlier: list[Entry], dropped: list[Entry]) -> list[Entry]:
        if self._summariser and (summary := await self._summariser.sum_up([*earlier, *dropped])):
            words = f"Your summary of the work so far:\n{summary[: self._longest_summary]}"
            return [Entry(role="user", parts=(words,), tag="digest")]
        return earlier or [Entry(role="user", parts=(DROPPED,), tag="digest")]

    def _clip(self, shown: list[Entry], tail: list[Entry], request: Render) -> list[Entry]:
        """The last resort: show only the start of the longest things. Tasks stay whole."""
        messages = self._job.journal.by_id
        quotes = [
            part for entry in shown if entry.role != "assistant" for part in entry.parts if isinstance(part, Quote)
        ]
        lengths = {q: self._longest_in(q) for q in quotes if messages[q.id].kind not in INSTRUCTIONS}
        limit, clipped = max(lengths.values(), default=0), shown
        while self._size(request([*clipped, *tail])) > self._room and limit > SHORTEST_CLIP:
            limit = limit * 3 // 4
            clipped = _limited(shown, limit, lambda quote: lengths.get(quote, 0) > limit)  # noqa: B023
        job = self._job
        said = [quote for quote in lengths if messages[quote.id].kind not in ("tool_result", "model_reply")]
        cut = [quote for quote in said if lengths[quote] > limit]
        if len(cut) > MOST_NAMED or (cut and job.task.body.continues):
            job.warn(f"{job.agent} saw only the start of some messages, to fit its context window")
        else:
            for quote in cut:
                job.warn(
                    f"{job.agent} at '{job.path}' saw only the start of '{quote.heading}', to fit its context window"
                )
        return [*clipped, *tail]

    def _longest_in(self, quote: Quote) -> int:
        job = self._job
        message = job.journal.by_id[quote.id]
        if message.kind == "attachment":
            return max(len(message.text), IMAGE_LENGTH * len(message.body.scans))
        if message.kind == "tool_result" and message.body.images:
            return max(len(message.text), IMAGE_LENGTH * len(message.body.images))
        if message.step != HISTORY:
            return len(as_text(message.body) if message.kind in ("tool_result", "model_reply") else message.text)
        kept = job.session.history.exchanges[job.session.history.view_of(job.agent).start :]
        return max((len(text) for exchange in kept for text in exchange.texts), default=0)

    def _size(self, request: Request) -> float:
        return self._scale * request.typical_tokens()


def _history_in(entries: Sequence[Entry]) -> Quote | None:
    """The conversation before the run, unless it is only a span of it that is being summed up."""
    quotes = (part for entry in entries[:2] if entry.role == "history" for part in entry.parts)
    return next((quote for quote in quotes if isinstance(quote, Quote) and not quote.span), None)


def _from(start: int, parts: Sequence[str | Quote]) -> Iterator[str | Quote]:
    for part in parts:
        if isinstance(part, Quote) and part.span:
            yield from (LEFT_OUT, part.model_copy(update={"span": (start, part.span[1])}))
        elif part != LEFT_OUT:
            yield part


def kept(entry: Entry) -> Entry:
    """An entry for a prompt whose earlier part has changed, so that a reply's thinking no longer fits it."""
    return entry.model_copy(update={"tag": "kept"}) if entry.role == "assistant" else entry


def _room(model: Model, window: int | None) -> float:
    """The tokens that a prompt may have, leaving some for the reply and for error."""
    return 0.95 * (window - min(model.max_tokens or min(4096, window / 4), window / 2)) if window else math.inf


def _split(entries: Sequence[Entry]) -> tuple[list[Entry], list[Entry], list[Turn]]:
    """The brief, the digest of what was dropped before, and the turns."""
    head: list[Entry] = []
    turns: list[Turn] = []
    for entry in entries:
        if entry.role == "assistant":
            turns.append([kept(entry)])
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
