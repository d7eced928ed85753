"""`sql`: a SQLite or Postgres database, read with free SQL or through named queries."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from contextlib import aclosing
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import quote

from pydantic import AfterValidator, BaseModel, Field, TypeAdapter, ValidationError, model_validator
from typing_extensions import override

from moot import CrewError, Tool, ToolError, Toolkit, tool
from moot.spec import LocalPath, Settings, Text, expand, require, unknown

from .credentials import VARIABLE
from .databases import Database, Limits, Postgres, Sqlite, parameters_in
from .parameters import typed_parameters

MAX_CHARACTERS = 1_000_000
MAX_TABLES = 5000
POSTGRES = ("postgresql://", "postgres://")
PASSWORD = re.compile(r"(?<=://)([^:/]*:)(.+)(?=@)|(password\s*=\s*)([^&\s]+)", re.IGNORECASE)


def _storable(given: str) -> str:
    if any(not VARIABLE.fullmatch(match[2] or match[4]) for match in PASSWORD.finditer(given)):
        raise ValueError("a password here would be stored with every run; write ${DB_PASSWORD} in its place")
    if given.startswith((*POSTGRES, "${")):
        return given
    if "://" in given:
        raise ValueError("expected the path of a SQLite file, or a postgresql:// URL")
    return str(TypeAdapter(LocalPath).validate_python(given))


class Query(Settings):
    """A statement that the crew file writes, offered as a tool. The model gives only its parameters."""

    description: Text
    sql: Text
    parameters: dict[str, Any] = Field(default={})  # types as `output` writes them

    @model_validator(mode="after")
    def _parameters_fit(self) -> Self:
        used = parameters_in(self.sql)
        if missing := [name for name in used if name not in self.parameters]:
            raise ValueError(f"the SQL uses :{missing[0]}; give its type, as `parameters: {{{missing[0]}: str}}`")
        if unused := [name for name in self.parameters if name not in used]:
            raise ValueError(f"the SQL does not use :{unused[0]}; {unknown('parameter', unused[0], used)}")
        self.arguments()
        return self

    def arguments(self) -> type[BaseModel]:
        """The model that validates a call's arguments."""
        fields = typed_parameters(self.parameters).reply if self.parameters else BaseModel
        return type("Arguments", (fields,), {"model_config": {"extra": "forbid"}})


class Sql(Toolkit):
    """Reads a SQLite or Postgres database: with any SELECT, or only through `queries` if there are some."""

    database: Annotated[Text, AfterValidator(_storable)]
    queries: dict[Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")], Query] | None = Field(default=None, min_length=1)
    max_rows: int = Field(default=200, ge=1, le=100_000)
    max_cell: int = Field(default=2000, ge=50, le=MAX_CHARACTERS // 2)
    timeout: float | None = Field(default=30, gt=0, le=86_400)

    @model_validator(mode="after")
    def _vouches_only_for_its_own_queries(self) -> Self:
        if not self.queries and (self.vouches or any(each.vouches for each in (self.only or {}).values())):
            raise ValueError("with free SQL a model can select any value it likes; `vouches` needs `queries`")
        return self

    @override
    def ready(self) -> None:
        self._database()

    @override
    def tools(self) -> Mapping[str, Tool]:
        options: dict[str, Any] = {"effect": "read", "yields": ["private"], "cache": False, "retries": 0}
        if self.queries:
            return {name: self._named(name, query, options) for name, query in self.queries.items()}
        return {"": tool(self._query, **options), "schema": tool(self._schema, **options)}

    async def _query(self, query: Annotated[str, Field(max_length=20_000)]) -> str:
        """Run a query on a read-only SQL database. Gives the names of the columns, and then a row on each line.

        Args:
            query: One SELECT statement. Look at the schema first, for the tables and the dialect.
        """
        return await self._answer("", query, {})

    async def _schema(self) -> str:
        """List the tables and views of the SQL database, with their columns and keys, and name its dialect."""
        database = self._database()
        limits = Limits(MAX_TABLES, 50_000, self._seconds("schema"))
        _, *tables = [row[0] async for row in database.rows(database.SCHEMA, {}, limits)]
        more = ["[There are more. Query the catalogue for them.]"] if len(tables) > MAX_TABLES else []
        return "\n".join([f"Dialect: {database.DIALECT}", *(tables[:MAX_TABLES] or ["There are no tables."]), *more])

    def _named(self, name: str, query: Query, options: dict[str, Any]) -> Tool:
        model = query.arguments()

        async def run(**values: Any) -> str:
            return await self._answer(name, query.sql, values)

        def validate(arguments: dict[str, Any]) -> dict[str, Any]:
            try:
                return model.model_validate(arguments).model_dump(by_alias=True)
            except ValidationError as error:
                raise ValueError("; ".join(f"{each['loc'][0]}: {each['msg']}" for each in error.errors())) from None

        # pydantic validates, not the schema, since a value bound from "{scope}" is text even where it means a number.
        declared = Tool.from_schema(run, model.model_json_schema(), description=query.description, **options)
        return replace(declared, validate=validate)

    async def _answer(self, key: str, sql: str, values: dict[str, Any]) -> str:
        lines: list[str] = []
        size, limits = 0, Limits(self.max_rows, self.max_cell, self._seconds(key))
        async with aclosing(self._database().rows(sql, values, limits)) as rows:
            async for row in rows:
                if len(lines) > self.max_rows:
                    lines.append(f"[Cut at {self.max_rows:,} rows. There are more: filter or aggregate them.]")
                    break
                lines.append(f"[{', '.join(map(self._cell, row))}]")
                if (size := size + len(lines[-1])) > MAX_CHARACTERS:
                    advice = "Ask for fewer rows or columns."
                    raise ToolError(
                        f"The result is over the limit of {MAX_CHARACTERS:,} characters. {advice}", "too_large"
                    )
        return "\n".join(lines if len(lines) > 1 else [*lines, "[No rows.]"])

    def _cell(self, value: Any) -> str:
        if isinstance(value, str) and len(value) > self.max_cell:
            value = f"{value[: self.max_cell]}… [cut]"
        return f"{value:f}" if isinstance(value, Decimal) else json.dumps(value, ensure_ascii=False)

    def _seconds(self, key: str) -> float:
        own = (self.only or {}).get(key)
        return (own and own.timeout) or self.timeout or Tool.timeout

    def _database(self) -> Database:
        """Raises CrewError, with no variable's value in it."""
        escaped = PASSWORD.sub(lambda m: (m[1] or m[3]) + quote(expand(m[2] or m[4]), safe=""), self.database)
        if (address := expand(escaped)).startswith(POSTGRES):
            require("psycopg", "postgres")
            return Postgres(address)
        if not Path(address).is_absolute():
            raise CrewError(f"{self.database} must give a postgresql:// URL, or the absolute path of a SQLite file")
        if not Path(address).is_file():
            raise CrewError(f"there is no SQLite file {self.database}; change `database`")
        return Sqlite(Path(address))
