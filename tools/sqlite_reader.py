"""A script that runs one statement on a SQLite file. It takes a job as JSON, and prints the rows or an error."""

import json
import sqlite3
import sys
import time
from itertools import islice
from typing import Any

MAX_MEMORY = 500_000_000
MAX_CHARACTERS = 5_000_000
DESCRIBING_PRAGMAS = {"table_info", "table_xinfo", "table_list", "index_list", "index_info", "foreign_key_list"}
PRAGMAS_OF_FULL_TEXT_SEARCH = {"data_version", "page_size"}
KINDS = {
    "SQLITE_AUTH": "not_allowed",
    "SQLITE_READONLY": "not_allowed",
    "SQLITE_INTERRUPT": "timeout",
    "SQLITE_TOOBIG": "too_large",
    "SQLITE_ERROR": "bad_arguments",
}


def authorize(action: int, first: str | None, second: str | None, *_: str | None) -> int:
    """Refuses what a read-only connection could still do: open or make other files, change settings, load code."""
    if action == sqlite3.SQLITE_PRAGMA:
        name = (first or "").lower()
        refused = name not in DESCRIBING_PRAGMAS and not (name in PRAGMAS_OF_FULL_TEXT_SEARCH and second is None)
    elif action == sqlite3.SQLITE_FUNCTION:
        refused = second in ("load_extension", "fts3_tokenizer")
    else:
        refused = action in (sqlite3.SQLITE_ATTACH, sqlite3.SQLITE_DETACH)
    return sqlite3.SQLITE_DENY if refused else sqlite3.SQLITE_OK


def read(uri: str, sql: str, values: dict[str, Any], rows: int, cell: int, seconds: float) -> list[list[Any]]:
    """The names of the columns, and then the rows, with one row and one character more than the limits."""
    deadline = time.monotonic() + seconds  # in case whoever would stop this process has died
    db = sqlite3.connect(f"{uri}?mode=ro", uri=True, isolation_level=None)
    db.text_factory = lambda data: data.decode(errors="replace")
    db.executescript(f"PRAGMA query_only = ON; PRAGMA hard_heap_limit = {MAX_MEMORY}")
    db.set_authorizer(authorize)
    db.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
    bound = {name: json.dumps(value) if isinstance(value, list | dict) else value for name, value in values.items()}
    cursor = db.execute(sql, bound)
    found, size = [[column[0] for column in cursor.description or ()]], 0
    for row in islice(cursor, rows + 1):
        found.append([cut(value, cell + 1) for value in row])
        if (size := size + len(repr(found[-1]))) > MAX_CHARACTERS:
            raise MemoryError
    return found


def cut(value: Any, length: int) -> Any:
    """A cell within a length, with bytes in hex."""
    if isinstance(value, bytes):
        return f"\\x{value[:length].hex()}"[:length]
    return value[:length] if isinstance(value, str) else value


def answer(job: dict[str, Any]) -> dict[str, Any]:
    """The rows of a job, or else its error and that error's kind."""
    try:
        return {"rows": read(**job)}
    except MemoryError:
        return {"error": "the query or its result needs too much memory", "kind": "too_large"}
    except (sqlite3.Error, ValueError, OverflowError) as error:
        kind = KINDS.get(getattr(error, "sqlite_errorname", "SQLITE_ERROR"), "failed")
        refused = "one statement" in str(error) or "not authorized" in str(error)
        return {"error": str(error).rstrip("."), "kind": "not_allowed" if refused else kind}


if __name__ == "__main__":
    json.dump(answer(json.load(sys.stdin)), sys.stdout)
