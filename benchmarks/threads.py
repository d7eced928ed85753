"""Whether a turn of a conversation costs more late in a thread than early."""

import asyncio
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import mean

from reply_server import serving
from workloads import model, pipeline

from moot import Crew, Runtime

EARLY, LATE, AROUND = 50, 500, 20
MESSAGE = "Message {}: could you tell me once more where my order is, and when it will come?"


def stored_bytes(store: Path) -> int:
    with closing(sqlite3.connect(store)) as db:
        return db.execute("SELECT coalesce(sum(length(CAST(data AS BLOB))), 0) FROM messages").fetchone()[0]


async def turns(crew: Crew, store: Path, *, restarts: bool) -> dict[int, tuple[float, int]]:
    """The CPU and the bytes of each turn near the two that are compared. Each pair is played back to back."""
    costs = {}
    async with Runtime(store) as runtime:

        async def play(thread: str, number: int) -> float:
            began = time.process_time()
            (await crew.arun(MESSAGE.format(number), thread=thread, runtime=runtime)).raise_for_status()
            return time.process_time() - began

        for thread, middle in (("short", EARLY), ("long", LATE)):
            for number in range(1, middle - AROUND):
                await play(thread, number)
        for offset in range(-AROUND, AROUND):
            for thread, middle in (("short", EARLY), ("long", LATE)):
                if restarts:  # as in a process that has not met this thread
                    runtime.resources.exchanges = type(runtime.resources.exchanges)()
                before = stored_bytes(store)
                costs[middle + offset] = await play(thread, middle + offset), stored_bytes(store) - before
    return costs


async def main() -> None:
    print(f"| Thread | CPU near turn {EARLY} | Near {LATE} | Ratio | Stored near {EARLY} | Near {LATE} | Ratio |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    with serving() as url, tempfile.TemporaryDirectory() as folder:
        summary = {"summary": True}
        kinds = {
            "No settings": (pipeline(model(url), 1), False),
            "With `summary`": (pipeline(model(url), 1, memory=summary), False),
            "With `summary`, in 8,000 tokens": (
                pipeline(model(url) | {"context_window": 8000}, 1, memory=summary),
                False,
            ),
            "No settings, read anew each turn": (pipeline(model(url), 1), True),
        }
        for number, (name, (crew, restarts)) in enumerate(kinds.items()):
            costs = await turns(crew, Path(folder, f"{number}.db"), restarts=restarts)
            (early, small), (late, large) = (
                map(mean, zip(*(costs[middle + offset] for offset in range(-AROUND, AROUND)), strict=True))
                for middle in (EARLY, LATE)
            )
            cpu = f"{1000 * early:.1f} ms | {1000 * late:.1f} ms | {late / early:.2f}"
            print(f"| {name} | {cpu} | {small:,.0f} B | {large:,.0f} B | {large / small:.2f} |", flush=True)


if __name__ == "__main__":
    asyncio.run(main())
