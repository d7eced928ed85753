"""The two ends of a subscription to a run's deltas: the worker's `Outbox` and the caller's `Inbox`."""

from __future__ import annotations

import asyncio
import json
import math
import os
import secrets
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from typing import Any, TypedDict

from typing_extensions import override

from moot.core.messages import Message, new_delta
from moot.store.base import StoredRun
from moot.store.postgres.database import awaitable
from moot.store.subscription import Subscription

HOLD_SECONDS = 2


class Item(TypedDict):
    """A delta, or a draft of the output. A draft's `text` is its JSON, less the `kept` characters of the last one's."""

    after: int  # the `seq` of the message that it follows
    kind: str
    step: str
    sender: str
    at: float
    text: str
    kept: int
    earlier: bool  # whether it was written before the worker knew of this subscription


class Batch(TypedDict):
    """What one subscription is sent at a time. Each outbox numbers its own from 0."""

    epoch: int
    number: int
    items: list[Item]


class Outbox:
    """What a run's owner has yet to send to one subscription. One thread may `add` while another takes a `batch`."""

    def __init__(self, channel: str, subscription: str, epoch: int) -> None:
        self.channel, self.subscription, self._epoch = channel, subscription, epoch
        self._items: deque[Item] = deque()
        self._batches, self._draft = 0, ""

    def add(self, message: Message[Any], after: int, *, earlier: bool = False) -> None:
        """Put a delta or a draft in the next batch."""
        kind, step, sender = message.kind, message.step, message.sender
        text = json.dumps(message.body, default=str) if kind == "draft" else message.body
        self._items.append(
            Item(after=after, kind=kind, step=step, sender=sender, at=message.at, text=text, kept=0, earlier=earlier)
        )

    def batch(self) -> Batch | None:
        """All that is new, if anything is: each step's deltas joined, and the last draft."""
        deltas: dict[tuple[int, str, bool], Item] = {}
        draft = None
        for _ in range(len(self._items)):
            item = self._items.popleft()
            if item["kind"] == "draft":
                draft = item
            elif (place := (item["after"], item["step"], item["earlier"])) in deltas:
                deltas[place]["text"] += item["text"]
            else:
                deltas[place] = item
        items = list(deltas.values())
        if draft:
            draft["kept"] = len(os.path.commonprefix([self._draft, draft["text"]]))  # noqa: RUF071 (it is not a path)
            self._draft, draft["text"] = draft["text"], draft["text"][draft["kept"] :]
            items.append(draft)
        if not items:
            return None
        self._batches += 1
        return Batch(epoch=self._epoch, number=self._batches - 1, items=items)


class Inbox(Subscription):
    """What has come for one subscription. One thread may `receive` while another reads."""

    def __init__(self, run: StoredRun, catch_up: Callable[[], Awaitable[object]]) -> None:
        self.run, self._catch_up = run, catch_up
        self.id = secrets.token_hex(8)
        self._closes = math.inf
        self._messages: deque[tuple[int, Message[Any]]] = deque()  # each with the `seq` that it follows
        self._arrival: Future[None] = Future()
        self._epoch, self._next_batch, self._draft = 0, 0, ""

    @property
    def is_closed(self) -> bool:
        """Whether it was closed, or was held and never claimed."""
        return time.monotonic() >= self._closes

    def receive(self, batch: Batch) -> None:
        """If a batch has been lost, it takes a new `id`, to which the worker will send the whole draft."""
        if batch["epoch"] < self._epoch:  # from a worker that has lost the run
            return
        is_new_owner = batch["epoch"] > self._epoch
        if batch["number"] and (is_new_owner or batch["number"] != self._next_batch):
            self.id, self._next_batch = secrets.token_hex(8), 0
            return
        self._epoch, self._next_batch = batch["epoch"], batch["number"] + 1
        for item in batch["items"]:
            if item["kind"] == "draft":
                self._draft = self._draft[: item["kept"]] + item["text"]
                self._add(item, json.loads(self._draft))
            elif is_new_owner or not item["earlier"]:  # or else it has had some of this text
                self._add(item, item["text"])
        if not (arrival := self._arrival).done():
            arrival.set_result(None)

    def _add(self, item: Item, body: Any) -> None:
        message = new_delta(self.run.id, item["kind"], item["step"], item["sender"], body, item["at"])
        self._messages.append((item["after"], message))

    @override
    def take(self, after: int) -> Iterator[Message[Any]]:
        if self._arrival.done():
            self._arrival = Future()
        while self._messages and self._messages[0][0] <= after:
            yield self._messages.popleft()[1]

    @override
    def arrival(self) -> asyncio.Future[None]:
        return awaitable(self._arrival)

    @override
    def catch_up(self) -> Awaitable[object]:
        return self._catch_up()

    @override
    def hold(self) -> None:
        self._closes = time.monotonic() + HOLD_SECONDS

    @override
    def claim(self, after: int) -> bool:
        if self.is_closed or (self._messages and self._messages[0][0] < after):
            return False
        self._closes = math.inf
        return True

    @override
    def close(self) -> None:
        self._closes = 0
