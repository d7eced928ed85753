"""A crew, and the ways to run it."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack

from moot.budget import Account
from moot.bus import Bus
from moot.errors import CrewError, RunError, unknown
from moot.execution import Approver
from moot.handle import Callback, Handle, Host, checked_id
from moot.labels import UNTRUSTED
from moot.launching import begin, decided, go_on
from moot.messages import MAX_BYTES, Attachment, Message, Quote, Status, Task, well_formed
from moot.models.model import Model
from moot.outputs import asked_for
from moot.result import Output, Result
from moot.runtime import Runtime, default_runtime
from moot.spec.casting import cast_of
from moot.spec.definition import Definition
from moot.spec.inputs import accept_inputs
from moot.spec.loading import find_file, load_file
from moot.spec.recasting import with_models
from moot.spec.roster import price_faults
from moot.threads import post_history
from moot.watching import refuse_misspelt

if TYPE_CHECKING:
    from moot.analysis.report import Report

Models = str | Model | Mapping[str, str | Model]


class Where(TypedDict, total=False):
    store: str | Path | None
    runtime: Runtime | None
    deps: Any
    approver: Approver | None
    on_message: Callback | None
    on_delta: Callback | None


class RunOptions(Where, total=False):
    inputs: Mapping[str, Any] | None
    attachments: Sequence[str | Path | Attachment]
    scope: str | None
    run_id: str | None
    thread: str | None
    budget: Mapping[str, float] | None


@dataclass(frozen=True)
class Origin:
    """What a run is part of, when the operator did not simply start it."""

    eval: str | None = None
    simulated: bool = False
    shared: Account | None = None
    via: str | None = None  # "serve", "batch" or "interop", whose tasks are untrusted


class Crew(Definition):
    """Immutable: one crew serves any number of runs, threads and event loops at once."""

    @classmethod
    def load(cls, crew: str | Path, *, model: Models | None = None) -> Self:
        """Read a crew file, or a ready crew by name. `model` is as for `with_model`."""
        try:
            path = find_file("crew", crew)
        except (ValueError, OSError) as problem:
            raise CrewError(str(problem)) from None
        loaded, document = load_file(cls, path, {"priced_later": bool(model)})
        if model:
            loaded = loaded.with_model(model)
            if faults := list(price_faults(loaded)):
                raise CrewError(map(document.locate, faults))
        loaded.__dict__["_document"] = document
        return loaded

    def with_model(self, model: Models) -> Self:
        """A copy in which every agent uses this model. A mapping names agents, and `*` stands for the rest."""
        named = model if isinstance(model, Mapping) else {"*": model}
        try:
            models = {name: Model(name=each) if isinstance(each, str) else each for name, each in named.items()}
        except CrewError as error:
            raise CrewError(fault._replace(location=("model",)) for fault in error.faults) from None
        return with_models(self, models.pop("*", None), models)

    def check(self) -> Report:
        """What it can cost, which calls will wait for a person, and which flows are unsafe. Needs no model or key."""
        from moot.analysis.report import report_on

        return report_on(self)

    def run(
        self, task: str = "", *, output: type[Output] | None = None, **options: Unpack[RunOptions]
    ) -> Result[Output]:
        """Run until it stops. Its outcome is returned, not raised. Once it is done, its output is an `output`."""
        return (options.get("runtime") or default_runtime())._wait(self.arun(task, output=output, **options))

    async def arun(
        self, task: str = "", *, output: type[Output] | None = None, **options: Unpack[RunOptions]
    ) -> Result[Output]:
        """As `run`. Cancelling this interrupts the run, and leaves it resumable."""
        return await (await self.start(task, output=output, **options))._result_or_interrupt()

    async def stream(
        self,
        task: str = "",
        *,
        kinds: Collection[str] | None = None,
        deltas: bool = False,
        output: type[Any] | None = None,
        **options: Unpack[RunOptions],
    ) -> AsyncGenerator[Message[Any], None]:
        """Run, yielding each message once it is committed. Leaving early interrupts the run."""
        refuse_misspelt(kinds)
        handle = await self.start(task, output=output, **options)
        try:
            async for message in handle.stream(kinds=kinds, deltas=deltas):
                yield message
        finally:
            await handle._interrupt()

    async def start(
        self, task: str = "", *, output: type[Output] | None = None, **options: Unpack[RunOptions]
    ) -> Handle[Output]:
        """Begin a run that outlives its caller. A `run_id` used before resumes that run if it was interrupted."""
        if strangers := options.keys() - RunOptions.__optional_keys__:
            raise TypeError(unknown("keyword argument", strangers.pop(), sorted(RunOptions.__optional_keys__)))
        return await self._start(task, Origin(), options, output)

    async def _start(self, task: str, origin: Origin, options: RunOptions, output: Any = None) -> Handle:
        given = self._task(task, options.get("inputs") or {}, origin)
        files = _attachments(options.get("attachments") or ())
        run_id, budget = options.get("run_id"), options.get("budget") or {}
        if not isinstance(budget, Mapping):
            raise CrewError('a budget is a mapping, such as {"calls": 5}')
        where: Any = {key: options.get(key) for key in Where.__optional_keys__}
        handle = self.attach(checked_id(run_id), scope=options.get("scope"), output=output, **where)
        handle._host = replace(handle._host, shared=origin.shared)
        if handle._host.deps is not None:
            given = given.model_copy(update={"deps": True})
        if shape := handle._host.output:
            given = given.model_copy(update={"reply": shape.name, "output": shape.value_schema})
        bus = Bus(handle.id, handle._store)
        labels = (UNTRUSTED,) if self.task_labels is None else self.task_labels
        attached = [
            bus.post("attachment", f"#attachment.{n}", file, sender="user", labels=labels)
            for n, file in enumerate(files, 1)
        ]
        quotes = tuple(Quote(id=message.id, heading=f"Attachment: {message.body.name}") for message in attached)
        if (thread := options.get("thread")) is not None:
            if not isinstance(thread, str) or not 0 < len(thread) <= 200 or not thread.isprintable():
                raise CrewError("a thread's name is 1 to 200 printable characters")
            quotes = (*await post_history(bus, self.name, handle.scope, thread), *quotes)
            given = given.model_copy(update={"thread": thread})
        seeing = given.model_copy(update={"sees": quotes}) if quotes else given
        bus.post(
            "task", "", seeing, sender="user", to=self.name, labels=labels if origin.via else self.task_labels or ()
        )
        known = run_id and await handle._store.runs(id=handle.id, scope=handle.scope)
        if known or not await begin(handle, self, bus, Status(status="running", budget=dict(budget))):
            await _refuse_another_use(handle, given, files)
            await go_on(handle, ["interrupted", *["queued"] * bool(handle._runtime._executor)], budget)
        return handle

    def attach(
        self, run_id: str, *, scope: str | None = None, output: type[Output] | None = None, **where: Unpack[Where]
    ) -> Handle[Output]:
        """Reopen one of this crew's runs."""
        if not isinstance(scope, str | None) or well_formed(scope or "") != (scope or ""):
            raise CrewError(f"a scope is text, such as 'user-42', not {scope!r}")
        runtime = where.get("runtime") or default_runtime()
        store = runtime._store(where.get("store"))
        brought: Any = {key: value for key, value in where.items() if key not in ("runtime", "store")}
        return Handle(runtime, store, run_id, scope or "", self, Host(output=asked_for(output), **brought))

    async def recover(self, *, output: type[Output] | None = None, **where: Unpack[Where]) -> list[Handle[Output]]:
        """Resume, in the background, this crew's runs that were interrupted or whose request has been decided."""
        store = (where.get("runtime") or default_runtime())._store(where.get("store"))
        found = await store.runs(crew=self.name, eval="", status="interrupted")
        found += [
            run for run in await store.runs(crew=self.name, eval="", status="waiting") if await decided(store, run)
        ]
        handles = [self.attach(run.id, scope=run.scope, output=output, **where) for run in reversed(found)]
        return [handle for handle in handles if await go_on(handle, ["interrupted", "waiting"])]

    def _task(self, text: str, inputs: Mapping[str, Any], origin: Origin) -> Task:
        if not isinstance(text, str):
            raise CrewError(f"a task is text, not {type(text).__name__}; other values go in `inputs`")
        if len(text) > MAX_BYTES or len((text := well_formed(text)).encode()) > MAX_BYTES:
            raise CrewError("the task is over the limit of 20 MB")
        if not text.strip() and self.protocol.needs_task():
            raise CrewError(f"{self.name} needs a task: say what it is to work on")
        try:
            accepted = accept_inputs(self.inputs, inputs)
        except CrewError as error:
            document = self.__dict__.get("_document")
            raise CrewError(document.locate(f) if document and f.location else f for f in error.faults) from None
        crew = cast_of(self).fingerprint
        return Task(text=text, inputs=accepted, crew=crew, eval=origin.eval, simulated=origin.simulated, via=origin.via)


def by_name(crews: Iterable[Crew | str | Path]) -> dict[str, Crew]:
    """Those that a server or a worker serves."""
    found: dict[str, Crew] = {}
    for crew in (each if isinstance(each, Crew) else Crew.load(each) for each in crews):
        if found.setdefault(crew.name, crew) is not crew:
            raise CrewError(f"two crews are named '{crew.name}'; give one another `name`")
        if unsafe := cast_of(crew).unsafe:
            raise CrewError(unsafe)
    return found


def _attachments(given: Sequence[str | Path | Attachment]) -> list[Attachment]:
    listed = [given] if isinstance(given, str | Path | Attachment) else given
    return [each if isinstance(each, Attachment) else Attachment.read(each) for each in listed]


async def _refuse_another_use(handle: Handle, task: Task, files: list[Attachment]) -> None:
    messages = await handle._store.messages(await handle._stored())
    first = next(message.body for message in messages if message.kind == "task")
    for what, same in {
        "another crew": first.crew == task.crew,
        "another task": first.text == task.text,
        "another thread": first.thread == task.thread,
        "another output type": first.reply == task.reply,
        "other inputs": first.inputs == task.inputs,
        "other attachments": [message.body for message in messages if message.kind == "attachment"] == files,
    }.items():
        if not same:
            raise RunError(f"the run id '{handle.id}' was used with {what}; choose a new id")
