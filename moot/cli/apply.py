"""`moot apply`."""

from __future__ import annotations

import os
import sys
from pathlib import Path

import click

from moot.cli import options, outcome
from moot.cli.runner import with_runtime
from moot.cli.screen import print_json, screen_for
from moot.runtime.runtime import Runtime
from moot.views.diffs import changes_of
from moot.views.text import count, visible


@click.command()
@options.run
@options.scope
@options.store
@options.json
def apply(run: str, scope: str | None, store: str | None, json: bool) -> None:
    """Make the changes of RUN in the folder that its workspace copied. Read them first, with `moot diff`.

    If one of those files has changed since, nothing is written.
    """

    async def make(runtime: Runtime) -> tuple[str, list[Path]]:
        handle = await runtime.find(run, scope=scope)
        changes = changes_of(handle)
        files = await changes.apply()
        outcome.left_out_files(screen_for(sys.stderr), await changes.left_out())
        return (await handle.result(wait=False)).status, files

    (status, files), out = with_runtime(make, store), screen_for(sys.stdout)
    if json:
        print_json({"files": [os.fsencode(file).decode(errors="replace") for file in files]})
        return
    for file in files:
        out.line(f"{'wrote  ' if file.is_symlink() or file.is_file() else 'removed'} {visible(os.path.relpath(file))}")
    out.line(f"Changed {count(len(files), 'file')}." if files else "There is nothing left to apply.")
    if files and status != "done":
        screen_for(sys.stderr).line(f"The run is {status}, so its work may be unfinished.", "warning")
