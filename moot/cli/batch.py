"""`moot run --batch`."""

from __future__ import annotations

import asyncio
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from moot.cli import outcome
from moot.cli.batch_table import refuse_unwritable, table_of, write_table
from moot.cli.runner import with_runtime
from moot.cli.screen import Screen, screen_for
from moot.core.messages import Usage, plain
from moot.core.progress import progress
from moot.core.result import Result, add_up
from moot.runtime.batch import Batch
from moot.runtime.crew import Crew, RunOptions
from moot.runtime.runtime import Runtime
from moot.store import locate
from moot.views.text import count, one_line, spending

REPORT_SECONDS = 5
MOST_LISTED = 5  # of the rows that are not done
STDOUT = Path("/dev/stdout")


def run_batch(
    crew: Crew,
    path: Path,
    task: str,
    given: RunOptions,
    concurrency: int | None,
    table: Path | None,
    *,
    store: str | None,
    quiet: bool,
    json: bool,
    **_: object,
) -> NoReturn:
    """Run a batch, and exit with the code of the first row that is not done.

    With a `table`, JSON Lines are printed only if `json` asks for them.
    """
    # The shell may have sent stdout to a file in the batch's folder.
    outputs = [table, STDOUT] if table else [STDOUT]
    batch, err = Batch(crew, path, given, task, outputs), screen_for(sys.stderr)
    if table:
        attached = [Path(each) for each in given["attachments"] if isinstance(each, str | Path)]
        named = (batch.folder / name for entry in batch.entries for name in entry.files if "\0" not in name)
        refuse_unwritable(table, [path, *attached, *named])
    if batch.unused:
        outcome.warnings(err, [f"the crew has no input for these columns: {one_line(', '.join(batch.unused), 200)}"])
    out = Screen(sys.stdout) if json or not table else None
    reporter = _Reporter(batch, out, None if quiet or sys.stderr.isatty() else err, keep=bool(table))

    async def work(runtime: Runtime) -> None:
        has_bar = not quiet and not (out and out.stream.isatty())
        with progress(batch.name, len(batch.entries) if has_bar else 0) as reporter.advance:
            at_once = concurrency or runtime.executor.batch_concurrency
            try:
                await batch.run(RunOptions(runtime=runtime), at_once, reporter.add)
            except asyncio.CancelledError:
                reporter.exit_code = outcome.EXIT_CODES["interrupted"]

    with_runtime(work, store)
    if reporter.exit_code or not quiet:
        err.line(reporter.summary(), "warning" if reporter.exit_code else "done")
    if batch.kept and not quiet:
        err.line(
            f"{batch.kept:,} of them were done before, and were not run again. A new --run-id would run them anew."
        )
    if table:
        _save(table, batch, reporter.kept, err, quiet=quiet)
    if batch.not_stopped:
        runs = one_line(", ".join(batch.not_stopped), 200)
        outcome.warnings(err, [f"these runs may go on, or need `moot resume`, since they did not stop in time: {runs}"])
    if reporter.exit_code and locate(store) != ":memory:":
        err.line("The same command goes on from here, and tries failed runs again. `moot show RUN` says more of one.")
    sys.exit(reporter.exit_code)


def _save(table: Path, batch: Batch, results: list[dict[str, Any]], err: Screen, *, quiet: bool) -> None:
    """Write the table, unless the batch was cut short, or only failed and would replace an earlier one."""
    unfinished = [result for result in results if result["status"] != "done"]
    for result in unfinished[:MOST_LISTED]:
        err.line(f"{one_line(result['id'], 80)}: {result['status']}: {one_line(result['reason'] or '', 300)}")
    if len(results) < len(batch.entries):
        err.line(f"{table} was not written, since the batch did not come to its end.", "warning")
    elif table.exists() and all(result["status"] == "failed" for result in results):
        err.line(f"{table} was left as it was, since every row failed.", "warning")
    else:
        outcome.warnings(err, write_table(table, table_of([entry.columns for entry in batch.entries], results)))
        if not quiet:
            err.line(f"Wrote {table}")


class _Reporter:
    """Prints a batch's results and its progress. They go out in the file's order, so each waits for those before it."""

    def __init__(self, batch: Batch, out: Screen | None, err: Screen | None, *, keep: bool) -> None:
        self._batch, self._out, self._err, self._keep = batch, out, err, keep
        self.kept: list[dict[str, Any]] = []  # for a table
        self._waiting: dict[int, dict[str, object]] = {}
        self._statuses, self._usage = Counter[str](), Usage(usd=0)
        self._written, self._reported, self.exit_code = 0, time.monotonic(), 0
        self.advance: Callable[[int], None]

    def add(self, index: int, result: Result) -> None:
        self._waiting[index] = {"id": self._batch.entries[index].id} | plain(result)
        self._statuses[result.status] += 1
        self._usage = add_up([self._usage, result.usage])
        while line := self._waiting.pop(self._written, None):
            if self._out:
                self._out.json(line)
            if self._keep:
                self.kept.append(line)
            self._written += 1
            self.exit_code = self.exit_code or outcome.EXIT_CODES[str(line["status"])]
        self.advance(1)
        if self._err and time.monotonic() > self._reported + REPORT_SECONDS:
            self._reported = time.monotonic()
            self._err.line(self.summary())

    def summary(self) -> str:
        statuses = "".join(f" · {number:,} {status}" for status, number in self._statuses.most_common())
        total = count(len(self._batch.entries), "run")
        return f"{self._statuses.total():,} of {total}{statuses} · {spending(self._usage)}"
