"""What the guard adds to a tool call, and how long `moot check` takes on 1,000 agents."""

import asyncio
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from moot import Crew, Runtime, tool
from moot.guard.admission import admit
from moot.models import ModelReply
from moot.testing import ScriptedModel, call

CALLS, ROUNDS, AGENTS = 200, 15, 1000
SCOPE = {
    "allow": {"to": "*@example.com", "amount": {"max": 500}},
    "bind": {"customer": "{scope}"},
    "max_calls": CALLS,
    "approval": {"when": "amount > 400"},
}
TOOLS = """
from moot import tool

@tool(effect="send", yields=["untrusted"])
def web(url: str): ...

@tool(effect="act", destination=["to"])
def mail(to: str, body: str): ...
"""


@tool(effect="write", destination=["to"])
async def pay(to: str, amount: float, customer: str) -> str:
    return "paid"


def crew_with(scope):
    """An agent that makes its calls one after another."""

    def reply(request):
        made = sum(isinstance(turn, ModelReply) for turn in request.turns)
        return call("pay", to="ann@example.com", amount=made, customer="c") if made < CALLS else "done"

    agent = {"tools": {pay: scope}, "max_turns": CALLS + 2}
    steps = [{"name": "work", "agent": "a"}]
    return Crew(model=ScriptedModel(reply), agents={"a": agent}, protocol={"type": "pipeline", "steps": steps})


def deciding():
    """Validation, every scope rule and the label policy, timed alone."""
    crew = crew_with(SCOPE)
    (grant,) = (each for each in crew.grants_of(crew.agents["a"]) if "pay" in each.tools)
    tools, wish = {"pay": (grant.tools["pay"], grant)}, call("pay", to="ann@example.com", amount=5)
    times = []
    for _ in range(CALLS * ROUNDS):
        started = time.perf_counter()
        admit(wish, tools, {"untrusted", "private"}, {"scope": "c"}, {"task"})
        times.append(time.perf_counter() - started)
    return median(times)


async def in_a_run(folder):
    """From the model's reply to the tool's result, by the journal's own clock, with and without a scope."""
    crews, times = {"full scope": crew_with(SCOPE), "no scope": crew_with({})}, {}
    async with Runtime(folder / "runs.db") as runtime:
        for _ in range(ROUNDS):
            for name, crew in crews.items():
                messages = (await crew.arun("go", scope="c", runtime=runtime)).raise_for_status().messages
                replies = {m.step: m.at for m in messages if m.kind == "model_reply"}
                results = [m for m in messages if m.kind == "tool_result" and not m.body.error]
                assert len(results) == CALLS
                times.setdefault(name, []).extend(m.at - replies[m.step.rpartition(".")[0]] for m in results)
    return {name: median(each) for name, each in times.items()}


def children_cpu():
    return os.times().children_user + os.times().children_system


def checking(folder):
    """The whole command, from process start, on crews in which every agent has both tools."""
    (folder / "kit.py").write_text(TOOLS)
    names = [f"a{n}" for n in range(AGENTS)]
    protocols = {
        "pipeline, each step seeing all before it": {
            "type": "pipeline",
            "steps": [{"name": n, "agent": n} for n in names],
        },
        "debate, all hearing all": {"type": "debate", "debaters": names},
        "hierarchy": {"type": "hierarchy", "manager": names[0], "workers": names[1:]},
    }
    for title, protocol in protocols.items():
        tools = {name: {"use": f"./kit.py:{name}"} for name in ("web", "mail")}
        agents = {name: {"role": "writer", "tools": ["web", {"mail": {"approval": "never"}}]} for name in names}
        (folder / "crew.yaml").write_text(json.dumps({"tools": tools, "agents": agents, "protocol": protocol}))
        times, cpu = [], []
        for _ in range(5):
            started, used = time.perf_counter(), children_cpu()
            done = subprocess.run(
                [sys.executable, "-m", "moot", "check", "crew.yaml", "--json"], cwd=folder, capture_output=True
            )
            times.append(time.perf_counter() - started)
            cpu.append(children_cpu() - used)
            assert done.stdout, done.stderr.decode()
            assert len(json.loads(done.stdout)["unsafe"]) == AGENTS
        yield title, median(times), median(cpu)


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        print(f"deciding a call: {deciding() * 1000:.3f} ms")
        for title, seconds in asyncio.run(in_a_run(Path(name))).items():
            print(f"a whole call with its journal write, {title}: {seconds * 1000:.3f} ms")
        for title, seconds, cpu in checking(Path(name)):
            print(f"check, {AGENTS:,} agents, {title}: {seconds:.2f} s, CPU {cpu:.2f} s")
