"""`moot init`."""

from __future__ import annotations

import sys
from importlib.resources import files
from pathlib import Path

import click

from moot.cli.hints import command
from moot.cli.screen import screen_for
from moot.core.errors import CrewError


@click.command()
@click.argument("path", default="crew.yaml", type=Path)
def init(path: Path) -> None:
    """Write a commented, working crew to PATH: a file, or a folder for crew.yaml. Nothing is overwritten."""
    try:
        if path.is_dir() or not (path.suffix or path.exists()):
            path /= "crew.yaml"
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write((files("moot.cli") / "starter.yaml").read_bytes())
    except OSError as error:
        problem = f"{error.filename} already exists" if isinstance(error, FileExistsError) else error.strerror
        raise CrewError(f"cannot write {path}: {problem}; give another path") from None
    out = screen_for(sys.stdout)
    out.line(f"Wrote {path}. Edit it, or run it as it is:")
    out.line(f"  {command('run', str(path), 'Why is the sky blue?')}", "command")
