"""Shares a server's context, the memory that holds its tokens, among the calls that it decodes as one batch.

llama.cpp takes all of that memory at the start, and fails every call when it runs out. So the context starts small, a
call is admitted once there is room for it, and the server is started again with more when calls need more.
"""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from moot.core.concurrency import call_off_loop
from moot.core.errors import ModelError
from moot.models.limits import Seats
from moot.models.local.llama import SLOTS, LlamaServer, LoadError

FIRST_SIZE = 4096
POLL_SECONDS = 0.02
SHORTEST_SHARED_START = 200  # characters; less is quicker to read again than to share


@dataclass(eq=False)
class Call:
    """A call that waits or runs. `start` is the part of its prompt that other calls might share."""

    start: str
    tokens: int = 0  # the room that it was given
    has_copy: bool = False  # an idle slot holds its start
    cached_tokens: int | None = None  # how much of its prompt was already held, if that was read ahead


class Context:
    """One server and its calls, from every run, thread and event loop. `window` is the most tokens that it may hold."""

    def __init__(self, weights: Path, window: int) -> None:
        self.window = window
        self.server = LlamaServer(weights, min(FIRST_SIZE, window))
        self.template_knows_tools: bool | None = None  # known once it is loaded
        self.end_tokens: list[int] = []
        self._admission = Seats()
        self._waiting: list[Call] = []
        self._running: list[Call] = []

    async def load(self) -> None:
        """Start the server, and learn what its model can do. Raises LoadError or ModelError."""
        if self.template_knows_tools is None:
            async with self.next_in_line(Call("")):
                [model] = (await self.ask("/v1/models"))["data"]
                self.window = min(self.window, model["meta"]["n_ctx_train"])
                properties = await self.ask("/props")
                end = {"content": properties["eos_token"], "parse_special": True}
                self.end_tokens = (await self.ask("/tokenize", end))["tokens"][-1:]
                self.template_knows_tools = properties["chat_template_caps"]["supports_tool_calls"]

    @asynccontextmanager
    async def next_in_line(self, call: Call) -> AsyncIterator[None]:
        """Wait for the calls that came earlier to be admitted. Only within this may the server be started again."""
        self._waiting.append(call)
        try:
            await self._admission.take(1)
        finally:
            self._waiting.remove(call)
        try:
            yield
        finally:
            self._admission.leave()

    async def admit(self, call: Call, tokens: int) -> None:
        """Wait until the call that is next in line has room. Call `release` when it has ended. Raises LoadError."""
        call.tokens = min(tokens, self.window)
        wanted = min(self._taken() + call.tokens, self.window)
        if wanted > self.server.context_size:
            await self._grow(min(max(wanted, 2 * self.server.context_size), self.window))
        while len(self._running) == SLOTS or self._taken() + call.tokens > self.server.context_size:
            await asyncio.sleep(POLL_SECONDS)
        self._running.append(call)

    async def _grow(self, size: int) -> None:
        while self._running:  # polled, since they may end on another event loop
            await asyncio.sleep(POLL_SECONDS)
        before = self.server.context_size
        await call_off_loop(self.server.resize, size)
        try:
            await call_off_loop(self.server.start)
        except LoadError:
            await call_off_loop(self.server.resize, before)  # calls that fitted before still do
            raise

    def release(self, call: Call) -> None:
        """Give back a call's room, if it has any."""
        if call in self._running:
            self._running.remove(call)

    def could_grow_past(self, tokens: int) -> bool:
        """Whether a call of so many tokens filled the context, where the window allows a larger one."""
        return self.server.context_size <= tokens + 1 and self.server.context_size < self.window

    async def share_start(self, call: Call, body: dict[str, Any]) -> None:
        """Read an admitted call's prompt now, and copy it for each call that begins alike and is waiting by then.

        llama.cpp gives a call the idle slot that holds most of its prompt, but never reuses what a busy slot holds.
        """
        start = call.start[:SHORTEST_SHARED_START]
        if call.has_copy or len(start) < SHORTEST_SHARED_START:
            return
        with suppress(ModelError):  # no room for a copy, in memory or on disk: each call reads its own prompt
            read = await self.ask("/v1/chat/completions", body | {"max_tokens": 1, "verbose": True})
            call.cached_tokens = read["timings"]["cache_n"]
            alike = [other for other in self._waiting.copy() if other.start.startswith(start) and not other.has_copy]
            room = (self.server.context_size - self._taken()) // call.tokens
            if sharers := alike[: min(room, SLOTS - len(self._running))]:
                await self._copy_slot(read["__verbose"]["id_slot"], len(sharers))
            for other in sharers:
                other.has_copy = True

    async def _copy_slot(self, source: int, copies: int) -> None:
        idle = [slot for slot in await self.ask("/slots") if not slot["is_processing"] and slot["id"] != source]
        idle.sort(key=lambda slot: slot.get("id_task", -1))  # the longest unused first
        saved = {"filename": "shared-start"}
        try:
            await self.ask(f"/slots/{source}?action=save", saved)
            for slot in idle[:copies]:
                await self.ask(f"/slots/{slot['id']}?action=restore", saved)
        finally:
            (self.server.slot_folder / saved["filename"]).unlink(missing_ok=True)

    async def ask(self, path: str, body: dict[str, Any] | None = None) -> Any:
        """Start the server if need be, and put a question of our own to it. Raises LoadError or ModelError."""
        import aiohttp

        if not self.server.running:  # not yet, or killed for its memory
            await call_off_loop(self.server.start)
        try:
            async with aiohttp.request(
                "POST" if body else "GET",
                self.server.url + path,
                json=body,
                headers={"Authorization": f"Bearer {self.server.key}"},
                timeout=aiohttp.ClientTimeout(total=None),
            ) as response:
                answer = await response.json()
        except aiohttp.ClientError as error:
            raise ModelError(f"the connection to llama.cpp failed: {error}", retry=True) from None
        if not response.ok:
            raise ModelError(f"llama.cpp refused the request: {answer['error']['message']}")
        return answer

    def _taken(self) -> int:
        return sum(call.tokens for call in self._running.copy())
