"""Reading, finding and editing in a workspace, and what its copy holds."""

import asyncio
import codecs
import subprocess
from pathlib import Path

import pytest
from support import bodies, load, moot
from workspaces import coder, needs_sandbox, project, results, sh, tree

from moot import CrewError, Runtime
from moot.testing import call
from moot.tools.workspace import apply

pytestmark = needs_sandbox


def read(path, **lines):
    return call("repo_read", path=path, **lines)


def edit(path, old, new):
    return call("repo_edit", path=path, old=old, new=new)


async def applied(*calls):
    handle = await coder(*calls).start("Go")
    assert [each.error for each in bodies(await handle.result(), "tool_result")] == [None] * len(calls)
    await apply(handle)


def test_a_file_is_read_in_numbered_parts():
    project({"a.py": "".join(f"line {n}\n" for n in range(1, 3001)), "empty": "", "wide": "x" * 5000, "b.bin": b"\0"})
    part, whole, past, empty, wide, binary, missing = results(
        read("a.py", start=2, end=3),
        read("a.py"),
        read("a.py", start=3001),
        *map(read, ["empty", "wide", "b.bin", "c"]),
    )
    assert part.text == "2\tline 2\n3\tline 3"
    *shown, note = whole.text.split("\n")
    assert note == f"[The file has 3,000 lines. Read on with start={len(shown) + 1}.]"
    assert (empty.text, wide.text[-27:]) == ("[The file is empty.]", "[and 3,000 more characters]")
    assert [past.error, binary.error, missing.error] == ["bad_arguments", "unreadable", "not_found"]


def test_listing_and_searching():
    project({"src/a.py": "def f():\r\n    return 1\r\n", "src/b.txt": "return\n", ".github/ci": "a" * 5000, "z": b"\0"})
    listed, globbed, found, one, bad, slow = results(
        call("repo_list"),
        call("repo_list", glob="**/*.py"),
        call("repo_search", pattern=r"(?i)RETURN( \d)?$"),
        call("repo_search", pattern="return", path="src/b.txt"),
        call("repo_search", pattern="f("),
        call("repo_search", pattern="(a+)+b"),
    )
    assert listed.text.split() == [".github/", ".github/ci", "src/", "src/a.py", "src/b.txt", "z"]
    assert (globbed.text, one.text) == ("src/a.py", "src/b.txt:1: return")
    assert found.text == "src/a.py:2: return 1\nsrc/b.txt:1: return"
    assert (bad.error, "unclosed group" in bad.text, slow.text) == ("bad_arguments", True, "No line matches.")


def test_a_long_list_loses_its_deepest_entries():
    project({f"deep/{n}": "" for n in range(400)} | {"z.py": ""})
    lines = results(call("repo_list"))[0].text.split("\n")
    assert lines[-2:] == ["z.py", "[And 102 more. Give a narrower path, or a glob.]"]


def test_an_edit_that_cannot_be_made_says_how_to_mend_it():
    project({"a.py": "def total(items):\n\tcount = 0\n\treturn count\n\nx = 1\nx = 1\nx = 1\n"})
    spaces, numbered, twice, overlapping, same, far, after = results(
        edit("a.py", "    count = 0\n    return count", "pass"),
        edit("a.py", "2\t\tcount = 0", "pass"),
        edit("a.py", "x = 1", "y"),
        edit("a.py", "x = 1\nx = 1", "y"),
        edit("a.py", "items", "items"),
        edit("a.py", "qqqqqqqqq", "y"),
        edit("a.py", "count = 0", "count = len(items)"),
    )
    assert "most like it:\n1\tdef total(items):\n2\t\tcount = 0" in spaces.text
    assert "Leave the line numbers out" in numbered.text
    assert ("lines 5, 6, 7" in twice.text, "lines 5, 6," in overlapping.text) == (True, True)
    assert (same.error, far.error, "Read the file again" in far.text) == ("bad_arguments", "not_found", True)
    assert "2\t\tcount = len(items)\n3\t\treturn count" in after.text


async def test_endings_marks_and_modes_are_kept():
    saved = {
        "windows": lambda text: text.replace("\n", "\r\n").encode(),
        "marked": lambda text: codecs.BOM_UTF8 + text.encode(),
        "wide": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        "latin": lambda text: text.encode("latin-1"),
        "mixed": lambda text: b"first\r\n" + text.encode(),
    }
    root = project({name: save("café\none\ntwo\nend") for name, save in saved.items()})
    project({".gitattributes": "* text=auto eol=lf ident\n", "whole": codecs.BOM_UTF8 + b"a\r\nb\r\n"})
    (root / "windows").chmod(0o750)
    (root / "marked").chmod(0o600)
    await applied(
        *(edit(name, "one\ntwo", "1\n2\n3") for name in saved), call("repo_write", path="whole", content="c\n")
    )
    assert {name: (root / name).read_bytes() for name in saved} == {
        name: save("café\n1\n2\n3\nend") for name, save in saved.items()
    }
    assert (root / "whole").read_bytes() == codecs.BOM_UTF8 + b"c\r\n"
    assert [(root / name).stat().st_mode & 0o777 for name in ("windows", "marked")] == [0o750, 0o600]


def test_no_path_leads_out_of_the_copy():
    secret = project({"secret": "hunter2"}, at="outside") / "secret"
    root = project({"a": "mine"})
    (root / "planted").symlink_to(secret)
    made, *refused, found, absolute = results(
        sh(f"ln -s {secret.parent} out"),
        *map(read, ["planted", "out/secret", "../outside/secret", str(secret), f"{root}/../outside/secret"]),
        call("repo_write", path="out/secret", content="gone"),
        call("repo_list", path="out"),
        call("repo_search", pattern="hunter"),
        read(str(root / "a")),
    )
    assert (made.error, {each.error for each in refused}) == (None, {"not_allowed"})
    assert (found.text, absolute.text, secret.read_text()) == ("No line matches.", "1\tmine", "hunter2")


def test_a_scope_on_paths_holds_through_links():
    project({"src/a": "1", "tests/t": "1"})
    _, direct, linked = results(
        sh("ln -s ../tests src/link"),
        edit("tests/t", "1", "2"),
        edit("src/link/t", "1", "2"),
        scope={"allow": {"path": ["src/**"]}},
    )
    assert (direct.error, linked.error) == ("not_allowed", "not_allowed")


def test_the_copy_has_no_secrets_store_or_ignored_files(monkeypatch):
    files = {".env": "KEY=1", "sub/.env.local": "KEY=1", ".env.example": "KEY=", "local.json": "KEY=1", "kept.json": ""}
    root = project(
        files | {".gitignore": "*.json\n*.log\nbuild/\n", "logs/a.log": "", "build/old": "", "notes/a.log": ""}
    )
    for command in ("init -q", "add -f kept.json"):
        subprocess.run(["git", "-C", root, *command.split()], check=True)
    monkeypatch.chdir(root)
    crew = coder(sh("find . | sort; mkdir build && touch build/new notes/new"), root=".")
    with Runtime(root / "runs.db") as runtime:
        (found,) = bodies(crew.run("Go", runtime=runtime), "tool_result")
    paths = [line for line in found.text.split("\n") if line.startswith("./")]
    assert paths == ["./.env.example", "./.gitignore", "./kept.json", "./logs", "./notes", "./sub"]
    assert "cannot" not in found.text


def test_ignored_folders_are_used_where_they_are():
    files = {"node_modules/lib/index.js": "exports.x = 1", "web/vendor/big": "data", "web/vendor/.env": "KEY=1"}
    root = project(files | {"web/.gitignore": "vendor\n"})
    (root / "node_modules/up").symlink_to("../web/.gitignore")
    before = tree(root)
    listed, ran, shown, found, written, secret, led_out = results(
        call("repo_list"),
        sh("cat node_modules/lib/index.js web/vendor/big web/vendor/.env; touch node_modules/new"),
        read("node_modules/lib/index.js"),
        call("repo_search", pattern="exports|KEY", path="node_modules"),
        edit("web/vendor/big", "data", "x"),
        read("web/vendor/.env"),
        read("node_modules/up"),
    )
    assert listed.text.split("\n") == ["node_modules/ (read-only)", "web/", "web/.gitignore", "web/vendor/ (read-only)"]
    assert ("exports.x = 1data" in ran.text, "KEY" in ran.text, "Read-only" in ran.text) == (True, False, True)
    assert (shown.text, found.text) == ("1\texports.x = 1", "node_modules/lib/index.js:1: exports.x = 1")
    assert [written.error, secret.error, led_out.error, tree(root)] == [*["not_allowed"] * 3, before]


async def test_runs_at_once_do_not_meet():
    root = project({"log": ""})
    crew = coder(sh("echo x >> log"), read("log"))
    done = await asyncio.gather(*(crew.arun("Go") for _ in range(4)))
    assert ({bodies(each, "tool_result")[-1].text for each in done}, (root / "log").read_text()) == ({"1\tx"}, "")


def test_a_command_that_runs_out_of_time_keeps_its_output_and_its_changes():
    project({})
    stopped, after = results(sh("echo begun | tee a; sleep 30"), read("a"), timeout=1.5)
    assert ("begun" in stopped.text, after.text) == (True, "1\tbegun")


def test_what_is_over_the_limits_is_refused_or_undone(monkeypatch):
    monkeypatch.setattr("moot.tools.workspace.copy.MAX_FILES", 3)
    project({"a": ""})
    undone, after = results(sh("touch b c d"), call("repo_list"))
    assert (undone.error, after.text) == ("too_large", "a")
    project(dict.fromkeys("bcd", ""))
    result = coder(call("repo_list")).run("Go")
    assert (result.status, "name a smaller folder" in result.reason) == ("failed", True)


def test_the_root_may_be_an_input_of_the_operators_own():
    project({"a": "1"}, at="other {one}")
    crew = coder(read("a"), root="{repo}", crew={"inputs": {"repo": "str"}})
    assert bodies(crew.run("Go", inputs={"repo": "other {one}"}), "tool_result")[0].text == "1\t1"
    for wrong, message in [("nowhere", "there is no folder"), ("", "names no folder")]:
        with pytest.raises(CrewError, match=message):
            crew.run("Go", inputs={"repo": wrong})
    served = coder(read("a"), root="{repo}", crew={"inputs": {"repo": "str"}, "task_labels": ["untrusted"]})
    with pytest.raises(CrewError, match="could name any folder"):
        served.run("Go", inputs={"repo": "other {one}"})
    with pytest.raises(CrewError, match=r"tools\.repo\.root.*'rpeo'"):
        coder(root="{rpeo}", crew={"inputs": {"repo": "str"}})


@pytest.mark.parametrize(
    ("settings", "effect"), [("", "write"), (", network: true", "send"), (", sandbox: none", "act")]
)
def test_a_command_counts_as_what_it_could_do(settings, effect):
    Path("project").mkdir()
    crew = load(f"""
        tools: {{repo: {{use: workspace, root: ./project{settings}}}}}
        agents: {{coder: {{tools: [repo]}}}}
        protocol: {{type: pipeline, steps: [{{name: work, agent: coder}}]}}
    """)
    assert crew.tools["repo"].declared["run"].effect == effect
    assert [each.tool for each in crew.check().waits] == ([] if effect == "write" else ["repo_run"])


async def test_one_package_of_a_larger_repository():
    files = {".gitignore": "*.pem\ngen/\n*.tmp\n", "node_modules/x": "hoisted", "other/b": "", "app/gen/made": ""}
    top = project(files | {"app/a": "1\n", "app/k.pem": "", "app/mine.yml": "", "app/.env.test": "A=1\n"})
    for command in ("init -q", "add app/.env.test"):
        subprocess.run(["git", "-C", top, *command.split()], check=True)
    (top / ".git/info/exclude").write_text("*.yml\n")
    change = sh("cat ../node_modules/x; ls ..; echo 2 | tee a x.tmp new.yml")
    writes = [call("repo_write", path=path, content="A=2\n") for path in (".env.test", "b.pem", ".env")]
    handle = await coder(call("repo_list"), change, *writes, root=top / "app").start("Go")
    listed, ran, _, ignored, secret = bodies(await handle.result(), "tool_result")
    assert listed.text.split("\n") == [".env.test", "a", "gen/ (read-only)"]
    assert (ran.text.split()[:2], "will not be among" in ignored.text) == (["hoistedapp", "node_modules"], True)
    printed = moot("diff", handle.id)
    assert (secret.error, "3 new files (b.pem, new.yml, x.tmp)" in printed.stderr) == ("not_allowed", True)
    subprocess.run(["git", "apply"], input=printed.stdout.encode(), cwd=top / "app", check=True)
    assert [(top / "app" / name).read_text() for name in ("a", ".env.test")] == ["2\n", "A=2\n"]


def test_a_folder_that_its_repository_ignores_is_a_project_of_its_own():
    project({"a": ""})
    Path(".gitignore").write_text("project\n")
    subprocess.run(["git", "init", "-q"], check=True)
    assert results(call("repo_list"))[0].text == "a"
    assert subprocess.check_output(["git", "status", "--short"], text=True) == "?? .gitignore\n"


def test_a_secret_stays_hidden_when_it_passes_through_a_file(monkeypatch):
    project({})
    monkeypatch.setenv("TOKEN", "hunter22")
    calls = (
        sh("echo key=$T > log"),
        read("log"),
        call("repo_search", pattern="key"),
        edit("log", "key=hunter", "k=hunter"),
    )
    found = results(*calls, edit("log", "k=hunter23", ""), env={"T": "${TOKEN}"})
    assert [("hunter22" in each.text, "${TOKEN}" in each.text) for each in found[1:]] == [(False, True)] * 4


def test_a_crew_whose_root_is_an_input_cannot_be_nested():
    with pytest.raises(CrewError, match="nest a copy"):
        load("protocol: {type: pipeline, steps: [{name: a, crew: code, inputs: {repo: .}}]}")
