"""Listing, reading and deleting threads."""

import asyncio
from pathlib import Path

import pytest
from desk import refund
from support import obliging, solo

from moot import CrewError, ModelError, RunError, Runtime
from moot.testing import ScriptedModel, call


@pytest.fixture
async def runtime():
    async with Runtime() as runtime:
        yield runtime


async def test_a_thread_is_listed_and_read_in_order(runtime):
    script = [{"mood": "calm", "reply": "Hello."}, ModelError("no key"), call("refund", customer="ann", amount=4)]
    crew = solo(ScriptedModel(script), tools=[refund], output={"mood": "str", "reply": "str"})
    tasks = ["Hi.", "Hm?", "A long wish. " * 50]
    results = [await crew.arun(task, thread="a/b", scope="ann", deps=[]) for task in tasks]

    (thread,) = await runtime.threads(scope="ann")
    assert (thread.name, thread.crew, thread.runs, thread.title) == ("a/b", crew.name, 3, "Hi.")
    assert thread.status == "waiting" and await runtime.threads(status="done") == []
    done, failed, waiting = exchanges = await runtime.thread("a/b")
    assert [(each.run, each.status) for each in exchanges] == [(each.run, each.status) for each in results]
    assert [each.task for each in exchanges] == tasks and waiting.created == thread.updated
    assert (done.text, done.output) == ("Hello.", {"mood": "calm", "reply": "Hello."})
    assert (failed.text, waiting.pending) == ("", results[-1].pending) and "no key" in failed.reason
    assert await runtime.thread("a/b", limit=2) == [failed, waiting]


async def test_a_thread_that_has_not_begun_is_empty_and_makes_no_store(runtime):
    assert await runtime.threads(store="none.db") == await runtime.thread("t", store="none.db") == []
    assert (await runtime.delete_thread("t", store="none.db")).runs == 0 and not Path("none.db").exists()


async def test_a_name_that_several_use_must_be_narrowed(runtime):
    crew = solo(ScriptedModel(obliging))
    for each, scope in [(crew, None), (crew, "ann"), (crew.model_copy(update={"name": "other"}), "ann")]:
        await each.arun("Hi.", thread="t", scope=scope)
    for act in (runtime.thread, runtime.delete_thread):
        for wanted, words in [({}, "crew and scope"), ({"scope": "ann"}, "crew"), ({"crew": crew.name}, "scope")]:
            with pytest.raises(RunError, match=f"could be that of .* name its {words}$"):
                await act("t", **wanted)
        with pytest.raises(CrewError, match="name is text"):
            await act(None, scope="")
    assert (await runtime.delete_thread("t", scope="")).runs == 1
    assert [each.scope for each in await runtime.threads()] == ["ann", "ann"]


async def test_deleting_leaves_no_text_and_the_name_begins_afresh():
    crew = solo(model := ScriptedModel(lambda request: "Noted."), memory={"episodic": True})
    async with Runtime("kept.db") as runtime:
        await crew.arun("Something else.", thread="other", runtime=runtime)
        for id in ("one", "two"):
            await crew.arun("My password is zanzibar. " * 500, thread="t", run_id=id, runtime=runtime)
        deleted = await runtime.delete_thread("t")
        assert (deleted.runs, deleted.memories, len(await runtime.memories())) == (2, 2, 1)
        assert not any(b"zanzibar" in file.read_bytes() for file in Path().glob("kept.db*") if file.is_file())
        for id in ("one", "two"):
            await crew.arun("Hello again.", thread="t", run_id=id, runtime=runtime)
        assert "zanzibar" not in model.requests[-1].text and len(await runtime.thread("t")) == 2


async def test_deleting_stops_the_runs_at_work_and_those_behind_them(runtime):
    asked = asyncio.Event()

    async def stall(request):
        asked.set()
        await asyncio.Event().wait()

    crew = solo(model := ScriptedModel(stall))
    handles = [await crew.start(task, thread="t") for task in ("One.", "Two.", "Three.")]
    endings = asyncio.gather(*(handle.result() for handle in handles))
    await asked.wait()
    assert (await runtime.delete_thread("t")).runs == 3
    assert [result.status for result in await endings] == ["cancelled"] * 3
    assert len(model.requests) == 1 and await runtime.runs() == []
