"""`moot cancel`."""

from __future__ import annotations

import sys

import click

from moot.cli import options, outcome
from moot.cli.runner import with_runtime
from moot.cli.screen import print_json, screen_for
from moot.core.messages import plain
from moot.core.result import Result
from moot.runtime.runtime import Runtime


@click.command()
@options.run
@options.scope
@options.store
@options.temporal
@options.json
def cancel(run: str, scope: str | None, store: str | None, json: bool) -> None:
    """Stop RUN, in whichever process it runs, and void its pending approvals. Only `moot resume` continues it."""

    async def stop(runtime: Runtime) -> Result:
        return await (await runtime.find(run, scope=scope)).cancel()

    result, err = with_runtime(stop, store), screen_for(sys.stderr)
    if json:
        print_json(plain(result))
    outcome.headline(err, result)
    if result.status == "done":
        err.line("It had already finished, so nothing was cancelled.")
    elif result.status == "running":
        err.line("Its process does not respond. It will start nothing more if it wakes.")
