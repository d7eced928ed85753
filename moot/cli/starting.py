"""Commands that start a run."""

from __future__ import annotations

import sys
from contextlib import redirect_stdout
from typing import Any

import click

from moot.cli import options
from moot.cli.driving import follow
from moot.crew import Crew, RunOptions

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
    **how: Any,
) -> None:
    """Run CREW, a YAML file or the name of a ready crew, on TASK. A TASK of - is read from stdin.

    The answer goes to stdout and progress to stderr. The ready crews are debate, research, team, vote and
    web-research.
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
        loaded = Crew.load(crew, model=flags.models(model))
    text = options.text_or_stdin(task)
    follow(lambda runtime: loaded.start(text, **given | RunOptions(runtime=runtime)), **how)


@click.command()
@click.argument("motion")
@run_options
@click.pass_context
def debate(context: click.Context, /, motion: str, **given: Any) -> None:
    """Have an advocate and a critic argue MOTION before a judge. Short for: moot run debate MOTION."""
    context.invoke(run, crew="debate", task=motion, **given)
