"""A run's messages: each is committed to the journal before it is delivered."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection
from hashlib import blake2b
from typing import Any, TypeVar

from moot.errors import Halt
from moot.journal import Lease, NewRun, Store
from moot.messages import Message, Task, Usage

T = TypeVar("T")
Listener = Callable[[Message[Any]], None]

ALL_FIELDS = set(Message.model_fields)  # shared, since a set of its own is half of a message's memory


def digest(*parts: object) -> str:
    return blake2b(repr(parts).encode(errors="replace"), digest_size=8).hexdigest()


class Bus:
    lease: Lease
    replaying = False

    def __init__(self, run: str, store: Store, history: Collection[Message[Any]] = ()) -> None:
        self.run = run
        self.store = store
        self.messages = list(history)
        self.by_id = {message.id: message for message in history}
        self.listeners: list[Listener] = []
        self.delta_listeners: list[Listener] = []
        self.committed = self._submitted = len(history)
        self._latest = {(message.kind, message.step): message for message in history}

    @property
    def fork_of(self) -> str | None:
        forks = (m.body.fork_of for m in reversed(self.messages) if m.kind == "status" and m.body.fork_of)
        return next(forks, None)

    @property
    def task(self) -> Message[Task]:
        """The run's own."""
        return self._latest["task", ""]

    def find(self, kind: str, step: str) -> Message[Any] | None:
        return self._latest.get((kind, step))

    def post(
        self,
        kind: str,
        step: str,
        body: T,
        *,
        sender: str,
        to: str | None = None,
        labels: Collection[str] = (),
        caused_by: str | None = None,
    ) -> Message[T]:
        """Add a message to the next commit."""
        seq = len(self.messages) + 1
        # An id depends on the step and not on timing, so references hold across resumes.
        id = digest(kind, step)
        while id in self.by_id:
            id = digest(id)
        message: Message[T] = Message(
            id=id,
            run=self.run,
            seq=seq,
            kind=kind,
            sender=sender,
            to=to,
            step=step,
            body=body,
            labels=tuple(sorted(labels)),
            caused_by=caused_by,
            at=time.time(),
        )
        object.__setattr__(message, "__pydantic_fields_set__", ALL_FIELDS)
        self.messages.append(message)
        self.by_id[id] = self._latest[kind, step] = message
        return message

    def retype(self, message: Message[Any], body: T) -> Message[T]:
        """Give a stored message back the typed body that it was posted with."""
        typed = message.model_copy(update={"body": body})
        self.messages[typed.seq - 1] = self.by_id[typed.id] = self._latest[typed.kind, typed.step] = typed
        return typed

    def warn(self, text: str) -> None:
        """Say something once, however often the run is replayed."""
        step = f"#warning.{digest(text)}"
        if not self.find("warning", step):
            self.post("warning", step, text, sender="moot")

    def delta(self, step: str, sender: str, text: str) -> None:
        """Pass on text as a model writes it. It is never stored."""
        message = Message(id="", run=self.run, seq=0, kind="delta", sender=sender, step=step, body=text, at=time.time())
        for listener in self.delta_listeners:
            listener(message)

    async def create(self, run: NewRun) -> bool:
        """Store the run with the messages posted so far. False if its id is taken."""
        if lease := await self.store.create(run, self.messages):
            self.lease = lease
            self.committed = self._submitted = len(self.messages)
        return lease is not None

    async def commit(self, *, durable: bool = False, release: tuple[str, Usage] | None = None) -> None:
        last = len(self.messages)
        if self.committed == last:
            return
        written = self.store.append(self.lease, self.messages[self._submitted :], durable=durable, release=release)
        self._submitted = last
        await written
        while self.committed < last:
            self.committed += 1
            for listener in self.listeners:
                listener(self.messages[self.committed - 1])

    def before_work(self, step: str, what: str) -> None:
        """The journal has no answer for this step, and outside work is about to begin. A replay stops here."""

    def retraces(self, message: Message[Any]) -> bool:
        """Whether to work this message out again, as a replay does, though the journal has it."""
        return False

    def compare(self, step: str, what: str, then: object, now: object) -> None:
        """A step was answered from the journal. A replay checks that it went the same way."""

    def refuse_if_cancelled(self) -> None:
        """Every commit learns of a cancellation, so nothing that is announced by one starts after it."""
        if self.lease.cancelled:
            raise Halt("cancelled", "it was cancelled")
