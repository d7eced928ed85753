"""A run's deltas and drafts, as they come from the process that has the run. None of them is stored."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Iterator
from typing import Any, Protocol

from moot.core.messages import Message


class Subscription(Protocol):
    """Each delta has a place among the run's messages: after the last that was committed when it was written."""

    def take(self, after: int) -> Iterator[Message[Any]]:
        """Remove and give those that are due, for a reader who has had the messages up to the `seq` `after`."""

    def arrival(self) -> asyncio.Future[None]:
        """Done once more have come since the last `take` began."""

    def catch_up(self) -> Awaitable[object]:
        """Wait until it has all that come before the messages that are committed now."""

    def hold(self) -> None:
        """Keep it for a few seconds, for a reader who has yet to begin. It then closes, unless it has been claimed."""

    def claim(self, after: int) -> bool:
        """Become the reader of one that is held. False if it has closed, or has deltas from before this `seq`."""

    def close(self) -> None:
        """Receive no more."""
