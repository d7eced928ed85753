"""`moot token`."""

from __future__ import annotations

import click

from moot.cli import options


@click.command()
@click.option("--scope", metavar="NAME", required=True, type=options.utf8, help="The user or tenant.")
@click.option("--approve", is_flag=True, help="Let it see and settle what that scope's runs wait for.")
@click.option("--seconds", metavar="N", type=click.IntRange(1, 10**10), help="How long it lasts. By default, for ever.")
@click.option("--runs", metavar="N", type=click.IntRange(1), help="The most runs queued or at work at once.")
@click.option("--usd", metavar="DOLLARS", type=float, help="The most that the scope's runs may cost in all.")
def token(scope: str, approve: bool, seconds: int | None, runs: int | None, usd: float | None) -> None:
    """Print a token for one scope's runs, signed with MOOT_TOKEN."""
    from moot.server import scoped_token

    click.echo(scoped_token(scope, approve=approve, seconds=seconds, runs=runs, usd=usd))
