"""What a member of a crew is given, and what it must do."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from moot.budget import Ledger
from moot.bus import Bus
from moot.errors import Halt
from moot.guard.workshop import Workshop
from moot.messages import Message, Task
from moot.models.limits import Limiter
from moot.models.model import Model
from moot.models.pool import Pool
from moot.models.provider import Provider
from moot.shapes import Shape

if TYPE_CHECKING:
    from moot.run import Run


@dataclass
class Stretch:
    """What all parts of a run share between its start, or a resume, and its next stop."""

    bus: Bus
    ledger: Ledger
    pool: Pool
    scope: str
    deps: Any
    providers: dict[int, tuple[Provider, Limiter]]  # by the id of the crew's `Model`
    rooms: dict[int, float] = field(default_factory=dict)  # likewise: the tokens that fit, as a refusal showed
    working: set[asyncio.Task[Any]] = field(default_factory=set)
    keys: Counter[str] = field(default_factory=Counter)
    inboxes: dict[str, list[Message[Any]]] = field(default_factory=dict)
    partial: tuple[Any, Collection[str]] = (None, ())
    halt: Halt | None = None
    barred: Halt | None = None  # no new work may start
    closed: bool = False

    def __post_init__(self) -> None:
        history = self.bus.messages
        self.workshop = Workshop(self.bus, self.ledger, self.scope, self.deps)
        self.delivered = {(m.to, post.id) for m in history if m.kind == "task" for post in m.body.delivered}
        self.failures = [m.seq for m in history if m.kind == "status" and m.body.status == "failed"]

    async def provider(self, model: Model) -> tuple[Provider, Limiter]:
        if id(model) not in self.providers:
            self.providers[id(model)] = await self.pool.get(model)
        return self.providers[id(model)]

    def following(self) -> Stretch:
        """The next stretch in the same process, with tools' servers still connected."""
        following = Stretch(self.bus, self.ledger, self.pool, self.scope, self.deps, self.providers)
        following.workshop = self.workshop
        self.workshop.forget_reads()
        return following

    async def drain(self) -> None:
        """Let work in flight, which is being paid for, commit."""
        while self.working:
            await asyncio.wait(self.working)

    def refuse_if_closed(self) -> None:
        if self.closed:
            raise asyncio.CancelledError


@dataclass
class Job:
    """One task for one member. `labels` grows with what the member reads."""

    run: Run
    stretch: Stretch
    agent: str
    task: Message[Task]
    shape: Shape | None
    labels: set[str]

    @property
    def retrials(self) -> int:
        """How often a person has resumed the run after it failed with this task open."""
        return sum(seq > self.task.seq for seq in self.stretch.failures)


class Member(Protocol):
    @property
    def description(self) -> str: ...

    @property
    def subscribes(self) -> Collection[str]: ...

    @property
    def reads(self) -> Collection[str]:
        """The inputs, and the task, that its own templates use."""

    async def answer(self, job: Job) -> Any:
        """A value of the job's shape, or text if it has none. Raises StepError."""
