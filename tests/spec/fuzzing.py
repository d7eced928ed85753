"""Feeds damaged input to one of our parsers, under a cap on memory and on each case's processor time.

    PYTHONPATH=tests python tests/spec/fuzzing.py TARGET|all FIRST_SEED COUNT

It works in a temporary folder, and prints one JSON object: how the cases ended, and the first seed of each fault.
"""

import ast
import copy
import json
import os
import random
import resource
import shutil
import signal
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path
from textwrap import dedent

import yaml
from projects import AGENTS, TASKS, assistant, client, either, ending, part, run_import, team
from support import obliging, solo
from test_bad_input import SOUND, slots
from wires import add

from moot import Crew, CrewError
from moot.spec.loading import shipped
from moot.testing import ScriptedModel
from moot.views.text import CONTROLS

MEMORY = 2 * 2**30
CASE_SECONDS = 5

TEXTS = [
    "",
    " ",
    "\0",
    "\x1b[2J",
    "\ud83d",
    "\u2028",
    "\ufffe",
    "²",
    "٣",
    "é" * 300,
    "a b",
    "a.b",
    "a:b",
    "-",
    "<<",
    "1",
]
TEXTS += ["{x}", "{{x}}", "{task.a}", "${X}", "${", "~x", "../x", "./x.json", "/", "http://[", "str?", "list[", "null"]
TEXTS += ["task", "type", "handoff", "round_robin", "model_config", "_x", "9" * 5000, "(" * 300]
VALUES = [
    *TEXTS,
    None,
    True,
    False,
    0,
    -1,
    0.5,
    10**30,
    10**400,
    1e999,
    [],
    [[]],
    [None],
    [1],
    {},
    {"": {}},
    {"a": [1]},
]
MARKS = [*"{}[]():,&*!|>#\t\n'\"?-\\.%", "&a ", "*a ", "<<: ", "---\n", "? ", "!!x ", "\\U9999", "\ufeff", "\0"]


def damaged_text(chance, text):
    for _ in range(chance.randint(1, 3)):
        start, other = chance.randrange(len(text) + 1), chance.randrange(len(text) + 1)
        patch = chance.choice([chance.choice(MARKS), chance.choice(TEXTS), text[other : other + 30]])
        text = text[:start] + patch * chance.choice([1, 1, 1, 200]) + text[start + chance.choice([0, 1, 10]) :]
    return text


def damaged_data(chance, data):
    data = json.loads(json.dumps(data))
    places = list(slots(data))
    for owner, key in chance.sample(places, chance.randint(1, 2)):
        donor, name = chance.choice(places)
        value = copy.deepcopy(chance.choice([donor[name], chance.choice(VALUES), chance.choice(VALUES)]))
        if isinstance(owner, dict) and chance.random() < 0.3:
            key, value = chance.choice([(str(name), value), (chance.choice(TEXTS), copy.deepcopy(owner[key]))])
        owner[key] = value
    return data


def damaged(chance, data, dump=json.dumps):
    """The text of a file, damaged as text or as data."""
    if chance.random() < 0.2:
        return damaged_text(chance, dump(data))
    return json.dumps(damaged_data(chance, data), ensure_ascii=chance.random() < 0.5)


def put(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(text.encode(errors="surrogatepass"))
    return name


def loading(text):
    try:
        return Crew.load(put("crew.yaml", text), model=ScriptedModel(obliging))
    except CrewError as error:
        assert all(fault.file and fault.message for fault in error.faults), "a fault with no place"
        return None


CREWS = [yaml.safe_load(text) for text in (SOUND, *(file.read_text() for file in shipped("crew").values()))]


def crew_files(chance):
    if not (crew := loading(damaged(chance, chance.choice([CREWS[0], chance.choice(CREWS)]), yaml.dump))):
        return "refused"
    crew.check()
    return "loaded"


def playing(**step):
    """A step that reads another's output, and an input that has no declared fields."""
    facts = {"name": "facts", "agent": "a", "output": {"n": "int", "ok": "bool", "tags": "list[str]", "kind": ["x"]}}
    inputs = {"data": {"default": {"rows": [{"a": 1}, [2], "b", None]}}}
    protocol = {"type": "pipeline", "steps": [facts, {"name": "next", "agent": "a", **step}]}
    if not (crew := loading(json.dumps({"inputs": inputs, "agents": {"a": {}}, "protocol": protocol}))):
        return "refused"
    result = crew.run("go", store=":memory:")
    assert result.status == "done" or result.reason.startswith("cannot evaluate"), result.reason
    return result.status


def templates(chance):
    def placeholder():
        fields = chance.choices(
            ["rows", "rows", "tags", "n", "a", "0", "7", *chance.sample(TEXTS, 3)], k=chance.randint(0, 3)
        )
        return "{" + ".".join([chance.choice(["data", "data.rows", "facts", "task"]), *fields]) + "}"

    pieces = [chance.choice([placeholder(), placeholder(), chance.choice(MARKS)]) for _ in range(chance.randint(1, 3))]
    return playing(task="Use " + "".join(pieces))


ATOMS = "facts facts.n facts.ok facts.tags facts.kind data data.rows task true null 0 -1 1.5 1e999 1j b'x' ... 'x' []"
FORMS = ["{} == {}", "{} < {}", "{} in {}", "{} not in {}", "{} is {}", "{} and {}", "{} or {}", "not {}", "-{}"]
FORMS += ["len({})", "approved({})", "{}[{}]", "({}).a", "[{}, {}]", "({})", "{} <= {} != {}"]


def expressions(chance):
    def expression(depth):
        if not depth:
            return chance.choice([*ATOMS.split(), repr(chance.choice(TEXTS)), "0x" + "f" * 900])
        return chance.choice(FORMS).format(*(expression(chance.randrange(depth)) for _ in range(3)))

    source = expression(chance.randint(1, 3))
    return playing(when=damaged_text(chance, source) if chance.random() < 0.2 else source)


REACT = 'Thought: I add.\nAction: add\nAction Input: {"a": 1, "b": 2}\nObservation: 3\nFinal Answer: {"n": 3}'
ARGUMENTS = [
    "NaN",
    "1e999",
    '"\\ud83d"',
    '"\\u0000"',
    "9" * 5000,
    "[" * 300 + "]" * 300,
    '{"a":' * 5000,
    '{"\\ud83d": 1}',
]


def react(chance):
    text = REACT.replace(chance.choice("123"), chance.choice(ARGUMENTS)) if chance.random() < 0.4 else REACT
    text = text[chance.choice([0, 0, text.index("Final")]) :]
    text = damaged_text(chance, text) if chance.random() < 0.7 else text
    replies = iter([text.encode(errors="replace").decode()])  # a provider passes on only whole characters
    model = ScriptedModel(lambda request: next(replies, 'Final Answer: {"n": 3}'))
    crew = solo(model, strategy="react", tools=[add], output=chance.choice([None, {"n": "float"}, {"n": "list"}]))
    result = crew.run("go", store=":memory:")
    assert result.status == "done" or "no usable reply" in result.reason, result.reason
    return result.status


def importing(files):
    shutil.rmtree("desk", ignore_errors=True)
    Path("crew.yaml").unlink(missing_ok=True)
    for name, text in files.items():
        put(f"desk/{name}", text)
    done = run_import("desk", "--force")
    assert not CONTROLS.search(done.output), "a control character was printed"
    if done.exit_code:
        assert not Path("crew.yaml").exists(), "it wrote a file that does not load: " + done.stderr.split("error: ")[1]
        assert done.exit_code == 2 and done.stderr.startswith("error: ")
        return "refused"
    return "loaded"  # the command loads what it wrote


def autogen_teams(chance):
    code = {"source_code": "def look(q):\n    return q", "description": "Looks.", "global_imports": ["os"]}
    servers = [
        {"command": "srv", "args": ["-v"], "env": {"A": "b"}, "cwd": "."},
        {"url": "http://h/m", "headers": {"A": "b"}},
    ]
    benches = [part("x.McpWorkbench", server_params=each, tool={"name": "t"}) for each in servers]
    model = client(base_url="http://h/v1", temperature=1, max_tokens=9, timeout=5, max_retries=1)
    members = [
        assistant("a", tools=[part("x.FunctionTool", **code)], handoffs=[{"target": "b"}], max_tool_iterations=2),
        assistant("b", workbench=benches, model_client=model),
        team(participants=[part("x.UserProxyAgent", name="me")], name="inner"),
    ]
    endings = [ending("MaxMessage", max_messages=5), ending("TextMention", text="END"), ending("Handoff", target="me")]
    endings += [ending("SourceMatch", sources=["a"]), ending("TokenUsage", max_total_token=9)]
    kind = chance.choice(["RoundRobinGroupChat", "SelectorGroupChat", "Swarm"])
    data = team(kind, members, either(*endings, ending("Timeout", timeout_seconds=5)), max_turns=4)
    return importing({"team.json": damaged(chance, data)})


def crewai_data(chance):
    agents, tasks = yaml.safe_load(AGENTS), yaml.safe_load(TASKS)
    llm = {"model": "openai/m", "base_url": "http://h/v1", "temperature": 1, "max_tokens": 9}
    agents["scout"] |= {"llm": llm, "tools": ["FileReadTool"], "max_iter": 3, "allow_delegation": True, "memory": True}
    tasks = {name: task | {"agent": "scout"} for name, task in tasks.items()}
    tasks["draft"] |= {
        "context": ["gather"],
        "human_input": True,
        "output_file": "{topic}.md",
        "tools": ["SerperDevTool"],
    }
    files = {"agents.yaml": agents, "tasks.yaml": tasks}
    if chance.random() < 0.5:
        crew = {"name": "d", "agents": list(agents), "tasks": [{"name": name} | task for name, task in tasks.items()]}
        crew |= {"inputs": {"topic": "tides"}, "process": chance.choice(["sequential", "hierarchical"])}
        files = {"crew.json": crew | {"manager_agent": "editor"}} | {f"agents/{n}.json": a for n, a in agents.items()}
    victim = chance.choice(list(files)[:2])
    return importing(
        {name: json.dumps(data) for name, data in files.items()} | {victim: damaged(chance, files[victim])}
    )


PROJECT = """
    import os
    from crewai import LLM, Agent, Crew, Task
    class Mood(str, Enum):
        GOOD = "good"
    class Point(BaseModel):
        text: str = Field(..., description="What was found", max_length=9)
        mood: Mood
    class Notes(Point):
        points: Optional[List[Point]] = Field(min_length=1)
        score: float | None = Field(ge=0, le=1)
        kind: Literal["a", "b"]
    os.environ["MODEL"] = "gpt-4o"
    llm = LLM(model="openai/m", base_url=os.getenv("URL"), api_key=os.environ["KEY"], temperature=0.5)
    shared = {"goal": "Find {topic}", "max_iter": 3}
    tools = [FileReadTool(file_path="a.txt")]
    tools.append(SerperDevTool())
    def hire(role, llm=None):
        return Agent(role=role, backstory=dedent(f"{role}").strip(), llm=llm, tools=tools, **shared)
    @CrewBase
    class Desk:
        tasks_config = "tasks.yaml"
        @agent
        def scout(self):
            return hire("Scout", llm)
        @task
        def gather(self):
            return Task(config=self.tasks_config["gather"], agent=self.scout(), output_pydantic=Notes)
        @task
        def draft(self):
            return Task(description="Do " + "it", agent=hire("Writer"), context=[self.gather()], output_file="o.md")
        @crew
        def crew(self):
            return Crew(name="desk", agents=self.agents, tasks=self.tasks, process=Process.sequential)
    inputs = {"topic": ["tides"]}
    Desk().crew().kickoff(inputs=inputs)
"""
STATEMENTS = [
    "{0}.append({0})",
    "{0}['a'] = {0}",
    "{0} += {0}\n" * 40,
    "{0} = [{0}, {0}]\n" * 40,
    "{0} = {1}",
    "del {0}[0]",
]
STATEMENTS += [
    "{0}.sort()",
    "{0}.insert({2}, {1})",
    "{0}.pop({2})",
    "{0}[{2}] = {1}",
    "{0}.a = {0}",
    "class {0}({0}): pass",
]
STATEMENTS += [
    "{0} = f'{{{0}}}{{{0}}}'\n" * 40,
    "{0} = {{'a': {0}, 'b': {0}}}\n" * 40,
    "if {0}: {1} = {2}",
    "{0} = {2}",
]
NAMES = ["tools", "shared", "llm", "inputs", "inputs['topic']", "Point", "Notes", "hire"]


def crewai_python(chance):
    tree = ast.parse(dedent(PROJECT))
    nodes = [node for node in ast.walk(tree) if isinstance(node, ast.expr) and not isinstance(node, ast.FormattedValue)]
    places = [(node, name) for node in ast.walk(tree) for name, held in ast.iter_fields(node) if held in nodes]
    lists = [held for node in ast.walk(tree) for _, held in ast.iter_fields(node) if isinstance(held, list)]
    places += [(held, index) for held in lists for index, each in enumerate(held) if each in nodes]
    for owner, key in chance.sample(places, chance.randint(0, 3)):
        odd = chance.choice([repr(chance.choice(VALUES)), "0x" + "f" * 5000, "1e999", "b'x'", "{1: 2}"])
        new = chance.choice([copy.deepcopy(chance.choice(nodes)), ast.Name(odd), ast.Name(chance.choice(NAMES))])
        (owner if isinstance(owner, list) else vars(owner))[key] = new
    if chance.random() < 0.5:
        statement = chance.choice(STATEMENTS).format(*chance.choices(NAMES, k=2), repr(chance.choice(VALUES)))
        tree.body.insert(chance.choice([-1, -2, -4]), ast.Expr(ast.Name(statement)))
    return importing({"main.py": ast.unparse(tree), "tasks.yaml": TASKS})


TARGETS = {
    each.__name__: each
    for each in (crew_files, templates, expressions, react, autogen_teams, crewai_data, crewai_python)
}


class TooSlow(BaseException):
    pass


def give_up(*_):
    raise TooSlow


def fuzz(names, seeds):
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    signal.signal(signal.SIGPROF, give_up)
    endings, faults = {name: Counter() for name in names}, {}
    for name in names:
        for seed in seeds:
            try:
                signal.setitimer(signal.ITIMER_PROF, CASE_SECONDS)
                endings[name][TARGETS[name](random.Random(seed))] += 1
            except (Exception, TooSlow) as error:
                ours = [frame for frame in traceback.extract_tb(error.__traceback__) if "/moot/" in frame.filename]
                place = "".join(f" in {frame.name}:{frame.lineno}" for frame in ours[-2:])
                faults.setdefault(f"{name}: {error!r:.200}{place}", seed)
    signal.setitimer(signal.ITIMER_PROF, 0)
    return {"endings": endings, "faults": faults}


if __name__ == "__main__":
    first, count = map(int, sys.argv[2:])
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        print(
            json.dumps(fuzz(TARGETS if sys.argv[1] == "all" else [sys.argv[1]], range(first, first + count)), indent=1)
        )
