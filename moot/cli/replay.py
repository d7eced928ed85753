"""`moot replay`."""

from __future__ import annotations

import sys

import click

from moot.cli import options, outcome
from moot.cli.runner import with_runtime
from moot.cli.screen import print_json, screen_for
from moot.core.messages import plain
from moot.core.result import Result
from moot.runtime.crew import Crew
from moot.runtime.runtime import Runtime


@click.command()
@options.run
@click.option("--crew", metavar="FILE", help="Play this crew in place of the stored one. Its prompts must match too.")
@options.scope
@options.store
@options.json
def replay(run: str, crew: str | None, scope: str | None, store: str | None, json: bool) -> None:
    """Play RUN again from its journal. No model or tool is called, and nothing is stored.

    It prints the run's answer and exits as the run did, or says where it diverges and exits 2.
    """

    async def again(runtime: Runtime) -> Result:
        handle = await runtime.find(run, scope=scope)
        handle = Crew.load(crew).attach(handle.id, scope=handle.scope, runtime=runtime) if crew else handle
        return await handle.replay()

    result, err = with_runtime(again, store), screen_for(sys.stderr)
    if json:
        print_json(plain(result))
    elif result.status == "done":
        screen_for(sys.stdout).answer(result.output)
    outcome.warnings(err, result.warnings)
    err.line(f"Run {result.run}: {result.status} · the replay matches its journal", result.status)
    if result.reason:
        err.line(f"Reason: {result.reason}")
    sys.exit(outcome.EXIT_CODES[result.status])
