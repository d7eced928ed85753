"""`moot run --batch`."""

from __future__ import annotations

import asyncio
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from moot.batches import Batch
from moot.cli import outcome
from moot.cli.driving import perform
from moot.cli.options import on_workers
from moot.cli.screen import Screen, screen_for
from moot.crew import Crew, RunOptions
from moot.evals.report import add_up
from moot.export.text import count, one_line, spending
from moot.journal import locate
from moot.messages import Usage, plain
from moot.progress import progress
from moot.result import Result
from moot.runtime import Runtime

HERE, ON_WORKERS = 8, 200
REPORT_SECONDS = 5


def run_batch(
    crew: Crew, file: Path, given: RunOptions, concurrency: int | None, *, store: str | None, quiet: bool, **_: object
) -> NoReturn:
    """Exits as the first row that is not done."""
    batch, err = Batch(crew, file, given), screen_for(sys.stderr)
    if batch.unused:
        outcome.warnings(err, [f"the crew has no input for these columns: {one_line(', '.join(batch.unused), 200)}"])
    lines = _Lines(batch, Screen(sys.stdout), None if quiet or sys.stderr.isatty() else err)

    async def work(runtime: Runtime) -> None:
        with progress(file.name, 0 if quiet or lines.out.stream.isatty() else len(batch.entries)) as lines.advance:
            at_once = concurrency or (ON_WORKERS if runtime._remote else HERE)
            try:
                await batch.run(RunOptions(runtime=runtime), at_once, lines.tell)
            except asyncio.CancelledError:
                lines.code = outcome.EXIT_CODES["interrupted"]

    perform(work, store)
    if lines.code or not quiet:
        err.line(lines.standing(), "warning" if lines.code else "done")
    if batch.kept and not quiet:
        err.line(
            f"{batch.kept:,} of them were done before, and were not run again. A new --run-id would run them anew."
        )
    if lines.code == outcome.EXIT_CODES["interrupted"] and on_workers():
        err.line("The workers go on with the runs that they were given, which `moot runs` lists.")
    if lines.code and locate(store) != ":memory:":
        err.line("The same command goes on from here, and tries failed runs again. `moot show RUN` says more of one.")
    sys.exit(lines.code)


class _Lines:
    """Results go out in the file's order, so each waits for those before it."""

    def __init__(self, batch: Batch, out: Screen, err: Screen | None) -> None:
        self._batch, self.out, self._err = batch, out, err
        self._held: dict[int, dict[str, object]] = {}
        self._statuses, self._usage = Counter[str](), Usage(usd=0)
        self._written, self._reported, self.code = 0, time.monotonic(), 0
        self.advance: Callable[[int], None]

    def tell(self, index: int, result: Result) -> None:
        self._held[index] = {"id": self._batch.entries[index].id} | plain(result)
        self._statuses[result.status] += 1
        self._usage = add_up([self._usage, result.usage])
        while line := self._held.pop(self._written, None):
            self.out.json(line)
            self._written, self.code = self._written + 1, self.code or outcome.EXIT_CODES[str(line["status"])]
        self.advance(1)
        if self._err and time.monotonic() > self._reported + REPORT_SECONDS:
            self._reported = time.monotonic()
            self._err.line(self.standing())

    def standing(self) -> str:
        statuses = "".join(f" · {number:,} {status}" for status, number in self._statuses.most_common())
        total = count(len(self._batch.entries), "run")
        return f"{self._statuses.total():,} of {total}{statuses} · {spending(self._usage)}"
