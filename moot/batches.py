"""Many tasks for one crew. Each run's id is made of its row, so the store says which are done."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from moot.bus import digest
from moot.concurrency import work_through
from moot.crew import Crew, Origin, RunOptions
from moot.errors import CrewError, Fault
from moot.evals.casefiles import read_cases, read_lines
from moot.evals.tables import Row, column_name
from moot.launching import go_on
from moot.messages import as_text
from moot.result import Result
from moot.spec.casting import cast_of

VIA = Origin(via="batch")
OWN_COLUMNS = ("task", "id", "scope")
MOST_FAULTS = 20


@dataclass(frozen=True)
class Entry:
    id: str  # the file's, or else the row's number
    run: str
    task: str
    inputs: Mapping[str, Any]
    scope: str


class Batch:
    """`options` are for every run, and a row's own inputs and scope come first. `run_id` names the batch."""

    def __init__(self, crew: Crew, file: Path, options: RunOptions) -> None:
        self._crew, self._options, self._given = crew, options, options.get("inputs") or {}
        self._name = digest(options.get("run_id") or file.name, crew.name)[:8]
        self.kept = 0  # the rows that an earlier go had finished
        self._columns = {column_name(name): name for name in crew.inputs}
        rows = self._rows(file)
        names = {name for row in rows for name in row.cells}
        self.unused, self._has_tasks = sorted(names - {*OWN_COLUMNS, *self._columns}), "task" in names
        if (
            self.unused
            and not self._has_tasks
            and not any(crew.inputs[self._columns[n]].required for n in names & self._columns.keys())
        ):
            raise CrewError(
                f"{file.name} has no column `task`; give that name to one of {', '.join(self.unused)[:200]}"
            )
        self.entries, faults, seen = list[Entry](), [], Counter[str]()
        for number, row in enumerate(rows, 1):
            try:
                self.entries.append(self._entry(number, row.cells, seen))
            except CrewError as error:
                faults.append(
                    Fault((), "; ".join(str(each._replace(file=None, line=None)) for each in error.faults), row.place)
                )
            if len(faults) == MOST_FAULTS:
                break
        if faults:
            raise CrewError(faults)

    async def run(self, options: RunOptions, concurrency: int, tell: Callable[[int, Result], None]) -> None:
        """At most so many are under way at once. `tell` gets each one's index and result as it ends."""

        async def finish(index: int) -> None:
            tell(index, await self._finish(self.entries[index], self._options | options))

        await work_through(range(len(self.entries)), finish, concurrency)

    def _rows(self, file: Path) -> list[Row]:
        if file.suffix.lower() == ".txt":
            return read_lines(file, "task")
        inputs = self._crew.inputs
        needed = [column for column, name in self._columns.items() if inputs[name].required and name not in self._given]
        numbers = [column for column, name in self._columns.items() if inputs[name].is_number]
        return read_cases(file, needed=needed, known=[*OWN_COLUMNS, *self._columns], numeric=numbers)

    def _entry(self, number: int, cells: Mapping[str, Any], seen: Counter[str]) -> Entry:
        inputs = {**self._given, **{name: cells[column] for column, name in self._columns.items() if column in cells}}
        scope = as_text(cells.get("scope")) or self._options.get("scope") or ""
        if self._has_tasks and "task" not in cells:
            raise CrewError("its task is blank; fill it in, or remove the row")
        task = self._crew._task(as_text(cells.get("task")), inputs, VIA)
        cast_of(self._crew).refuse_unfit(scope)
        content = digest(
            as_text(cells.get("id")), task.text, {name: task.inputs[name] for name in sorted(inputs)}, scope
        )
        seen[content] += 1  # rows that are alike are each run
        run = f"{self._name}-{digest(content, seen[content])}"
        return Entry(as_text(cells.get("id", number)), run, task.text, inputs, scope)

    async def _finish(self, entry: Entry, options: RunOptions) -> Result:
        """A row that was begun before is not begun again, even if the crew has been mended since."""
        handle = self._crew.attach(entry.run, scope=entry.scope, runtime=options.get("runtime"))
        if earlier := await handle._store.runs(id=entry.run, scope=entry.scope):
            budget = options.get("budget")
            await go_on(handle, ["interrupted", "queued", "failed", *["stopped"] * bool(budget)], budget)
            self.kept += earlier[0].status == "done"
        else:
            own = RunOptions(run_id=entry.run, inputs=entry.inputs, scope=entry.scope)
            handle = await self._crew._start(entry.task, VIA, options | own)
        result = await handle._result_or_interrupt()
        return await handle.result() if result.status == "running" else result
