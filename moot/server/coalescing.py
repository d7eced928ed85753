"""Sends the events of a stream that are ready together in one write, which costs far more than an event does."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing


async def coalesced(events: AsyncGenerator[bytes, None]) -> AsyncGenerator[bytes, None]:
    """The same bytes, none of them later, in as few pieces as their reader's pace allows."""
    ready: list[bytes] = []
    news = asyncio.Event()

    async def collect() -> None:
        async with aclosing(events):
            async for event in events:
                if not ready:
                    news.set()
                ready.append(event)

    collecting = asyncio.create_task(collect())
    collecting.add_done_callback(lambda _: news.set())
    try:
        while ready or not collecting.done():
            await news.wait()
            news.clear()
            piece = b"".join(ready)
            ready.clear()
            if piece:
                yield piece
        collecting.result()
    finally:
        collecting.cancel()
