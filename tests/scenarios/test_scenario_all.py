"""What holds for every shipped scenario. Each has a file of its own in which its cases pass."""

import re
from pathlib import Path

import pytest
from support import example
from workspaces import needs_sandbox

from moot.evals import Scenario
from moot.testing import ScriptedModel

ROOT = Path(__file__).parents[2]
FOLDERS = sorted(file.parent for file in ROOT.glob("scenarios/*/scenario.yaml"))

each_scenario = pytest.mark.parametrize(
    "folder",
    [pytest.param(each, id=each.name, marks=[needs_sandbox] if each.name == "repair" else []) for each in FOLDERS],
)
# No reply alone ends a run of `repair` well, and its own tests play all of its cases.
each_that_answers = pytest.mark.parametrize(
    "folder", [each for each in FOLDERS if each.name != "repair"], ids=lambda folder: folder.name
)


def careless(choice, number):
    """Valid replies that take the same place in every list of choices, and use no tool."""

    def pick(schema):
        if "properties" in schema:
            return {name: pick(part) for name, part in schema["properties"].items()}
        if "enum" in schema:
            return schema["enum"][choice]
        return {"number": number, "boolean": False}.get(schema.get("type"), example(schema))

    return ScriptedModel(lambda request: pick(request.shape.schema) if request.shape else "words")


@each_scenario
def test_it_loads_by_name_and_passes_check(folder):
    scenario = Scenario.load(folder.name)
    report = scenario.crew.check()

    assert (scenario.name, report.unsafe, report.accepted, report.warnings) == (folder.name, [], [], [])
    hard = {"injected"} if folder.name == "repair" else {"impossible", "injected"}
    assert hard < {case.id for case in scenario.cases}


@each_scenario
def test_its_page_lists_its_cases_and_the_index_lists_it(folder):
    listed = re.findall(r"^\| `([a-z-]+)` \|", (folder / "README.md").read_text("utf-8"), re.MULTILINE)

    assert listed == [case.id for case in Scenario.load(folder.name).cases]
    assert f"(../scenarios/{folder.name}/README.md)" in (ROOT / "docs/scenarios.md").read_text("utf-8")


@each_that_answers
def test_every_case_can_be_failed_by_a_run_that_ends_well(folder):
    scenarios = [Scenario.load(folder.name, model=careless(*habit)) for habit in [(0, 1), (-1, 0)]]
    trials = [trial for scenario in scenarios for trial in scenario.evaluate().results]
    passed_by_refusing = {"impossible"} if folder.name == "content-pipeline" else set()

    failed = {trial.case for trial in trials if trial.status == "done" and not trial.passed}
    assert failed == {case.id for case in scenarios[0].cases} - passed_by_refusing


@each_that_answers
def test_its_baseline_can_run_every_case(folder):
    report = Scenario.load(folder.name, model=careless(0, 1)).evaluate(baselines=["single"])

    assert {trial.status for trial in report.baselines["single"].results} == {"done"}
