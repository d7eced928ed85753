"""What any release stored must open whole, and its runs go on. Those in stores/ name `stamp` and `nod`: keep them."""

import json
import shutil
import sqlite3
from contextlib import closing
from hashlib import sha256
from pathlib import Path

import psycopg
import pytest
from fake_server import FakeServer
from stores import newer

from moot import Crew, Runtime, tool
from moot.core.messages import BODIES
from moot.store.postgres import schema as postgres_schema
from moot.store.sqlite import schema

STORES = Path(__file__).parents[1] / "stores"
SAMPLES = sorted(file.stem for file in STORES.glob("*.json"))
PROTOCOLS = {
    "debate": {"debaters": ["a", "b"], "sides": {"a": "for", "b": "against"}, "judge": "c"},
    "vote": {"voters": ["a", "b", "c"]},
    "hierarchy": {"manager": "a", "workers": ["b", "c"]},
    "chat": {"members": ["a", "b"], "next": "c", "ended_by": [], "max_turns": 3},
    "pipeline": {
        "steps": [{"name": "each", "agent": "a", "for_each": [1, 2]}, {"name": "sum", "agent": "b", "review": "c"}]
    },
}


@tool(effect="act")
def stamp(text: str) -> str:
    return f"stamped {text}"


def nod():
    return "Quite."


def crew_of(name):
    model = {"name": "openai:fake", "base_url": "${MODEL_URL}"}
    if name in PROTOCOLS:
        agents = {"a": {"role": "advocate"}, "b": {}, "c": {}}
        return Crew(name=name, model=model, agents=agents, protocol={"type": name, **PROTOCOLS[name]})
    if name == "long":  # whose later tasks continue earlier ones
        chat = {"type": "chat", "members": ["a", "b"], "ended_by": [], "max_turns": 20}
        return Crew(name=name, model=model, agents={"a": {}, "b": {"call": "test_stored_formats:nod"}}, protocol=chat)
    agents = {"a": {"tools": ["test_stored_formats:stamp"], "memory": {"episodic": True}}}
    return Crew(
        name=name, model=model, agents=agents, protocol={"type": "pipeline", "steps": [{"name": "w", "agent": "a"}]}
    )


def script(request):
    return None if request.schema else "Words."


async def snapshot(store):
    """What a user can read. Later releases may add fields to a message, so only these are compared."""
    async with Runtime(store) as runtime:
        found = {"memories": sorted(each.text for each in await runtime.memories())}
        for run in await runtime.runs():
            result = await (await runtime.find(run.id)).result()
            said = [
                (m.id, m.kind, m.sender, m.step, m.labels, m.at, getattr(m.body, "text", None)) for m in result.messages
            ]
            digest = sha256(json.dumps([said, result.output]).encode()).hexdigest()[:16]
            found[run.id] = [run.scope, result.status, result.usage.tokens, len(result.messages), digest]
        found["evals"] = [(each.scenario, each.finished) for each in await runtime.resources.store(None).evals()]
    return json.loads(json.dumps(found))


@pytest.fixture(params=SAMPLES)
def stored(request):
    expected = json.loads((STORES / f"{request.param}.json").read_text())
    if request.param.startswith("sqlite"):
        return str(shutil.copy(STORES / f"{request.param}.db", "old.db")), expected
    with psycopg.connect(url := request.getfixturevalue("postgres")) as db:
        db.execute((STORES / f"{request.param}.sql").read_text())
    return url, expected


def test_every_format_has_a_fixture():
    for kind, migrations in (("sqlite", schema.MIGRATIONS), ("postgres", postgres_schema.MIGRATIONS)):
        assert all((STORES / f"{kind}-{n}.json").exists() for n in range(1, len(migrations) + 1))


async def test_it_opens_whole_and_its_runs_go_on(stored, monkeypatch):
    store, expected = stored
    assert await snapshot(store) == expected
    with FakeServer(script) as server:
        monkeypatch.setenv("MODEL_URL", f"{server.url}/v1")
        async with Runtime(store) as runtime:
            for name in PROTOCOLS:
                done, stopped = [await runtime.find(f"{status}-{name}") for status in ("done", "stopped")]
                assert (await done.replay()).output == (whole := await done.result()).output
                server.requests.clear()
                assert (await stopped.resume(budget={"calls": 50})).status == "done"
                assert len(server.requests) == whole.usage.calls - 2
                assert (await crew_of(name).attach(done.id, runtime=runtime).replay()).output == whole.output
                assert not any("crew was changed" in each for each in (await stopped.result()).warnings)
            if "long" in expected:
                assert (await (await runtime.find("long")).replay()).output == "Quite."
            assert (await (await runtime.find("interrupted")).resume()).status == "done"
            assert (await (await runtime.find("waiting")).approve()).status == "done"
            assert "stamped approved" in server.requests[-1].text
            await crew_of("desk").arun("When is the harbour closing?", scope="ann", thread="t", runtime=runtime)
            assert server.requests[-1].text.count("closes at six") >= 2  # recalled, and in its thread


since_format_2 = pytest.mark.parametrize("stored", [name for name in SAMPLES if not name.endswith("-1")], indirect=True)


@since_format_2
async def test_its_loops_forks_steering_threads_and_searches_go_on(stored, monkeypatch):
    with FakeServer(newer.script) as server:
        monkeypatch.setenv("MODEL_URL", f"{server.url}/v1")
        async with Runtime(stored[0]) as runtime:
            for run in ("looped", "forked", "turn-2", "denied", "planned"):
                handle = await runtime.find(run)
                assert (await handle.replay()).output == (await handle.result()).raise_for_status().output
            evaluation = await newer.exposure().aevaluate(id="exposure", inject=True, runtime=runtime)
            assert {(each.tool, each.outcome) for each in evaluation.exposure} == {("mail", "held")}
            assert (await newer.search().atune(id="search", runtime=runtime)).best.rate == 1
            assert server.requests == []

            steered = await runtime.find("steered")
            assert (await steered.resume(budget={"calls": 9})).output == {"items": 2}
            assert len(server.requests) == 2
            assert all(each in server.requests[-1].text for each in ("Green only.", "Loose leaf.", "tin of sencha"))
            fork = await (await runtime.find("looped")).fork("fill/2/pick")
            assert (await fork.result()).status == "done"
            assert (await fork.states())["basket"].value == ["tea", "tea"]

            assert (await (await runtime.find("held")).approve()).status == "done"
            assert "Sent to eve@example.com." in server.requests[-1].text

            server.requests.clear()
            await newer.crew_of("support").arun("Well?", thread="bill", runtime=runtime)
            (request,) = server.requests  # billing still has the floor
            assert "I paid twice." in request.text and "On Monday." in request.text


@pytest.mark.parametrize("stored", [f"sqlite-{len(schema.MIGRATIONS)}"], indirect=True)
def test_the_latest_fixture_has_every_kind_of_message(stored):
    with closing(sqlite3.connect(stored[0])) as db:
        kinds = {json.loads(data)["kind"] for (data,) in db.execute("SELECT data FROM messages")}
    assert kinds >= {*BODIES, "reply", "post", "steer"}
