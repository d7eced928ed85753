import pytest
from support import load

from moot import Crew, CrewError

DATA = {"n": 3, "text": "Hello", "items": ["a", "b"], "pass": True, "rows": [{"id": 1}, {"id": 2}], "none": None}


def crew(expression):
    steps = [{"name": "facts", "call": lambda: DATA}, {"name": "last", "call": lambda: "ran", "when": expression}]
    return Crew(inputs={"limit": {"default": 2}}, protocol={"type": "pipeline", "steps": steps})


@pytest.mark.parametrize(
    "expression",
    [
        "facts.n > limit and not facts.n >= 4",
        "-1 < facts.n <= 3",
        "facts.n == 0 or facts.text != 'x'",
        "'ell' in facts.text and 'c' not in facts.items and facts.n in [1, 3]",
        "len(facts.items) == 2 and facts.items[0] == 'a' and facts.items[-1] == 'b'",
        "facts.items[2] == null and facts.items[-3] == null",
        "facts['pass'] == true",
        "2 in facts.rows.id",
        "facts.none.deeper == null and len(facts.none) == 0",
        "not facts.none > 0 and not facts.none <= 0 and 'a' not in facts.none",
        "facts.text.upper == null",
        "task == 'go'\nand scope == ''",
    ],
)
def test_an_expression_and_its_opposite(expression):
    assert crew(expression).run("go").output == "ran"
    assert crew(f"not ({expression})").run("go").raise_for_status().output == DATA


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("fact.n", "did you mean 'facts'"),
        ("task == urgent", "text needs quotes"),
        ("{facts.n} > 1", "with no braces"),
        ("facts.n = 1", "not an expression"),
        ("fact-check.ok", "_ in place of -"),
        ("approved(facts)", "has a `review`"),
        ("limit.size", "has no field"),
        ("print('x')", "not allowed"),
        ("facts.text.upper()", "not allowed"),
        ("facts.__class__", "not allowed"),
        ("9 ** 9 ** 9", "not allowed"),
        ("[x for x in facts]", "not allowed"),
        ("lambda: 1", "not allowed"),
        ("facts" + ".a" * 490, "limited to 100 parts"),
        ("1 or " * 300 + "1", "limited to 1,000 characters"),
    ],
    ids=lambda value: value[:30],
)
def test_anything_else_is_a_load_error(expression, words):
    with pytest.raises(CrewError, match=words):
        crew(expression)


def test_comparing_unlike_things_fails_the_run_and_names_the_expression():
    result = crew("facts.text > 1").run()
    assert result.status == "failed" and "cannot evaluate 'facts.text > 1'" in result.reason


@pytest.mark.parametrize(
    ("key", "words"),
    [
        ("when: t.ok", "true for each of its choices; compare it, as in t.ok == 'yes'"),
        ("when: t.n > 1 and not t.ok", "true for each of its choices"),
        ("when: t.ok == true", "unknown choice 'true'"),
        ("when: t.ok == 'No'", "did you mean 'no'"),
        ("when: \"t.ok in ['yes', 'noo']\"", "did you mean 'no'"),
        ("when: t.n > '3'", "'t.n' is a number, and cannot be compared with \"3\""),
        ("when: t.flag == 'true'", "'t.flag' is true or false"),
        ("for_each: t", "'t' is not a list"),
    ],
)
def test_a_condition_that_its_types_rule_out_is_a_load_error(key, words):
    first = "{name: t, agent: a, output: {ok: [yes, no], n: int, flag: bool}}"
    with pytest.raises(CrewError, match=f"crew.yaml:2: .*{words}"):
        load(f"agents: {{a: }}\nprotocol: {{type: pipeline, steps: [{first}, {{name: u, agent: a, {key}}}]}}")
