import pytest
from support import load, obliging, undated, write

from moot import CrewError
from moot.testing import ScriptedModel

INNER = """
    description: Writes notes.
    instructions: INNER for {readers}
    inputs: {readers: "list[str]"}
    agents: {a: , b: }
    protocol: {type: pipeline, steps: [{name: one, agent: a}, {name: two, agent: b}]}
    budget: {calls: 1}
"""
AS_A_STEP = """
    instructions: OUTER
    inputs: {who: {default: [cooks]}}
    agents: {a: }
    protocol:
      type: pipeline
      steps:
        - {name: one, agent: a}
        - {name: desk, crew: inner.yaml, inputs: {readers: "{who}"}, task: BRIEF}
"""


@pytest.fixture(autouse=True)
def inner(isolated):
    write("inner.yaml", INNER)


def test_a_step_may_be_a_crew_with_its_own_names_and_instructions():
    with ScriptedModel({"a": "EARLIER", "desk/a": "DRAFT", "desk/b": "NOTE"}) as model:
        result = load(AS_A_STEP, model).run("TASK")
    assert (result.output, result.usage.calls) == ("NOTE", 3)
    assert {message.run for message in result.messages} == {result.run}
    assert undated(model.requests[1].system) == 'INNER for ["cooks"]'
    assert all(words in model.requests[1].text for words in ("TASK", "EARLIER", "BRIEF"))


def test_a_nested_crew_spends_the_runs_budget():
    result = load(AS_A_STEP, ScriptedModel(obliging)).run("TASK", budget={"calls": 2})
    assert (result.status, result.usage.calls, result.missing) == ("stopped", 2, ["desk"])


def test_a_worker_may_be_a_crew():
    text = """
        agents: {boss: , desk: {crew: inner.yaml, inputs: {readers: [cooks]}}}
        protocol: {type: hierarchy, manager: boss, workers: [desk], rounds: 1}
    """
    plan = {"reasoning": "", "assignments": [{"worker": "desk", "task": "BRIEF"}]}
    with ScriptedModel({"boss": [plan, "FINAL"], "desk/a": "DRAFT", "desk/b": "NOTE"}) as model:
        assert load(text, model).run("TASK").output == "FINAL"
    planning, drafting, _, writing = (request.text for request in model.requests)
    assert "desk: Writes notes." in planning and "BRIEF" in drafting
    assert "NOTE" in writing and "DRAFT" not in writing


def test_a_crew_for_each_item():
    text = """
        protocol:
          type: pipeline
          steps: [{name: desk, crew: inner.yaml, for_each: [[x], [y]], inputs: {readers: "{item}"}}]
    """
    result = load(text, ScriptedModel(lambda request: undated(request.system))).run("TASK")
    assert result.output == ['INNER for ["x"]', 'INNER for ["y"]']


def test_a_ready_crews_output_is_known_to_later_steps():
    text = """
        agents: {a: }
        protocol: {type: pipeline, steps: [{name: fight, crew: debate}, {name: last, agent: a, task: "<{fight.%s}>"}]}
    """
    model = ScriptedModel(obliging)
    assert load(text % "answer", model).run("TASK").status == "done"
    assert "<words of fight/judge>" in model.requests[-1].text
    with pytest.raises(CrewError, match="did you mean 'winner'"):
        load(text % "winer")


def test_a_replaced_model_reaches_nested_crews():
    write("inner.yaml", INNER.replace("a: ,", "a: {model: 'openai:x'},") + "    model: openai:y")
    assert load(AS_A_STEP, ScriptedModel(obliging)).run("TASK").output == "words of desk/b"


def test_an_input_of_the_wrong_type_fails_the_step():
    result = load(AS_A_STEP, ScriptedModel(obliging)).run("TASK", inputs={"who": [{}]})
    assert result.status == "failed" and "desk: inputs.readers" in result.reason


@pytest.mark.parametrize(
    ("member", "words"),
    [
        ("{crew: inner.yaml}", "needs the input 'readers'"),
        ("{crew: inner.yaml, inputs: {reader: x}}", "did you mean 'readers'"),
        ("{crew: inner.yaml, inputs: {readers: '{tsak}'}}", "did you mean 'task'"),
        ("{crew: vote, role: critic}", "a member that is a crew has no `role`"),
        ("{crew: crew.yaml}", "a cycle of files: crew.yaml → crew.yaml"),
        ("{crew: back.yaml}", "back.yaml:1: .*crew.yaml → back.yaml → crew.yaml"),
    ],
)
def test_faults(member, words):
    write("back.yaml", "agents: {a: {crew: crew.yaml}}\nprotocol: {type: vote, voters: [a]}")
    with pytest.raises(CrewError, match=words) as caught:
        load(f"agents: {{a: {member}}}\nprotocol: {{type: vote, voters: [a]}}")
    assert len(caught.value.faults) == 1
