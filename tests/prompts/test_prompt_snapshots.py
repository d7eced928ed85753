"""The prompts of each ready crew and scenario, as a model reads them, so that a change to one shows in a diff.

To write them anew: REFRESH_PROMPTS=1 .venv/bin/pytest tests/prompts
"""

import os
import re
from pathlib import Path

import pytest
from support import example
from workspaces import needs_sandbox, project

from moot import Crew
from moot.core.messages import ModelReply, as_text
from moot.evals import Scenario
from moot.models.provider import UserTurn
from moot.testing import ScriptedModel, call

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
CREWS = sorted(file.stem for file in ROOT.glob("crews/*.yaml") if file.stem != "code")
SCENARIOS = sorted(
    {file.parent.name for file in ROOT.glob("scenarios/*/scenario.yaml")} - {"repair"}
)  # its crew is `code`

TASK = "Should our town build a tram line?"
TEXT = 'A first line by {agent}.\nA second, with a "quotation of four words".'
APPROVE, REJECT = {"feedback": "It will do.", "approved": True}, {"feedback": "Give the cost.", "approved": False}
FERRY = (ROOT / "scenarios/content-pipeline/sources/ferry-report.md").read_text("utf-8").splitlines()[-1]


def plan(*assignments):
    return {"explanation": "Facts come first.", "assignments": list(assignments)}


def job(worker, **more):
    return {"worker": worker, "task": f"A brief for {worker}.", **more}


# Each agent's first replies, which lead the run through all of its steps. A mapping changes the simplest valid reply.
REPLIES = {
    "code": {
        "coder": ["Nothing yet.", call("repo_edit", path="fare.txt", old="3", new="2"), "Lowered the fare."],
        "reviewer": [REJECT, APPROVE],
    },
    "research": {"critic": [REJECT]},
    "team": {"manager": [plan(job("researcher"), job("analyst", needs=[1])), plan(job("writer", builds_on=[2]))]},
    "vote-then-debate": {"critic": [{"answer": "No."}] * 3},
    "content-pipeline": {
        "researcher": [{"findings": [{"source": "ferry-report.md", "quotation": FERRY}]}],
        "critic": [REJECT, REJECT],
        "editor": [{"answer": "The ferry runs. [ferry-report.md]"}],
    },
    "loop": {"reviewer": [REJECT, APPROVE], "legal": [REJECT, REJECT, APPROVE], "editor": [APPROVE] * 3},
    "moderation": {"screener": [{"finding": "DOUBTFUL"}]},
    "support": {
        "router": [{"category": "refund"}],
        "specialist": [call("orders"), call("refund", order=1001, amount=64)],
        "reviewer": [REJECT, REJECT],
    },
    "viral-claim": {
        "manager": [plan(job("fact_checker"), job("archivist"), job("writer", needs=[1, 2])), plan()],
        "fact_checker": [call("search_evidence", query="lead")],
    },
}
CASES = {"support": "refund"}  # for the others, the first


def model_for(name):
    queues = {agent: list(replies) for agent, replies in REPLIES.get(name, {}).items()}

    def script(request):
        text = TEXT.format(agent=request.agent)
        usual = example(request.shape.schema, text) if request.shape else text
        if request.shape and request.shape.name == "Commitment":
            return usual
        reply = queues[request.agent].pop(0) if queues.get(request.agent) else usual
        return usual | reply if isinstance(reply, dict) else reply

    return ScriptedModel(script)


def setting_of(request):
    tools = [f"[tool] {tool.name}: {tool.description} {as_text(tool.parameters)}" for tool in request.tools]
    return "\n".join([f"{'=' * 40} {request.agent}", *tools, "[system]", request.system, ""])


def turns_of(request):
    lines = [f"{'-' * 40} a task for {request.agent}"]
    for turn in request.turns:
        if isinstance(turn, ModelReply):
            lines += ["[model]", turn.text or "\n".join(f"{c.name} {as_text(c.arguments)}" for c in turn.tool_calls)]
        else:
            lines += ["[user]" if isinstance(turn, UserTurn) else "[result]", turn.text]
    return "\n".join([*lines, ""])


def written_out(requests):
    """Each agent's tools and system prompt, and the last prompt of each task. Sorted, since timing sets their order."""
    for setting in sorted(set(map(setting_of, requests))):
        yield setting
        prompts = {turns_of(request) for request in requests if setting_of(request) == setting}
        continued = {prompt for prompt in prompts for other in prompts - {prompt} if other.startswith(prompt)}
        yield from sorted(prompts - continued, key=lambda prompt: (len(prompt), prompt))


def check(name, model):
    text = "\n".join(written_out(model.requests))
    text = re.sub(r"Today's date is [\d-]+ \(\w+\)", "Today's date is DATE (WEEKDAY)", text)
    file = HERE / f"{name}.txt"
    if os.environ.get("REFRESH_PROMPTS"):
        file.write_text(text, "utf-8")
    assert text == file.read_text("utf-8"), "if the change is meant, run: REFRESH_PROMPTS=1 pytest tests/prompts"
    assert not any('"reasoning"' in as_text(request.shape.schema) for request in model.requests if request.shape)


@pytest.mark.parametrize("name", CREWS)
def test_a_ready_crews_prompts(name):
    model = model_for(name)
    Crew.load(name, model=model).run(TASK).raise_for_status()
    check(f"crew-{name}", model)


@needs_sandbox
def test_the_prompts_of_the_crew_code():
    # A real test runner would print paths and times.
    project({"fare.txt": "3\n", "check": "grep -q 2 fare.txt && echo 1 passed || { echo 1 failed; exit 1; }"})
    model = model_for("code")
    inputs = {"repo": "project", "test_command": "sh check"}
    Crew.load("code", model=model).run("Fix the failing test", inputs=inputs).raise_for_status()
    check("crew-code", model)


def test_the_prompts_of_a_loop_and_of_several_reviewers():
    outcomes = iter([False, True, True])
    fix = [
        {"name": "change", "agent": "coder"},
        {"name": "tests", "call": lambda: {"passed": next(outcomes), "output": "The test runner's output."}},
        {
            "name": "review",
            "agent": "reviewer",
            "when": "tests.passed",
            "output": {"feedback": "str", "approved": "bool"},
        },
    ]
    steps = [
        {"name": "plan", "agent": "planner"},
        {"name": "fix", "steps": fix, "until": "tests.passed and review.approved", "max_rounds": 3},
        {"name": "notes", "agent": "writer", "needs": "fix", "task": "Write the notes.", "review": ["legal", "editor"]},
    ]
    model = model_for("loop")
    agents = dict.fromkeys(["planner", "coder", "reviewer", "writer", "legal", "editor"])
    Crew(model=model, agents=agents, protocol={"type": "pipeline", "steps": steps}).run(TASK).raise_for_status()
    check("loop", model)


@pytest.mark.parametrize("name", SCENARIOS)
def test_a_scenarios_prompts(name):
    model = model_for(name)
    scenario = Scenario.load(name, model=model)
    [trial] = scenario.evaluate(cases=[CASES.get(name, scenario.cases[0].id)]).results
    assert trial.status == "done", trial.detail
    check(f"scenario-{name}", model)
