"""Runs on Postgres. Each write to a run is one statement, so a process that freezes holds no lock on it."""

from __future__ import annotations

import asyncio
import hashlib
import secrets
import time
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from typing_extensions import override

from moot.core.errors import StoreError
from moot.core.messages import Decision, Message, Steer, Usage, dump_message
from moot.store.base import (
    ENDED,
    IS_STEER,
    OUT_OF_ORDER,
    STEER,
    NewRun,
    Store,
    StoredEval,
    StoredRun,
    StoredThread,
    checked_limit,
    checked_offset,
    run_filters,
)
from moot.store.damage import read_decisions, read_messages, read_steers, read_usage
from moot.store.lease import LOST, Lease
from moot.store.location import files_of
from moot.store.postgres.database import Database, awaitable
from moot.store.postgres.deltas import Inbox
from moot.store.postgres.memories import PostgresMemories
from moot.store.postgres.monitor import RELEASE, STATUS, TICK_SECONDS, Monitor, lock_of
from moot.store.postgres.relay import RENEW_SECONDS, Relay
from moot.store.postgres.schema import Db, transaction

LONGEST_WAIT = 10  # seconds; a watcher then asks for itself, and so hears of an outage
PRUNE_BATCH_SIZE = 1000
INSERT_CREW = """crew AS (
    INSERT INTO moot.crews SELECT %(hash)s, %(definition)s WHERE %(hash)s::text IS NOT NULL ON CONFLICT DO NOTHING
)"""
ROWS = "unnest(%(seqs)s::integer[], %(data)s::text[]) message (seq, data)"
# A thread's runs take turns from drawing a key until they commit, or a lower key could appear after a higher one.
# With no thread, `thread_lock` is null and nothing is locked.
CREATE = f"""WITH {INSERT_CREW},
thread_lock AS MATERIALIZED (SELECT pg_advisory_xact_lock(%(thread_lock)s::bigint)), run AS (
    INSERT INTO moot.runs
        (id, scope, crew, definition, title, folded, thread, eval, status, usage, created, queue, owner, claim)
    SELECT %(id)s, %(scope)s, %(crew)s, %(hash)s, %(title)s, %(folded)s, %(thread)s, %(eval)s, %(status)s, %(usage)s,
        %(created)s, %(queue)s, %(owner)s, %(claim)s FROM thread_lock
    ON CONFLICT DO NOTHING RETURNING key
), added AS (INSERT INTO moot.messages SELECT key, seq, data FROM run, {ROWS})
SELECT key FROM run
UNION ALL SELECT key FROM moot.runs WHERE id = %(id)s AND scope = %(scope)s AND claim = %(claim)s"""
CLAIM = f"""WITH {INSERT_CREW}
UPDATE moot.runs SET status = 'running', usage = NULL, cancelled = false, owner = %(me)s, claim = %(claim)s,
    epoch = epoch + 1, changed = now(), queue = %(queue)s, definition = coalesce(%(hash)s, definition)
WHERE key = %(key)s AND (claim = %(claim)s OR {STATUS} = ANY(%(statuses)s)) RETURNING epoch"""
# FOR SHARE makes a claim wait for this write, and this write see a claim.
APPEND = f"""WITH run AS (
    SELECT key, cancelled, owner IS NOT NULL AS owned,
        (SELECT coalesce(max(seq), 0) FROM moot.messages WHERE run = key) AS last
    FROM moot.runs WHERE key = %(key)s AND epoch = %(epoch)s FOR SHARE
), writable AS (SELECT key FROM run WHERE owned AND coalesce((%(seqs)s::integer[])[1], 0) <= last + 1),
added AS (INSERT INTO moot.messages SELECT key, seq, data FROM writable, {ROWS} ON CONFLICT DO NOTHING),
released AS (
    UPDATE moot.runs SET status = %(status)s, usage = %(usage)s, owner = NULL, changed = now()
    WHERE key = (SELECT key FROM writable) AND %(status)s::text IS NOT NULL
) SELECT cancelled, owned, last, (SELECT count(*) FROM moot.decisions AS d WHERE d.run = key AND {IS_STEER}) FROM run"""
CONDITIONS = {
    "start": "starts_with(id, %(start)s)",
    "search": "strpos(folded, %(search)s) > 0",
    "before": "key < %(before)s",
    "status": f"{STATUS} = %(status)s",
    "decided": f"EXISTS (SELECT FROM moot.decisions WHERE run = key AND NOT {IS_STEER})",
}
PROBE = """WITH runs AS (DELETE FROM moot.runs WHERE false), messages AS (DELETE FROM moot.messages WHERE false)
UPDATE moot.format SET version = version"""
OLD = f"changed < to_timestamp(%(before)s) AND {STATUS} = ANY(%(ended)s)"
OF_THREAD = "FROM moot.runs WHERE scope = %(scope)s AND crew = %(crew)s AND thread = %(name)s"
UNUSED_CREWS = "DELETE FROM moot.crews WHERE NOT EXISTS (SELECT FROM moot.runs WHERE runs.definition = hash)"


class PostgresStore(Store):
    """A store that machines share. If `queue` is set, its workers must finish each run created or claimed here."""

    def __init__(self, url: str) -> None:
        self.database = Database(url)
        try:
            self._monitor = Monitor(self.database)
        except BaseException:
            self.database.close()
            raise
        self._writes: dict[tuple[int, int], Future[Any]] = {}  # each lease's latest
        self.memories = PostgresMemories(self.database)
        self.files = files_of(url)
        self.paths = (self.files,)
        self.queue = ""

    @property
    @override
    def trouble(self) -> str | None:
        return self.database.trouble.reason

    @property
    @override
    def gone(self) -> bool:
        return False

    @override
    def probe(self) -> Awaitable[object]:
        return self.database.rows(PROBE)

    @override
    def create(self, run: NewRun, messages: Sequence[Message[Any]]) -> Awaitable[Lease | None]:
        state = (
            {"status": "queued", "owner": None} if run.queued else {"status": "running", "owner": self._monitor.owner}
        )
        values = run_row(run, time.time()) | _rows(messages) | state | {"usage": None, "queue": self.queue}

        def work(db: Db) -> Lease | None:
            if not (row := db.execute(CREATE, values).fetchone()):
                return None
            return Lease(row[0], epoch=1) if run.queued else self._track(Lease(row[0], epoch=1))

        return self._acquire(work, values)

    @override
    def claim(self, key: int, statuses: Collection[str], definition: str | None = None) -> Awaitable[Lease | None]:
        values = _crew(definition) | {"key": key, "statuses": list(statuses), "me": self._monitor.owner}
        values |= {"claim": secrets.randbits(63), "queue": self.queue}

        def work(db: Db) -> Lease | None:
            row = db.execute(CLAIM, values).fetchone()
            return self._track(Lease(key, row[0])) if row else None

        return self._acquire(work, values)

    @override
    def append(
        self,
        lease: Lease,
        messages: Sequence[Message[Any]],
        *,
        durable: bool = False,
        release: tuple[str, Usage] | None = None,
    ) -> Awaitable[None]:
        if lease.inherited:
            raise StoreError(LOST)
        values = _rows(messages) | {"key": lease.key, "epoch": lease.epoch}
        values |= {
            "status": release[0] if release else None,
            "usage": release[1].model_dump_json() if release else None,
        }
        attempts = 0

        def work(db: Db) -> None:
            nonlocal attempts
            attempts += 1
            if self.relay.subscribers(lease.key):
                self.relay.flush(db)  # so that a reply's deltas arrive before it can be read
            cancelled, owned, last, lease.steers = db.execute(APPEND, values).fetchone() or (False, False, 0, 0)
            # An earlier try may have released the run, and its answer been lost.
            released_already = release and attempts > 1 and last >= (messages[-1].seq if messages else 1)
            if not owned and not released_already:
                raise StoreError(LOST)
            if messages and messages[0].seq > last + 1:
                raise StoreError(OUT_OF_ORDER)
            if release:
                self._release(lease)
            elif cancelled:
                lease.cancel()

        name = lease.key, lease.epoch
        write = self._writes[name] = self.database.start(work, after=self._writes.get(name))

        def forget(_: object) -> None:
            if self._writes.get(name) is write:
                self._writes.pop(name, None)

        write.add_done_callback(forget)
        return awaitable(write)

    @override
    def abandon(self, lease: Lease | None) -> None:
        if lease and not lease.inherited:
            self._release(lease)
            name = lease.key, lease.epoch
            with suppress(StoreError):  # it is closed, which frees all that it owned
                told = self.database.start(lambda db: db.execute(RELEASE, name), after=self._writes.get(name))
                told.add_done_callback(lambda _: self._monitor.abandoned.add(name) if told.exception() else None)

    @override
    async def request_cancel(self, key: int) -> None:
        await self.database.rows("UPDATE moot.runs SET cancelled = true WHERE key = %s AND status != 'done'", [key])
        if lease := self._monitor.leases.get(key):
            lease.cancel()

    @override
    async def decide(self, key: int, request: str, decision: Decision) -> bool:
        insert = """INSERT INTO moot.decisions SELECT key, %s, %s, %s FROM moot.runs WHERE key = %s
            ON CONFLICT (run, request) DO UPDATE SET data = excluded.data WHERE decisions.claim = excluded.claim
            RETURNING true"""
        return bool(await self.database.rows(insert, [request, decision.model_dump_json(), secrets.randbits(63), key]))

    @override
    async def decisions(self, key: int) -> dict[str, Decision]:
        query = f"SELECT request, data FROM moot.decisions WHERE run = %s AND NOT {IS_STEER}"
        return read_decisions(await self.database.rows(query, [key]))

    @override
    def steer(self, key: int, id: str, steer: Steer) -> Awaitable[object]:
        insert = "INSERT INTO moot.decisions SELECT key, %s, %s, NULL FROM moot.runs WHERE key = %s"
        return self.database.rows(f"{insert} ON CONFLICT DO NOTHING", [STEER + id, steer.model_dump_json(), key])

    @override
    async def steers(self, key: int) -> dict[str, Steer]:
        query = f"SELECT request, data FROM moot.decisions WHERE run = %s AND {IS_STEER}"
        return read_steers(await self.database.rows(query, [key]))

    @override
    def mark(self, places: Collection[str], labels: Collection[str]) -> Awaitable[object]:
        insert = (
            "INSERT INTO moot.marks SELECT * FROM unnest(%s::text[]) p, unnest(%s::text[]) l ON CONFLICT DO NOTHING"
        )
        return self.database.rows(insert, [sorted(places), sorted(labels)])

    @override
    async def marks(self, *places: str) -> set[str]:
        query = "SELECT label FROM moot.marks WHERE place = ANY(%s::text[])"
        return {row[0] for row in await self.database.rows(query, [list(places)])}

    @override
    async def runs(self, *, limit: int | None = None, **wanted: str | int | None) -> list[StoredRun]:
        filters, limit = run_filters(wanted), checked_limit(limit)
        conditions = [CONDITIONS.get(name, f"{name} = %({name})s") for name in filters]
        if filters.get("status", "done") != "done":
            conditions.append("status != 'done'")  # which has an index
        # Given plain `key`, the planner looks for a long thread's runs by walking back through everyone's.
        order = "key + 0" if "thread" in filters else "key"
        query = f"""SELECT key, id, scope, crew, title, {STATUS}, usage, created, eval FROM moot.runs
            WHERE {" AND ".join(conditions) or "true"} ORDER BY {order} DESC LIMIT %(limit)s"""
        values = filters | {"search": filters.get("search", "").casefold(), "limit": limit, "me": self._monitor.owner}
        return [
            StoredRun(key, id, scope, crew, title, status, read_usage(usage), *rest)
            for key, id, scope, crew, title, status, usage, *rest in await self.database.rows(query, values)
        ]

    @override
    async def threads(
        self, *, status: str | None = None, before: int | None = None, limit: int | None = None, **wanted: str | None
    ) -> list[StoredThread]:
        of_all, of_latest = run_filters(wanted), run_filters({"status": status, "before": before})
        conditions = ["thread IS NOT NULL", *(f"{name} = %({name})s" for name in of_all)]
        query = f"""SELECT key, thread, scope, crew, size, (SELECT title FROM moot.runs WHERE key = earliest),
                {STATUS}, created
            FROM (
                SELECT count(*) AS size, min(key) AS earliest, max(key) AS latest FROM moot.runs
                WHERE {" AND ".join(conditions)} GROUP BY scope, crew, thread
            ) threads JOIN moot.runs ON key = latest
            WHERE {" AND ".join(CONDITIONS[name] for name in of_latest) or "true"}
            ORDER BY latest DESC LIMIT %(limit)s"""
        values = of_all | of_latest | {"limit": checked_limit(limit), "me": self._monitor.owner}
        return [StoredThread(*row) for row in await self.database.rows(query, values)]

    @override
    async def messages(self, run: StoredRun, after: int = 0, *, brief: bool = False) -> list[Message[Any]]:
        query = "SELECT data FROM moot.messages WHERE run = %s AND seq > %s ORDER BY seq"
        rows = await self.database.rows(query, [run.key, after := checked_offset("after", after)])
        return read_messages(run.id, after, (data for (data,) in rows))

    @override
    async def changed(self, run: StoredRun, after: int | None, pause: float) -> None:
        checked_offset("after", after or 0)  # here, since the monitor's thread serves every watcher
        self._monitor.start()
        watcher: Future[None] = Future()
        self._monitor.watchers[watcher] = run.key, run.status, after
        try:
            await asyncio.wait([awaitable(watcher)], timeout=LONGEST_WAIT)
        finally:
            self._monitor.watchers.pop(watcher, None)

    @override
    def subscribe(self, run: StoredRun) -> Inbox:
        self._monitor.start()
        self.relay.inboxes.add(inbox := Inbox(run, self.catch_up))
        return inbox

    @override
    async def definition(self, key: int) -> str:
        query = "SELECT crews.definition FROM moot.runs JOIN moot.crews ON hash = runs.definition WHERE key = %s"
        return "".join(row[0] for row in await self.database.rows(query, [key]))

    @override
    def keep_eval(self, eval: StoredEval, report: str | None = None) -> Awaitable[object]:
        upsert = """INSERT INTO moot.evals VALUES (%(id)s, %(scenario)s, %(plan)s, %(created)s, %(report)s)
            ON CONFLICT (id) DO UPDATE SET plan = excluded.plan, report = coalesce(excluded.report, evals.report)"""
        return self.database.rows(upsert, vars(eval) | {"report": report})

    @override
    async def evals(self) -> list[StoredEval]:
        query = "SELECT id, scenario, plan, created, report IS NOT NULL FROM moot.evals ORDER BY created DESC"
        return [StoredEval(*row) for row in await self.database.rows(query)]

    @override
    async def eval_report(self, id: str) -> str | None:
        rows = await self.database.rows("SELECT report FROM moot.evals WHERE id = %s", [id])
        return rows[0][0] if rows else None

    @override
    def erase(self, scope: str) -> Awaitable[tuple[int, int]]:
        def work(db: Db) -> tuple[int, int]:
            with transaction(db):
                db.execute("DELETE FROM moot.evals WHERE id IN (SELECT eval FROM moot.runs WHERE scope = %s)", [scope])
                runs = db.execute("DELETE FROM moot.runs WHERE scope = %s", [scope]).rowcount
                db.execute(UNUSED_CREWS)
                namespaces = "FROM moot.shelves WHERE scope = %s AND kind != 'knowledge'"
                memories = db.execute(f"DELETE FROM moot.memories WHERE shelf IN (SELECT key {namespaces})", [scope])
                db.execute(f"DELETE {namespaces}", [scope])
                return runs, memories.rowcount

        return self.database.run(work)

    @override
    def delete_thread(self, thread: StoredThread) -> Awaitable[tuple[int, int]]:
        forget = """DELETE FROM moot.memories WHERE kind = 'episode' AND source = ANY(%s::text[])
            AND shelf IN (SELECT key FROM moot.shelves WHERE scope = %s AND crew = %s)"""

        def work(db: Db) -> tuple[int, int]:
            with transaction(db):
                # The runs go first, after which none of them can add an episode.
                ids = [id for (id,) in db.execute(f"DELETE {OF_THREAD} RETURNING id", vars(thread))]
                db.execute(UNUSED_CREWS)
                return len(ids), db.execute(forget, [ids, thread.scope, thread.crew]).rowcount

        return self.database.run(work)

    @override
    async def prune(self, before: float, *, really: bool) -> int:
        values = {"before": before, "ended": list(ENDED), "me": self._monitor.owner, "after": 0}
        if not really:
            return int((await self.database.rows(f"SELECT count(*) FROM moot.runs WHERE {OLD}", values))[0][0])
        some = f"SELECT key FROM moot.runs WHERE key > %(after)s AND {OLD} ORDER BY key LIMIT {PRUNE_BATCH_SIZE}"
        delete, pruned = f"DELETE FROM moot.runs WHERE key = ANY(ARRAY({some} FOR UPDATE)) RETURNING key", 0
        while keys := await self.database.rows(delete, values):
            pruned, values["after"] = pruned + len(keys), max(keys)[0]
        empty = "NOT EXISTS (SELECT FROM moot.runs WHERE eval = evals.id AND eval != '')"
        await self.database.rows(f"DELETE FROM moot.evals WHERE created < %s AND {empty}", [before])
        await self.database.rows(UNUSED_CREWS)
        return pruned

    @override
    def close(self) -> None:
        self.database.close()
        self._monitor.close()

    @property
    def relay(self) -> Relay:
        """What carries deltas between this process and others."""
        return self._monitor.relay

    def catch_up(self) -> Awaitable[None]:
        """Wait until the relay has announced this process's subscriptions, and received all that was sent to it."""
        return self.database.run(lambda _: self._monitor.catch_up())

    async def hear_subscribers(self) -> None:
        """Have this worker learn of subscriptions from now on, and wait until it knows of those that there are."""
        self.relay.is_worker = True
        await self.catch_up()
        await asyncio.sleep(RENEW_SECONDS + 2 * TICK_SECONDS)

    def advertise(self, offers: Iterable[Sequence[str]], idle_timeout: float) -> None:
        """Say what this worker offers its queue, for as long as it is not dead or silent for so many seconds."""
        self._monitor.advertise([lock_of(self.queue, *offer) for offer in offers], idle_timeout)

    async def offered(self, offers: Sequence[Sequence[str]]) -> list[bool]:
        """Whether some live worker of the queue advertises each."""
        query = """SELECT classid::bigint << 32 | objid::bigint FROM pg_locks WHERE locktype = 'advisory' AND granted
            AND mode = 'ShareLock' AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"""
        held = {row[0] for row in await self.database.rows(query)}
        return [lock_of(self.queue, *offer) in held for offer in offers]

    async def orphans(self) -> list[int]:
        """The keys of the queue's runs whose owner is dead."""
        query = f"SELECT key FROM moot.runs WHERE status = 'running' AND queue = %(queue)s AND {STATUS} = 'queued'"
        return [row[0] for row in await self.database.rows(query, {"queue": self.queue, "me": self._monitor.owner})]

    def queued(self, after: int, seconds: float, limit: int) -> Awaitable[list[tuple[int, str]]]:
        """The keys and ids of the queue's runs that have been queued for a while, oldest first."""
        query = """SELECT key, id FROM moot.runs WHERE status = 'queued' AND key > %s AND queue = %s AND NOT cancelled
            AND changed < now() - make_interval(secs => %s) ORDER BY key LIMIT %s"""
        return self.database.rows(query, [after, self.queue, seconds, limit])

    def _acquire(self, work: Callable[[Db], Lease | None], values: dict[str, Any]) -> Awaitable[Lease | None]:
        """Do work that makes this process a run's owner. If an outage hides how that went, the run is given up."""
        self._monitor.start()
        started, claim = self.database.start(work), values["claim"]
        started.add_done_callback(
            lambda _: self._monitor.unconfirmed_claims.add(claim) if started.exception() else None
        )
        return awaitable(started, undo=self.abandon)

    def _track(self, lease: Lease) -> Lease:
        self._monitor.leases[lease.key] = lease
        return lease

    def _release(self, lease: Lease) -> None:
        if self._monitor.leases.get(lease.key) is lease:
            self._monitor.leases.pop(lease.key, None)


def run_row(run: NewRun, created: float) -> dict[str, Any]:
    """The values for CREATE that describe a run."""
    folded = f"{run.id} {run.crew} {run.title}".casefold()
    thread_lock = None if run.thread is None else lock_of("thread", run.scope, run.crew, run.thread)
    more = {"folded": folded, "created": created, "claim": secrets.randbits(63), "thread_lock": thread_lock}
    return vars(run) | _crew(run.definition) | more


def _crew(definition: str | None) -> dict[str, Any]:
    return {"definition": definition, "hash": definition and hashlib.sha256(definition.encode()).hexdigest()}


def _rows(messages: Sequence[Message[Any]]) -> dict[str, Any]:
    return {"seqs": [message.seq for message in messages], "data": [dump_message(message) for message in messages]}
