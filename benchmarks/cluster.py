"""Workers on Temporal and Postgres: how they scale, what a run and a step cost, and how soon a run is taken over.

It needs what `make test-cluster` needs, and uses that suite's servers.
"""

import asyncio
import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

sys.path += [str(Path(__file__).parents[1] / folder) for folder in ("tests", "tests/cluster")]

import psutil
import psycopg
from postgres import Postgres
from reply_server import serving
from rig import HEARTBEAT, Cluster, TemporalServer
from storm import storm

from moot import Crew, Runtime
from moot.cluster import Temporal

SLOTS, LATENCY, WAVES = 5, 1.0, 6
LONG, SAMPLES, LOAD = 21, 30, 600


def pipeline(steps: int) -> dict:
    listed = [{"name": f"s{n}", "agent": "a", "needs": [f"s{n - 1}"] if n else []} for n in range(steps)]
    return {"agents": {"a": {}}, "protocol": {"type": "pipeline", "steps": listed}}


def on_workers(cluster: Cluster) -> Runtime:
    given = cluster.environment
    where = Temporal(address=given["MOOT_TEMPORAL"], task_queue=given["MOOT_TEMPORAL_TASK_QUEUE"])
    return Runtime(cluster.store, temporal=where)


async def seconds_for(crew: Crew, runtime: Runtime, runs: int, at_once: int) -> float:
    work, began = iter(range(runs)), time.perf_counter()

    async def feed() -> None:
        for _ in work:
            (await crew.arun("Go.", runtime=runtime)).raise_for_status()

    await asyncio.gather(*(feed() for _ in range(at_once)))
    return time.perf_counter() - began


async def scaling(postgres: Postgres, temporal: TemporalServer) -> None:
    print(f"Three steps a run, {LATENCY:g} s a call, {SLOTS} runs at once on each worker")
    alone = None
    for workers in (1, 2, 4):
        with serving(LATENCY) as url, Cluster(postgres.database(), temporal, model(url)) as cluster:
            crew = Crew.load(cluster.write_crew(".", **pipeline(3)))
            cluster.start_workers(workers, "--concurrency", SLOTS)
            runs = workers * SLOTS * WAVES
            async with on_workers(cluster) as runtime:
                rate = runs / await seconds_for(crew, runtime, runs, runs)
        alone, ideal = alone or rate, workers * SLOTS / (3 * LATENCY)
        print(f"  {workers}: {rate:.2f} runs/s, {rate / alone / workers:.2f} of linear, {rate / ideal:.2f} of ideal")


async def overhead(postgres: Postgres, temporal: TemporalServer) -> None:
    print(f"One run at a time, an instant model: median ms of {SAMPLES} runs of 1 and of {LONG} steps")
    with serving() as url, Cluster(postgres.database(), temporal, model(url)) as cluster:
        files = [cluster.write_crew(str(steps), name=f"of{steps}", **pipeline(steps)) for steps in (1, LONG)]
        cluster.start_workers(1, files[1], crew=files[0])
        places = {"SQLite": Runtime("bench.db"), "Postgres": Runtime(cluster.store), "a worker": on_workers(cluster)}
        for name, runtime in places.items():
            async with runtime:
                times = [
                    [await seconds_for(crew, runtime, 1, 1) for _ in range(SAMPLES)] for crew in map(Crew.load, files)
                ]
            short, long = (1000 * median(each) for each in times)
            step = (long - short) / (LONG - 1)
            print(f"  on {name}: {short - step:.1f} a run, {step:.1f} a step")


async def costs(postgres: Postgres, temporal: TemporalServer) -> None:
    print(f"{LOAD} runs of three steps, 100 at once: for each run")
    with serving() as url, Cluster(postgres.database(), temporal, model(url)) as cluster:
        crew = Crew.load(cluster.write_crew(".", **pipeline(3)))
        (worker,) = cluster.start_workers(1, "--concurrency", 50)
        parts = {"worker": worker.pid, "Postgres": postgres.process.pid, "Temporal": temporal.process.pid}
        async with on_workers(cluster) as runtime:
            await seconds_for(crew, runtime, 20, 20)
            before, size, own = {name: cpu(pid) for name, pid in parts.items()}, stored(cluster), time.process_time()
            seconds = await seconds_for(crew, runtime, LOAD, 100)
            spent = {name: cpu(pid) - before[name] for name, pid in parts.items()} | {
                "caller": time.process_time() - own
            }
        print("  CPU ms: " + ", ".join(f"{name} {1000 * each / LOAD:.0f}" for name, each in spent.items()))
        print(f"  {(stored(cluster) - size) / LOAD / 1000:.1f} kB in Postgres; {LOAD / seconds:.0f} runs/s in all")
        print(f"  the worker holds {psutil.Process(worker.pid).memory_info().rss / 1e6:.0f} MB")


async def takeover() -> None:
    print(f"Seconds from a fault to each takeover, at a heartbeat timeout of {HEARTBEAT}")
    for fault in ("kill", "freeze"):
        after = await storm(fault)
        doubtful = sum(result.status == "waiting" for result in after.results)
        span = f"{min(after.takeovers):.1f} to {max(after.takeovers):.1f}"
        print(f"  {fault}: {span}, for {len(after.takeovers)} runs, of which {doubtful} wait on a call in doubt")


def model(url: str) -> dict:
    return {"name": "openai:bench", "base_url": url, "price": {"input": 1, "output": 1}}


def cpu(pid: int) -> float:
    process = psutil.Process(pid)
    return sum(sum(each.cpu_times()[:4]) for each in [process, *process.children()])


def stored(cluster: Cluster) -> int:
    with psycopg.connect(cluster.store) as db:
        return db.execute("SELECT pg_database_size(current_database())").fetchone()[0]


async def main() -> None:
    with Postgres(fsync=True) as postgres, TemporalServer() as temporal:
        for measure in (scaling, overhead, costs):
            await measure(postgres, temporal)
    await takeover()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        asyncio.run(main())
