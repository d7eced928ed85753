"""Whether memory stays flat over 20,000 runs, and what a store of that many does to the cost of using it."""

import asyncio
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from statistics import median

import psutil
from reply_server import serving
from workloads import TASK, model, pipeline

from moot import Runtime

STORED, AT_ONCE = (2000, 20_000), 20


async def cpu(work: Callable[[], Awaitable[object]], times: int) -> float:
    figures = []
    for _ in range(times):
        began = time.process_time()
        await work()
        figures.append(time.process_time() - began)
    return median(figures)


def megabytes(store: Path) -> float:
    return store.stat().st_size / 1e6


async def many_runs(url: str, store: Path) -> None:
    crew, done = pipeline(model(url), 3), 0
    async with Runtime(store) as runtime:

        async def feed(runs: int) -> None:
            for _ in range(runs):
                (await crew.arun(TASK, runtime=runtime)).raise_for_status()

        first = await crew.arun(TASK, runtime=runtime)
        works = {
            "a new run": lambda: feed(1),
            "listing 50": lambda: runtime.runs(limit=50),
            "reading one": lambda: crew.attach(first.run, runtime=runtime).result(),
            "recover": lambda: crew.recover(runtime=runtime),
        }
        for total in STORED:
            await asyncio.gather(*(feed((total - done) // AT_ONCE) for _ in range(AT_ONCE)))
            memory, done = psutil.Process().memory_info().rss / 1e6, total
            times = ", ".join([f"{name} {1000 * await cpu(work, 21):.1f}" for name, work in works.items()])
            print(
                f"After {total:,} runs: {memory:.1f} MB of memory, {megabytes(store):.0f} MB stored; CPU ms for {times}"
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, serving() as url:
        asyncio.run(many_runs(url, Path(folder, "moot.db")))
