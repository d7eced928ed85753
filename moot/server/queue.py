"""Works on so many runs at once. The store holds those that wait their turn, so a crash loses none."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager

from fastapi import HTTPException

from moot.errors import CrewError
from moot.handle import Handle
from moot.launching import Executor, work_on
from moot.spec.casting import Cast
from moot.watching import LIVE, until_not

RETRY = {"Retry-After": "5"}


class Queue:
    """With `workers`, it passes each run on to them, and only counts it until it ends."""

    def __init__(self, concurrency: int, length: int) -> None:
        self.workers: Executor | None = None
        self._slots = asyncio.Semaphore(concurrency)
        self._capacity = concurrency + length
        self._tasks: set[asyncio.Task[None]] = set()
        self._waiting: dict[tuple[str, str], asyncio.Task[None]] = {}
        self._promised = 0
        self.moving = asyncio.Event()
        self.moving.set()
        self.closed = False

    @property
    def remote(self) -> bool:
        return bool(self.workers)

    async def admit(self, handle: Handle, new: Cast | None, *, in_eval: bool = False) -> None:
        if self.workers:
            try:
                await self.workers.admit(handle, new, in_eval=in_eval)
            except CrewError as error:  # not the caller's fault, nor for the caller's eyes
                logging.getLogger("moot").warning("%s", error)
                raise HTTPException(503, "no worker can take this run; see the server's log", RETRY) from None

    @contextmanager
    def place(self) -> Iterator[None]:
        """Holds room for a run while it is being stored."""
        if len(self._tasks) + self._promised >= self._capacity:
            raise HTTPException(429, "the queue is full; try again soon", RETRY)
        self._promised += 1
        try:
            yield
        finally:
            self._promised -= 1

    async def dispatch(self, handle: Handle) -> None:
        if self.workers:
            await self.workers.dispatch(handle)
        if not self.closed and (handle.scope, handle.id) not in self._waiting:
            # A handle of its own, so that no request owns the run.
            own: Handle = Handle(handle._runtime, handle._store, handle.id, handle.scope, handle._crew, handle._host)
            task = self._waiting[handle.scope, handle.id] = handle._runtime._keep(self._work(own))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    def withdraw(self, handle: Handle) -> None:
        if task := self._waiting.pop((handle.scope, handle.id), None):
            task.cancel()

    async def close(self) -> None:
        """Interrupt the runs at work. All are taken up again at the next start."""
        self.closed = True
        await asyncio.gather(*(task for task in list(self._tasks) if task.cancel()), return_exceptions=True)

    async def _work(self, handle: Handle) -> None:
        if self.workers:
            del self._waiting[handle.scope, handle.id]
            await until_not(handle, LIVE)
            return
        await self.moving.wait()
        async with self._slots:
            del self._waiting[handle.scope, handle.id]
            await work_on(handle, streaming=True)
