import asyncio

import pytest

from moot import Crew, ModelError, tool
from moot.testing import ScriptedModel, call

ENOUGH = {"reasoning": "It will do.", "assignments": []}


@tool(effect="read")
def search(query: str) -> str:
    """Search."""
    return "RAW HITS"


def job(worker, task, **more):
    return {"worker": worker, "task": task, **more}


def plan(*assignments):
    return {"reasoning": "PRIVATE PLAN", "assignments": list(assignments)}


def manage(script, **keys):
    agents = {"boss": {"role": "manager"}, "finder": {"role": "researcher", "tools": [search]}, "scribe": {}}
    protocol = {"type": "hierarchy", "manager": "boss", "workers": ["finder", "scribe"], **keys}
    with ScriptedModel(script) as model:
        result = Crew(model=model, agents=agents, protocol=protocol).run("GOAL")
    return result, {name: [each for each in model.requests if each.agent == name] for name in agents}


def test_the_manager_plans_reviews_and_writes_without_the_workers_tools():
    boss = [plan(job("finder", "Look")), ENOUGH, {"answer": "FINAL"}]
    result, asked = manage({"boss": boss, "finder": [call("search", query="x"), "FOUND"]}, output={"answer": "str"})
    assert result.output == {"answer": "FINAL"}
    assert "finder: Researcher" in asked["boss"][0].text and "Tools: search" in asked["boss"][0].text
    assert [list(each.tools) for each in asked["boss"]] == [[], [], []]
    assert all("FOUND" in each.text and "RAW HITS" not in each.text for each in asked["boss"][1:])


def test_a_plan_must_name_real_workers_and_hand_out_work():
    boss = [plan(job("boss", "I will")), ENOUGH, plan(job("scribe", "Write")), "FINAL"]
    result, asked = manage({"boss": boss, "scribe": ["TEXT"]}, rounds=1)
    assignment = asked["boss"][0].shape.schema["properties"]["assignments"]["items"]
    assert (result.output, assignment["properties"]["worker"]["enum"]) == ("FINAL", ["finder", "scribe"])


def test_independent_work_runs_at_once_and_each_sees_only_what_it_needs():
    barrier = asyncio.Barrier(2)

    async def find(request):
        await asyncio.wait_for(barrier.wait(), 10)
        return "CATS FOUND" if "On cats" in request.text else "DOGS FOUND"

    work = plan(job("scribe", "Write", needs=[3]), job("finder", "On cats"), job("finder", "On dogs"))
    result, asked = manage({"boss": [work, "FINAL"], "finder": [find, find], "scribe": ["TEXT"]}, rounds=1)
    assert (result.output, result.warnings) == ("FINAL", [])
    [scribe] = asked["scribe"]
    assert "DOGS FOUND" in scribe.text and "GOAL" in scribe.text
    assert not any(words in scribe.text for words in ("CATS", "On dogs", "PRIVATE PLAN"))
    assert all(("On cats" in each.text) != ("On dogs" in each.text) for each in asked["finder"])


def test_replanning_builds_on_earlier_results_and_stops_at_rounds():
    boss = [plan(job("finder", "A"), job("finder", "B")), plan(job("scribe", "Mend", builds_on=[2])), "FINAL"]
    finder = [lambda request: f"RESULT {request.text[-1]}"] * 2
    result, asked = manage({"boss": boss, "finder": finder, "scribe": ["MENDED"]}, rounds=2)
    assert result.output == "FINAL" and "MENDED" in asked["boss"][2].text
    assert "RESULT B" in asked["scribe"][0].text and "RESULT A" not in asked["scribe"][0].text


def test_a_cycle_or_too_much_work_is_sent_back():
    cycle = plan(job("scribe", "A", needs=[2]), job("scribe", "B", needs=[1]))
    boss = [cycle, plan(*[job("scribe", "A")] * 3), plan(job("scribe", "A")), "FINAL"]
    result, asked = manage({"boss": boss, "scribe": ["TEXT"]}, rounds=1, max_assignments=2)
    assert result.output == "FINAL" and "cycle" in asked["boss"][1].text


def test_a_need_that_cannot_be_met_is_ignored_with_a_warning():
    result, _ = manage({"boss": [plan(job("scribe", "A", needs=[1, 7])), "FINAL"], "scribe": ["TEXT"]}, rounds=1)
    assert result.output == "FINAL" and "does not exist" in result.warnings[0]


def test_the_manager_hears_of_a_workers_failure():
    result, asked = manage({"boss": [plan(job("scribe", "A")), ENOUGH, "FINAL"], "scribe": ["", ""]})
    assert result.output == "FINAL" and "assignment 1 failed" in result.warnings[0]
    assert "This assignment failed" in asked["boss"][1].text


def test_an_outage_fails_the_run_and_keeps_what_was_done():
    work = plan(job("finder", "A"), job("scribe", "B"))
    result, _ = manage({"boss": [work], "finder": ["FOUND"], "scribe": [ModelError("down")]})
    assert (result.status, result.output, result.missing) == ("failed", {"work/1": "FOUND"}, ["result", "work/2"])


def test_the_manager_is_told_of_its_rounds_and_the_user_when_they_run_out():
    boss = [plan(job("scribe", "A")), plan(job("scribe", "B")), "FINAL"]
    result, asked = manage({"boss": boss, "scribe": ["ONE", "TWO"]})
    first, second, last = (each.text for each in asked["boss"])
    assert "round 1 of at most 2" in first and "your last round" in second and "No more work can be" in last
    assert result.warnings == ["boss was still assigning work at its limit of 2 rounds; raise rounds"]
    result, asked = manage({"boss": [boss[0], ENOUGH, "FINAL"], "scribe": ["ONE"]})
    assert result.warnings == [] and "No more work" not in asked["boss"][-1].text


def test_the_manager_is_told_which_tools_each_worker_ran():
    finder = [[call("search", query="x"), call("search", query="y"), call("invented")], "FOUND"]
    boss = [plan(job("finder", "A"), job("scribe", "B")), "FINAL"]
    _, asked = manage({"boss": boss, "finder": finder, "scribe": ["TEXT"]}, rounds=1)
    assert '"Result of assignment 1, from finder. Tools used: search (2 times)"' in asked["boss"][1].text
    assert '"Result of assignment 2, from scribe. Tools used: none recorded"' in asked["boss"][1].text


@pytest.mark.parametrize("needs", [{"builds_on": [1, 3]}, {"builds_on": [1], "needs": [2]}])
def test_assignments_have_one_numbering_across_rounds(needs):
    cycle = plan(job("scribe", "A", builds_on=[3]), job("scribe", "B", builds_on=[2]))
    boss = [plan(job("finder", "A")), cycle, plan(job("scribe", "Write", **needs), job("finder", "B")), "FINAL"]
    _, asked = manage({"boss": boss, "finder": ["EARLY", "LATE"], "scribe": ["TEXT"]})
    assignment = asked["boss"][1].shape.schema["properties"]["assignments"]["items"]
    assert list(assignment["properties"]) == ["worker", "task", "builds_on"]
    assert "starting at 2" in asked["boss"][1].text and "in a cycle" in asked["boss"][2].text
    assert 'assignment 1">\nEARLY' in asked["scribe"][0].text and 'assignment 3">\nLATE' in asked["scribe"][0].text
