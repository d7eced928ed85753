"""Does a command's async work: with a runtime of its own, and open to Ctrl-C."""

from __future__ import annotations

import asyncio
import os
import signal
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any, TypeVar

from moot.cli import options
from moot.runtime.runtime import Runtime

T = TypeVar("T")

# A second signal ends the process, unless it comes this soon: make may pass on one that the terminal has already sent.
REPEAT_SECONDS = 1


def with_runtime(work: Callable[[Runtime], Awaitable[T]], store: str | None) -> T:
    """Do the work with a runtime on this store, and give its result. Ctrl-C and SIGTERM cancel it.

    What a user's code prints goes to stderr, to keep stdout for the answer.
    """

    async def main() -> T:
        async with Runtime(store, temporal=options.chosen_temporal()) as runtime:
            return await work(runtime)

    with redirect_stdout(sys.stderr), asyncio.Runner() as runner:
        task = runner.get_loop().create_task(main())
        with _cancelling_on_signals(task):
            try:
                return runner.get_loop().run_until_complete(task)
            except asyncio.CancelledError:
                raise KeyboardInterrupt from None


@contextmanager
def _cancelling_on_signals(task: asyncio.Task[Any]) -> Iterator[None]:
    times: list[float] = []

    def stop(*_: object) -> None:
        times.append(time.monotonic())
        if len(times) == 1:
            task.get_loop().call_soon_threadsafe(task.cancel)
        elif times[-1] - times[0] > REPEAT_SECONDS:
            os._exit(130)  # as safe as a crash, which the journal survives

    before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
