"""A store that release 2110bea wrote names our code by its paths, and crews by that release's fingerprints.

`stores/first-release.db` was made by running this file with that release installed.
"""

import asyncio
import os
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from fake_server import Call, FakeServer
from support import write

from moot import Crew, RunError, Runtime
from moot.evals import Scenario

STORE = Path(__file__).absolute().parents[1] / "stores" / "first-release.db"
CREW = """
    model: {name: "openai:fake", base_url: "${MODEL_URL}"}
    tools: {calculator: {use: calculator}, remember: {use: remember}}
    agents:
      clerk: {role: ./lawyer.yaml, tools: [{calculator: {approval: %s}}, remember], checks: no_secrets}
      budget: {role: critic, goal: %s}
    protocol: {type: pipeline, steps: [{name: work, agent: clerk}, {name: vet, agent: budget}]}
"""
EDITS = [{"card": "Be rash."}, {"goal": "Spend freely"}]


def crew_of(*, approval="never", card="Be careful.", goal="Keep costs down"):
    write("lawyer.yaml", f"instructions: {card}")
    return Crew.load(write("office.yaml", CREW % (approval, goal)))


def script(request):
    calls = [Call("calculator", {"expression": "6*7"}), Call("remember", {"text": "Six sevens are 42."})]
    made = sum(message["role"] == "tool" for message in request.body["messages"])
    return calls[made] if request.body.get("tools") and made < len(calls) else "It is 42."


def quiz(crew):
    return Scenario(name="quiz", crew=crew, cases=[{"task": "One"}, {"task": "Two"}], expect={"number": 42})


async def fill():
    async with Runtime("made.db") as runtime:
        await crew_of().arun("Multiply.", run_id="done", scope="done", runtime=runtime)
        await crew_of().arun("Multiply.", run_id="stopped", scope="stopped", budget={"calls": 2}, runtime=runtime)
        await crew_of(approval="always").arun("Multiply.", run_id="waiting", scope="waiting", runtime=runtime)
        await quiz(crew_of()).aevaluate(id="whole", runtime=runtime)
        await quiz(crew_of()).aevaluate(id="half", budget={"calls": 5}, concurrency=1, runtime=runtime)
    with closing(sqlite3.connect("made.db")) as db:
        db.execute("VACUUM INTO ?", [str(STORE)])


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("MOOT_STORE", shutil.copy(STORE, "old.db"))
    with FakeServer(script) as server:
        monkeypatch.setenv("MODEL_URL", f"{server.url}/v1")
        yield server


async def test_its_runs_resume_and_replay_with_no_call_paid_twice(server):
    async with Runtime() as runtime:
        done, stopped, waiting = [await runtime.find(run) for run in ("done", "stopped", "waiting")]
        assert (await done.result()).usage.calls == 4
        assert (await stopped.resume(budget={"calls": 9})).usage.calls == 4
        assert (await waiting.approve()).usage.calls == 4
        for handle in (done, stopped, waiting):
            replayed = await handle.replay()
            assert (replayed.output, replayed.warnings) == ("It is 42.", [])
            assert [each.text for each in await runtime.memories(scope=handle.scope)] == ["Six sevens are 42."]
    assert len(server.requests) == 2 + 3


async def test_an_unchanged_crew_is_the_same_crew(server):
    assert (await crew_of().arun("Multiply.", run_id="done", scope="done")).output == "It is 42."
    assert (await quiz(crew_of()).aevaluate(id="whole")).passed == 2
    assert server.requests == []
    resumed = await quiz(crew_of()).aevaluate()
    assert (resumed.eval, resumed.passed, len(server.requests)) == ("half", 2, 3)


@pytest.mark.parametrize("edit", EDITS)
async def test_a_crew_with_an_edit_that_it_overlooked_is_another(server, edit):
    with pytest.raises(RunError, match="another crew"):
        await crew_of(**edit).arun("Multiply.", run_id="done", scope="done")
    await quiz(crew_of(**edit)).aevaluate(id="whole")
    assert len(server.requests) == 2 * 4


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, FakeServer(script) as fake:
        os.chdir(folder)
        os.environ["MODEL_URL"] = f"{fake.url}/v1"
        asyncio.run(fill())
