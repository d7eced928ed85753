"""Writes the fixtures of a new store format: PYTHONPATH=tests:tests/store python tests/stores/make.py

Until a format is released, delete its fixtures and write them again whenever a run stores something new.
"""

import asyncio
import json
import os
import re
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

from fake_server import Call, FakeServer, Fault
from postgres import Postgres, binaries
from stores import newer
from test_stored_formats import PROTOCOLS, crew_of, script, snapshot

from moot import Runtime
from moot.evals import Scenario
from moot.store.postgres import schema as postgres_schema
from moot.store.sqlite import schema

HERE = Path(__file__).parent.absolute()


async def fill(store, server):
    async with Runtime(store) as runtime:
        server.script = script
        for name in PROTOCOLS:
            await crew_of(name).arun("Should ferries be electric?", run_id=f"done-{name}", runtime=runtime)
            await crew_of(name).arun("Should they?", run_id=f"stopped-{name}", budget={"calls": 2}, runtime=runtime)
        await crew_of("long").arun("Talk it over.", run_id="long", runtime=runtime)
        desk = crew_of("desk")
        await desk.arun("The harbour closes at six.", run_id="remembered", scope="ann", thread="t", runtime=runtime)
        await Scenario(name="quiz", crew=crew_of("vote"), cases=[{"task": "Go"}]).aevaluate(runtime=runtime)
        server.script = newer.script
        await newer.fill(runtime)
        server.script = [Call("stamp", {"text": "approved"})]
        await desk.arun("Stamp it.", run_id="waiting", runtime=runtime)
        server.script, server.requests = [Fault.STALL], []
        await desk.start("Wait.", run_id="interrupted", runtime=runtime)
        while not server.requests:
            await asyncio.sleep(0.01)
    return json.dumps(await snapshot(store), indent=1) + "\n"


async def main(server, postgres):
    name = f"sqlite-{len(schema.MIGRATIONS)}"
    expected = await fill("made.db", server)
    with closing(sqlite3.connect("made.db")) as db:
        db.execute("VACUUM INTO ?", [str(HERE / f"{name}.db")])  # which refuses a file that exists
    (HERE / f"{name}.json").write_text(expected)

    name, url = f"postgres-{len(postgres_schema.MIGRATIONS)}", postgres.database()
    (HERE / f"{name}.json").write_text(await fill(url, server))
    dump = subprocess.check_output([binaries() / "pg_dump", "--inserts", "--no-owner", "-n", "moot", url], text=True)
    (HERE / f"{name}.sql").write_text(re.sub(r"(?m)^(--|\\|SET ).*\n|^\n", "", dump))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, FakeServer() as server, Postgres() as postgres:
        os.chdir(folder)
        os.environ["MODEL_URL"] = f"{server.url}/v1"
        asyncio.run(main(server, postgres))
