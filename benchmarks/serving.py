"""500 debates at once through `moot serve`, each with a live stream, and then the same with a kill -9 half way.

The model is a loopback server in another process. It waits 200 ms, and then streams its reply.
"""

import argparse
import asyncio
import json
import os
import resource
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import aiohttp

LATENCY, MOST_MEGABYTES = 0.2, 300
TOKEN = "a-token-for-the-benchmark"


@contextmanager
def started(*command: object, **how) -> Iterator[tuple[subprocess.Popen, str]]:
    """A server, and the URL that it prints."""
    with subprocess.Popen([sys.executable, *map(str, command)], stdout=subprocess.PIPE, text=True, **how) as process:
        try:
            yield process, process.stdout.readline().strip().rstrip("/") or sys.exit("a server did not start")
        finally:
            process.kill()


def moot_server(folder: str, model: str, *arguments: object):
    environment = os.environ | {"MOOT_TOKEN": TOKEN, "OPENAI_BASE_URL": model, "MOOT_MODEL": "openai:bench"}
    return started("-m", "moot", "serve", "--port", 0, "--store", "moot.db", *arguments, cwd=folder, env=environment)


def session(url: str) -> aiohttp.ClientSession:
    headers = {"Authorization": f"Bearer {TOKEN}"}
    return aiohttp.ClientSession(url, headers=headers, connector=aiohttp.TCPConnector(limit=0), raise_for_status=True)


async def start(http: aiohttp.ClientSession, number: int) -> None:
    await (await http.post("/runs", json={"crew": "debate", "task": f"Motion {number}", "id": str(number)})).read()


async def watch(http: aiohttp.ClientSession, number: int) -> tuple[str, int, int]:
    """Its status, its calls and the deltas seen. Every message must come once, in order."""
    stream = await (await http.get(f"/runs/{number}/messages?deltas=true")).text()
    ids = [int(line[4:]) for line in stream.split("\n") if line.startswith("id: ")]
    assert ids == list(range(1, len(ids) + 1))
    result = await (await http.get(f"/runs/{number}")).json()
    return result["status"], result["usage"]["calls"], stream.count("event: delta")


async def all_at_once(url: str, runs: int) -> None:
    async def one(number: int) -> tuple[float, float, str, int, int]:
        await start(http, number)
        accepted = time.perf_counter()
        outcome = await watch(http, number)
        return accepted, time.perf_counter(), *outcome

    async with session(url) as http:
        await start(http, -1)  # opens the provider
        await watch(http, -1)
        began = time.perf_counter()
        accepted, ended, statuses, calls, deltas = zip(*await asyncio.gather(*map(one, range(runs))), strict=True)
    assert set(statuses) == {"done"}, Counter(statuses)
    assert max(accepted) <= min(ended), "they were not all live at once"
    print(f"{runs} runs done in {max(ended) - began:.1f} s, median {statistics.median(ended) - began:.1f} s")
    print(f"all accepted in {max(accepted) - began:.1f} s; {sum(calls):,} calls, {sum(deltas):,} deltas streamed")


async def until_under_way(url: str, runs: int) -> None:
    async with session(url) as http:
        await asyncio.gather(*(start(http, number) for number in range(runs)))
        while (await (await http.get(f"/runs/{runs // 2}")).json())["usage"]["calls"] < 3:
            await asyncio.sleep(0.05)


async def to_the_end(url: str, runs: int, done: int) -> None:
    async with session(url) as http:
        statuses, calls, _ = zip(*await asyncio.gather(*(watch(http, n) for n in range(runs))), strict=True)
    assert set(statuses) == {"done"}, Counter(statuses)
    print(f"after kill -9: {runs - done} were unfinished, and all {runs} are done, in {sum(calls):,} calls")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    runs = parser.parse_args().runs
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 10_000), most_files))
    serving = "debate", "--concurrency", runs
    with serving(LATENCY) as model:
        with tempfile.TemporaryDirectory() as folder, moot_server(folder, model, *serving) as (server, url):
            asyncio.run(all_at_once(url, runs))
            os.kill(server.pid, signal.SIGKILL)
            used = os.wait4(server.pid, 0)[2]
        megabytes = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
        print(f"the server's peak: {megabytes:.0f} MB, with {used.ru_utime + used.ru_stime:.1f} s of CPU")
        with tempfile.TemporaryDirectory() as folder:
            with moot_server(folder, model, *serving) as (_, url):
                asyncio.run(until_under_way(url, runs))
            listing = [
                sys.executable,
                "-m",
                "moot",
                "runs",
                "--store",
                "moot.db",
                "--status",
                "done",
                "-n",
                "0",
                "--json",
            ]
            done = len(json.loads(subprocess.check_output(listing, cwd=folder))["runs"])
            with moot_server(folder, model, *serving) as (_, url):
                asyncio.run(to_the_end(url, runs, done))
    sys.exit(megabytes > MOST_MEGABYTES and f"over {MOST_MEGABYTES} MB")


if __name__ == "__main__":
    main()
