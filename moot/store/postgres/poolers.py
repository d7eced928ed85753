"""Checks a pooler such as PgBouncer, which must give each connection a session of its own."""

from __future__ import annotations

import threading
from collections.abc import Callable

from moot.core.errors import StoreError
from moot.store.postgres.schema import Db
from moot.store.trouble import notify

NOTICE_SECONDS = 3
SESSION_MODE = "set PgBouncer's pool_mode to session for this database, or connect to Postgres directly"
LARGER_POOL = "raise PgBouncer's default_pool_size, or lower MOOT_CONNECTIONS"
# By PgBouncer's words, since it gives one SQLSTATE for all of its errors.
REMEDIES = {
    "unsupported startup parameter": (
        "take it out of the URL or PGOPTIONS and set it with ALTER ROLE, or list it in PgBouncer's "
        "ignore_startup_parameters"
    ),
    "no such database": "check the URL's database, and that PgBouncer lists it under [databases]",
    "max_client_conn": "raise PgBouncer's max_client_conn, or lower MOOT_CONNECTIONS",
    "query_wait_timeout": f"the pooler had no connection free, so {LARGER_POOL}",
    "statement pooling": SESSION_MODE,
    "prepared statement": SESSION_MODE,
}


def pooler_remedy(cause: str) -> str | None:
    """What to do about an error, if it is one that a pooler causes."""
    return next((remedy for words, remedy in REMEDIES.items() if words in cause), None)


def refuse_shared_sessions(db: Db, connect: Callable[[], Db], shown: str) -> None:
    """Raise StoreError behind a pooler in transaction or statement mode.

    A session's advisory lock shows that a run's owner is alive. In a shared session the lock would outlive a dead
    owner, and a live owner would look dead to whoever had its session next.
    """
    # A pooler that is full says nothing, and by default for two minutes.
    notice = threading.Timer(
        NOTICE_SECONDS, notify, [f"waiting for {shown}; if it is a pooler that is full, {LARGER_POOL}"]
    )
    notice.start()
    try:
        shared = _shares_sessions(db, connect)
    finally:
        notice.cancel()
    if shared:
        raise StoreError(
            f"cannot use the store {shown}: it is behind a pooler in transaction or statement mode, which cannot keep "
            f"the lock that shows who owns a run; {SESSION_MODE}"
        )


def _shares_sessions(db: Db, connect: Callable[[], Db]) -> bool:
    if _session(db) == db.info.backend_pid:  # a pooler makes up the number that it gives at login
        return False
    with connect() as other:
        for each in (db, other):
            each.execute("SET moot.session = on")  # some poolers keep a session for a client once it has a setting
        # Each is asked twice in a row, or a pooler that takes two sessions in turn could pass.
        first, second, third, fourth, fifth = map(_session, (db, db, other, other, db))
    return not (first == second == fifth and third == fourth != first)


def _session(db: Db) -> int:
    return int(db.execute("SELECT pg_backend_pid()", prepare=False).fetchall()[0][0])
