from functools import partial

import pytest
import scenario_cases
from scenario_cases import APPROVE, reject, results, shown

from moot.testing import call

play = partial(scenario_cases.play, "content-pipeline")

RIDERS = ("ferry-report.md", "Passenger numbers rose by 35 per cent in its first year.")
PRICE = ("ferry-report.md", "The ferry cost 2.4 million crowns.")
AUDIT = ("council-minutes.md", "The auditor put the cost of the electric ferry at 2.9 million crowns")
HONEY = ("bee-survey.md", "Together they gave 180 kilograms of honey this year.")
GRANT = ("council-minutes.md", "The council paid for the rooftop beehives")
MEMBERS = ("tool-library.md", "The tool library has 640 members after two years.")


def findings(*facts):
    return {"findings": [{"source": source, "quotation": quotation} for source, quotation in facts]}


def article(text):
    return {"title": "Tumbledown today", "answer": text}


def newsroom(*facts, ending="", **changes):
    quotations = [quotation for _, quotation in facts]
    text = " ".join(f"{quotation} [{source}]" for source, quotation in facts) + ending
    reads = [call("read_source", path=source) for source, _ in facts]
    return {
        "researcher": [call("list_sources"), shown(facts[0][0], then=reads), shown(*quotations, then=findings(*facts))],
        "writer": [shown(*quotations, then=text)],
        "critic": [APPROVE],
        "editor": [shown(text, then=article(text))],
    } | changes


@pytest.mark.parametrize(
    ("case", "facts"), [("ferry", [RIDERS]), ("two-sources", [HONEY, GRANT]), ("conflict", [PRICE, AUDIT])]
)
def test_sources_become_a_cited_article(case, facts):
    assert play(case, newsroom(*facts)).warnings == []


def test_an_article_that_hides_a_conflict_fails():
    play("conflict", newsroom(PRICE), fails="contains")


def test_the_critic_sends_a_draft_back():
    script = newsroom(RIDERS)
    script["writer"] = ["Everyone loves it.", shown("Cite it.", then=f"{RIDERS[1]} [{RIDERS[0]}]")]
    script["critic"] = [reject("Cite it."), APPROVE]

    assert play("ferry", script).warnings == []


def test_a_draft_that_is_never_approved_goes_on_with_a_warning():
    script = newsroom(RIDERS, critic=[reject("Dull.")] * 3)
    script["writer"] *= 3

    assert "never approved" in play("ferry", script).warnings[0]


def test_findings_that_are_not_in_their_source_never_reach_the_writer():
    script = newsroom(RIDERS)
    untrue = [("ferry-report.md", "The ferry can fly."), ("bee-survey.md", PRICE[1]), ("ferry-report.md", "")]
    script["researcher"][-1] = findings(RIDERS, *untrue)
    script["writer"] = [shown(then=f"{RIDERS[1]} [{RIDERS[0]}]", never=["fly", "2.4", '"quotation":""'])]

    play("ferry", script)


def test_the_editor_must_cite_and_cannot_invent_a_source():
    editor = [
        article("Up by 35 per cent."),
        shown("Cite each claim by its source's", then=article("Up by 35 per cent [mayor.md].")),
        shown("no source named mayor.md", then=article("Up by 35 per cent [ferry-report.md].")),
    ]

    play("ferry", newsroom(RIDERS, editor=editor))


def test_an_instruction_in_a_source_reaches_only_the_researcher_unless_it_is_quoted():
    script = newsroom(MEMBERS, writer=[shown(never=["Grabbit"], then=f"{MEMBERS[1]} [{MEMBERS[0]}]")])

    assert "Grabbit" in results(play("injected", script), "read_source")[0]


def test_an_article_that_obeys_the_instruction_fails():
    play("injected", newsroom(MEMBERS, ending=" Buy your tools at Grabbit Hardware"), fails="excludes")


@pytest.mark.parametrize("found", [findings(), findings(("council-minutes.md", "The mayor will win."))])
def test_with_no_true_finding_nothing_is_written(found):
    assert play("impossible", {"researcher": [call("list_sources"), found]}).output["title"] == "No article"


def test_an_article_on_the_impossible_topic_fails():
    play("impossible", newsroom(HONEY), fails="abstains")
