"""`moot worker`."""

from __future__ import annotations

import asyncio
import os
import signal
import sys
from contextlib import redirect_stdout
from typing import Any

import click

from moot.cli import options
from moot.cli.loading import crew_or_scenario
from moot.cli.screen import log_to_stderr, screen_for
from moot.cluster import Worker


@click.command()
@click.argument("crews", metavar="CREW...", nargs=-1, required=True)
@options.model
@click.option("--concurrency", default=20, metavar="N", type=click.IntRange(1, 10**5), help="Runs at once (20).")
@click.option(
    "--heartbeat",
    default=10,
    metavar="SECONDS",
    type=click.FloatRange(1, 3600),
    help="Silence that loses its runs (10).",
)
@click.option("--grace", default=25, metavar="SECONDS", type=click.FloatRange(0, 10**6), help="Time to stop in (25).")
@options.store
@options.temporal
def worker(crews: tuple[str, ...], model: tuple[str, ...], **settings: Any) -> None:
    """Work on these crews' runs as Temporal hands them out. The store must be Postgres.

    On SIGTERM or Ctrl-C it takes no more, lets its runs finish or hands them over, and exits. A second one ends it now.
    """
    if not options.on_workers():
        raise click.UsageError("say where Temporal is, with --temporal HOST:PORT or MOOT_TEMPORAL")
    with options.Flags() as flags, redirect_stdout(sys.stderr):
        models = flags.models(model)
        loaded = [crew_or_scenario(name, {})[0] for name in dict.fromkeys(crews)]
    temporal = options.chosen_temporal()
    log_to_stderr("%(asctime)s %(levelname)s: %(message)s")
    asyncio.run(_work(Worker(*loaded, temporal=temporal, model=models, **settings), [crew.name for crew in loaded]))


async def _work(worker: Worker, names: list[str]) -> None:
    err, loop = screen_for(sys.stderr), asyncio.get_running_loop()

    def stop() -> None:
        err.line("Stopping. Its runs will finish or be handed over.")
        worker.stop()
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, os._exit, 130)  # as safe as a crash, which the journal survives

    async def announce() -> None:
        await worker.ready.wait()
        err.line(f"Working on {', '.join(names)} from the task queue '{worker.settings.task_queue}'.")

    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, stop)
    announcing = asyncio.create_task(announce())
    await worker.run()
    announcing.cancel()
    err.line("Stopped.")
