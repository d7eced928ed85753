"""Carries deltas from the worker that has a run to the processes that follow it, with LISTEN and NOTIFY.

A process announces its subscriptions on a channel that all workers listen to, and again each second for as long as it
has them. A worker sends a run's deltas to its subscribers' own channels, and sends nothing for a run that has none.
"""

from __future__ import annotations

import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import psycopg

from moot.store.postgres.deltas import Inbox, Outbox
from moot.store.postgres.notify import Assembler, send
from moot.store.postgres.schema import Db

RENEW_SECONDS, EXPIRY_SECONDS = 1, 5


class Subscriber(NamedTuple):
    """A subscription as a worker knows it."""

    run: int
    channel: str
    id: str


class Relay:
    """One process's part in that. It listens on the monitor's connection."""

    def __init__(self, store: str) -> None:
        # Any role may listen to any channel, so these have names that only those who can read the store can know.
        self._workers, self._own = f"moot_{store}", f"moot_{secrets.token_hex(16)}"
        self._db: Db | None = None
        self._listening: set[str] = set()
        self._assembler = Assembler()
        self._renewal = 0.0
        # As a caller
        self.inboxes: set[Inbox] = set()
        self._announced: set[str] = set()  # their ids, in this second
        # As a worker
        self.is_worker = False
        self.outboxes: set[Outbox] = set()
        self.on_change: dict[int, Callable[[], object]] = {}  # by run: told, on any thread, that its subscribers differ
        self._subscribers: dict[int, dict[Subscriber, float]] = {}  # by run: when each expires
        self._sending = threading.Lock()

    def subscribers(self, run: int) -> set[Subscriber]:
        """Those that this worker has heard of."""
        return set(self._subscribers.get(run, ()))

    def open_outbox(self, subscriber: Subscriber, epoch: int) -> Outbox:
        """What is added to it is sent, until it is taken out of `outboxes`. `epoch` is that of the sender's lease."""
        self.outboxes.add(outbox := Outbox(subscriber.channel, subscriber.id, epoch))
        return outbox

    def exchange(self, db: Db) -> None:
        """Send what is due on the monitor's connection. Any query there receives what has come."""
        self._listen(db)
        if time.monotonic() >= self._renewal:
            self._renewal = time.monotonic() + RENEW_SECONDS
            self._announced.clear()
            self._expire()
        self._announce(db)
        self.flush(db)

    def flush(self, db: Db) -> None:
        """Send every run's new deltas in one transaction, on any connection. No run fails for want of that."""
        with self._sending, suppress(psycopg.Error):  # the lock keeps the batches in order
            batches: dict[str, dict[str, Any]] = {}
            for outbox in self.outboxes.copy():
                if batch := outbox.batch():
                    batches.setdefault(outbox.channel, {})[outbox.subscription] = batch
            if batches:
                send(db, batches)

    def _listen(self, db: Db) -> None:
        if db is not self._db:
            self._db, self._listening = db, set()
            db.add_notify_handler(self._receive)
        for channel, is_wanted in ((self._workers, self.is_worker), (self._own, self.inboxes)):
            if is_wanted and channel not in self._listening:
                db.execute(f'LISTEN "{channel}"')
                self._listening.add(channel)

    def _announce(self, db: Db) -> None:
        self.inboxes -= {inbox for inbox in self.inboxes.copy() if inbox.is_closed}
        new = {inbox.id: inbox for inbox in self.inboxes.copy() if inbox.id not in self._announced}
        if new and self._own in self._listening:
            self._announced.update(new)
            runs = {id: inbox.run.key for id, inbox in new.items()}
            with suppress(psycopg.Error):  # they are announced again in a second
                send(db, {self._workers: {"channel": self._own, "runs": runs}})

    def _receive(self, notice: psycopg.Notify) -> None:
        with suppress(ValueError, LookupError, TypeError, AttributeError):  # it is in another version's format
            if (value := self._assembler.add(notice.payload)) is None:
                return
            if notice.channel == self._workers:
                for id, run in value["runs"].items():
                    self._renew(Subscriber(run, value["channel"], id))
                return
            for inbox in self.inboxes.copy():
                if inbox.id in value and not inbox.is_closed:
                    inbox.receive(value[inbox.id])

    def _renew(self, subscriber: Subscriber) -> None:
        known = self._subscribers.setdefault(subscriber.run, {})
        is_new = subscriber not in known
        known[subscriber] = time.monotonic() + EXPIRY_SECONDS
        if is_new:
            self._tell(subscriber.run)

    def _expire(self) -> None:
        now = time.monotonic()
        for run, known in list(self._subscribers.items()):
            live = {subscriber: expiry for subscriber, expiry in known.items() if expiry > now}
            if len(live) == len(known):
                continue
            if live:
                self._subscribers[run] = live
            else:
                del self._subscribers[run]
            self._tell(run)

    def _tell(self, run: int) -> None:
        if tell := self.on_change.get(run):
            with suppress(RuntimeError):  # its event loop has closed
                tell()
