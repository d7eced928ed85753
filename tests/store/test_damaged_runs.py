"""One run that cannot be read hides no other, and is a clear error to whoever asks for it."""

import asyncio
import json
import sqlite3
from contextlib import closing

import psycopg
import pytest
from click.testing import CliRunner
from fastapi.testclient import TestClient
from serving import TOKEN, bearer, eventually
from support import solo
from test_store_contract import location  # noqa: F401

from moot import Runtime, StoreError, tool
from moot.cli import main
from moot.server import create_app
from moot.testing import ScriptedModel, call

DEEP = '{"kind": "task", "body": {"inputs": {"x": ' + "[" * 300 + "]" * 300 + "}}}"
BAD = ("bad-done", "bad-waiting", "bad-queued", "bad-running")
DAMAGE = {
    "deep": f"UPDATE messages SET data = '{DEEP}' WHERE {{first}}",
    "torn": "UPDATE messages SET data = substr(data, 1, 30) WHERE {all}",
    "gap": "DELETE FROM messages WHERE {first}",
    "empty": "DELETE FROM messages WHERE {all}",
}


@tool(effect="act")
def pay() -> str:
    return "Paid."


CREW = solo(
    ScriptedModel(lambda request: call("pay") if "PAY" in request.text and len(request.turns) == 1 else "Done."),
    tools=[pay],
)


def sql(store, statement):
    on_postgres = store.startswith("postgres")
    run, seq = ("run", "seq") if on_postgres else ("place >> 32", "place % 256")
    bad = f"{run} IN (SELECT key FROM runs WHERE id LIKE 'bad%')"
    statement = statement.replace("{first}", f"{bad} AND {seq} = 1").replace("{all}", bad)
    with closing(
        psycopg.connect(store, options="-c search_path=moot") if on_postgres else sqlite3.connect(store)
    ) as db:
        db.execute(statement)
        db.commit()


def fill(store, damage):
    with Runtime(store) as runtime:
        for id in (*BAD, "good-done", "good-waiting", "good-running"):
            thread = "t" if "done" in id else None
            CREW.run("Go." if thread else "PAY", run_id=id, thread=thread, scope="ann", runtime=runtime)
    sql(store, "UPDATE runs SET status = 'running', usage = NULL WHERE id LIKE '%running'")
    sql(store, "UPDATE runs SET status = 'queued' WHERE id LIKE '%queued'")
    sql(store, "UPDATE runs SET usage = '{' WHERE id LIKE '%done'")
    sql(store, damage)


def moot(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


@pytest.mark.parametrize("damage", DAMAGE)
async def test_the_python_api_goes_past_it(location, damage):  # noqa: F811
    await asyncio.to_thread(fill, location, DAMAGE[damage])
    async with Runtime(location) as runtime:
        runs = {run.id: run for run in await runtime.runs()}
        assert len(runs) == 7 and runs["good-done"].usage.calls == 1
        assert [each.runs for each in await runtime.stats()] == [3]
        assert [handle.id for handle in await CREW.recover(runtime=runtime)] == ["good-running"]
        assert (await CREW.arun("Go.", thread="t", scope="ann", runtime=runtime)).status == "done"
        with pytest.raises(StoreError, match=r"run bad-done.*restore it from a backup"):
            await (await runtime.find("bad-done")).result()
        assert await runtime.prune(0) == 3
        assert (await runtime.erase("ann")).runs == 5


@pytest.mark.parametrize(
    ("location", "damage"), [*(("sqlite", each) for each in DAMAGE), ("postgres", "torn")], indirect=["location"]
)
def test_a_server_starts_and_lists_the_rest(location, damage):  # noqa: F811
    fill(location, DAMAGE[damage])
    app = create_app(CREW, token=TOKEN, store=location, hosts=["testserver"])
    with TestClient(app, headers=bearer(TOKEN)) as client:
        assert len(client.get("/runs").json()["runs"]) == 7
        assert [each["run"] for each in client.get("/approvals").json()] == ["good-waiting"]
        for path in ("/runs/bad-done", "/viewer/runs/bad-done"):
            refused = client.get(path)
            assert refused.status_code == 409 and "damaged" in refused.text
        eventually(lambda: client.get("/runs?status=failed").json()["runs"])
        assert client.get("/health").status_code == 200


@pytest.mark.parametrize(
    "damage",
    [
        *DAMAGE.values(),
        "UPDATE messages SET data = CAST(x'ff00' AS TEXT) WHERE {all}",
        "UPDATE runs SET definition = 'lost' WHERE id LIKE 'bad%'",
    ],
    ids=[*DAMAGE, "not text", "no crew"],
)
def test_commands_list_and_copy_it(postgres, damage):
    fill("runs.db", damage)
    assert json.loads(moot("store", "copy", "runs.db", postgres, "--json").stdout)["runs"] == 7
    assert json.loads(moot("store", "copy", "runs.db", postgres, "--json").stdout)["already_there"] == 7
    for store in ("runs.db", postgres):
        assert moot("runs", "--store", store).stdout.count("ann") == 7
        assert moot("runs", "--stats", "--store", store).exit_code == 0
        refused = moot("resume", "bad-running", "--store", store)
        assert refused.exit_code == 1 and "restore it from a backup" in refused.stderr
        if "messages" in damage:
            for command in ("show", "replay"):
                assert "restore it from a backup" in moot(command, "bad-done", "--store", store).stderr
