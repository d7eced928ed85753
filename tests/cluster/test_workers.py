import asyncio
import json
import signal
import ssl
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
from certificates import self_signed
from fake_server import Call, Fault
from postgres import PASSWORD, free_port
from rig import clerk
from serving import Serving, eventually
from support import MOOT, moot, run_example, write
from workspaces import needs_sandbox, project

from moot import Context, Crew, CrewError, Runtime, tool
from moot.cluster import Temporal, Worker
from moot.testing import ScriptedModel, call
from moot.tools.workspace import diff


def run(*arguments):
    done = moot(*arguments, "--json")
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def test_a_waiting_run_outlives_every_worker_and_finishes_once_approved(cluster):
    cluster.start_workers(3)
    waiting = run("run", "desk.yaml", "PAY the bill")
    assert waiting["status"] == "waiting" and cluster.stop_workers() == [0] * 3
    fresh = cluster.start_workers(3)
    assert run("approve", waiting["run"])["output"] == "Done by fake."
    ((_, name, pid),) = cluster.effects()
    assert name == "pay" and pid in [worker.pid for worker in fresh]


def test_an_approval_with_no_worker_says_so_and_goes_on_when_one_starts(cluster):
    cluster.start_workers(1)
    waiting = run("run", "desk.yaml", "PAY the bill")
    cluster.stop_workers()
    queued = run("approve", waiting["run"])
    assert queued["status"] == "queued" and "no worker" in queued["warnings"][0]
    cluster.start_workers(1)
    assert run("run", "desk.yaml", "PAY the bill", "--run-id", waiting["run"])["status"] == "done"


def test_flags_choose_the_queue_and_only_the_runs_id_reaches_temporal(cluster, temporal, monkeypatch):
    monkeypatch.delenv("MOOT_TEMPORAL")
    flags = ["--temporal", temporal.address, "--namespace", "other", "--task-queue", "q"]
    cluster.start_workers(1, *flags)
    done = moot("run", "desk.yaml", "PAY SECRET", "--scope", "SECRET", "--run-id", "order-7", *flags)
    assert done.returncode == 4 and "--namespace other" in done.stderr and "--task-queue q" in done.stderr

    async def history():
        client = await Temporal(address=temporal.address, namespace="other").connect()
        while not (found := [each async for each in client.list_workflows()]):
            await asyncio.sleep(0.1)
        events = (await client.get_workflow_handle(found[0].id).fetch_history()).events
        return b"".join(event.SerializeToString() for event in events)

    stored = asyncio.run(history())
    assert b"order-7" in stored and b"SECRET" not in stored and PASSWORD.encode() not in stored


def test_a_worker_elsewhere_uses_its_own_files_and_the_runs_model_and_budget(cluster, server):
    cluster.start_workers(1, crew=cluster.write_crew("elsewhere"))
    assert run("run", "desk.yaml", "Go")["warnings"] == []
    cluster.write_crew(".", model=server.model(name="openai:dearer"), budget={"calls": 1})
    stopped = run("run", "desk.yaml", "Go")
    assert stopped["status"] == "stopped"
    assert run("resume", stopped["run"], "--budget", "calls=2")["output"] == "Done by dearer."
    cluster.write_crew(".", instructions="Be brief.")
    assert "worker's copy of this crew differs" in run("run", "desk.yaml", "Go")["warnings"][0]


def test_during_a_roll_an_old_worker_leaves_runs_to_one_that_has_their_tools(cluster):
    cluster.start_workers(1, crew=cluster.write_crew("old", agents={"clerk": {}}))
    cluster.start_workers(1, "--concurrency", 2)
    cluster.write_crew(".", model=None)
    done = moot("run", "desk.yaml", "--batch", write("tasks.txt", "Go\n" * 4))
    assert [json.loads(line)["output"] for line in done.stdout.splitlines()] == ["Done by fake."] * 4


def test_a_worker_keeps_to_its_concurrency_and_a_batch_feeds_it(cluster, server):
    server.delay = 0.2
    cluster.start_workers(1, "--concurrency", 3)
    done = moot("run", "desk.yaml", "--batch", write("tasks.txt", "Go\n" * 12))
    assert [json.loads(line)["status"] for line in done.stdout.splitlines()] == ["done"] * 12
    assert (server.most_at_once, len(cluster.effects())) == (3, 12)


def test_ctrl_c_stops_a_batch_on_workers_and_the_same_command_goes_on(cluster, server):
    server.script = lambda request: Fault.STALL
    cluster.start_workers(1, "--concurrency", 2)
    command = ["run", "desk.yaml", "--batch", write("tasks.txt", "Go\n" * 6)]
    with subprocess.Popen([*MOOT, *command], stderr=subprocess.PIPE, text=True) as batch:
        eventually(lambda: len(server.requests) == 2 and len(run("runs")["runs"]) == 6)
        batch.send_signal(signal.SIGINT)
        assert "The same command goes on" in batch.stderr.read() and batch.wait() == 130
    assert [each["status"] for each in run("runs")["runs"]] == ["interrupted"] * 6 and not cluster.effects()
    server.script = clerk
    assert [json.loads(line)["status"] for line in moot(*command).stdout.splitlines()] == ["done"] * 6
    assert set(cluster.times_called().values()) == {1}


def test_a_caller_is_told_when_the_last_worker_dies_and_goes_on_with_the_next(cluster, server):
    server.script = lambda request: Fault.STALL
    (worker,) = cluster.start_workers(1)
    with (
        write("caller.log", "").open("w") as log,
        subprocess.Popen([*MOOT, "run", "desk.yaml", "Go"], stderr=log) as caller,
    ):
        try:
            eventually(lambda: server.requests)
            worker.kill()
            eventually(lambda: "start one with: moot worker" in Path("caller.log").read_text())
            server.script = clerk
            cluster.start_workers(1)
            assert caller.wait(60) == 0
        finally:
            caller.kill()


async def test_a_steer_reaches_a_run_on_a_worker(cluster, server):
    def steered_meanwhile(request):
        if len(server.requests) == 1:
            moot("steer", "r", "Use red ink.")
        return clerk(request)

    server.script = steered_meanwhile
    cluster.start_workers(1)
    async with Runtime() as runtime:
        result = await Crew.load("desk.yaml").arun("Go", run_id="r", runtime=runtime)
    assert [request.text.count("Use red ink.") for request in server.requests] == [0, 1]
    assert (result.status, result.warnings, len(cluster.effects())) == ("done", [], 1)


@needs_sandbox
async def test_another_worker_takes_over_a_workspace_in_the_middle_of_a_command(cluster, server, monkeypatch):
    def coder(request):
        commands = ["echo first >> log", "echo x >> log; sleep $PAUSE; cat log"]
        results = [message["content"] for message in request.body["messages"] if message["role"] == "tool"]
        return results[-1] if results[1:] else Call("repo_run", {"command": commands[len(results)]})

    server.script = coder
    files, root = Path("files").absolute(), project({"log": ""})
    repo = {"use": "workspace", "root": "./project", "env": {"PAUSE": "${PAUSE}"}}
    cluster.write_crew(".", tools={"repo": repo}, agents={"clerk": {"tools": ["repo"]}})
    monkeypatch.setenv("MOOT_FILES", str(files))
    monkeypatch.setenv("PAUSE", "60")
    (first,) = cluster.start_workers(1)
    async with Runtime() as runtime:
        handle = await Crew.load("desk.yaml").start("Go", runtime=runtime)
        logs = "*/scratch/*/*/copy/log"
        await asyncio.to_thread(eventually, lambda: any("x" in log.read_text() for log in files.glob(logs)))
        first.kill()
        monkeypatch.setenv("PAUSE", "0.01")
        cluster.start_workers(1)
        result = await handle.result()
        assert (await diff(handle)).endswith(b"@@\n+first\n+x\n")
    assert (result.status, result.output.split().count("x"), len(server.requests)) == ("done", 1, 3)
    assert (root / "log").read_text() == ""


@pytest.mark.parametrize("damage", ["messages SET data = '{' WHERE seq = 1", "crews SET definition = '{'"])
async def test_a_worker_fails_a_damaged_run_and_goes_on_to_the_next(cluster, damage):
    cluster.start_workers(1)
    async with Runtime() as runtime:
        await Crew.load("desk.yaml").arun("Go", runtime=runtime)
        cluster.stop_workers()
        await Crew.load("desk.yaml").start("Go", runtime=runtime, run_id="bad")
        with psycopg.connect(cluster.store) as db:
            db.execute(f"UPDATE moot.{damage}")
        cluster.write_crew(".", description="Mended.")
        cluster.start_workers(1)
        assert (await Crew.load("desk.yaml").arun("Go", runtime=runtime)).status == "done"
        await asyncio.to_thread(eventually, lambda: run("runs", "--status", "failed")["runs"])


def test_a_runtime_reaches_the_workers_from_a_fork(cluster):
    cluster.start_workers(1)
    script = """
        import os, moot
        crew, runtime = moot.Crew.load("desk.yaml"), moot.Runtime()
        crew.run("Go", runtime=runtime)
        if os.fork() == 0:
            os._exit(crew.run("Go", runtime=runtime).status != "done")
        assert os.wait()[1] == 0 and crew.run("Go", runtime=runtime).status == "done"
        runtime.close()
    """
    subprocess.run([sys.executable, write("app.py", script)], check=True, timeout=60)


async def test_a_drain_lets_runs_finish_and_hands_over_those_that_cannot(cluster, server):
    server.delay, server.script = 0.5, lambda request: Fault.STALL if "STALL" in request.text else clerk(request)
    (worker,) = cluster.start_workers(1, "--grace", 4)
    async with Runtime() as runtime:
        quick, slow = [await Crew.load("desk.yaml").start(task, runtime=runtime) for task in ("Go", "STALL")]
        await asyncio.to_thread(eventually, lambda: len(server.requests) >= 2)
        worker.send_signal(signal.SIGTERM)
        assert await asyncio.to_thread(worker.wait) == 0
        assert [(await each.result(wait=False)).status for each in (quick, slow)] == ["done", "queued"]
        server.script = clerk
        cluster.start_workers(1)
        assert (await slow.result()).status == "done"


async def test_cancel_reaches_a_run_on_a_worker_and_one_in_the_queue(cluster, server):
    server.script = lambda request: Fault.STALL
    cluster.start_workers(1, "--concurrency", 1)
    async with Runtime() as runtime:
        running = await Crew.load("desk.yaml").start("Go", runtime=runtime)
        await asyncio.to_thread(eventually, lambda: server.requests)
        queued = await Crew.load("desk.yaml").start("Go", runtime=runtime)
        assert [run("cancel", each.id)["status"] for each in (queued, running)] == ["cancelled"] * 2
        server.script = clerk
        assert (await queued.resume()).status == "done" and len(server.requests) == 3


async def test_the_python_api_with_a_worker_of_its_own(cluster):
    @tool(effect="act")
    def pay(context: Context) -> str:
        return f"paid from {context.deps}"

    model = ScriptedModel(lambda request: {"paid": True} if len(request.turns) > 1 else call("pay"))
    crew = Crew(
        model=model,
        agents={"a": {"tools": [pay]}},
        protocol=cluster.crew["protocol"] | {"steps": [{"name": "w", "agent": "a"}]},
    )
    worker = Worker(crew, deps="the till")
    working = asyncio.create_task(worker.run())
    await worker.ready.wait()
    async with Runtime() as runtime:
        how = {"runtime": runtime, "approver": lambda request: True, "output": dict[str, bool]}
        assert (await crew.arun("Pay.", **how)).output == {"paid": True}
        seen = [message async for message in crew.stream("Pay.", **how)]
        assert seen[-1].body.status == "done" and "paid from the till" in [each.text for each in seen]
        with pytest.raises(CrewError, match="cannot reach a worker"):
            await crew.arun("Pay.", runtime=runtime, deps=1)
    worker.stop()
    await working


def test_the_manuals_example(cluster, server, monkeypatch, capsys):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    monkeypatch.setenv("MOOT_MODEL", "openai:fake")
    run_example("cluster.md")
    assert "'answer'" in capsys.readouterr().out


def test_an_eval_with_its_baseline_approvals_and_budget(cluster):
    cases = [{"task": f"PAY {n}", "expect": {"called": "pay"}} for n in range(4)]
    write("cases.yaml", json.dumps({"crew": "./desk.yaml", "approvals": {"pay": "approve"}, "cases": cases}))
    cluster.start_workers(1)
    stopped = run("eval", "cases.yaml", "--baseline", "single", "--concurrency", "1", "--budget", "calls=4")
    assert (stopped["status"], stopped["spent"]["calls"] < 8) == ("stopped", True)
    report = run("eval", "cases.yaml", "--baseline", "single")
    assert (report["eval"], report["rate"], report["baselines"]["single"]["cases"]) == (stopped["eval"], 1, 4)
    assert not cluster.effects()


def test_a_server_hands_its_runs_to_the_workers(cluster, server):
    with Serving(server, "desk.yaml") as serving:
        assert serving.http.post("/runs", json={"crew": "desk", "task": "Go"}).status_code == 503
        (worker,) = cluster.start_workers(1)
        assert serving.ended(serving.start("Go"))["output"] == "Done by fake."
        waiting = serving.ended(serving.start("PAY the bill"))
        serving.http.post(f"/runs/{waiting['run']}/approvals/{waiting['pending'][0]['id']}", json={"approve": True})
        assert serving.ended(waiting["run"])["status"] == "done"
    assert [effect[1:] for effect in cluster.effects()] == [("stamp", worker.pid), ("pay", worker.pid)]


async def test_a_frozen_workers_only_run_is_taken_over_and_it_writes_nothing_when_it_wakes(cluster, server):
    server.delay = 1
    (frozen,) = cluster.start_workers(1)
    async with Runtime() as runtime:
        handle = await Crew.load("desk.yaml").start("Go", runtime=runtime)
        await asyncio.to_thread(eventually, lambda: server.requests)
        frozen.send_signal(signal.SIGSTOP)
        (other,) = cluster.start_workers(1)
        done = await handle.result()
        frozen.send_signal(signal.SIGCONT)
        await asyncio.to_thread(eventually, lambda: "no longer owns" in Path("worker-0.log").read_text())
        assert await handle.result() == done and cluster.effects() == [(handle.id, "stamp", other.pid)]


async def test_tls_with_a_client_certificate(temporal):
    async def pipe(reader, writer):
        with closing(writer):
            while data := await reader.read(65536):
                writer.write(data)

    async def forward(reader, writer):
        answers, requests = await asyncio.open_connection(*temporal.address.split(":"))
        await asyncio.gather(pipe(reader, requests), pipe(answers, writer), return_exceptions=True)

    tls = self_signed()
    tls.set_alpn_protocols(["h2"])
    tls.load_verify_locations("server.pem")
    tls.verify_mode = ssl.CERT_REQUIRED
    async with await asyncio.start_server(forward, "127.0.0.1", ssl=tls) as proxy:
        address = f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        files = dict.fromkeys(["tls_ca", "tls_cert", "tls_key"], "server.pem")
        assert (await Temporal(address=address, **files).connect()).namespace == "default"
        for lacking in ({"tls": True}, {"tls_ca": "server.pem"}, {}):
            with pytest.raises(CrewError, match="cannot use Temporal"):
                await Temporal(address=address, **lacking).connect()


def test_bad_set_ups_are_named_at_once(cluster, postgres_server, monkeypatch):
    def refusal(*arguments, **environment):
        done = moot(*arguments, env=environment)
        assert done.returncode in (1, 2) and "Traceback" not in done.stderr and PASSWORD not in done.stderr
        return done.stderr

    go, nowhere = ("run", "desk.yaml", "Go"), f"127.0.0.1:{free_port()}"
    for command in (go, ("worker", "desk.yaml"), ("serve", "desk.yaml", "--port", "0")):
        assert f"cannot use Temporal at {nowhere}" in refusal(*command, "--temporal", nowhere)
        assert "cannot share a SQLite store" in refusal(*command, "--store", "runs.db")
        assert "check that Postgres is up" in refusal(*command, "--store", f"postgresql://{nowhere}/x")
    assert "has no namespace 'none'" in refusal(*go, "--namespace", "none")
    assert "uses TLS" in refusal(*go, "--tls")
    assert "a-secret-key" not in refusal(*go, MOOT_TEMPORAL_API_KEY="a-secret-key")
    assert "HOST:PORT" in refusal(*go, "--temporal", "http://x")
    assert "start one with: moot worker" in refusal(*go)
    needy = cluster.write_crew(
        "needy", tools={"db": {"use": "sql", "database": "${UNSET}"}}, agents={"clerk": {"tools": ["db"]}}
    )
    assert "UNSET is not set" in refusal("worker", needy)

    cluster.start_workers(1, crew=cluster.write_crew("bare", agents={"clerk": {}}))
    assert "has the tool 'pay'" in refusal(*go)
    assert "serves the crew 'debate'" in refusal("debate", "Go")
    assert "start one with" in refusal(*go, "--store", postgres_server.database())
    assert json.loads(moot("runs", "--json").stdout) == {"runs": []}
