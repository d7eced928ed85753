"""`moot import`."""

from __future__ import annotations

import os
import shlex
import sys
from pathlib import Path

import click

from moot.cli import options
from moot.cli.hints import command
from moot.cli.screen import screen_for
from moot.core.errors import CrewError
from moot.interop.importing import draft_of
from moot.interop.importing.crewai_crews import UnboundTasks
from moot.runtime.crew import Crew
from moot.views.text import count


@click.command("import")
@click.argument("path", type=Path)
@click.option("-o", "--output", metavar="FILE", type=Path, default="crew.yaml", help="Default: crew.yaml.")
@click.option("--bind", metavar="TASK=AGENT", multiple=True, help="Who does a CrewAI task.")
@click.option("--pick", metavar="NAME", help="Which crew or team, where there are several.")
@click.option("--force", is_flag=True, help="Replace files that exist.")
def import_(path: Path, output: Path, bind: tuple[str, ...], pick: str | None, force: bool) -> None:
    """Write a crew file from PATH: a CrewAI project, or an AutoGen team or gallery. None of its code is run.

    What cannot be carried over is listed on stderr, and as a comment at its place in the file.
    """
    with options.Flags() as flags:
        bindings = flags.bindings(bind)
    output = output / "crew.yaml" if os.path.isdir(output) else output  # noqa: PTH112 (it never raises)
    try:
        draft = draft_of(path, output, pick, bindings)
    except UnboundTasks as error:
        wanted = bindings | dict.fromkeys(error.tasks, "AGENT")
        binds = "".join(f" \\\n    --bind {shlex.quote(f'{task}={agent}')}" for task, agent in wanted.items())
        again = command("import", str(path), output=str(output), pick=pick) + (" --force" if force else "") + binds
        raise CrewError(f"{error} Put one in place of each AGENT:\n  {again}") from None
    text, notes = draft.render()
    _write({output: text, **draft.files}, force)
    out, err = screen_for(sys.stdout), screen_for(sys.stderr)
    for note in notes:
        err.line(str(note), "warning")
    crew = Crew.load(output.absolute())
    inputs = [f" -i {shlex.quote(f'{name}=...')}" for name, spec in crew.inputs.items() if spec.required]
    file = str(output) if output.suffix or output.parent != Path() else f"./{output}"
    to_read = f", with {count(len(notes), 'note')} to read" if notes else ""
    run = command("run", file, "Your task") if crew.protocol.needs_task() else command("run", file)
    out.line(f"Wrote {output}{to_read}. Run it with:")
    out.line(f"  {run}{''.join(inputs)}", "command")


def _write(files: dict[Path, str], force: bool) -> None:
    if not force and (taken := next((path for path in files if os.path.lexists(path)), None)):
        raise CrewError(f"{taken} already exists; give another path with -o, or --force to replace it")
    for path, text in files.items():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8", errors="replace")
        except OSError as error:
            raise CrewError(f"cannot write {path}: {error.strerror}; give another path with -o") from None
