"""Damaged input gives only clear errors. `SEEDS=1000` tries more, and `fuzzing.py` repeats one seed."""

import json
import os
import subprocess
import sys
from pathlib import Path

import fuzzing
import pytest
from projects import assistant, client, ending, imported, part, run_import, saved, team
from support import importing_tests, load, obliging, write

from moot import CrewError
from moot.testing import ScriptedModel

SEEDS = int(os.environ.get("SEEDS", 20))
CREW = "Crew(agents=[a], tasks=[Task(description='Go {x}', agent=a, context=x)]).kickoff(inputs={'x': x})"


@pytest.mark.slow
def test_no_parser_crashes_hangs_or_runs_out_of_memory():
    done = subprocess.run(
        [sys.executable, fuzzing.__file__, "all", "0", str(SEEDS)],
        env=importing_tests(),
        capture_output=True,
        check=True,
    )
    report = json.loads(done.stdout)
    assert (report["faults"], done.stderr) == ({}, b"")
    assert all(endings.keys() & {"loaded", "done"} for endings in report["endings"].values())


def project(*lines):
    return write("desk/main.py", "\n".join(["from crewai import *", "a = Agent(role='A')", "x = []", *lines, CREW]))


@pytest.mark.parametrize(
    "lines",
    [
        ["x = [x, x]"] * 20,
        ["x = {'a': x, 'b': x}"] * 20,
        ["x.append(x)"],
        ["y = x", *["z = []; y.append(z); y.append(z); y = z"] * 20],
    ],
    ids=["list", "mapping", "cycle", "grown from within"],
)
def test_a_few_lines_of_python_that_make_a_vast_value_are_refused(lines):
    assert "over the limit of 200,000 steps" in run_import(project(*lines)).stderr


def test_a_number_too_long_to_write_is_taken_for_unknown():
    assert imported(project("x = -0x" + "f" * 5000))[0]["inputs"] == {"x": "str"}


@pytest.mark.parametrize("name", ["a\0", "a" * 300], ids=["null", "long"])
def test_a_name_that_no_file_can_have_is_refused(name):
    done = run_import(saved({"agents": [name], "tasks": []}, "desk/crew.json"))
    assert done.exit_code == 2 and done.stderr.startswith("error: desk/agents/a")


def test_a_setting_that_would_not_load_is_left_out_with_a_note():
    members = [assistant("model", model_client=client(temperature=-1))]
    crew, notes = imported(saved(team(participants=members, until=ending("Timeout", timeout_seconds=-1))))
    assert not crew.keys() & {"model", "budget"} and "model" in crew["agents"]
    assert "`model` is left out" in notes and "`budget` is left out" in notes


def test_a_crew_that_would_not_load_is_not_written():
    bench = part("x.McpWorkbench", server_params={"url": "nowhere"})
    done = run_import(saved(team(participants=[assistant("a", workbench=bench)])))
    assert done.exit_code == 2 and "tools.server.mcp.url: expected a URL" in done.stderr
    assert not Path("crew.yaml").exists()


def test_characters_that_yaml_cannot_hold_do_not_spoil_the_file():
    _, notes = imported(saved(team(**{"b\ufffe": 1})))
    assert "`b\\ufffe` is left out" in notes
    assert imported(project("x = ['a\\ud83d']"))[0]["inputs"] == {"x": {"default": ["a\ufffd"]}}


def test_a_crew_with_file_tools_is_imported_into_a_new_folder():
    surfer = part("x.FileSurfer", name="surfer")
    assert run_import(saved(team(participants=[surfer])), "-o", "new/folder/crew.yaml").exit_code == 0


@pytest.mark.parametrize("when", ["-1 in b'x'", "1j", "...", "1in x"])
def test_pythons_odder_literals_are_refused_without_its_warnings(when, recwarn):
    protocol = {"type": "pipeline", "steps": [{"name": "s", "agent": "a", "when": when}]}
    with pytest.raises(CrewError, match=r"is not allowed|unknown name 'x'"):
        load(json.dumps({"agents": {"a": {}}, "protocol": protocol}))
    assert not [each for each in recwarn if "literal" in str(each.message)]


def test_an_index_too_long_to_be_a_number_finds_nothing():
    step = {"name": "s", "agent": "a", "task": "Use <{rows." + "9" * 5000 + "}>"}
    crew = {
        "inputs": {"rows": {"default": [1]}},
        "agents": {"a": {}},
        "protocol": {"type": "pipeline", "steps": [step]},
    }
    model = ScriptedModel(obliging)
    assert load(json.dumps(crew), model).run().status == "done" and "Use <>" in model.requests[0].text
