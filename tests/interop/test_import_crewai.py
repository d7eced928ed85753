import json
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner
from fake_server import FakeServer
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from projects import AGENTS, DOERS, ORDERS, TASKS, crewai_project, imported, run_import
from support import obliging, write

from moot import Crew
from moot.cli import main
from moot.testing import ScriptedModel

KEY = "sk-proj-" + "a1B2c3D4e5F6g7H8" * 2
BOUND = [f"--bind={task}={agent}" for task, agent in DOERS.items()]


def steps(crew):
    return {step["name"]: step for step in crew["protocol"]["steps"]}


def yaml_project(tasks=TASKS, agents=AGENTS):
    write("desk/agents.yaml", agents)
    write("desk/tasks.yaml", tasks)
    return "desk"


def one_task(description, more=""):
    return yaml_project(f"job:\n  description: {description}\n  expected_output: Notes\n  agent: writer\n{more}")


def played(**inputs):
    model = ScriptedModel(obliging)
    return model, Crew.load("crew.yaml", model=model).run(inputs=inputs)


@pytest.mark.parametrize(
    "path", ["desk", "desk/src/desk/crew.py", "desk/src/desk/config", "desk/src/desk/config/tasks.yaml"]
)
def test_agents_order_and_inputs_are_read_from_python(path):
    crewai_project()
    crew, _ = imported(path)
    assert {name: step["agent"] for name, step in steps(crew).items()} == {t: f"the_{a}" for t, a in DOERS.items()}
    assert (crew["name"], crew["inputs"]) == ("Desk", {"topic": {"default": "tides"}})
    model, result = played()
    assert result.output == "words of the_writer"
    assert "tides Scout" in model.requests[0].system and "Expected output: The gather notes." in model.requests[0].text


def test_none_of_the_project_is_run():
    imported(crewai_project(top="open('ran', 'w')\nimport helpers", agents={"scout": "tools=[helpers.Look()]"}))
    write("desk/src/desk/helpers.py", "open('ran', 'w')\nclass Look: pass")
    _, notes = imported("desk")
    assert "./desk/src/desk/helpers.py:Look" in notes
    assert played()[1].status == "done" and not Path("ran").exists()


def test_context_says_what_a_task_sees_and_order_what_it_waits_for():
    found = {order: steps(imported(crewai_project(ORDERS[order]))[0]) for order in ORDERS}
    waits = {o: [(s.get("needs"), s.get("after")) for s in each.values()] for o, each in found.items()}
    every = None, None
    assert waits == {
        "sequential": [every] * 5,
        "context": [every, ([], ["gather"]), (["gather"], ["compare"]), every, (["polish"], None)],
        "async": [every, ([], ["gather"]), (["gather"], None), (["draft"], ["compare"]), every],
    }


def test_the_command_that_it_prints_runs_the_crew(monkeypatch):
    done = run_import(yaml_project(), "-o", "my crews/desk.yaml", *BOUND)
    with FakeServer(lambda request: "Noon.") as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("MOOT_MODEL", "openai:x")
        ran = CliRunner().invoke(main, shlex.split(done.stdout.splitlines()[-1])[1:])
    assert (ran.exit_code, ran.stdout) == (0, "Noon.\n")


def test_an_unknown_agent_stops_it_with_the_binds_that_it_needs():
    done = run_import(yaml_project(), *BOUND[:3])
    assert done.exit_code == 2 and not Path("crew.yaml").exists()
    assert "which agent does polish, title" in done.stderr and "scout, writer, editor" in done.stderr
    again = shlex.split(done.stderr.partition("moot import")[2].replace("\\\n", "").replace("AGENT", "editor"))
    assert [step["agent"] for step in steps(imported(*again)[0]).values()][2:] == ["writer", "editor", "editor"]
    assert "did you mean 'gather'" in run_import("desk", "--bind", "gathr=scout").stderr
    assert "did you mean 'scout'" in run_import("desk", "--bind", "gather=scot").stderr


def test_a_project_that_loads_its_yaml_by_hand():
    yaml_project()
    write(
        "desk/main.py",
        """
        import yaml
        from crewai import Agent, Crew, Task

        with open("agents.yaml") as file:
            people = yaml.safe_load(file)
        jobs = yaml.safe_load(open("tasks.yaml"))

        def hire(name):
            return Agent(**people[name])

        def main(subject):
            editor, scout = hire("editor"), Agent(config=people["scout"])
            first = Task(description=jobs["polish"]["description"], expected_output="Less", agent=editor)
            work = [first]
            work.append(Task(description=f"Look into {subject}.", expected_output="More", agent=scout))
            work[1].context = []
            Crew(agents=[editor, scout], tasks=work).kickoff(inputs={"topic": input()})
        """,
    )
    crew, notes = imported("desk")
    first, second = crew["protocol"]["steps"]
    assert (first["task"], first["agent"]) == ("Do the polish job on {topic}.\n\nExpected output: Less", "editor")
    assert (second["agent"], second["needs"], crew["inputs"]) == ("scout", [], {"topic": "str", "subject": "str"})
    assert "gather, compare, draft, title" in notes


@pytest.mark.parametrize(
    ("change", "order", "noted"),
    [
        ("work.insert(0, job('c'))", "cab", ""),
        ("crew.tasks.append(job('c'))", "abc", ""),
        ("work.reverse()", "ba", ""),
        ("work.pop()", "a", ""),
        ("del work[0]", "b", ""),
        ("work[0] = job('c')", "cb", ""),
        ("if input(): work.append(job('c'))", "abc", "depend on running it"),
        ("if input(): work.pop()", "ab", "depend on running it"),
        ("work.sort(key=len)", "ab", "depend on running it"),
        ("settings['a']['description'] += ' More.'", "ab", "main.py:8 changes some settings"),
    ],
)
def test_changes_to_the_tasks_are_followed_or_noted(change, order, noted):
    code = f"""
        from crewai import Agent, Crew, Task
        a = Agent(role="Night Scout")
        def job(text):
            return Task(description=text, agent=a)
        settings = load()
        work = [job("a"), job("b")]
        crew = Crew(agents=[a], tasks=work)
        {change}
    """
    crew, notes = imported(write("desk/main.py", code))
    assert "".join(step["task"] for step in crew["protocol"]["steps"]) == order
    assert list(crew["agents"]) == ["night_scout"] and noted in notes and len(notes.splitlines()) == 1 + bool(noted)


def test_the_model_that_the_project_sets_for_all_is_kept():
    write("desk/.env", f"MODEL=anthropic/claude-x\nANTHROPIC_API_KEY={KEY}")
    assert imported(crewai_project())[0]["model"] == "anthropic:claude-x"
    top = "import os\nos.environ['OPENAI_API_BASE'] = 'http://localhost:1/v1'\nos.environ['MODEL'] = 'llama'"
    assert imported(crewai_project(top=top))[0]["model"] == {
        "name": "openai:llama",
        "base_url": "http://localhost:1/v1",
    }


def test_a_method_defined_twice_and_yaml_that_names_methods():
    again = "@task\ndef gather(self):\n    return Task(config=self.tasks_config['other'])"
    llm = "@llm\ndef cheap(self):\n    return LLM('gpt-4o-mini', temperature=0)"
    crewai_project(members=f"{again}\n{llm}\ntasks_config = 'config/mine.yaml'")
    write("desk/src/desk/config/mine.yaml", TASKS + "other: {description: Other, agent: the_editor, context: null}")
    write("desk/src/desk/config/agents.yaml", AGENTS + "      llm: cheap")
    crew, _ = imported("desk")
    assert crew["protocol"]["steps"][0] == {"name": "gather", "agent": "the_editor", "needs": [], "task": "Other"}
    assert crew["agents"]["the_editor"]["model"] == {"name": "openai:gpt-4o-mini", "temperature": 0}


@pytest.mark.parametrize(
    ("llm", "model"),
    [
        ("'gemini/gemini-2.0-flash'", "gemini:gemini-2.0-flash"),
        ("'gemini-2.5-flash'", "gemini:gemini-2.5-flash"),
        ("'ollama/llama3.1:8b'", "ollama:llama3.1:8b"),
        ("'openrouter/meta/llama-4'", "openrouter:meta/llama-4"),
        ("ChatAnthropic(model_name='claude-x')", "anthropic:claude-x"),
        ("os.getenv('MODEL', 'gpt-4o')", "openai:gpt-4o"),
        (f"LLM(model='gpt-4o', api_key='{KEY}')", "openai:gpt-4o"),
        ("LLM(model='gpt-4o', api_key=os.environ['MINE'])", {"name": "openai:gpt-4o", "api_key_env": "MINE"}),
        (
            "LLM(model='openai/m', base_url='http://h/v1', api_key='hunter22')",
            {"name": "openai:m", "base_url": "http://h/v1", "api_key_env": "MODEL_API_KEY"},
        ),
        (
            "'cerebras/llama-3'",
            {"name": "openai:llama-3", "base_url": "https://api.cerebras.ai/v1", "api_key_env": "CEREBRAS_API_KEY"},
        ),
        ("'groq/llama-3'", "groq:llama-3"),
        (
            "LLM(model='mistral/m', seed=7, reasoning_effort='high')",
            {"name": "mistral:m", "seed": 7, "reasoning": "high"},
        ),
        ("'watsonx/granite'", None),
        ("choose()", None),
    ],
)
def test_models(llm, model):
    crew, notes = imported(crewai_project(agents={"scout": f"llm={llm}"}))
    assert crew["agents"]["the_scout"].get("model") == model
    assert model or notes.count("model") > 2
    assert not any(key in Path("crew.yaml").read_text() + notes for key in (KEY, "hunter22"))


def test_tools_are_mapped_and_a_tasks_replace_its_agents():
    top = "from crewai_tools import SerperDevTool as Search\nsearch = Search(api_key='hunter22')"
    agents = {"scout": "tools=[search, ScrapeWebsiteTool(), GithubSearchTool()]"}
    crew, notes = imported(crewai_project({"compare": "tools=[FileReadTool()]"}, agents, top=top))
    assert crew["agents"]["the_scout"]["tools"] == ["web_search", "fetch_url"]
    assert crew["agents"][steps(crew)["compare"]["agent"]]["tools"] == ["read_file"]
    assert crew["tools"] == {"read_file": {"use": "read_file", "root": "./desk"}}
    assert "GithubSearchTool is left out" in notes and "hunter22" not in notes
    assert not Crew.load("crew.yaml").check().unsafe


def test_output_models():
    write(
        "desk/src/desk/models.py",
        """
        class Mood(str, Enum):
            GOOD = "good"
            BAD = "bad"
        class Point(BaseModel):
            text: str = Field(..., description="What was found")
            mood: Mood
        class Notes(BaseModel):
            points: List[Point] = Field(min_length=1)
            score: float = Field(ge=0, le=1, gt=0.1)
            tags: Optional[list[str]] = None
            kind: Literal["a", "b"]
        class Tree(BaseModel):
            below: list["Tree"]
        """,
    )
    tasks = {"gather": "output_pydantic=Notes", "draft": "output_json=Tree"}
    crew, notes = imported(crewai_project(tasks, top="from .models import Notes, Tree"))
    point = {"text": {"type": "str", "description": "What was found"}, "mood": ["good", "bad"]}
    assert steps(crew)["gather"]["output"] == {
        "points": {"type": "list", "items": point, "min": 1},
        "score": {"type": "float", "min": 0, "max": 1},
        "tags": "list[str]?",
        "kind": ["a", "b"],
    }
    assert "the `gt` of score" in notes and "Tree holds itself" in notes
    assert played()[1].status == "done"


async def test_human_input_delegation_and_output_file():
    tasks = {"title": "human_input=True, output_file='/out/{topic}.md'"}
    crew, _ = imported(crewai_project(tasks, {"writer": "allow_delegation=True"}))
    assert crew["agents"]["the_writer"]["coworkers"] == ["the_scout", "the_editor"]
    loaded = Crew.load("crew.yaml", model=ScriptedModel(obliging))
    handle = loaded.attach((await loaded.arun()).run)
    revised = await handle.answer(None, "Make it shorter")
    assert (revised.status, revised.usage.calls) == ("waiting", 6)
    assert (await handle.answer(None, "yes")).status == "done"
    assert Path("out/tides.md").read_text() == "words of the_writer"


def test_a_manager_runs_each_task_of_a_hierarchical_crew():
    crewai_project(crew="process=Process.hierarchical, manager_llm='gpt-4o'")
    code = Path("desk/src/desk/crew.py")
    code.write_text(code.read_text().replace("agent=self.the_editor(), ", ""))
    crew, _ = imported("desk")
    assert steps(crew)["gather"]["protocol"] == {"type": "hierarchy", "manager": "manager", "workers": ["the_scout"]}
    assert steps(crew)["polish"]["protocol"]["workers"] == ["the_scout", "the_writer", "the_editor"]
    model, result = played()
    assert result.output == "words of manager" and "Do the gather job on tides" in model.requests[0].text


def test_whatever_is_not_carried_over_is_named():
    tasks = {"draft": "guardrail=check, callback=tell, async_execution=wanted()"}
    members = "@before_kickoff\ndef prepare(self, inputs): ..."
    _, notes = imported(
        crewai_project(tasks, {"scout": "max_rpm=5, novel=1, verbose=True"}, "planning=True", "", members)
    )
    for name in (
        "guardrail",
        "callback",
        "async_execution",
        "max_rpm",
        "novel",
        "verbose",
        "planning",
        "before_kickoff",
    ):
        assert name in notes


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        ('Give {"a": 1} and {} on {topic}', 'Give {"a": 1} and {} on tides'),
        ("Keep {a.b} and {é}", "Keep {a.b} and {é}"),
        ("Use {{topic}}", "Use { tides }"),
        (f"Log in with {KEY}", "Log in with KEY_REMOVED"),
    ],
)
def test_braces_keep_their_meaning(written, sent):
    imported(one_task(f"'{written}'"))
    assert sent in played(topic="tides")[0].requests[0].text


def test_names_that_clash_with_ours():
    crew, _ = imported(one_task("Do {task} and {job}"))
    assert (list(crew["inputs"]), list(steps(crew))) == (["topic", "task_input", "job"], ["job_task"])


def test_a_project_with_no_inputs_keeps_its_braces():
    imported(crewai_project(kickoff=""))
    assert "job on {topic}." in played()[0].requests[0].text


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=40)
@given(st.text(st.sampled_from("ab {}.#:'\"\n-|>é\t\u2028\x85"), max_size=40))
def test_any_text_gives_a_crew_that_loads(text):
    imported(one_task(json.dumps(text or "x"), f"  {json.dumps(text + 'x')}: 1"))


def test_a_jsonc_crew():
    write(
        "desk/agents/scout.jsonc",
        '{role: "Scout", "llm": {"model": "m", "provider": "ollama"}, "settings": {"max_iter": 3},}',
    )
    write("desk/agents/boss.json", '{"role": "Boss", "tools": ["custom:look"]}')
    write("desk/models.py", "class Notes(BaseModel):\n    text: str")
    write(
        "desk/crew.jsonc",
        """
        { // A comment, with http://example.com in it
          "name": "Desk", "agents": ["scout", "boss"], "inputs": {"topic": "tides"},
          "tasks": [
            {"name": "a", "description": "On {topic} // kept", "agent": "scout", "tools": ["SerperDevTool"]},
            {"description": "B", "agent": "boss", "context": ["a"], "output_json": {"python": "models.Notes"}},
          ],
        }""",
    )
    crew, notes = imported("desk")
    assert crew["agents"]["scout"] == {"title": "Scout", "model": "ollama:m", "max_turns": 4, "tools": ["web_search"]}
    assert steps(crew)["a"]["task"] == "On {topic} // kept" and "custom:look" in notes
    assert played()[1].output == {"text": "words of boss"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_yaml_as_people_save_it(encoding):
    clean, _ = imported(yaml_project(), *BOUND)
    for file in Path("desk").iterdir():
        file.write_bytes(file.read_text().replace("\n", "\r\n").encode(encoding))
    assert imported("desk", *BOUND)[0] == clean


def test_one_of_several_crews_is_picked():
    crewai_project()
    write("desk/src/desk/late.py", Path("desk/src/desk/crew.py").read_text().replace("class Desk", "class Late"))
    assert "--pick Desk\n  --pick Late" in run_import("desk").stderr
    assert imported("desk", "--pick", "Late")[0]["name"] == "Late"


def test_python_that_cannot_be_read_is_named():
    yaml_project()
    write("desk/crew.py", "import crewai\nclass {{name}}:")
    assert "desk/crew.py is not Python that can be read (line 2)" in imported("desk", *BOUND)[1]


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: write("desk/notes.txt", "hello"), "Looked for: agents.yaml with tasks.yaml, crew.jsonc"),
        (lambda: None, "no file or folder desk"),
        (lambda: yaml_project("- a"), "tasks.yaml:1: expected a mapping"),
        (lambda: yaml_project(TASKS + TASKS), "duplicate key 'gather'"),
        (lambda: yaml_project(""), "has no tasks"),
        (lambda: one_task("A", "  context: [job]"), "names job, which is not before it"),
        (lambda: one_task("A", "x: {description: X, agent: nobody}"), "which agent does x"),
        (lambda: write("desk/crew.jsonc", '{\n"a": 1\n"b": 2}'), "crew.jsonc:3: not valid JSON"),
        (lambda: write("desk/crew.jsonc", "[" * 5000), "not valid JSON"),
        (lambda: crewai_project(top="a = 'xx'\n" + "a = a + a\n" * 60), "over the limit"),
        (lambda: (crewai_project(), write("desk/src/desk/config/tasks.yaml", "x: {}")), "has no entry 'gather'"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(make, complaint):
    make()
    done = run_import("desk")
    assert done.exit_code == 2 and complaint in done.stderr and not Path("crew.yaml").exists()


def test_nothing_is_overwritten_unasked():
    write("crew.yaml", "mine")
    assert "--force" in run_import(crewai_project()).stderr and Path("crew.yaml").read_text() == "mine"
