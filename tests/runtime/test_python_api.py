import asyncio
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import obliging, solo

from moot import Crew, CrewError, RunError, Runtime
from moot.testing import ScriptedModel


def echo(request):
    return request.turns[0].parts[0].splitlines()[1]


async def test_both_apis_work_inside_a_running_loop():
    crew = solo(ScriptedModel(echo))
    assert (crew.run("sync").output, (await crew.arun("async")).output) == ("sync", "async")


def test_one_crew_serves_many_threads_and_loops():
    crew = solo(ScriptedModel(echo))

    def ask(n):
        return (crew.run(str(n)) if n % 2 else asyncio.run(crew.arun(str(n)))).output

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(ask, range(40))) == [str(n) for n in range(40)]


async def test_messages_are_committed_before_they_are_streamed_and_deltas_never_are():
    crew, seen = solo(ScriptedModel(["hello"])), []
    async with Runtime() as reader:
        async for message in crew.stream("go", deltas=True, run_id="r"):
            stored = (await crew.attach("r", runtime=reader).result(wait=False)).messages
            assert (message.id in [each.id for each in stored]) == (message.kind != "delta")
            seen.append(message.kind)
    assert seen == ["task", "status", "task", "model_call", "delta", "model_reply", "reply", "status"]


async def test_a_stored_run_streams_from_where_its_reader_left_off():
    crew = Crew.load("vote", model=ScriptedModel(obliging))
    result = await crew.arun("go")
    assert [m.seq async for m in crew.attach(result.run).stream(after=4)] == [m.seq for m in result.messages[4:]]
    assert len([m async for m in crew.attach(result.run).stream(kinds=["reply"])]) == 3


def test_each_reply_names_its_cause():
    result = solo(ScriptedModel(["hello"])).run("go")
    by_id = {message.id: message for message in result.messages}
    reply = next(message for message in result.messages if message.kind == "reply")
    assert (reply.run, reply.sender, reply.step, by_id[reply.caused_by].to) == (result.run, "solo", "work", "solo")


def test_an_outcome_is_returned_and_raised_on_request():
    result = solo(ScriptedModel([])).run("go", budget={"calls": 0})
    with pytest.raises(RunError, match="is stopped") as raised:
        result.raise_for_status()
    assert raised.value.result is result


@pytest.mark.parametrize(
    ("task", "options", "words"),
    [
        ("x" * 20_000_001, {}, "20 MB"),
        (" ", {}, "needs a task"),
        ("go", {"run_id": "a/b"}, "run id"),
        ("go", {"scope": 42}, "scope"),
        ("go", {"attachments": ["gone.txt"]}, "cannot attach gone.txt"),
        ("go", {"attachments": "gone.txt"}, "cannot attach gone.txt"),
    ],
    ids=range(6),
)
def test_a_bad_start_is_refused(task, options, words):
    with pytest.raises(CrewError, match=words):
        solo(ScriptedModel([])).run(task, **options)


def test_text_that_utf8_cannot_hold_is_mended():
    assert solo(ScriptedModel(echo)).run("a\ud800b\x00").output == "a\ufffdb\x00"


def test_a_closed_runtime_leaves_no_thread():
    before = set(threading.enumerate())
    with Runtime(":memory:") as runtime:
        solo(ScriptedModel(["hello"])).run("go", runtime=runtime)
    assert set(threading.enumerate()) <= before
    assert not Path(".moot").exists()


async def test_runs_are_listed_and_found():
    crew = solo(ScriptedModel(obliging))
    async with Runtime() as runtime:
        assert (await runtime.runs(), Path(".moot").exists()) == ([], False)
        for run_id, scope in [("abc", "one"), ("abc", "two"), ("xyz", "one")]:
            await crew.arun("go", run_id=run_id, scope=scope)
        assert [run.id for run in await runtime.runs(scope="one")] == ["xyz", "abc"]
        assert ((await runtime.find("x")).scope, (await runtime.find("abc", scope="two")).scope) == ("one", "two")
        with pytest.raises(RunError, match="could be abc in scope 'two', abc in scope 'one'"):
            await runtime.find("abc")
        with pytest.raises(RunError, match="there is no run '%'"):
            await runtime.find("%")


def test_importing_does_no_work():
    code = "import sys, threading; from moot import Crew; print(threading.active_count(), *sys.modules)"
    threads, *modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert threads == "1"
    assert not {"openai", "anthropic", "genai_prices", "rich", "aiohttp"} & set(modules)
    assert list(Path().iterdir()) == []
