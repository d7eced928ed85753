"""`rpm` and `concurrency` for one model, shared by every run, thread and event loop."""

from __future__ import annotations

import asyncio
import threading
import time
from collections import deque
from concurrent.futures import Future


class Limiter:
    """Admits the calls to one model, so many at once and so many a minute."""

    def __init__(self) -> None:
        self._calls = Seats()
        self._next_to_start = Seats()
        self._last_start = -float("inf")

    async def enter(self, concurrency: int | None, rpm: float | None) -> None:
        """Wait until a call may start. Call `leave` when it has ended."""
        await self._calls.take(concurrency)
        try:
            if rpm:
                await self._keep_pace(60 / rpm)
        except BaseException:
            self.leave()
            raise

    def leave(self) -> None:
        """End a call that `enter` admitted."""
        self._calls.leave()

    async def _keep_pace(self, gap: float) -> None:
        """Space starts evenly, since providers enforce a minute's allowance over shorter spans.

        Callers queue and book no time ahead, so one that gives up costs the others nothing.
        """
        await self._next_to_start.take(1)
        try:
            await asyncio.sleep(max(0, self._last_start + gap - time.monotonic()))
            self._last_start = time.monotonic()
        finally:
            self._next_to_start.leave()


class Seats:
    """A fair semaphore across event loops, whose size each caller gives."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._active = 0
        self._waiting: deque[tuple[int | None, Future[None]]] = deque()

    def leave(self) -> None:
        """Release, and admit those who have waited longest."""
        with self._lock:
            self._active -= 1
            while self._waiting and self._has_room(self._waiting[0][0]):
                _, seat = self._waiting.popleft()
                if seat.set_running_or_notify_cancel():
                    self._active += 1
                    seat.set_result(None)

    def _has_room(self, concurrency: int | None) -> bool:
        return concurrency is None or self._active < concurrency

    async def take(self, concurrency: int | None) -> None:
        """Acquire, once there are fewer than `concurrency` holders. None is no limit."""
        with self._lock:
            if self._has_room(concurrency):
                self._active += 1
                return
            seat: Future[None] = Future()
            self._waiting.append((concurrency, seat))
        try:
            await asyncio.wrap_future(seat)
        except asyncio.CancelledError:
            if not seat.cancel():  # it was given to us as we left
                self.leave()
            raise
