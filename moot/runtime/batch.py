"""Many tasks for one crew. Each run's id is made of its row, so the store says which are done."""

from __future__ import annotations

import asyncio
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from moot.compiler.compiled import compile_crew
from moot.core.concurrency import call_off_loop, work_through
from moot.core.digest import digest
from moot.core.errors import CrewError, Fault, MootError
from moot.core.messages import Attachment, Usage, as_text, well_formed
from moot.core.result import LIVE, Result
from moot.documents.rows import read_cases, read_lines
from moot.documents.tables import Row, column_name
from moot.runtime.batch_files import UnreadableFile, checked_path, content_of, files_in, files_named
from moot.runtime.crew import Crew, RunOptions, start_run
from moot.runtime.handle import limits_in
from moot.runtime.manager import RunManager
from moot.runtime.start import Attachments, RunSource, task_for
from moot.store.damage import Damaged

VIA = RunSource(via="batch", no_deltas=True)
OWN_COLUMNS = ("task", "id", "scope")
ATTACHMENTS = "attachments"  # a column of ours, unless the crew has an input of that name
FILE_TASK = "Work on what is attached."  # for a crew that needs a task, when a row has only files
MOST_FAULTS = 20
STOP_SECONDS = 10  # how long workers have to give up a batch's runs


@dataclass(frozen=True)
class Entry:
    """One row of a batch, and the id of its run, unless attachments call for another."""

    id: str  # the file's, or else the row's number
    run: str
    task: str
    inputs: Mapping[str, Any]
    scope: str
    files: Sequence[str]  # to attach, relative to the batch's folder
    columns: Mapping[str, Any]  # what a table of results shows of the row


class Batch:
    """The rows of a file, or the files of a folder.

    `options` are for every run, and a row's own inputs and scope come first. `run_id` names the batch. `task` is for
    rows that have files and no task. `outputs` are where the results go, which are not among a folder's files.
    """

    def __init__(
        self, crew: Crew, path: Path, options: RunOptions, task: str = "", outputs: Collection[Path] = ()
    ) -> None:
        self._crew, self._options, self._given, self._task = crew, options, options.get("inputs") or {}, task
        self._is_folder = os.path.isdir(path)  # noqa: PTH112 (Path.is_dir may raise)
        self.folder = path if self._is_folder else path.parent
        self.name = path.resolve().name if self._is_folder else path.name
        self._name = digest(options.get("run_id") or self.name, crew.name)[:8]
        self._source = VIA if self._is_folder else replace(VIA, file=path)
        self.kept = 0  # the rows that an earlier go had finished
        self.not_stopped: list[str] = []  # the runs that workers did not give up when the batch was interrupted
        self.unused: list[str] = []  # the columns that the crew has no input for
        self._columns = {column_name(name): name for name in crew.inputs}
        self.entries = self._of_folder(outputs) if self._is_folder else self._of_file(path)

    async def run(self, options: RunOptions, concurrency: int, tell: Callable[[int, Result], None]) -> None:
        """At most so many are under way at once. `tell` gets each one's index and result as it ends.

        Cancelling this interrupts the runs that are under way, also on workers.
        """
        options = self._options | options
        on_workers: dict[int, tuple[RunManager, asyncio.Task[RunManager]]] = {}

        async def finish(index: int) -> None:
            entry = self.entries[index]
            try:
                run = await self._find(entry, options)
                if run.executor.outlives_caller:
                    # It is never left half handed over, or it could reach a worker after the rest were stopped.
                    on_workers[index] = run, asyncio.create_task(self._begin(run, entry, options))
                    run = await asyncio.shield(on_workers[index][1])
                else:
                    run = await self._begin(run, entry, options)
                result = await run.result_or_interrupt()
                result = await run.result(wait=True) if result.status == "running" else result
            except Damaged as error:
                result = Result(run=run.id, status="failed", reason=str(error), usage=Usage())
            except UnreadableFile as error:
                result = Result(run="", status="failed", reason=well_formed(str(error)), usage=Usage(usd=0))
            on_workers.pop(index, None)
            tell(index, result)

        try:
            await work_through(range(len(self.entries)), finish, concurrency)
        except asyncio.CancelledError:
            await asyncio.gather(*(self._take_back(*each) for each in on_workers.values()))
            raise

    def _rows(self, file: Path) -> list[Row]:
        if file.suffix.lower() == ".txt":
            return read_lines(file, "task")
        inputs, known = self._crew.inputs, [*OWN_COLUMNS, ATTACHMENTS, *self._columns]
        needed = [column for column, name in self._columns.items() if inputs[name].required and name not in self._given]
        numbers = [column for column, name in self._columns.items() if inputs[name].is_number]
        return read_cases(file, needed=needed, known=known, numeric=numbers)

    def _of_folder(self, outputs: Collection[Path]) -> list[Entry]:
        common = self._entry("", {}, [], Counter(), self._task_for_files)
        return [
            replace(common, id=well_formed(name), files=[name], columns={"file": well_formed(name)})
            for name in files_in(self.folder, outputs)
        ]

    def _of_file(self, file: Path) -> list[Entry]:
        rows = self._rows(file)
        names = {name for row in rows for name in row.cells}
        has_files = ATTACHMENTS in names and ATTACHMENTS not in self._columns
        self._check_columns(names, has_files=has_files)
        entries, faults, seen = [], [], Counter[str]()
        for number, (place, cells) in enumerate(rows, 1):
            files = files_named(cells.get(ATTACHMENTS), self.folder) if has_files else []
            try:
                if "task" in names and "task" not in cells:
                    raise CrewError("its task is blank; fill it in, or remove the row")
                if has_files and not (files or "task" in names or self._task) and self._task_for_files:
                    raise CrewError("it has no attachments and no task; name a file, or remove the row")
                entries.append(self._entry(str(number), cells, files, seen, self._task_for_files if files else ""))
            except CrewError as error:
                problem = "; ".join(str(each._replace(file=None, line=None)) for each in error.faults)
                faults.append(Fault((), problem, place))
            if len(faults) == MOST_FAULTS:
                break
        if faults:
            raise CrewError(faults)
        return entries

    def _check_columns(self, names: set[str], *, has_files: bool) -> None:
        self.unused = sorted(names - {*OWN_COLUMNS, ATTACHMENTS, *self._columns})
        if self._task and ("task" in names or not has_files):
            raise CrewError(
                f"{self.name} takes the place of a TASK; a TASK goes with a folder, "
                "or with a file that has a column `attachments` and no column `task`"
            )
        has_inputs = any(self._crew.inputs[self._columns[name]].required for name in names & self._columns.keys())
        if self.unused and not ("task" in names or has_inputs or has_files):
            unused = ", ".join(self.unused)[:200]
            raise CrewError(f"{self.name} has no column `task`; give that name to one of {unused}")

    @cached_property
    def _task_for_files(self) -> str:
        return FILE_TASK if self._crew.protocol.needs_task() else ""

    def _entry(
        self, number: str, cells: Mapping[str, Any], files: list[str], seen: Counter[str], if_no_task: str
    ) -> Entry:
        inputs = {**self._given, **{name: cells[column] for column, name in self._columns.items() if column in cells}}
        scope = as_text(cells.get("scope")) or self._options.get("scope") or ""
        text = as_text(cells.get("task")) or self._task
        task = task_for(self._crew, text or if_no_task, inputs, VIA)
        compile_crew(self._crew).check_safety(scope)
        accepted = {name: task.inputs[name] for name in sorted(inputs)}
        content = digest(as_text(cells.get("id")), well_formed(text), accepted, scope, *files)
        seen[content] += 1  # rows that are alike are each run
        run, id = f"{self._name}-{digest(content, seen[content])}", as_text(cells.get("id", number))
        typed = {column: accepted[name] for column, name in self._columns.items() if column in cells}
        return Entry(id, run, task.text, inputs, scope, files, {"id": id, **cells, **typed})

    @cached_property
    def _shared_files(self) -> Attachments:
        """Those that every run is given."""
        given = self._options.get("attachments") or ()
        return [given] if isinstance(given, str | Path | Attachment) else given

    @cached_property
    def _shared_contents(self) -> list[str]:
        return _contents(each if isinstance(each, Attachment) else Attachment.read(each) for each in self._shared_files)

    def _paths(self, entry: Entry) -> list[Path]:
        return [checked_path(self.folder, name, from_cell=not self._is_folder) for name in entry.files]

    async def _find(self, entry: Entry, options: RunOptions) -> RunManager:
        """A row's run, begun or not. Its id is made of the attachments too, unless the row's own id has just those."""

        def run_of(id: str) -> RunManager:
            return self._crew.attach(id, scope=entry.scope, runtime=options.get("runtime")).manager

        attached = self._shared_contents
        if entry.files:
            own = [await call_off_loop(content_of, path) for path in self._paths(entry)]
            return run_of(f"{self._name}-{digest(entry.run, attached, entry.files, own)}")
        plain, other = run_of(entry.run), run_of(f"{self._name}-{digest(entry.run, attached)}")
        if await other.store.runs(id=other.id, scope=entry.scope):
            return other
        for stored in await plain.store.runs(id=plain.id, scope=entry.scope):
            with suppress(Damaged):  # which is reported when it is read
                messages = await plain.store.messages(stored, brief=True)
                if _contents(each.body for each in messages if each.kind == "attachment") != attached:
                    return other
            return plain
        return other if attached else plain

    async def _begin(self, run: RunManager, entry: Entry, options: RunOptions) -> RunManager:
        """A row that was begun before is not begun again, even if the crew has been mended since."""
        if not (earlier := await run.store.runs(id=run.id, scope=entry.scope)):
            own = RunOptions(run_id=run.id, inputs=entry.inputs, scope=entry.scope)
            files = self._paths(entry)
            own["attachments"] = [*files, *self._shared_files]
            try:
                return await start_run(self._crew, entry.task, self._source, options | own)
            except CrewError as error:
                if not files:
                    raise
                # What would fail every row alike, such as a missing key, ends the batch.
                crew = run.executor.prepare(self._crew)
                crew.budgets(limits_in(options.get("budget")))
                run.executor.check_keys(crew.models)
                raise UnreadableFile(str(error)) from None
        budget, unfinished = limits_in(options.get("budget")), ["interrupted", "queued", "failed"]
        await run.resume([*unfinished, "stopped"] if budget else unfinished, budget)
        if earlier[0].status == "done":
            self.kept += 1
        return run

    async def _take_back(self, run: RunManager, beginning: asyncio.Task[RunManager]) -> None:
        """Stop a run that workers have. It is left interrupted, since a batch leaves a cancelled one as it is."""
        try:
            async with asyncio.timeout(STOP_SECONDS):
                await beginning
                await run.end(["queued"], "interrupted", "it was interrupted")
                if (stored := await run.stored()).status in LIVE:
                    await run.store.request_cancel(stored.key)
                    await run.watcher.until_not(LIVE)
                    await run.end(["cancelled"], "interrupted", "it was interrupted")
        except (TimeoutError, MootError):
            self.not_stopped.append(run.id)


def _contents(files: Iterable[Attachment]) -> list[str]:
    def content(file: Attachment) -> str:
        # Stored ids are made of the first three alone, so any other field counts only if it is set.
        others = file.model_dump(exclude={"name", "text", "image", "media_type"}, exclude_defaults=True)
        return digest(file.name, file.text, file.image, *others.items())

    return list(map(content, files))
