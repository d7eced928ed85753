"""Keeps track of a run's work in flight, so that a stop in one place lets the rest finish and commit."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from moot.core.errors import Halt

T = TypeVar("T")


class Supervisor:
    """Lives from a run's start, or a resume, to its next stop."""

    def __init__(self) -> None:
        self.working: set[asyncio.Task[Any]] = set()
        self.halt: Halt | None = None  # the first that was raised, which stands even if a protocol catches it
        self.barred: Halt | None = None  # raised in place of any new turn or step
        self.closed = False  # not even work in flight may begin another call

    async def protect(self, work: Coroutine[Any, Any, T]) -> T:
        """Run work as a task of its own, which goes on if its caller is cancelled because the run halts."""

        def forget(done: asyncio.Task[T]) -> None:
            self.working.discard(done)
            if not done.cancelled():
                done.exception()  # its caller may have left, and asyncio would log it as lost

        task = asyncio.create_task(work)
        self.working.add(task)
        task.add_done_callback(forget)
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            if not self.halt:
                task.cancel()
            raise

    def abort(self, halt: Halt) -> Halt:
        """End the run for a fault of its crew's. Returns the halt, to be raised."""
        self.halt, self.closed = halt, True
        return halt

    def cancel(self) -> None:
        """Let nothing more begin, and cancel the work in flight."""
        self.closed = True
        for task in self.working:
            task.cancel()

    async def drain(self) -> None:
        """Let work in flight, which is being paid for, commit."""
        while self.working:
            await asyncio.wait(self.working)

    def refuse_if_closed(self) -> None:
        """Called before each new step and call."""
        if self.closed:
            raise asyncio.CancelledError
