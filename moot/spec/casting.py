"""Gets a crew ready to play, and refuses one that cannot."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from moot.agents.member import Member
from moot.budget import DEFAULT_CALLS, RUN, Budget
from moot.bus import digest
from moot.errors import CrewError, Fault, StepError, unknown
from moot.guard.grants import Grant
from moot.memory.settings import Memory
from moot.messages import Message, Task
from moot.models.model import Model
from moot.models.vendors import default_model
from moot.outputs import play_typed, shape_in
from moot.run import Stage
from moot.shapes import Shape
from moot.spec.definition import Agent, Definition
from moot.spec.inputs import accept_inputs
from moot.spec.members import member_of, members_of
from moot.spec.protocol import name_of, outline_of
from moot.spec.roster import all_agents, budgets_of, models_of, price_faults
from moot.templates import names_in

CODE_KEYS = ("use", "call", "type", "output_schema", "checks")


def cast_of(crew: Definition) -> Cast:
    cast: Cast | None = crew.__dict__.get("_cast")
    if cast is None or cast.crew is not crew:  # a copy of a crew carries the original's
        cast = crew.__dict__["_cast"] = Cast(crew)
    return cast


class Cast:
    """What every run of a crew needs, worked out once."""

    def __init__(self, crew: Definition) -> None:
        self.crew = crew
        named = [model for _, model in models_of(crew)]
        self.models = tuple({id(model): model for model in named if model}.values())
        self._lacks_model = None in named
        self._by_default: dict[str, Cast] = {}

    def ready(self) -> Cast:
        """This cast, with the environment's model for agents that have none."""
        if not self._lacks_model:
            return self
        name = default_model()
        if name not in self._by_default:
            self._by_default[name] = Cast(self.crew.model_copy(update={"model": Model(name=name)}))
        return self._by_default[name]

    def ready_if_possible(self) -> Cast:
        """As `ready`, for a report that can do without a model."""
        try:
            return self.ready()
        except CrewError:
            return self

    @cached_property
    def fingerprint(self) -> str:
        return digest(essence(self.crew.model_dump(mode="json", exclude_defaults=True)))

    @cached_property
    def members(self) -> Mapping[str, Member]:
        return members_of(self.crew, None)

    @cached_property
    def definition(self) -> str:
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
        return [grant for crew, agent in all_agents(self.crew) for grant in crew.grants_of(agent)]

    @cached_property
    def unsafe(self) -> list[Fault]:
        if not any(grant.scope.skips_approval for grant in self.grants):  # the defaults are safe, and need no graph
            return []
        from moot.analysis.flows import Flows
        from moot.analysis.safety import Safety

        return [Fault((), str(flow)) for flow in Safety(Flows(self.crew)).unsafe]

    @cached_property
    def memories(self) -> list[Memory]:
        """The settings of those agents whose memory needs getting ready."""
        found = (agent.memory for _, agent in all_agents(self.crew))
        return [memory for memory in found if memory.knowledge or memory.embeddings]

    def refuse_lacks(self) -> None:
        if faults := [Fault((), lack) for lack in self.lacks()]:
            raise CrewError(faults)

    def refuse_unready(self) -> None:
        """For a process that is to serve it: a tool that lacks something, or a missing key."""
        self.refuse_lacks()
        for model in self.models:
            for each in model.chain():
                each.connect()

    def refuse_unfit(self, scope: str) -> None:
        """For what would be wrong on any machine."""
        if self.unsafe:
            raise CrewError(self.unsafe)
        if not scope and self.scoped_tool:
            raise CrewError(
                f"the tool '{self.scoped_tool}' is limited by {{scope}}, and this run has none; give it a scope"
            )

    def lacks(self) -> Iterator[str]:
        """What its tools would miss on this machine."""
        for grant in {id(grant.kit): grant for grant in self.grants}.values():
            try:
                grant.kit.ready()
            except CrewError as error:
                yield f"the tool '{grant.name}': {error}"

    @cached_property
    def scoped_tool(self) -> str | None:
        using = (g.name for g in self.grants for text in g.scope.templates.values() if "scope" in names_in(text))
        return next(using, None)

    def stage(self, task: Message[Task], output: Shape | None = None) -> Stage:
        crew = self.crew
        stage = _stage(crew, self.members, task.body.inputs, crew.input_labels(task.labels), crew.model, "")
        if not (shape := shape_in(task.body, output)):
            return stage
        plain = crew.model_copy(update={"instructions": None})
        restater = member_of(plain, "moot", Agent(), crew.model or self.models[-1]) if self.models else None
        return replace(stage, play=partial(play_typed, stage.play, shape, restater), reply=shape)

    def budgets(self, changes: Mapping[str, float]) -> dict[str, Budget]:
        """Each account's limits, after changes such as `calls` or `writer.usd`."""
        budgets = dict(self._budgets)
        for key, value in changes.items():
            name, _, limit = key.rpartition(".")
            if name and name not in (
                names := [*self.crew.agents, *(name for name, _ in models_of(self.crew)), *budgets]
            ):
                raise CrewError(f"budget: {unknown('agent', name, filter(None, dict.fromkeys(names)))}")
            try:
                budgets[name] = Budget(**vars(budgets.get(name) or Budget()) | {limit: value})
            except CrewError as error:
                raise CrewError(f"budget: {error}") from None
        if any(key.endswith("usd") for key in changes) and (faults := list(price_faults(self.crew, budgets))):
            raise CrewError(faults)
        return budgets


def nested_stage(crew: Definition, outer: Stage, name: str, inputs: Mapping[str, Any]) -> Stage:
    try:
        accepted = accept_inputs(crew.inputs, inputs)
    except CrewError as error:
        raise StepError(f"{name}: {error}") from None
    model, prefix = crew.model or outer.model, f"{outer.prefix}{name}/"
    return _stage(crew, members_of(crew, model), accepted, crew.input_labels(()), model, prefix)


def _stage(crew: Definition, *rest: Any) -> Stage:
    return Stage(name_of(crew.protocol), crew.protocol.play, outline_of(crew.protocol), *rest)


def essence(data: Any, key: str = "") -> Any:
    """What makes a crew the same one: not its models, its limits, our role cards' wording or where its code lies."""
    if isinstance(data, dict):
        if key == "role" and data.get("name"):
            return data["name"]
        named = {name.rpartition(":")[2]: part for name, part in data.items()}
        return [(k, essence(v, k)) for k, v in sorted(named.items()) if k not in ("model", "budget")]
    if isinstance(data, list):
        return [essence(item, key) for item in data]
    return data.rpartition(":")[2] if isinstance(data, str) and key in CODE_KEYS else data
