"""Reads the runs before this one in its thread. The run's journal refers to them, and copies nothing."""

from __future__ import annotations

import asyncio
import threading
import time
from collections import OrderedDict
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from moot.agents.exchanges import Exchange, exchange_of, exchanges_among
from moot.agents.history import History
from moot.core.messages import Earlier, Message, Status
from moot.core.origins import Origin
from moot.core.paths import HISTORY
from moot.core.result import LIVE
from moot.guard.session import OtherCalls
from moot.journal.bus import Bus
from moot.journal.intents import HistoryIntent
from moot.journal.journal import Journal, Outcome, Step
from moot.store import Store, StoredRun
from moot.store.damage import Damaged

DEFAULT_WINDOW = 40  # exchanges. As with an agent's own `window`, twice as many are compacted to so many
SLACK = 20  # further runs that are read, for an agent that has sat out some turns
QUEUED_SECONDS = 30  # the longest wait for a run that has not begun, which may need this one's place to begin
FIRST_PAUSE, LONGEST_PAUSE = 0.01, 0.2  # seconds
KEPT_CHARACTERS = 32_000_000
LATEST_TASK = 1000  # characters


class ExchangeCache:
    """The exchanges of runs that are done, which never change. Those that were used longest ago make room."""

    def __init__(self) -> None:
        self._kept: OrderedDict[tuple[int, str, float], tuple[Exchange, int]] = OrderedDict()
        self._size = 0
        self._lock = threading.Lock()

    async def read(self, store: Store, run: StoredRun, length: int | None) -> Exchange | None:
        """A run as it is, or as it was when it had so many messages. None if it has just been removed."""
        key = run.key, run.id, run.created
        with self._lock:
            if length is None and key in self._kept:
                self._kept.move_to_end(key)
                return self._kept[key][0]
        messages = (await store.messages(run))[:length]
        if not any(message.kind == "task" for message in messages):
            return None
        exchange = exchange_of(run.id, store, messages)
        if exchange.status == "done":
            self._keep(key, exchange)
        return exchange

    def _keep(self, key: tuple[int, str, float], exchange: Exchange) -> None:
        size = 2000 * (1 + len(exchange.actions)) + sum(map(len, exchange.texts))
        with self._lock:
            if key not in self._kept:
                self._kept[key] = exchange, size
                self._size += size
            while self._size > KEPT_CHARACTERS:
                self._size -= self._kept.popitem(last=False)[1][1]


async def open_history(
    journal: Journal, scope: str, cache: ExchangeCache, declared: Collection[str] | None, window: int
) -> History:
    """The conversation so far, which is fixed when a run first comes to it. `declared` is the crew's `task_labels`."""
    task, history = journal.task, None

    async def read(step: Step) -> Outcome:
        nonlocal history
        before = journal.fork_of or journal.run
        runs = await _runs_before_when_stopped(journal, scope, before, 2 * window + SLACK) if task.body.thread else []
        opening = Earlier(before=before, runs=len(runs))
        overdue = await _overdue(journal, scope, runs) if len(runs) == 2 * window + SLACK else []
        given = Origin.history(declared, task.labels).labels if task.body.history else frozenset()
        history = await _read(journal, cache, runs, overdue, opening, given)
        known = [*history.overdue, *history.exchanges]
        unfinished = {each.id: each.length for each in known if each.status != "done"}
        latest = known[-1].asked[:LATEST_TASK] if known else ""
        body = opening.model_copy(update={"unfinished": unfinished, "task": latest})
        return Outcome(body, Origin.thread(history.labels))

    await journal.once(HISTORY, HistoryIntent(task.id, task.to), read)
    return history or await stored_history(journal, scope, cache)


async def stored_history(bus: Bus, scope: str, cache: ExchangeCache) -> History:
    """The conversation as a run first read it, less any runs that have since been removed."""
    if not (opening := bus.find("history", HISTORY)):
        return History()
    body: Earlier = opening.body
    runs = await _runs_before(bus, scope, body.before or "", body.runs) if body.runs else []
    others = body.unfinished.keys() - {run.id for run in runs}
    overdue = [run for id in body.unfinished if id in others for run in await bus.store.runs(id=id, scope=scope)]
    return await _read(bus, cache, runs, overdue, body, frozenset(opening.labels))


async def _read(
    bus: Bus,
    cache: ExchangeCache,
    runs: Sequence[StoredRun],
    overdue: Sequence[StoredRun],
    opening: Earlier,
    given: frozenset[str],
) -> History:
    async def exchanges(runs: Sequence[StoredRun]) -> list[Exchange]:
        found = []
        for run in runs:
            try:
                if exchange := await cache.read(bus.store, run, opening.unfinished.get(run.id)):
                    found.append(exchange)
            except Damaged:
                bus.warn(f"run {run.id} is damaged, so it is left out of this conversation")
        return found

    stored = await exchanges(runs)
    # A chat client sends it all again, though the thread has it. One that names what it follows does not.
    known = set() if bus.task.body.follows else {each.asked for each in stored}
    latest = [*(each for each in exchanges_among(bus.task.body.history, given) if each.asked not in known), *stored]
    return History(latest, await exchanges(overdue), bus.messages)


async def calls_in_thread(bus: Bus, scope: str, cache: ExchangeCache) -> OtherCalls:
    """What the thread's other runs wait for and have done by now. A run that is resumed may have later ones."""
    thread: dict[str, Any] = {"crew": bus.task.to, "scope": scope, "thread": bus.task.body.thread}
    latest = await bus.store.runs(**thread, limit=2 * DEFAULT_WINDOW + SLACK)
    found = OtherCalls([], [])
    for run in {each.key: each for each in (*latest, *await bus.store.runs(**thread, status="waiting"))}.values():
        with suppress(Damaged):
            if run.id != bus.run and (exchange := await cache.read(bus.store, run, None)):
                found.awaited.extend((request, exchange.labels) for request in exchange.pending.values())
                found.made.extend(action.call for action in exchange.actions if action.acts and action.succeeded)
    return found


async def _runs_before(bus: Bus, scope: str, id: str, limit: int) -> list[StoredRun]:
    """The latest runs of the thread that were started before the run with this id, oldest first."""
    task = bus.task
    if task.body.follows:
        return [run for each in task.body.follows[-limit:] for run in await bus.store.runs(id=each, scope=scope)]
    for run in await bus.store.runs(id=id, scope=scope):
        found = await bus.store.runs(crew=task.to, scope=scope, thread=task.body.thread, before=run.key, limit=limit)
        return found[::-1]
    return []


async def _overdue(bus: Bus, scope: str, runs: Sequence[StoredRun]) -> list[StoredRun]:
    if bus.task.body.follows:  # the thread's older runs may be of other branches
        return []
    crew, thread = bus.task.to, bus.task.body.thread
    return (await bus.store.runs(crew=crew, scope=scope, thread=thread, status="waiting", before=runs[0].key))[::-1]


async def _runs_before_when_stopped(bus: Bus, scope: str, id: str, limit: int) -> list[StoredRun]:
    """As `_runs_before`, once none of them is at work. This is what takes a thread's messages in order."""
    passed_over: set[int] = set()
    while True:
        runs = await _runs_before(bus, scope, id, limit)
        live = [run for run in runs if run.status in LIVE and run.key not in passed_over]
        if not live:
            return runs
        if not await _wait_until_stopped(bus, live[-1]):
            passed_over.add(live[-1].key)


async def _wait_until_stopped(bus: Bus, run: StoredRun) -> bool:
    """Wait for a run to stop. False if that may take too long: it waits for its approver, or has no worker."""
    store, pause, deadline = bus.store, FIRST_PAUSE, time.monotonic() + QUEUED_SECONDS
    last: Message[Any] | None = None
    while True:
        if added := await store.messages(run, last.seq if last else 0, brief=True):
            last = added[-1]
        if run.status == "running" and last and isinstance(last.body, Status) and last.body.status == "waiting":
            return False
        if run.status == "queued" and time.monotonic() > deadline:
            bus.warn(f"run {run.id} of this thread is still queued, so this one did not wait for it")
            return False
        await asyncio.sleep(pause)
        pause = min(1.5 * pause, LONGEST_PAUSE)
        found = await store.runs(id=run.id, scope=run.scope)
        if not found or found[0].status not in LIVE:
            return True
        run = found[0]
