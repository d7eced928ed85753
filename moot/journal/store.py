"""What the engine asks of a store."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from moot.journal.memories import Memories
from moot.messages import Decision, Message, Usage

ENDED = ("done", "failed", "stopped", "cancelled")
LOST = "this process no longer owns the run; it was taken over or erased"
OUT_OF_ORDER = "an earlier write of this run failed; resume it to go on from the last that did not"


@dataclass(frozen=True)
class NewRun:
    id: str
    scope: str
    crew: str
    definition: str
    title: str
    thread: str | None = None
    eval: str = ""
    queued: bool = False


@dataclass(frozen=True)
class StoredRun:
    """A run's index entry. `usage` is as of the end of its last stretch, if that was recorded."""

    key: int
    id: str
    scope: str
    crew: str
    title: str
    status: str
    usage: Usage | None
    created: float
    eval: str = ""


@dataclass(frozen=True)
class StoredEval:
    """`plan` is what it set out to run, as JSON. Once `finished`, it has a report."""

    id: str
    scenario: str
    plan: str
    created: float
    finished: bool = False


@dataclass
class Lease:
    """The right to write one run. `on_cancel` may be called from any thread."""

    key: int
    epoch: int
    cancelled: bool = False
    on_cancel: Callable[[], object] | None = None

    def cancel(self) -> None:
        if not self.cancelled:
            self.cancelled = True
            if tell := self.on_cancel:
                tell()


class Store(Protocol):
    """Every method may be called from any event loop. A write is queued when called, in order, awaited or not."""

    @property
    def memories(self) -> Memories: ...

    def create(self, run: NewRun, messages: Sequence[Message[Any]]) -> Awaitable[Lease | None]:
        """Add a run with its first messages, and own it unless it is queued. None if its id is taken."""

    def claim(self, key: int, statuses: Collection[str], definition: str | None = None) -> Awaitable[Lease | None]:
        """Own a run that has one of these statuses, fencing off its former owner."""

    def append(
        self,
        lease: Lease,
        messages: Sequence[Message[Any]],
        *,
        durable: bool = False,
        release: tuple[str, Usage] | None = None,
    ) -> Awaitable[None]:
        """Commit messages; `durable` ones survive a power cut too. `release` gives the run up with that status."""

    def abandon(self, lease: Lease) -> None:
        """Give a run up with no last word, which leaves it interrupted."""

    def request_cancel(self, key: int) -> Awaitable[None]: ...

    def decide(self, key: int, request: str, decision: Decision) -> Awaitable[bool]:
        """Leave a decision for the run's owner. False if that request already has one."""

    def decisions(self, key: int) -> Awaitable[dict[str, Decision]]: ...

    def mark(self, places: Collection[str], labels: Collection[str]) -> Awaitable[object]:
        """Add labels to places outside the store, for good."""

    def marks(self, place: str) -> Awaitable[set[str]]: ...

    def runs(
        self,
        *,
        id: str | None = None,
        start: str | None = None,
        scope: str | None = None,
        crew: str | None = None,
        thread: str | None = None,
        eval: str | None = None,
        status: str | None = None,
        search: str | None = None,
        before: int | None = None,
        limit: int | None = None,
    ) -> Awaitable[list[StoredRun]]:
        """The runs that match, newest first. `start` is how their ids begin, and `before` is a key."""

    def messages(self, run: StoredRun, after: int = 0, *, brief: bool = False) -> Awaitable[list[Message[Any]]]:
        """A `brief` reading may empty `sees` and `prompt`, which in a long debate are nearly all of the journal."""

    def changed(self, run: StoredRun, after: int | None, pause: float) -> Awaitable[None]:
        """Wait until its status may be another, or it may have a message above `after`: `pause`, if it cannot tell."""

    def definition(self, key: int) -> Awaitable[str]: ...

    def keep_eval(self, eval: StoredEval, report: str | None = None) -> Awaitable[object]:
        """Add an eval, or give it a new plan or its report."""

    def evals(self) -> Awaitable[list[StoredEval]]:
        """Newest first."""

    def eval_report(self, id: str) -> Awaitable[str | None]: ...

    def erase(self, scope: str) -> Awaitable[tuple[int, int]]:
        """Remove a scope's runs and memories, and count them."""

    def prune(self, before: float, *, really: bool) -> Awaitable[int]:
        """Count the runs that had ended by then. If `really`, remove them, and evals that have no run left."""

    def close(self) -> None: ...
