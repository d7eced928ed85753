"""`moot fork`."""

from __future__ import annotations

from typing import Any

import click

from moot.cli import options
from moot.cli.follow import follow
from moot.runtime.handle import Handle
from moot.runtime.runtime import Runtime


@click.command()
@options.run
@click.option(
    "--at",
    metavar="MESSAGE",
    required=True,
    type=options.utf8,
    help="A step's name, `task`, or a message's number as `moot show` gives it.",
)
@click.option(
    "--edit", metavar="TEXT", type=options.utf8, help="What it says instead: JSON for typed data, or - for stdin."
)
@options.model
@options.budget
@click.option("--run-id", metavar="ID", help="Your own id for the new run.")
@options.following
def fork(
    run: str,
    at: str,
    edit: str | None,
    model: tuple[str, ...],
    budget: tuple[str, ...],
    run_id: str | None,
    scope: str | None,
    **how: Any,
) -> None:
    """Begin a new run that shares the past of RUN, and pay only for what follows.

    The message is made anew, or is replaced by the edit. RUN does not change, and every `act` call of the new run
    waits for approval.
    """
    with options.Flags() as flags:
        limits, models = flags.budget(budget), flags.models(model)
    text = edit and options.text_or_stdin(edit)

    async def begin(runtime: Runtime) -> Handle:
        source = await runtime.find(run, scope=scope)
        return await source.fork(at, edit=text, model=models, run_id=run_id, budget=limits)

    follow(begin, **how)
