"""What the tool calls of one stretch of a run share: connections, cached reads, and the count of calls."""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Hashable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any

from moot.budget import Ledger
from moot.bus import Bus, digest
from moot.errors import CrewError, ModelError, describe
from moot.guard.grants import Grant
from moot.guard.tool import Context, Tool

Tools = Mapping[str, Tool]


class Workshop:
    def __init__(self, bus: Bus, ledger: Ledger, scope: str, deps: Any) -> None:
        self.bus, self.ledger, self._scope, self._deps = bus, ledger, scope, deps
        self.reads: dict[Hashable, tuple[str, set[str]]] = {}
        self._seats: dict[tuple[str, str], set[str]] = {}
        self._connections: dict[int, asyncio.Future[Tools]] = {}
        self._holders: list[asyncio.Task[None]] = []
        self._closing = asyncio.Event()

    def context(self, step: str) -> Context:
        began = self.bus.messages[0].at
        return Context(self.bus.run, self._scope, digest(self._scope, self.bus.run, began, step), self._deps, step)

    def forget_reads(self) -> None:
        """Something may have changed. A new dict, so that a read in flight cannot put a stale result into it."""
        self.reads = {}

    def seats(self, agent: str, grant: Grant, tools: Collection[str]) -> set[str]:
        """The steps that count towards `max_calls`: those that began, and those that wait for a person."""
        if (agent, grant.name) not in self._seats:
            seats = self._seats[agent, grant.name] = set()
            for message in self.bus.messages:
                if message.sender == agent and message.kind == "tool_call" and message.to in tools:
                    seats.add(message.step)
                elif message.sender == agent and message.kind == "approval" and message.body.tool in tools:
                    seats.add(message.step.partition("?")[0])
                elif message.kind == "tool_result" and message.body.error == "denied":
                    seats.discard(message.step)
        return self._seats[agent, grant.name]

    async def tools(self, grant: Grant) -> Tools:
        key = id(grant.kit)
        if key not in self._connections:
            if (connection := grant.kit.connect()) is None:
                return grant.tools
            if self.bus.replaying:
                return self._as_journalled(grant)
            self._connections[key] = asyncio.get_running_loop().create_future()
            self._holders.append(asyncio.create_task(self._hold(connection, self._connections[key])))
        try:
            tools = grant.share(
                grant.kit.offer(grant.entry or grant.name, await asyncio.shield(self._connections[key]))
            )
            if faults := list(grant.faults(tools.values())):
                raise CrewError(faults)
        except Exception as error:  # an outage, like a provider's: no protocol should plan around it
            raise ModelError(f"the tool '{grant.name}' cannot be used: {describe(error)}") from error
        return tools

    def _as_journalled(self, grant: Grant) -> Tools:
        """A replay starts no server, and needs only the names of the tools that were called."""
        called = {message.sender for message in self.bus.messages if message.kind == "tool_result"}
        names = sorted(name for name in called if f"{name}_".startswith(f"{grant.name}_"))
        return {name: Tool.from_schema(lambda: None, {}, name=name) for name in names}

    async def aclose(self) -> None:
        self._closing.set()
        for listed, holder in zip(self._connections.values(), self._holders, strict=True):
            if listed.cancel():
                holder.cancel()
            elif not listed.cancelled():
                listed.exception()  # whoever waited for it may have left
        if self._holders:
            await asyncio.gather(*self._holders, return_exceptions=True)

    async def _hold(self, connection: AbstractAsyncContextManager[Tools], listed: asyncio.Future[Tools]) -> None:
        # In a task of its own, since some clients must be closed by the task that opened them.
        try:
            async with connection as tools:
                listed.set_result(tools)
                await self._closing.wait()
        except Exception as error:
            if not listed.done():
                listed.set_exception(error)
