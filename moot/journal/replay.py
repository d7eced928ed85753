"""A journal for playing a run again with no outside work, to see whether it still goes the same way."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection
from typing import Any

from moot.core.errors import Halt, ModelError
from moot.core.messages import Message, Pending, Usage, plain
from moot.core.origins import Origin
from moot.core.paths import StepPath
from moot.core.restoring import is_validated, with_stored_defaults
from moot.journal.intents import Change, Intent, TurnIntent
from moot.journal.journal import Journal, is_same_call
from moot.store import Lease, Store, StoredRun


class ReplayJournal(Journal):
    """Stores nothing, lets no outside work begin, and works each reply out again from the recorded calls."""

    def __init__(self, store: Store, run: StoredRun, history: Collection[Message[Any]]) -> None:
        super().__init__(run.id, store, history)
        self.lease = Lease(run.key, epoch=0)
        self.changes: list[tuple[str, Change]] = []  # each with its step
        self.unanswered: list[str] = []
        self.posts_read: set[str] = set()
        self.edited = {message.body.edited for message in history if message.kind == "status"} - {None}

    def answer(self, path: StepPath, intent: Intent) -> Message[Any] | None:
        last = self.find(intent.outcome, path)
        if isinstance(intent, TurnIntent) and not (last and self._stands(last, intent)):
            return None
        if recorded := super().answer(path, intent):
            if recorded.kind != "task" or recorded.id not in self.edited:
                self.changes += [(path, change) for change in intent.changes(self, recorded)]
            return recorded
        if last and last.kind == "model_reply":
            raise ModelError(last.body.error)
        if intent.needs:
            self.unanswered.append(f"at '{path}' it needs {intent.needs} that the journal does not hold")
            raise Halt("stopped", self.unanswered[-1])
        return None

    def _stands(self, reply: Message[Any], intent: TurnIntent) -> bool:
        """Whether a reply cannot be worked out again: a person wrote it, or a class that is not here validated it."""
        shape = intent.shape
        return reply.id in self.edited or bool(shape and shape.is_stand_in and is_validated(reply, shape))

    def find(self, kind: str, step: str) -> Message[Any] | None:
        if (found := super().find(kind, step)) and kind == "post":
            self.posts_read.add(step)
        return found

    def receive(self, kind: str, step: str, body: Any, origin: Origin, **envelope: Any) -> Message[Any]:
        if kind == "reply" and (stored := self.find(kind, step)):
            body = with_stored_defaults(body, plain(stored.body))
            self.changes.append((step, ("reply", plain(stored.body), plain(body))))
            return self.retype(stored, body)
        return super().receive(kind, step, body, origin, **envelope)

    def gives_way(self, outcome: Message[Any], intent: Intent) -> bool:
        return False

    async def still_stands(self, asked: Message[Pending], request: Pending, *, appeal: bool) -> bool:
        return is_same_call(asked.body, request)

    async def side_effect(self, work: Callable[[], Awaitable[object]]) -> None:
        pass

    async def commit(self, *, durable: bool = False, release: tuple[str, Usage] | None = None) -> None:
        pass

    async def commit_soon(self) -> None:
        pass
