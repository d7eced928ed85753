"""What ten times the steps, agents, turns or stored runs costs, and whether memory stays flat over 20,000 runs."""

import asyncio
import tempfile
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from statistics import median

import psutil
from paths import TASK, model, pipeline
from reply_server import serving

from moot import Crew, Runtime, tool
from moot.testing import ScriptedModel, call

SIZES, STORED, AT_ONCE = (100, 1000), (2000, 20_000), 20


def chain(size: int) -> dict:
    steps = [{"name": f"s{n}", "agent": "a", "needs": [f"s{n - 1}"] if n else []} for n in range(size)]
    return {"agents": {"a": {}}, "protocol": {"type": "pipeline", "steps": steps}}


def vote(size: int) -> dict:
    agents = {f"a{n}": {} for n in range(size)}
    return {"agents": agents, "protocol": {"type": "vote", "voters": list(agents)}}


def chat(size: int) -> dict:
    remark = ScriptedModel(lambda request: "A remark of some twenty words. " * 4, context_window=8000)
    protocol = {"type": "chat", "members": ["a", "b"], "ended_by": [], "max_turns": size}
    return {"model": remark, "agents": {"a": {}, "b": {}}, "protocol": protocol}


@tool(effect="read")
def look_up(number: int) -> str:
    return f"Entry {number} says nothing new."


def tool_loop(size: int) -> dict:
    looking = ScriptedModel([*(call("look_up", number=n) for n in range(size)), "Done."])
    agents = {"a": {"tools": [look_up], "max_turns": size + 2}}
    return {
        "model": looking,
        "agents": agents,
        "protocol": {"type": "pipeline", "steps": [{"name": "s", "agent": "a"}]},
    }


async def cpu(work: Callable[[], Awaitable[object]], times: int) -> float:
    figures = []
    for _ in range(times):
        began = time.process_time()
        await work()
        figures.append(time.process_time() - began)
    return median(figures)


def megabytes(store: Path) -> float:
    return store.stat().st_size / 1e6


async def one_run(url: str, store: Path, shape: Callable[[], dict]) -> tuple[float, float]:
    """The CPU to load and run it, and the size of its journal."""
    async with Runtime(store) as runtime:
        await pipeline(model(url), 1).arun(TASK, runtime=runtime, store=":memory:")

        async def load_and_run() -> None:
            crew = Crew(**{"model": model(url), "budget": {"calls": 10_000}} | shape())
            (await crew.arun(TASK, runtime=runtime)).raise_for_status()

        seconds = await cpu(load_and_run, 5)
    return seconds, megabytes(store) / 5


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


async def main() -> None:
    with tempfile.TemporaryDirectory() as folder, serving() as url:
        await many_runs(url, Path(folder, "many.db"))
        for what, shape in (("steps", chain), ("agents", vote), ("chat turns", chat), ("tool turns", tool_loop)):
            few, many = [await one_run(url, Path(folder, f"{what}{size}.db"), partial(shape, size)) for size in SIZES]
            print(f"{SIZES} {what}: CPU {few[0]:.2f} and {many[0]:.2f} s ({many[0] / few[0]:.1f} times), ", end="")
            print(f"journal {few[1]:.2f} and {many[1]:.2f} MB ({many[1] / few[1]:.1f} times)")


if __name__ == "__main__":
    asyncio.run(main())
