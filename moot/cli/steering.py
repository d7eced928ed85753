"""Commands that continue or stop a stored run."""

from __future__ import annotations

import sys
from collections.abc import Awaitable, Callable, Mapping
from contextlib import redirect_stdout
from typing import Any

import click

from moot.cli import options, outcome
from moot.cli.driving import perform
from moot.cli.following import follow
from moot.cli.screen import Screen, screen_for
from moot.crew import Crew
from moot.handle import Handle
from moot.messages import plain
from moot.result import Result
from moot.runtime import Runtime


@click.command()
@options.run
@options.budget
@options.model
@click.option("--crew", metavar="FILE", help="Go on with this mended crew, in place of the one stored in the run.")
@options.following
def resume(run: str, crew: str | None, budget: tuple[str, ...], model: tuple[str, ...], **how: Any) -> None:
    """Continue RUN from where it stopped. No committed call is made again."""
    with options.Flags() as flags, redirect_stdout(sys.stderr):
        limits, models = flags.budget(budget), flags.models(model)
        mended = Crew.load(crew, model=models) if crew else None
    _go_on(run, lambda handle: handle.resume(budget=limits, wait=False), model=models, crew=mended, **how)


@click.command()
@options.run
@click.argument("id", required=False)
@options.following
def approve(run: str, id: str | None, **how: Any) -> None:
    """Allow the request ID, and continue RUN. With only one request pending, ID may be left out."""
    _go_on(run, lambda handle: handle.approve(id, wait=False), **how)


@click.command()
@options.run
@click.argument("id", required=False)
@click.option("--reason", metavar="TEXT", type=options.utf8, help="Why it is refused.")
@options.following
def deny(run: str, id: str | None, reason: str | None, **how: Any) -> None:
    """Refuse the request ID, and continue RUN. With only one request pending, ID may be left out."""
    _go_on(run, lambda handle: handle.deny(id, reason, wait=False), **how)


@click.command()
@options.run
@click.argument("id")
@click.argument("text", type=options.utf8)
@options.following
def answer(run: str, id: str, text: str, **how: Any) -> None:
    """Reply to the question ID, or give the result of a call in doubt, and continue RUN. A TEXT of - reads stdin."""
    reply = options.text_or_stdin(text)
    _go_on(run, lambda handle: handle.answer(id, reply, wait=False), **how)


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

    result, err = perform(stop, store), screen_for(sys.stderr)
    if json:
        Screen(sys.stdout).json(plain(result))
    outcome.headline(err, result)
    if result.status == "done":
        err.line("It had already finished, so nothing was cancelled.")
    elif result.status == "running":
        err.line("Its process does not respond. It will start nothing more if it wakes.")


def _go_on(
    run: str,
    act: Callable[[Handle], Awaitable[Result]],
    scope: str | None,
    model: Mapping[str, str] | None = None,
    crew: Crew | None = None,
    **how: Any,
) -> None:
    async def begin(runtime: Runtime) -> Handle:
        handle = await runtime.find(run, scope=scope, model=model or None)
        handle = crew.attach(handle.id, scope=handle.scope, runtime=runtime) if crew else handle
        await act(handle)
        return handle

    follow(begin, **how)
