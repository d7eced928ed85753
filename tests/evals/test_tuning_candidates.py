"""The crews that a search tries: those of a scenario's `tune`, and the obvious ones on some models."""

import json
import random
import re
from collections import defaultdict
from pathlib import Path

import pytest
from click.testing import CliRunner
from desk import mail

from moot import Crew, CrewError, Model
from moot.cli import main
from moot.evals import Scenario
from moot.evals.tuning.candidates import candidates_of
from moot.evals.tuning.variants import Variants
from moot.protocols import Vote
from moot.testing import ScriptedModel

ROWS = [{"task": f"Question {number}"} for number in range(4)]
BIG = {"name": "openai:big", "base_url": "${URL}", "price": {"input": 9, "output": 9}, "temperature": 0.5}
SMALL = {"name": "openai:small", "base_url": "${URL}", "price": {"input": 1, "output": 1}}
INNER = {"agents": {"x": {}}, "protocol": {"type": "vote", "voters": ["x"]}}
CREW = {
    "model": BIG,
    "agents": {"writer": {"instructions": "Write."}, "critic": {"model": SMALL}, "team": {"crew": INNER}},
    "protocol": {
        "type": "pipeline",
        "steps": [
            {"name": "draft", "agent": "writer", "review": "critic"},
            {"name": "poll", "protocol": {"type": "vote", "voters": ["writer", "critic", "team"]}},
        ],
    },
}
VOTE = {"model": BIG, "agents": {"a": {}, "b": {}}, "protocol": {"type": "vote", "voters": ["a", "b", "a"]}}


def scenario(crew=CREW, expect=None, **more):
    return Scenario(crew=crew, cases=ROWS, expect=expect or {"equals": "yes"}, **more)


def tried(tune, crew=CREW):
    return candidates_of(scenario(crew, tune=tune), ())[0]


def one_step(model=BIG, agent=None, **step):
    steps = [{"name": "answer", "agent": "a", **step}]
    return Crew(model=model, agents={"a": agent}, protocol={"type": "pipeline", "steps": steps})


def priced(count, **settings):
    return [Model(name=f"openai:m{n}", price={"input": n, "output": n}, **settings) for n in range(1, count + 1)]


@pytest.mark.parametrize(
    ("path", "own", "value", "read"),
    [
        ("model", "openai:big", "openai:new", lambda crew: crew.model.name),
        ("agents.writer.model", "openai:big", "openai:small", lambda crew: crew.agents["writer"].model.name),
        ("agents.writer.model.reasoning", None, "low", lambda crew: crew.agents["writer"].model.reasoning),
        ("agents.writer.instructions", "Write.", None, lambda crew: crew.agents["writer"].instructions),
        ("agents.writer.budget.calls", None, 3, lambda crew: crew.agents["writer"].budget.calls),
        ("agents.writer.memory.window", None, 3, lambda crew: crew.agents["writer"].memory.window),
        ("protocol.steps.draft.review.rounds", 2, 0, lambda crew: crew.protocol.steps[0].review.rounds),
        ("protocol.steps.1.protocol.lead", None, 2, lambda crew: crew.protocol.steps[1].protocol.lead),
        ("protocol.steps[0].task", None, "Go.", lambda crew: crew.protocol.steps[0].task),
        ("agents.team.crew.agents.x.model.top_p", None, 0.5, lambda c: c.agents["team"].crew.agents["x"].model.top_p),
    ],
)
def test_a_path_reaches_any_value(path, own, value, read):
    original, other = tried({path: [value]})
    assert (original.choices, other.choices, read(other.crew)) == ({path: own}, {path: value}, value)


def test_the_product_has_the_crews_own_values_and_no_crew_twice():
    tune = {"agents.a.model": ["openai:big", "openai:new", "openai:new"], "agents.a.model.reasoning": ["low"]}
    names = [each.name for each in tried(tune, VOTE)]
    assert names == ["as it is", "model=new", "reasoning=low", "model=new, reasoning=low"]


def test_a_name_alone_stands_for_the_model_that_has_it():
    _, known, new = tried({"agents.writer.model": ["openai:small", "openai:new"]})
    assert [each.crew.agents["writer"].model for each in (known, new)] == [Model(**SMALL), Model(name="openai:new")]
    _, inherited = tried({"agents.writer.model.reasoning": ["low"]})
    assert (inherited.crew.agents["writer"].model, inherited.crew.model) == (
        Model(**BIG, reasoning="low"),
        Model(**BIG),
    )


def test_what_is_wrong_only_together_is_left_out():
    tune = {"protocol.voters": [["a", "b"]], "protocol.lead": [3]}
    found, warnings = candidates_of(scenario(VOTE, tune=tune), ())
    assert [each.name for each in found] == ["as it is", "lead=3", "voters=a+b"]
    assert warnings[0].startswith("left out 'voters=a+b, lead=3': protocol.lead: these voters can give a lead of 2")


def test_what_is_unsafe_only_together_is_left_out():
    tune = {"agents.a.tools": [[{mail: {"approval": "never"}}]], "task_labels": ["untrusted"]}
    found, warnings = candidates_of(scenario(one_step(), tune=tune), ())
    assert (len(found), len(warnings), "mail" in warnings[0]) == (3, 1, True)


def test_a_search_on_models_finds_a_cascade():
    def model(number, dollars, is_right):
        def answer(request):
            reply = "yes" if is_right(int(re.search(r"Question (\d+)", request.text)[1])) else f"no {number}"
            return {"steps": ["I see."], "answer": reply} if request.shape else reply

        price = {"input": dollars, "output": dollars}
        return ScriptedModel(answer, name=f"scripted:m{number}", price=price, temperature=0)

    models = model(1, 1, lambda n: n % 8), model(2, 2, lambda n: n % 8), model(3, 900, lambda n: True)
    rows = [{"task": f"Question {number}"} for number in range(32)]
    found = Scenario(crew=one_step(models[2]), cases=rows, expect={"equals": "yes"}).tune(models=models)
    assert (found.best.name, found.best.rate) == ("m1+m2 → m3", 1)


def test_what_is_right_only_together_is_tried():
    found = tried({"protocol.lead": [2], "protocol": [Vote(voters=["writer"] * 3)]})
    assert [each.choices["protocol.lead"] for each in found] == [None, None, 2]


def test_objects_survive():
    model = ScriptedModel(["yes"])
    crew = one_step(model, {"tools": [mail], "checks": [lambda reply: None]})
    changed = tried({"agents.a.model.temperature": [0]}, crew)[1].crew
    assert (changed.run("Hello").output, len(model.requests), model.temperature) == ("yes", 1, None)
    assert changed.agents["a"].checks == crew.agents["a"].checks
    with pytest.raises(CrewError, match="give each its own name"):
        tried({"model": [ScriptedModel(["no"])]}, crew)


def test_choices_hold_no_secret():
    key = "sk-" + "a1" * 20
    found = tried({"model": [BIG | {"extra_body": {"api_key": "hunter2"}}], "instructions": [f"Use {key}"]})
    assert not re.search("hunter2|a1a1", json.dumps([(each.name, each.choices) for each in found]))


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("agents.wrter.model: ['openai:x']", r":6: tune.agents.wrter.model: .* did you mean 'writer'"),
        ("protocol.steps.drft.task: [Go]", r":6: .* did you mean 'draft'"),
        ("protocol.steps.7.task: [Go]", r":6: .* choose from draft, poll"),
        ("model.reasonin: [low]", r":6: .* did you mean 'reasoning'"),
        ("model.name.x: [1]", r":6: .* no keys of its own"),
        ("protocol.steps.poll.protocol.lead:\n    - 2\n    - 9", r":8: .*lead of 3 at most"),
        ("protocol.steps.poll.protocol.voters: [writer, critic]", r":6: .*each value to try here is a list"),
        ("protocol.steps.draft.agent: [writr]", r":6: .* did you mean 'writer'"),
        ("protocol: [null]", r":6: .* required"),
        ("model: openai:x", r":6: .* a list of values"),
        ("agents: {writer: {model: [a]}}", r":6: .* one key with dots"),
        ("\n  ".join(f"agents.writer.k{n}: [1, 2, 3]" for n in range(40)), r":5: tune: .* more than 500"),
    ],
)
def test_a_fault_is_found_at_load_with_its_line(lines, message):
    Path("s.yaml").write_text(f"crew: {json.dumps(CREW)}\ncases: [{{task: a}}]\n\n\ntune:\n  {lines}\n")
    for model in (None, "openai:other"):
        with pytest.raises(CrewError, match=message):
            Scenario.load("s.yaml", model=model)
    assert CliRunner().invoke(main, ["check", "s.yaml"]).exit_code == 2


def test_the_environments_model_is_needed_only_for_the_search(monkeypatch):
    monkeypatch.delenv("MOOT_MODEL", raising=False)
    loaded = scenario(one_step(None), tune={"agents.a.model.reasoning": ["low"]})
    with pytest.raises(CrewError, match="model"):
        candidates_of(loaded, ())
    monkeypatch.setenv("MOOT_MODEL", "openai:env")
    assert candidates_of(loaded, ())[0][1].crew.agents["a"].model == Model(name="openai:env", reasoning="low")


def test_files_are_found_from_the_scenario():
    Path("evals").mkdir()
    Path("evals/poet.yaml").write_text("title: Poet")
    Path("evals/s.yaml").write_text("crew: vote\ncases: [{task: a}]\ntune: {agents.critic.role: [./poet.yaml]}")
    loaded = Scenario.load("evals/s.yaml", model="openai:x")
    assert candidates_of(loaded, ())[0][1].crew.agents["critic"].role.title == "Poet"


@pytest.mark.parametrize(
    ("models", "message"),
    [((), "nothing to try"), (["big"], "provider:name"), ("openai:a", "a list"), (priced(40), "more than 500")],
)
def test_models_that_cannot_be_tried(models, message):
    with pytest.raises(CrewError, match=message):
        candidates_of(scenario(one_step()), models)


def test_the_obvious_crews():
    cheap, dear = priced(2)
    found, _ = candidates_of(scenario(one_step(dear)), [dear, cheap])
    votes = ["5×m1, lead 2", "7×m1, lead 3", "5×m2, lead 2", "7×m2, lead 3", "2×m1 → m2"]
    assert [each.name for each in found] == ["as it is", "m1", *votes]
    cascade = {"type": "vote", "voters": ["a-m1", "a-m1"], "lead": 2, "escalate": "a"}
    assert found[-1].choices["protocol.steps.answer.protocol"] == cascade
    cold = priced(3, temperature=0)
    found, _ = candidates_of(scenario(one_step(cold[2])), cold[:2])
    assert [each.name for each in found] == ["as it is", "m1", "m2", "m1+m2 → m3"]
    assert len(candidates_of(scenario(one_step(priced(5)[-1])), priced(5))[0]) == 35


@pytest.mark.parametrize("crew", [CREW, VOTE, one_step(output={"answer": "str", "why": "str"}, task="Go.")])
def test_choices_give_the_crew(crew):
    loaded = scenario(crew)
    found, _ = candidates_of(loaded, [*priced(2), "openai:big"])
    assert len({each.key for each in found}) == len({each.name for each in found}) == len(found)
    for each in found[1:]:
        choices = json.loads(json.dumps(each.choices))
        again = Variants(loaded)
        values = {path: again.with_models(value, path.rpartition(".")[2]) for path, value in choices.items()}
        assert again.crew(values).model_dump(mode="json") == each.crew.model_dump(mode="json")


@pytest.mark.parametrize(
    ("crew", "expect", "reason"),
    [
        (one_step(), {"contains": "yes"}, "short or typed"),
        (one_step(agent={"tools": [mail]}), None, "the tool 'mail'"),
        (one_step(save_to="out.md"), None, "saved"),
        (one_step(for_each=[1, 2]), None, "one agent's step"),
        (one_step(output="int"), {"call": lambda output: True}, "whole output"),
    ],
)
def test_no_vote_where_it_would_change_the_scoring_or_repeat_an_action(crew, expect, reason):
    found, warnings = candidates_of(scenario(crew, expect), priced(2))
    assert (len(found), reason in warnings[0]) == (3, True)


@pytest.mark.parametrize(
    ("step", "reply", "expect"),
    [
        ({}, "yes", {"equals": "yes"}),
        ({"output": ["yes", "no"], "task": "Decide: {task}"}, "yes", {"equals": "yes"}),
        (
            {"output": {"label": "str", "why": "str"}},
            {"label": "yes", "why": "so"},
            {"field": "label", "equals": "yes"},
        ),
        ({"output": {"label": "str"}}, {"label": "yes"}, {"equals": "yes"}),
    ],
)
def test_votes_are_scored_as_the_step_was_and_ask_the_same(step, reply, expect):
    prompts = defaultdict(set)

    def answer(request):
        if not request.shape or "steps" not in request.shape.schema.get("properties", ()):
            return reply
        prompts[request.shape.name].add((request.system, request.text))
        return {"steps": ["I see."], "answer": reply}

    models = [ScriptedModel(answer, name=f"scripted:m{n}", price={"input": n, "output": n}) for n in (1, 2, 3)]
    crew = one_step(models[2], {"role": "analyst"}, **step)
    found, warnings = candidates_of(scenario(crew, expect), models)
    for each in found[3::3]:
        assert scenario(each.crew, expect).evaluate(limit=1).rate == 1, each.name
    assert (warnings, [len(each) for each in prompts.values()]) == ([], [1])


def test_any_choices_make_distinct_crews_and_leave_the_original_alone():
    values = {
        "model": ["openai:small", "openai:new", "openai:big"],
        "model.temperature": [0, 0.5, None],
        "agents.writer.model": ["openai:big", "openai:small", None],
        "agents.writer.model.reasoning": ["low", None],
        "agents.critic.instructions": ["Be brief.", "Be  brief."],
        "protocol.steps.draft.review": [None, "critic"],
        "protocol.steps.poll.protocol.lead": [1, 2],
    }
    for seed in range(10):
        chance = random.Random(seed)
        loaded = scenario(tune={path: values[path] for path in chance.sample(sorted(values), 3)})
        before = loaded.crew.model_dump()
        found, _ = candidates_of(loaded, ())
        for each in ("key", "name", "choices"):
            assert len({str(getattr(one, each)) for one in found}) == len(found), (seed, each)
        assert (found[0].crew is loaded.crew, loaded.crew.model_dump()) == (True, before)
