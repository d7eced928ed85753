"""Turns a crew's definition into the members that play it."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, TypeVar

from pydantic import BaseModel

from moot.agents.agent import ModelAgent
from moot.agents.member import Member
from moot.agents.others import Function, Person
from moot.agents.outsiders import Outsider
from moot.budget import DEFAULT_CALLS, RUN, Budget
from moot.bus import digest
from moot.errors import CrewError, Fault, StepError, unknown
from moot.guard.grants import Grant
from moot.memory.settings import Memory
from moot.messages import READ_MORE, Message, Task
from moot.models.model import Model
from moot.models.prices import price_of
from moot.models.vendors import default_model
from moot.outputs import play_typed, shape_in
from moot.run import Stage, Troupe
from moot.shapes import Shape
from moot.spec.definition import Agent, Definition
from moot.spec.inputs import accept_inputs
from moot.spec.protocol import name_of, outline_of
from moot.spec.tools import Code
from moot.templates import fill_value, names_in

D = TypeVar("D", bound=Definition)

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
        restater = _member(plain, "moot", Agent(), crew.model or self.models[-1]) if self.models else None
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


def members_of(crew: Definition, inherited: Model | None) -> dict[str, Member]:
    return {name: _member(crew, name, agent, crew.model or inherited) for name, agent in crew.agents.items()}


def nested_stage(crew: Definition, outer: Stage, name: str, inputs: Mapping[str, Any]) -> Stage:
    try:
        accepted = accept_inputs(crew.inputs, inputs)
    except CrewError as error:
        raise StepError(f"{name}: {error}") from None
    model, prefix = crew.model or outer.model, f"{outer.prefix}{name}/"
    return _stage(crew, members_of(crew, model), accepted, crew.input_labels(()), model, prefix)


def _stage(crew: Definition, *rest: Any) -> Stage:
    return Stage(name_of(crew.protocol), crew.protocol.play, outline_of(crew.protocol), *rest)


def all_agents(crew: Definition) -> Iterator[tuple[Definition, Agent]]:
    for agent in crew.agents.values():
        yield from all_agents(agent.crew) if agent.crew else [(crew, agent)]
    for _, nested in crew.crews_within():
        yield from all_agents(nested)


def _member(crew: Definition, name: str, agent: Agent, model: Model | None) -> Member:
    about = _about(agent)
    if agent.crew:
        nested = agent.crew.model_copy(update={"model": agent.model}) if agent.model else agent.crew
        about = about or nested.description or f"a crew of {', '.join(nested.agents)}"
        return Troupe(nested, name, partial(_fill_inputs, agent.inputs), about, agent.subscribes, crew.reads_of(agent))
    if agent.call:
        about = about or (inspect.getdoc(agent.call) or "").partition("\n")[0]
        return Function(agent.call, about, agent.subscribes, crew.reads_of(agent))
    if agent.human:
        return Person(about or "a person", agent.subscribes)
    if agent.use:
        inputs, seat = partial(_fill_inputs, agent.inputs), partial(_model_agent, crew, agent)
        return Outsider(agent.use.value, inputs, seat, about, agent.subscribes, crew.reads_of(agent))
    return _model_agent(crew, agent, model)


def _persona(agent: Agent, key: str) -> str:
    return str(getattr(agent, key) or getattr(agent.role, key, None) or "").strip()


def _about(agent: Agent) -> str:
    return _persona(agent, "description") or ": ".join(
        filter(None, [_persona(agent, "title"), _persona(agent, "goal")])
    )


def _model_agent(crew: Definition, agent: Agent, default: Model | None) -> ModelAgent:
    title, goal, role = _persona(agent, "title"), _persona(agent, "goal"), agent.role
    coworkers = "".join(f"\n- {name}: {_about(crew.agents[name])}".rstrip(": ") for name in agent.coworkers)
    layers = [
        crew.instructions,
        title and f"Your role: {title}",
        goal and f"Your goal: {goal}",
        _persona(agent, "backstory"),
        role and role.instructions,
        agent.instructions,
        agent.memory.shared and f"Your shared memories: {', '.join(agent.memory.shared)}.",
        coworkers and f"Your coworkers:{coworkers}",
    ]
    grants = crew.grants_of(agent)
    tools = [grant.name for grant in grants if grant.name != READ_MORE]
    model = agent.model or default
    assert model
    return ModelAgent(
        description=(_about(agent) or (agent.instructions or "")[:200]) + f" Tools: {', '.join(tools)}." * bool(tools),
        system="\n\n".join(layer.strip() for layer in layers if layer and layer.strip()),
        model=model,
        reads=crew.reads_of(agent),
        strategy=agent.strategy,
        grants=grants,
        checks=agent.checks,
        memory=agent.memory,
        coworkers={name: partial(_model_agent, crew, crew.as_coworker(name), default) for name in agent.coworkers},
        subscribes=agent.subscribes,
        max_turns=agent.max_turns,
        max_tool_errors=agent.max_tool_errors,
        max_result_chars=agent.max_result_chars,
    )


def _fill_inputs(inputs: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: fill_value(value, values) for name, value in inputs.items()}


def models_of(crew: Definition, inherited: Model | None = None, prefix: str = "") -> Iterator[tuple[str, Model | None]]:
    """Each agent that calls a model, nested ones too, with its model if one is named."""
    default = crew.model or inherited
    for name, agent in crew.agents.items():
        if agent.crew:
            nested = agent.crew.model_copy(update={"model": agent.model}) if agent.model else agent.crew
            yield from models_of(nested, default, f"{prefix}{name}/")
        elif agent.is_model:
            yield prefix + name, agent.model or default
            if agent.memory.summary and agent.memory.summary.model:
                yield prefix + name, agent.memory.summary.model
    for name, nested in crew.crews_within():
        yield from models_of(nested, default, f"{prefix}{name}/")


def budgets_of(crew: Definition, prefix: str = "") -> Iterator[tuple[str, Budget]]:
    """Agents' own budgets. A nested crew shares the run's, and its file's is not used."""
    for name, agent in crew.agents.items():
        if agent.budget:
            yield prefix + name, agent.budget
        if agent.crew:
            yield from budgets_of(agent.crew, f"{prefix}{name}/")
    for name, nested in crew.crews_within():
        yield from budgets_of(nested, f"{prefix}{name}/")


def price_faults(crew: Definition, budgets: Mapping[str, Budget] | None = None) -> Iterator[Fault]:
    budgets = budgets or {RUN: crew.budget, **dict(budgets_of(crew))}
    for account in [name for name, budget in budgets.items() if budget.usd is not None]:
        paying = [
            model for name, model in models_of(crew) if model and (not account or f"{name}/".startswith(f"{account}/"))
        ]
        for name in dict.fromkeys(each.name for model in paying for each in model.chain() if not price_of(each)):
            yield Fault(
                ("agents", account.partition("/")[0], "budget", "usd") if account else ("budget", "usd"),
                f"no price is known for {name}; give one in dollars per million tokens, as "
                f'model: {{name: "{name}", price: {{input: 3, output: 15}}}}',
            )


def with_models(crew: D, everyone: Model | None, by_agent: Mapping[str, Model]) -> D:
    """A copy of the crew with every model replaced, and then those of the agents named."""
    if everyone:
        crew = _without_models(crew).model_copy(update={"model": everyone})
    for path, model in by_agent.items():
        name, _, inner = path.partition("/")
        if name not in crew.agents:
            raise CrewError(f"model: {unknown('agent', name, crew.agents)}")
        agent = crew.agents[name]
        if agent.crew:
            change: dict[str, Any] = {
                "crew": with_models(agent.crew, None if inner else model, {inner: model} if inner else {})
            }
        else:
            change = {"model": model}
        crew = crew.model_copy(update={"agents": crew.agents | {name: agent.model_copy(update=change)}})
    return crew


def _without_models(value: Any) -> Any:
    if isinstance(value, Model):
        return None
    if isinstance(value, BaseModel):
        # Only the fields that were given: an update marks a field as given, and would give every input a default.
        fields = value.model_fields_set - {"embeddings"}  # a chat model cannot stand in for that one
        return value.model_copy(update={name: _without_models(getattr(value, name)) for name in fields})
    if isinstance(value, dict):
        return {_without_models(key): _without_models(part) for key, part in value.items()}
    if isinstance(value, Code) and isinstance(value.value, Definition):
        return Code(value.reference, _without_models(value.value))
    return type(value)(map(_without_models, value)) if type(value) in (list, tuple) else value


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
