import asyncio
import random

import pytest
from support import bodies, obliging, solo

from moot import Crew, CrewError, Usage, tool
from moot.core.errors import ModelError
from moot.models import ModelReply
from moot.testing import ScriptedModel, call

PRICE = {"input": 10, "output": 50}


def fan(model, width, budget=None, **agent):
    step = {"name": "each", "agent": "a", "task": "Item {item}", "for_each": list(range(width))}
    return Crew(model=model, agents={"a": agent}, protocol={"type": "pipeline", "steps": [step]}, budget=budget or {})


async def test_calls_are_exact_in_parallel_and_kept_across_resumes():
    model = ScriptedModel(obliging)
    crew = fan(model, 10, {"calls": 4})
    stopped = await crew.arun()
    assert (stopped.status, stopped.usage.calls, len(model.requests)) == ("stopped", 4, 4)
    assert stopped.reason == "the run's budget of 4 calls is spent; resume with a higher 'calls'"
    assert len(stopped.output) == 4
    handle = crew.attach(stopped.run)
    assert ((await handle.resume()).status, len(model.requests)) == ("stopped", 4)
    assert (await handle.resume(budget={"calls": 7})).usage.calls == 7
    assert (await handle.resume()).reason.startswith("the run's budget of 7 calls")
    assert ((await handle.resume(budget={"calls": 10})).status, len(model.requests)) == ("done", 10)


def test_a_stopped_debate_says_what_it_has_and_lacks():
    result = Crew.load("debate", model=ScriptedModel(obliging)).run("Motion", budget={"calls": 2})
    assert result.output == {"opening/pro": "words of pro", "opening/con": "words of con"}
    assert result.missing == ["rebuttal-1/pro", "rebuttal-1/con", "verdict"]


def test_every_attempt_is_a_call():
    busy = ModelError("busy", retry=True, retry_after=0)
    result = solo(ScriptedModel([busy, busy, "late"], retries=5)).run("go", budget={"calls": 2})
    assert (result.status, result.usage.calls) == ("stopped", 2)


def test_a_run_has_500_calls_unless_told_otherwise():
    step = {"name": "each", "agent": "a", "task": "{item}", "for_each": list(range(501)), "max_items": 501}
    crew = Crew(model=ScriptedModel(obliging), agents={"a": {}}, protocol={"type": "pipeline", "steps": [step]})
    assert crew.run().usage.calls == 500


@pytest.mark.parametrize("seed", range(20))
async def test_parallel_agents_never_overshoot_tokens_or_dollars(seed):
    chance = random.Random(seed)

    async def ramble(request):
        await asyncio.sleep(chance.random() / 500)
        return "word " * chance.randrange(1, 400)

    budget = chance.choice([{"tokens": chance.randrange(100, 3000)}, {"usd": chance.uniform(0.001, 0.1)}])
    result = await fan(ScriptedModel(ramble, price=PRICE, max_tokens=600), 20, budget).arun()
    assert result.status == "stopped"
    assert result.usage.tokens <= budget.get("tokens", float("inf"))
    assert result.usage.usd <= budget.get("usd", float("inf"))


def test_calls_wait_for_reservations_in_flight_instead_of_stopping():
    result = fan(ScriptedModel(obliging, max_tokens=1000), 10, {"tokens": 1500}).run()
    assert (result.status, result.usage.calls) == ("done", 10)


async def test_the_output_limit_shrinks_and_a_reply_that_it_cut_is_asked_for_again():
    essay = "word " * 400
    with ScriptedModel([essay, essay]) as model:
        crew = solo(model)
        stopped = await crew.arun("go", budget={"tokens": 300})
        assert stopped.status == "stopped"
        assert 16 <= model.requests[0].max_tokens < 300
        assert (await crew.attach(stopped.run).resume(budget={"tokens": 9000})).output == essay.strip()


def test_an_estimate_that_fell_short_is_reported():
    model = ScriptedModel([ModelReply(text="hi", usage=Usage(input_tokens=5000, output_tokens=1))])
    result = solo(model).run("go", budget={"tokens": 1000})
    assert "an estimate fell short" in result.warnings[0]


async def test_a_call_lost_in_flight_keeps_its_reservation():
    model = ScriptedModel([ModelError("reset", maybe_billed=True), "fine"], max_tokens=800)
    crew = solo(model)
    failed = await crew.arun("go", budget={"tokens": 1000})
    assert "held for calls that never reported their usage" in (await crew.attach(failed.run).resume()).reason


async def test_one_lost_call_does_not_use_up_a_tight_budget():
    crew = solo(ScriptedModel([ModelError("reset", maybe_billed=True), "fine"], price=PRICE))
    failed = await crew.arun("go", budget={"usd": 0.15})
    assert (await crew.attach(failed.run).resume()).output == "fine"


async def test_a_run_out_of_time_says_the_same_when_resumed(skip_time):
    async def slow(request):
        if "rebuttal" in request.text:
            skip_time(30)
            await asyncio.Event().wait()
        return "words"

    crew = Crew.load("debate", model=ScriptedModel(slow))
    stopped = await crew.arun("Motion", budget={"seconds": 30})
    assert (await crew.attach(stopped.run).resume()).model_dump() == stopped.model_dump()


async def test_an_agents_budget_stops_the_run_and_can_be_raised():
    crew = fan(ScriptedModel(obliging), 3, budget={"calls": 50})
    stopped = await crew.arun(budget={"a.calls": 2})
    assert stopped.reason == "a's budget of 2 calls is spent; resume with a higher 'a.calls'"
    assert (await crew.attach(stopped.run).resume(budget={"a.calls": 3})).status == "done"


@pytest.mark.parametrize("limit", ["seconds", "solo.seconds"])
async def test_a_time_limit_cancels_the_call_in_flight(limit, skip_time):
    async def forever(request):
        skip_time(30)
        await asyncio.Event().wait()

    crew = solo(ScriptedModel([forever, "at last"]))
    stopped = await crew.arun("go", budget={limit: 30})
    assert stopped.status == "stopped"
    assert f"higher '{limit}'" in stopped.reason
    assert (await crew.attach(stopped.run).resume()).usage.calls == 1
    assert (await crew.attach(stopped.run).resume(budget={limit: 90})).output == "at last"


@pytest.mark.parametrize("limit", ["seconds", "solo.seconds"])
async def test_a_time_limit_cancels_a_tool_in_flight(limit, skip_time):
    async def hang():
        skip_time(30)
        await asyncio.Event().wait()

    crew = solo(ScriptedModel([call("hang")]), tools=[tool(hang, effect="read", timeout=3600)])
    assert (await crew.arun("go", budget={limit: 30})).status == "stopped"


async def test_time_between_stretches_is_not_spent(skip_time):
    crew = fan(ScriptedModel(obliging), 2, {"seconds": 30, "calls": 1})
    stopped = await crew.arun()
    skip_time(30)
    assert (await crew.attach(stopped.run).resume(budget={"calls": 2})).status == "done"


def test_usage_is_the_sum_of_the_calls():
    result = Crew.load("debate", model=ScriptedModel(obliging, price=PRICE)).run("Motion")
    each = [reply.usage for reply in bodies(result, "model_reply")]
    read, written = sum(usage.input_tokens for usage in each), sum(usage.output_tokens for usage in each)
    assert (result.usage.calls, result.usage.input_tokens, result.usage.output_tokens) == (len(each), read, written)
    assert result.usage.usd == pytest.approx((read * 10 + written * 50) / 1e6)


def test_a_dollar_budget_needs_a_price():
    with pytest.raises(CrewError, match=r"no price is known for openai:home-made.*price: \{input"):
        fan("openai:home-made", 1, {"usd": 1})


@pytest.mark.parametrize(("budget", "words"), [({"cals": 1}, "'calls'"), ({"sol.calls": 1}, "'solo'")])
def test_a_misspelt_budget_is_refused(budget, words):
    with pytest.raises(CrewError, match=f"did you mean {words}"):
        solo(ScriptedModel([])).run("go", budget=budget)
