"""Commands that go over a stored run again."""

from __future__ import annotations

import sys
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
@click.option("--crew", metavar="FILE", help="Play this crew in place of the stored one. Its prompts must match too.")
@options.scope
@options.store
@options.json
def replay(run: str, crew: str | None, scope: str | None, store: str | None, json: bool) -> None:
    """Play RUN again from its journal. No model or tool is called, and nothing is stored.

    It prints the run's answer and exits as the run did, or says where it diverges and exits 2.
    """

    async def again(runtime: Runtime) -> Result:
        handle = await runtime.find(run, scope=scope)
        handle = Crew.load(crew).attach(handle.id, scope=handle.scope, runtime=runtime) if crew else handle
        return await handle.replay()

    result, err = perform(again, store), screen_for(sys.stderr)
    if json:
        Screen(sys.stdout).json(plain(result))
    elif result.status == "done":
        screen_for(sys.stdout).answer(result.output)
    outcome.warnings(err, result.warnings)
    err.line(f"Run {result.run}: {result.status} · the replay matches its journal", result.status)
    if result.reason:
        err.line(f"Reason: {result.reason}")
    sys.exit(outcome.EXIT_CODES[result.status])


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
