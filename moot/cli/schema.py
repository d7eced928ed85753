"""`moot schema`."""

from __future__ import annotations

import sys

import click

from moot.cli.screen import Screen
from moot.spec.schema import crew_schema


@click.command()
def schema() -> None:
    """Print the JSON Schema of a crew file, with the keys of each installed protocol.

    \b
    Save it:                moot schema > moot.schema.json
    Start a crew file with: # yaml-language-server: $schema=moot.schema.json
    """
    Screen(sys.stdout).json(crew_schema(), indent=2)
