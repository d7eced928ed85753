"""After a crash at any point, a resumed run makes no committed call again and ends as an unbroken run would."""

import asyncio
import json
import os
import random
import signal
import sys
from collections import Counter
from pathlib import Path

import forked
import pytest
from support import bodies, importing_tests, obliging, solo
from sweeps import slow_but

from moot import Crew, RunError, Runtime, tool
from moot.core.errors import ModelError
from moot.testing import ScriptedModel, call

VICTIM = Path(__file__).with_name("kill_at_each_write.py")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="the victims are forked")
@pytest.mark.parametrize("name", slow_but(["pipeline"], ["debate", "pipeline", "hierarchy"]))
def test_a_kill_after_each_journal_write_changes_nothing(name):
    report = forked.run([sys.executable, VICTIM, name], env=importing_tests(), check=True)
    whole, *trials = map(json.loads, report.stdout.splitlines())
    assert whole["status"] == "done"
    assert len(trials) >= len(whole["asked"]) >= 6
    for trial in trials:
        assert trial["signal"] == signal.SIGKILL
        assert (trial["status"], trial["output"], trial["warnings"]) == ("done", whole["output"], whole["warnings"])
        assert Counter(trial["committed"] + trial["asked"]) == Counter(whole["asked"])
    assert len({len(trial["committed"]) for trial in trials}) >= 4


def chain(model, steps=3):
    steps = [{"name": f"s{n}", "agent": "a"} for n in range(1, steps + 1)]
    return Crew(name="chain", model=model, agents={"a": {}}, protocol={"type": "pipeline", "steps": steps})


class Stall:
    """A scripted reply that never comes."""

    def __init__(self):
        self.reached, self.cancelled = asyncio.Event(), False

    async def __call__(self, request):
        self.reached.set()
        try:
            await asyncio.Event().wait()
        finally:
            self.cancelled = True


async def interrupt(crew, stall, **options):
    running = asyncio.create_task(crew.arun("go", **options))
    await stall.reached.wait()
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running


async def test_an_interruption_during_the_third_call_pays_for_one_more():
    stall = Stall()
    with ScriptedModel(["one", "two", stall, "three"]) as model:
        crew = chain(model)
        await interrupt(crew, stall, run_id="r")
        stopped = await crew.attach("r").result()
        assert (stopped.status, stopped.output, stopped.missing) == ("interrupted", {"s1": "one", "s2": "two"}, ["s3"])
        assert stall.cancelled
        result = await crew.arun("go", run_id="r")
    assert (result.status, result.output, result.usage.calls) == ("done", "three", 4)


async def test_recover_resumes_only_this_crews_interrupted_runs():
    stalls = Stall(), Stall()
    crew, other = chain(ScriptedModel([stalls[0], "mine"]), 1), solo(ScriptedModel([stalls[1]]))
    await interrupt(crew, stalls[0], scope="user-1")
    await interrupt(other, stalls[1])
    (handle,) = await crew.recover()
    assert (handle.scope, (await handle.result()).output) == ("user-1", "mine")
    assert await crew.recover() == []


def test_a_repeated_run_id_returns_the_result_without_a_call():
    with ScriptedModel(["once", "elsewhere"]) as model:
        crew = chain(model, 1)
        first, again = crew.run("go", run_id="order-7"), crew.run("go", run_id="order-7")
        assert first.model_dump() == again.model_dump()
        assert crew.run("go", run_id="order-7", scope="other").output == "elsewhere"


def test_a_run_id_is_not_for_another_task_or_crew():
    model = ScriptedModel(obliging)
    chain(model, 1).run("go", run_id="r")
    with pytest.raises(RunError, match="another task"):
        chain(model, 1).run("stop", run_id="r")
    with pytest.raises(RunError, match="another crew"):
        chain(model, 2).run("go", run_id="r")


async def test_starting_one_id_many_times_at_once_runs_it_once():
    with ScriptedModel(["once"]) as model:
        crew = chain(model, 1)
        handles = await asyncio.gather(*(crew.start("go", run_id="r") for _ in range(10)))
        assert {(await handle.result()).output for handle in handles} == {"once"}


async def test_an_outage_is_not_replayed_as_an_answer():
    with ScriptedModel(["one", ModelError("down"), "two"]) as model:
        crew = chain(model, 2)
        failed = await crew.arun("go")
        assert (failed.status, failed.output) == ("failed", {"s1": "one"})
        assert "down" in failed.reason
        assert (await crew.attach(failed.run).resume()).output == "two"


async def test_resuming_after_failed_repairs_asks_again():
    with ScriptedModel(["no", "no", "no", {"n": 1}]) as model:
        crew = solo(model, output={"n": "int"})
        failed = await crew.arun("go")
        assert failed.status == "failed"
        assert (await crew.attach(failed.run).resume()).output == {"n": 1}


async def test_a_changed_crew_is_refused_and_the_original_still_resumes():
    model = ScriptedModel(obliging)
    crew = chain(model)
    stopped = await crew.arun("go", budget={"calls": 1})
    steps = [{"name": "s1", "agent": "b"}]
    changed = Crew(name="chain", model=model, agents={"b": {}}, protocol={"type": "pipeline", "steps": steps})
    refused = await changed.attach(stopped.run).resume(budget={"calls": 9})
    assert refused.status == "failed"
    assert "step 's1' does not match the journal (agent: a then, b now)" in refused.reason
    assert (await crew.attach(stopped.run).resume()).usage.calls == 3


@pytest.mark.parametrize("seed", range(10))
async def test_parallel_steps_keep_their_own_answers_across_resumes(seed):
    chance = random.Random(seed)

    async def echo(request):
        await asyncio.sleep(chance.random() / 200)
        return request.turns[0].text

    step = {"name": "each", "agent": "a", "task": "{item}", "for_each": list("abcdefgh")}
    crew = Crew(model=ScriptedModel(echo), agents={"a": {}}, protocol={"type": "pipeline", "steps": [step]})
    result = await crew.arun(budget={"calls": 3})
    for calls in (5, 8):
        assert result.status == "stopped"
        result = await crew.attach(result.run).resume(budget={"calls": calls})
    assert (result.output, result.usage.calls) == (list("abcdefgh"), 8)


async def test_a_live_owner_is_not_replaced():
    stall = Stall()
    crew = chain(ScriptedModel([stall]), 1)
    handle = await crew.start("go")
    await stall.reached.wait()
    async with Runtime() as second:
        with pytest.raises(RunError, match="already running"):
            await crew.attach(handle.id, runtime=second).resume()
        assert await crew.recover(runtime=second) == []


async def test_cancel_reaches_another_runtime_and_is_final_until_resumed():
    stall = Stall()
    with ScriptedModel(["one", stall, "two"]) as model:
        crew = chain(model, 2)
        handle = await crew.start("go", run_id="r")
        await stall.reached.wait()
        async with Runtime() as second:
            assert (await (await second.find("r")).cancel()).status == "cancelled"
        assert stall.cancelled
        assert (await handle.result()).output == {"s1": "one"}
        assert (await crew.arun("go", run_id="r")).status == "cancelled"
        assert await crew.recover() == []
        assert (await handle.resume()).output == "two"


async def test_no_tool_starts_after_a_cancel():
    ran = []

    @tool(effect="write")
    def save():
        ran.append(1)

    async def cancel_then_call(request):
        async with Runtime() as second:
            cancelling = asyncio.create_task((await second.find("r")).cancel())
            await asyncio.sleep(0.02)
            cancelling.cancel()
        return call("save")

    crew = solo(ScriptedModel([cancel_then_call]), tools=[save])
    assert ((await crew.arun("go", run_id="r")).status, ran) == ("cancelled", [])


async def test_cancelling_a_finished_run_changes_nothing():
    crew = chain(ScriptedModel(["one"]), 1)
    done = await crew.arun("go")
    assert (await crew.attach(done.run).cancel()).status == "done"
    assert (await crew.attach(done.run).resume()).usage.calls == 1


async def test_cancelling_a_stopped_run_keeps_what_it_achieved():
    crew = chain(ScriptedModel(["one"]))
    stopped = await crew.arun("go", budget={"calls": 1})
    cancelled = await crew.attach(stopped.run).cancel()
    assert (cancelled.status, cancelled.output) == ("cancelled", {"s1": "one"})
    assert [status.status for status in bodies(cancelled, "status")] == ["running", "stopped", "cancelled"]
