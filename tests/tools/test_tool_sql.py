import asyncio
import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
from local_tools import crew_with, use, use_after_resuming_elsewhere
from postgres import PASSWORD
from support import bodies

from moot import CrewError
from moot.testing import call
from moot.tools.sql import Sql

SHOP = """
    CREATE TABLE customers (id integer PRIMARY KEY, name text);
    CREATE TABLE orders (id integer PRIMARY KEY, customer integer REFERENCES customers (id), total numeric);
    INSERT INTO customers VALUES (1, 'Ann'), (2, 'Zoë "Z"'), (3, NULL);
    INSERT INTO orders VALUES (1, 1, 9.5), (2, 1, 20), (3, 2, 7);
"""
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "
ORDERS = {
    "description": "A customer's orders.",
    "sql": "SELECT id, ':not 100%' AS note FROM orders -- :nor this\nWHERE customer = :customer AND total > :least;",
    "parameters": {"customer": "int", "least": {"type": "float", "min": 0, "description": "The least total."}},
}


@pytest.fixture
def lite():
    with closing(sqlite3.connect("the shop?#.db")) as db:
        db.executescript(SHOP)
    return {"use": "sql", "database": "./the shop?#.db"}


@pytest.fixture
def pg(postgres, monkeypatch):
    """As a superuser, which is the worst case."""
    with psycopg.connect(postgres) as db:
        db.execute(SHOP + "CREATE SEQUENCE tickets;")
    monkeypatch.setenv("SHOP_PASSWORD", PASSWORD)
    return {"use": "sql", "database": postgres.replace(PASSWORD, "${SHOP_PASSWORD}")}


@pytest.fixture(params=["lite", "pg"])
def shop(request):
    return request.getfixturevalue(request.param)


def ask(settings, *queries, **more):
    return [result.error or result.text for result in use(settings | more, *({"query": query} for query in queries))]


def test_it_answers_with_columns_and_rows(shop):
    assert ask(
        shop,
        "SELECT * FROM customers ORDER BY id DESC; -- all of them",
        "/* sums */ SELECT sum(total) AS a, count(*) AS a FROM orders WHERE 'a;--' LIKE '%;%'",
        "SELECT id FROM orders WHERE id > 9",
    ) == ['["id", "name"]\n[3, null]\n[2, "Zoë \\"Z\\""]\n[1, "Ann"]', '["a", "a"]\n[36.5, 3]', '["id"]\n[No rows.]']


def test_the_schema_names_tables_keys_and_dialect_and_is_private(shop):
    result = crew_with({"db": shop}, [call("db_schema")]).run("go")
    (listed,) = [message for message in result.messages if message.kind == "tool_result"]
    assert set(listed.labels) == {"private"}
    for words in "Dialect: ", "TABLE customers (id integer", "total numeric", "REFERENCES customers":
        assert words in listed.body.text


def test_a_bad_query_is_a_typed_error(shop):
    queries = "SELECT nope FROM orders", "SELECT (", "SELECT :unbound", "SELECT 1) AS a, (SELECT 2", "SELECT '\0'"
    assert ask(shop, *queries, "x" * 20_001) == ["bad_arguments"] * 6


def test_nothing_can_be_changed(shop):
    changes = [
        "DELETE FROM orders",
        "DROP TABLE orders",
        "CREATE TEMP TABLE t (a integer)",
        "SELECT 1; DELETE FROM orders",
        "SELECT 1; COMMIT; DELETE FROM orders",
        "WITH a AS (SELECT 1) DELETE FROM orders RETURNING id",
    ]
    *refusals, count = ask(shop, *changes, "SELECT count(*) AS n FROM orders")
    assert set(refusals) <= {"not_allowed", "bad_arguments"}
    assert (refusals[:5], count) == (["not_allowed"] * 5, '["n"]\n[3]')


def test_sqlite_reaches_no_other_file_and_changes_no_setting(lite):
    sqlite3.connect("other.db").close()
    before = Path(lite["database"]).read_bytes()
    queries = ["ATTACH 'other.db' AS o", "VACUUM INTO 'copy.db'", "VACUUM", "SELECT load_extension('./none')"]
    queries += ["PRAGMA query_only = OFF", "PRAGMA journal_mode = WAL", "PRAGMA user_version = 7"]
    assert ask(lite, *queries) == ["not_allowed"] * 7
    assert (Path(lite["database"]).read_bytes(), Path("copy.db").exists()) == (before, False)


def test_sqlite_still_describes_searches_and_reads_a_live_database(lite):
    with closing(sqlite3.connect(lite["database"])) as db:
        db.executescript("PRAGMA journal_mode=WAL; CREATE VIRTUAL TABLE f USING fts5(t); INSERT INTO f VALUES ('a b')")
        info, *rest = ask(
            lite,
            "PRAGMA table_info(orders)",
            "SELECT t FROM f WHERE f MATCH 'b'",
            "SELECT value, x'00ff' AS b FROM json_each('[7]')",
        )
    assert '"total"' in info
    assert rest == ['["t"]\n["a b"]', '["value", "b"]\n[7, "\\\\x00ff"]']


def test_a_postgres_query_cannot_leave_its_read_only_transaction(pg, postgres):
    with psycopg.connect(postgres) as db:
        db.execute("CREATE FUNCTION wipe() RETURNS void LANGUAGE sql AS 'DELETE FROM orders'")
        db.execute("CREATE FUNCTION unlock() RETURNS text RETURN set_config('transaction_read_only', NULL, true)")
    queries = [
        "SELECT wipe()",
        "SELECT nextval('tickets')",  # which no rollback would undo
        "SELECT set_config('transaction_read_only', 'off', true), nextval('tickets')",
        "SELECT set_config('transaction_read_only', NULL, true), nextval('tickets')",
        """SELECT U&"set\\005fconfig"('transaction_read_only', NULL, true), nextval('tickets')""",
        "SELECT query_to_xml('SELECT set_' || $$config('transaction_read_only', NULL, true)$$, true, true, ''),"
        " nextval('tickets')",
        "SET TRANSACTION READ WRITE",
        "SELECT * INTO copied FROM orders",
        "WITH gone AS (DELETE FROM orders RETURNING id) SELECT * FROM gone",
    ]
    assert all(result.error for result in use(pg, *({"query": query} for query in queries)))
    ask(pg, "SELECT unlock(), wipe()")  # which an older server runs, and must roll back
    assert ask(pg, "SELECT is_called, (SELECT count(*) FROM orders) FROM tickets") == [
        '["is_called", "count"]\n[false, 3]'
    ]


def test_postgres_types_keep_their_meaning(pg):
    query = "SELECT 0.10::numeric, 1.5::float8, 'NaN'::numeric, '2024-05-01'::date, ARRAY[1, 2], $$a:b;$$, E'\\'--'"
    assert ask(pg, query)[0].split("\n")[1] == """[0.10, 1.5, NaN, "2024-05-01", "{1,2}", "a:b;", "'--"]"""


def test_rows_and_cells_are_cut_with_a_note(shop):
    wide = "SELECT " + ", ".join([f"'{'x' * 1500}'"] * 10) + " FROM n"
    rows, cell = ask(shop, ENDLESS + "SELECT i FROM n", f"SELECT '{'x' * 999}' AS a", max_rows=2, max_cell=50)
    assert rows.startswith('["i"]\n[1]\n[2]\n[Cut at 2 rows.')
    assert cell == f'["a"]\n["{"x" * 50}… [cut]"]'
    assert ask(shop, ENDLESS + wide) == ["too_large"]


def test_sqlite_has_a_cap_on_memory(lite):
    assert ask(lite, "SELECT randomblob(900000000)") == ["too_large"]


def test_a_runaway_sqlite_query_is_really_stopped(lite, monkeypatch):
    started, start = [], asyncio.create_subprocess_exec

    async def noting(*args, **kwargs):
        started.append(await start(*args, **kwargs))
        return started[-1]

    monkeypatch.setattr(asyncio, "create_subprocess_exec", noting)
    one_long_step = "SELECT instr(hex(zeroblob(9000000)), hex(zeroblob(4000000)) || 'x')"
    assert ask(lite, ENDLESS + "SELECT count(*) FROM n", one_long_step, timeout=0.4) == ["timeout"] * 2
    assert [process.returncode is not None for process in started] == [True, True]


def test_a_runaway_postgres_query_is_really_stopped(pg, postgres):
    with psycopg.connect(postgres, autocommit=True) as db:
        db.execute("CREATE FUNCTION patient() RETURNS text RETURN set_config('statement_timeout', '0', false)")
        assert ask(pg, "SELECT pg_sleep(999)", "SELECT patient(), pg_sleep(999)", timeout=0.5) == ["timeout"] * 2
        for _ in range(100):
            if not (left := db.execute("SELECT query FROM pg_stat_activity WHERE wait_event = 'PgSleep'").fetchall()):
                break
            time.sleep(0.05)
    assert not left


def test_named_queries_replace_free_sql_and_can_be_bound(shop):
    named = {"description": "By name.", "sql": "SELECT id FROM customers WHERE name = :name"}
    queries = {"orders": ORDERS, "find": named | {"parameters": {"name": "str"}}}
    queries["count"] = {"description": "How many.", "sql": "SELECT count(*) AS n FROM orders"}
    calls = [call("db_orders", least=10), call("db_orders", least=0, customer=2), call("db_count")]
    calls += [call("db_find", name="Ann"), call("db_find", name="x' OR '1'='1")]
    calls += [call("db_orders", least=-1), call("db_count", extra=1), call("db", query="SELECT 1")]
    crew = crew_with({"db": shop | {"queries": queries}}, calls, {"bind": {"customer": "{scope}"}})
    assert [body.error or body.text for body in bodies(crew.run("go", scope="1"), "tool_result")] == [
        '["id", "note"]\n[2, ":not 100%"]',
        '["id", "note"]\n[1, ":not 100%"]\n[2, ":not 100%"]',
        '["n"]\n[3]',
        '["id"]\n[1]',
        '["id"]\n[No rows.]',
        "bad_arguments",
        "bad_arguments",
        "unknown_tool",
    ]
    shown = next(tool for tool in crew.model.requests[0].tools if tool.name == "db_orders")
    assert (shown.description, list(shown.parameters["properties"])) == ("A customer's orders.", ["least"])
    assert shown.parameters["properties"]["least"]["description"] == "The least total."


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"database": "postgresql://ann:hunter2@127.0.0.1/shop"}, "DB_PASSWORD"),
        ({"database": "postgresql://ann:hunter2${MORE}@127.0.0.1/shop"}, "DB_PASSWORD"),
        ({"database": "postgresql://127.0.0.1/shop?password=hunter2"}, "DB_PASSWORD"),
        ({"database": "host=127.0.0.1 password=hunter2"}, "DB_PASSWORD"),
        ({"database": "mysql://127.0.0.1/shop"}, "SQLite file, or a postgresql"),
        ({"database": "./nowhere.db"}, "no SQLite file"),
        ({"database": "${UNSET_URL}"}, "UNSET_URL is not set"),
        ({"database": "${ODD_URL}"}, "must give a postgresql"),
        ({"queries": {}}, "at least 1"),
        ({"queries": {"a": ORDERS | {"parameters": {"least": "int"}}}}, "uses :customer"),
        ({"queries": {"a": ORDERS | {"sql": "SELECT :customer"}}}, "does not use :least"),
        ({"queries": {"a": ORDERS | {"parameters": {"customer": "itn", "least": "int"}}}}, "parameters.customer.*itn"),
    ],
)
def test_bad_settings_are_refused_before_the_run(lite, settings, words, monkeypatch):
    monkeypatch.setenv("ODD_URL", "mysql://ann:hunter2@127.0.0.1/shop")
    with pytest.raises(CrewError, match=words) as refusal:
        use(lite | settings)
    assert "hunter2" not in str(refusal.value)


def test_a_file_that_is_no_database_is_a_typed_error():
    Path("notes.db").write_text("words " * 99)
    assert ask({"use": "sql", "database": "notes.db"}, "SELECT * FROM sqlite_master") == ["failed"]


def test_a_missing_extra_is_named_before_the_run(pg, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(CrewError, match=r"moot\[postgres\]"):
        use(pg)


def test_a_password_may_hold_any_character_and_is_never_shown_or_stored(pg, postgres, monkeypatch):
    with psycopg.connect(postgres) as db:
        db.execute("CREATE ROLE clerk LOGIN PASSWORD 'hunter2@/ %#'; GRANT SELECT ON orders TO clerk")
    clerk = pg | {"database": pg["database"].replace("//postgres:", "//clerk:")}
    monkeypatch.setenv("SHOP_PASSWORD", "hunter2@/ %#")
    assert ask(clerk, "SELECT count(*) FROM orders", "TABLE customers") == ['["count"]\n[3]', "not_allowed"]
    monkeypatch.setenv("SHOP_PASSWORD", "hunter2")
    assert "password authentication failed" in use(clerk, {"query": "SELECT 1"})[0].text
    monkeypatch.setenv("SHOP_URL", postgres.replace(PASSWORD, "hunter2%zz"))
    assert "malformed" in use(pg | {"database": "${SHOP_URL}"}, {"query": "SELECT 1"})[0].text
    stored = b"".join(file.read_bytes() for file in Path(".moot").rglob("*") if file.is_file())
    assert b"SHOP_PASSWORD" in stored
    assert b"hunter2" not in stored


async def test_it_survives_the_store(shop):
    settings = shop | {"queries": {"orders": ORDERS}}
    result = await use_after_resuming_elsewhere(settings, "it_orders", customer=2, least=1)
    assert result.text == '["id", "note"]\n[3, ":not 100%"]'


def test_a_fault_in_each_parameter_is_placed_under_parameters():
    with pytest.raises(CrewError, match=r"parameters\.a.*itn.*parameters\.output.*strr"):
        Sql(
            database="shop.db",
            queries={
                "q": {"description": "Both.", "sql": "SELECT :a, :output", "parameters": {"a": "itn", "output": "strr"}}
            },
        )
