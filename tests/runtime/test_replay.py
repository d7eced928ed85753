"""A replay plays a run from its journal alone, and says where it diverges."""

import asyncio
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
from desk import calling, files, mail
from fake_server import FakeServer, Status
from repeatable import CHAIN, KINDS, crew_of, finished, journal, saying, step, steps
from support import bodies, load, obliging, solo, write

from moot import Crew, ModelError, Protocol, RunError, Runtime, Usage
from moot.runtime.runtime import default_runtime
from moot.testing import ScriptedModel, call

AGENTS = {"a": {}, "b": {}, "c": {}}
OWN = """
    from moot import Protocol

    class Own(Protocol):
        async def play(self, run, task):
            return (await run.ask("a", open("words").read(), key="work")).body
"""


@pytest.mark.parametrize("kind", KINDS)
async def test_a_replay_gives_the_same_output_and_does_no_work(kind):
    (crew, model), used, runtime = crew_of(kind), [], default_runtime()
    await finished(crew, thread="chat")
    handle = await finished(crew, deps=used, thread="chat", attachments=["notes/bridges.md"])

    async def world():
        stored = journal(await crew.attach(handle.id).result())
        return len(model.requests), len(used), stored, await runtime.runs(), await runtime.memories()

    original, before = await handle.result(), await world()
    again = await handle.replay()
    assert (again.status, again.output, again.warnings) == ("done", original.output, original.warnings)
    assert again.usage == Usage(usd=0) and original.usage.calls
    assert await world() == before


async def test_a_replay_needs_no_key_and_sends_no_request(monkeypatch):
    with FakeServer() as server:
        monkeypatch.setenv("KEY", "secret")
        server.script = [Status(500, "try again", headers={"retry-after": "0"})]
        model = {"name": "openai:x", "base_url": f"{server.url}/v1", "api_key_env": "KEY"}
        handle = await finished(Crew(model=model, agents=AGENTS, protocol=CHAIN))
        monkeypatch.delenv("KEY")
        async with Runtime() as runtime:
            again = await (await runtime.find(handle.id)).replay()
        assert (again.output, len(server.requests)) == ((await handle.result()).output, 4)


@pytest.mark.parametrize("strategy", ["native", "react"])
async def test_a_replay_starts_no_mcp_server(strategy, monkeypatch):
    monkeypatch.setenv("TOKEN", "n0tes-5e21b7")
    script = write("server.py", (Path(__file__).parents[1] / "mcp_bare.py").read_text())
    notes = {"mcp": {"command": [sys.executable, str(script.resolve())], "env": {"NOTES_TOKEN": "${TOKEN}"}}}
    first = call("notes_add", text="a") if strategy == "native" else 'Action: notes_add\nAction Input: {"text": "a"}'
    notes["effect"] = "read"
    agents = {"a": {"tools": ["notes"], "strategy": strategy}}
    model = ScriptedModel([first, "Final Answer: 3"])
    handle = await finished(Crew(model=model, tools={"notes": notes}, agents=agents, protocol=steps(step("one"))))
    assert any(message.kind == "tool_call" for message in (await handle.result()).messages)
    script.unlink()
    monkeypatch.delenv("TOKEN")
    again = await handle.replay()
    assert again.output.endswith("3") and not again.warnings


async def test_a_replay_needs_none_of_its_tools_files_or_variables(monkeypatch):
    write("data/note.txt", "a note")
    with closing(sqlite3.connect("data/shop.db")) as db:
        db.execute("CREATE TABLE orders (id)")
    monkeypatch.setenv("SHOP", str(Path("data/shop.db").resolve()))
    text = """
        tools: {docs: {use: read_file, root: data}, shop: {use: sql, database: "${SHOP}"}}
        agents: {a: {tools: [docs, shop], strategy: rewoo}}
        protocol: {type: pipeline, steps: [{name: one, agent: a}]}
    """
    calls = [{"tool": "docs", "arguments": {"path": "note.txt"}}, {"tool": "shop", "arguments": {"query": "SELECT 1"}}]
    handle = await finished(load(text, ScriptedModel([{"calls": calls}, "words"])))
    assert [result.error for result in bodies(await handle.result(), "tool_result")] == [None, None]
    shutil.rmtree("data")
    monkeypatch.delenv("SHOP")
    again = await (await default_runtime().find(handle.id)).replay()
    assert (again.output, again.warnings) == ("words", [])


@pytest.mark.parametrize(
    ("status", "script", "options"),
    [
        ("stopped", [call("files")], {"budget": {"calls": 1}}),
        ("waiting", [call("mail", to="ann")], {}),
        ("failed", [ModelError("down")], {}),
        ("failed", ["", ""], {}),
    ],
)
async def test_an_unfinished_run_replays_as_far_as_it_went_and_again_once_it_is_done(status, script, options):
    model, used = ScriptedModel([*script, "words"]), []
    handle = await solo(model, tools=[files, mail]).start("task", deps=used, **options)
    original, again = await handle.result(), await handle.replay()
    assert (again.status, again.reason, again.pending) == (status, original.reason, original.pending)
    assert len(model.requests) == len(script) and ("mail", "ann") not in used
    await (handle.deny(reason="No.") if status == "waiting" else handle.resume(budget={"calls": 5}))
    assert (await handle.replay()).output == "words"


async def test_a_plan_approved_before_a_cancellation_still_replays():
    agents = {"a": {"strategy": {"type": "plan", "approval": "always"}}, "b": {"tools": [mail]}, "c": {}}
    crew = Crew(model=ScriptedModel(calling(b=[call("mail", to="ann")])), agents=agents, protocol=CHAIN)
    handle = await crew.start("task", deps=[])
    await handle.result()
    for act in (handle.approve, handle.cancel, handle.resume, handle.approve):
        await act()
    assert (await handle.replay()).output == "words of c"


async def test_a_compacted_task_replays():
    def lengthy(page: int) -> str:
        return f"page {page} " * 300

    calls = iter([call("lengthy", page=n) for n in range(8)])
    model = ScriptedModel(
        lambda r: next(calls, "read") if r.tools else "a summary", context_window=4000, max_tokens=200
    )
    handle = await finished(solo(model, tools=[lengthy], memory={"summary": True}))
    assert any(message.kind == "model_call" and message.body.fresh for message in (await handle.result()).messages)
    assert (await handle.replay()).output == "read"


async def test_parallel_steps_replay_whatever_order_they_finished_in():
    async def last_first(request):
        await asyncio.sleep({"a": 0.03, "b": 0.01, "c": 0}[request.agent])
        return {"reasoning": "", "answer": request.agent}

    crew = Crew(model=ScriptedModel(last_first), agents=AGENTS, protocol=KINDS["vote"][0])
    assert (await (await finished(crew)).replay()).output["answer"] == "a"


ONE, TWO = step("one"), step("two", "b")
READER = {"tools": [files]}


@pytest.mark.parametrize(
    ("agent", "protocol", "where"),
    [
        (READER | {"instructions": "Be terse."}, steps(ONE, TWO), "at 'one#1' the prompt was .* and is now .*Be terse"),
        (READER, steps(ONE, TWO | {"task": "Other."}), "at 'two' the task was 'Do your part.*and is now 'Other.'"),
        (READER, steps(ONE, step("two", "c")), "'two' does not match the journal .agent: b then, c now"),
        (READER, steps(ONE, TWO | {"output": {"n": "int"}}), "'two' does not match the journal .reply type"),
        (READER, steps(ONE, TWO | {"needs": []}), "'two' does not match the journal .messages seen"),
        (READER, steps(ONE, TWO, step("three")), "at 'three' it needs a task for a"),
        (READER, steps(ONE, TWO, {"name": "f", "call": lambda: 1 / 0}), "at 'f' it needs a function"),
        (READER, steps(ONE, TWO) | {"result": "one"}, "the output was 'words of b', and is now 'words of a'"),
        (READER, steps(ONE), "it never reaches 'two'"),
        (READER | {"checks": [lambda reply: None]}, steps(ONE, TWO), "at 'one#2' it needs a check"),
        (READER | {"memory": {"episodic": True}}, steps(ONE, TWO), "it needs a search of memory"),
        ({"tools": [mail]}, steps(ONE, TWO), "at 'one#1.1' the tool was 'files', and is now 'not granted'"),
    ],
)
async def test_a_changed_crew_diverges_at_a_named_place(agent, protocol, where):
    model = ScriptedModel(calling(a=[call("files")]))
    handle = await finished(Crew(model=model, agents=AGENTS | {"a": READER}, protocol=steps(ONE, TWO)))
    changed = Crew(model=model, agents=AGENTS | {"a": agent}, protocol=protocol)
    with pytest.raises(RunError, match=f"run {handle.id} diverges from its journal: .*{where}"):
        await changed.attach(handle.id).replay()
    assert len(model.requests) == 3


async def test_a_failure_that_no_longer_happens_is_a_divergence():
    broken = [True]

    class Fragile(Protocol):
        async def play(self, run, task):
            reply = await run.ask("a", task)
            assert not broken, "it broke"
            return reply.body

    handle = await Crew(model=saying("words"), agents=AGENTS, protocol=Fragile()).start("task")
    assert (await handle.result()).status == (await handle.replay()).status == "failed"
    broken.clear()
    with pytest.raises(RunError, match=r"it now finishes.*it broke"):
        await handle.replay()


async def test_other_wording_in_the_stored_crews_code_is_only_a_warning():
    write("own.py", OWN)
    write("words", "Old words.")
    handle = await finished(load("{agents: {a: }, protocol: {type: './own.py:Own'}}", ScriptedModel(obliging)))
    write("words", "New words.")
    again = await (await default_runtime().find(handle.id)).replay()
    assert again.output == "words of a" and "'Old words.', and is now 'New words.'" in again.warnings[0]
