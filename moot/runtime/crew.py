"""A crew, and the ways to run it."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import aclosing
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypedDict, Unpack, overload

from moot.compiler.compiled import compile_crew
from moot.compiler.models import Models, with_model
from moot.compiler.outputs import asked_for
from moot.compiler.roster import price_faults
from moot.core.errors import CrewError, Fault, check_keywords
from moot.core.messages import Message, well_formed
from moot.core.result import Output, Result
from moot.core.settings import LOADING
from moot.journal.budget import Budget
from moot.runtime.approvers import Approver
from moot.runtime.handle import Handle, limits_in
from moot.runtime.manager import LocalOptions, RunManager, has_decision
from moot.runtime.runtime import Runtime, default_runtime
from moot.runtime.start import Attachments, RunSource, checked_id, history_in, start_or_repeat, task_for
from moot.runtime.watcher import Callback, kinds_among
from moot.spec.definition import Definition
from moot.spec.loading import find_file, load_file, located, remember_file
from moot.store.damage import passing_over_damage

if TYPE_CHECKING:
    from typing_extensions import TypeForm

    from moot.compiler.report import Report
    from moot.core.labels import Label
    from moot.engine.protocol import Protocol
    from moot.guard.toolkit import Toolkit
    from moot.models.model import Model
    from moot.spec.definition import Agent
    from moot.spec.hints import MemberLike, MixedDict, ToolLike
    from moot.spec.inputs import Input


class Where(TypedDict, total=False):
    """Where a run is kept, and what this process brings to it."""

    store: str | Path | None
    runtime: Runtime | None
    deps: Any
    approver: Approver | None
    on_message: Callback | None
    on_delta: Callback | None


class RunOptions(Where, total=False):
    """The keyword arguments of `run`, `arun`, `stream`, `stream_text` and `start`."""

    inputs: Mapping[str, Any] | None
    attachments: Attachments
    scope: str | None
    run_id: str | None
    thread: str | None
    history: Sequence[Mapping[str, Any]] | None
    budget: Budget | Mapping[str, float] | None


class Crew(Definition):
    """Agents and a protocol, ready to run. One crew serves any number of runs, threads and event loops at once.

    Example:
        ```python
        result = Crew.load("crew.yaml").run("Why is the sky blue?")
        print(result.status, result.output)
        ```
    """

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            name: str | None = "crew",
            description: str | None = None,
            instructions: str | None = None,
            model: str | Model | Mapping[str, Any] | None = None,
            inputs: Mapping[str, Input | str | Sequence[str | float] | Mapping[str, Any] | None]
            | MixedDict
            | None = ...,
            task_labels: Label | Sequence[Label] | None = None,
            approval: Literal["auto"] | None = None,
            tools: Mapping[str, Toolkit | ToolLike | Definition | Mapping[str, Any]] | MixedDict | None = ...,
            agents: Mapping[str, Agent | Definition | MemberLike | Mapping[str, Any] | None] | MixedDict | None = ...,
            protocol: Protocol | str | Mapping[str, Any],
            budget: Budget | Mapping[str, Any] | None = ...,
        ) -> None: ...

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
        remember_file(loaded, document)
        if model and (faults := list(price_faults(loaded))):
            raise CrewError(located(loaded, faults))
        return loaded

    def with_model(self, model: Models) -> Self:
        """A copy in which every agent uses this model. A mapping names agents, and `*` stands for the rest."""
        return with_model(self, model)

    def check(self) -> Report:
        """What it can cost, which calls will wait for a person, and which flows are unsafe. Needs no model or key."""
        from moot.compiler.report import Report

        return Report.of(self)

    # The second overload is for what is not a class, such as `Invoice | None`. Only recent checkers know `TypeForm`.
    @overload
    def run(
        self, task: str = "", *, output: type[Output] | None = None, **options: Unpack[RunOptions]
    ) -> Result[Output]: ...
    @overload
    def run(self, task: str = "", *, output: TypeForm[Output], **options: Unpack[RunOptions]) -> Result[Output]: ...
    def run(self, task: str = "", *, output: Any = None, **options: Unpack[RunOptions]) -> Result[Any]:
        """Run until it stops. Its outcome is returned, not raised. Once it is done, its output is an `output`."""
        return _runtime(options).resources.wait(self.arun(task, output=output, **options))

    @overload
    async def arun(
        self, task: str = "", *, output: type[Output] | None = None, **options: Unpack[RunOptions]
    ) -> Result[Output]: ...
    @overload
    async def arun(
        self, task: str = "", *, output: TypeForm[Output], **options: Unpack[RunOptions]
    ) -> Result[Output]: ...
    async def arun(self, task: str = "", *, output: Any = None, **options: Unpack[RunOptions]) -> Result[Any]:
        """As `run`. Cancelling this interrupts the run, and leaves it resumable."""
        handle = await self._start(task, output, options, deltas=False)
        return await handle.manager.result_or_interrupt()

    async def stream(
        self,
        task: str = "",
        *,
        kinds: Collection[str] | None = None,
        deltas: bool = False,
        output: Any = None,
        **options: Unpack[RunOptions],
    ) -> AsyncGenerator[Message[Any], None]:
        """Run, yielding each message once it is committed. Leaving early interrupts the run."""
        kinds = kinds_among(kinds)
        handle = await self._start(task, output, options, deltas=deltas or "delta" in (kinds or ()))
        try:
            async for message in handle.stream(kinds=kinds, deltas=deltas):
                yield message
        finally:
            await handle.manager.interrupt()

    async def stream_text(
        self,
        task: str = "",
        *,
        field: str | None = None,
        output: Any = None,
        **options: Unpack[RunOptions],
    ) -> AsyncGenerator[str, None]:
        """Run, yielding the words that are meant for the user, as `Handle.stream_text` does.

        Raises RunError, which holds the `result`, if the run stops without being done. Leaving early interrupts it.
        """
        handle = await self.start(task, output=output, **options)
        try:
            async with aclosing(handle.stream_text(field=field)) as pieces:
                async for piece in pieces:
                    yield piece
            (await handle.result()).raise_for_status()
        finally:
            await handle.manager.interrupt()

    @overload
    async def start(
        self, task: str = "", *, output: type[Output] | None = None, **options: Unpack[RunOptions]
    ) -> Handle[Output]: ...
    @overload
    async def start(
        self, task: str = "", *, output: TypeForm[Output], **options: Unpack[RunOptions]
    ) -> Handle[Output]: ...
    async def start(self, task: str = "", *, output: Any = None, **options: Unpack[RunOptions]) -> Handle[Any]:
        """Begin a run that outlives its caller. A `run_id` used before resumes that run if it was interrupted."""
        return Handle(await start_run(self, task, RunSource(), options, output))

    async def _start(self, task: str, output: Any, options: RunOptions, *, deltas: bool) -> Handle[Any]:
        """As `start`, but quicker if no `deltas` are wanted. If an app has overridden that, every run goes its way."""
        if deltas or type(self).start is not _OWN_START:
            return await self.start(task, output=output, **options)
        return Handle(await start_run(self, task, RunSource(no_deltas=True), options, output))

    @overload
    def attach(
        self, run_id: str, *, scope: str | None = None, output: type[Output] | None = None, **where: Unpack[Where]
    ) -> Handle[Output]: ...
    @overload
    def attach(
        self, run_id: str, *, scope: str | None = None, output: TypeForm[Output], **where: Unpack[Where]
    ) -> Handle[Output]: ...
    def attach(
        self, run_id: str, *, scope: str | None = None, output: Any = None, **where: Unpack[Where]
    ) -> Handle[Any]:
        """Reopen one of this crew's runs."""
        check_keywords(where, Where.__optional_keys__)
        return Handle(_manager(self, run_id, scope, output, where))

    @overload
    async def recover(self, *, output: type[Output] | None = None, **where: Unpack[Where]) -> list[Handle[Output]]: ...
    @overload
    async def recover(self, *, output: TypeForm[Output], **where: Unpack[Where]) -> list[Handle[Output]]: ...
    async def recover(self, *, output: Any = None, **where: Unpack[Where]) -> list[Handle[Any]]:
        """Resume, in the background, this crew's runs that were interrupted or whose request has been decided."""
        store = _runtime(where).resources.store(where.get("store"))
        found = await store.runs(crew=self.name, eval="", status="interrupted")
        found += await store.runs(crew=self.name, eval="", status="waiting", decided=True)
        resumed = []
        for run in reversed(found):
            handle = self.attach(run.id, scope=run.scope, output=output, **where)
            with passing_over_damage(run):
                is_due = run.status == "interrupted" or await has_decision(store, run)
                if is_due and await handle.manager.resume(["interrupted", "waiting"]):
                    resumed.append(handle)
        return resumed

    def _further_faults(self, context: Mapping[str, Any]) -> Iterator[Fault]:
        # A nested crew is priced with the one that holds it, and one whose models will be replaced, afterwards.
        if len(LOADING.get()) <= 1 and not context.get("priced_later"):
            yield from price_faults(self)


_OWN_START = Crew.start


async def start_run(
    crew: Definition, text: str, source: RunSource, options: RunOptions, output: Any = None
) -> RunManager:
    """As `Crew.start`, for the faces that must say what the run is part of."""
    check_keywords(options, RunOptions.__optional_keys__)
    task, id = task_for(crew, text, options.get("inputs") or {}, source), options.get("run_id")
    if (history := options.get("history")) is not None:
        task = task.model_copy(update={"history": history_in(history)})
    run = _manager(crew, checked_id(id), options.get("scope"), output, options, source)
    attachments, budget = options.get("attachments") or (), limits_in(options.get("budget"))
    await start_or_repeat(run, task, source, attachments, options.get("thread"), budget, id_is_new=not id)
    return run


def by_name(crews: Iterable[Crew | str | Path]) -> dict[str, Crew]:
    """Those that a server or a worker serves."""
    found: dict[str, Crew] = {}
    for crew in (each if isinstance(each, Crew) else Crew.load(each) for each in crews):
        if found.setdefault(crew.name, crew) is not crew:
            raise CrewError(f"two crews are named '{crew.name}'; give one another `name`")
        if unsafe := compile_crew(crew).unsafe:
            raise CrewError(unsafe)
    return found


def _runtime(where: Where) -> Runtime:
    return where.get("runtime") or default_runtime()


def _manager(
    crew: Definition, id: str, scope: str | None, output: Any, where: Where, source: RunSource | None = None
) -> RunManager:
    if not isinstance(scope, str | None) or well_formed(scope or "") != (scope or ""):
        raise CrewError(f"a scope is text, such as 'user-42', not {scope!r}")
    options = LocalOptions(
        deps=where.get("deps"),
        approver=where.get("approver"),
        on_message=where.get("on_message"),
        on_delta=where.get("on_delta"),
        output=asked_for(output),
        shared=source.shared if source else None,
        samples=source.samples if source else None,
        no_deltas=source.no_deltas if source else False,
    )
    runtime = _runtime(where)
    store = runtime.resources.store(where.get("store"))
    return RunManager(runtime.resources, runtime.executor, store, id, scope or "", crew, options)
