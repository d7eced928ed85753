"""`moot diff`."""

from __future__ import annotations

import sys

import click

from moot.cli import options, outcome
from moot.cli.runner import with_runtime
from moot.cli.screen import screen_for
from moot.runtime.runtime import Runtime
from moot.views.diffs import changes_of
from moot.views.text import visible

COLOURS = {"+": "green", "-": "red", "@": "cyan"}


@click.command()
@options.run
@options.scope
@options.store
def diff(run: str, scope: str | None, store: str | None) -> None:
    """Print the changes that RUN has made to its workspace, as a patch. Your own folder is as it was."""

    async def read(runtime: Runtime) -> bytes:
        changes = changes_of(await runtime.find(run, scope=scope))
        outcome.left_out_files(screen_for(sys.stderr), await changes.left_out())
        return bytes(await changes.patch())

    if not (patch := with_runtime(read, store)):
        screen_for(sys.stderr).line("The run has changed no files.")
    elif not sys.stdout.isatty():
        sys.stdout.buffer.write(patch)
    else:
        for line in patch.decode(errors="replace").replace("\r\n", "\n").removesuffix("\n").split("\n"):
            click.secho(visible(line.expandtabs()), fg=COLOURS.get(line[:1]))
