"""`moot resume`."""

from __future__ import annotations

import sys
from collections.abc import Awaitable, Callable, Mapping
from contextlib import redirect_stdout
from typing import Any

import click

from moot.cli import options
from moot.cli.follow import follow
from moot.core.result import Result
from moot.runtime.crew import Crew
from moot.runtime.handle import Handle
from moot.runtime.runtime import Runtime


@click.command()
@options.run
@options.budget
@options.model
@click.option("--crew", metavar="FILE", help="Go on with this edited crew, in place of the one stored in the run.")
@options.following
def resume(run: str, crew: str | None, budget: tuple[str, ...], model: tuple[str, ...], **how: Any) -> None:
    """Continue RUN from where it stopped. No committed call is made again."""
    with options.Flags() as flags, redirect_stdout(sys.stderr):
        limits, models = flags.budget(budget), flags.models(model)
        mended = Crew.load(crew, model=models) if crew else None
    continue_run(run, lambda handle: handle.resume(budget=limits, wait=False), model=models, crew=mended, **how)


def continue_run(
    run: str,
    act: Callable[[Handle], Awaitable[Result]],
    scope: str | None,
    model: Mapping[str, str] | None = None,
    crew: Crew | None = None,
    **how: Any,
) -> None:
    """Find a run, `act` on it so that it goes on, and follow it."""

    async def begin(runtime: Runtime) -> Handle:
        handle = await runtime.find(run, scope=scope, model=model or None)
        handle = crew.attach(handle.id, scope=handle.scope, runtime=runtime) if crew else handle
        await act(handle)
        return handle

    follow(begin, **how)
