"""Runs a crew whole, then kills it with SIGKILL after its first journal write, its second, and so on, resuming each.

Prints a line of JSON for each run. A model's reply is a hash of its prompt, so a resume that showed any agent
anything different would end with another output.
"""

import asyncio
import hashlib
import itertools
import json
import os
import signal
import sys
from pathlib import Path

from support import example

from moot import Crew, Runtime, tool
from moot.models import ToolOutput
from moot.store.sqlite.writer import Writer
from moot.testing import ScriptedModel, call

asked = []


@tool(effect="read")
def look_up(key: str) -> str:
    return key.upper()


def shout(left):
    return left.upper()


async def reply(request):
    mark = hashlib.sha256(f"{request.agent}{request.text}{request.shape and request.shape.name}".encode()).hexdigest()
    asked.append(mark)
    await asyncio.sleep(int(mark[0], 16) / 5000)
    if request.tools and not isinstance(request.turns[-1], ToolOutput):
        return [call("look_up", key=mark), call("look_up", key="other")]
    if not request.shape:
        return mark
    data = example(request.shape.schema, mark)
    if request.shape.name == "Plan":
        work = [("a", []), ("b", []), ("a", [1, 2])]
        data["assignments"] = [{"worker": worker, "task": mark, "needs": needs} for worker, needs in work]
    if request.shape.name == "Critique":
        data["approved"] = False
    return data


PROTOCOLS = {
    "debate": {"debaters": ["a", "b"], "sides": {"a": "for", "b": "against"}, "judge": "boss", "rounds": 1},
    "hierarchy": {"manager": "boss", "workers": ["a", "b"]},
    "pipeline": {
        "steps": [
            {"name": "sort", "agent": "boss", "output": {"big": "bool", "parts": {"type": "list", "min": 2}}},
            {
                "name": "left",
                "agent": "a",
                "needs": ["sort"],
                "when": "sort.big",
                "review": {"by": "boss", "rounds": 1},
            },
            {"name": "never", "agent": "a", "needs": ["sort"], "when": "not sort.big"},
            {"name": "right", "agent": "b", "needs": ["sort"], "for_each": "sort.parts", "task": "{index}: {item}"},
            {"name": "loud", "call": shout, "idempotent": True},
            {"name": "join", "agent": "boss"},
        ]
    },
}


def die_after(writes):
    commit, count = Writer._commit, itertools.count(1)

    def commit_then_die(self, jobs, **how):
        for job in jobs:  # one at a time, so that a kill lands between writes that would have shared a commit
            commit(self, [job], **how)
            if job.mode != "read" and next(count) == writes:
                os.kill(os.getpid(), signal.SIGKILL)

    Writer._commit = commit_then_die


def play(crew, store):
    asked.clear()
    with Runtime(store) as runtime:
        return crew.run("the task", run_id="r", runtime=runtime)


def committed(crew, store):
    """The steps whose model replies are in the journal."""

    async def read():
        async with Runtime(store) as runtime:
            return (await crew.attach("r", runtime=runtime).result(wait=False)).messages

    return [message.step for message in asyncio.run(read()) if message.kind == "model_reply"]


def main(name):
    agents = {"boss": {}, "a": {}, "b": {"tools": [look_up]}}
    crew = Crew(model=ScriptedModel(reply), agents=agents, protocol={"type": name, **PROTOCOLS[name]})
    whole = play(crew, "whole.db")
    prompt_of = dict(zip((m.step for m in whole.messages if m.kind == "model_call"), asked, strict=True))
    print(json.dumps(whole.model_dump() | {"asked": asked}), flush=True)
    for writes in itertools.count(1):
        store = Path(f"killed-{writes}.db")
        if (victim := os.fork()) == 0:
            die_after(writes)
            play(crew, store)
            os._exit(0)
        if not (status := os.waitpid(victim, 0)[1]):
            break
        kept = [prompt_of[step] for step in committed(crew, store)]
        trial = play(crew, store).model_dump() | {"signal": os.WTERMSIG(status), "committed": kept, "asked": asked}
        print(json.dumps(trial), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
