"""A workspace's files are part of the run: through crashes, forks, replays, pruning, and into the user's folder."""

import shutil
import subprocess
import sys
import time
from pathlib import Path

import forked
import pytest
from desk import calling, mail, web
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import bodies, moot, write
from workspaces import coder, needs_sandbox, project, sh, tree

from moot import Context, Crew, RunError, Runtime
from moot.testing import ScriptedModel, call
from moot.tools.workspace import apply, diff

pytestmark = needs_sandbox

STEPS = """
    from moot import Context, Crew
    from moot.models import ToolOutput
    from moot.testing import ScriptedModel, call

    SLOW = "echo x >> log; sleep $PAUSE; cat done log"

    async def first(context: Context):
        await context.toolkits["repo"].run("echo first > done", context)

    async def slow(context: Context):
        return (await context.toolkits["repo"].run(SLOW, context)).output

    def coder(request):
        last = request.turns[-1]
        return last.text if isinstance(last, ToolOutput) else call("repo_run", command=SLOW)

    if __name__ == "__main__":
        print(Crew.load("crew.yaml", model=ScriptedModel(coder)).run("Go", run_id="r").raise_for_status().output)
"""


@pytest.fixture(autouse=True)
def files(monkeypatch, tmp_path):
    monkeypatch.setenv("MOOT_FILES", str(tmp_path / "files"))
    return tmp_path / "files"


def texts(result):
    return [each.text for each in bodies(result, "tool_result")]


async def finished(*calls, **how):
    handle = await coder(*calls).start("Go", **how)
    await handle.result()
    return handle


@pytest.mark.parametrize("through", ["tool", "function"])
def test_a_command_that_is_killed_is_undone_and_run_again(through, files, monkeypatch):
    project({".gitignore": "log\n"})
    write("steps.py", STEPS)
    step = "agent: coder" if through == "tool" else "call: ./steps.py:slow, idempotent: true"
    write(
        "crew.yaml",
        f"""
        tools: {{repo: {{use: workspace, root: ./project, env: {{PAUSE: "${{PAUSE}}"}}}}}}
        agents: {{coder: {{tools: [repo]}}}}
        protocol: {{type: pipeline, steps: [{{name: first, call: ./steps.py:first}}, {{name: slow, {step}}}]}}
        """,
    )
    monkeypatch.setenv("PAUSE", "60")
    with forked.Popen([sys.executable, "steps.py"]) as process:
        while not any(log.read_text() for log in files.glob("*/scratch/*/*/copy/log")):
            assert process.poll() is None
            time.sleep(0.02)
        process.kill()
    monkeypatch.setenv("PAUSE", "0.01")
    printed = forked.run([sys.executable, "steps.py"], check=True).stdout.split()
    assert (printed[:2], printed.count("x")) == (["first", "x"], 1)
    assert not list(files.glob("*/scratch/*/*"))


async def test_a_resume_brings_back_all_that_the_copy_held(files):
    project({"a": "1"})
    make = "mkdir -p empty sub/.git; echo ref > sub/.git/HEAD; chmod 640 a; ln -s a link; touch 'new\nline' é; mkfifo p"
    look = "find . ! -type p -printf '%p %y %m %s\\n' | grep -v ' d ' | sort; ls -d empty"
    handle = await coder(sh(make), sh(look), sh(f"{look} ")).start("Go", budget={"calls": 2})
    assert ((await handle.result()).status, list(files.glob("*/scratch/*/*"))) == ("stopped", [])
    shutil.rmtree("project")
    project({"a": "changed since"})
    _, before, after = texts(await handle.resume(budget={"calls": 9}))
    assert (after, "./a f 640 1" in after, "HEAD" in after) == (before, True, True)


async def test_a_fork_has_the_files_as_they_were_even_once_its_source_is_gone(files):
    project({"log": ""})
    source = await finished(sh("echo 1 >> log"), sh("echo 2 >> log"), sh("cat log"), thread="t")
    early = await source.fork("work#2.1")
    assert texts(await early.result())[-1].split()[:3] == texts(await source.result())[-1].split()[:3]
    edited = await source.fork("work#2.1", edit="Done.")
    assert texts(await edited.result())[-1].split().count("2") == 1
    first_reply = next(each for each in (await source.result()).messages if each.step == "work#2")
    cut_short = await source.fork(first_reply.seq + 1, edit="I stop here.")
    await cut_short.result()
    assert (await source.replay()).status == "done"
    await Runtime().delete_thread("t")
    assert ((await diff(cut_short)).endswith(b"@@\n+1\n"), len(list(files.iterdir()))) == (True, 3)


async def test_a_fork_drops_parallel_work_that_built_on_what_it_loses():
    project({"log": ""})
    script = calling(one=[sh("echo one >> log")], two=[sh("true"), sh("echo two >> log")])
    steps = [{"name": name, "agent": name, "needs": []} for name in ("one", "two")]
    crew = Crew(
        model=ScriptedModel(script),
        tools={"repo": {"use": "workspace", "root": "./project"}},
        agents={"one": {"tools": ["repo"]}, "two": {"tools": ["repo"]}},
        protocol={"type": "pipeline", "steps": steps},
    )
    source = await crew.start("Go")
    await source.result()
    fork = await source.fork("one")
    await fork.result()
    patch = await diff(fork)
    assert (patch.count(b"+one"), patch.count(b"+two")) == (1, 1)


async def test_pruning_and_erasing_remove_snapshots(files):
    project({"a": "1"})
    for scope in ("ann", "bob"):
        await finished(sh("touch b"), scope=scope)
    await Runtime().erase("ann")
    await Runtime().prune(0, dry_run=True)
    assert len(list(files.iterdir())) == 1
    await Runtime().prune(0)
    assert not list(files.iterdir())


async def test_lost_snapshots_stop_the_run_until_they_are_back(files):
    project({"a": "1"})
    handle = await coder(sh("echo 2 > a"), sh("cat a")).start("Go", budget={"calls": 1})
    await handle.result()
    files.rename("elsewhere")
    result = await handle.resume(budget={"calls": 9})
    assert (result.status, "MOOT_FILES" in result.reason) == ("failed", True)
    with pytest.raises(RunError, match="MOOT_FILES"):
        await diff(handle)
    shutil.rmtree(files)
    Path("elsewhere").rename(files)
    assert texts(await handle.resume())[-1].startswith("2\n")


COMMANDS = [
    "echo more >> a", "rm -rf a", "rm -rf d", "rm -rf a; mkdir a; echo in > a/b", "rm -rf d; echo flat > d",
    "chmod +x d/e", "ln -sfn d a", "rm -rf d; ln -s a d", "printf '\\0\\1' > 'b in'", "mv d/e 'd/é \"q\"'", ": > :x",
    "rm -f link; echo real > link", "rm -rf link; mkdir link; echo in > link/e",
]  # fmt: skip


@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(COMMANDS), min_size=1, max_size=5))
async def test_apply_and_the_patch_both_give_what_the_commands_would(commands):
    for folder in ("project", "expected", "patched"):
        shutil.rmtree(folder, ignore_errors=True)
        (project({"a": "1\n", "d/e": "2"}, at=folder) / "link").symlink_to("d")
    for command in commands:
        subprocess.run(command, shell=True, cwd="expected", capture_output=True)
    handle = await finished(*(sh(f"{command} # {n}") for n, command in enumerate(commands)))
    assert tree("project") == tree("patched")
    subprocess.run(["git", "apply", "--allow-empty"], input=await diff(handle), cwd="patched", check=True)
    await apply(handle)
    assert tree("project") == tree("patched") == tree("expected")
    assert await apply(handle) == []


@pytest.mark.parametrize(
    "since",
    [
        "echo mine > d/a",
        "rm d/a",
        "echo mine > new",
        "mkdir new",
        "echo mine > old",
        "mv d ../d; ln -s ../d d",
        "chmod -w d/a",
    ],
)
async def test_apply_writes_nothing_if_a_file_has_changed_since(since):
    root = project({"d/a": "1", "old": "1", "b": "1"})
    handle = await finished(sh("echo 2 | tee b d/a new; rm old"))
    subprocess.run(since, shell=True, cwd=root, check=True)
    before = tree(root), tree("d")
    with pytest.raises(RunError, match="nothing was applied"):
        await apply(handle)
    assert (tree(root), tree("d")) == before


def test_the_commands_show_and_make_only_the_projects_own_changes():
    root = project({"a": "1\n", "other": "", ".gitignore": "*.log\n", ".git/HEAD": "ref: refs/heads/main\n"})
    for name in ("objects", "refs"):
        (root / ".git" / name).mkdir()
    junk = "mkdir -p .git/hooks __pycache__; touch .git/hooks/pre-commit .env run.log __pycache__/a.pyc"
    coder(sh(f"echo 2 > a; {junk}")).run("Go", run_id="r")
    (root / "other").write_text("changed since")
    before, patch = tree(root), moot("diff", "r").stdout
    assert (patch.count("diff --git"), patch.endswith("--- a/a\n+++ b/a\n@@ -1 +1 @@\n-1\n+2\n")) == (1, True)
    assert moot("apply", "r").stdout == "wrote   project/a\nChanged 1 file.\n"
    assert tree(root) == before | {"a": (b"2\n", False)}
    coder().run("Go", run_id="idle")
    assert "has used no workspace" in moot("diff", "idle").stderr


def two_agents(first_calls, **second):
    steps = [{"name": "first", "agent": "first"}, {"name": "second", "agent": "second", "needs": [], "after": "first"}]
    script = calling(first=first_calls, second=[call("repo_read", path="a"), call("mail", to="x@example.com")])
    return Crew(
        model=ScriptedModel(script),
        tools={"repo": {"use": "workspace", "root": "./project"}},
        agents={"first": {"tools": ["repo", web]}, "second": {"tools": ["repo_read", {mail: second}]}},
        protocol={"type": "pipeline", "steps": steps},
    )


async def test_labels_follow_the_files():
    def labels_of_second(result):
        return next(each.labels for each in result.messages if each.step == "second#1.1" and each.kind == "tool_result")

    project({"a": "1"})
    only_reads = two_agents([call("web"), call("repo_read", path="a")])
    assert labels_of_second(await only_reads.arun("Go", deps=[])) == ("private",)
    handle = await two_agents([call("web"), sh("echo planted > a")]).start("Go", deps=[])
    assert labels_of_second(await handle.result()) == ("private", "untrusted")
    assert labels_of_second(await two_agents([]).arun("Go", deps=[])) == ("private",)
    await apply(handle)
    assert labels_of_second(await two_agents([]).arun("Go", deps=[])) == ("private", "untrusted")
    (unsafe,) = two_agents([], approval="never").check().unsafe
    assert unsafe.path == ["web", "first", "the run's files and state", "repo_read", "second", "mail"]


async def run_tests(context: Context):
    await context.toolkits["repo"].run("echo x >> log", context)
    if context.deps:
        raise RuntimeError(context.deps.pop())
    return (await context.toolkits["repo"].run("cat log", context)).output


@pytest.mark.parametrize("doer", [{"call": run_tests, "idempotent": True}, {"agent": "tester"}])
async def test_a_function_that_fails_leaves_the_files_as_they_were(doer):
    project({})
    crew = Crew(
        tools={"repo": {"use": "workspace", "root": "./project"}},
        agents={"tester": {"call": run_tests, "idempotent": True}},
        protocol={"type": "pipeline", "steps": [{"name": "tests", **doer}]},
    )
    handle = await crew.start("Go", deps=["not yet"])
    assert (await handle.result()).status == "failed"
    assert (await handle.resume()).output.split() == ["x"]


def test_a_repeated_call_is_a_loop_only_if_nothing_has_changed():
    project({"a": "0"})
    rounds = [each for n in range(4) for each in (call("repo_edit", path="a", old=str(n), new=str(n + 1)), sh("cat a"))]
    result = coder(*rounds).run("Go")
    assert (len(texts(result)), result.warnings) == (8, [])
    result = coder(*[sh("cat a"), sh("touch a")] * 4).run("Go")
    assert (len(texts(result)), "same tool call 3 times" in result.warnings[0]) == (4, True)


async def test_a_fork_from_before_the_first_call_starts_as_its_source_did():
    project({"log": "0\n"})
    source = await finished(sh("echo 1 >> log"))
    await apply(source)
    fork = await source.fork("work")
    await fork.result()
    again = await fork.fork("task", edit="Go again")
    await again.result()
    assert await diff(again) == await diff(fork) == await diff(source)
    assert (await again.replay()).status == "done"
