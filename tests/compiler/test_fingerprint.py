"""Which edits make a crew another one, as a repeated run id and an eval see it."""

import pytest
from support import obliging, write

from moot import Crew, RunError
from moot.evals import Scenario
from moot.testing import ScriptedModel

STEP = "protocol: {type: pipeline, steps: [{name: work, agent: %s%s}]}"
ANOTHER = {
    "an agent named budget": "agents: {budget: {goal: X}}\n" + STEP % ("budget", ""),
    "an agent named model": "agents: {model: {goal: X}}\n" + STEP % ("model", ""),
    "an agent named role": "agents: {role: {role: {name: n, goal: X}}}\n" + STEP % ("role", ""),
    "an input named budget": "inputs: {budget: {default: a, description: X}}\nagents: {a: }\n" + STEP % ("a", ""),
    "an output field named model": "agents: {a: }\n" + STEP % ("a", ", output: {model: [X, other]}"),
    "a key with a colon": "inputs: {slots: {default: {'9:30': X, '10:30': b}}}\nagents: {a: }\n" + STEP % ("a", ""),
    "another file of code": "agents: {a: {call: ./vX.py:work}}\n" + STEP % ("a", ""),
    "a tool from another file": "agents: {a: {tools: ./vX.py:work}}\n" + STEP % ("a", ""),
    "its own role card": "agents: {a: {role: ./card.yaml}}\n" + STEP % ("a", ""),
    "its own card under a name of ours": "agents: {a: {role: {name: critic, goal: X}}}\n" + STEP % ("a", ""),
    "a card in a nested crew": "agents: {a: {crew: ./inner.yaml}}\n" + STEP % ("a", ""),
    "a card in a crew that is a tool": "tools: {t: {crew: ./inner.yaml}}\nagents: {a: {tools: t}}\n" + STEP % ("a", ""),
}
THE_SAME = {
    "the run's budget": "budget: {calls: X}\nagents: {a: }\n" + STEP % ("a", ""),
    "an agent's budget": "agents: {budget: {budget: {calls: X}}}\n" + STEP % ("budget", ""),
    "an agent's model": "agents: {a: {model: {name: 'openai:m', timeout: X}}}\n" + STEP % ("a", ""),
    "a nested crew's budget": "tools: {t: {crew: ./limited.yaml}}\nagents: {a: {tools: t}}\n" + STEP % ("a", ""),
}


def crew_of(text, value, model=None):
    write(f"v{value}.py", "def work():\n    return 'done'")
    write("card.yaml", f"goal: {value}")
    write("inner.yaml", "agents: {a: {role: ./card.yaml}}\n" + STEP % ("a", ""))
    write("limited.yaml", f"budget: {{calls: {value}}}\nagents: {{a: }}\n" + STEP % ("a", ""))
    return Crew.load(write("crew.yaml", text.replace("X", str(value))), model=model or ScriptedModel(obliging))


@pytest.mark.parametrize("text", ANOTHER.values(), ids=ANOTHER)
def test_an_edit_that_could_change_an_answer_makes_another_crew(text):
    assert crew_of(text, 7).run("Go", run_id="once").status == "done"
    assert crew_of(text, 7).run("Go", run_id="once").status == "done"
    with pytest.raises(RunError, match="another crew"):
        crew_of(text, 8).run("Go", run_id="once")


@pytest.mark.parametrize("text", THE_SAME.values(), ids=THE_SAME)
def test_its_models_and_limits_may_change(text):
    first = crew_of(text, 7).run("Go", run_id="once")
    assert crew_of(text, 8).run("Go", run_id="once").messages == first.messages


def test_an_eval_runs_again_only_when_the_card_has_changed():
    model, calls = ScriptedModel(obliging), []
    for value in (7, 7, 8):
        Scenario(crew=crew_of(ANOTHER["its own role card"], value, model), cases=[{"task": "Go"}]).evaluate(id="e")
        calls.append(len(model.requests))
    assert calls == [1, 1, 2]
