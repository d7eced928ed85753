"""A process that has used Moot forks, as under gunicorn, Celery and `multiprocessing`."""

import asyncio
import os
import subprocess
import sys
from textwrap import dedent

import forked
import pytest
from serving import eventually
from support import importing_tests, write
from test_store_contract import location  # noqa: F401

from moot import Runtime

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

START = """
import asyncio, gc, multiprocessing, os, signal, sys, threading, warnings
from support import obliging, solo
from moot import Runtime
from moot.testing import ScriptedModel

warnings.simplefilter("ignore", DeprecationWarning)
signal.alarm(50)
os.register_at_fork(after_in_child=lambda: signal.alarm(50))
crew, runtime = solo(ScriptedModel(obliging)), Runtime()

def run(id, runtime=runtime):
    crew.run("Go.", run_id=id, runtime=runtime).raise_for_status()

def begin_slow():
    began, go_on = threading.Event(), threading.Event()
    slow = solo(ScriptedModel(lambda request: began.set() or go_on.wait() and "Late."))
    thread = threading.Thread(target=lambda: slow.run("Go.", run_id="slow", runtime=runtime), daemon=True)
    thread.start()
    began.wait()
    return lambda: (go_on.set(), thread.join())
"""


def program(store, text, start=forked.Popen):
    command = [sys.executable, write("app.py", START + dedent(text))]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return start(command, env=importing_tests() | {"MOOT_STORE": store}, text=True, **pipes)


def statuses(store):
    async def read():
        async with Runtime(store) as runtime:
            return {run.id: run.status for run in await runtime.runs()}

    return asyncio.run(read())


def test_children_use_the_parents_runtime_and_leave_its_work_alone(location):  # noqa: F811
    text = """
        run("first")
        handle, finish = crew.attach("first", runtime=runtime), begin_slow()
        with multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map(run, ["a", "b", "c"])
        if os.fork() == 0:
            assert asyncio.run(handle.result()).status == "done"
            run("d")
            runtime.close()
            gc.collect()
            sys.exit()
        assert os.wait()[1] == 0
        assert [each.id for each in asyncio.run(runtime.runs(status="running"))] == ["slow"]
        finish()
        run("last")
        runtime.close()
    """
    with program(location, text, subprocess.Popen) as parent:  # where an exit takes every object apart
        assert parent.communicate(timeout=60) == ("", "") and parent.returncode == 0
    assert statuses(location) == dict.fromkeys(["first", "slow", *"abcd", "last"], "done")


@pytest.mark.parametrize("which", ["runtime", "None"], ids=["its own runtime", "the default runtime"])
def test_a_childs_runs_are_stored_after_its_parent_has_closed(location, which):  # noqa: F811
    text = f"""
        run("parent")
        (begun, tell_begun), (closed, tell_closed) = os.pipe(), os.pipe()
        if os.fork() == 0:
            run("before", {which})
            os.write(tell_begun, b".")
            os.read(closed, 1)
            run("after", {which})
            os._exit(0)
        os.read(begun, 1)
        runtime.close()
        os.write(tell_closed, b".")
        assert os.wait()[1] == 0
    """
    with program(location, text) as parent:
        assert parent.communicate(timeout=60) == ("", "") and parent.returncode == 0
    assert statuses(location) == dict.fromkeys(["parent", "before", "after"], "done")


def test_a_child_does_not_keep_its_dead_parent_alive(location):  # noqa: F811
    text = """
        begin_slow()
        if os.fork() == 0:
            print(flush=True)
            sys.stdin.read()
            os._exit(0)
        os.wait()
    """
    with program(location, text) as parent:
        parent.stdout.readline()
        assert statuses(location) == {"slow": "running"}
        parent.kill()
        eventually(lambda: statuses(location) == {"slow": "interrupted"})
        os.write(parent.stdin.fileno(), b"\n")  # which fails if the child is no longer there


def test_forks_in_the_midst_of_reads_and_writes_harm_none(location):  # noqa: F811
    text = """
        finish, other, forking = begin_slow(), Runtime(), True

        def work():
            while forking:
                run(None, other)
                assert "slow" in [each.id for each in asyncio.run(other.runs(status="running"))]

        run(None, other)
        (thread := threading.Thread(target=work)).start()
        for number in range(10):
            if os.fork() == 0:
                run(f"child-{number}", other)
                os._exit(0)
            assert os.wait()[1] == 0
        forking = False
        thread.join()
        finish()
    """
    with program(location, text) as parent:
        assert parent.communicate(timeout=60) == ("", "") and parent.returncode == 0
    found = statuses(location)
    assert set(found.values()) == {"done"} and sum(id.startswith("child") for id in found) == 10
