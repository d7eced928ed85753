"""`moot steer`."""

from __future__ import annotations

import sys

import click

from moot.cli import options
from moot.cli.runner import with_runtime
from moot.cli.screen import print_json, screen_for
from moot.core.result import LIVE
from moot.runtime.runtime import Runtime


@click.command()
@options.run
@click.argument("text")
@options.scope
@options.store
@options.json
def steer(run: str, text: str, scope: str | None, store: str | None, json: bool) -> None:
    """Send TEXT to RUN, in whichever process it runs. Each agent is shown it from its next model call on."""

    async def send(runtime: Runtime) -> tuple[str, str]:
        handle = await runtime.find(run, scope=scope)
        await handle.steer(text)
        return handle.id, (await handle.result(wait=False)).status

    (id, status), err = with_runtime(send, store), screen_for(sys.stderr)
    if json:
        print_json({"run": id, "status": status})
    elif status in LIVE:
        err.line("Sent. Each agent will be shown it at its next turn.")
    elif status == "done":
        err.line("Sent, but the run has just finished, so no agent may have read it.", "warning")
    else:
        err.line(f"Sent. The run is {status}, so its agents will be shown it when it goes on.")
