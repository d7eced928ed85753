"""A faulty crew file gets all its faults at once, each placed, with no echo and no traceback."""

import json
import random
import re
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from support import load, write

from moot import Crew, CrewError
from moot.evals import Scenario
from moot.testing import ScriptedModel

AGENTS = "agents: {pro: , con: }\n"
VOTE = "protocol: {type: vote, voters: [pro]}\n"
STEPS = AGENTS + "protocol:\n  type: pipeline\n  steps:\n"  # the first step is on line 5
SOUND = """
name: sound
model: {name: "openai:x", price: {input: 1, output: 2}}
inputs: {who: {type: str, min: 1, default: all}, tone: [warm, dry]}
agents:
  pro: &base {role: advocate, instructions: "For {who}"}
  con: {<<: *base, budget: {usd: 1}}
  team: {crew: team}
protocol:
  type: pipeline
  steps:
    - {name: facts, agent: pro, output: {ok: bool, points: {type: list, items: {n: {type: int, max: 3}}}}}
    - {name: each, agent: con, for_each: facts.points, task: "{item.n}", review: {by: pro}, when: facts.ok}
    - {name: raw, agent: con, output_schema: {type: object, properties: {a: {type: string}}}, needs: [facts]}
    - {name: fight, protocol: {type: debate, debaters: [pro, con], sides: {pro: "{tone}", con: b}}}
    - {name: work, protocol: {type: hierarchy, manager: pro, workers: [team]}, stop_when: raw.a or approved(each)}
  result: fight
"""


def faults(text):
    with pytest.raises(CrewError) as caught:
        Crew.load(Path("crew.yaml") if text is None else write("crew.yaml", text))
    return [str(fault) for fault in caught.value.faults]


def test_faults_come_together_with_file_line_and_nearest_name():
    text = """
        modle: openai:x
        inputs:
          audience: {defualt: all}
        agents:
          pro: {role: advocat}
          con: {instrucions: "For {audiance}"}
          judge: {}
          judge: {}
        protocol:
          type: debate
          debaters: [pro, cno]
          sides: {pro: for, con: against}
          round: many
          judge: jugde
        budget: {cals: 4}
    """
    expected = [
        (1, "did you mean 'model'?"),
        (3, "did you mean 'default'?"),
        (5, "did you mean 'advocate'?"),
        (6, "did you mean 'instructions'?"),
        (6, "did you mean 'audience'?"),
        (8, "duplicate key 'judge', first given on line 7"),
        (11, "unknown agent 'cno'; did you mean 'con'?"),
        (13, "did you mean 'rounds'?"),
        (13, "expected a whole number"),
        (14, "did you mean 'judge'?"),
        (15, "did you mean 'calls'?"),
    ]
    for fault, (line, words) in zip(faults(text), expected, strict=True):
        assert fault.startswith(f"crew.yaml:{line}: ") and words in fault


@pytest.mark.parametrize("protocol", ["", "protocol: {type: debat}", "protocol: {type: vote}", "protocol: [vote]"])
def test_a_broken_protocol_does_not_hide_the_agents_faults(protocol):
    found = faults("agents: {pro: {goal: '{tsak}'}}\n" + protocol)
    assert len(found) == 2 and any("did you mean 'task'?" in fault for fault in found)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("", 1, "expected a mapping with `protocol`"),
        (AGENTS, 1, "protocol: this key is required"),
        (AGENTS + VOTE + "---\nname: x", 4, "a second document"),
        ("```yaml\n" + AGENTS + VOTE, 1, "Markdown fence"),
        (AGENTS + "name:\xa0x\n" + VOTE, 2, "no-break"),
        (AGENTS + "name：x\n" + VOTE, 2, "wide colon"),
        (AGENTS + VOTE + "instructions: Note: be brief", 3, "put quotes around"),
        (AGENTS + VOTE + "instructions: {task}", 3, "put it in quotes"),
        (AGENTS + VOTE + "instructions: *bold*", 3, "put quotes around"),
        (AGENTS + VOTE + "instructions: !include a.md", 3, "the tag '!include'"),
        ("agents: [pro, con]\n" + VOTE, 1, "expected a mapping"),
        ("agents: {pro: critic}\n" + VOTE, 1, "such as {role: critic}"),
        ("agents: {pro: {role: Senior Analyst}}\n" + VOTE, 1, "free text goes in `title`"),
        ("agents: {pro: {role: ./crw.yaml}}\n" + VOTE, 1, "did you mean 'crew.yaml'?"),
        ("agents: {pro: {role: " + "x" * 5000 + ".yaml}}\n" + VOTE, 1, "cannot open"),
        ("agents: {pro: {role: ~no-such-user/x.yaml}}\n" + VOTE, 1, "cannot open"),
        ("agents: {pro: {crew: ./gone.yaml, inputs: {a: 1}}}\n" + VOTE, 1, "unknown file 'gone.yaml'"),
        ("agents: {pro: {tools: [t]}}\ntools: {t: ./gone.py:f}\n" + VOTE, 2, "unknown file 'gone.py'"),
        ("agents: {pro: , a/b: }\n" + VOTE, 1, "a name starts with"),
        ("inputs: [who]\ninstructions: '{who}'\n" + AGENTS + VOTE, 1, "expected a mapping"),
        ("inputs: {who: executives}\ninstructions: '{who}'\n" + AGENTS + VOTE, 1, "such as {default: executives}"),
        ("inputs: {n: {type: int, default: x}}\n" + AGENTS + VOTE, 1, "valid integer"),
        ("inputs: {task: }\n" + AGENTS + VOTE, 1, "clashes with the built-in {task}"),
        ("model: gpt-5.5\n" + AGENTS + VOTE, 1, "provider:name"),
        (AGENTS + "protocol: {type: debat}", 2, "did you mean 'debate'?"),
        (AGENTS + "protocol: {type: debate, debaters: [pro]}", 2, "at least 2"),
        (AGENTS + "protocol: {type: debate, debaters: [pro, pro]}", 2, "listed twice"),
        (AGENTS + "protocol: {type: debate, debaters: [pro, con], sides: {pro: x}}", 2, "missing: con"),
        (AGENTS + "protocol: {type: hierarchy, manager: pro, workers: [pro]}", 2, "cannot also be a worker"),
        (STEPS + "  - {name: a}", 5, "needs one of"),
        (STEPS + "  - {agent: pro}", 5, "name: this key is required"),
        (STEPS + "  - {name: a, agent: pro, crew: vote}", 5, "not both"),
        (STEPS + "  - {name: a, agent: pro, task: {task}}", 5, "put it in quotes"),
        (STEPS + "  - {name: a, agent: pro, task: '{item}'}", 5, "`for_each`"),
        (STEPS + "  - {name: a, agent: pro, for_each: {x}, task: '{item}'}", 5, "with no braces"),
        (STEPS + "  - {name: a, agent: pro, for_each: [1, 2], max_items: 1}", 5, "over max_items"),
        (STEPS + "  - {name: a, agent: pro, inputs: {x: 1}}", 5, "goes with `crew`"),
        (STEPS + "  - {name: a.b, agent: pro}", 5, "a name starts with"),
        (STEPS + "  - {name: scope, agent: pro}", 5, "clashes"),
        (STEPS + "  - {name: a, call: 'builtins:dict'}", 5, "no signature"),
        (STEPS + "  - {name: a, call: 'textwrap:dedent'}", 5, "unknown step or input 'text'"),
        (STEPS + "  - {name: a, agent: pro}\n  - {name: a, agent: pro}", 6, "duplicate step name"),
        (STEPS + "  - {name: draft, agent: pro}\n  - {name: b, agent: pro, needs: drat}", 6, "mean 'draft'?"),
        (STEPS + "  - {name: draft, agent: pro}\n  result: drat", 6, "mean 'draft'?"),
        (STEPS + "  - {name: a, agent: pro, needs: b}\n  - {name: b, agent: pro}", 5, "a waits for b waits for a"),
        (STEPS + "  - {name: a, agent: pro, task: '{a}'}", 5, "a cycle"),
        (
            STEPS + "  - {name: a, agent: pro, output: {x: bol, y: str}}\n  - {name: b, agent: pro, when: a.x}",
            5,
            "bool",
        ),
        (STEPS + "  - {name: a, agent: pro, review: {}}\n  - {name: b, agent: pro, when: approved(a)}", 5, "by"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_one_mistake_is_one_fault(text, line, words):
    [fault] = faults(text)
    assert fault.startswith(f"crew.yaml:{line}: ") and words in fault


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_each_tab_is_named(encoding):
    Path("crew.yaml").write_text("agents:\n\tpro:\n\tcon:\n" + VOTE, encoding=encoding, newline="\r\n")
    assert faults(None) == [f"crew.yaml:{line}: a tab indents this line; YAML takes only spaces" for line in (2, 3)]


PASTED = """\
description: Voting
agents:
  pro:
    goal: Win
    title: Pro
  con: {goal: Lose}
  third:
    goal: Watch
protocol:
  type: vote
  voters:
    - pro
    - con
"""


def assert_named(place, pasted):
    """With this in the place of a match in PASTED, a fault names its first character, and its line."""
    line, found = (
        PASTED.count("\n", 0, place.start()) + 1,
        faults(PASTED[: place.start()] + pasted + PASTED[place.end() :]),
    )
    assert any(f"crew.yaml:{line}: " in fault and f"U+{ord(pasted[0]):04X}" in fault for fault in found), (line, found)


@pytest.mark.parametrize("pasted", [*"\xa0\u2003\u202f\u3000", "\u200b ", "\u2060 "], ids=ascii)
def test_a_pasted_space_is_named_with_its_line_wherever_yaml_needs_a_plain_one(pasted):
    for space in re.finditer(r"(?<=[:-]) |(?<=\n) | (?=[\w-]+[: ])", PASTED):
        assert_named(space, pasted)


@pytest.mark.parametrize("typed", ["\uff1a", "\u200b:", "\xa0:"], ids=ascii)
def test_a_pasted_colon_is_named_with_its_line(typed):
    for colon in re.finditer(":", PASTED):
        assert_named(colon, typed)


@pytest.mark.parametrize("text", ["Note:\xa0be brief", "注意：简短\u3000", "\u3000a\u200bb", "|\n  a:\xa0b\n  -\xa0c"])
def test_such_characters_are_kept_in_text_and_not_blamed_for_another_mistake(text):
    Crew.load(write("crew.yaml", f"{AGENTS}{VOTE}description: {text}\n"), model="openai:any")
    [fault] = faults(f"{AGENTS}{VOTE}description: {text}\ninstructions: Note: be brief")
    assert "put quotes around" in fault


def test_a_pasted_space_is_named_in_a_role_and_in_a_scenario():
    write("card.yaml", "goal:\xa0x\ntitle: y")
    [fault] = faults("agents: {pro: {role: card.yaml}, con: }\n" + VOTE)
    assert fault.startswith("card.yaml:1: ") and "no-break space" in fault
    with pytest.raises(CrewError, match=r"e.yaml:3: .*no-break space"):
        Scenario.load(write("e.yaml", "crew: vote\ncases:\n  -\xa0task: Hi\n"))


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32"])
def test_a_wide_encoding_that_yaml_does_not_read_is_named(encoding):
    Path("crew.yaml").write_text(AGENTS + VOTE, encoding=encoding)
    [fault] = faults(None)
    assert "UTF-16, UTF-32" in fault and "save the file as UTF-8" in fault


def test_a_legacy_encoding_is_refused_and_never_guessed():
    Path("crew.yaml").write_text(AGENTS + "name: café au lait\n" + VOTE, encoding="cp1252")
    [fault] = faults(None)
    assert fault.startswith("crew.yaml:2: ") and "save the file as UTF-8" in fault


def test_a_fault_in_a_card_names_that_file_once():
    write("card.yaml", "goal: x\ntitel: y")
    [fault] = faults("agents: {pro: {role: card.yaml}, con: {role: card.yaml}}\n" + VOTE)
    assert fault.startswith("card.yaml:2: ") and "did you mean 'title'?" in fault


@pytest.mark.parametrize("code", ["def f(:", "import no_such_module", "raise SystemExit(1)", "f = 3"])
def test_broken_code_is_a_fault(code):
    write("code.py", code)
    [fault] = faults(STEPS + "  - {name: a, call: ./code.py:f}")
    assert fault.startswith("crew.yaml:5: protocol.steps[0].call: ")


@pytest.mark.parametrize(
    ("name", "words"), [("debat", "mean 'debate'?"), ("gone.yaml", "unknown file"), ("./", "file")]
)
def test_a_crew_that_is_not_there(name, words):
    with pytest.raises(CrewError, match=words):
        Crew.load(name)


def test_python_gets_the_same_faults():
    with pytest.raises(CrewError, match=r"protocol\.voters\[0\]: unknown agent 'prp'; did you mean 'pro'"):
        Crew(agents={"pro": {}}, protocol={"type": "vote", "voters": ["prp"]})


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 45))
TOWER = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 60))
OVER = {
    "2 MB": ["#" * 2_000_001],
    "50 levels": ["a: " + "[" * 51 + "]" * 51, "a: " + "[" * 1_000_000, TOWER],
    "100,000 nodes": [LAUGHS],
    "20 MB of text": [f"a: &a {'x' * 1_000_000}\nb: [{'*a,' * 50_000}]"],
    "limit of 1,000": [
        "agents:\n" + "".join(f"  a{n}:\n" for n in range(1001)) + VOTE,
        STEPS + "".join(f"  - {{name: a{n}, agent: pro}}\n" for n in range(1001)),
    ],
}


@pytest.mark.parametrize("limit", OVER)
def test_a_limit_is_refused_by_name(limit):
    for text in OVER[limit]:
        [fault] = faults(text)
        assert limit in fault


def test_a_thousand_agents_are_allowed():
    assert len(load("agents:\n  pro:\n" + "".join(f"  a{n}:\n" for n in range(999)) + VOTE).agents) == 1000


def test_nested_crews_count_towards_the_limit_of_agents():
    write("0.yaml", AGENTS + VOTE)
    for level in range(1, 10):
        members = "".join(f"  {name}: {{crew: {level - 1}.yaml}}\n" for name in ["pro", *"abcdefghi"])
        write(f"{level}.yaml", f"agents:\n{members}{VOTE}")
    [fault] = faults("agents: {pro: {crew: 9.yaml}}\n" + VOTE)
    assert fault.startswith("3.yaml:1: ") and "2,000 agents, over the limit of 1,000" in fault


def test_a_flood_of_faults_is_cut_short():
    found = faults("".join(f"key{n}: 1\n" for n in range(20_000)))
    assert len(found) == 51 and "more faults" in found[-1]


@pytest.mark.parametrize(("task", "words"), [("é" * 10_000_001, "20 MB"), (" ", "needs a task")], ids=["huge", "blank"])
def test_a_bad_task_is_refused(task, words):
    with ScriptedModel([]) as model, pytest.raises(CrewError, match=words):
        Crew.load("debate", model=model).run(task)


def loads_or_is_refused(source):
    Path("crew.yaml").write_bytes(source)
    try:
        crew = Crew.load("crew.yaml")
    except CrewError as error:
        assert error.faults and all(fault.file and fault.message for fault in error.faults)
    else:
        stored = crew.model_dump_json()
        assert Crew.model_validate(json.loads(stored)).model_dump_json() == stored


def test_the_file_that_is_mutated_below_is_sound():
    assert load(SOUND).name == "sound"


@given(st.integers(0, len(SOUND)), st.integers(0, 20), st.binary(max_size=3) | st.sampled_from([*"{}[]:,&*!\t\n'?-"]))
def test_damaged_text_raises_only_crew_error(start, length, patch):
    patch = patch.encode() if isinstance(patch, str) else patch
    loads_or_is_refused(SOUND[:start].encode() + patch + SOUND[start + length :].encode())


def slots(data):
    for key in list(data) if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else ():
        yield data, key
        yield from slots(data[key])


def test_misplaced_values_raise_only_crew_error():
    odd = [None, True, -1, 0.5, 10**30, "", "\0", "a:b", "{x}", "str?", "./x.json", [], [[]], [None], {}, {"": {}}]
    chance = random.Random(1)
    for _ in range(100):
        data = json.loads(json.dumps(yaml.load(SOUND, yaml.CSafeLoader)))
        places = list(slots(data))
        for owner, key in chance.sample(places, chance.randint(1, 3)):
            donor, part = chance.choice(places)
            value = json.loads(json.dumps(chance.choice([donor[part], chance.choice(odd)])))
            owner[chance.choice([key, key, part]) if isinstance(owner, dict) else key] = value
        loads_or_is_refused(json.dumps(data).encode())
