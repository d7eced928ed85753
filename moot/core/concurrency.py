"""Doing things side by side."""

from __future__ import annotations

import asyncio
import contextvars
import inspect
import logging
import threading
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from itertools import chain, islice
from typing import Any, TypeVar

T = TypeVar("T")

TIDYING_SECONDS = 0.5  # for code that is cancelled to run its `finally` blocks
FORCED_ENDS = 100


async def gather(work: Iterable[Awaitable[T]]) -> list[T]:
    """Run all at once. If one fails or stops, the rest still finish first, so that a resume has their results."""
    work = list(work)
    if len(work) == 1:  # which needs no task
        return [await work[0]]
    results = []
    for outcome in await asyncio.gather(*work, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
        results.append(outcome)
    return results


async def work_through(items: Iterable[T], do: Callable[[T], Awaitable[object]], at_once: int) -> None:
    """Begin them in order, so many at a time. The first error ends the rest."""
    left = iter(items)

    async def worker(first: T) -> None:
        for item in chain([first], left):
            await do(item)

    try:
        async with asyncio.TaskGroup() as group:
            for first in islice(left, at_once):
                group.create_task(worker(first))
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


async def call_off_loop(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function, sync or async, without blocking the event loop."""
    if inspect.iscoroutinefunction(function):
        return await _stoppable(function(*args, **kwargs))
    future: Future[Any] = Future()

    def work() -> None:
        if not future.set_running_or_notify_cancel():
            return
        try:
            future.set_result(function(*args, **kwargs))
        except (SystemExit, StopIteration) as error:  # neither may pass through an asyncio future
            future.set_exception(RuntimeError(f"the function raised {error!r}"))
        except BaseException as error:
            future.set_exception(error)

    # A daemon thread, not a pool's: a function that outlives its time limit must not hold the process open.
    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True, name="moot-call").start()
    result = await asyncio.wrap_future(future)
    return await _stoppable(result) if inspect.isawaitable(result) else result


async def _stoppable(work: Awaitable[T]) -> T:
    """Await a user's code. If this is cancelled it ends soon, even if that code catches the cancellation."""
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        task.add_done_callback(lambda done: done.cancelled() or done.exception())  # or asyncio would log it as lost
        task.cancel()
        try:
            await asyncio.wait([task], timeout=TIDYING_SECONDS)
        finally:
            _force_to_end(task, FORCED_ENDS)
        raise


def _force_to_end(task: asyncio.Future[Any], tries: int) -> None:
    """Closing a coroutine raises GeneratorExit in it, which only a bare `except` catches."""
    if task.done():
        return
    if not tries:
        logging.getLogger("moot").warning("a function will not stop, and is left running: %r", task)
        return
    if isinstance(task, asyncio.Task) and (coroutine := task.get_coro()):
        with suppress(Exception):
            coroutine.close()
    task.cancel()
    task.get_loop().call_later(0.01, _force_to_end, task, tries - 1)
