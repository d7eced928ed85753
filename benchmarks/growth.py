"""What ten times the steps, voters, debate rounds or turns costs in CPU and store.

A debater is shown all that was said, so the text that a debate must send grows with the square of its rounds. To set
that aside, a run's requests are recorded. What it costs merely to encode and post them again is taken off its CPU.
Nothing is taken off the store.
"""

import argparse
import asyncio
import gc
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

import aiohttp
from pydantic_core import to_json
from reply_server import serving
from targets import at_most
from workloads import TASK, debate_of, model, pipeline

from moot import Crew, Runtime, tool
from moot.testing import ScriptedModel, call

Shape = Callable[[int], dict]

TARGET = 11
WINDOW = 1_000_000  # tokens, so that no prompt is cut


class Cost(NamedTuple):
    cpu: float  # seconds to load and run the crew
    sending: float  # seconds to encode and post its requests
    by_hand: float  # the same, but at once if the crew sends them so
    collecting: float  # seconds, of `cpu`, in Python's collector
    megabytes: float


class Collector:
    """Adds up the CPU time that the collector takes."""

    def __init__(self) -> None:
        self.seconds = 0.0

    def __call__(self, phase: str, info: dict) -> None:
        self.seconds += time.thread_time() if phase == "stop" else -time.thread_time()


def chain(size: int) -> dict:
    steps = [{"name": f"s{n}", "agent": "a", "needs": [f"s{n - 1}"] if n else []} for n in range(size)]
    return {"agents": {"a": {}}, "protocol": {"type": "pipeline", "steps": steps}}


def vote(size: int) -> dict:
    agents = {f"a{n}": {} for n in range(size)}
    return {"agents": agents, "protocol": {"type": "vote", "voters": list(agents)}}


def debate(size: int) -> dict:
    return {"agents": {"a": {}, "b": {}, "j": {}}, "protocol": debate_of("ab", rounds=size, judge="j")}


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


# The sizes that are multiplied by ten. The last two use a scripted model, and so send nothing.
SHAPES = {
    "steps": (chain, [100]),
    "voters": (vote, [100]),
    "rounds": (debate, [10, 50]),
    "chat-turns": (chat, [100]),
    "tool-turns": (tool_loop, [100]),
}


async def load_and_run(shape: Shape, size: int, url: str, store: Path) -> tuple[float, float]:
    """Returns its CPU seconds, and those of them that went on collecting."""
    async with Runtime(store) as runtime:
        await pipeline(model(url), 1).arun(TASK, runtime=runtime)  # opens the store and the provider
        defaults = {"model": model(url) | {"context_window": WINDOW}, "budget": {"calls": 10_000}}
        gc.collect()  # what earlier runs have left is not this one's cost
        gc.callbacks.append(collector := Collector())
        began = time.process_time()
        result = await Crew(**defaults | shape(size)).arun(TASK, runtime=runtime)
        seconds = time.process_time() - began
        gc.callbacks.remove(collector)
    if any(each.kind == "model_reply" and each.body.error for each in result.raise_for_status().messages):
        print("Some calls failed and were made again, which inflates the next row. Is the machine busy?")
    return seconds, collector.seconds


async def send_again(requests: Path, url: str) -> float:
    """Returns its CPU seconds."""
    seconds = 0.0
    async with aiohttp.ClientSession(headers={"Content-Type": "application/json"}) as http:
        with requests.open() as lines:
            next(lines)  # the one that opened the provider
            for body in map(json.loads, lines):
                began = time.process_time()
                async with http.post(f"{url}/chat/completions", data=to_json(body)) as response:
                    await response.read()
                seconds += time.process_time() - began
    return seconds


async def send_at_once(requests: Path, url: str) -> float:
    """The least that a vote can cost: each request from a task of its own, with no engine. Returns its CPU seconds."""

    async def post(body: dict) -> object:
        async with http.post(f"{url}/chat/completions", json=body) as response:
            return await response.json()

    bodies = [json.loads(line) for line in requests.read_text().splitlines()[1:]]
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:
        gc.collect()
        began = time.process_time()
        await asyncio.gather(*map(post, bodies))
        return time.process_time() - began


async def cost_of(shape: Shape, size: int, url: str, requests: Path) -> Cost:
    """That of one run, in a store of its own."""
    with tempfile.TemporaryDirectory() as folder:
        empty, store = Path(folder, "empty.db"), Path(folder, "run.db")
        await load_and_run(chain, 1, url, empty)
        cpu, collecting = await load_and_run(shape, size, url, store)
        added = store.stat().st_size - empty.stat().st_size
    sending = await send_again(requests, url)
    by_hand = await send_at_once(requests, url) if shape is vote else sending
    return Cost(cpu, sending, by_hand, collecting, added / 1e6)


async def measure(shape: Shape, size: int, url: str, rounds: int) -> list[tuple[Cost, Cost]]:
    """For each round, the cost of this size and of ten times it.

    A machine's speed drifts, so the large run stands amid ten small ones, whose mean takes in as long a time.
    """
    with tempfile.TemporaryDirectory() as folder:
        requests = {each: Path(folder, f"{each}.jsonl") for each in (size, 10 * size)}
        for each, file in requests.items():
            with serving(record=file) as recording:
                await load_and_run(shape, each, recording, Path(folder, "recorded.db"))
        found = []
        for _ in range(rounds):
            costs = [await cost_of(shape, each, url, requests[each]) for each in [*[size] * 5, 10 * size, *[size] * 5]]
            large = costs.pop(5)
            found.append((Cost(*map(fmean, zip(*costs, strict=True))), large))
    return found


def row(title: str, rounds: list[tuple[Cost, Cost]]) -> str:
    def times(figure: Callable[[Cost], float]) -> list[float]:
        return [figure(large) / figure(small) for small, large in rounds]

    small, large = (Cost(*map(median, zip(*costs, strict=True))) for costs in zip(*rounds, strict=True))
    own = times(lambda cost: cost.cpu - cost.sending)
    cells = [
        title,
        f"{small.cpu:.3f} to {large.cpu:.3f}",
        f"{small.sending:.3f} to {large.sending:.3f}",
        f"{at_most(median(own), TARGET)}, from {min(own):.1f} to {max(own):.1f}",
        f"{median(times(lambda cost: cost.cpu - cost.sending - cost.collecting)):.1f}",
        f"{median(times(lambda cost: cost.by_hand)):.1f}" if small.by_hand else "",
        f"{small.megabytes:.2f} to {large.megabytes:.2f}",
        at_most(large.megabytes / small.megabytes, TARGET),
    ]
    return f"| {' | '.join(cells)} |"


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    print("| | CPU, s | Of which sending | Times, without it | Nor collecting | By hand | Store, MB | Times |")
    print("|---" * 8 + "|")
    with serving() as url:
        for name in options.only:
            shape, sizes = SHAPES[name]
            for size in sizes:
                rounds = await measure(shape, size, url, options.rounds)
                print(row(f"{size} to {10 * size:,} {name}", rounds), flush=True)


if __name__ == "__main__":
    asyncio.run(main())
