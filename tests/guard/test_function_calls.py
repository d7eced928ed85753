"""A function that was cut off is never called again unawares, and none outlives its run."""

import asyncio
from contextlib import suppress

import pytest
from click.testing import CliRunner
from support import bodies, solo

from moot import Crew, tool
from moot.cli import main
from moot.testing import ScriptedModel, call


def cut_off(kind, idempotent, wrap=lambda function: function, **step):
    """A crew whose function hangs the first time, and the list of its calls."""
    calls = []

    async def charge():
        calls.append(len(calls))
        await asyncio.sleep(0 if calls[1:] else 60)
        return {"sum": 1} if step else "Charged."

    settings = {"call": wrap(charge), "idempotent": idempotent}
    if kind == "step":
        return Crew(protocol={"type": "pipeline", "steps": [{"name": "pay", **settings, **step}]}), calls
    steps = [{"name": "pay", "agent": "till", **step}]
    return Crew(agents={"till": settings}, protocol={"type": "pipeline", "steps": steps}), calls


async def resumed(crew, calls):
    handle = await crew.start("Go")
    while not calls:
        await asyncio.sleep(0.01)
    await handle.cancel()
    return handle, await handle.resume()


@pytest.fixture(params=["step", "member"])
def kind(request):
    return request.param


async def test_with_no_word_on_it_it_is_called_again_with_a_warning(kind):
    crew, calls = cut_off(kind, None)
    _, result = await resumed(crew, calls)
    assert (result.output, calls) == ("Charged.", [0, 1])
    assert "charge was called again" in result.warnings[0] and "`idempotent: true`" in result.warnings[0]


async def test_an_idempotent_one_is_called_again(kind):
    _, result = await resumed(*cut_off(kind, True))
    assert (result.output, result.warnings) == ("Charged.", [])


@pytest.mark.parametrize("how", [{"idempotent": False}, {"idempotent": None, "wrap": tool(effect="act")}])
async def test_any_other_is_in_doubt(kind, how):
    crew, calls = cut_off(kind, **how)
    handle, result = await resumed(crew, calls)
    assert ([(each.kind, each.tool) for each in result.pending], calls) == ([("in_doubt", "charge")], [0])
    assert "may or may not have taken effect" in (await handle.deny()).reason
    assert (await handle.resume()).status == "waiting"
    assert ((await handle.approve()).output, calls) == ("Charged.", [0, 1])
    assert (await handle.replay()).output == "Charged."
    fork = await handle.fork("pay")
    assert "this is a fork" in (await fork.result()).pending[0].rule


async def test_a_person_may_give_its_result(kind):
    crew, calls = cut_off(kind, False, output={"sum": "int"})
    handle, _ = await resumed(crew, calls)
    assert (await handle.answer(None, "no idea")).status == "failed"
    await handle.resume()
    assert ((await handle.answer(None, '{"sum": 5}')).output, calls) == ({"sum": 5}, [0])


async def test_one_that_the_seconds_budget_cut_off_is_in_doubt(skip_time):
    def slowly(charge):
        async def slow():
            skip_time(30)
            return await charge()

        return slow

    crew, calls = cut_off("step", False, slowly)
    stopped = await crew.arun("Go", budget={"seconds": 30})
    result = await crew.attach(stopped.run).resume(budget={"seconds": 90})
    assert (stopped.status, result.pending[0].kind, calls) == ("stopped", "in_doubt", [0])


@pytest.mark.parametrize("end", ["timeout", "seconds", "cancel"])
@pytest.mark.parametrize("catches", [asyncio.CancelledError, BaseException])
async def test_a_tool_that_catches_its_cancellation_is_stopped_all_the_same(end, catches, skip_time):
    began, ended = asyncio.Event(), asyncio.Event()

    @tool(effect="read", timeout=30 if end == "timeout" else 90)
    async def stubborn() -> str:
        began.set()
        skip_time(30)
        try:
            for _ in range(5):
                with suppress(catches):
                    await asyncio.sleep(60)
            return "Late."
        finally:
            ended.set()

    crew = solo(ScriptedModel([call("stubborn"), "Gave up."]), tools=[stubborn])
    handle = await crew.start("Go", budget={"seconds": 30} if end == "seconds" else {})
    await began.wait()
    result = await (handle.cancel() if end == "cancel" else handle.result())
    await ended.wait()
    assert result.status == {"timeout": "done", "seconds": "stopped", "cancel": "cancelled"}[end]
    assert [each.error for each in bodies(result, "tool_result")] == (["timeout"] if end == "timeout" else [])


def test_a_tools_traceback_is_for_its_author_and_not_for_the_model(caplog):
    @tool(effect="write")
    def fragile() -> str:
        return {}["missing"]

    model = ScriptedModel([call("fragile"), "Sorry."])
    result = solo(model, tools=[fragile]).run("Go")
    for shown in (CliRunner().invoke(main, ["show", result.run, "--calls"]).output, caplog.text):
        assert 'return {}["missing"]' in shown and "test_function_calls.py" in shown
    assert "Traceback" not in model.requests[1].text
