"""`moot schema` agrees with the loader."""

import json
from importlib.resources import files

import pytest
import yaml
from click.testing import CliRunner
from jsonschema import Draft202012Validator
from support import write

from moot import Crew, CrewError
from moot.cli import main
from moot.spec.loading import shipped

DEBATE = """
name: 2024
model: anthropic:claude-sonnet-4-6
inputs: {audience: {default: executives}, count: int, mood: [calm, wild], bare: }
tools:
agents:
  pro: {role: advocate, subscribes: news, budget: {calls: "3"}}
  con: {role: {title: Critic}, model: "openai:gpt-5.5", instructions: "Write for {audience}."}
  judge:
  local:
    model: {name: "ollama:x", price: {input: 0, output: 0}, fallback: "ollama:y", temperature: 0.20}
protocol: {type: debate, debaters: [pro, con], sides: {pro: yes, con: no}, judge: judge, rounds: 1}
budget: {calls: 40, tokens: 200000, seconds: 300}
"""
PIPELINE = """
tools: {mail: {use: "./mine.py:send"}, post: "./mine.py:send"}
agents:
  writer: {role: writer, tools: [mail, "./mine.py:send"]}
  critic: {role: critic, tools: post}
  panel: {crew: vote}
protocol:
  type: pipeline
  steps:
    - {name: facts, agent: writer, output: {risky: bool, points: "list[str]", p: {type: float, min: 0}}}
    - {name: draft, agent: writer, task: Write., review: {by: critic, rounds: 2}, needs: facts, hide: task}
    - {name: each, agent: writer, for_each: facts.points, on_error: skip, review: critic, needs: []}
    - {name: poll, protocol: {type: vote, voters: [writer, critic]}, when: facts.risky}
    - {name: team, crew: team, output_schema: {type: object}}
    - {name: own, protocol: {type: "./mine.py:Mine", turns: 2}}
    - {name: bare, protocol: "./mine.py:Mine"}
    - {name: code, call: "./mine.py:send"}
  result: draft
"""
TOOLED = """
task_labels: untrusted
inputs: {letter: {labels: [private]}}
tools:
  docs: {use: read_file, root: ., yields: []}
  mail: {use: send_email, host: localhost, sender: bot@example.com, recipients: "*@example.com"}
  own: {use: "./mine.py:send", effect: act}
  kit: {use: "./mine.py:Kit", colour: red}
  repo: {mcp: {command: [my-server, --stdio]}, only: {find: {idempotent: true}}}
  remote: {mcp: {url: "http://localhost/mcp"}}
agents:
  reader: {tools: [docs, calculator, kit], strategy: react, checks: no_secrets}
  notifier:
    tools:
      - {mail: {allow: {to: "*@example.com"}, max_calls: 1, approval: always}}
      - {repo: {allow: {amount: {max: 500}}, bind: {user: "{scope}"}, approval: {when: "amount > 50"}}}
      - {own: {accept_risk: A test., approval: never}}
    strategy: {type: plan, max_steps: 3}
    checks: [no_secrets]
protocol: {type: vote, voters: [reader, notifier]}
"""
REMEMBERING = """
agents:
  a: {memory: true, subagents: true}
  b: {memory: false, subagents: 3}
  c: {memory: }
  k: {memory: {embeddings: false}}
  d: {memory: {episodic: true, reflect: true, knowledge: ., summary: true, shared: team, embeddings: true}}
  e: {memory: {window: 8, summary: "openai:x", notes: false, subagents: true, top_k: 0, embeddings: "openai:e"}}
  f: {memory: {episodic: true, reflect: 3, summary: {model: "openai:x"}, shared: [team, 2024], subagents: 2}}
  g: {memory: {summary: {name: "openai:x", max_tokens: 99}, embeddings: {name: "ollama:e", base_url: "http://x/v1"}}}
  h: {memory: {knowledge: [., 2024, "./mine.py:find", {path: [., mine.py], labels: []}], summary: false}}
  i: {memory: {knowledge: {use: "./mine.py:find", labels: untrusted}, summary: {model: {name: "openai:x"}}}}
  j: {memory: {episodic: true, reflect: "yes", subagents: "off", summary: "on", embeddings: "no", knowledge: }}
protocol: {type: vote, voters: [a, b, c, d, e, f, g, h, i, j, k]}
"""
CODE = """
from moot import Protocol, Toolkit

class Kit(Toolkit):
    colour: str

    def tools(self):
        return {}

def send(): ...

def find(query): ...

class Mine(Protocol):
    turns: int = 1

    async def play(self, run, task): ...
"""
VALID = {
    "debate file": DEBATE,
    "pipeline file": PIPELINE,
    "file with tools": TOOLED,
    "file with memories": REMEMBERING,
    "starter": (files("moot.cli") / "starter.yaml").read_text("utf-8"),
    **{name: path.read_text("utf-8") for name, path in shipped("crew").items()},
}


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(CliRunner().invoke(main, ["schema"], catch_exceptions=False).stdout)
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def load(text):
    write("mine.py", CODE)
    write("2024/notes.md", "Notes")
    return Crew.load(write("crew.yaml", text))


@pytest.mark.parametrize("name", VALID)
def test_what_loads_is_accepted(validator, name):
    load(VALID[name])
    validator.validate(yaml.safe_load(VALID[name]))


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("inputs:", "inptus:"),
        ("default:", "defualt:"),
        ("subscribes:", "subscribe:"),
        ("title:", "titel:"),
        ("temperature:", "temprature:"),
        ("input: 0", "inptu: 0"),
        ("seconds:", "second:"),
        ("calls: 40", "calls: many"),
        ("type: debate", "type: debat"),
        ("type: debate, ", ""),
        ("rounds: 1", "voters: [pro]"),
        ("debaters: [pro, con], ", ""),
        ("use:", "uses:"),
        ("for_each:", "foreach:"),
        ("on_error: skip", "on_error: ignore"),
        ("by:", "bye:"),
        ("voters:", "votres:"),
        ("task_labels:", "task_label:"),
        ("labels: [private]", "labels: [secret]"),
        ("root:", "rot:"),
        ("use: read_file", "use: read_files"),
        ("effect:", "efect:"),
        ("effect: act", "effect: acts"),
        ("command:", "comand:"),
        ("idempotent:", "idempotnet:"),
        ("max_calls:", "maxcalls:"),
        ("max: 500", "mx: 500"),
        ("approval: always", "approval: alway"),
        ('{when: "', '{if: "'),
        ("strategy: react", "strategy: raect"),
        ("max_steps:", "steps:"),
        ("checks:", "check:"),
        ("memory: true", "memroy: true"),
        ("memory: true", "memory: lots"),
        ("episodic:", "episodc:"),
        ("window: 8", "window: 0"),
        ("reflect: 3", "reflect: often"),
        ("subagents: 2", "subagents: -2"),
        ("top_k:", "topk:"),
        ("summary: {model:", "summary: {modle:"),
        ("max_tokens: 99", "max_token: 99"),
        ("base_url:", "baseurl:"),
        ("path:", "paths:"),
        ("{path: [., mine.py], labels: []}", "{labels: []}"),
        ("labels: untrusted}", "labels: untrustd}"),
        (DEBATE, "debate"),
    ],
)
def test_what_is_misspelt_is_rejected(validator, right, wrong):
    text = next(each for each in (DEBATE, PIPELINE, TOOLED, REMEMBERING) if right in each).replace(right, wrong)
    with pytest.raises(CrewError):
        load(text)
    assert not validator.is_valid(yaml.safe_load(text))
