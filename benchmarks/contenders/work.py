"""The work that every contender does: a researcher, a writer and a critic, each seeing the task and all replies so far.

Run as `work.py CONTENDER URL`, in that contender's environment. It does one run, and then obeys lines of
"RUNS AT_ONCE", answering each with its CPU seconds, its seconds by the clock and the peak megabytes so far.
"""

import asyncio
import importlib
import json
import resource
import sys
import time

ROLES = ("researcher", "writer", "critic")
TASK = "Write a short note on how to take a flock across a river."
MODEL = "gpt-4o-mini"
REPLY_LENGTH = 600


def system(role: str) -> str:
    return f"You are a {role}."


async def main(name: str, url: str) -> None:
    module, _, variant = name.partition(":")
    run = await importlib.import_module(f"with_{module}").prepare(url, *filter(None, [variant]))

    async def feed(runs: range) -> None:
        for _ in runs:
            assert len(answer := await run()) >= REPLY_LENGTH - 1, answer

    await feed(range(1))
    print("ready", flush=True)
    while line := await asyncio.to_thread(sys.stdin.readline):
        runs, at_once = map(int, line.split())
        cpu, clock = time.process_time(), time.perf_counter()
        await asyncio.gather(*(feed(range(runs // at_once)) for _ in range(at_once)))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(json.dumps([time.process_time() - cpu, time.perf_counter() - clock, peak]), flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
