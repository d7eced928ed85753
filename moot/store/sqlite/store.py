"""The store on SQLite."""

from __future__ import annotations

import asyncio
import hashlib
import sqlite3
import time
from collections.abc import Awaitable, Collection, Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path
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
from moot.store.damage import Damaged, read_decisions, read_messages, read_steers, read_usage
from moot.store.files import remove_tree
from moot.store.lease import LOST, Lease
from moot.store.location import files_of
from moot.store.sqlite.memories import SqliteMemories, erase_episodes, erase_memories
from moot.store.sqlite.owners import Owners
from moot.store.sqlite.schema import connect, last_written, of_run
from moot.store.sqlite.writer import Mode, Writer, explain
from moot.store.trouble import GONE

Row = tuple[int, str]

SMALL_CHARACTERS = 100_000
BRIEF = """CASE CASE WHEN json_valid(CAST(data AS TEXT)) THEN json_extract(CAST(data AS TEXT), '$.kind') END
    WHEN 'task' THEN json_remove(data, '$.body.sees')
    WHEN 'model_call' THEN json_replace(data, '$.body.prompt', json('[]'))
    ELSE data END"""
LAST = f"FROM messages WHERE {of_run('key')} ORDER BY place DESC LIMIT 1"
STATE = f"""SELECT cancelled, (SELECT count(*) FROM decisions WHERE run = key AND {IS_STEER}),
    (SELECT place - (key << 32) {LAST}) FROM runs WHERE key = ? AND epoch = ? AND owner NOTNULL"""
LEAVE = "INSERT OR IGNORE INTO decisions SELECT key, ?, ? FROM runs WHERE key = ?"
CONDITIONS = {
    "start": "substr(id, 1, length(:start)) = :start",
    "search": "instr(casefold(id || ' ' || crew || ' ' || title), casefold(:search))",
    "before": "key < :before",
    "queue": ":queue = ''",
    "decided": f"key IN (SELECT run FROM decisions WHERE NOT {IS_STEER})",
}


class SqliteStore(Store):
    """A store in one file, which the processes of one machine can share."""

    def __init__(self, location: str) -> None:
        try:
            db = connect(location)
            self._owners = Owners(location)
        except (OSError, sqlite3.Error) as error:
            raise explain(error, location) from None
        self.folder = None if location == ":memory:" else Path(location).resolve().parent
        self.files = files_of(location)
        beside = ("", "-wal", "-shm", "-owners", "-setup") if self.folder else ()
        self.paths = (self.files, *(Path(f"{Path(location).resolve()}{end}") for end in beside))
        self._leases: dict[int, Lease] = {}
        self._abandoned: set[tuple[int, int]] = set()  # keys and epochs, of which the store may not have heard yet
        self._writer = Writer(db, location, tick=self._notice_cancels)
        self.memories = SqliteMemories(self._writer)

    @property
    @override
    def trouble(self) -> str | None:
        return GONE if self._writer.file.gone else self._writer.trouble.reason

    @property
    @override
    def gone(self) -> bool:
        return self._writer.has_moved()

    @override
    def probe(self) -> Awaitable[object]:
        def work(db: sqlite3.Connection) -> None:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            db.execute(f"PRAGMA user_version = {version}")

        return self._writer.submit(work, "write", undo=lambda _: None)

    @override
    def create(self, run: NewRun, messages: Sequence[Message[Any]]) -> Awaitable[Lease | None]:
        rows = _rows(messages)

        def work(db: sqlite3.Connection) -> Lease | None:
            status, owner = ("queued", None) if run.queued else ("running", self._owners.join())
            if db.execute("SELECT 1 FROM runs WHERE id = ? AND scope = ?", (run.id, run.scope)).fetchone():
                return None
            key = db.execute(
                "INSERT INTO runs (id, scope, crew, definition, title, thread, eval, status, created, owner)"
                " VALUES (:id, :scope, :crew, :hash, :title, :thread, :eval, :status, :now, :owner)",
                vars(run)
                | {"hash": _save_definition(db, run.definition), "now": time.time(), "status": status, "owner": owner},
            ).lastrowid
            assert key
            _insert(db, key, rows)
            return Lease(key, epoch=1) if run.queued else self._hold(Lease(key, epoch=1))

        return self._writer.submit(work, _mode_for(rows), undo=self.abandon)

    @override
    def claim(self, key: int, statuses: Collection[str], definition: str | None = None) -> Awaitable[Lease | None]:
        def work(db: sqlite3.Connection) -> Lease | None:
            row = db.execute("SELECT epoch, status, owner, cancelled FROM runs WHERE key = ?", (key,)).fetchone()
            if not row or self._true_status(key, *row) not in statuses:
                return None
            db.execute(
                "UPDATE runs SET status = 'running', usage = NULL, cancelled = 0, owner = ?, epoch = epoch + 1,"
                " definition = coalesce(?, definition) WHERE key = ?",
                (self._owners.join(), definition and _save_definition(db, definition), key),
            )
            return self._hold(Lease(key, row[0] + 1))

        return self._writer.submit(work, "write", undo=self.abandon)

    @override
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
            if state is None or lease.inherited:
                raise StoreError(LOST)
            cancelled, lease.steers, last_seq = state
            if rows and rows[0][0] != last_seq + 1:
                raise StoreError(OUT_OF_ORDER)
            _insert(db, lease.key, rows)
            if release:
                db.execute(
                    "UPDATE runs SET status = ?, usage = ?, owner = NULL WHERE key = ?",
                    (release[0], release[1].model_dump_json(), lease.key),
                )
                self._leases.pop(lease.key, None)
            elif cancelled:
                lease.cancel()

        return self._writer.submit(work, "durable" if durable else _mode_for(rows), keep=True, look=bool(release))

    @override
    def is_undisturbed(self, lease: Lease) -> bool:
        state = self._writer.peek(STATE, (lease.key, lease.epoch))
        return state is not None and state[:2] == (0, lease.steers)

    @override
    def abandon(self, lease: Lease | None) -> None:
        if lease and not lease.inherited:
            self._abandoned.add((lease.key, lease.epoch))
            if self._leases.get(lease.key) is lease:
                self._leases.pop(lease.key, None)
            release = "UPDATE runs SET owner = NULL WHERE key = ? AND epoch = ?"
            self._writer.send(lambda db: db.execute(release, (lease.key, lease.epoch)))

    @override
    def request_cancel(self, key: int) -> Awaitable[None]:
        def work(db: sqlite3.Connection) -> None:
            db.execute("UPDATE runs SET cancelled = 1 WHERE key = ? AND status != 'done'", (key,))
            self._notice_cancels(db)

        return self._writer.submit(work, "write", keep=True)

    @override
    def decide(self, key: int, request: str, decision: Decision) -> Awaitable[bool]:
        row = request, decision.model_dump_json(), key
        return self._writer.submit(lambda db: db.execute(LEAVE, row).rowcount == 1, "durable")

    @override
    async def decisions(self, key: int) -> dict[str, Decision]:
        query = f"SELECT request, data FROM decisions WHERE run = ? AND NOT {IS_STEER}"
        return read_decisions(await self._writer.submit(lambda db: db.execute(query, (key,)).fetchall(), "read"))

    @override
    def steer(self, key: int, id: str, steer: Steer) -> Awaitable[object]:
        row = STEER + id, steer.model_dump_json(), key
        return self._writer.submit(lambda db: db.execute(LEAVE, row).rowcount, "durable")

    @override
    async def steers(self, key: int) -> dict[str, Steer]:
        query = f"SELECT request, data FROM decisions WHERE run = ? AND {IS_STEER}"
        return read_steers(await self._writer.submit(lambda db: db.execute(query, (key,)).fetchall(), "read"))

    @override
    def mark(self, places: Collection[str], labels: Collection[str]) -> Awaitable[object]:
        rows = [(place, label) for place in places for label in labels]
        return self._writer.submit(
            lambda db: db.executemany("INSERT OR IGNORE INTO marks VALUES (?, ?)", rows), "write"
        )

    @override
    def marks(self, *places: str) -> Awaitable[set[str]]:
        query = f"SELECT label FROM marks WHERE place IN ({', '.join('?' for _ in places)})"
        return self._writer.submit(lambda db: {label for (label,) in db.execute(query, places)}, "read")

    @override
    def runs(self, *, status: str | None = None, limit: int | None = None, **wanted: Any) -> Awaitable[list[StoredRun]]:
        filters, limit = run_filters(wanted), checked_limit(limit)
        conditions = [CONDITIONS.get(name, f"{name} = :{name}") for name in filters]
        if status is not None:  # any but `done` depends on whether the owner lives, which only Python can tell
            conditions.append("status = 'done'" if status == "done" else "status != 'done'")
        query = f"""SELECT key, id, scope, crew, title, usage, created, eval, epoch, status, owner, cancelled FROM runs
            WHERE {" AND ".join(conditions) or "true"} ORDER BY key DESC"""

        def entry(
            key: int, id: str, scope: str, crew: str, title: str, usage: str, at: float, eval: str, *state: Any
        ) -> StoredRun:
            return StoredRun(key, id, scope, crew, title, self._true_status(key, *state), read_usage(usage), at, eval)

        def work(db: sqlite3.Connection) -> list[StoredRun]:
            found = (entry(*row) for row in db.execute(query, filters))
            return list(islice((run for run in found if status in (None, run.status)), limit))

        return self._writer.submit(work, "read")

    @override
    def threads(
        self, *, status: str | None = None, before: int | None = None, limit: int | None = None, **wanted: str | None
    ) -> Awaitable[list[StoredThread]]:
        filters, limit = run_filters(wanted), checked_limit(limit)
        conditions = ["thread IS NOT NULL", *(f"{name} = :{name}" for name in filters)]
        query = f"""SELECT key, thread, scope, crew, size, (SELECT title FROM runs WHERE key = earliest), created,
                epoch, status, owner, cancelled
            FROM (
                SELECT count(*) AS size, min(key) AS earliest, max(key) AS latest FROM runs
                WHERE {" AND ".join(conditions)} GROUP BY scope, crew, thread
            ) JOIN runs ON key = latest WHERE :before IS NULL OR key < :before ORDER BY latest DESC"""
        values = {"before": None} | filters | run_filters({"before": before})

        def entry(
            key: int, name: str, scope: str, crew: str, runs: int, title: str, at: float, *state: Any
        ) -> StoredThread:
            return StoredThread(key, name, scope, crew, runs, title, self._true_status(key, *state), at)

        def work(db: sqlite3.Connection) -> list[StoredThread]:
            found = (entry(*row) for row in db.execute(query, values))
            return list(islice((thread for thread in found if status in (None, thread.status)), limit))

        return self._writer.submit(work, "read")

    @override
    async def messages(self, run: StoredRun, after: int = 0, *, brief: bool = False) -> list[Message[Any]]:
        column = f"CAST({BRIEF if brief else 'data'} AS BLOB)"
        query = f"SELECT {column} FROM messages WHERE place > ? AND place < ? ORDER BY place"
        after = min(checked_offset("after", after), 1 << 32)
        places = (run.key << 32) + after, run.key + 1 << 32
        rows = await self._writer.submit(lambda db: db.execute(query, places).fetchall(), "read")
        return read_messages(run.id, after, (data for (data,) in rows))

    @override
    def changed(self, run: StoredRun, after: int | None, pause: float) -> Awaitable[None]:
        checked_offset("after", after or 0)
        return asyncio.sleep(pause)

    @override
    async def definition(self, key: int) -> str:
        query = "SELECT crews.definition FROM runs JOIN crews ON hash = runs.definition WHERE key = ?"
        if not (row := await self._writer.submit(lambda db: db.execute(query, (key,)).fetchone(), "read")):
            raise Damaged.part("this run's crew")
        return str(row[0])

    @override
    def keep_eval(self, eval: StoredEval, report: str | None = None) -> Awaitable[object]:
        upsert = (
            "INSERT INTO evals VALUES (:id, :scenario, :plan, :created, :report)"
            " ON CONFLICT (id) DO UPDATE SET plan = :plan, report = coalesce(:report, report)"
        )
        return self._writer.submit(lambda db: db.execute(upsert, vars(eval) | {"report": report}), "write")

    @override
    async def evals(self) -> list[StoredEval]:
        query = "SELECT id, scenario, plan, created, report IS NOT NULL FROM evals ORDER BY created DESC"
        rows = await self._writer.submit(lambda db: db.execute(query).fetchall(), "read")
        return [StoredEval(id, scenario, plan, created, bool(ended)) for id, scenario, plan, created, ended in rows]

    @override
    def eval_report(self, id: str) -> Awaitable[str | None]:
        query = "SELECT max(report) FROM evals WHERE id = ?"
        return self._writer.submit(lambda db: db.execute(query, (id,)).fetchone()[0], "read")

    @override
    async def erase(self, scope: str) -> tuple[int, int]:
        def delete(db: sqlite3.Connection) -> tuple[int, int]:
            db.execute("DELETE FROM evals WHERE id IN (SELECT eval FROM runs WHERE scope = ?)", (scope,))
            keys = db.execute("SELECT key FROM runs WHERE scope = ?", (scope,)).fetchall()
            return _delete(db, keys), erase_memories(db, scope)

        counts = await self._writer.submit(delete, "durable")
        if not await self._writer.submit(_scrub, "alone"):
            raise StoreError("the scope is deleted, but a reader keeps its text in the store's log; erase it again")
        return counts

    @override
    async def delete_thread(self, thread: StoredThread) -> tuple[int, int]:
        def delete(db: sqlite3.Connection) -> tuple[int, int]:
            query = "SELECT key, id FROM runs WHERE scope = :scope AND crew = :crew AND thread = :name"
            runs = db.execute(query, vars(thread)).fetchall()
            episodes = erase_episodes(db, thread.scope, thread.crew, [id for _, id in runs])
            return _delete(db, [(key,) for key, _ in runs]), episodes

        counts = await self._writer.submit(delete, "durable")
        if not await self._writer.submit(_scrub, "alone"):
            raise StoreError("the thread is deleted, but a reader keeps its text in the store's log for now")
        return counts

    @override
    def prune(self, before: float, *, really: bool) -> Awaitable[int]:
        last = f"coalesce({last_written('key')}, created)"
        query = f"SELECT key, epoch, status, owner, cancelled FROM runs WHERE created < :before AND {last} < :before"

        def work(db: sqlite3.Connection) -> int:
            old = [row[:1] for row in db.execute(query, {"before": before}) if self._true_status(*row) in ENDED]
            if really:
                _delete(db, old)
                db.execute("DELETE FROM evals WHERE created < ? AND id NOT IN (SELECT eval FROM runs)", (before,))
            return len(old)

        return self._writer.submit(work, "write" if really else "read")

    @override
    def close(self) -> None:
        self._writer.close()
        self._owners.close()
        if not self.folder:  # its runs were in memory, and are gone
            remove_tree(self.files)

    def _hold(self, lease: Lease) -> Lease:
        self._abandoned.discard((lease.key, lease.epoch - 1))
        self._leases[lease.key] = lease
        return lease

    def _true_status(self, key: int, epoch: int, status: str, owner: str | None, cancelled: int) -> str:
        is_mine = owner == self._owners.me
        if owner and ((key, epoch) not in self._abandoned if is_mine else self._owners.alive(owner)):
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


def _mode_for(rows: list[Row]) -> Mode:
    return "small" if sum([len(data) for _, data in rows]) < SMALL_CHARACTERS else "write"


def _insert(db: sqlite3.Connection, key: int, rows: list[Row]) -> None:
    db.executemany("INSERT INTO messages VALUES (?, ?)", [(key << 32 | seq, data) for seq, data in rows])


def _delete(db: sqlite3.Connection, keys: list[tuple[int]]) -> int:
    for rows in (f"messages WHERE {of_run('?1')}", "decisions WHERE run = ?", "runs WHERE key = ?"):
        db.executemany(f"DELETE FROM {rows}", keys)
    db.execute("DELETE FROM crews WHERE hash NOT IN (SELECT definition FROM runs)")
    return len(keys)


def _scrub(db: sqlite3.Connection) -> bool:
    """Rewrite the free pages and the log, where deleted text lingers. False if a reader holds on to the log."""
    db.execute("VACUUM")
    return not db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]


def _save_definition(db: sqlite3.Connection, definition: str) -> str:
    digest = _hash_of(definition)
    db.execute("INSERT OR IGNORE INTO crews VALUES (?, ?)", (digest, definition))
    return digest


@lru_cache(maxsize=64)
def _hash_of(definition: str) -> str:
    return hashlib.sha256(definition.encode()).hexdigest()
