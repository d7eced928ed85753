"""`moot approve`."""

from __future__ import annotations

from typing import Any

import click

from moot.cli import options
from moot.cli.resume import continue_run


@click.command()
@options.run
@click.argument("id", required=False)
@options.following
def approve(run: str, id: str | None, **how: Any) -> None:
    """Allow the request ID, and continue RUN. With only one request pending, ID may be left out."""
    continue_run(run, lambda handle: handle.approve(id, wait=False), **how)
