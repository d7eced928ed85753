"""`moot deny`."""

from __future__ import annotations

from typing import Any

import click

from moot.cli import options
from moot.cli.resume import continue_run


@click.command()
@options.run
@click.argument("id", required=False)
@click.option("--reason", metavar="TEXT", type=options.utf8, help="Why it is refused.")
@options.following
def deny(run: str, id: str | None, reason: str | None, **how: Any) -> None:
    """Refuse the request ID, and continue RUN. With only one request pending, ID may be left out."""
    continue_run(run, lambda handle: handle.deny(id, reason, wait=False), **how)
