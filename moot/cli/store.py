"""`moot store`: moving a store, and keeping it small."""

from __future__ import annotations

import sys
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import click

from moot.cli import options
from moot.cli.runner import with_runtime
from moot.cli.screen import print_json, screen_for
from moot.core.errors import CrewError
from moot.core.plugins import require
from moot.core.progress import progress
from moot.store import is_postgres, locate, shown
from moot.store.files import RunFolder
from moot.store.location import files_of
from moot.views.text import count


@click.group()
def store() -> None:
    """Copy a SQLite store into Postgres, or prune old runs."""


@store.command()
@click.argument("source")
@click.argument("target")
@options.json
def copy(source: str, target: str, json: bool) -> None:
    """Copy all of SOURCE, a SQLite file, into TARGET, a postgresql:// URL.

    SOURCE stays as it is. Repeating the command adds only what is missing.
    """
    if is_postgres(source := locate(source)) or not is_postgres(target := locate(target)):
        raise CrewError("give a SQLite file and then a postgresql:// URL")
    require("psycopg_pool", "postgres")
    from moot.store.postgres.copy import copy as copy_store
    from moot.store.postgres.database import Database

    if not Path(source).is_file():
        raise CrewError(f"there is no store {source}")
    if found := with_runtime(lambda runtime: runtime.runs(status="running"), source):
        raise CrewError(f"run {found[0].id} is still running in {source}; let it end, or stop it, and copy again")
    with closing(Database(target)) as database:
        copied = copy_store(source, database, lambda total: progress("Copying", total))
    source_files, target_files = files_of(source), files_of(target)
    if source_files.is_dir() and source_files != target_files:
        for folder in source_files.iterdir():
            RunFolder(folder).share_with(RunFolder(target_files / folder.name))
    if json:
        print_json(asdict(copied))
    else:
        memories = count(copied.memories, "memory", "memories")
        what = f"{count(copied.runs, 'run')}, {memories} and {count(copied.evals, 'eval')}"
        there = f" {count(copied.already_there, 'run')} had been copied before." if copied.already_there else ""
        screen_for(sys.stdout).line(f"Copied {what} to {shown(target)}.{there}")
    if copied.clashes:
        problem = f"{count(len(copied.clashes), 'run')} stayed behind, since the target has other runs of those ids"
        screen_for(sys.stderr).line(f"{problem}: {', '.join(copied.clashes[:20])}", "warning")
        sys.exit(1)


@store.command()
@click.option("--days", required=True, metavar="N", type=click.FloatRange(0, 10**5), help="How many to keep.")
@click.option("--dry-run", is_flag=True, help="Only count them.")
@options.store
@options.json
def prune(days: float, dry_run: bool, store: str | None, json: bool) -> None:
    """Delete, for good, the runs that ended more than so many days ago: done, failed, stopped or cancelled.

    Runs that wait, are queued, run or were interrupted are kept, and so are memories.
    """
    runs = with_runtime(lambda runtime: runtime.prune(days, dry_run=dry_run), store)
    if json:
        print_json({"runs": runs})
    else:
        screen_for(sys.stdout).line(
            f"{'Would prune' if dry_run else 'Pruned'} {count(runs, 'run')} from {shown(store)}."
        )
