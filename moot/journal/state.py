"""What tools keep in a run from one call to the next. It is journalled with each call's outcome, or not at all."""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

from moot.core.concurrency import call_off_loop
from moot.core.digest import digest
from moot.core.messages import Kept, Message, StateNote, plain
from moot.core.paths import ROOT
from moot.journal.bus import Bus
from moot.journal.intents import NO_ANSWER
from moot.store.files import RunFolder

BEGINNINGS = ROOT.work("state")  # where a fork has the notes that no call of its own made


@dataclass(eq=False)
class State:
    """A value that a tool keeps in the run. `Context.state` gives it to one call at a time.

    Attributes:
        value: JSON data, or None until there is some. What a call leaves here is committed with that call's result.
            So after a crash it is as the last finished call left it, and a fork has it as it was at that point.
        folder: For files that `value` names. They go wherever the run goes, so add to them, and never change one.
        scratch: For files that can be made again from `value`. It is removed when the run next stops.
        cache: For anything that is worth having in memory until then.
        store_paths: The files and folders of the run's store, which no agent should be able to read.
    """

    value: Any
    folder: Path
    scratch: Path
    store_paths: Sequence[Path]
    cache: Any = None
    _found: Any = field(default=None, repr=False)  # the value as this call found it

    def begin(self, value: Any) -> None:
        """Give it its first value. Unlike a change, this does not leave the call's labels on it."""
        self.value, self._found = value, plain(value)

    @property
    def as_found(self) -> Any:
        """Its value before the call that has it changed it."""
        return self._found


@dataclass(frozen=True)
class StoredState:
    """A state as a run's last finished call left it, with the labels of all that has changed it."""

    value: Any
    labels: tuple[str, ...]
    folder: Path


class States:
    """A run's states. One step holds them all, from when it first asks for one until its outcome is journalled."""

    def __init__(self, bus: Bus, folder: RunFolder) -> None:
        self._bus, self._folder = bus, folder
        self._states: dict[str, State] = {}
        self._latest: dict[str, Kept] = {}
        self._last_note: str | None = None
        self._read = 0
        self._holder: str | None = None
        self._lent: dict[str, set[str]] = {}  # each with its own labels
        self._holders_labels: Collection[str] = ()
        self._free = asyncio.Event()

    async def lend(self, step: str, name: str, labels: set[str]) -> State:
        """A state for this step. Its labels are added to the step's, which go on it in turn if it is changed."""
        while self._holder not in (None, step):
            await self._free.wait()
        self._holder, self._holders_labels = step, labels
        self._free.clear()
        if not self._states:
            await call_off_loop(self._folder.clear_scratch)  # that of a process which died
        if name not in self._states:
            folder, epoch = self._folder, self._bus.lease.epoch
            self._states[name] = State(None, folder.kept(name), folder.scratch(name, epoch), self._bus.store.paths)
        if name not in self._lent:
            self._read_on()
            kept = self._latest.get(name, Kept())
            self._states[name].begin(plain(kept.value))
            self._lent[name] = set(kept.labels)
        labels.update(self._lent[name])
        return self._states[name]

    def label(self, name: str, labels: Collection[str]) -> None:
        """Add to the labels of a state that is lent."""
        self._lent[name].update(labels)

    def note(self, step: str, labels: Collection[str], caused_by: str) -> None:
        """Journal what this step leaves, if it holds any state. Its outcome, with these labels, must come next."""
        if self._holder != step or not self._lent:
            return
        kept, began = {}, {}
        for name, own in self._lent.items():
            state = self._states[name]
            if state.as_found is not None and self._latest.get(name, Kept()).value is None:
                began[name] = Kept(value=state.as_found, labels=tuple(sorted(own)))
            if plain(state.value) != state.as_found:
                own.update(labels, self._holders_labels)
            kept[name] = Kept(value=plain(state.value), labels=tuple(sorted(own)))
        note = StateNote(kept=kept, began=began, follows=self._last_note)
        all_labels = set().union(*self._lent.values())
        self._bus.post("state", step, note, sender="moot", labels=all_labels, caused_by=caused_by)

    def release(self, step: str) -> None:
        """The step has ended, with or without an outcome."""
        if self._holder == step:
            self._holder, self._lent = None, {}
            self._free.set()

    async def aclose(self) -> None:
        """Remove what was only for this stretch of the run."""
        if self._states:
            await call_off_loop(self._folder.clear_scratch, self._bus.lease.epoch)

    def _read_on(self) -> None:
        for note in _standing(self._bus.messages[max(0, self._read - 1) :]):
            self._latest |= note.body.kept
            self._last_note = note.id
        self._read = len(self._bus.messages)


def stored_states(messages: Sequence[Message[Any]], folder: RunFolder) -> dict[str, StoredState]:
    """Each state of a run, by name."""
    latest = {name: kept for note in _standing(messages) for name, kept in note.body.kept.items()}
    return {name: StoredState(kept.value, kept.labels, folder.kept(name)) for name, kept in latest.items()}


def beginnings_lost(source: Sequence[Message[Any]], past: Sequence[Message[Any]]) -> list[Message[StateNote]]:
    """For a fork with this past: notes that begin its states as its source's began, whatever has changed since."""
    standing = {note.id for note in _standing(past)} | {note.id for note in past if note.step == BEGINNINGS}
    notes = []
    for note in _standing(source):
        if (began := note.body.began) and note.id not in standing:
            moved = {"id": digest(note.id, BEGINNINGS), "step": BEGINNINGS, "caused_by": None}
            labels = tuple(sorted({label for each in began.values() for label in each.labels}))
            notes.append(note.model_copy(update=moved | {"body": StateNote(kept=began, began=began), "labels": labels}))
    return notes


def _standing(messages: Sequence[Message[Any]]) -> list[Message[StateNote]]:
    """A note stands only with its step's outcome, which a fork may have dropped, and which may be no answer."""

    def settles(outcome: Message[Any], note: Message[Any]) -> bool:
        is_no_answer = outcome.kind == "tool_result" and outcome.body.error in NO_ANSWER
        return outcome.step == note.step and outcome.caused_by == note.caused_by and not is_no_answer

    notes = ((note, after) for note, after in pairwise(messages) if note.kind == "state")
    return [note for note, after in notes if note.step == BEGINNINGS or settles(after, note)]
