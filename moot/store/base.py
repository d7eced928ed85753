"""What the engine asks of a store."""

from __future__ import annotations

from collections.abc import Awaitable, Collection, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any, Literal, Protocol

from moot.core.errors import CrewError
from moot.core.messages import Decision, Message, Steer, Usage, well_formed
from moot.store.lease import Lease
from moot.store.memories import Memories
from moot.store.subscription import Subscription

ENDED = ("done", "failed", "stopped", "cancelled")
LARGEST = 2**63 - 1  # the largest integer that either database takes
STEER = "steer-"  # begins the name of a person's message, which waits in the same table as decisions
IS_STEER = f"substr(request, 1, {len(STEER)}) = '{STEER}'"
OUT_OF_ORDER = "an earlier write of this run failed; resume it to go on from the last that did not"


@dataclass(frozen=True)
class NewRun:
    """A run to add. `definition` is its crew as JSON, and a `queued` one has no owner yet."""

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
    """A run's index entry. `usage` is as of when it last stopped, if that was recorded."""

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
class StoredThread:
    """The runs that share a crew, a scope and a thread's name.

    `title` is that of the first. `key` and `status` are those of the latest, and `updated` is when it began.
    """

    key: int
    name: str
    scope: str
    crew: str
    runs: int
    title: str
    status: str
    updated: float


@dataclass(frozen=True)
class StoredEval:
    """`plan` is what it set out to run, as JSON. Once `finished`, it has a report."""

    id: str
    scenario: str
    plan: str
    created: float
    finished: bool = False


def checked_limit(limit: int | None) -> int:
    """How many rows a query may return, where None is all of them. Raises CrewError for nonsense."""
    if limit is None:
        return LARGEST
    if not _is_whole(limit) or limit < 0:
        raise CrewError(f"limit must be a whole number, 0 or more, not {limit!r}")
    return min(int(limit), LARGEST)


def checked_offset(name: str, offset: int) -> int:
    """A key or `seq` to read from, within what a query can compare. Raises CrewError for nonsense."""
    if not _is_whole(offset):
        raise CrewError(f"{name} must be a whole number, not {offset!r}")
    return min(max(int(offset), 0), LARGEST)


def run_filters(wanted: Mapping[str, Any]) -> dict[str, Any]:
    """The filters of `Store.runs` or `Store.threads` that were given, as values for a query."""
    return {
        name: checked_offset(name, value) if name == "before" else well_formed(str(value))
        for name, value in wanted.items()
        if value is not None
    }


def _is_whole(number: object) -> bool:
    return isinstance(number, Integral) and not isinstance(number, bool)


class Store(Protocol):
    """Every method may be called from any event loop. A write is queued when called, in order, awaited or not."""

    memories: Memories
    folder: Path | None = None  # the one that it lies in, if it is a file
    files: Path  # the folder for the files that tools keep for its runs, which is made when one first does
    paths: Sequence[Path]  # all that it keeps on this machine

    @property
    def trouble(self) -> str | None:
        """Why work has been waiting for the store for more than a moment, in words that name no path or host."""

    @property
    def gone(self) -> bool:
        """Whether its file has been deleted or replaced, after which it refuses all work."""

    def probe(self) -> Awaitable[object]:
        """Make a write that changes nothing. Like any other, it waits for the store or raises StoreError."""

    def create(self, run: NewRun, messages: Sequence[Message[Any]]) -> Awaitable[Lease | None]:
        """Add a run with its first messages, and own it unless it is queued. None if its id is taken.

        Once a run can be read, so can every run of its thread that has a lower key. No key is used twice.
        """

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

    def is_undisturbed(self, lease: Lease) -> bool:
        """Whether it is sure that an `append` now would learn nothing new. False if that cannot be told at once."""
        return False

    def abandon(self, lease: Lease) -> None:
        """Give a run up with no last word, which leaves it interrupted."""

    def request_cancel(self, key: int) -> Awaitable[None]:
        """Ask a run to stop. Its owner, in any process, hears through its lease."""

    def decide(self, key: int, request: str, decision: Decision) -> Awaitable[bool]:
        """Leave a decision for the run's owner. False if that request already has one."""

    def decisions(self, key: int) -> Awaitable[dict[str, Decision]]:
        """The decisions that were left for a run, by request."""

    def steer(self, key: int, id: str, steer: Steer) -> Awaitable[object]:
        """Leave a person's message for the run's owner, who hears of it through its lease at its next commit."""

    def steers(self, key: int) -> Awaitable[dict[str, Steer]]:
        """The messages that were left for a run, in the order of their ids."""

    def mark(self, places: Collection[str], labels: Collection[str]) -> Awaitable[object]:
        """Add labels to places outside the store, for good."""

    def marks(self, *places: str) -> Awaitable[set[str]]:
        """The labels that `mark` gave any of these places."""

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
        queue: str | None = None,
        decided: Literal[True] | None = None,
        limit: int | None = None,
    ) -> Awaitable[list[StoredRun]]:
        """The runs that match, newest first.

        `start` is how their ids begin, and `before` is a key. `queue` is that of their workers, or empty for none.
        A run is `decided` once any decision has been left for it.
        """

    def threads(
        self,
        *,
        thread: str | None = None,
        scope: str | None = None,
        crew: str | None = None,
        status: str | None = None,
        before: int | None = None,
        limit: int | None = None,
    ) -> Awaitable[list[StoredThread]]:
        """The threads that match, by their latest run, newest first. `status` and `before` are of that run."""

    def messages(self, run: StoredRun, after: int = 0, *, brief: bool = False) -> Awaitable[list[Message[Any]]]:
        """A `brief` reading may empty `sees` and `prompt`, which in a long debate are nearly all of the journal."""

    def changed(self, run: StoredRun, after: int | None, pause: float) -> Awaitable[None]:
        """Wait until its status may be another, or it may have a message above `after`: `pause`, if it cannot tell."""

    def subscribe(self, run: StoredRun) -> Subscription | None:
        """Begin to receive the deltas of a run that a worker has, or will have. None if it cannot carry them."""
        return None

    def definition(self, key: int) -> Awaitable[str]:
        """The crew that a run was last started with, as JSON."""

    def keep_eval(self, eval: StoredEval, report: str | None = None) -> Awaitable[object]:
        """Add an eval, or give it a new plan or its report."""

    def evals(self) -> Awaitable[list[StoredEval]]:
        """Newest first."""

    def eval_report(self, id: str) -> Awaitable[str | None]:
        """An eval's report as JSON, if it has finished."""

    def erase(self, scope: str) -> Awaitable[tuple[int, int]]:
        """Remove a scope's runs and memories, and count them."""

    def delete_thread(self, thread: StoredThread) -> Awaitable[tuple[int, int]]:
        """Remove a thread's runs and the episodes that they left in memory, and count them."""

    def prune(self, before: float, *, really: bool) -> Awaitable[int]:
        """Count the runs that had ended by then. If `really`, remove them, and evals that have no run left."""

    def close(self) -> None:
        """Finish the work that is queued, and give up every run that this process owns."""
