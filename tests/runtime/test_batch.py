import json
import re
import signal
import subprocess
import time
from pathlib import Path

import forked
import pytest
from fake_server import FakeServer, Fault, Status
from support import MOOT, moot, write


@pytest.fixture
def server():
    with FakeServer(lambda request: request.text.partition("Say ")[2].split()[0]) as server:
        crew = {
            "model": server.model(retries=0),
            "inputs": {"Times": {"default": 1}},
            "agents": {"a": {"instructions": "Times: {Times}"}},
            "protocol": {"type": "pipeline", "steps": [{"name": "w", "agent": "a"}]},
        }
        write("crew.yaml", json.dumps(crew))
        yield server


def batch(file, *more):
    done = moot("run", "crew.yaml", "--batch", file, *more)
    return done, [json.loads(line) for line in done.stdout.splitlines()]


def tasks(count):
    return write("tasks.txt", "".join(f"Say w{n}\n\n" for n in range(count)))


def test_results_come_in_order_with_so_many_at_once(server):
    server.delay = 0.05
    done, lines = batch(tasks(12), "--concurrency", "3")
    assert [(line["id"], line["output"]) for line in lines] == [(str(n + 1), f"w{n}") for n in range(12)]
    assert (done.returncode, server.most_at_once) == (0, 3) and "12 of 12 runs · 12 done" in done.stderr
    assert json.loads(moot("show", lines[0]["run"], "--json").stdout.splitlines()[0])["labels"] == ["untrusted"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.jsonl", '{"id": "x", "task": "Say a", "Times": 3, "scope": "ann", "url": "u"}\n{"task": "Say a"}\n'),
        ("t.csv", "\ufeffID;Task;times;Scope;URL\r\nx;Say a;3,00;ann;u\r\n;Say a;;;\r\n"),
    ],
)
def test_rows_give_ids_inputs_and_scopes(server, name, text):
    done, lines = batch(write(name, text), "-i", "Times=2", "--concurrency", "1")
    assert [line["id"] for line in lines] == ["x", "2"] and "no input for these columns: url" in done.stderr
    assert [re.search(r"Times: \D*(\d)", request.text)[1] for request in server.requests] == ["3", "2"]
    assert lines[0]["run"] in moot("runs", "--scope", "ann").stdout


def test_the_same_command_goes_on_after_a_kill_a_failure_and_more_rows(server):
    echo = server.script
    server.script = lambda r: Fault.STALL if "w3" in r.text else Status(500) if "w1" in r.text else echo(r)
    command = [*MOOT, "run", "crew.yaml", "--batch", tasks(5), "--concurrency", "1"]
    with forked.Popen(command, stdout=subprocess.PIPE) as first:
        while len(server.requests) < 4:
            time.sleep(0.02)
        first.kill()
    server.script, server.requests = echo, []
    write("crew.yaml", Path("crew.yaml").read_text().replace("Times: ", "Mended: "))
    done, lines = batch(tasks(6))
    assert (done.returncode, [line["output"] for line in lines]) == (0, [f"w{n}" for n in range(6)])
    assert (
        sorted(map(echo, server.requests)) == ["w1", "w3", "w4", "w5"] and "2 of them were done before" in done.stderr
    )
    assert batch("tasks.txt", "--run-id", "anew")[0].returncode == 0 and len(server.requests) == 10


def test_other_attachments_make_other_runs(server):
    def newly_run(*attachments):
        before = len(server.requests)
        done, lines = batch("tasks.txt", *(word for name in attachments for word in ("--attach", name)))
        assert (done.returncode, len(lines)) == (0, 1)
        return len(server.requests) - before

    tasks(1), write("a.txt", "Apples"), write("b.txt", "Pears")
    assert [newly_run("a.txt"), newly_run("a.txt"), newly_run("b.txt"), newly_run()] == [1, 0, 1, 1]
    write("a.txt", "Plums")
    assert [newly_run("a.txt"), newly_run("b.txt")] == [1, 0] and "Plums" in server.requests[-1].text


def test_a_row_whose_id_left_out_its_attachments_is_done_only_for_those(server):
    (line,) = batch(tasks(1), "--store", "other.db")[1]
    assert moot("run", "crew.yaml", "Say w0", "--run-id", line["run"], "--attach", write("a.txt", "A")).returncode == 0
    assert batch("tasks.txt", "--attach", "a.txt")[1][0]["run"] == line["run"] and len(server.requests) == 2
    assert batch("tasks.txt")[1][0]["run"] != line["run"] and len(server.requests) == 3


def test_ctrl_c_interrupts_it(server):
    server.script = lambda request: Fault.STALL
    with forked.Popen([*MOOT, "run", "crew.yaml", "--batch", tasks(20)], stderr=subprocess.PIPE, text=True) as first:
        while len(server.requests) < 8:
            time.sleep(0.02)
        first.send_signal(signal.SIGINT)
        assert "The same command goes on" in first.stderr.read() and first.wait() == 130
    assert moot("runs").stdout.count("interrupted") == 8


def test_rows_that_are_alike_are_each_run_and_a_failure_sets_the_exit_code(server):
    server.script = ["one", Status(400)]
    done, lines = batch(write("t.txt", "Say a\nSay a\n"), "--concurrency", "1")
    assert (done.returncode, [line["status"] for line in lines]) == (1, ["done", "failed"])


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("t.jsonl", '{"task": "Say a"}\n{"task": "Say b", "Times": "x"}\n', "t.jsonl:2: inputs.Times: "),
        ("t.jsonl", '{"task": "Say a"}\n{"id": 2}\n', "t.jsonl:2: its task is blank"),
        ("t.csv", "taks,id\nSay a,1\n", "give that name to one of taks"),
        ("t.txt", "\n", "it is empty"),
    ],
)
def test_a_bad_row_is_refused_before_any_is_run(server, name, text, complaint):
    done, _ = batch(write(name, text))
    assert done.returncode == 2 and complaint in done.stderr and not server.requests
