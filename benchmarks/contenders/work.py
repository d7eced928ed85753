"""One contender at one kind of work, in that contender's own environment: `work.py pipeline.with_autogen:team URL`.

Its module has a `prepare(url)`, which returns the function that does one run. After a first run this prints "ready".
It then obeys lines of "RUNS AT_ONCE", answering each with its CPU seconds, its seconds by the clock and the peak
megabytes so far.
"""

import asyncio
import importlib
import json
import resource
import sys
import time


async def main(name: str, url: str) -> None:
    module, *variant = name.split(":")
    check = importlib.import_module(module.partition(".")[0]).check
    run = await importlib.import_module(module).prepare(url, *variant)

    async def repeat(runs: int) -> None:
        for _ in range(runs):
            check(await run())

    await repeat(1)
    print("ready", flush=True)
    while line := await asyncio.to_thread(sys.stdin.readline):
        runs, at_once = map(int, line.split())
        cpu, clock = time.process_time(), time.perf_counter()
        await asyncio.gather(*(repeat(runs // at_once) for _ in range(at_once)))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(json.dumps([time.process_time() - cpu, time.perf_counter() - clock, peak]), flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
