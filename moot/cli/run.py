"""`moot run`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from moot.cli import options
from moot.cli.follow import follow, follow_to_end
from moot.cli.loading import crew_or_scenario
from moot.cli.outcome import EXIT_CODES
from moot.cli.screen import screen_for
from moot.runtime.crew import Crew, RunOptions, start_run
from moot.runtime.handle import Handle
from moot.runtime.runtime import Runtime
from moot.runtime.start import RunSource
from moot.views.text import one_line

if TYPE_CHECKING:
    from moot.evals import Case

run_options = options.together(
    options.inputs,
    click.option("--attach", metavar="FILE", multiple=True, help="A text, PDF or Office file, or an image."),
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
@click.option(
    "--batch", metavar="FILE|FOLDER", type=Path, help="Run once for each row, or each file, and print JSON Lines."
)
@click.option("-o", "--output", metavar="FILE", type=Path, help="Write a batch's results as a .csv or .xlsx table.")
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
    output: Path | None = None,
    concurrency: int | None = None,
    **how: Any,
) -> None:
    """Run CREW, a YAML file or the name of a ready crew, on TASK. A TASK of - is read from stdin.

    The answer goes to stdout and progress to stderr. The ready crews are code, debate, research, team, vote,
    vote-then-debate and web-research. If CREW is a scenario and there is no TASK, its cases are played one after
    another.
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
        from moot.cli.batch import run_batch

        if cases or thread:
            raise click.UsageError("--batch takes the place of --case, and its runs join no --thread")
        run_batch(loaded, batch, options.text_or_stdin(task), given, concurrency, output, **how)
    if concurrency or output:
        raise click.UsageError(f"{'--concurrency' if concurrency else '-o'} goes with --batch")
    if scenario and not task:
        from moot.evals.cases import pick

        _run_cases(loaded, pick(scenario.cases, cases), scenario.case_file, given, how)
    if cases:
        raise click.UsageError("--case picks among a scenario's cases, in place of a TASK")
    follow(partial(_start, loaded, options.text_or_stdin(task), given), **how)


async def _start(crew: Crew, task: str, given: RunOptions, runtime: Runtime, file: Path | None = None) -> Handle:
    return Handle(await start_run(crew, task, RunSource(file=file), given | RunOptions(runtime=runtime)))


def _run_cases(
    crew: Crew, cases: Sequence[Case], file: Path | None, given: RunOptions, how: dict[str, Any]
) -> NoReturn:
    """Run cases in turn, and exit with the code of the first that is not done."""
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
        begin = partial(_start, crew, case.task, given | own, file=file)
        status = follow_to_end(begin, case=case.id, **how).status
        if status == "interrupted":
            sys.exit(EXIT_CODES[status])
        code = code or EXIT_CODES[status]
    sys.exit(code)
