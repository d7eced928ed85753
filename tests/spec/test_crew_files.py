"""What a crew file says, and what its agents are then told."""

import ast
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import load, obliging, undated, write

import moot
import moot.protocols
import moot.spec
from moot import Crew, CrewError
from moot.testing import ScriptedModel

ROLES = ["researcher", "writer", "critic", "judge", "manager", "advocate", "analyst", "editor"]
ONE_STEP = "protocol: {type: pipeline, steps: [{name: work, agent: a}]}\n"
CHINESE = "agents:\n  a:\n    instructions: |\n      用中文回答。\n      Café 🙂\n" + ONE_STEP
RICH = """
    name: launch-review
    model: {name: "openai:gpt-5.5", base_url: "${GATEWAY}/v1", fallback: "anthropic:claude-sonnet-4-6"}
    instructions: Write for {audience}.
    inputs:
      audience: {default: executives}
      topic:
      limit: {type: int, min: 1, default: null}
      tone: [warm, dry]
    tools: {count: ./code.py:count}
    agents:
      pro: {role: ./card.yaml, tools: count, budget: {calls: 3}}
      con: {role: critic, model: "openai:gpt-5.5", subscribes: news}
      panel: {crew: vote}
    protocol:
      type: pipeline
      steps:
        - {name: facts, agent: pro, needs: [], hide: task, output: {risky: bool, points: "list[str]"}}
        - {name: size, call: ./code.py:count, stop_when: size > 9}
        - {name: each, agent: con, for_each: facts.points, on_error: skip, review: pro}
        - {name: model, agent: con, output_schema: ./code.py:Note, when: facts.risky}
        - {name: schema, agent: con, output_schema: ./note.json}
        - {name: fight, protocol: {type: debate, debaters: [pro, con], output: {go: [yes, no]}}}
        - {name: team, crew: team}
      result: [fight, facts]
    budget: {calls: 40, seconds: 0.5}
"""


def system_prompt(text, **options):
    model = ScriptedModel(obliging)
    load(text, model).run("task", **options).raise_for_status()
    return undated(model.requests[0].system)


def test_prompts_are_layered_from_the_crew_down_to_the_task():
    write("card.yaml", "title: TITLE\ngoal: GOAL\nbackstory: STORY\ninstructions: CARD")
    model = ScriptedModel(obliging)
    crew = """
        instructions: CREW
        agents: {a: {role: ./card.yaml, instructions: OWN}, b: }
        protocol: {type: pipeline, steps: [{name: first, agent: b}, {name: second, agent: a, task: STEP}]}
    """
    load(crew, model).run("RUN")
    layers = ["CREW", "TITLE", "GOAL", "STORY", "CARD", "OWN", "RUN", "words of b", "STEP"]
    assert sorted(layers, key=model.requests[1].text.index) == layers
    assert undated(model.requests[0].system) == "CREW"


def test_an_agents_own_words_replace_its_cards():
    write("card.yaml", "title: Old title\ngoal: Old goal\nbackstory: Kept")
    system = system_prompt("agents: {a: {role: ./card.yaml, title: New title, goal: New goal}}\n" + ONE_STEP)
    assert system == "Your role: New title\n\nYour goal: New goal\n\nKept"


@pytest.mark.parametrize("role", ROLES)
def test_each_role_card_ships(role):
    assert system_prompt(f"agents: {{a: {{role: {role}}}}}\n{ONE_STEP}").startswith(f"Your role: {role.title()}")


@pytest.mark.parametrize("name", ["debate", "research", "team", "vote"])
def test_a_ready_crew_needs_nothing_but_a_model(name):
    crew = Crew.load(name, model=ScriptedModel(obliging))
    result = crew.run("Is tea good?")
    assert (crew.name, result.status, result.warnings) == (name, "done", [])
    assert result.output["answer"].startswith("words of")


def test_paths_are_relative_to_the_file_that_names_them():
    write("a/b/card.yaml", "title: Near")
    write("card.yaml", "title: Far")
    write("a/b/inner.yaml", "agents: {a: {role: ./card.yaml}}\n" + ONE_STEP)
    crew = Crew.load(write("a/outer.yaml", "agents: {a: {crew: b/inner.yaml}}\n" + ONE_STEP))
    assert (crew.name, crew.agents["a"].crew.agents["a"].role.title) == ("outer", "Near")


def test_files_that_the_crew_does_not_name_are_not_loaded():
    write("critic.yaml", "title: Impostor")
    write("tools.py", "raise SystemExit")
    assert "Impostor" not in system_prompt("agents: {a: {role: critic}}\n" + ONE_STEP)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("mark", "encoding"), [("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be")]
)
def test_a_file_reads_the_same_however_notepad_saves_it(mark, encoding, newline):
    Path("crew.yaml").write_bytes((mark + CHINESE.replace("\n", newline)).encode(encoding))
    assert Crew.load("crew.yaml").agents["a"].instructions == "用中文回答。\nCafé 🙂\n"


def test_the_locale_never_decides_the_encoding():
    write("crew.yaml", CHINESE)
    code = "import moot; print(ascii(moot.Crew.load('crew.yaml').agents['a'].instructions))"
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    shown = subprocess.run([sys.executable, "-c", code], env=ascii_only, capture_output=True, text=True, check=True)
    assert ast.literal_eval(shown.stdout) == "用中文回答。\nCafé 🙂\n"


@pytest.mark.parametrize("name", ["作者", "автор", "लेखक", "ผู้เขียน", "نامه\u200cنویس", "no", "on"])
def test_names_are_in_any_script(name):
    crew = f"""
        inputs: {{{name}1: {{default: value}}}}
        agents: {{{name}: }}
        protocol:
          type: pipeline
          steps:
            - {{name: {name}, agent: {name}, task: "<{{{name}1}}>"}}
            - {{name: last, agent: {name}, task: "<{{{name}}}>"}}
    """
    model = ScriptedModel(["first", "second"])
    assert load(crew, model).run().output == "second"
    assert [undated(request.text) for request in model.requests] == ["<value>", "<first>"]


@pytest.mark.parametrize("word", ["no", "on", "off", "Yes", "007", "1.10", "12:30", "2026-03-01", "1e3", "42", "true"])
def test_text_stays_as_typed(word):
    assert load(f"agents:\n  a:\n    title: {word}\n{ONE_STEP}").agents["a"].title == word


def test_anchors_and_merges():
    crew = load("agents:\n  a: &base {title: T, goal: G}\n  b: {<<: *base, goal: H}\n" + ONE_STEP)
    assert (crew.agents["b"].title, crew.agents["b"].goal) == ("T", "H")


def test_an_empty_heading_counts_as_absent():
    crew = Crew.load(write("mine.yaml", "name:\ninputs:\ntools:\nagents:\n  a:\n" + ONE_STEP))
    assert (crew.name, crew.inputs) == ("mine", {})


def test_a_model_replaces_every_model_or_one_agents():
    text = "model: openai:x\nagents: {a: {model: 'openai:y'}, b: }\nprotocol: {type: vote, voters: [a, b]}"
    most, one = ScriptedModel(obliging), ScriptedModel(obliging)
    assert load(text, {"*": most, "b": one}).run("task").status == "done"
    assert [[request.agent for request in model.requests] for model in (most, one)] == [["a"], ["b"]]


@pytest.mark.parametrize(
    ("declared", "given", "shown"),
    [
        ("{default: executives}", {}, "executives"),
        ("{default: executives}", {"x": "007"}, "007"),
        ("{default: executives}", {"x": None}, "executives"),
        ("{default: no}", {}, "no"),
        ("{default: 3}", {"x": "04"}, "4"),
        ("{default: true}", {"x": "no"}, "false"),
        ("{default: [1]}", {"x": "[1, 2]"}, "[1,2]"),
        ("{type: str, default: 2024}", {}, "2024"),
        ("{type: int, default: null}", {}, ""),
        ("str?", {}, ""),
        ("list[int]", {"x": "[1, 2]"}, "[1,2]"),
        ("[1, 2]", {"x": "2"}, "2"),
        ("{type: {city: str}}", {"x": {"city": "Oslo"}}, '{"city":"Oslo"}'),
        ("", {"x": {"any": [1]}}, '{"any":[1]}'),
    ],
)
def test_inputs(declared, given, shown):
    text = f"inputs:\n  x: {declared}\ninstructions: <{{x}}>\nagents: {{a: }}\n{ONE_STEP}"
    assert system_prompt(text, inputs=given) == f"<{shown}>"


@pytest.mark.parametrize(
    ("given", "faults"),
    [
        ({}, ["crew.yaml:2: inputs.topic: this input is required; pass -i topic=VALUE, or give it a default"]),
        ({"topci": "x"}, ["unknown input 'topci'; did you mean 'topic'?"]),
        ({"topic": "x", "size": "0", "tone": "hot"}, ["crew.yaml:3: inputs.size", "crew.yaml:4: inputs.tone"]),
    ],
)
def test_bad_inputs_are_refused_before_any_call(given, faults):
    inputs = "inputs:\n  topic:\n  size: {min: 1, default: 5}\n  tone: {type: [warm, dry], default: dry}\n"
    with ScriptedModel([]) as model, pytest.raises(CrewError) as caught:
        load(inputs + "agents: {a: }\n" + ONE_STEP, model).run("task", inputs=given)
    assert [str(fault)[: len(start)] for fault, start in zip(caught.value.faults, faults, strict=True)] == faults


def test_a_crew_comes_back_from_the_store_unchanged_and_needs_no_yaml(monkeypatch):
    monkeypatch.setenv("GATEWAY", "http://127.0.0.1/secret")
    code = "import pydantic\nclass Note(pydantic.BaseModel):\n    text: str\ndef count(task: str): return len(task)"
    write("code.py", code)
    files = [write("card.yaml", "title: Mine"), write("note.json", '{"type": "object", "required": ["text"]}')]
    crew = load(RICH)
    for file in files:
        file.unlink()
    stored = crew.model_dump_json()
    again = Crew.model_validate(json.loads(stored))
    assert again.model_dump_json() == stored
    assert again.protocol == crew.protocol
    assert [name for name, spec in again.inputs.items() if spec.required] == ["topic", "tone"]
    assert "secret" not in stored


def test_python_and_yaml_make_the_same_crew():
    agents = {"a": moot.Agent(role="critic")}
    built = Crew(name="crew", agents=agents, protocol=moot.protocols.Vote(voters=["a"]))
    assert built == load("agents: {a: {role: critic}}\nprotocol: {type: vote, voters: [a]}")


def test_our_protocols_use_only_the_public_api():
    public = {"moot": moot.__all__, "moot.spec": moot.spec.__all__}
    used = set()
    for file in Path(moot.protocols.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                assert not any(alias.name.startswith("moot") for alias in node.names), file
            elif isinstance(node, ast.ImportFrom):
                assert node.level < 2, file
                used |= {(node.module, alias.name) for alias in node.names if str(node.module).startswith("moot")}
            elif isinstance(node, ast.Attribute) and ast.unparse(node.value).endswith("run"):
                assert not node.attr.startswith("_"), file
    assert ("moot", "Protocol") in used
    assert [(module, name) for module, name in used if name not in public.get(module, ())] == []
