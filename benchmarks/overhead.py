"""CPU for each model call: a three-agent pipeline with its journal on a file, against bare `openai` SDK calls.

Counts the CPU of this process, all threads. The server runs in another.
"""

import argparse
import asyncio
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

import openai

from moot import Crew, Runtime

ROLES = ("researcher", "writer", "critic")
TASK = "Write a short note on how to take a flock across a river."
BASELINE = "openai SDK"


async def bare(client: openai.AsyncOpenAI) -> None:
    """The same chain by hand: each call sees the task and the replies before it."""
    seen = [TASK]
    for role in ROLES:
        messages = [{"role": "system", "content": f"You are a {role}."}, {"role": "user", "content": "\n\n".join(seen)}]
        completion = await client.chat.completions.create(model="bench", messages=messages)
        seen.append(completion.choices[0].message.content)


async def crewed(crew: Crew, runtime: Runtime) -> None:
    result = await crew.arun(TASK, runtime=runtime)
    assert result.raise_for_status().usage.calls == len(ROLES)


async def milliseconds_a_call(run: Callable[[], Awaitable[None]], runs: int) -> float:
    began = time.process_time()
    for _ in range(runs):
        await run()
    return (time.process_time() - began) * 1000 / (runs * len(ROLES))


async def compare(url: str, store: Path, rounds: int, runs: int) -> dict[str, list[float]]:
    crew = Crew(
        model={"name": "openai:bench", "base_url": url},
        agents={role: {"role": role} for role in ROLES},
        protocol={"type": "pipeline", "steps": [{"name": f"by_{role}", "agent": role} for role in ROLES]},
    )
    client = partial(openai.AsyncOpenAI, base_url=url, api_key="none")
    async with (
        client(http_client=openai.DefaultAsyncHttpxClient(trust_env=False)) as default,
        client(http_client=openai.DefaultAioHttpClient(trust_env=False)) as on_aiohttp,
        Runtime(store) as runtime,
    ):
        contenders = {
            BASELINE: partial(bare, default),
            "openai SDK on aiohttp": partial(bare, on_aiohttp),
            "Moot": partial(crewed, crew, runtime),
        }
        figures: dict[str, list[float]] = {name: [] for name in contenders}
        for _ in range(rounds + 1):
            for name, run in contenders.items():
                figures[name].append(await milliseconds_a_call(run, runs))
    return {name: each[1:] for name, each in figures.items()}  # the first round warms up


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=41)
    parser.add_argument("--runs", type=int, default=20, help="three-call runs in each round")
    options = parser.parse_args()
    command = [sys.executable, Path(__file__).with_name("reply_server.py")]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
        tempfile.TemporaryDirectory() as folder,
    ):
        try:
            url = server.stdout.readline().strip() or sys.exit("the server did not start")
            figures = asyncio.run(compare(url, Path(folder, "moot.db"), options.rounds, options.runs))
        finally:
            server.terminate()
    print(f"openai {openai.__version__}; CPU for each model call, median (range) of {options.rounds} rounds")
    for name, each in figures.items():
        ratios = [ours / theirs for ours, theirs in zip(each, figures[BASELINE], strict=True)]
        print(f"{name:<22} {summary(each)} ms   {summary(ratios)} times")


def summary(figures: list[float]) -> str:
    return f"{statistics.median(figures):.2f} ({min(figures):.2f}-{max(figures):.2f})"


if __name__ == "__main__":
    main()
