"""A run, live or stored: watch it, wait for it, settle what it waits for, continue it or stop it."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Collection, Mapping
from contextlib import aclosing
from typing import Any, Generic

from moot.compiler.models import Models
from moot.core.errors import RunError
from moot.core.messages import Decision, Message
from moot.core.result import Output, Result
from moot.journal.budget import Budget
from moot.journal.state import StoredState, stored_states
from moot.runtime.manager import UNFINISHED, RunManager
from moot.runtime.steering import steer
from moot.runtime.text import stream_text
from moot.runtime.watcher import kinds_among
from moot.store.damage import whole_run
from moot.store.files import RunFolder


class Handle(Generic[Output]):
    """One run, wherever it is being worked on. `crew.start`, `crew.attach` and `runtime.find` each give one.

    A method that takes `wait` returns once the run next stops, or with `wait=False` as soon as it is under way.

    Attributes:
        id: The run's id.
        scope: Whose run it is, such as `user-42`, or empty.
    """

    def __init__(self, manager: RunManager) -> None:
        self.id, self.scope, self.manager = manager.id, manager.scope, manager

    def __repr__(self) -> str:
        return f"Handle({self.id!r})"

    async def result(self, *, wait: bool = True) -> Result[Output]:
        """Wait until the run is no longer queued or running, wherever it runs. Cancelling the wait leaves it going."""
        return await self.manager.result(wait=wait)

    async def stream(
        self, after: int = 0, *, kinds: Collection[str] | None = None, deltas: bool = False
    ) -> AsyncGenerator[Message[Any], None]:
        """Each message whose `seq` is above `after`, until the run stops. `deltas` adds text as it is written."""
        wanted, manager = kinds_among(kinds), self.manager
        unstored = ["delta"] if deltas or "delta" in (wanted or ()) else []
        async with aclosing(manager.watcher.follow(after, manager.current_execution(), unstored=unstored)) as messages:
            async for message in messages:
                if wanted is None or message.kind in wanted or message.kind == "delta":
                    yield message

    def stream_text(self, *, field: str | None = None) -> AsyncGenerator[str, None]:
        """The words of the output that are meant for the user, in pieces as they are written, until the run stops.

        A `Withdrawn` piece takes back all before it. What stands at the end is the output's text, or nothing if the
        run is not done.

        Args:
            field: The field that holds the words, if the output is data. By default it is the first that is named
                `message`, `reply`, `answer`, `response` or `text`.
        """
        return stream_text(self.manager, field)

    async def resume(self, *, budget: Budget | Mapping[str, float] | None = None, wait: bool = True) -> Result[Output]:
        """Continue anything but a run that is done. `budget` sets new totals, such as `{"calls": 40}`."""
        resumed = await self.manager.resume(UNFINISHED, limits_in(budget))
        if not resumed and (await self.manager.stored()).status == "running":
            raise RunError(f"run {self.id} is already running; wait for it, or cancel it first")
        return await self.result(wait=wait)

    async def approve(self, id: str | None = None, *, wait: bool = True) -> Result[Output]:
        """Allow what a request in `result.pending` asks for, and go on. With only one request, no `id` is needed."""
        return await self.manager.settle(id, Decision(), wait=wait)

    async def deny(self, id: str | None = None, reason: str | None = None, *, wait: bool = True) -> Result[Output]:
        """Refuse a request, and go on. The agent is told the `reason`."""
        return await self.manager.settle(id, Decision(approve=False, reason=reason), wait=wait)

    async def answer(self, id: str | None, text: str, *, wait: bool = True) -> Result[Output]:
        """Reply to a question, or give the result of a call that is in doubt."""
        return await self.manager.settle(id, Decision(answer=text), wait=wait)

    async def steer(self, text: str) -> None:
        """Send the run a message, wherever it runs. Each agent is shown it from its next model call on.

        It has the labels of a task that the app gives. A run that has stopped gets it when it is resumed.
        """
        await steer(self.manager, text, from_outside=False)

    async def cancel(self) -> Result[Output]:
        """Stop the run, wherever it runs, until an explicit `resume`."""
        return await self.manager.cancel()

    async def states(self) -> dict[str, StoredState]:
        """What the run's tools have kept through `Context.state`, by name."""
        store = self.manager.store
        messages = await whole_run(store, await self.manager.stored(), brief=True)
        return stored_states(messages, RunFolder.of(store.files, self.id, self.scope))

    async def replay(self) -> Result[Output]:
        """Play the run again from its journal alone. Raises RunError where it diverges. Nothing is stored."""
        from moot.runtime.replay import replay

        manager = self.manager
        stored = await manager.stored()
        messages, crew = await whole_run(manager.store, stored), await manager.definition()
        result = await replay(crew, manager.store, stored, messages, manager.options.output, strict=bool(manager.crew))
        return await manager.presented(result)

    async def fork(
        self,
        at: str | int,
        *,
        edit: Any = None,
        model: Models | None = None,
        run_id: str | None = None,
        budget: Budget | Mapping[str, float] | None = None,
    ) -> Handle[Output]:
        """Begin a new run that shares this one's past. The message `at` is made anew, or is replaced by `edit`."""
        from moot.runtime.fork import fork

        return Handle(await fork(self.manager, at, edit, model, run_id, limits_in(budget)))


def limits_in(budget: Budget | Mapping[str, float] | None) -> Mapping[str, float]:
    """What a caller gave as `budget=`, as the limits to change. Those that a `Budget` leaves out stay as they are."""
    if isinstance(budget, Budget):
        return budget.model_dump(exclude_none=True)
    return budget or {}
