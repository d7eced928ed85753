"""The store on SQLite."""

from __future__ import annotations

import asyncio
import hashlib
import sqlite3
import time
from collections.abc import Awaitable, Collection, Sequence
from itertools import islice
from typing import Any

from moot.errors import StoreError
from moot.journal.owners import Owners
from moot.journal.schema import connect, of_run
from moot.journal.sqlite_memories import SqliteMemories, erase_memories
from moot.journal.store import ENDED, LOST, OUT_OF_ORDER, Lease, NewRun, StoredEval, StoredRun
from moot.journal.writer import Mode, Writer, explain
from moot.messages import Decision, Message, Usage, dump_message, load_message, well_formed

Row = tuple[int, str]

SMALL_CHARACTERS = 100_000
BRIEF = """CASE json_extract(data, '$.kind')
    WHEN 'task' THEN json_remove(data, '$.body.sees')
    WHEN 'model_call' THEN json_replace(data, '$.body.prompt', json('[]'))
    ELSE data END"""
LAST = f"FROM messages WHERE {of_run('key')} ORDER BY place DESC LIMIT 1"
STATE = f"SELECT cancelled, (SELECT place - (key << 32) {LAST}) FROM runs WHERE key = ? AND epoch = ? AND owner NOTNULL"
CONDITIONS = {
    "start": "substr(id, 1, length(:start)) = :start",
    "search": "instr(casefold(id || ' ' || crew || ' ' || title), casefold(:search))",
    "before": "key < CAST(:before AS INTEGER)",
}


class SqliteStore:
    def __init__(self, location: str) -> None:
        try:
            db = connect(location)
            db.create_function("casefold", 1, str.casefold, deterministic=True)  # SQLite's own knows only ASCII
            self._owners = Owners(location)
        except (OSError, sqlite3.Error) as error:
            raise explain(error, location) from None
        self._leases: dict[int, Lease] = {}
        self._writer = Writer(db, location, tick=self._notice_cancels)
        self.memories = SqliteMemories(self._writer)

    def create(self, run: NewRun, messages: Sequence[Message[Any]]) -> Awaitable[Lease | None]:
        rows = _rows(messages)
        status, owner = ("queued", None) if run.queued else ("running", self._owners.me)

        def work(db: sqlite3.Connection) -> Lease | None:
            if db.execute("SELECT 1 FROM runs WHERE id = ? AND scope = ?", (run.id, run.scope)).fetchone():
                return None
            key = db.execute(
                "INSERT INTO runs (id, scope, crew, definition, title, thread, eval, status, created, owner)"
                " VALUES (:id, :scope, :crew, :hash, :title, :thread, :eval, :status, :now, :owner)",
                vars(run) | {"hash": _keep(db, run.definition), "now": time.time(), "status": status, "owner": owner},
            ).lastrowid
            assert key
            _insert(db, key, rows)
            return Lease(key, epoch=1) if run.queued else self._leases.setdefault(key, Lease(key, epoch=1))

        return self._writer.submit(work, _by_size(rows), undo=self.abandon)

    def claim(self, key: int, statuses: Collection[str], definition: str | None = None) -> Awaitable[Lease | None]:
        def work(db: sqlite3.Connection) -> Lease | None:
            row = db.execute("SELECT epoch, status, owner, cancelled FROM runs WHERE key = ?", (key,)).fetchone()
            if not row or self._true_status(key, *row[1:]) not in statuses:
                return None
            db.execute(
                "UPDATE runs SET status = 'running', usage = NULL, cancelled = 0, owner = ?, epoch = epoch + 1,"
                " definition = coalesce(?, definition) WHERE key = ?",
                (self._owners.me, definition and _keep(db, definition), key),
            )
            lease = self._leases[key] = Lease(key, row[0] + 1)
            return lease

        return self._writer.submit(work, "write", undo=self.abandon)

    def append(
        self,
        lease: Lease,
        messages: Sequence[Message[Any]],
        *,
        durable: bool = False,
        release: tuple[str, Usage] | None = None,
    ) -> Awaitable[None]:
        rows = _rows(messages)

        def work(db: sqlite3.Connection) -> None:
            state = db.execute(STATE, (lease.key, lease.epoch)).fetchone()
            if state is None:
                raise StoreError(LOST)
            if rows and rows[0][0] != state[1] + 1:
                raise StoreError(OUT_OF_ORDER)
            _insert(db, lease.key, rows)
            if release:
                db.execute(
                    "UPDATE runs SET status = ?, usage = ?, owner = NULL WHERE key = ?",
                    (release[0], release[1].model_dump_json(), lease.key),
                )
                self._leases.pop(lease.key, None)
            elif state[0]:
                lease.cancel()

        return self._writer.submit(work, "durable" if durable else _by_size(rows))

    def abandon(self, lease: Lease | None) -> None:
        if lease:
            if self._leases.get(lease.key) is lease:
                self._leases.pop(lease.key, None)
            release = "UPDATE runs SET owner = NULL WHERE key = ? AND epoch = ?"
            self._writer.send(lambda db: db.execute(release, (lease.key, lease.epoch)))

    def request_cancel(self, key: int) -> Awaitable[None]:
        def work(db: sqlite3.Connection) -> None:
            db.execute("UPDATE runs SET cancelled = 1 WHERE key = ? AND status != 'done'", (key,))
            self._notice_cancels(db)

        return self._writer.submit(work, "write")

    def decide(self, key: int, request: str, decision: Decision) -> Awaitable[bool]:
        insert = "INSERT OR IGNORE INTO decisions SELECT key, ?, ? FROM runs WHERE key = ?"
        row = request, decision.model_dump_json(), key
        return self._writer.submit(lambda db: db.execute(insert, row).rowcount == 1, "durable")

    async def decisions(self, key: int) -> dict[str, Decision]:
        query = "SELECT request, data FROM decisions WHERE run = ?"
        rows = await self._writer.submit(lambda db: db.execute(query, (key,)).fetchall(), "read")
        return {request: Decision.model_validate_json(data) for request, data in rows}

    def mark(self, places: Collection[str], labels: Collection[str]) -> Awaitable[object]:
        rows = [(place, label) for place in places for label in labels]
        return self._writer.submit(
            lambda db: db.executemany("INSERT OR IGNORE INTO marks VALUES (?, ?)", rows), "write"
        )

    def marks(self, place: str) -> Awaitable[set[str]]:
        query = "SELECT label FROM marks WHERE place = ?"
        return self._writer.submit(lambda db: {label for (label,) in db.execute(query, (place,))}, "read")

    def runs(
        self,
        *,
        id: str | None = None,
        start: str | None = None,
        scope: str | None = None,
        crew: str | None = None,
        thread: str | None = None,
        eval: str | None = None,
        status: str | None = None,
        search: str | None = None,
        before: int | None = None,
        limit: int | None = None,
    ) -> Awaitable[list[StoredRun]]:
        given = {"id": id, "start": start, "scope": scope, "crew": crew, "thread": thread, "eval": eval}
        wanted = given | {"search": search, "before": before}
        filters = {name: well_formed(str(value)) for name, value in wanted.items() if value is not None}
        query = (
            "SELECT key, id, scope, crew, title, usage, created, eval, status, owner, cancelled FROM runs WHERE "
            + " AND ".join([*(CONDITIONS.get(name, f"{name} = :{name}") for name in filters), "true"])
            + {None: "", "done": " AND status = 'done'"}.get(status, " AND status != 'done'")  # the rest takes Python
            + " ORDER BY key DESC"
        )

        def entry(
            key: int, id: str, scope: str, crew: str, title: str, usage: str, at: float, eval: str, *state: Any
        ) -> StoredRun:
            spent = Usage.model_validate_json(usage) if usage else None
            return StoredRun(key, id, scope, crew, title, self._true_status(key, *state), spent, at, eval)

        def work(db: sqlite3.Connection) -> list[StoredRun]:
            found = (entry(*row) for row in db.execute(query, filters))
            return list(islice((run for run in found if status in (None, run.status)), limit))

        return self._writer.submit(work, "read")

    async def messages(self, run: StoredRun, after: int = 0, *, brief: bool = False) -> list[Message[Any]]:
        query = f"SELECT {BRIEF if brief else 'data'} FROM messages WHERE place > ? AND place < ? ORDER BY place"
        places = (run.key << 32) + min(max(after, 0), 1 << 32), run.key + 1 << 32
        rows = await self._writer.submit(lambda db: db.execute(query, places).fetchall(), "read")
        return [load_message(run.id, data) for (data,) in rows]

    def changed(self, run: StoredRun, after: int | None, pause: float) -> Awaitable[None]:
        return asyncio.sleep(pause)

    def definition(self, key: int) -> Awaitable[str]:
        query = "SELECT crews.definition FROM runs JOIN crews ON hash = runs.definition WHERE key = ?"
        return self._writer.submit(lambda db: str(db.execute(query, (key,)).fetchone()[0]), "read")

    def keep_eval(self, eval: StoredEval, report: str | None = None) -> Awaitable[object]:
        upsert = (
            "INSERT INTO evals VALUES (:id, :scenario, :plan, :created, :report)"
            " ON CONFLICT (id) DO UPDATE SET plan = :plan, report = coalesce(:report, report)"
        )
        return self._writer.submit(lambda db: db.execute(upsert, vars(eval) | {"report": report}), "write")

    async def evals(self) -> list[StoredEval]:
        query = "SELECT id, scenario, plan, created, report IS NOT NULL FROM evals ORDER BY created DESC"
        rows = await self._writer.submit(lambda db: db.execute(query).fetchall(), "read")
        return [StoredEval(id, scenario, plan, created, bool(ended)) for id, scenario, plan, created, ended in rows]

    def eval_report(self, id: str) -> Awaitable[str | None]:
        query = "SELECT max(report) FROM evals WHERE id = ?"
        return self._writer.submit(lambda db: db.execute(query, (id,)).fetchone()[0], "read")

    async def erase(self, scope: str) -> tuple[int, int]:
        def delete(db: sqlite3.Connection) -> tuple[int, int]:
            db.execute("DELETE FROM evals WHERE id IN (SELECT eval FROM runs WHERE scope = ?)", (scope,))
            return _delete(db, db.execute("SELECT key FROM runs WHERE scope = ?", (scope,)).fetchall()), erase_memories(
                db, scope
            )

        def scrub(db: sqlite3.Connection) -> None:
            """Deleted text lingers in free pages and in the log until both are rewritten."""
            db.execute("VACUUM")
            if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise StoreError("the scope is deleted, but a reader keeps its text in the store's log; erase it again")

        counts = await self._writer.submit(delete, "durable")
        await self._writer.submit(scrub, "alone")
        return counts

    def prune(self, before: float, *, really: bool) -> Awaitable[int]:
        last = f"SELECT json_extract(data, '$.at') {LAST}"
        query = f"SELECT key, status, owner, cancelled FROM runs WHERE created < :before AND ({last}) < :before"

        def work(db: sqlite3.Connection) -> int:
            old = [row[:1] for row in db.execute(query, {"before": before}) if self._true_status(*row) in ENDED]
            if really:
                _delete(db, old)
                db.execute("DELETE FROM evals WHERE created < ? AND id NOT IN (SELECT eval FROM runs)", (before,))
            return len(old)

        return self._writer.submit(work, "write" if really else "read")

    def close(self) -> None:
        self._writer.close()
        self._owners.close()

    def _true_status(self, key: int, status: str, owner: str | None, cancelled: int) -> str:
        if owner and (key in self._leases if owner == self._owners.me else self._owners.alive(owner)):
            return status
        if cancelled and status != "done":
            return "cancelled"
        return "interrupted" if status == "running" else status

    def _notice_cancels(self, db: sqlite3.Connection) -> None:
        if self._leases:
            for (key,) in db.execute("SELECT key FROM runs WHERE cancelled AND owner = ?", (self._owners.me,)):
                if lease := self._leases.get(key):
                    lease.cancel()


def _rows(messages: Sequence[Message[Any]]) -> list[Row]:
    return [(message.seq, dump_message(message)) for message in messages]


def _by_size(rows: list[Row]) -> Mode:
    return "small" if sum(len(data) for _, data in rows) < SMALL_CHARACTERS else "write"


def _insert(db: sqlite3.Connection, key: int, rows: list[Row]) -> None:
    db.executemany("INSERT INTO messages VALUES (?, ?)", [(key << 32 | seq, data) for seq, data in rows])


def _delete(db: sqlite3.Connection, keys: list[tuple[int]]) -> int:
    for rows in (f"messages WHERE {of_run('?1')}", "decisions WHERE run = ?", "runs WHERE key = ?"):
        db.executemany(f"DELETE FROM {rows}", keys)
    db.execute("DELETE FROM crews WHERE hash NOT IN (SELECT definition FROM runs)")
    return len(keys)


def _keep(db: sqlite3.Connection, definition: str) -> str:
    digest = hashlib.sha256(definition.encode()).hexdigest()
    db.execute("INSERT OR IGNORE INTO crews VALUES (?, ?)", (digest, definition))
    return digest
