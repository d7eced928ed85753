"""`moot debate`."""

from __future__ import annotations

from typing import Any

import click

from moot.cli.run import run, run_options


@click.command()
@click.argument("motion")
@run_options
@click.pass_context
def debate(context: click.Context, /, motion: str, **given: Any) -> None:
    """Have an advocate and a critic argue MOTION before a judge. Short for: moot run debate MOTION."""
    context.invoke(run, crew="debate", task=motion, **given)
