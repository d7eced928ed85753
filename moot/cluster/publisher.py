"""Passes on the deltas of a worker's run to the processes that subscribe to them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from moot.core.messages import Message
from moot.core.paths import StepPath
from moot.runtime.execution import Execution

if TYPE_CHECKING:
    from moot.store.postgres.deltas import Outbox
    from moot.store.postgres.relay import Relay, Subscriber


class Publisher:
    """Listens to one execution, and so has its models stream, for as long as its run has a subscriber."""

    def __init__(self, relay: Relay, execution: Execution) -> None:
        self._relay, self._execution, self._journal = relay, execution, execution.journal
        self._key = execution.journal.lease.key
        self._outboxes: dict[Subscriber, Outbox] = {}
        self._drop_drafts: Callable[[], None] | None = None
        relay.on_change[self._key] = partial(execution.loop.call_soon_threadsafe, self._update)
        execution.task.add_done_callback(lambda _: self._close())
        self._update()

    def _update(self) -> None:
        subscribers = set() if self._execution.task.done() else self._relay.subscribers(self._key)
        for subscriber in self._outboxes.keys() - subscribers:
            self._relay.outboxes.discard(self._outboxes.pop(subscriber))
        for subscriber in subscribers - self._outboxes.keys():
            outbox = self._outboxes[subscriber] = self._relay.open_outbox(subscriber, self._journal.lease.epoch)
            for message in self._written_so_far():
                outbox.add(message, self._journal.committed, earlier=True)
        if subscribers and not self._drop_drafts:
            self._drop_drafts = self._execution.keep_drafts()
            self._journal.delta_listeners.append(self._publish)
        elif self._drop_drafts and not subscribers:
            self._drop_drafts()
            self._drop_drafts = None
            self._journal.delta_listeners.remove(self._publish)

    def _written_so_far(self) -> list[Message[Any]]:
        """Without the text of a reply that is being committed, since the subscriber may have read that reply."""
        committing = self._journal.messages[self._journal.committed :]
        answered = {StepPath(message.step).turn for message in committing if message.kind == "model_reply"}
        return [message for message in self._execution.drafts() if message.step not in answered]

    def _publish(self, message: Message[Any]) -> None:
        for outbox in self._outboxes.values():
            outbox.add(message, self._journal.committed)

    def _close(self) -> None:
        del self._relay.on_change[self._key]
        self._update()
