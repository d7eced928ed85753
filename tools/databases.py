"""Running one statement so that the database itself refuses any change, and so that it stops when its time is up."""

from __future__ import annotations

import asyncio
import json
import re
import sys
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from moot import ToolError

Rows = AsyncGenerator[list[Any], None]  # the names of the columns, and then each row

TOKEN = re.compile(
    r"""\b[eE]'(?:[^'\\]|\\.|'')*'|'[^']*'|"[^"]*"|(?<![\w$])\$(?P<tag>(?!\d)\w*)\$.*?\$(?P=tag)\$|::"""
    r"|(?P<comment>--[^\n]*|/\*.*?\*/)|:(?P<name>[A-Za-z_]\w*)",
    re.DOTALL,
)
ONLY_SELECT = "The database is read-only. Give one SELECT statement."


class Limits(NamedTuple):
    """The limits of one query. A database gives one row and one character more, to show that there were more."""

    rows: int
    cell: int
    seconds: float


def parameters_in(sql: str) -> list[str]:
    """The names that a statement uses as `:name`, outside its strings and comments."""
    return list(dict.fromkeys(token["name"] for token in TOKEN.finditer(sql) if token["name"]))


@dataclass(frozen=True)
class Sqlite:
    """Runs each query in a process of its own, since nothing else can stop one long step, or cap its memory."""

    path: Path

    DIALECT = "SQLite"
    SCHEMA = """
        SELECT sql || ';' FROM sqlite_master
        WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*' ORDER BY name
    """

    async def rows(self, sql: str, values: dict[str, Any], limits: Limits) -> Rows:
        """The names of the columns, and then each row. Raises ToolError."""
        job = {"uri": self.path.as_uri(), "sql": sql, "values": values, **limits._asdict()}
        command = sys.executable, "-I", "-S", Path(__file__).with_name("sqlite_reader.py")
        pipe = asyncio.subprocess.PIPE
        reader = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, stderr=pipe)
        try:
            output, _ = await reader.communicate(json.dumps(job).encode())
        finally:
            with suppress(ProcessLookupError):
                reader.kill()
            await reader.communicate()
        if reader.returncode:
            raise ToolError(f"SQLite stopped with the status {reader.returncode}. Try a simpler query.")
        if "error" in (answer := json.loads(output)):
            raise _refusal(answer["error"], answer["kind"], limits)
        for row in answer["rows"]:
            yield row


@dataclass(frozen=True)
class Postgres:
    """Runs each query on a connection of its own, in a read-only transaction that is never committed."""

    url: str = field(repr=False)

    DIALECT = "PostgreSQL"
    SCHEMA = """
        SELECT format('%s %s (%s);', CASE WHEN c.relkind IN ('v', 'm') THEN 'VIEW' ELSE 'TABLE' END, c.oid::regclass,
            concat_ws(', ',
                (SELECT string_agg(format('%I %s', attname, format_type(atttypid, atttypmod)), ', ' ORDER BY attnum)
                 FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
                     AND has_column_privilege(c.oid, attnum, 'SELECT')),
                (SELECT string_agg(pg_get_constraintdef(oid), ', ' ORDER BY contype DESC, conname)
                 FROM pg_constraint WHERE conrelid = c.oid AND contype IN ('p', 'f'))))
        FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT c.relispartition
            AND n.nspname !~ '^(pg_|information_schema$)'
            AND has_schema_privilege(n.oid, 'USAGE') AND has_any_column_privilege(c.oid, 'SELECT')
        ORDER BY n.nspname, c.relname
    """

    async def rows(self, sql: str, values: dict[str, Any], limits: Limits) -> Rows:
        """The names of the columns, and then each row. Raises ToolError."""
        import psycopg

        sql = _numbered(sql, list(values))
        if not re.match(r"[\s(]*(select|with|values|table)\b", sql, re.IGNORECASE):  # only for a clearer error
            raise ToolError(ONLY_SELECT, "not_allowed")
        connection = await self._connect(limits)
        try:
            if connection.info.server_version < 160000 and (word := CAN_RESET_READ_ONLY.search(sql)):
                raise ToolError(f"{word[0]} is not available here. {ONLY_SELECT}", "not_allowed")
            await connection.set_read_only(True)
            await connection.execute(f"SET LOCAL statement_timeout = {max(1, round(limits.seconds * 1000))}")
            # Declaring a cursor runs nothing, and the server accepts it only for a single query.
            described = psycopg.AsyncRawServerCursor(connection, "described")
            async with described:
                await described.execute(sql, list(values.values()))
                columns = described.description or []
            yield [column.name for column in columns]
            # The server cuts rows and cells, so that a huge one never arrives.
            names = [f"c{n}" for n in range(len(columns))]
            cells = ", ".join(f"left({name}::text, {limits.cell + 1})" for name in names)
            capped = f"SELECT {cells} FROM ({sql}\n) AS q({', '.join(names)}) LIMIT {limits.rows + 1}"
            readers = [POSTGRES_TYPES.get(column.type_code, str) for column in columns]
            stream: Any = psycopg.AsyncRawCursor(connection).stream(capped, list(values.values()))
            async with aclosing(stream):
                async for row in stream:
                    yield [
                        cell if cell is None or len(cell) > limits.cell else read(cell)
                        for read, cell in zip(readers, row, strict=True)
                    ]
        except psycopg.Error as error:
            raise _postgres_refusal(error, limits) from None
        finally:
            await connection.close()  # with no commit

    async def _connect(self, limits: Limits) -> Any:
        import psycopg

        try:
            timeout = max(2, int(limits.seconds))
            return await psycopg.AsyncConnection.connect(self.url, client_encoding="utf8", connect_timeout=timeout)
        except (psycopg.Error, ValueError) as error:
            # The driver's own words may quote any part of the URL, so only known phrases are passed on.
            cause = CONNECTION_FAULTS.search(str(error))
            why = cause[0].replace("does not", "the database or role does not") if cause else "the URL may be malformed"
            raise ToolError(f"Cannot connect to Postgres: {why}. The tool's `database` needs checking.") from None


Database = Sqlite | Postgres

# By the ids of bool, and of int8, int2, int4 and numeric, and float4 and float8. Any other type stays text.
POSTGRES_TYPES: dict[int, Callable[[str], Any]] = (
    {16: json.loads} | dict.fromkeys([20, 21, 23, 1700], Decimal) | dict.fromkeys([700, 701], float)
)
POSTGRES_KINDS = {"25": "not_allowed", "42501": "not_allowed", "57014": "timeout", "53": "too_large", "54": "too_large"}
# Before Postgres 16, set_config can reset a transaction to read-write. The rollback would undo all but a change to a
# sequence. The other words are the built-in ways to call it without naming it.
CAN_RESET_READ_ONLY = re.compile(r"""\b(set_config|query_to_xml\w*|ts_stat|ts_rewrite)\b|\bU&(?=")""", re.IGNORECASE)
CONNECTION_FAULTS = re.compile(
    r"password authentication failed|no password supplied|no pg_hba.conf entry|Connection refused|timeout expired"
    r"|failed to resolve host|No such file or directory|too many clients|SSL"
    r"|does not exist|permission denied"
)


def _numbered(sql: str, names: list[str]) -> str:
    """With $1 for :name, and with no comments or closing semicolon, so that it can be a subquery."""

    def rewrite(token: re.Match[str]) -> str:
        if token["comment"]:
            return " "
        return f"${names.index(token['name']) + 1}" if token["name"] in names else token[0]

    return TOKEN.sub(rewrite, sql).rstrip("; \t\r\n")


def _postgres_refusal(error: Any, limits: Limits) -> ToolError:
    state, message = error.sqlstate or "", error.diag.message_primary or str(error)
    kind = POSTGRES_KINDS.get(state) or POSTGRES_KINDS.get(state[:2])
    if re.search("multiple commands|data-modifying|SELECT ... INTO|must not specify INTO", message):
        kind = "not_allowed"
    message = " ".join(filter(None, [f"{message}.", error.diag.message_hint])).rstrip(".")
    bad_query = state[:2] in ("", "0A", "21", "22", "42")
    return _refusal(message, kind or ("bad_arguments" if bad_query else "failed"), limits)


def _refusal(message: str, kind: str, limits: Limits) -> ToolError:
    advice = {
        "not_allowed": ONLY_SELECT,
        "timeout": f"A query may take {limits.seconds:g} s.",
        "too_large": "Ask for less.",
    }
    return ToolError(f"The database says: {message[:1000]}. {advice.get(kind, '')}".strip(), kind)
