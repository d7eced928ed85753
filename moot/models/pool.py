"""A runtime's providers: opened once for each event loop, and closed with it."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Hashable
from contextlib import asynccontextmanager
from typing import Any
from weakref import WeakValueDictionary

from moot.models.limits import Limiter
from moot.models.model import Model
from moot.models.provider import Provider

Opening = asyncio.Task[tuple[Provider, Limiter]]


class ProviderPool:
    """Keeps a runtime's open providers and their limiters. `shared` is what they keep across event loops."""

    def __init__(self) -> None:
        self._limiters: dict[Hashable, Limiter] = {}
        self._locks: WeakValueDictionary[Hashable, Limiter] = WeakValueDictionary()
        self.shared: dict[Hashable, Any] = {}
        self._loops: dict[asyncio.AbstractEventLoop, tuple[dict[Hashable, Opening], AsyncGenerator[None, None]]] = {}

    async def get(self, model: Model) -> tuple[Provider, Limiter]:
        """A model's provider, open on this event loop, and the limiter that all of its calls share."""
        provider: Provider = model.connect()
        loop = asyncio.get_running_loop()
        if loop not in self._loops:
            self._loops[loop] = {}, self._close_with(loop)
            await anext(self._loops[loop][1])
        opened, key = self._loops[loop][0], (provider.identity, model)
        if key not in opened or _failed(opened[key]):
            opened[key] = asyncio.create_task(self._open(provider))
        return await asyncio.shield(opened[key])

    @asynccontextmanager
    async def lock(self, key: Hashable) -> AsyncIterator[None]:
        """A lock that holds across event loops."""
        lock = self._locks.setdefault(key, Limiter())
        await lock.enter(1, None)
        try:
            yield
        finally:
            lock.leave()

    async def _open(self, provider: Provider) -> tuple[Provider, Limiter]:
        await provider.open(self.shared)
        return provider, self._limiters.setdefault(provider.identity, Limiter())

    async def _close_with(self, loop: asyncio.AbstractEventLoop) -> AsyncGenerator[None, None]:
        # An event loop closes its unfinished generators as it shuts down, which is the one hook it offers.
        try:
            yield
        finally:
            for opening in self._loops.pop(loop)[0].values():
                if not opening.cancel() and not _failed(opening):
                    await opening.result()[0].close()

    def loops(self) -> list[asyncio.AbstractEventLoop]:
        """The event loops that have open providers."""
        return list(self._loops)

    async def close_loop(self) -> None:
        """Close the providers of this event loop."""
        if entry := self._loops.get(asyncio.get_running_loop()):
            await entry[1].aclose()

    def close(self) -> None:
        """Drop what providers share, such as a local model's server."""
        self.shared.clear()


def _failed(opening: Opening) -> bool:
    return opening.done() and (opening.cancelled() or opening.exception() is not None)
