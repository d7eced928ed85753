"""A CrewAI project is imported wherever its `kickoff` stands, and whatever lies beside it."""

from pathlib import Path
from textwrap import indent

import pytest
from projects import AGENTS, DOERS, TASKS, crewai_project, imported
from support import write

TIDES = {"topic": {"default": "tides"}}
START = "kickoff(inputs={'topic': 'tides'})"
WHOLE = """scout = Agent(role="Scout")
job = Task(description="Study {topic}")
job.agent = scout
work, inputs = [], {}
work.append(job)
inputs["topic"] = "tides"
Crew(agents=[scout, Agent(role="Idler")], tasks=work).kickoff(inputs=inputs)"""
# Each is followed by a block.
HEADS = [
    "if go():",
    "if a:\n    pass\nelif b:",
    "if a:\n    pass\nelse:",
    "if __name__ == '__main__':",
    "if '__main__' == __name__:",
    "if __name__ != '__main__':\n    pass\nelse:",
    "if __name__ == '__main__':\n    pass\nelse:",
    "with spinner():",
    "for each in things:",
    "while True:",
    "try:\n    check()\nexcept OSError:",
    "try:\n    check()\nexcept* OSError:",
    "try:\n    check()\nexcept OSError:\n    pass\nelse:",
    "try:\n    check()\nfinally:",
    "match mode:\n  case 'a':\n    pass\n  case _:",
    "def main():\n    if not key:\n        return",
    "def main():\n    if not key:\n        return 'No key'",
    "def main():\n    try:\n        if not key:\n            return 1\n    except OSError:\n        return 2",
    "def page():\n  async def on_click():",
    "if a:\n  def main(): pass\nelse:\n  def main():",
    "def main():\n    Crew()\ndef main():",
    "class App:\n  def run(self):\n    if self.busy:\n      return False",
]


@pytest.mark.parametrize("head", HEADS)
def test_a_crew_is_found_in_any_block(head):
    write("desk/main.py", f"from crewai import Agent, Crew, Task\n{head}\n{indent(WHOLE, '    ')}\n")
    crew, notes = imported("desk")
    assert ([step["agent"] for step in crew["protocol"]["steps"]], crew["inputs"]) == (["scout"], TIDES)
    assert "depend on running" not in notes


@pytest.mark.parametrize(
    "code",
    [
        "if desk.START: pass",
        "if (result := desk.START).raw: pass",
        "result = desk.START if go else None",
        "go and desk.START",
        "results = [desk.START for _ in range(3)]",
        "button(on_click=lambda: desk.START)",
        "for chunk in desk.START: pass",
        "assert desk.START",
        "if a:\n    other = Desk().crew()\nif b:\n    other.START",
    ],
)
def test_inputs_are_read_from_a_kickoff_in_any_expression(code):
    crewai_project()
    write("desk/src/desk/main.py", "from desk.crew import Desk\ndesk = Desk().crew()\n" + code.replace("START", START))
    assert imported("desk")[0]["inputs"] == TIDES


@pytest.mark.parametrize(
    "code",
    [
        "if go:\n    topic = 'moons'\nSTART",
        "for topic in topics:\n    START",
        "[START for topic in topics]",
        "match asked:\n    case [topic]:\n        START",
        "def choose():\n    if go:\n        return 'moons'\n    return 'tides'\ntopic = choose()\nSTART",
    ],
)
def test_a_value_that_depends_on_running_is_no_default(code):
    crewai_project()
    code = code.replace("START", "Desk().crew().kickoff(inputs={'topic': topic})")
    write("desk/src/desk/main.py", f"from desk.crew import Desk\ntopic = 'tides'\n{code}")
    crew, notes = imported("desk")
    assert crew["inputs"] == {"topic": "str"} and "The project works this out" in notes


SAMPLE = f"from crewai import Agent, Crew, Task\n{WHOLE}"
CREWAI = {
    "__init__.py": "from crewai.agent import Agent\nfrom crewai.crew import Crew\nfrom crewai.task import Task",
    "agent.py": "class Agent(BaseAgent): pass",
    "crew.py": "class Crew(BaseModel):\n    def copy(self):\n        return Crew(agents=self.agents, tasks=self.tasks)",
    "task.py": "class Task(BaseModel): pass",
    "process.py": "class Process(str, Enum): pass",
    "cli/templates/crew/config/agents.yaml": AGENTS,
    "cli/templates/crew/config/tasks.yaml": TASKS,
}
COPIES = {
    **dict.fromkeys(["crewai", "src/crewai", "vendor/crewai", "libs/patched", "env/lib/dist-packages/crewai"], CREWAI),
    "crewAI-main": {"pyproject.toml": 'name = "crewai"\nauthors = ["joao@crewai.com"]', "docs/sample.py": SAMPLE},
    "crewai_cli": {"create_crew.py": "", "templates/crew/crew.py": SAMPLE},
    "py311": {"pyvenv.cfg": "", "bin/sample.py": SAMPLE},
    "old": {"bin/activate": "", "src/sample.py": SAMPLE},
    "miniforge": {"conda-meta/history": "", "lib/python3.11/sample.py": SAMPLE},
    ".": {"pyvenv.cfg": "", "kit-1.dist-info/RECORD": "kit/a.py,,\none.py,,", "kit/a.py": SAMPLE, "one.py": SAMPLE},
}


@pytest.mark.parametrize("folder", COPIES)
def test_other_peoples_code_in_the_project_changes_nothing(folder):
    alone = imported(crewai_project())
    for name, text in COPIES[folder].items():
        write(Path("desk", folder, name), text)
    assert imported("desk") == alone


def test_a_projects_own_folder_may_be_called_crewai():
    crewai_project()
    Path("desk/src").rename("desk/crewai")
    write("desk/crewai/crew.py", "from desk.crew import Desk")
    assert [step["name"] for step in imported("desk")[0]["protocol"]["steps"]] == list(DOERS)
