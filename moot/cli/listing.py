"""What the commands that list or delete stored things share: `moot runs`, `moot threads` and `moot memory`."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime

import click

from moot.cli.screen import screen_for
from moot.store import shown


def print_table(rows: Sequence[Mapping[str, str]], *, optional: Iterable[str] = (), wrap_last: bool = False) -> None:
    """Print rows that map titles to cells. An `optional` column is left out if it is empty in every row."""
    empty = {title for title in optional if not any(row[title] for row in rows)}
    titles = [title for title in rows[0] if title not in empty]
    screen_for(sys.stdout).table([titles, *([row[title] for title in titles] for row in rows)], wrap_last=wrap_last)


def print_none_found(what: str, store: str | None, filters: Iterable[object]) -> None:
    """Say that the store has none, or none that pass the filters. A filter that was not given is None."""
    such = "such " if any(each is not None for each in filters) else ""
    screen_for(sys.stderr).line(f"No {such}{what} in {shown(store)}.")


def iso_time(seconds: float) -> str:
    """A time for JSON, in UTC."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def short_time(seconds: float) -> str:
    """A time for a person, in their own zone."""
    return f"{datetime.fromtimestamp(seconds):%b %d %H:%M}"


def is_interactive() -> bool:
    """Whether there is a terminal to read a confirmation from."""
    return bool(sys.stdin and sys.stdin.isatty())


def confirm_or_exit(warning: str, question: str, if_refused: str) -> None:
    """Ask before something is removed for good. Anything but a yes exits as Ctrl-C does."""
    err = screen_for(sys.stderr)
    err.line(warning, "warning")
    try:
        if click.confirm(question, err=True):
            return
    except click.Abort:
        click.echo(err=True)
    err.line(if_refused)
    sys.exit(130)
