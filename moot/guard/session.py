"""What the tool calls of a run share until it next stops: connections, cached reads, and the count of calls."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Awaitable, Callable, Collection, Hashable, Mapping
from contextlib import AbstractAsyncContextManager
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from moot.core.concurrency import call_off_loop
from moot.core.digest import digest
from moot.core.errors import CrewError, ModelError, StoreError, describe
from moot.core.messages import Pending, ToolCall, ToolImage, as_text, well_formed
from moot.core.paths import StepPath
from moot.guard.grants import Grant
from moot.guard.marks import labels_of_file
from moot.guard.results import call_function
from moot.guard.tool import Context, Tool, ToolError
from moot.journal.budget import Ledger
from moot.journal.journal import Journal
from moot.journal.state import State, States
from moot.store.files import RunFolder

if TYPE_CHECKING:
    from moot.guard.admission import Admitted
    from moot.guard.sources import Sources

Tools = Mapping[str, Tool]

FIRST_BACKOFF = 0.05
MAX_CHARACTERS = 5_000_000


class Output(NamedTuple):
    """What a tool gave."""

    text: str
    images: tuple[ToolImage, ...] = ()


class ToolCrash(ToolError):
    """A tool raised an exception that was not meant for the model. That is its `__cause__`."""


class OtherCalls(NamedTuple):
    """What the other runs of a thread wait for a person to settle, and the calls with which they have acted."""

    awaited: list[tuple[Pending, frozenset[str]]]  # each with its run's labels
    made: list[ToolCall]


class ToolSession:
    """Connects to tools' servers and calls their functions. Whether a call may be made is for `ToolGuard` to say."""

    def __init__(self, journal: Journal, ledger: Ledger, scope: str, deps: Any) -> None:
        self.journal, self.ledger, self.scope, self._deps = journal, ledger, scope, deps
        self.calls_in_thread: Callable[[], Awaitable[OtherCalls]] | None = None  # if the run is part of one
        self.cleared: dict[str, str] = {}  # by step: the tool of each call that is about to run under `approval: auto`
        self._reads: dict[Hashable, tuple[Output, set[str]]] = {}
        self._counted: dict[tuple[str, str], set[str]] = {}
        self._connections: dict[int, asyncio.Future[Tools]] = {}
        self._holders: list[asyncio.Task[None]] = []

    @cached_property
    def sources(self) -> Sources:
        """Where the run's values came from."""
        from moot.guard.sources import Sources

        return Sources(self.journal)

    @cached_property
    def _closing(self) -> asyncio.Event:
        return asyncio.Event()

    def context(self, step: str, kind: type[Context] = Context, **fields: Any) -> Context:
        """What a user's code is told of the step that it works for, with these further fields."""
        run, step = self.journal.run, str(step)
        key = digest(self.scope, run, self.journal.messages[0].at, step)
        return kind(run, self.scope, key, self._deps, step, **fields)

    async def state(self, step: str, labels: set[str], name: str, *, source: Path | None = None) -> State:
        """As `Context.state`, for the work that is done once at `step`, and has these labels."""
        journal = self.journal
        if not journal.states:
            journal.states = States(journal, RunFolder.of(journal.store.files, journal.run, self.scope))
        state = await journal.states.lend(step, name, labels)
        if source and state.value is None:
            labels.update(marked := await labels_of_file(journal.store, source))
            journal.states.label(name, marked)
        return state

    async def run(self, call: Admitted, context: Context) -> Output:
        """Call a tool's function. Raises ToolError, or TimeoutError if the outcome is unknown."""
        tool = call.tool
        if tool.effect != "read":
            try:
                return await _attempt(call, context, retries=0)
            finally:
                self.forget_reads()
        if not tool.cache:
            return await _attempt(call, context, tool.retries)
        reads = self._reads
        key = call.grant, tool.name, json.dumps(call.shown, sort_keys=True), frozenset(context.labels)
        if key not in reads:
            reads[key] = await _attempt(call, context, tool.retries), context.labels
        output, labels = reads[key]
        context.labels.update(labels)
        return output

    def forget_reads(self) -> None:
        """Something may have changed. A new dict, so that a read in flight cannot put a stale result into it."""
        self._reads = {}

    def counted_calls(self, agent: str, grant: Grant, tools: Collection[str]) -> set[str]:
        """The steps that count towards `max_calls`: those that began, and those that wait for a person."""
        if (agent, grant.name) not in self._counted:
            steps = self._counted[agent, grant.name] = set()
            for message in self.journal.messages:
                if message.sender == agent and message.kind == "tool_call" and message.to in tools:
                    steps.add(message.step)
                elif message.sender == agent and message.kind == "approval" and message.body.tool in tools:
                    steps.add(StepPath(message.step).call)
                elif message.kind == "tool_result" and message.body.error == "denied":
                    steps.discard(message.step)
        return self._counted[agent, grant.name]

    async def tools(self, grant: Grant) -> Tools:
        """The tools of a grant. If only a server can list them, it is connected to on first use."""
        key = id(grant.kit)
        if key not in self._connections:
            if (connection := grant.kit.connect()) is None:
                return grant.tools
            self._connections[key] = asyncio.get_running_loop().create_future()
            self._holders.append(asyncio.create_task(self._hold(connection, self._connections[key])))
        try:
            listed = await asyncio.shield(self._connections[key])
            tools = grant.share(grant.kit.offer(grant.entry or grant.name, listed))
            if faults := list(grant.faults(tools.values())):
                raise CrewError(faults)
        except Exception as error:  # an outage, like a provider's: no protocol should plan around it
            raise ModelError(f"the tool '{grant.name}' cannot be used: {describe(error)}") from error
        return tools

    async def notes(self, grants: Collection[Grant], labels: set[str]) -> list[str]:
        """What these grants' toolkits add to an agent's prompt. The labels of that are added to `labels`."""
        notes = []
        for kit in {id(grant.kit): grant.kit for grant in grants}.values():
            if note := kit.prompt_note:
                notes.append(note)
                labels.update(kit.yields or ())
                for file in kit.prompt_files:
                    labels.update(await labels_of_file(self.journal.store, file))
        return notes

    async def aclose(self) -> None:
        """Disconnect from every server, and remove tools' passing files."""
        for listed, holder in zip(self._connections.values(), self._holders, strict=True):
            if listed.cancel():
                holder.cancel()
            elif not listed.cancelled():
                listed.exception()  # whoever waited for it may have left
        if self._holders:
            self._closing.set()
            await asyncio.gather(*self._holders, return_exceptions=True)
        if self.journal.states:
            await self.journal.states.aclose()

    async def _hold(self, connection: AbstractAsyncContextManager[Tools], listed: asyncio.Future[Tools]) -> None:
        # In a task of its own, since some clients must be closed by the task that opened them.
        try:
            async with connection as tools:
                listed.set_result(tools)
                await self._closing.wait()
        except Exception as error:
            if not listed.done():
                listed.set_exception(error)


async def _attempt(call: Admitted, context: Context, retries: int) -> Output:
    tool = call.tool
    arguments = call.arguments | ({tool.context_parameter: context} if tool.context_parameter else {})
    work = tool.signature.call_of(tool.function, arguments) if tool.signature else partial(tool.function, **arguments)
    async with asyncio.timeout(tool.timeout):
        for attempt in count():
            try:
                returned = await call_function(work, takes_pictures=True)
                break
            except (ToolError, TimeoutError, StoreError, ModelError):
                raise
            except Exception as error:
                if attempt >= retries:
                    raise ToolCrash(describe(error)[:2000]) from error
            await asyncio.sleep(FIRST_BACKOFF * 2**attempt)
    value = returned.value
    is_illustrated_text = returned.pictures and isinstance(value, list) and all(isinstance(each, str) for each in value)
    text = "\n".join(filter(None, value)) if is_illustrated_text else as_text(value)
    if len(text) > MAX_CHARACTERS:
        advice = "Ask for less." if tool.repeatable else "The call did take effect, so do not repeat it."
        raise ToolError(f"The result is over the limit of {MAX_CHARACTERS:,} characters. {advice}", "too_large")
    images = []
    for number, picture in enumerate(returned.pictures, 1):
        from moot.documents.pictures import fit_to_send

        try:
            images.append(await call_off_loop(fit_to_send, picture))
        except ValueError as problem:
            text += f"\n[Image {number} is left out: {problem}.]"
    return Output(well_formed(text), tuple(images))
