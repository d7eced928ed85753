"""Calls to a local model, alone and in parallel: python benchmarks/batching.py [MODEL] [REPEATS]

The calls go straight to the provider. Each writes exactly 64 tokens, so all do the same work.
"""

import asyncio
import os
import platform
import sys
import time
from collections.abc import Iterator
from itertools import count
from statistics import median

from moot import Model
from moot.models.provider import Provider, Request, UserTurn

CALLS = (1, 3, 4, 8)
REPLY_TOKENS = 64
TARGET = 0.7


def questions() -> Iterator[str]:
    """Each differs from its first word, so that no call gains from a prompt that another has read."""
    for number in count(101):
        yield f"{number}. Write a long story about a lighthouse keeper, her cat and a storm."


async def call(provider: Provider, question: str, max_tokens: int) -> int:
    """The tokens that it had to read."""
    reply = await provider.complete(Request("writer", "", [UserTurn((question,))], max_tokens=max_tokens), None)
    assert reply.usage and reply.usage.output_tokens == max_tokens, "the model stopped early"
    return reply.usage.input_tokens - reply.cache_read_tokens


async def main(name: str = "local:small", repeats: str = "3") -> None:
    provider, shared, asked = Model(name=name, temperature=0).connect(), {}, questions()

    async def seconds(calls: int, max_tokens: int = REPLY_TOKENS) -> float:
        started = time.perf_counter()
        await asyncio.gather(*(call(provider, next(asked), max_tokens) for _ in range(calls)))
        return time.perf_counter() - started

    await provider.open(shared)
    await seconds(max(CALLS), max_tokens=1)  # keeps loading out of the times
    rounds = [[await seconds(calls) for calls in CALLS] for _ in range(int(repeats))]
    started = time.perf_counter()
    read = await call(provider, " ".join(next(asked) for _ in range(12)), 1)
    reading = time.perf_counter() - started
    await provider.close()

    print(f"{name} on {os.cpu_count()} {platform.machine()} cores, median of {repeats}\n")
    print("| Calls at once | Seconds | Tokens written a second | Of their time in a row |\n|--:|--:|--:|--:|")
    medians = list(map(median, zip(*rounds, strict=True)))
    for calls, taken in zip(CALLS, medians, strict=True):
        print(f"| {calls} | {taken:.1f} | {calls * REPLY_TOKENS / taken:.1f} | {taken / (calls * medians[0]):.2f} |")
    print(f"\nThe target for three is at most {TARGET}. A prompt is read at {read / reading:.0f} tokens a second.")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
