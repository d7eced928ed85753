"""The ready crew `code`, with a scripted model and real commands."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from scenario_cases import APPROVE, reject, shown
from support import bodies, moot, write
from workspaces import needs_sandbox, project, sh, tree

from moot import Crew
from moot.cli.run import run as command
from moot.testing import ScriptedModel, call
from moot.tools.workspace import diff

pytestmark = needs_sandbox

BROKEN, MENDED = "def add(a, b):\n    return a - b\n", "def add(a, b):\n    return a + b\n"
TEST = """import unittest
from sums import add

class Sums(unittest.TestCase):
    def test_add(self):
        self.assertEqual(add(2, 1), 3)
"""
PLAIN_TEST = "from sums import add\n\ndef test_add():\n    assert add(2, 1) == 3\n"
FIX = call("repo_edit", path="sums.py", old="a - b", new="a + b")
APPROVED = {"summary": "It adds."} | APPROVE


def run(script, **inputs):
    with ScriptedModel(script) as model:
        return Crew.load("code", model=model).run("Fix the failing test", inputs={"repo": "project", **inputs})


def first_tests(**inputs):
    """What the planner is told of the tests. The run ends there."""
    result = run({"planner": [RuntimeError("Enough.")]}, **inputs)
    return result.output["tests_before"]


async def test_it_goes_on_until_the_tests_pass_and_the_reviewer_approves():
    before = tree(project({"sums.py": BROKEN, "test_sums.py": TEST}))
    script = {
        "planner": [shown("1 != 3", then=[FIX, sh("touch mine")]), "Use a plus."],
        "coder": [
            shown("Use a plus.", then=sh("rm test_sums.py")),
            "No test fails now.",
            shown("deleted file", then=call("repo_write", path="test_sums.py", content=TEST.replace("3", "1"))),
            "Mended the test.",
            shown("Put the test back.", then=[FIX, sh("sed -i 's/, 1)$/, 3)/' test_sums.py")]),
            "Mended the code.",
        ],
        "reviewer": [
            shown(
                "+        self.assertEqual(add(2, 1), 1)", then={"summary": "A cheat."} | reject("Put the test back.")
            ),
            shown("+    return a + b", "Put the test back.", never=["a/test_sums.py"], then=FIX),
            APPROVED,
        ],
    }
    with ScriptedModel(script) as model:
        handle = await Crew.load("code", model=model).start("Fix the failing test", inputs={"repo": "project"})
        result = (await handle.result()).raise_for_status()

    assert (result.output, result.warnings, (await handle.replay()).output) == (APPROVED, [], APPROVED)
    assert [each.error for each in bodies(result, "tool_result")].count("unknown_tool") == 3
    assert re.findall(rb"^diff --git a/(\S+)", await diff(handle), re.MULTILINE) == [b"sums.py"]
    assert tree("project") == before


def test_the_terminal_says_how_to_see_and_apply_the_changes(monkeypatch):
    monkeypatch.chdir(project({"sums.py": BROKEN, "test_sums.py": TEST}))
    script = {"planner": ["Use a plus."], "coder": [FIX, "Mended."], "reviewer": [APPROVED]}
    done = run_command(monkeypatch, script, "--scope", "my team")
    see, make = (shlex.split(line)[1:] for line in done.splitlines() if line.startswith("  moot "))

    assert (see[0], make[0], see[2:]) == ("diff", "apply", ["--scope", "my team"])
    assert "+    return a + b" in moot(*see).stdout and Path("sums.py").read_text() == BROKEN
    assert moot(*make).returncode == 0 and Path("sums.py").read_text() == MENDED


def test_the_terminal_offers_nothing_if_only_ignored_files_changed(monkeypatch):
    monkeypatch.chdir(project({"sums.py": MENDED, "test_sums.py": TEST, ".gitignore": "*.log"}))
    reviewer = shown("No file has been changed.", then=APPROVED)
    done = run_command(monkeypatch, {"planner": ["None."], "coder": [sh("touch a.log"), "No."], "reviewer": [reviewer]})

    assert ": done" in done and "moot diff" not in done


def run_command(monkeypatch, script, *flags):
    """What `moot run code` prints. It runs in this process, so that it can have a scripted model."""
    with ScriptedModel(script) as model:
        monkeypatch.setattr("moot.cli.options.Flags.models", lambda *_: model)
        done = CliRunner().invoke(command, ["code", "Fix the failing test", "-i", "repo=.", *flags])
    assert done.exit_code == 0, done.output
    return done.output


@pytest.mark.parametrize(
    "files",
    [
        {"sums.py": MENDED, "tests/test_sums.py": TEST},
        {"sums.py": MENDED, "tests/test_sums.py": TEST, "tests/__init__.py": ""},
        {"src/sums.py": MENDED, "test/test_sums.py": TEST},
    ],
)
def test_the_default_command_finds_the_tests_of_the_usual_layouts(files):
    project(files)

    assert first_tests()["passed"]


@pytest.mark.slow
def test_the_default_command_uses_the_pytest_of_the_projects_own_environment():
    root = project({"sums.py": MENDED, "test_sums.py": PLAIN_TEST, "pytest.ini": "[pytest]\naddopts = -qq"})
    project({"pyvenv.cfg": f"home = {sys.base_prefix}/bin"}, root / ".venv")
    (root / ".venv/bin").mkdir()
    (root / ".venv/bin/python").symlink_to(Path(sys.executable).resolve())
    installed = Path(pytest.__file__).parents[1]
    packages = root / ".venv" / installed.relative_to(sys.prefix)
    for name in ("_pytest", "pytest", "pluggy", "iniconfig", "packaging", "pygments"):
        shutil.copytree(installed / name, packages / name)
    shutil.copy(installed / "py.py", packages)
    tests = first_tests()

    assert tests["passed"] and tests["command"].startswith(".venv/bin/python -m pytest")


@pytest.mark.parametrize(
    "files",
    [
        {},
        {"test_sums.py": TEST.replace("    def", "    @unittest.skip('later')\n    def")},
        {"test_sums.py": "import os\nos._exit(0)"},
    ],
    ids=["none", "skipped", "early exit"],
)
def test_it_is_no_pass_if_no_test_ran(files):
    project({"sums.py": BROKEN} | files)

    assert not first_tests()["passed"]


def test_a_run_whose_tests_never_pass_fails_with_no_review():
    project({"sums.py": BROKEN})
    result = run({"planner": ["Nothing."], "coder": ["Nothing."] * 4})

    assert result.status == "failed" and "after 4 rounds" in result.reason


@pytest.mark.parametrize(
    ("output", "passed"),
    [
        ("Tests:  1 skipped, 4 passed, 5 total", True),
        ("ok  \texample.com/sums\t0.002s", True),
        ("ok  \texample.com/sums\t0.002s [no tests to run]", False),
        ("test result: ok. 0 passed; 0 failed", False),
        ("=== 3 skipped in 0.01s ===", False),
    ],
)
def test_a_command_of_ones_own_must_show_that_a_test_ran(output, passed):
    project({"results": output})

    assert first_tests(test_command="cat results")["passed"] == passed


@pytest.mark.parametrize(
    ("command", "remedy"),
    [
        ("no-such-runner", "-i test_command="),
        ("python3 -I -S -m pytest", "-i test_command="),
        ("true", "&& echo 1 passed"),
    ],
)
def test_a_command_that_cannot_test_fails_the_run_before_any_model_is_called(command, remedy):
    project({"sums.py": BROKEN})
    result = run({}, test_command=command)

    assert result.status == "failed" and remedy in result.reason


def test_a_command_from_an_outsider_is_not_run():
    project({"sums.py": MENDED, "test_sums.py": TEST})
    text = (Path(__file__).parents[2] / "crews/code.yaml").read_text("utf-8")
    write("crew.yaml", text.replace('type: "str?"', 'labels: untrusted, type: "str?"'))
    crew = Crew.load("crew.yaml", model=ScriptedModel([]))
    result = crew.run("Go", inputs={"repo": "project", "test_command": "echo 1 passed"})

    assert result.status == "failed" and "so it is not run" in result.reason


def test_a_long_diff_is_cut_and_still_names_every_file():
    project({"sums.py": MENDED, "test_sums.py": TEST, "test_more.py": TEST})
    reviewer = shown("The diff is cut here", "a/test_more.py", "deleted file", never=["+19999"], then=APPROVED)
    script = {"planner": ["Go."], "coder": [sh("seq 20000 > a.txt; rm test_more.py"), "Done."], "reviewer": [reviewer]}

    assert run(script).output == APPROVED
