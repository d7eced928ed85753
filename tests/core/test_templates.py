import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import undated

from moot import Crew, CrewError
from moot.spec import fill, fill_value, placeholders
from moot.testing import ScriptedModel

FACTS = {"risky": True, "points": [{"text": "a"}, {"text": "b"}], "owner": {"name": "Ada"}}
FIELDS = {"risky": "bool", "points": {"type": "list", "items": {"text": "str"}}, "owner": {"name": "str"}}
braced = st.text(alphabet="{}ab.\\1 \"':$")
data = st.recursive(
    st.none() | st.integers() | st.text("ab"), lambda inner: st.dictionaries(st.text("ab"), inner), max_leaves=6
)


def prompt(template, task="TASK", **step):
    model = ScriptedModel([FACTS, "done", "done"])
    steps = [
        {"name": "facts", "agent": "a", "output": FIELDS},
        {"name": "use", "agent": "a", "task": template, "needs": [], "hide": "task", **step},
    ]
    inputs = {"who": {"default": "{task}"}}
    crew = Crew(model=model, inputs=inputs, agents={"a": {}}, protocol={"type": "pipeline", "steps": steps})
    crew.run(task, scope="user-42").raise_for_status()
    return undated(model.requests[1].text)


@pytest.mark.parametrize(
    ("template", "filled"),
    [
        ("{task} for {scope}", "TASK for user-42"),
        ("{who}", "{task}"),
        ("{facts.owner.name}, {facts.risky}", "Ada, true"),
        ("{facts.points.1.text} of {facts.points.text}", 'b of ["a","b"]'),
        ("<{facts.points.9}>", "<>"),
        ("{{task}} {{unknown}}", "{task} {unknown}"),
        ('Reply as {"a": {"b": "{task}"}}', 'Reply as {"a": {"b": "TASK"}}'),
        ("{} {0} { task } {a: 1} \\d{2,3} {", "{} {0} { task } {a: 1} \\d{2,3} {"),
    ],
)
def test_only_names_are_substituted(template, filled):
    assert prompt(template) == filled


def test_braces_in_the_runs_task_stay():
    assert prompt("{task}", task='{"a": {scope}} {nope} \\1') == '{"a": {scope}} {nope} \\1'


def test_item_and_index():
    assert prompt("{index}: {item.text}", for_each="facts.points") == "1: a"


@pytest.mark.parametrize(
    ("template", "meant"),
    [("{fact}", "facts"), ("{facts.riksy}", "risky"), ("{facts.owner.nme}", "name"), ("{item.txt}", "text")],
)
def test_an_unknown_name_or_field_is_a_load_error(template, meant):
    with pytest.raises(CrewError, match=f"did you mean '{meant}'"):
        prompt(template, for_each="facts.points")


@given(braced, braced)
def test_a_value_is_never_expanded_again(first, second):
    assert fill("{a}|{b}", {"a": first, "b": second}) == f"{first}|{second}"


@given(data)
def test_json_stays_as_typed(value):
    assert fill(json.dumps(value), {"a": "X", "b": "X"}) == json.dumps(value)


@given(braced)
def test_exactly_the_listed_placeholders_are_filled(template):
    plain_names = [path for path in placeholders(template) if "." not in path]
    assert fill(template, dict.fromkeys(plain_names, "§")).count("§") == len(plain_names)


@given(data)
def test_a_lone_placeholder_keeps_its_type(value):
    assert fill_value("{a}", {"a": value}) == value
