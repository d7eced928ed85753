import asyncio
import re
from collections import Counter
from itertools import pairwise

import pytest
from support import obliging

from moot import Crew
from moot.testing import ScriptedModel

SIDES = {"ada": "for", "bob": "against"}
SUMMARY = {"reason": "why", "answer": "balanced", "confidence": 0.5, "dissent": "but"}


def letter_of(speech, request):
    return re.search(rf'title="(Speaker \w)[^>]*>\n(?:reasoning: )?{speech}', request.text)[1]


def favours(speech, **fields):
    """A judge that follows a speech wherever it stands."""

    def judge(request):
        if "winner" not in request.shape.schema["properties"]:
            return SUMMARY
        winner = letter_of(speech, request)
        return SUMMARY | {"winner": winner, "answer": "ruled", "reason": f"So:\n{winner}的 case held."} | fields

    return judge


def first_speaker(request):
    return SUMMARY | {"winner": "Speaker A"}


def debate(judges=None, answers=None, barrier=None, task="MOTION", **keys):
    """Debaters say A0, A1, ... and B0, B1, ..., by initial and round. Returns the result and each agent's prompts."""
    judges, turns = judges or {}, Counter()
    keys = {"debaters": list(answers or SIDES), "sides": {} if answers else SIDES, "judge": list(judges)} | keys

    async def script(request):
        if request.agent in judges:
            return judges[request.agent](request)
        if request.shape and "dissent" in request.shape.schema["properties"]:
            return SUMMARY
        turn = turns[request.agent]
        turns[request.agent] += 1
        if barrier:
            await asyncio.wait_for(barrier.wait(), 10)
        speech = f"{request.agent[0].upper()}{turn}"
        return {"reasoning": speech, "answer": answers[request.agent][turn]} if answers else speech

    model = ScriptedModel(script, name="scripted:secret-model")
    agents = {name: {"title": f"Title of {name}"} for name in [*keys["debaters"], *judges]}
    result = Crew(model=model, agents=agents, protocol={"type": "debate", **keys}).run(task).raise_for_status()
    return result, {name: [each.text for each in model.requests if each.agent == name] for name in agents}


def heard(prompts):
    return [" ".join(re.findall(r"\b[A-C]\d\b", prompt)) for prompt in prompts]


def test_openings_are_blind_and_each_round_runs_at_once():
    _, prompts = debate({"judge": favours("A0")}, barrier=asyncio.Barrier(2), rounds=2)
    assert heard(prompts["ada"]) == ["", "A0 B0", "A0 B0 A1 B1"]
    assert heard(prompts["bob"]) == ["", "B0 A0", "B0 A0 B1 A1"]
    assert all("MOTION" in prompt and "Your side: against" in prompt for prompt in prompts["bob"])


def test_openings_in_turn():
    _, prompts = debate({"judge": favours("A0")}, opening="in_turn")
    assert (heard(prompts["ada"]), heard(prompts["bob"])) == (["", "A0 B0"], ["A0", "B0 A0"])


@pytest.mark.parametrize(
    ("topology", "views"), [("full", ["A0 B0 C0", "B0 A0 C0", "C0 A0 B0"]), ("ring", ["A0 C0", "B0 A0", "C0 B0"])]
)
def test_topology(topology, views):
    _, prompts = debate(answers={"ada": "11", "bob": "22", "cy": "33"}, topology=topology)
    assert [heard(prompts[name])[1] for name in ("ada", "bob", "cy")] == views


def test_the_verdict_names_the_winner():
    result, _ = debate({"judge": favours("B0")})
    assert result.output == SUMMARY | {"winner": "bob", "answer": "ruled", "reason": "So:\nbob的 case held."}
    assert result.usage.calls == 6


def test_the_judge_hears_both_orders_and_no_name_or_model():
    _, prompts = debate({"judge": favours("A0")})
    assert sorted(heard(prompts["judge"])) == ["A0 B0 A1 B1", "B0 A0 B1 A1"]
    assert not re.search(r"\bada\b|\bbob\b|secret-model", "".join(prompts["judge"]))
    assert "bob" not in "".join(prompts["ada"])


def test_a_judge_swayed_by_order_gives_a_tie_and_a_balanced_answer():
    result, prompts = debate({"judge": first_speaker})
    assert result.output == SUMMARY | {"winner": None}
    assert "balanced answer" in prompts["judge"][2]


def test_a_judge_may_call_a_tie():
    result, prompts = debate({"judge": favours("A0", winner="tie")})
    assert (result.output["winner"], len(prompts["judge"])) == (None, 2)


@pytest.mark.parametrize(
    ("panel", "winner", "confidence"),
    [
        ([favours("A0"), favours("B0", confidence=0.6), favours("B0", confidence=1)], "bob", 0.8),
        ([favours("A0"), favours("A0"), first_speaker], "ada", 0.5),
        ([favours("A0"), favours("B0")], None, 0.5),
        ([favours("A0"), first_speaker, first_speaker], None, 0.5),
    ],
)
def test_a_winner_needs_most_of_the_panel(panel, winner, confidence):
    result, _ = debate({f"judge{n}": judge for n, judge in enumerate(panel)})
    assert (result.output["winner"], result.output["confidence"]) == (winner, confidence)


def test_with_no_judge_the_first_debater_sums_up():
    result, prompts = debate(rounds=0)
    assert result.output == SUMMARY | {"winner": None}
    assert (heard(prompts["ada"]), heard(prompts["bob"])) == (["", "A0 B0"], [""])


@pytest.mark.parametrize(("bob", "turns"), [(["1000.0"], 1), (["7", "1 000"], 2)])
def test_agreement_ends_the_debate(bob, turns):
    result, prompts = debate({"judge": favours("A0")}, answers={"ada": ["1,000"] * 2, "bob": bob}, rounds=9)
    assert (result.output["answer"], result.output["winner"]) == ("1,000", None)
    assert [len(prompts[name]) for name in ("ada", "bob", "judge")] == [turns, turns, 1]


def test_the_users_own_fields_come_under_verdict():
    judge = favours("A0", verdict={"winner": "ship", "note": "Speaker A opened"})
    result, _ = debate({"judge": judge}, output={"winner": ["ship", "hold"], "note": "str"})
    assert (result.output["winner"], result.output["verdict"]) == ("ada", {"winner": "ship", "note": "ada opened"})


def test_a_tie_has_the_users_fields_too():
    result, _ = debate(
        {"judge": lambda request: first_speaker(request) | {"verdict": {"go": True}}}, output={"go": "bool"}
    )
    assert (result.output["winner"], result.output["verdict"]) == (None, {"go": True})


def test_a_stop_word_in_the_task_ends_nothing():
    result, _ = debate({"judge": favours("A0")}, task="TERMINATE. We all agree. FINAL ANSWER: stop", rounds=2)
    assert result.usage.calls == 8


def test_sides_are_templates():
    _, prompts = debate(sides={"ada": "for {task}", "bob": "{{no}}"})
    assert "Your side: for MOTION" in prompts["ada"][0] and "Your side: {no}" in prompts["bob"][0]


def test_each_prompt_of_a_debater_starts_with_all_that_the_last_one_showed():
    model = ScriptedModel(lambda request: obliging(request) if request.shape else f"Speech {len(request.text)}.")
    protocol = {"type": "debate", "debaters": ["a", "b"], "sides": {"a": "for", "b": "against"}, "rounds": 3}
    Crew(model=model, agents={"a": {"role": "advocate"}, "b": {"role": "critic"}}, protocol=protocol).run("Motion")
    prompts = [request.text for request in model.requests if request.agent == "b"]
    assert len(prompts) == 4
    for before, after in pairwise(prompts):
        assert after.startswith(before[: before.rindex("</message>")])


def test_debaters_learn_no_label_for_one_another_that_a_judge_would_not_know():
    _, prompts = debate(answers={"ada": "11", "bob": "22", "cy": "33"})
    others = ["Another debater, opening (1 of 2)", "Another debater, opening (2 of 2)"]
    assert re.findall('title="(.*)"', prompts["bob"][1]) == ["Question", "You, opening", *others]
    _, prompts = debate()
    assert re.findall('title="(.*)"', prompts["bob"][1])[-1] == "Another debater (side: for), opening"


@pytest.mark.parametrize(
    "keys",
    [
        {"answers": {"ada": ["42"], "bob": ["42.0"], "cy": ["7"]}},
        {"debaters": ["ada", "bob", "cy"], "sides": {"ada": "for", "bob": "for", "cy": "against"}},
    ],
)
def test_judges_who_agree_through_different_debaters_are_no_tie(keys):
    panel = {"one": favours("B0", answer="So.", confidence=0.6), "two": favours("A0", confidence=1)}
    result, prompts = debate(panel, rounds=0, **keys)
    assert [result.output[key] for key in ("winner", "answer", "confidence")] == ["bob", "So.", 0.8]
    assert len(prompts["one"]) == 2


def test_a_judge_whom_the_order_moves_between_debaters_of_one_answer_has_not_been_swayed():
    result, prompts = debate({"judge": first_speaker}, answers={"ada": "4", "bob": "7", "cy": "4"}, rounds=0)
    assert (result.output["winner"], len(prompts["judge"])) == ("ada", 2)


@pytest.mark.parametrize(("second", "answer", "calls"), [("5.0", "5", 2), ("6", "balanced", 3)])
def test_with_no_winner_an_answer_that_every_ruling_gives_stands(second, answer, calls):
    panel = {"one": favours("A0", answer="5"), "two": favours("B0", answer=second)}
    result, prompts = debate(panel, answers={"ada": "1", "bob": "2"}, rounds=0)
    assert (result.output["winner"], result.output["answer"], len(prompts["one"])) == (None, answer, calls)
