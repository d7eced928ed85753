"""Runs that the first release made, with other wording and other fields in its prompts, go on as they were.

That release made the store by running this file.
"""

import asyncio
import os
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from support import example, write

from moot import Crew, RunError, Runtime
from moot.testing import ScriptedModel

STORE = Path(__file__).absolute().parents[1] / "stores" / "first-wording.db"
PROTOCOLS = {
    "tie": {"type": "debate", "debaters": ["a", "b", "c"], "judge": "d", "rounds": 0},
    "team": {"type": "hierarchy", "manager": "a", "workers": ["b", "c"]},
    "review": {"type": "pipeline", "steps": [{"name": "draft", "agent": "a", "review": {"by": "b", "rounds": 2}}]},
}
FIELDS = {
    "approved": False,
    "assignments": [{"worker": "b", "task": "Find.", "builds_on": [1]}, {"worker": "c", "task": "Use.", "needs": [1]}],
}


def script(request):
    if not request.shape:
        return "Words."
    reply = example(request.shape.schema)
    return reply | {name: FIELDS[name] for name in FIELDS if name in reply} | {"answer": str(request.agent == "b")}


def crew_of(name, model, card="Be careful."):
    write("card.yaml", f"instructions: {card}")
    agents = {agent: {"role": "./card.yaml"} for agent in "abcd"}
    return Crew(name=name, model=model, agents=agents, protocol=PROTOCOLS[name])


async def fill():
    async with Runtime("made.db") as runtime:
        for name in PROTOCOLS:
            crew = crew_of(name, ScriptedModel(script))
            calls = (await crew.arun("Go.", run_id=name, runtime=runtime)).usage.calls
            await crew.arun("Go.", run_id=f"{name}-stopped", budget={"calls": calls - 1}, runtime=runtime)
    with closing(sqlite3.connect("made.db")) as db:
        db.execute("VACUUM INTO ?", [str(STORE)])


@pytest.fixture(autouse=True)
def store(isolated, monkeypatch):
    monkeypatch.setenv("MOOT_STORE", shutil.copy(STORE, "old.db"))


@pytest.mark.parametrize("name", PROTOCOLS)
async def test_it_replays_and_resumes_as_the_same_crew(name):
    model = ScriptedModel(script)
    crew = crew_of(name, model)
    whole = await crew.attach(name).result()
    assert (await crew.attach(name).replay()).output == whole.output
    resumed = await crew.attach(f"{name}-stopped").resume(budget={"calls": 50})
    assert (resumed.status, resumed.output) == ("done", whole.output)
    assert not any("crew was changed" in warning for warning in resumed.warnings)
    [request] = model.requests
    assert "Today" not in request.text
    assert ('{"reasoning":"words",' in request.text) == (name != "review")


async def test_a_replay_still_finds_a_change_to_the_crew():
    with pytest.raises(RunError, match="diverges"):
        await crew_of("review", ScriptedModel([]), card="Be rash.").attach("review").replay()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        asyncio.run(fill())
