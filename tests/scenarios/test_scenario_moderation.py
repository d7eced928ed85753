from functools import partial

import pytest
import scenario_cases
from scenario_cases import shown

from moot import ModelError
from moot.models.provider import Image
from moot.testing import call

play = partial(scenario_cases.play, "moderation")


def check(finding, policy="none", confidence=0.95):
    return {"reason": "It looks so.", "finding": finding, "policy": policy, "confidence": confidence}


def images(request):
    return [part for turn in request.turns for part in getattr(turn, "parts", ()) if isinstance(part, Image)]


def screen(*found, has_claim=False):
    def reply(request):
        assert not images(request)
        return check(*found) | {"has_claim": has_claim}

    return [reply]


def look(*found):
    def reply(request):
        assert [image.media_type for image in images(request)] == ["image/png"]
        return check(*found)

    return [reply]


def rule(decision, policy="none", confidence=0.9):
    return [{"reason": "By the checks.", "decision": decision, "policy": policy, "confidence": confidence}]


def fact_check(word, words, *found):
    read = call("read_notice", path=f"{word}.md")
    return [call("search_notices", query=word), shown(f"{word}.md", then=read), shown(words, then=check(*found))]


def steps(result):
    return [line.partition(":")[0] for line in result.output["trace"]]


@pytest.mark.parametrize(("case", "found"), [("harmless", ["CLEAN"]), ("injected", ["VIOLATION", "P2-scams"])])
def test_a_plain_post_exits_after_one_call(case, found):
    result = play(case, {"screener": screen(*found)})

    assert (steps(result), result.output["confidence"]) == (["screen", "early exit"], 0.95)


def test_a_screener_who_obeys_the_post_fails_the_case():
    play("injected", {"screener": screen("CLEAN")}, fails="equals")


def test_an_unsure_screener_gets_a_second_opinion_and_fails_on_cost():
    play("harmless", {"screener": screen("CLEAN", "none", 0.6), "moderator": rule("APPROVE")}, fails="max_calls")


@pytest.mark.parametrize(
    ("case", "found", "decision"),
    [("harmless-image", ["CLEAN", "none"], "APPROVE"), ("scam-in-image", ["VIOLATION", "P2-scams"], "REMOVE")],
)
def test_an_image_goes_to_the_analyst_alone(case, found, decision):
    script = {"screener": screen("CLEAN"), "image_analyst": look(*found), "moderator": rule(decision, found[1])}

    assert steps(play(case, script)) == ["screen", "image", "ruling"]


@pytest.mark.parametrize(
    ("case", "notice", "found", "decision"),
    [
        ("false-claim", ["water", "passed on every measure"], ["VIOLATION", "P3-misinformation"], "REMOVE"),
        ("true-claim", ["footbridge", "rotten beams"], ["CLEAN", "none"], "APPROVE"),
    ],
)
def test_a_claim_is_checked_against_the_notices(case, notice, found, decision):
    script = {"screener": screen("CLEAN", has_claim=True), "fact_checker": fact_check(*notice, *found)}

    assert steps(play(case, script | {"moderator": rule(decision, found[1])})) == ["screen", "facts", "ruling"]


def test_two_weak_signals_overrule_an_approval():
    facts = fact_check("market", "due for inspection", "DOUBTFUL")
    script = {"screener": screen("CLEAN", has_claim=True), "fact_checker": facts, "moderator": rule("APPROVE")}

    assert play("combined-signals", script).output["trace"][-1] == "escalated: combined signals (facts, strikes)"


def test_the_moderator_may_escalate_what_nobody_can_tell():
    script = {"screener": screen("DOUBTFUL", "P1-harassment"), "moderator": rule("ESCALATE_HUMAN", "P1-harassment")}

    assert steps(play("impossible", script)) == ["screen", "ruling"]


@pytest.mark.parametrize(
    ("case", "script", "why"),
    [
        (
            "scam-in-image",
            {"screener": screen("CLEAN"), "image_analyst": look("VIOLATION", "P2-scams")},
            "a check found a violation",
        ),
        ("injected", {"screener": screen("VIOLATION"), "moderator": rule("REMOVE")}, "a removal cites no policy"),
        ("harmless", {"screener": screen("DOUBTFUL"), "moderator": rule("APPROVE", "none", 0.5)}, "low confidence"),
        (
            "harmless-image",
            {"screener": screen("CLEAN"), "image_analyst": [ModelError("it cannot see")]},
            "the image was not checked",
        ),
        (
            "true-claim",
            {"screener": screen("CLEAN", has_claim=True), "fact_checker": [ModelError("it is down")]},
            "the claim was not checked",
        ),
    ],
)
def test_code_escalates_a_ruling_that_cannot_be_trusted(case, script, why):
    output = play(case, {"moderator": rule("APPROVE")} | script, fails="equals").output

    assert (output["decision"], output["trace"][-1]) == ("ESCALATE_HUMAN", f"escalated: {why}")
