"""500 debates at once through `moot serve`, each with a live stream: today's code, and a release, taking turns.

Today's code then does the same with a kill -9 half way. The model is a loopback server in another process. It waits
200 ms, and then streams its reply.
"""

import argparse
import asyncio
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median

import aiohttp
import psutil
from contest import cell
from environments import PEERS, ROOT, install_moot, variables
from processes import started
from reply_server import serving
from targets import at_most

LATENCY = 0.2
MOST_TIME, MOST_MEGABYTES = 0.5, 300  # the former as a share of the release's
TOKEN = "a-token-for-the-benchmark"
COLUMNS = {
    "done": ("All done, s", "{:.1f}"),
    "accepted": ("All accepted, s", "{:.1f}"),
    "cpu": ("The server's CPU, s", "{:.1f}"),
    "memory": ("Its peak MB", "{:.0f}"),
    "client": ("The client's CPU, s", "{:.1f}"),
    "calls": ("Calls", "{:,.0f}"),
    "deltas": ("Deltas", "{:,.0f}"),
}


def install_release(commit: str) -> Path:
    """Returns the Python of an environment that has Moot as it was at that commit."""
    with tempfile.TemporaryDirectory() as source:
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
        return install_moot(PEERS / f"moot-{commit}", Path(source), extra="server")


def moot_server(folder: str, model: str, *arguments: object, python: Path | str = sys.executable):
    environment = variables(folder) | {"MOOT_TOKEN": TOKEN, "OPENAI_BASE_URL": model, "MOOT_MODEL": "openai:bench"}
    command = [python, "-m", "moot", "serve", "--port", 0, "--store", "moot.db", *arguments]
    return started(*command, cwd=folder, env=environment)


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


def cpu_seconds(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user + times.system


def peak_megabytes(process: psutil.Process) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


async def all_at_once(server: psutil.Process, url: str, runs: int) -> dict[str, float]:
    """A figure for each of COLUMNS."""

    async def one(number: int) -> tuple[float, float, str, int, int]:
        await start(http, number)
        accepted = time.perf_counter()
        outcome = await watch(http, number)
        return accepted, time.perf_counter(), *outcome

    async with session(url) as http:
        await start(http, -1)  # opens the provider
        await watch(http, -1)
        began, server_before, client_before = time.perf_counter(), cpu_seconds(server), time.process_time()
        accepted, ended, statuses, calls, deltas = zip(*await asyncio.gather(*map(one, range(runs))), strict=True)
    assert set(statuses) == {"done"}, Counter(statuses)
    assert max(accepted) <= min(ended), "they were not all live at once"
    assert all(deltas), "a run streamed no text"
    return {
        "done": max(ended) - began,
        "accepted": max(accepted) - began,
        "cpu": cpu_seconds(server) - server_before,
        "memory": peak_megabytes(server),
        "client": time.process_time() - client_before,
        "calls": sum(calls),
        "deltas": sum(deltas),
    }


def measure(python: Path, model: str, runs: int) -> dict[str, float]:
    with (
        tempfile.TemporaryDirectory() as folder,
        moot_server(folder, model, "debate", "--concurrency", runs, python=python) as (server, url),
    ):
        return asyncio.run(all_at_once(psutil.Process(server.pid), url, runs))


def compare(pythons: dict[str, Path], model: str, runs: int, rounds: int) -> None:
    """The first of `pythons` has today's code, and the second the release."""
    figures = {title: [] for title in pythons}
    for _ in range(rounds):
        for title, python in pythons.items():
            figures[title].append(measure(python, model, runs))
    print(f"| {runs} debates | {' | '.join(pythons)} |\n|---|---|---|")
    for key, (heading, form) in COLUMNS.items():
        cells = [cell([each[key] for each in found], form) for found in figures.values()]
        print(f"| {heading} | {' | '.join(cells)} |")
    today, release = ({key: median(each[key] for each in found) for key in COLUMNS} for found in figures.values())
    print(f"Time, times the release's: {at_most(today['done'] / release['done'], MOST_TIME)}")
    print(f"Peak MB: {at_most(round(today['memory']), MOST_MEGABYTES)}", flush=True)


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


def kill_half_way(python: Path, model: str, runs: int) -> None:
    arguments = ["debate", "--concurrency", runs]
    listing = [python, "-m", "moot", "runs", "--store", "moot.db", "--status", "done", "-n", "0", "--json"]
    with tempfile.TemporaryDirectory() as folder:
        with moot_server(folder, model, *arguments, python=python) as (_, url):
            asyncio.run(until_under_way(url, runs))
        done = len(json.loads(subprocess.check_output(listing, cwd=folder))["runs"])
        with moot_server(folder, model, *arguments, python=python) as (_, url):
            asyncio.run(to_the_end(url, runs, done))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--release", default="2110bea", metavar="COMMIT", help="what to compare with (%(default)s)")
    options = parser.parse_args()
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 10_000), most_files))
    today = install_moot(ROOT / ".venv/installed-server", extra="server")
    with serving(LATENCY) as model:
        pythons = {"Today": today, f"Release {options.release}": install_release(options.release)}
        compare(pythons, model, options.runs, options.rounds)
        kill_half_way(today, model, options.runs)


if __name__ == "__main__":
    main()
