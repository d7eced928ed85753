"""What `moot eval` and `moot tune` share: options, the files that they write, and how they end when unfinished."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path

import click

from moot.cli import options, outcome
from moot.cli.screen import Screen
from moot.core.errors import CrewError
from moot.evals import Evaluation, Scenario, Tuning
from moot.store import locate

positive = click.IntRange(1, 10**9)
output = click.Path(dir_okay=False, writable=True, path_type=Path)
what_to_run = options.together(
    click.option("-n", "--limit", metavar="N", type=positive, help="Only the first N cases."),
    click.option("--repeats", metavar="N", type=click.IntRange(1, 1000), help="Runs of each case."),
    options.model,
    click.option("--judge", metavar="MODEL", help="The model that applies a rubric."),
)
limits = options.together(
    click.option("--concurrency", metavar="N", type=positive, help="Runs at once (8)."),
    click.option("--budget", metavar="LIMIT=N", multiple=True, help="A total of calls, tokens, usd or seconds."),
)
report = click.option("--report", metavar="FILE", type=output, help="Write an HTML page.")


def refuse_unwritable(paths: Iterable[Path | None], scenario: Scenario, store: str | None) -> None:
    """Raise CrewError now, before anything is spent, if an output could not or should not be written."""
    taken = dict.fromkeys(scenario.source_files, "one of the scenario's own files") | {Path(locate(store)): "the store"}
    for path in filter(None, paths):
        folder = Path(os.path.realpath(path)).parent
        if not os.access(path, os.W_OK) and not os.access(f"{folder}/.", os.W_OK):
            raise CrewError(f"cannot write {path}: its folder does not exist, or may not be written")
        for other, what in taken.items():
            if _is_same_file(path, other):
                raise CrewError(f"{path} is {what}; write to another")
        if path.is_file() and any(_mentions(file, path.name) for file in scenario.source_files):
            raise CrewError(f"{path} may be a file that the scenario or its crew uses; write to another")
        taken[path] = "given for two outputs"


def _mentions(file: Path, name: str) -> bool:
    """Whether a crew's or a scenario's file has this name in it, outside its comments."""
    if file.suffix.lower() not in (".yaml", ".yml", ".json"):
        return False
    text = re.sub(r"(^|\s)#.*", "", file.read_text("utf-8", errors="replace"))
    return bool(re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w.-])", text))


def _is_same_file(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other)
    except OSError:
        return os.path.realpath(one) == os.path.realpath(other)


def write(err: Screen, path: Path, content: bytes, again: str) -> None:
    """Write an output, and say so. `again` is the flag that would write it another time."""
    try:
        path.write_bytes(content)
    except OSError as error:
        raise CrewError(f"cannot write {path}: {error.strerror}; {again} writes it again at no cost") from None
    err.line(f"Wrote {path}")


def same_command(*changes: str, fresh: bool) -> str:
    """The start of a sentence on how to go on, which `--fresh` would not do."""
    differences = " and ".join([*changes, "without --fresh"] if fresh else changes)
    return f"The same command, {differences}," if differences else "The same command"


def exit_if_unfinished(
    err: Screen, found: Evaluation | Tuning, store: str | None, *, out_of_time: bool, fresh: bool
) -> None:
    """If the eval or the search is not done, say why and how to go on, and exit."""
    if found.status == "done":
        return
    err.line(f"Unfinished: {found.reason or 'it was interrupted'}.", "warning")
    if locate(store) != ":memory:":
        changes = ["with a higher --budget"] if found.status == "stopped" and not out_of_time else []
        err.line(f"{same_command(*changes, fresh=fresh)} goes on from here.")
    sys.exit(outcome.EXIT_CODES[found.status])
