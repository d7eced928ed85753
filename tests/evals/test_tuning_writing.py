"""The crew file that a search writes, and its account of what changed."""

import json
import random
import re
from pathlib import Path
from textwrap import indent

import pytest
from sweeps import slow_but

from moot import Crew, CrewError
from moot.evals import Scenario
from moot.evals.tuning.candidates import candidates_of
from moot.evals.tuning.writing import changes, crew_text
from moot.testing import ScriptedModel

CREW = """\
# The desk's crew.
name: desk
model: &usual
  name: openai:big  # the dear one
  base_url: ${URL}
  price: {input: 9, output: 9}

tools:
  repo: {use: workspace, root: ./project}
  docs: {use: read_file, root: project}

agents:
  # It looks things up.
  finder: &finder
    role: ./roles/finder.yaml
    description: project
    tools:
      - docs
      - ./code.py:look: {max_calls: 2}
    memory: {knowledge: ./project}
  second:
    <<: *finder
    model: *usual
  team: {crew: ./inner.yaml}

  # It answers.
  writer:
    tools: [./code.py:look]
    instructions: |
      Be brief.
      # Not a comment.

# How they work.
protocol:
  type: pipeline
  steps:
    - {name: find, agent: finder}
    # The last word.
    - name: answer
      agent: writer
      task: 'Answer: {task}'  # as asked

# The end.
"""
VALUES = {
    "model": ["openai:small"],
    "model.temperature": [0.5],
    "agents.finder.model.reasoning": ["low"],
    "agents.finder.description": [None, "007", "no", "/tmp/x"],
    "agents.second.role": [None, "critic"],
    "agents.second.model.base_url": ["${OTHER}"],
    "agents.writer.instructions": ["One: #two", "Two\nlines\n", None, " é\t\u2028"],
    "agents.writer.max_turns": [3],
    "agents.writer.tools": [["calculator", "../desk/code.py:look"], None],
    "agents.team.crew.agents.x.model": ["openai:small"],
    "protocol.steps.answer.task": [None, "true"],
    "protocol.steps.find.output": [{"found": "list[str]"}],
    "budget.calls": [7],
}


@pytest.fixture(autouse=True)
def desk():
    for folder in ("desk/project", "desk/roles", "evals", "out/deep"):
        Path(folder).mkdir(parents=True)
    Path("desk/roles/finder.yaml").write_text("title: Finder")
    Path("desk/inner.yaml").write_text("agents: {x: {role: ./roles/finder.yaml}}\nprotocol: {type: vote, voters: [x]}")
    code = 'from moot import tool\n@tool(effect="read")\ndef look(word: str) -> str:\n    "Look."\n    return word\n'
    Path("desk/code.py").write_text(code)
    Path("desk/crew.yaml").write_text(CREW)


def load(tune=None, crew=" ../desk/crew.yaml", at="evals/scenario.yaml", **options):
    rest = f"# The cases.\ncases: [{{task: a}}]\nexpect: {{equals: b}}\ntune: {json.dumps(tune)}\n"
    Path(at).write_text(f"crew:{crew}\n{rest}")
    return Scenario.load(at, **options)


def saved(scenario, candidate, path):
    text = crew_text(scenario, candidate, Path(path))
    Path(path).write_text(text, encoding="utf-8")
    assert Crew.load(path).model_dump(mode="json") == candidate.crew.model_dump(mode="json")
    return text


def comments(text):
    return [each for each in re.findall("# .*", text) if each != "# Not a comment."]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_only_what_changed_is_rewritten(encoding):
    Path("desk/crew.yaml").write_text(CREW, encoding=encoding, newline="\r\n")
    scenario = load({"protocol.steps.answer.task": ["Reply."], "protocol.steps.answer.hide": ["attachments"]})
    original, *_, both = candidates_of(scenario, ())[0]
    assert saved(scenario, original, "desk/best.yaml") == CREW
    new = "'Reply.'          # as asked\n      hide: [attachments]\n"
    assert saved(scenario, both, "desk/best.yaml") == CREW.replace("'Answer: {task}'  # as asked\n", new)


def test_paths_are_right_from_another_folder():
    scenario = load({"budget.calls": [7]})
    text = saved(scenario, candidates_of(scenario, ())[0][0], "out/deep/best.yaml")
    assert text == CREW.replace("./", "../../desk/").replace("root: project", "root: ../../desk/project")


@pytest.mark.parametrize("seed", slow_but(range(4), range(12)))
def test_any_candidate_loads_as_itself_with_its_comments(seed):
    chance = random.Random(seed)
    tune = {path: [chance.choice(VALUES[path])] for path in chance.sample(sorted(VALUES), 3)}
    is_inline = seed % 2
    scenario = load(tune, "\n" + indent(CREW, "  "), "desk/scenario.yaml") if is_inline else load(tune)
    candidate = candidates_of(scenario, ())[0][-1]
    text = saved(scenario, candidate, chance.choice(["desk/best.yaml", "best.yaml", "out/deep/best.yaml"]))
    assert set(comments(CREW)) - set(comments(text)) <= {"# as asked", "# the dear one"}, text
    assert ("# The cases." in text, str(Path.cwd()) in text) == (False, False)


def test_a_cascade_and_what_it_changes():
    scenario = load()
    original, *_, cascade = candidates_of(scenario, [{"name": "openai:small", "price": {"input": 1, "output": 1}}])[0]
    assert comments(saved(scenario, cascade, "out/best.yaml")) == comments(CREW)
    lines = changes(original, cascade)
    assert lines[1:] == [
        "protocol.steps.answer.agent: writer → none",
        "protocol.steps.answer.protocol: none → "
        "{type: vote, voters: [writer-small, writer-small], lead: 2, escalate: writer}",
        "the output was text, and is now data with the fields answer, tally, settled, agreement; "
        "read the answer from `answer`",
    ]
    assert lines[0].startswith("agents.writer-small: none → {instructions: Be brief.")


def test_changes_show_what_was_inherited():
    original, *_, last = candidates_of(
        load({"agents.writer.model": ["openai:b"], "agents.finder.model.seed": [1]}), ()
    )[0]
    lines = ["agents.finder.model.seed: none → 1", "agents.writer.model: openai:big → openai:b"]
    assert (changes(original, last), changes(original, original)) == (lines, [])


def test_a_ready_crew_keeps_the_environments_model_and_takes_an_override(monkeypatch):
    monkeypatch.setenv("MOOT_MODEL", "openai:env")
    for model, line in ((None, ""), ("openai:x", 'model: "openai:x"\n')):
        scenario = load({"protocol.lead": [2]}, " vote", model=model)
        text = saved(scenario, candidates_of(scenario, ())[0][1], "best.yaml")
        assert f"wins.\n{line}agents:\n  analyst: {{role: analyst}}\n" in text


def test_a_crew_made_in_python():
    def written(**agent):
        crew = Crew(model="openai:x", agents={"a": agent}, protocol={"type": "vote", "voters": ["a"] * 2})
        scenario = Scenario(crew=crew, cases=[{"task": "a"}], tune={"protocol.lead": [2]})
        return saved(scenario, candidates_of(scenario, ())[0][1], "out/best.yaml")

    assert '"../desk/code.py:look"' in written(tools=["desk/code.py:look"], role="critic")
    with pytest.raises(CrewError, match=r"can name '.*<lambda>'"):
        written(checks=[lambda reply: None])
    with pytest.raises(CrewError, match=r"can hold agents\.a\.model"):
        written(model=ScriptedModel([]))


def test_a_file_that_has_gone_is_not_needed():
    scenario = load({"budget.calls": [7]})
    Path("desk/crew.yaml").unlink()
    assert "${URL}" in saved(scenario, candidates_of(scenario, ())[0][1], "best.yaml")
