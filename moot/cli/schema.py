"""`moot schema`."""

from __future__ import annotations

import click

from moot.cli.screen import print_json
from moot.spec.schema import crew_schema


@click.command()
def schema() -> None:
    """Print the JSON Schema of a crew file, with the keys of each installed protocol.

    \b
    Save it:                moot schema > moot.schema.json
    Start a crew file with: # yaml-language-server: $schema=moot.schema.json
    """
    print_json(crew_schema(), indent=2)
