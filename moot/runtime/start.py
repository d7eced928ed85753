"""From what a caller gives to a run under way: its task, inputs, attachments and thread."""

from __future__ import annotations

import re
import secrets
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from moot.agents.samples import Samples
from moot.compiler.compiled import compile_crew
from moot.compiler.scans import refuse_unreadable_scans
from moot.core.concurrency import call_off_loop
from moot.core.errors import CrewError, RunError
from moot.core.messages import MAX_BYTES, Attachment, Quote, Said, Status, Task, well_formed
from moot.core.origins import Origin
from moot.core.paths import ROOT
from moot.core.records import changed
from moot.core.result import run_task
from moot.guard.marks import labels_of_file, labels_of_text
from moot.journal.budget import Account
from moot.journal.journal import Journal
from moot.runtime.manager import Limits, RunManager
from moot.spec.definition import Definition
from moot.spec.inputs import accept_inputs
from moot.spec.loading import located

Attachments = Sequence[str | Path | Attachment]


@dataclass(frozen=True)
class RunSource:
    """What a run is part of, when the operator did not simply start it."""

    eval: str | None = None
    simulated: bool = False
    shared: Account | None = None
    via: str | None = None  # "serve", "batch" or "interop", whose tasks are untrusted
    file: Path | None = None  # the one that its task and inputs were read from
    injected: bool = False
    samples: Samples | None = None
    follows: tuple[str, ...] = ()  # as `Task.follows`
    no_deltas: bool = False  # as `LocalOptions.no_deltas`


def task_for(crew: Definition, text: str, inputs: Mapping[str, Any], source: RunSource) -> Task:
    """A run's own task. Raises CrewError if the crew cannot take it."""
    if not isinstance(text, str):
        raise CrewError(f"a task is text, not {type(text).__name__}; other values go in `inputs`")
    if len(text) > MAX_BYTES or len((text := well_formed(text)).encode()) > MAX_BYTES:
        raise CrewError("the task is over the limit of 20 MB")
    if not text.strip() and crew.protocol.needs_task():
        raise CrewError(f"{crew.name} needs a task: say what it is to work on")
    try:
        accepted = accept_inputs(crew.inputs, inputs)
    except CrewError as error:
        raise CrewError(located(crew, error.faults)) from None
    fingerprint = compile_crew(crew).fingerprint
    return Task(
        text=text,
        inputs=accepted,
        crew=fingerprint,
        eval=source.eval,
        simulated=source.simulated,
        injected=source.injected,
        via=source.via,
        follows=source.follows,
    )


def history_in(given: Sequence[Mapping[str, Any]]) -> tuple[Said, ...]:
    """What a caller gave as `history=`. Raises CrewError."""
    form = 'such as {"role": "user", "content": "Hello"}'
    if isinstance(given, str | Mapping) or not isinstance(given, Sequence):
        raise CrewError(f"`history` is a list of messages, {form}")
    history, size = [], 0
    for index, message in enumerate(given):
        if not isinstance(message, Mapping) or not isinstance(content := message.get("content"), str):
            raise CrewError(f"history[{index}]: expected a message whose content is text, {form}")
        if (role := message.get("role")) not in ("user", "assistant"):
            remedy = "; put instructions in the crew" if role in ("system", "developer") else "; leave it out"
            raise CrewError(f"history[{index}]: the role is 'user' or 'assistant', not {role!r}{remedy}")
        if (size := size + len(content)) > MAX_BYTES:
            raise CrewError("the history is over the limit of 20 MB")
        if content.strip():
            history.append(Said(role=role, content=well_formed(content)))
    return tuple(history)


async def start_or_repeat(
    run: RunManager,
    task: Task,
    source: RunSource,
    attachments: Attachments,
    thread: str | None,
    budget: Limits,
    *,
    id_is_new: bool,
) -> None:
    """Start the run. If its id has been used for the same work, take that run up again if it was abandoned."""
    assert run.crew
    listed = [attachments] if isinstance(attachments, str | Path | Attachment) else attachments
    files = [each if isinstance(each, Attachment) else await call_off_loop(Attachment.read, each) for each in listed]
    refuse_unreadable_scans(run.crew, files)
    if not isinstance(budget, Mapping):
        raise CrewError('a budget is a mapping, such as {"calls": 5}')
    task = _completed(task, run, thread)
    journal, declared = Journal(run.id, run.store), run.crew.task_labels
    seen = [await _receive_file(journal, n, listed[n - 1], file, declared) for n, file in enumerate(files, 1)]
    marked = await labels_of_file(run.store, source.file) if source.file else ()
    origin = Origin.task(declared, from_outside=bool(task.via), marked=marked)
    journal.receive(
        "task", ROOT, task.model_copy(update={"sees": tuple(seen)}) if seen else task, origin, to=run.crew.name
    )
    for file in files:
        if file.left_out:
            journal.warn(f"not all of the attachment {file.name} is read; it holds {' and '.join(file.left_out)}")
    known = not id_is_new and await run.store.runs(id=run.id, scope=run.scope)
    if known or not await run.start(journal, Status(status="running", budget=dict(budget))):
        await _refuse_another_use(run, run.crew, task, files)
        await run.resume(run.executor.abandoned, budget)


def checked_id(run_id: str | None) -> str:
    """The id that a caller gave, or else a new one."""
    if run_id is not None and not re.fullmatch(r"[^\x00-\x1f\x7f/\ud800-\udfff]{1,200}", run_id):
        raise CrewError("a run id is 1 to 200 printable characters, with no '/'")
    return run_id or secrets.token_hex(6)


def _completed(task: Task, run: RunManager, thread: str | None) -> Task:
    """With what a later process must know of how it was started."""
    changes: dict[str, Any] = {"today": date.today().isoformat()}
    if run.options.deps is not None:
        changes["deps"] = True
    if shape := run.options.output:
        changes |= {"reply": shape.name, "output": shape.value_schema}
    if thread is not None:
        if not isinstance(thread, str) or not 0 < len(thread) <= 200 or not thread.isprintable():
            raise CrewError("a thread's name is 1 to 200 printable characters")
        changes["thread"] = thread
    return changed(task, **changes)


async def _receive_file(
    journal: Journal, number: int, given: str | Path | Attachment, file: Attachment, declared: Collection[str] | None
) -> Quote:
    marked = await labels_of_text(journal.store, file.text)
    if not isinstance(given, Attachment):
        marked |= await labels_of_file(journal.store, Path(given))
    origin = Origin.attachment(declared, marked=marked)
    attached = journal.receive("attachment", ROOT.work(f"attachment.{number}"), file, origin)
    return Quote(id=attached.id, heading=f"Attachment: {file.name}")


async def _refuse_another_use(run: RunManager, crew: Definition, task: Task, files: list[Attachment]) -> None:
    stored = await run.stored()
    messages = await run.store.messages(stored)
    first = run_task(messages).body
    for what, same in {
        "another crew": await compile_crew(crew).began(first, run.store, stored.key),
        "another task": first.text == task.text,
        "another thread": first.thread == task.thread,
        "another history": (first.history, first.follows) == (task.history, task.follows),
        "another output type": first.reply == task.reply,
        "other inputs": first.inputs == task.inputs,
        "other attachments": [message.body for message in messages if message.kind == "attachment"] == files,
    }.items():
        if not same:
            raise RunError(f"the run id '{run.id}' was used with {what}; choose a new id")
