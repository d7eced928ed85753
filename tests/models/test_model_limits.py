"""`rpm` and `concurrency` hold across all the runs of a process."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

from fake_server import Fault, Status
from support import solo

pytest_plugins = ["wire_fixtures"]


def on_three_loops(model, runs_each):
    async def several():
        return await asyncio.gather(*(solo(model).arun("task") for _ in range(runs_each)))

    with ThreadPoolExecutor(3) as threads:
        return [result.status for each in threads.map(lambda _: asyncio.run(several()), range(3)) for result in each]


def test_concurrency_is_shared_by_runs_on_several_threads_and_loops(server):
    server.delay, server.script = 0.1, [Status(500), Fault.RESET]
    assert on_three_loops(server.model(concurrency=2), 3) == ["done"] * 9
    assert server.most_at_once == 2


def test_rpm_is_shared_by_runs_on_several_threads_and_loops(server):
    solo(server.model()).run("load the SDK")
    began = time.monotonic()
    assert on_three_loops(server.model(rpm=600), 3) == ["done"] * 9
    assert all(request.at - began >= 0.1 * n for n, request in enumerate(server.requests[1:]))


async def test_cancelled_runs_give_back_their_seats(server):
    server.script = [Fault.STALL]
    crew = solo(server.model(concurrency=1))
    handles = [await crew.start("task") for _ in range(4)]
    while not server.requests:
        await asyncio.sleep(0.01)
    for handle in reversed(handles):
        await handle.cancel()
    assert (await asyncio.wait_for(crew.arun("task"), 10)).status == "done"


async def test_runs_that_gave_up_waiting_do_not_use_up_the_rate(server):
    crew = solo(server.model(rpm=60))
    await asyncio.gather(*(crew.arun("task", budget={"seconds": 0.1}) for _ in range(30)))
    assert (await crew.arun("task", budget={"seconds": 10})).status == "done"
