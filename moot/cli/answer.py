"""`moot answer`."""

from __future__ import annotations

from typing import Any

import click

from moot.cli import options
from moot.cli.resume import continue_run


@click.command()
@options.run
@click.argument("id")
@click.argument("text", type=options.utf8)
@options.following
def answer(run: str, id: str, text: str, **how: Any) -> None:
    """Reply to the question ID, or give the result of a call in doubt, and continue RUN. A TEXT of - reads stdin."""
    reply = options.text_or_stdin(text)
    continue_run(run, lambda handle: handle.answer(id, reply, wait=False), **how)
