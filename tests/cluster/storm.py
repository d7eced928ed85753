"""Three workers and 300 runs with a side effect each, and one fault in the middle of them."""

import asyncio
import re
import signal
import time
from collections import Counter
from dataclasses import dataclass

from fake_server import FakeServer
from postgres import Postgres
from rig import HEARTBEAT, Cluster, TemporalServer, clerk

from moot import Crew, Runtime
from moot.cluster import Temporal

RUNS, FAULT_AFTER = 300, 60
FAULTS = ("kill", "freeze", "postgres", "temporal", "temporal on disk")


@dataclass
class Aftermath:
    results: list
    times_called: Counter
    requests: Counter  # by run, as the model's server saw them
    takeovers: list[float]  # seconds from the fault


async def storm(fault):
    with Postgres() as postgres, TemporalServer() as temporal, FakeServer(clerk, delay=0.3) as server:
        if on_disk := fault == "temporal on disk":
            temporal.crash()
            temporal.start(on_disk=True)
        with Cluster(postgres.database(), temporal, server.model()) as cluster:
            victim = cluster.start_workers(3, "--concurrency", 8)[0]

            def strike():
                while len(cluster.effects()) < FAULT_AFTER or cluster.effects()[-1][2] != victim.pid:
                    time.sleep(0.01)
                began = time.time()
                if fault == "kill":
                    victim.kill()
                elif fault == "freeze":
                    victim.send_signal(signal.SIGSTOP)
                    time.sleep(HEARTBEAT + 5)
                    victim.send_signal(signal.SIGCONT)
                else:
                    (postgres if fault == "postgres" else temporal).crash()
                    time.sleep(HEARTBEAT + 1)
                    postgres.start() if fault == "postgres" else temporal.start(on_disk=on_disk)
                return began

            where = Temporal(address=temporal.address, task_queue=cluster.environment["MOOT_TEMPORAL_TASK_QUEUE"])
            crew, striking = Crew.load("desk.yaml"), asyncio.create_task(asyncio.to_thread(strike))
            async with Runtime(cluster.store, temporal=where) as runtime:
                handles = [await crew.start(f"Post {n}.", run_id=str(n), runtime=runtime) for n in range(RUNS)]
                results = await asyncio.gather(*(handle.result() for handle in handles))
                began = await striking
            assert set(cluster.stop_workers()[1:]) == {0}
            starts = ([m.at for m in r.messages if m.kind == "status" and m.body.status == "running"] for r in results)
            requests = Counter(re.search(r"Post (\d+)\.", request.text)[1] for request in server.requests)
            return Aftermath(results, cluster.times_called(), requests, [at[1] - began for at in starts if at[1:]])
