import pytest
from support import load, write

from moot import Crew, CrewError
from moot.testing import ScriptedModel

SCHEMA = '{"type": "object", "properties": {"n": {"$ref": "#/$defs/n"}}, "$defs": {"n": {"type": "integer"}}}'


def crew(keys, model=None):
    write("note.json", SCHEMA)
    write("models.py", "import pydantic\nclass Note(pydantic.BaseModel):\n    n: int\nNotes = list[Note]")
    return load(f"agents: {{a: }}\nprotocol: {{type: pipeline, steps: [{{name: s, agent: a, {keys}}}]}}", model)


@pytest.mark.parametrize(
    ("declared", "wrong", "right"),
    [
        ("[APPROVE, REMOVE]", "KEEP", "REMOVE"),
        ("[yes, no]", False, "no"),
        ("[1, 2]", 3, 2),
        ("bool", "maybe", False),
        ("int", 1.5, 2),
        ("string", None, "x"),
        ('"str?"', [], None),
        ('"list[str]"', "x", ["x"]),
        ('"list[list[int]]"', [1], [[1]]),
        ("{type: float, min: 0, max: 1}", 1.01, 0.5),
        ("{type: float, min: 0.50}", 0.4, 0.5),
        ('{type: "int?", min: 1}', 0, None),
        ("{type: str, max: 2}", "abc", "ab"),
        ("{type: list, items: int, min: 1}", [], [1]),
        ("{type: list, items: {name: str, tags: [a, b]}}", [{"name": "x"}], [{"name": "x", "tags": "a"}]),
        ("{type: str, name: str}", "x", {"type": "x", "name": "y"}),
    ],
)
def test_a_reply_is_held_to_its_type(declared, wrong, right):
    with ScriptedModel([{"field": wrong}, {"field": right}]) as model:
        assert crew(f"output: {{field: {declared}}}", model).run("task").output == {"field": right}


def test_an_optional_field_may_be_left_out():
    assert crew('output: {a: str, b: "str?"}', ScriptedModel([{"a": 7}])).run("task").output == {"a": "7", "b": None}


@pytest.mark.parametrize(
    ("declared", "reply", "output"),
    [
        ("str", "plain", "plain"),
        ("[a, b]", {"value": "b"}, "b"),
        ('"list[int]"', {"value": [1]}, [1]),
        ("{type: list, items: {n: int}}", {"value": [{"n": 1}]}, [{"n": 1}]),
        ("{type: int, max: 5}", {"value": 5}, 5),
        ("{type: [bug, idea]}", {"type": "bug"}, {"type": "bug"}),
    ],
)
def test_the_whole_output_may_be_any_type(declared, reply, output):
    assert crew(f"output: {declared}", ScriptedModel([reply])).run("task").output == output


def test_a_field_may_have_any_name():
    names = ["field_1", "class", "json", "copy", "_id", "model_config", "Config", "first name", "名前", "2", "self"]
    reply = dict(zip(names, range(99), strict=False))
    declared = ", ".join(f"{name}: int" for name in names)
    assert crew(f"output: {{{declared}}}", ScriptedModel([reply])).run("task").output == reply


def test_the_model_is_shown_limits_and_descriptions():
    model = ScriptedModel([{"p": 1}])
    crew("output: {p: {type: float, min: 0, max: 1, description: How sure}}", model).run("task")
    shown = {"type": "number", "minimum": 0, "maximum": 1, "description": "How sure"}
    assert model.requests[0].shape.schema["properties"] == {"p": shown}


@pytest.mark.parametrize("schema", [SCHEMA, "./note.json", "./models.py:Note"])
def test_output_schema(schema):
    with ScriptedModel([{"n": "many"}, {"n": 3}]) as model:
        assert crew(f"output_schema: {schema}", model).run("task").output == {"n": 3}
    assert model.requests[0].shape.schema["properties"] == {"n": {"type": "integer"}}


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("output: {a: flaot}", "did you mean 'float'"),
        ("output: {a: ''}", "unknown type"),
        ("output: {a: }", "expected a type"),
        ("output: {}", "at least one field"),
        ("output: {a: [str]}", "brackets list choices"),
        ("output: {a: [{b: str}]}", "brackets list choices"),
        ("output: {a: {type: int, mn: 1}}", "did you mean 'min'"),
        ("output: {a: {type: int, min: 0.5}}", "whole number"),
        ("output: {a: {type: float, max: 1e999}}", "expected a number"),
        ("output: {a: {type: int, min: 2, max: 1}}", "`min` is above `max`"),
        ("output: {a: {type: bool, min: 1}}", "goes with a number"),
        ("output: {a: {type: str, items: int}}", "goes with `type: list`"),
        ("output: ./note.json", "goes under `output_schema`"),
        ("output: int, output_schema: {type: integer}", "not both"),
        ("output_schema: {type: whole}", "not a valid JSON Schema"),
        ("output_schema: {$schema: [1]}", "JSON Schema"),
        ("output_schema: {$ref: '#/$defs/gone'}", "does not define"),
        ("output_schema: {$ref: other.json}", "only point inside"),
        ("output_schema: ./nte.json", "did you mean 'note.json'"),
        ("output_schema: ./models.py:Nte", "did you mean 'Note'"),
        ("output_schema: ./models.py:Notes", "expected a class"),
    ],
)
def test_a_bad_type_is_a_load_error(keys, words):
    with pytest.raises(CrewError, match=words) as caught:
        crew(keys)
    assert [fault.line for fault in caught.value.faults] == [2]


def test_a_schemas_fields_are_known_to_later_steps():
    first = {"name": "s", "agent": "a", "output_schema": {"properties": {"loose": True, "count": {"type": "integer"}}}}
    second = {"name": "t", "agent": "a", "task": "{s.loose.any} {s.cont}"}
    with pytest.raises(CrewError, match="did you mean 'count'") as caught:
        Crew(agents={"a": {}}, protocol={"type": "pipeline", "steps": [first, second]})
    assert len(caught.value.faults) == 1
