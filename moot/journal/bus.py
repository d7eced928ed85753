"""A run's messages: each is committed to the store before it is delivered."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection
from functools import cached_property, lru_cache
from typing import Any, TypeVar

from moot.core.digest import digest
from moot.core.errors import StepError, StoreError
from moot.core.messages import (
    Message,
    Quote,
    Task,
    TypedPost,
    Usage,
    Validated,
    new_delta,
    new_message,
    sees_of,
    well_formed,
)
from moot.core.origins import Origin
from moot.core.paths import ROOT
from moot.core.retyping import types_of
from moot.core.storable import check_storable
from moot.store import Lease, NewRun, Store

T = TypeVar("T")
Listener = Callable[[Message[Any]], None]

EXCHANGES_KEPT = 32  # the latest tasks, for which all that they see is kept at hand
FREE_FORM = frozenset(["reply", "post", "tool_call", "approval"])  # whose bodies may hold any value
FROM_OUTSIDE = frozenset(["task", "attachment", "history", "recall", "tool_result", "steer"])  # or may hold such text

_first_id = lru_cache(maxsize=4096)(digest)  # each run of a crew has much the same steps
ROOT_TASK = _first_id("task", ROOT)  # the id of a run's own task


class Bus:
    """The messages of one run, in order. Adding one is instant, and `commit` stores all that have been added."""

    lease: Lease  # from when the run is created or claimed

    def __init__(self, run: str, store: Store, history: Collection[Message[Any]] = ()) -> None:
        self.run = run
        self.store = store
        self.messages = list(history)
        self.by_id = {message.id: message for message in history}
        self.listeners: list[Listener] = []
        self.delta_listeners: list[Listener] = []
        self.committed = self._submitted = len(history)
        self.steers: list[Message[str]] = [each for each in history if each.kind == "steer"]  # what people have sent
        self._steers_known = 0  # how many of those that were left in the store it has read
        self._latest = {(message.kind, message.step): message for message in history}
        self._seen: dict[str, tuple[Quote, ...]] = {}
        self._due: asyncio.Handle | None = None  # a commit that has been put off
        self._failure: BaseException | None = None  # that of one, which nobody was waiting for

    @cached_property
    def fork_of(self) -> str | None:
        """The run that this one was forked from. It is read once the run's opening status is there."""
        forks = (m.body.fork_of for m in reversed(self.messages) if m.kind == "status" and m.body.fork_of)
        return next(forks, None)

    @property
    def task(self) -> Message[Task]:
        """The run's own."""
        return self._latest["task", ROOT]

    @property
    def today(self) -> str | None:
        """The run's date, as 2031-01-31: the same after a resume, in a replay and in a fork."""
        return self.task.body.today

    @property
    def labels(self) -> set[str]:
        """Those of all its messages. The output and reason of a run that has not finished may quote any."""
        return {label for message in self.messages for label in message.labels}

    def find(self, kind: str, step: str) -> Message[Any] | None:
        """The latest message of a kind at a step."""
        return self._latest.get((kind, step))

    def sees_of(self, task: Task) -> tuple[Quote, ...]:
        """As the function of this name, without going back through a long conversation each time."""
        if not (earlier := task.continues):
            return task.sees
        if earlier not in self._seen:
            body = self.by_id[earlier].body
            self._seen[earlier] = self.sees_of(body) if body.continues in self._seen else sees_of(body, self.by_id)
            if len(self._seen) > EXCHANGES_KEPT:
                del self._seen[next(iter(self._seen))]
        return self._seen[earlier] + task.sees

    def first(self, message: Message[T]) -> Message[T]:
        """The message that this one took the place of, or else this one."""
        return self.by_id.get(_first_id(message.kind, message.step), message)

    def is_edited(self, message: Message[Any]) -> bool:
        """Whether a person wrote it, in forking the run."""
        return any(each.kind == "status" and each.body.edited == message.id for each in self.messages)

    def receive(
        self, kind: str, step: str, body: T, origin: Origin, *, to: str | None = None, caused_by: str | None = None
    ) -> Message[T]:
        """Add a message to the next commit. This is the one way for text to enter a run."""
        if kind in FREE_FORM:
            try:
                check_storable(body)
            except ValueError as problem:
                raise StepError(f"the {kind.replace('_', ' ')} at '{step}' cannot be stored: {problem}") from None
        # An id depends on the step and not on timing, so references hold across resumes.
        id = _first_id(kind, step := str(step))
        while id in self.by_id:
            id = digest(id)
        message: Message[Any] = new_message(
            id=id,
            run=self.run,
            seq=len(self.messages) + 1,
            kind=kind,
            sender=origin.sender,
            to=to,
            step=step,
            body=body,
            labels=tuple(sorted(map(str, origin.labels))) if origin.labels else (),
            caused_by=caused_by,
            at=time.time(),
        )
        if origin.validated_as:
            message = Validated(**vars(message), validated_as=origin.validated_as)
        elif kind == "post" and (types := types_of(body)):
            message = TypedPost(**vars(message), types=types)
        self.messages.append(message)
        self.by_id[id] = self._latest[kind, step] = message
        return message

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
        """Add a message that brings no text into the run, such as a status."""
        assert kind not in FROM_OUTSIDE, f"a {kind} message needs an Origin; use receive"
        return self.receive(kind, step, body, Origin.derived(sender, labels), to=to, caused_by=caused_by)

    def retype(self, message: Message[Any], body: T) -> Message[T]:
        """Give a stored message back the typed body that it was posted with."""
        typed = message.model_copy(update={"body": body})
        self.messages[typed.seq - 1] = self.by_id[typed.id] = self._latest[typed.kind, typed.step] = typed
        return typed

    def warn(self, text: str, labels: Collection[str] = ()) -> None:
        """Say something once, however often the run is resumed. `labels` are those of anything that it quotes."""
        step = ROOT.work(f"warning.{digest(text)}")
        if not self.find("warning", step):
            self.post("warning", step, well_formed(text), sender="moot", labels=labels)

    def delta(self, step: str, sender: str, body: Any, kind: str = "delta") -> None:
        """Pass on text as a model writes it, or a `draft` of the run's whole output. Neither is ever stored."""
        message = new_delta(self.run, kind, step, sender, body, time.time())
        for listener in self.delta_listeners:
            listener(message)

    async def create(self, run: NewRun) -> bool:
        """Store the run with the messages added so far. False if its id is taken."""
        if lease := await self.store.create(run, self.messages):
            self.lease = lease
            self.committed = self._submitted = len(self.messages)
        return lease is not None

    async def commit(self, *, durable: bool = False, release: tuple[str, Usage] | None = None) -> None:
        """Store the new messages, and then tell the listeners. The arguments are those of `Store.append`.

        A commit also learns of any message that a person has left for the run, which is then added too.
        """
        last = len(self.messages)
        if self.committed < last:
            await self.submit(durable=durable, release=release)
            self.deliver(last)
            if self.lease.steers > self._steers_known and not release:
                await self._receive_steers()

    async def commit_soon(self) -> None:
        """As `commit`, but put off until the event loop next turns, so that a commit before then does for both.

        It is not put off if a person may have left a message or a cancellation, which the next step must know of.
        """
        if self._due or self.committed == len(self.messages):
            return
        if self.lease.steers == self._steers_known and self.store.is_undisturbed(self.lease):
            self._due = asyncio.get_running_loop().call_soon(self._commit_due)
        else:
            await self.commit()

    def _commit_due(self) -> None:
        last = len(self.messages)

        def deliver(written: asyncio.Future[None]) -> None:
            if error := written.exception():
                self._failure = error
            else:
                self.deliver(last)

        try:
            asyncio.ensure_future(self.submit()).add_done_callback(deliver)
        except StoreError as error:
            self._failure = error

    async def _receive_steers(self) -> None:
        left = await self.store.steers(self.lease.key)
        self._steers_known = len(left)
        for id, steer in left.items():
            if not self.find("steer", step := ROOT.work(f"steer.{id}")):
                self.steers.append(self.receive("steer", step, steer.text, Origin.steer(steer.labels)))
        await self.commit()

    def submit(self, *, durable: bool = False, release: tuple[str, Usage] | None = None) -> Awaitable[None]:
        """The first half of `commit`: hand the new messages to the store."""
        if self._due:
            self._due.cancel()
            self._due = None
        if self._failure:
            raise self._failure
        written = self.store.append(self.lease, self.messages[self._submitted :], durable=durable, release=release)
        self._submitted = len(self.messages)
        return written

    def deliver(self, last: int) -> None:
        """The second half, once the store has the messages up to this `seq`: tell the listeners."""
        while self.committed < last:
            self.committed += 1
            for listener in self.listeners:
                listener(self.messages[self.committed - 1])
