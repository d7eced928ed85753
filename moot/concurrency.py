"""Doing things side by side."""

from __future__ import annotations

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import Future
from itertools import chain, islice
from typing import Any, TypeVar

T = TypeVar("T")


async def gather(work: Iterable[Awaitable[T]]) -> list[T]:
    """Run all at once. If one fails or stops, the rest still finish first, so that a resume has their results."""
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
        return await function(*args, **kwargs)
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
    return await result if inspect.isawaitable(result) else result
