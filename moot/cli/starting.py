"""Commands that start a run."""

from __future__ import annotations

import sys
from collections.abc import Awaitable, Sequence
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from moot.cli import options
from moot.cli.following import follow, see_through
from moot.cli.loading import crew_or_scenario
from moot.cli.outcome import EXIT_CODES
from moot.cli.screen import screen_for
from moot.crew import Crew, RunOptions
from moot.export.text import one_line
from moot.handle import Handle
from moot.runtime import Runtime

if TYPE_CHECKING:
    from moot.evals import Case

run_options = options.together(
    click.option(
        "-i", "--input", "inputs", metavar="NAME=VALUE", multiple=True, type=options.utf8, help="An input of the crew."
    ),
    click.option("--attach", metavar="FILE", multiple=True, help="A text file or an image, for the agents to see."),
    options.model,
    options.budget,
    click.option("--run-id", metavar="ID", help="Your own id. Repeating it never starts a second run."),
    click.option("--thread", metavar="NAME", type=options.utf8, help="A conversation with this crew to continue."),
    options.following,
)


@click.command()
@click.argument("crew")
@click.argument("task", default="")
@options.case
@click.option("--batch", metavar="FILE", type=Path, help="Run a task for each row, and print JSON Lines.")
@click.option(
    "--concurrency", metavar="N", type=click.IntRange(1, 10**5), help="A batch's runs at once (8; 200 on workers)."
)
@run_options
def run(
    crew: str,
    task: str,
    inputs: tuple[str, ...],
    attach: tuple[str, ...],
    model: tuple[str, ...],
    budget: tuple[str, ...],
    run_id: str | None,
    thread: str | None,
    scope: str | None,
    cases: tuple[str, ...] = (),
    batch: Path | None = None,
    concurrency: int | None = None,
    **how: Any,
) -> None:
    """Run CREW, a YAML file or the name of a ready crew, on TASK. A TASK of - is read from stdin.

    The answer goes to stdout and progress to stderr. The ready crews are debate, research, team, vote and
    web-research. If CREW is a scenario and there is no TASK, its cases are played one after another.
    """
    with options.Flags() as flags, redirect_stdout(sys.stderr):
        given = RunOptions(
            inputs=flags.inputs(inputs),
            attachments=attach,
            budget=flags.budget(budget),
            run_id=run_id,
            thread=thread,
            scope=scope,
        )
        loaded, scenario = crew_or_scenario(crew, flags.models(model))
    if batch:
        from moot.cli.batching import run_batch

        if task or cases or thread:
            raise click.UsageError("--batch takes the place of a TASK and of --case, and its runs join no --thread")
        run_batch(loaded, batch, given, concurrency, **how)
    if concurrency:
        raise click.UsageError("--concurrency goes with --batch")
    if scenario and not task:
        _play(loaded, scenario._pick(cases), given, how)
    if cases:
        raise click.UsageError("--case picks among a scenario's cases, in place of a TASK")
    follow(partial(_start, loaded, options.text_or_stdin(task), given), **how)


def _start(crew: Crew, task: str, given: RunOptions, runtime: Runtime) -> Awaitable[Handle]:
    return crew.start(task, **given | RunOptions(runtime=runtime))


def _play(crew: Crew, cases: Sequence[Case], given: RunOptions, how: dict[str, Any]) -> NoReturn:
    """Exits as the first case that is not done."""
    if given["run_id"] and len(cases) > 1:
        raise click.UsageError("--run-id names one run; pick its case with --case")
    code = 0
    for case in cases:
        if not how["quiet"]:
            screen_for(sys.stderr).line(f"\nCase {case.id}: {one_line(case.task)}", "heading")
        own = RunOptions(
            inputs={**case.inputs, **(given["inputs"] or {})},
            attachments=[*case.attachments, *given["attachments"]],
            scope=given["scope"] or case.scope,
        )
        status = see_through(partial(_start, crew, case.task, given | own), case=case.id, **how).status
        if status == "interrupted":
            sys.exit(EXIT_CODES[status])
        code = code or EXIT_CODES[status]
    sys.exit(code)


@click.command()
@click.argument("motion")
@run_options
@click.pass_context
def debate(context: click.Context, /, motion: str, **given: Any) -> None:
    """Have an advocate and a critic argue MOTION before a judge. Short for: moot run debate MOTION."""
    context.invoke(run, crew="debate", task=motion, **given)
