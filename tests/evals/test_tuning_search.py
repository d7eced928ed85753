"""`Scenario.tune`: what it picks, what it claims, and what it pays."""

import random
import re
from collections import Counter
from datetime import date

import pytest
from desk import mail

from moot import Crew, CrewError, ModelError, Runtime
from moot.evals import Scenario
from moot.testing import ScriptedModel, call


def model(name, dollars, right, asked=None):
    """It knows the answer to the questions whose numbers `right` accepts."""

    def answer(request):
        number = int(re.search(r"Question (\d+)", request.text)[1])
        if asked is not None:
            asked[name, number] += 1
        reply = "yes" if right(number) else "no"
        return {"steps": ["I see."], "answer": reply} if request.shape else reply

    return ScriptedModel(answer, name=f"scripted:{name}", price={"input": dollars, "output": dollars})


def scenario(original, cases=80, protocol=None, **more):
    protocol = protocol or {"type": "pipeline", "steps": [{"name": "answer", "agent": "a"}]}
    crew = Crew(model=original, agents={"a": {}}, protocol=protocol)
    rows = [{"task": f"Question {number}"} for number in range(cases)]
    return Scenario(crew=crew, cases=rows, expect={"equals": "yes"}, **more)


def tuned(original, *rivals, cases=80, **options):
    return scenario(original, cases, tune={"model": list(rivals)}).tune(**options)


def mostly(number):
    return number % 10 != 0


def test_it_picks_the_cheapest_that_is_no_worse_and_drops_the_poor_early():
    asked = Counter()
    poor, cheap, dearer = (
        model("poor", 1, lambda n: False, asked),
        model("cheap", 2, mostly, asked),
        model("dearer", 5, mostly, asked),
    )
    found = tuned(model("dear", 10, mostly, asked), poor, cheap, dearer)
    assert (found.changed, found.cheaper, found.better, found.best.name) == (True, True, False, found.tried[2].name)
    assert found.best.usd_per_case == pytest.approx(found.original.usd_per_case / 5)
    assert (found.best.cases, found.best.rate, found.difference.rate) == (40, found.original.rate, 0)
    assert Counter(name for name, _ in asked) == {"dear": 80, "cheap": 80, "poor": 16, "dearer": 16}
    assert (max(asked.values()), found.spent.calls) == (1, len(asked))
    assert [each.name for each in found.frontier] == [each.name for each in found.tried[1:3]]
    assert (found.verdict, found.cases_needed) == ("unsure", 600)


def test_a_pick_that_the_held_out_cases_refute_is_not_taken():
    asked = Counter()
    tuned(model("dear", 10, mostly), model("probe", 1, mostly, asked))
    searched = {number for _, number in list(asked)[:40]}
    found = tuned(model("dear", 10, lambda n: True), model("lucky", 1, searched.__contains__))
    assert (found.changed, found.best, found.rejected.rate, found.tried[1].rate) == (False, found.original, 0, 1)


def test_the_other_aims():
    original = model("middle", 5, lambda n: n % 2)
    rivals = model("poor", 1, lambda n: n % 4 == 0), model("good", 10, mostly), model("best", 50, lambda n: True)
    reaching = tuned(original, *rivals, min_pass=0.7)
    assert (reaching.best.name, reaching.verdict, reaching.better) == (reaching.tried[2].name, "met", True)
    within = tuned(original, *rivals, max_usd=reaching.best.usd_per_case * 1.5)
    assert (within.best.name, within.verdict) == (reaching.best.name, "met")
    assert tuned(original, rivals[0], min_pass=0.9).verdict == "missed"
    assert tuned(original, *rivals, max_usd=0).verdict == "missed"


def test_calls_are_shared_but_ballots_and_repeats_are_not():
    asked, chance = Counter(), random.Random(1)
    voter = model("voter", 1, lambda n: chance.random() < 0.7, asked)
    sizes = {"protocol.voters": [["a"] * size for size in (1, 3)]}
    found = scenario(voter, 16, {"type": "vote", "voters": ["a"] * 5}, tune=sizes, repeats=2).tune()
    assert (set(asked.values()), found.spent.calls) == ({10}, 160)
    assert [each.calls_per_case for each in found.tried] == [5, 1, 3]
    assert found.tried[2].usd_per_case == pytest.approx(3 * found.tried[1].usd_per_case, rel=0.01)
    assert found.spent.usd == pytest.approx(32 * found.tried[0].usd_per_case, rel=0.02)


async def test_it_keeps_to_its_budget_and_goes_on_the_next_day_with_nothing_paid_twice(monkeypatch):
    class Tomorrow(date):
        today = staticmethod(lambda: date(2040, 1, 2))

    asked = Counter()
    sizes = {"protocol.voters": [["a"], ["a"] * 2]}
    search = scenario(model("voter", 1, mostly, asked), 16, {"type": "vote", "voters": ["a"] * 3}, tune=sizes)
    for calls in (10, 24):
        stopped = await search.atune(budget={"calls": calls})
        assert (stopped.status, stopped.best, stopped.spent.calls, asked.total()) == ("stopped", None, calls, calls)
    monkeypatch.setattr("moot.runtime.start.date", Tomorrow)
    found = await search.atune(budget={"calls": 48})
    assert (found.status, found.id, set(asked.values())) == ("done", stopped.id, {3})
    reused = await Runtime().find(found.best.run)
    assert ((await reused.replay()).status, (await reused.result()).usage.calls) == ("done", 1)
    assert (await search.atune(id=found.id, min_pass=0.5)).spent.calls == 48
    with pytest.raises(CrewError, match="id of a search"):
        await search.aevaluate(id=found.id)


def test_actions_are_simulated():
    def clerk(name):
        script = lambda request: "yes" if len(request.turns) > 1 else call("mail", to="a@example.com")  # noqa: E731
        return ScriptedModel(script, name=f"scripted:{name}")

    crew = Crew(
        model=clerk("a"),
        agents={"a": {"tools": [mail]}},
        protocol={"type": "pipeline", "steps": [{"name": "s", "agent": "a"}]},
    )
    rows, sent = [{"task": f"Mail {n}"} for n in range(4)], []
    search = Scenario(
        crew=crew, cases=rows, expect={"equals": "yes"}, approvals="approve", tune={"model": [clerk("b")]}
    )
    found = search.tune(deps=sent)
    assert (found.best.rate, found.cost_in, sent) == (1, "tokens", [])


def test_a_model_that_is_down_is_not_taken_for_a_cheap_one():
    down = ScriptedModel(lambda request: ModelError("no such model"), name="scripted:down")
    found = tuned(model("dear", 10, lambda n: False), down, cases=8)
    assert (found.changed, "no such model" in found.warnings[-1]) == (False, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cases": 3}, "at least 4"),
        ({"min_pass": 90}, "from 0 to 1"),
        ({"max_usd": -1}, "dollars"),
        ({"min_pass": 0.5, "max_usd": 1}, "one aim"),
    ],
)
def test_what_cannot_work_is_refused(options, message):
    with pytest.raises(CrewError, match=message):
        tuned(model("a", 1, mostly), model("b", 1, mostly), **options)


def test_a_cheap_crew_that_may_have_been_unlucky_is_named():
    found = tuned(model("dear", 10, lambda n: True), model("cheap", 1, lambda n: n % 16))
    assert (found.changed, found.near_miss, found.cases_needed > 80) == (False, found.tried[1], True)


def flaky(name, dollars, down):
    def answer(request):
        is_down = down(int(re.search(r"Question (\d+)", request.text)[1]))
        return ModelError("overloaded") if is_down else {"steps": ["So."], "answer": "yes"} if request.shape else "yes"

    return ScriptedModel(answer, name=f"scripted:{name}", price={"input": dollars, "output": dollars})


def test_the_originals_outage_is_no_gain_for_another():
    down = set(range(0, 80, 2))
    search = scenario(flaky("dear", 10, down.__contains__), tune={"model": [model("cheap", 1, lambda n: True)]})
    stopped = search.tune()
    assert (stopped.status, stopped.best, "overloaded" in stopped.reason) == ("failed", None, True)
    asked = Counter()
    tuned(model("dear", 10, mostly), model("probe", 1, mostly, asked), fresh=True)
    down.clear()
    down.update(number for _, number in list(asked)[-3:])
    found = search.tune()
    assert (found.id, found.held_out_cases, found.original.rate, found.difference.rate) == (stopped.id, 37, 1, 0)


def test_a_vote_whose_voters_are_down_is_not_taken_for_a_cheap_one():
    agents = {"a": {}, "down": {"model": flaky("down", 5, lambda n: True)}}
    crew = Crew(
        model=flaky("up", 10, lambda n: False), agents=agents, protocol={"type": "vote", "voters": ["a"] * 3, "lead": 2}
    )
    rows = [{"task": f"Question {number}"} for number in range(8)]
    found = Scenario(
        crew=crew, cases=rows, expect={"equals": "yes"}, tune={"protocol.voters": [["down", "down", "a"]]}
    ).tune()
    assert (found.changed, found.frontier, "overloaded" in found.warnings[-1]) == (False, found.tried[:1], True)


def test_repeated_cases_are_no_new_evidence():
    crew, rows = scenario(model("a", 1, lambda n: True)).crew, [{"task": f"Question {n % 4}"} for n in range(120)]
    found = Scenario(crew=crew, cases=rows, expect={"equals": "yes"}, tune={"model.top_p": [0.5]}).tune(min_pass=0.9)
    assert (found.held_out_cases, found.verdict, found.warnings[0][:3]) == (2, "unsure", "116")
