"""Runs on Postgres. Each write to a run is one statement, so a process that freezes holds no lock on it."""

from __future__ import annotations

import asyncio
import hashlib
import secrets
import time
from collections.abc import Awaitable, Collection, Iterable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from moot.errors import StoreError
from moot.journal.postgres.database import Database, awaitable
from moot.journal.postgres.lookout import RELEASE, STATUS, Lookout, lock_of
from moot.journal.postgres.memories import PostgresMemories
from moot.journal.postgres.schema import Db, transaction
from moot.journal.store import ENDED, LOST, OUT_OF_ORDER, Lease, NewRun, StoredEval, StoredRun
from moot.messages import Decision, Message, Usage, dump_message, load_message, well_formed

LONGEST_WAIT = 10  # seconds; a watcher then asks for itself, and so hears of an outage
PRUNED_AT_ONCE = 1000
KEEP_CREW = """crew AS (
    INSERT INTO moot.crews SELECT %(hash)s, %(definition)s WHERE %(hash)s::text IS NOT NULL ON CONFLICT DO NOTHING
)"""
ROWS = "unnest(%(seqs)s::integer[], %(data)s::text[]) message (seq, data)"
CREATE = f"""WITH {KEEP_CREW}, run AS (
    INSERT INTO moot.runs
        (id, scope, crew, definition, title, folded, thread, eval, status, usage, created, queue, owner, claim)
    VALUES (%(id)s, %(scope)s, %(crew)s, %(hash)s, %(title)s, %(folded)s, %(thread)s, %(eval)s, %(status)s, %(usage)s,
        %(created)s, %(queue)s, %(owner)s, %(claim)s)
    ON CONFLICT DO NOTHING RETURNING key
), added AS (INSERT INTO moot.messages SELECT key, seq, data FROM run, {ROWS})
SELECT key FROM run
UNION ALL SELECT key FROM moot.runs WHERE id = %(id)s AND scope = %(scope)s AND claim = %(claim)s"""
CLAIM = f"""WITH {KEEP_CREW}
UPDATE moot.runs SET status = 'running', usage = NULL, cancelled = false, owner = %(me)s, claim = %(claim)s,
    epoch = epoch + 1, changed = now(), queue = %(queue)s, definition = coalesce(%(hash)s, definition)
WHERE key = %(key)s AND (claim = %(claim)s OR {STATUS} = ANY(%(statuses)s)) RETURNING epoch"""
# FOR SHARE makes a claim wait for this write, and this write see a claim.
APPEND = f"""WITH run AS (
    SELECT key, cancelled, owner IS NOT NULL AS owned, (SELECT max(seq) FROM moot.messages WHERE run = key) AS last
    FROM moot.runs WHERE key = %(key)s AND epoch = %(epoch)s FOR SHARE
), fit AS (SELECT key FROM run WHERE owned AND coalesce((%(seqs)s::integer[])[1], 0) <= last + 1),
added AS (INSERT INTO moot.messages SELECT key, seq, data FROM fit, {ROWS} ON CONFLICT DO NOTHING),
released AS (
    UPDATE moot.runs SET status = %(status)s, usage = %(usage)s, owner = NULL, changed = now()
    WHERE key = (SELECT key FROM fit) AND %(status)s::text IS NOT NULL
) SELECT cancelled, owned, last FROM run"""
CONDITIONS = {
    "start": "starts_with(id, %(start)s)",
    "search": "strpos(folded, %(search)s) > 0",
    "before": "key < %(before)s::numeric",
    "status": f"{STATUS} = %(status)s",
}
OLD = f"changed < to_timestamp(%(before)s) AND {STATUS} = ANY(%(ended)s)"
UNUSED_CREWS = "DELETE FROM moot.crews WHERE NOT EXISTS (SELECT FROM moot.runs WHERE runs.definition = hash)"


class PostgresStore:
    """If `queue` is set, those workers must see through each run that it creates or claims."""

    def __init__(self, url: str) -> None:
        self.database = Database(url)
        try:
            self._lookout = Lookout(self.database)
        except BaseException:
            self.database.close()
            raise
        self._writes: dict[tuple[int, int], Future[Any]] = {}  # each lease's latest
        self.memories = PostgresMemories(self.database)
        self.queue = ""

    def create(self, run: NewRun, messages: Sequence[Message[Any]]) -> Awaitable[Lease | None]:
        state = {"status": "queued", "owner": None} if run.queued else {"status": "running", "owner": self._lookout.me}
        values = run_row(run, time.time()) | _rows(messages) | state | {"usage": None, "queue": self.queue}

        def work(db: Db) -> Lease | None:
            if not (row := db.execute(CREATE, values).fetchone()):
                return None
            return Lease(row[0], epoch=1) if run.queued else self._hold(Lease(row[0], epoch=1))

        return self.database.run(work, undo=self.abandon)

    def claim(self, key: int, statuses: Collection[str], definition: str | None = None) -> Awaitable[Lease | None]:
        values = _crew(definition) | {"key": key, "statuses": list(statuses), "me": self._lookout.me}
        values |= {"claim": secrets.randbits(63), "queue": self.queue}

        def work(db: Db) -> Lease | None:
            row = db.execute(CLAIM, values).fetchone()
            return self._hold(Lease(key, row[0])) if row else None

        return self.database.run(work, undo=self.abandon)

    def append(
        self,
        lease: Lease,
        messages: Sequence[Message[Any]],
        *,
        durable: bool = False,
        release: tuple[str, Usage] | None = None,
    ) -> Awaitable[None]:
        values = _rows(messages) | {"key": lease.key, "epoch": lease.epoch}
        values |= {"status": release and release[0], "usage": release and release[1].model_dump_json()}
        attempts = 0

        def work(db: Db) -> None:
            nonlocal attempts
            attempts += 1
            cancelled, owned, last = db.execute(APPEND, values).fetchone() or (False, False, 0)
            if not owned and not (release and attempts > 1 and last >= (messages[-1].seq if messages else 1)):
                raise StoreError(LOST)
            if messages and messages[0].seq > last + 1:
                raise StoreError(OUT_OF_ORDER)
            if release:
                self._let_go(lease)
            elif cancelled:
                lease.cancel()

        name = lease.key, lease.epoch
        write = self._writes[name] = self.database.start(work, after=self._writes.get(name))
        write.add_done_callback(lambda _: self._writes.get(name) is write and self._writes.pop(name, None))
        return awaitable(write)

    def abandon(self, lease: Lease | None) -> None:
        if lease:
            self._let_go(lease)
            name = lease.key, lease.epoch
            with suppress(StoreError):  # it is closed, which frees all that it owned
                told = self.database.start(lambda db: db.execute(RELEASE, name), after=self._writes.get(name))
                told.add_done_callback(lambda _: self._lookout.abandoned.add(name) if told.exception() else None)

    async def request_cancel(self, key: int) -> None:
        await self.database.rows("UPDATE moot.runs SET cancelled = true WHERE key = %s AND status != 'done'", [key])
        if lease := self._lookout.leases.get(key):
            lease.cancel()

    async def decide(self, key: int, request: str, decision: Decision) -> bool:
        insert = """INSERT INTO moot.decisions SELECT key, %s, %s, %s FROM moot.runs WHERE key = %s
            ON CONFLICT (run, request) DO UPDATE SET data = excluded.data WHERE decisions.claim = excluded.claim
            RETURNING true"""
        return bool(await self.database.rows(insert, [request, decision.model_dump_json(), secrets.randbits(63), key]))

    async def decisions(self, key: int) -> dict[str, Decision]:
        rows = await self.database.rows("SELECT request, data FROM moot.decisions WHERE run = %s", [key])
        return {request: Decision.model_validate_json(data) for request, data in rows}

    def mark(self, places: Collection[str], labels: Collection[str]) -> Awaitable[object]:
        insert = (
            "INSERT INTO moot.marks SELECT * FROM unnest(%s::text[]) p, unnest(%s::text[]) l ON CONFLICT DO NOTHING"
        )
        return self.database.rows(insert, [sorted(places), sorted(labels)])

    async def marks(self, place: str) -> set[str]:
        return {row[0] for row in await self.database.rows("SELECT label FROM moot.marks WHERE place = %s", [place])}

    async def runs(self, *, limit: int | None = None, **wanted: str | int | None) -> list[StoredRun]:
        filters = {name: well_formed(str(value)) for name, value in wanted.items() if value is not None}
        conditions = [CONDITIONS.get(name, f"{name} = %({name})s") for name in filters]
        conditions += ["status != 'done'"] * (filters.get("status", "done") != "done")  # which has an index
        query = f"""SELECT key, id, scope, crew, title, {STATUS}, usage, created, eval FROM moot.runs
            WHERE {" AND ".join([*conditions, "true"])} ORDER BY key DESC LIMIT %(limit)s"""
        values = filters | {"search": filters.get("search", "").casefold(), "limit": limit, "me": self._lookout.me}
        return [
            StoredRun(key, id, scope, crew, title, status, usage and Usage.model_validate_json(usage), *rest)
            for key, id, scope, crew, title, status, usage, *rest in await self.database.rows(query, values)
        ]

    async def messages(self, run: StoredRun, after: int = 0, *, brief: bool = False) -> list[Message[Any]]:
        query = "SELECT data FROM moot.messages WHERE run = %s AND seq > %s ORDER BY seq"
        return [load_message(run.id, data) for (data,) in await self.database.rows(query, [run.key, after])]

    async def changed(self, run: StoredRun, after: int | None, pause: float) -> None:
        watcher: Future[None] = Future()
        self._lookout.watchers[watcher] = run.key, run.status, after
        try:
            await asyncio.wait([awaitable(watcher)], timeout=LONGEST_WAIT)
        finally:
            self._lookout.watchers.pop(watcher, None)

    async def definition(self, key: int) -> str:
        query = "SELECT crews.definition FROM moot.runs JOIN moot.crews ON hash = runs.definition WHERE key = %s"
        return "".join(row[0] for row in await self.database.rows(query, [key]))

    def keep_eval(self, eval: StoredEval, report: str | None = None) -> Awaitable[object]:
        upsert = """INSERT INTO moot.evals VALUES (%(id)s, %(scenario)s, %(plan)s, %(created)s, %(report)s)
            ON CONFLICT (id) DO UPDATE SET plan = excluded.plan, report = coalesce(excluded.report, evals.report)"""
        return self.database.rows(upsert, vars(eval) | {"report": report})

    async def evals(self) -> list[StoredEval]:
        query = "SELECT id, scenario, plan, created, report IS NOT NULL FROM moot.evals ORDER BY created DESC"
        return [StoredEval(*row) for row in await self.database.rows(query)]

    async def eval_report(self, id: str) -> str | None:
        rows = await self.database.rows("SELECT report FROM moot.evals WHERE id = %s", [id])
        return rows[0][0] if rows else None

    def erase(self, scope: str) -> Awaitable[tuple[int, int]]:
        def work(db: Db) -> tuple[int, int]:
            with transaction(db):
                db.execute("DELETE FROM moot.evals WHERE id IN (SELECT eval FROM moot.runs WHERE scope = %s)", [scope])
                runs = db.execute("DELETE FROM moot.runs WHERE scope = %s", [scope]).rowcount
                db.execute(UNUSED_CREWS)
                shelves = "FROM moot.shelves WHERE scope = %s AND kind != 'knowledge'"
                memories = db.execute(f"DELETE FROM moot.memories WHERE shelf IN (SELECT key {shelves})", [scope])
                db.execute(f"DELETE {shelves}", [scope])
                return runs, memories.rowcount

        return self.database.run(work)

    async def prune(self, before: float, *, really: bool) -> int:
        values = {"before": before, "ended": list(ENDED), "me": self._lookout.me, "after": 0}
        if not really:
            return int((await self.database.rows(f"SELECT count(*) FROM moot.runs WHERE {OLD}", values))[0][0])
        some = f"SELECT key FROM moot.runs WHERE key > %(after)s AND {OLD} ORDER BY key LIMIT {PRUNED_AT_ONCE}"
        delete, pruned = f"DELETE FROM moot.runs WHERE key = ANY(ARRAY({some} FOR UPDATE)) RETURNING key", 0
        while keys := await self.database.rows(delete, values):
            pruned, values["after"] = pruned + len(keys), max(keys)[0]
        empty = "NOT EXISTS (SELECT FROM moot.runs WHERE eval = evals.id AND eval != '')"
        await self.database.rows(f"DELETE FROM moot.evals WHERE created < %s AND {empty}", [before])
        await self.database.rows(UNUSED_CREWS)
        return pruned

    def close(self) -> None:
        self.database.close()
        self._lookout.close()

    def advertise(self, offers: Iterable[Sequence[str]], silence: float) -> None:
        """Say what this worker offers its queue, for as long as it is not dead or silent for so many seconds."""
        self._lookout.advertise([lock_of(self.queue, *offer) for offer in offers], silence)

    async def offered(self, offers: Sequence[Sequence[str]]) -> list[bool]:
        """Whether some live worker of the queue advertises each."""
        query = """SELECT classid::bigint << 32 | objid::bigint FROM pg_locks WHERE locktype = 'advisory' AND granted
            AND mode = 'ShareLock' AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"""
        held = {row[0] for row in await self.database.rows(query)}
        return [lock_of(self.queue, *offer) in held for offer in offers]

    async def orphans(self) -> list[int]:
        """The keys of the queue's runs whose owner is dead."""
        query = f"SELECT key FROM moot.runs WHERE status = 'running' AND queue = %(queue)s AND {STATUS} = 'queued'"
        return [row[0] for row in await self.database.rows(query, {"queue": self.queue, "me": self._lookout.me})]

    def queued(self, after: int, seconds: float, limit: int) -> Awaitable[list[tuple[int, str]]]:
        """The keys and ids of the queue's runs that have been queued for a while, oldest first."""
        query = """SELECT key, id FROM moot.runs WHERE status = 'queued' AND key > %s AND queue = %s AND NOT cancelled
            AND changed < now() - make_interval(secs => %s) ORDER BY key LIMIT %s"""
        return self.database.rows(query, [after, self.queue, seconds, limit])

    def _hold(self, lease: Lease) -> Lease:
        self._lookout.leases[lease.key] = lease
        return lease

    def _let_go(self, lease: Lease) -> None:
        if self._lookout.leases.get(lease.key) is lease:
            self._lookout.leases.pop(lease.key, None)


def run_row(run: NewRun, created: float) -> dict[str, Any]:
    folded = f"{run.id} {run.crew} {run.title}".casefold()
    return vars(run) | _crew(run.definition) | {"folded": folded, "created": created, "claim": secrets.randbits(63)}


def _crew(definition: str | None) -> dict[str, Any]:
    return {"definition": definition, "hash": definition and hashlib.sha256(definition.encode()).hexdigest()}


def _rows(messages: Sequence[Message[Any]]) -> dict[str, Any]:
    return {"seqs": [message.seq for message in messages], "data": [dump_message(message) for message in messages]}
