"""Moot's other paths beside the bare SDKs, where a call's CPU goes, and how parallel work and prompts hold up."""

import asyncio
import os
import tempfile
import time
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import pairwise
from statistics import median

import aiohttp
import anthropic
import openai
from contenders.script import TEXT, TOOL_CALLS
from reply_server import serving
from workloads import TASK, debate_of, model, pipeline

from moot import Crew, Model, Runtime, tool
from moot.testing import ScriptedModel

Run = Callable[[], Awaitable[object]]

ROUNDS, RUNS = 21, 8
LATENCY = 1
LOOK_UP = {"type": "function", "function": {"name": "look_up", "parameters": {"type": "object"}}}


@tool(effect="read")
async def look_up(number: int) -> str:
    return TEXT


async def finish(crew: Crew, runtime: Runtime, calls: int, **options: object) -> None:
    result = await crew.arun(TASK, runtime=runtime, **options)
    assert result.raise_for_status().usage.calls == calls, result.usage


async def milliseconds(contenders: dict[str, Run], calls: int) -> dict[str, float]:
    """Median CPU a call. They take turns, and the first round warms up."""
    figures: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(1 + ROUNDS):
        for name, run in contenders.items():
            began = time.process_time()
            for _ in range(RUNS):
                await run()
            figures[name].append(1000 * (time.process_time() - began) / (RUNS * calls))
    return {name: median(each[1:]) for name, each in figures.items()}


async def other_paths(url: str, runtime: Runtime) -> None:
    chat = partial(openai.AsyncOpenAI(base_url=url, api_key="none").chat.completions.create, model="bench")
    debate = Crew.load("debate", model=Model(**model(url)))
    claude = anthropic.AsyncAnthropic(base_url=url.removesuffix("/v1"), api_key="none")

    async def bare_tools() -> None:
        messages: list = [{"role": "user", "content": TASK}]
        while calls := (await chat(messages=messages, tools=[LOOK_UP])).choices[0].message.tool_calls:
            messages.append({"role": "assistant", "tool_calls": [calls[0].model_dump()]})
            messages.append({"role": "tool", "tool_call_id": calls[0].id, "content": TEXT})

    async def bare_stream() -> None:
        for heard in range(7):
            async for _ in await chat(messages=[{"role": "user", "content": TASK + TEXT * heard}], stream=True):
                pass

    async def bare_claude() -> None:
        for heard in range(3):
            messages = [{"role": "user", "content": TASK + TEXT * heard}]
            await claude.messages.create(model="bench", max_tokens=1000, messages=messages)

    async def streamed() -> None:
        kinds = [message.kind async for message in debate.stream(TASK, deltas=True, runtime=runtime)]
        assert kinds.count("model_call") == 7 and "delta" in kinds

    looping, claudes = pipeline(model(url), 1, tools=[look_up]), pipeline(model(url, "anthropic"), 3)
    for title, calls, bare, ours in [
        ("A tool loop", TOOL_CALLS + 1, bare_tools, partial(finish, looping, runtime, TOOL_CALLS + 1)),
        ("A streamed debate", 7, bare_stream, streamed),
        ("A pipeline on Anthropic's format", 3, bare_claude, partial(finish, claudes, runtime, 3)),
    ]:
        found = await milliseconds({"bare": bare, "ours": ours}, calls)
        print(f"{title}: {found['ours']:.2f} ms a call, and the bare SDK {found['bare']:.2f}")


async def profile(url: str, runtime: Runtime) -> None:
    """By adding one layer at a time."""
    client, crew = aiohttp.ClientSession(), pipeline(model(url), 3)
    usual = openai.AsyncOpenAI(base_url=url, api_key="none")
    bodies = [{"model": "bench", "messages": [{"role": "user", "content": TASK + TEXT * heard}]} for heard in range(3)]

    async def bare() -> None:
        for body in bodies:
            await usual.chat.completions.create(**body)

    async def posted() -> None:
        for body in bodies:
            async with client.post(f"{url}/chat/completions", json=body) as response:
                await response.json()

    layers = {
        "the bare SDK, as it is usually called": bare,
        "aiohttp alone": posted,
        "and the engine, with its journal in memory": partial(finish, crew, runtime, 3, store=":memory:"),
        "and the journal on a file": partial(finish, crew, runtime, 3),
    }
    for name, figure in (await milliseconds(layers, 3)).items():
        print(f"  {figure:.2f} ms: {name}")
    await client.close()


async def critical_paths(url: str, runtime: Runtime) -> None:
    agents, slow = {name: {} for name in "abcdefghij"}, model(url)
    fan = [{"name": "each", "agent": "a", "for_each": list(range(10))}, {"name": "all", "agent": "b"}]
    for title, protocol, calls, longest in [
        ("A vote of 10", {"type": "vote", "voters": list(agents)}, 10, 1),
        ("A fan-out to 10, then a summary", {"type": "pipeline", "steps": fan}, 11, 2),
        ("A debate of 3, two rebuttals and a judge", debate_of("abc", rounds=2, judge="j"), 11, 4),
    ]:
        crew, times = Crew(model=slow, agents=agents, protocol=protocol), []
        for _ in range(4):
            began = time.perf_counter()
            result = (await crew.arun(TASK, runtime=runtime)).raise_for_status()
            serial = longest + result.usage.calls - calls  # a judge whose rulings differ then sums up
            times.append((time.perf_counter() - began) / (serial * LATENCY))
        print(f"{title}: {median(times[1:]) - 1:.1%} over its critical path")


async def stable_prefixes(runtime: Runtime) -> None:
    scripted = ScriptedModel(lambda request: f"{len(request.text)} {TEXT}")
    crew = Crew(
        model=scripted, agents={name: {"role": "advocate"} for name in "ab"}, protocol=debate_of("ab", rounds=5)
    )
    await crew.arun(TASK, runtime=runtime)
    prompts = [request.text for request in scripted.requests if request.agent == "b"]
    shares = [len(os.path.commonprefix(pair)) / len(pair[0]) for pair in pairwise(prompts)]  # noqa: RUF071 (text)
    print("Of a debater's prompt, the next one starts with " + ", ".join(f"{share:.0%}" for share in shares))


async def main() -> None:
    with tempfile.TemporaryDirectory() as folder, serving() as url, serving(LATENCY) as slow:
        async with Runtime(f"{folder}/moot.db") as runtime:
            await profile(url, runtime)
            await other_paths(url, runtime)
            await critical_paths(slow, runtime)
            await stable_prefixes(runtime)


if __name__ == "__main__":
    asyncio.run(main())
