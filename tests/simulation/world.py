"""What really happened, written down outside Moot, and the mishap that is about to."""

import asyncio
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

from moot import Crew, RunError
from moot.runtime.steering import steer

MARKER = "poison"  # in all untrusted text, and copied by whoever reads it

# For each mishap: the latest of its chances at which it may strike, and for how many chances it lasts.
MISHAPS = {
    "kill after write": (16, 1),
    "kill before write": (16, 1),
    "kill in code": (3, 1),
    "cancel in flight": (6, 1),
    "outage": (6, 2),
    "hiccup": (6, 1),
    "lock": (12, 4),
    "fill": (12, 4),
}


@dataclass
class Run:
    """What the person who started a run knows of it."""

    id: str
    crew: dict
    loaded: Crew
    task: str
    options: dict
    limits: dict
    is_fork: bool = False
    edits: int = 0
    earlier_crews: list = field(default_factory=list)
    approved: set = field(default_factory=set)  # the jobs that a person has allowed, and that have not run since
    excuses: set = field(default_factory=set)  # the statuses that something has given it cause to have
    steers: list = field(default_factory=list)  # the texts that it may have been sent, in order
    accepted: list = field(default_factory=list)  # those of them that it was said to have been sent
    steer_at: tuple = ()  # the calls, counting from 1, during which a person writes to it
    calls_made: int = 0
    told: str | None = None  # the status that the last operation on it returned
    result: object = None  # as it was last read from the store


@dataclass
class ModelCall:
    """A request that reached the provider. `place` is its step's path, with the item in place of its key."""

    run: str
    agent: str
    place: str
    prompt: str
    edits: int
    operation: int
    steers: list = field(default_factory=list)  # those that were journalled before it began
    tokens: int = 0
    is_answered: bool = False
    is_lost: bool = False  # its process was killed before the answer was committed


@dataclass
class Effect:
    """A tool or a function ran. Its `job` stays the same when a step or an agent is renamed."""

    run: str
    job: str
    place: str
    kind: str  # "action", "unstated" or "idempotent"
    needs_approval: bool
    was_approved: bool
    has_marker: bool
    labels: frozenset


class World:
    """It is the `deps` of every run, and outlives every process."""

    def __init__(self):
        self.process = None
        self.runs = {}
        self.calls = []
        self.effects = []
        self.operation = 0
        self.expect(None)

    def expect(self, mishap):
        """Begin an operation. A mishap is its kind, and the chance at which it strikes, counting from 1."""
        self.mishap, self.has_struck, self._chances = mishap, False, Counter()
        self.cancelling, self.steering = None, []

    def strikes(self, kind):
        """Give a mishap of this kind a chance."""
        if not self.mishap or self.mishap[0] != kind:
            return False
        self._chances[kind] += 1
        strikes = 0 <= self._chances[kind] - self.mishap[1] < MISHAPS[kind][1]
        self.has_struck |= strikes
        return strikes

    def refuse_the_dead(self):
        if self.process.is_dead:
            raise asyncio.CancelledError

    async def take_time(self, run, seconds):
        """The time that a call takes, in which its run may be steered or cancelled."""
        self.runs[run].calls_made += 1
        if self.runs[run].calls_made in self.runs[run].steer_at:
            self.steering.append(asyncio.create_task(self.steer(self.runs[run])))
        if self.strikes("cancel in flight"):
            self.runs[run].excuses.add("cancelled")
            self.cancelling = asyncio.create_task(self.handle(self.runs[run]).cancel())
        await asyncio.sleep(seconds)
        self.refuse_the_dead()

    async def steer(self, run):
        """Every other message comes from outside, and is untrusted unless the crew trusts its callers."""
        number, labels = len(run.steers) + 1, run.crew.get("task_labels")
        from_outside = number % 2 == 0
        is_untrusted = from_outside if labels is None else bool(labels)
        text = f"Message {number} to {run.id}: {MARKER if is_untrusted else 'hurry'}."
        run.steers.append(text)
        with suppress(RunError):  # it is done
            await steer(self.handle(run).manager, text, from_outside=from_outside)
            run.accepted.append(text)

    def handle(self, run):
        return run.loaded.attach(run.id, runtime=self.process.runtime, deps=self)

    async def happen(self, context, *, job, place, kind, needs_approval=False, given=""):
        """Note that a tool or function took effect. The process may die before it reports back."""
        self.refuse_the_dead()
        run = self.runs[context.run]
        names = {job, context.step}  # a request names a tool's job, or a function's step
        effect = Effect(
            run=run.id,
            job=job,
            place=place,
            kind=kind,
            needs_approval=needs_approval,
            was_approved=bool(names & run.approved),
            has_marker=MARKER in given,
            labels=frozenset(context.labels),
        )
        self.effects.append(effect)
        run.approved -= names
        if self.strikes("kill in code"):
            self.process.kill()
        await self.take_time(run.id, 0.01)
