"""A person's message to a run under way."""

import asyncio

import pytest
from desk import calling, mail
from support import MOOT, bodies, moot, obliging, solo

from moot import Context, Crew, CrewError, ModelError, RunError, Runtime, tool
from moot.testing import ScriptedModel, call

NOTE = "Use metric units."


@tool(effect="read", cache=False)
async def interrupted(n: int, context: Context) -> str:
    """Its first call is when the person writes, from another process."""
    if n == 1:
        process = await asyncio.create_subprocess_exec(*MOOT, "steer", context.run, NOTE)
        assert await process.wait() == 0
    return "x" * 2000


@tool(effect="read", cache=False)
async def look(n: int, context: Context) -> str:
    if n == 1:
        await (await Runtime().find(context.run)).steer(NOTE)
    return "x" * 2000


def pair(using=look, calls=2, task_labels=None, **first):
    model = ScriptedModel(calling(first=[call(using.name, n=n) for n in range(1, calls + 1)]))
    steps = [{"name": name, "agent": name} for name in ("first", "second")]
    agents = {"first": {"tools": [using], **first}, "second": {}}
    return Crew(
        model=model, agents=agents, protocol={"type": "pipeline", "steps": steps}, task_labels=task_labels
    ), model


def times_shown(model):
    return [request.text.count(NOTE) for request in model.requests]


def test_it_reaches_the_agent_at_work_and_all_later_ones():
    crew, model = pair(interrupted)
    result = crew.run("Go")
    assert (times_shown(model), result.warnings, bodies(result, "steer")) == ([0, 1, 1, 1], [], [NOTE])
    assert NOTE in moot("show", result.run).stdout


async def test_a_resume_a_replay_and_a_fork_see_it_at_the_same_place():
    crew, model = pair()
    handle = await crew.start("Go", budget={"calls": 2})
    await handle.result()
    result = await handle.resume(budget={"calls": 9})
    assert times_shown(model) == [0, 1, 1, 1]
    assert model.requests[2].turns[:4] == model.requests[1].turns
    assert (await handle.replay()).output == result.output
    assert bodies(await (await handle.fork("second")).result(), "steer") == [NOTE]
    assert bodies(await (await handle.fork("first#1.1", edit="Seen.")).result(), "steer") == []
    assert times_shown(model)[4:] == [1, 0, 0, 0]


def test_it_outlasts_compaction():
    crew, _ = pair(calls=8, memory={"window": 1})
    replies = iter([*(call("look", n=n) for n in range(1, 9)), "Done.", "Done."])
    model = ScriptedModel(lambda request: next(replies))
    result = crew.model_copy(update={"model": model}).run("Go")
    assert any(each.fresh for each in bodies(result, "model_call"))
    assert times_shown(model) == [0] + [1] * 9


async def test_a_run_that_waits_gets_it_when_it_goes_on():
    model = ScriptedModel([call("mail", to="a@example.com"), "Sent."])
    handle = await solo(model, tools=[mail]).start("Go", deps=[])
    await handle.result()
    await handle.steer(NOTE)
    await handle.steer("And be brief.")
    assert (await handle.result()).status == "waiting"
    result = await handle.approve()
    assert (times_shown(model), bodies(result, "steer")) == ([0, 1], [NOTE, "And be brief."])
    with pytest.raises(RunError, match="is done"):
        await handle.steer(NOTE)


async def test_the_first_call_after_a_resume_has_it():
    crew, model = pair(calls=0)
    handle = await crew.start("Go", budget={"calls": 1})
    await handle.result()
    for bad in (" ", "x" * 10_001, None):
        with pytest.raises(CrewError, match="the message is"):
            await handle.steer(bad)
    await handle.steer(NOTE)
    await handle.resume(budget={"calls": 9})
    assert times_shown(model) == [0, 1]


async def test_one_that_no_model_reads_gives_a_warning():
    async def reply(request):
        await (await Runtime().find("r")).steer(NOTE)
        return obliging(request)

    result = await solo(ScriptedModel(reply)).arun("Go", run_id="r")
    assert result.warnings == [f"no model was called after this message came, so none has read it: {NOTE}"]


async def test_a_call_that_was_queued_or_is_tried_again_has_it():
    async def reply(request):
        if len(model.requests) == 1:
            await (await Runtime().find("r")).steer(NOTE)
            return ModelError("busy", retry=True, retry_after=0)
        return "Yes."

    model = ScriptedModel(reply, concurrency=1, retries=1)
    steps = [{"name": name, "agent": "a", "needs": []} for name in ("one", "two", "three")]
    crew = Crew(model=model, agents={"a": {}}, protocol={"type": "pipeline", "steps": steps})
    result = await crew.arun("Go", run_id="r")
    assert (times_shown(model)[2:], result.warnings) == ([1, 1], [])
    assert (await crew.attach("r").replay()).output == result.output


def test_it_has_the_labels_that_the_crew_gives_a_task():
    crew, _ = pair(task_labels=["untrusted"])
    assert [each.labels for each in crew.run("Go").messages if each.kind == "steer"] == [("untrusted",)]


def echo(prompt):
    return prompt


def test_a_function_member_is_shown_it():
    steps = [{"name": name, "agent": name} for name in ("first", "second")]
    agents = {"first": {"tools": [look]}, "second": {"call": echo}}
    model = ScriptedModel([call("look", n=1), "Done."])
    assert NOTE in Crew(model=model, agents=agents, protocol={"type": "pipeline", "steps": steps}).run("Go").output


def test_later_runs_of_its_thread_are_shown_it():
    steps = [{"name": name, "agent": name} for name in ("first", "second")]
    agents = {"first": {"tools": [look]}, "second": {"call": echo}}
    model = ScriptedModel([call("look", n=1), "Done.", "Done again."])
    crew = Crew(model=model, agents=agents, protocol={"type": "pipeline", "steps": steps})
    crew.run("Go", thread="t")
    later = crew.run("Again", thread="t")
    assert (NOTE in model.requests[-1].turns[0].text, later.warnings) == (True, [])
    assert f"Go\nSent while the work on that message was under way: {NOTE}\n\nThe answer:" in later.output
