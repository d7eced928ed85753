"""A crew whose one agent makes given calls in a workspace, and the project that it works on."""

import os
import shutil
from pathlib import Path

import pytest
from desk import calling
from support import bodies

from moot import Crew
from moot.testing import ScriptedModel, call

needs_sandbox = pytest.mark.skipif(
    not shutil.which("bwrap") and not os.environ.get("REQUIRE_SANDBOX"), reason="bubblewrap is not installed"
)


def project(files, at="project"):
    Path(at).mkdir(exist_ok=True)
    for name, content in files.items():
        Path(at, name).parent.mkdir(parents=True, exist_ok=True)
        Path(at, name).write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(at).resolve()


def coder(*calls, scope=None, crew=None, **settings):
    return Crew(
        model=ScriptedModel(calling(coder=list(calls))),
        tools={"repo": {"use": "workspace", "root": "./project", **settings}},
        agents={"coder": {"tools": [{"repo": scope}], "max_tool_errors": 50, "max_turns": 100}},
        protocol={"type": "pipeline", "steps": [{"name": "work", "agent": "coder"}]},
        **(crew or {}),
    )


def sh(command):
    return call("repo_run", command=command)


def results(*calls, **settings):
    return bodies(coder(*calls, **settings).run("Go").raise_for_status(), "tool_result")


def tree(folder):
    """All that a folder holds: each link's target, and each file's bytes and whether it is a program."""
    found = {}
    for top, folders, files in os.walk(folder):
        for path in (Path(top, name) for name in (*folders, *files)):
            if path.is_symlink():
                found[str(path.relative_to(folder))] = path.readlink()
            elif path.is_file():
                found[str(path.relative_to(folder))] = path.read_bytes(), bool(path.stat().st_mode & 0o100)
    return found
