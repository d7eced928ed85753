"""Gets a crew ready to play, and refuses one that cannot."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from pydantic import BaseModel

from moot.agents.member import Member, Team, fitted
from moot.agents.remote_agent import RemoteAgent
from moot.agents.session import Session
from moot.agents.threads import DEFAULT_WINDOW, calls_in_thread, open_history
from moot.compiler.fingerprint import fingerprint_of, first_fingerprint_of, is_stored_as
from moot.compiler.members import member_of, members_of
from moot.compiler.outputs import RESTATER, restated, shape_in
from moot.compiler.roster import all_agents, budgets_of, models_of, price_faults, remotes_of
from moot.core.errors import CrewError, Fault, StepError, unknown
from moot.core.messages import Message, Task, plain
from moot.core.origins import Origin
from moot.core.restoring import output_as
from moot.core.shapes import Shape
from moot.core.storable import check_storable
from moot.core.templates import names_in
from moot.engine.outline import LabelTracker, name_of
from moot.engine.protocol import Protocol
from moot.engine.run import Run, open_run
from moot.guard.grants import Grant
from moot.journal.budget import DEFAULT_CALLS, RUN, Budget
from moot.journal.journal import Outcome
from moot.memory.settings import Memory
from moot.models.model import Model
from moot.models.vendors import default_model
from moot.spec.definition import Agent, Definition
from moot.spec.inputs import accept_inputs
from moot.store import Store


def compile_crew(crew: Definition) -> CompiledCrew:
    """The compiled form of a crew, which is made once and kept on it."""
    compiled: CompiledCrew | None = crew.__dict__.get("_compiled")
    if compiled is None or compiled.crew is not crew:  # a copy of a crew carries the original's
        compiled = crew.__dict__["_compiled"] = CompiledCrew(crew)
    return compiled


class CompiledCrew:
    """What every run of a crew needs, worked out once."""

    def __init__(self, crew: Definition) -> None:
        self.crew, self.name = crew, crew.name
        named = [model for _, model in models_of(crew)]
        self.models = tuple({id(model): model for model in named if model}.values())
        self._lacks_model = None in named
        self._by_default: dict[str, CompiledCrew] = {}

    def ready(self) -> CompiledCrew:
        """This crew, with the environment's model for agents that have none."""
        if not self._lacks_model:
            return self
        name = default_model()
        if name not in self._by_default:
            self._by_default[name] = CompiledCrew(self.crew.model_copy(update={"model": Model(name=name)}))
        return self._by_default[name]

    def ready_if_possible(self) -> CompiledCrew:
        """As `ready`, for a report that can do without a model."""
        try:
            return self.ready()
        except CrewError:
            return self

    @cached_property
    def fingerprint(self) -> str:
        """Changes with any edit that could change what the crew does, but for its models and budgets."""
        return fingerprint_of(self.crew)

    @cached_property
    def first_fingerprint(self) -> str:
        """What the first release stored for it."""
        return first_fingerprint_of(self.crew)

    def is_stored_as(self, definition: str) -> bool:
        """Whether a run's stored copy of its crew is this one."""
        return is_stored_as(self.crew, definition)

    async def began(self, task: Task, store: Store, key: int) -> bool:
        """Whether the run with this task and key was begun by this very crew."""
        if task.crew == self.fingerprint:
            return True
        return task.crew == self.first_fingerprint and self.is_stored_as(await store.definition(key))

    @cached_property
    def members(self) -> Mapping[str, Member]:
        """Its members, by name."""
        return members_of(self.crew, None)

    @cached_property
    def stored(self) -> str:
        """Its definition as JSON, which is kept with each run."""
        return self.crew.model_dump_json()

    @cached_property
    def _budgets(self) -> dict[str, Budget]:
        if faults := list(price_faults(self.crew)):
            raise CrewError(faults)
        run = self.crew.budget
        return {
            RUN: run.model_copy(update={"calls": DEFAULT_CALLS}) if run.calls is None else run,
            **dict(budgets_of(self.crew)),
        }

    @cached_property
    def grants(self) -> list[Grant]:
        """Every agent's tools, nested crews' too."""
        return [grant for crew, agent in all_agents(self.crew) for grant in crew.grants_of(agent)]

    @cached_property
    def unsafe(self) -> list[Fault]:
        """The flows that keep it from running."""
        if not any(grant.scope.skips_approval for grant in self.grants):  # the defaults are safe, and need no graph
            return []
        from moot.compiler.flows import Flows
        from moot.compiler.safety import Safety

        return [Fault((), str(flow)) for flow in Safety(Flows(self.crew)).unsafe]

    @cached_property
    def memories(self) -> list[Memory]:
        """The settings of those agents whose memory needs getting ready."""
        found = (agent.memory for _, agent in all_agents(self.crew))
        return [memory for memory in found if memory.knowledge or memory.embeddings]

    @cached_property
    def _remotes(self) -> list[RemoteAgent]:
        return remotes_of(self.crew)

    @cached_property
    def _longest_window(self) -> int:
        return max([DEFAULT_WINDOW, *(agent.memory.window or 0 for _, agent in all_agents(self.crew))])

    def check_requirements(self) -> None:
        """Raise CrewError if a tool would miss something on this machine."""
        if faults := [Fault((), problem) for problem in self.missing_requirements()]:
            raise CrewError(faults)

    def check_inputs(self, task: Message[Task]) -> None:
        """Raise CrewError if one of its own toolkits could not work with this task's inputs."""
        inputs = self._team(task).trusted_inputs if self.crew.tools else {}
        for name, kit in self.crew.tools.items():
            try:
                kit.ready_for(inputs)
            except CrewError as error:
                raise CrewError(f"the tool '{name}': {error}") from None

    def check_ready(self) -> None:
        """Raise CrewError if this process could not serve it: a tool lacks something, or a model's key is missing."""
        self.check_requirements()
        for model in self.models:
            for each in model.chain():
                each.connect()

    def check_safety(self, scope: str) -> None:
        """Raise CrewError if it has an unsafe flow, or a tool needs a scope and the run has none."""
        if self.unsafe:
            raise CrewError(self.unsafe)
        if not scope and self.scoped_tool:
            raise CrewError(
                f"the tool '{self.scoped_tool}' is limited by {{scope}}, and this run has none; give it a scope"
            )

    def missing_requirements(self) -> Iterator[str]:
        """What its tools and its remote members would miss on this machine."""
        for remote in self._remotes:
            try:
                remote.ready()
            except CrewError as error:
                yield f"the remote agent at {remote.url}: {error}"
        for grant in {id(grant.kit): grant for grant in self.grants}.values():
            try:
                grant.kit.ready()
            except CrewError as error:
                yield f"the tool '{grant.name}': {error}"

    @cached_property
    def scoped_tool(self) -> str | None:
        """A tool whose scope uses `{scope}`, if there is one."""
        using = (g.name for g in self.grants for text in g.scope.templates.values() if "scope" in names_in(text))
        return next(using, None)

    async def play(self, session: Session, output: Shape | None = None) -> Outcome:
        """Play its protocol on the run's task. `output` is the caller's own class for the type that it asked for."""
        crew, task = self.crew, session.journal.task
        session.crew_changed = not await self.began(task.body, session.journal.store, session.journal.lease.key)
        team = self._team(task)
        shape = shape_in(task.body, output)
        # The first release copied a thread into its run.
        if (task.body.thread or task.body.history) and not task.body.is_from_first_release:
            journal, window = session.journal, self._longest_window
            session.history = await open_history(journal, session.scope, session.exchanges, crew.task_labels, window)
            if task.body.thread and not journal.fork_of:
                session.tools.calls_in_thread = partial(calls_in_thread, journal, session.scope, session.exchanges)
        run, labels = open_run(crew.protocol, session, team, task, lambda output: output, shape)
        value = await crew.protocol.play(run, task.text)
        is_made = shape and isinstance(value, BaseModel) and type(value).__name__ == shape.name  # even for a stand-in
        value = plain(await self._typed(value, shape, session, team, labels) if shape else value)
        try:
            check_storable(value)
        except ValueError as problem:
            raise StepError(f"the output cannot be stored: {problem}") from None
        origin = Origin.derived(self.name, labels.everything()).validated_by(shape)
        return Outcome(value, origin._replace(validated_as=task.body.reply) if is_made else origin)

    def _team(self, task: Message[Task]) -> Team:
        crew, nest = self.crew, partial(_nest, self.crew)
        return Team(self.members, task.body.inputs, crew.input_labels(task.labels), crew.tools, crew.model, "", nest)

    async def _typed(self, value: Any, shape: Shape, session: Session, team: Team, labels: LabelTracker) -> Any:
        try:
            return output_as(shape, value, session.journal.messages, partial(fitted, shape=shape))
        except ValueError as problem:
            if not self.models:
                raise StepError(f"the output is not the {shape.name} asked for: {problem}") from None
        crew = self.crew.model_copy(update={"instructions": None})
        team = replace(team, members={RESTATER: member_of(crew, RESTATER, Agent(), crew.model or self.models[-1])})
        labels.outline = None  # the protocol is over, and all that it heard may be in its output
        return await restated(
            Run(session, team, name_of(crew.protocol), session.journal.task, labels, shape), plain(value)
        )

    def has_account(self, key: str) -> bool:
        """Whether a limit such as `calls` or `writer.usd` is for the run or for one of its agents."""
        name = key.rpartition(".")[0]
        return name == RUN or name in self._accounts

    @cached_property
    def _accounts(self) -> dict[str, Any]:
        return {**self.crew.agents, **dict(models_of(self.crew)), **self._budgets}

    def budgets(self, changes: Mapping[str, float]) -> dict[str, Budget]:
        """Each account's limits, after changes such as `calls` or `writer.usd`."""
        budgets = dict(self._budgets)
        for key, value in changes.items():
            name, _, limit = key.rpartition(".")
            if not self.has_account(key):
                raise CrewError(f"budget: {unknown('agent', name, filter(None, self._accounts))}")
            try:
                limits: dict[str, Any] = vars(budgets.get(name) or Budget()) | {limit: value}
                budgets[name] = Budget(**limits)
            except CrewError as error:
                raise CrewError(f"budget: {error}") from None
        if any(key.endswith("usd") for key in changes) and (faults := list(price_faults(self.crew, budgets))):
            raise CrewError(faults)
        return budgets


def _nest(crew: Definition, outer: Team, nested: Any, name: str, inputs: Mapping[str, Any]) -> tuple[Protocol, Team]:
    """A nested protocol plays with the same team, and a nested crew with its own. `crew` is the outer team's."""
    if isinstance(nested, Protocol):
        return nested, outer
    if not isinstance(nested, Definition):
        raise TypeError(f"run.play takes a protocol or a crew, not {type(nested).__name__}")
    try:
        accepted = accept_inputs(nested.inputs, inputs)
    except CrewError as error:
        raise StepError(f"{name}: {error}") from None
    model, prefix = nested.model or outer.model, f"{outer.prefix}{name}/"
    inner = nested.nested_in(crew)
    members, labels = members_of(inner, model), inner.input_labels(())
    team = Team(members, accepted, labels, inner.tools, model, prefix, partial(_nest, inner))
    return inner.protocol, team
