"""Projects, paths and secrets of less usual kinds in a workspace."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support import bodies
from workspaces import coder, needs_sandbox, project, results, sh

from moot import RunError
from moot.testing import call
from moot.tools.workspace import apply, diff

pytestmark = needs_sandbox


async def finished(*calls, **settings):
    handle = await coder(*calls, **settings).start("Go")
    assert [each.error for each in bodies(await handle.result(), "tool_result")] == [None] * len(calls)
    return handle


async def test_a_gitignore_counts_though_it_is_executable():
    root = project({".gitignore": "*.log\n"})
    (root / ".gitignore").chmod(0o755)  # as every file is on a Windows disk under WSL
    assert await apply(await finished(sh("touch new.py run.log"))) == [root / "new.py"]


async def test_a_git_worktree_has_the_excludes_of_its_repository():
    top = project({"a": ""}, at="main")
    for command in ("init -q", "add a", "-c user.name=a -c user.email=a@b commit -qm a", "worktree add -q ../project"):
        subprocess.run(["git", "-C", top, *command.split()], check=True)
    (top / ".git/info/exclude").write_text("*.log\n")
    assert await apply(await finished(sh("touch new.py run.log"))) == [top.parent / "project/new.py"]


async def test_what_git_printed_before_it_was_killed_is_not_applied(monkeypatch):
    root = project({"a": "old"})
    handle = await finished(call("repo_write", path="a", content="the whole text"))
    script = (
        f'#!/bin/sh\ncase "$*" in *cat-file*blob*) printf old; kill -9 $$;; esac\nexec {shutil.which("git")} "$@"\n'
    )
    programs = project({"git": script}, at="bin")
    (programs / "git").chmod(0o755)
    monkeypatch.setenv("PATH", str(programs), prepend=os.pathsep)
    with pytest.raises(RunError, match="signal 9"):
        await apply(handle)
    assert (root / "a").read_text() == "old"


async def test_a_folder_in_place_of_a_file_brings_no_ignored_file_into_the_patch():
    project({"config": "old\n"})
    patch = await diff(await finished(sh("rm config; mkdir config; echo 1 > config/app; echo KEY=1 > config/.env")))
    assert [line for line in patch.decode().splitlines() if line.startswith("diff")] == [
        "diff --git a/config b/config",
        "diff --git a/config/app b/config/app",
    ]


async def test_a_file_may_take_the_place_of_folders_that_hold_no_file():
    root = project({"full/a": ""})
    for folder in ("empty", "full/inner"):
        (root / folder).mkdir()
    await apply(await finished(sh("rm -r empty full; echo 1 | tee empty full")))
    assert [(root / name).read_text() for name in ("empty", "full")] == ["1\n", "1\n"]


def test_a_scope_is_not_met_by_the_folders_above_the_project():
    Path("tests").mkdir()
    root = project({"app.py": "", "unit/tests/a.py": ""}, at="tests/project")
    writes = (call("repo_write", path=str(root / name), content="x") for name in ("app.py", "unit/tests/a.py"))
    found = results(*writes, root=root, scope={"allow": {"path": ["*/tests/*"]}})
    assert [each.error for each in found] == ["not_allowed", None]


def test_a_secret_of_several_lines_is_hidden_line_by_line(monkeypatch):
    project({})
    lines = ["MIIEvQIBADANBgkqhkiG9w0BAQEFAASC", "Zm9vYmFyYmF6cXV4cXV1eDEyMzQ1Njc4"]
    monkeypatch.setenv("KEY", "\n".join(["{", *lines, "}"]))
    found = results(
        sh('echo "$K" > key; tail -n 2 key'),
        call("repo_read", path="key"),
        call("repo_search", pattern="MII"),
        env={"K": "${KEY}"},
    )
    assert [each.text for each in found] == [
        "${KEY}\n}\n[Exit code 0.]",
        "1\t{\n2\t${KEY}\n3\t${KEY}\n4\t}",
        "key:2: ${KEY}",
    ]


def test_a_name_is_listed_as_it_is_unless_it_could_pass_for_another_line():
    project({"shot at 1\u202fPM": "", "two\nlines": ""})
    assert results(call("repo_list"))[0].text.split("\n") == [r"'two\nlines'", "shot at 1\u202fPM"]
