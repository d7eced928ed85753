"""A crew and its agents, as written."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property, reduce
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator, ValidationInfo, model_validator

from moot.agents.others import FUNCTION_TAKES
from moot.agents.outsiders import makes_one, package_of, unfit
from moot.agents.strategies import AnyStrategy, Strategy
from moot.budget import Budget
from moot.errors import Fault, unknown
from moot.guard.grants import Grant
from moot.guard.scope import Scope
from moot.guard.tool import PORTABLE_NAME, parameters_of
from moot.labels import Label
from moot.memory.settings import Memory, Subagents
from moot.messages import READ_MORE
from moot.models.model import Model
from moot.plugins import installed
from moot.references import Function
from moot.run import Stage
from moot.settings import LOADING, MAX_FAULTS, OneOrMany, Settings, Text, refuse
from moot.shapes import Schema
from moot.spec.consulting import CrewTool
from moot.spec.fields import BUILT_IN_NAMES, Check, template_faults
from moot.spec.inputs import Input, missing_inputs
from moot.spec.loading import load_nested
from moot.spec.protocol import AnyProtocol, Protocol, agent_names, find
from moot.spec.role import RoleCard
from moot.spec.roster import price_faults
from moot.spec.tools import AnyToolkit, Code, Granted, ability, grant_faults, grant_of
from moot.templates import LETTER, NAME, Names, names_in

MAX_AGENTS = 1000
KINDS = {"crew": "a crew", "call": "a function", "human": "a person", "use": "from another framework"}
FOR_PROMPTED = ("role", "backstory", "instructions", "checks")
FOR_MODELS = ("tools", "strategy", "memory", "subagents", "coworkers")
PERSONA = ("description", "title", "goal", "backstory", "instructions")


def crew_file(value: Any) -> Any:
    return load_nested(Definition, "crew", value) if isinstance(value, str | Path) else value


def _outsider(value: Any) -> Code:
    code = Code.of(value)
    if not package_of(code.value) and not makes_one(code.value):
        raise ValueError(f"{unfit(code.value)}; a function with no parameters that makes one will do too")
    return code


AnyOutsider = Annotated[
    Code, PlainValidator(_outsider, json_schema_input_type=str), PlainSerializer(lambda code: code and code.reference)
]


class Agent(Settings):
    """A member of a crew: a model in a role, a whole `crew`, a function to `call`, a `human`, or one to `use`."""

    shorthand: ClassVar[Schema] = {"type": "null"}

    role: RoleCard | None = None
    description: Text | None = None
    title: Text | None = None
    goal: Text | None = None
    backstory: Text | None = None
    instructions: Text | None = None
    model: Model | None = None
    tools: Annotated[tuple[Granted, ...], OneOrMany] = ()
    strategy: AnyStrategy = Strategy.model_construct()
    checks: Annotated[tuple[Check, ...], OneOrMany] = ()
    memory: Memory = Memory.model_construct()
    subagents: Subagents = 0
    coworkers: Annotated[tuple[Text, ...], OneOrMany] = ()
    subscribes: Annotated[tuple[Text, ...], OneOrMany] = ()
    budget: Budget | None = None
    max_turns: int = Field(default=25, ge=2)
    max_tool_errors: int = Field(default=5, ge=1)
    max_result_chars: int = Field(default=20_000, ge=100)
    crew: NestedCrew | None = None
    inputs: dict[str, Any] = Field(default={})
    call: Function | None = None
    human: bool = False
    use: AnyOutsider | None = None

    @model_validator(mode="before")
    @classmethod
    def _may_be_empty(cls, data: Any) -> Any:
        if package_of(data):
            return {"use": data}
        if isinstance(data, Definition) or callable(data):
            return {"call" if callable(data) else "crew": data}
        if isinstance(data, str):
            raise ValueError(f"expected a mapping, such as {{role: {data}}}")
        return {} if data is None else data

    @property
    def kind(self) -> str | None:
        """One of KINDS, or None for a model."""
        return next((kind for kind in KINDS if getattr(self, kind)), None)

    @property
    def is_model(self) -> bool:
        return not self.kind

    @property
    def most_subagents(self) -> int:
        return self.subagents or self.memory.subagents

    @property
    def abilities(self) -> list[str]:
        others = self.tools or self.memory.knowledge or self.most_subagents or self.coworkers
        return [*self.memory.tools(has_others=bool(others)), *["ask_coworker"] * bool(self.coworkers)]

    def faults(self, crew: Definition, names: Names) -> Iterator[Fault]:
        for key in PERSONA:
            yield from template_faults(getattr(self, key), names, (key,))
            yield from template_faults(getattr(self.role, key, None), names, ("role",))
        own = [name for name in self.abilities if name in crew.tools or name not in installed("tool")]
        yield from grant_faults(self.tools, crew.tools, names, {*own, *["delegate"] * bool(self.most_subagents)})
        for path in (path for source in self.memory.knowledge for path in source.path if not path.exists()):
            others = [each.name for each in path.parent.glob("[!.]*")]
            yield Fault(("memory", "knowledge"), f"{unknown('file or folder', path.name, others)} ({path})")
        if kind := self.kind:
            remedy = "set it in that crew's file" if self.crew else "remove it"
            lacks = [*FOR_MODELS, *FOR_PROMPTED * (not self.use), *["model"] * (not self.crew)]
            for key in (*lacks, *["budget"] * (not self.crew and not self.use), *KINDS):
                if key != kind and getattr(self, key) != type(self).model_fields[key].default:
                    yield Fault((key,), f"a member that is {KINDS[kind]} has no `{key}`; {remedy}")
        for name, required in parameters_of(self.call).items() if self.call else ():
            if required and name not in (known := dict.fromkeys([*FUNCTION_TAKES, *names])):
                yield Fault(("call",), f"its parameters are filled by name: {unknown('name', name, known)}")
        if self.crew:
            yield from self.crew.input_faults(self.inputs, names)
        elif self.use:
            for name, value in self.inputs.items():
                yield from template_faults(value if isinstance(value, str) else None, names, ("inputs", name))
        elif self.inputs:
            yield Fault(("inputs",), "`inputs` goes with `crew` or `use`; an agent reads inputs through {placeholders}")
        for index, name in enumerate(self.coworkers):
            if name not in crew.agents:
                yield Fault(("coworkers", index), unknown("agent", name, crew.agents))
            elif not crew.agents[name].is_model:
                yield Fault(("coworkers", index), f"{name} is not a model; a crew or a function can be given as a tool")


class Definition(Settings):
    """Agents, and the protocol that they work under."""

    shorthand: ClassVar[Schema] = {"type": "string"}

    name: Text = "crew"
    description: Text | None = None
    instructions: Text | None = None
    model: Model | None = None
    inputs: dict[str, Input] = Field(default={})
    task_labels: Annotated[tuple[Label, ...], OneOrMany] | None = None
    tools: dict[str, AnyToolkit] = Field(default={})
    agents: dict[str, Agent] = Field(default={})
    protocol: AnyProtocol
    budget: Budget = Budget.model_construct()

    @model_validator(mode="before")
    @classmethod
    def _within_limits(cls, data: Any) -> Any:
        if isinstance(data, dict) and isinstance(agents := data.get("agents"), dict) and len(agents) > MAX_AGENTS:
            refuse([Fault(("agents",), f"{len(agents):,} agents are over the limit of {MAX_AGENTS:,}")], "meaning")
        if isinstance(data, dict):  # a heading with nothing under it
            return {key: value for key, value in data.items() if value is not None}
        return data

    @model_validator(mode="after")
    def _makes_sense(self, info: ValidationInfo) -> Self:
        if self._headcount > MAX_AGENTS:
            problem = f"with its nested crews it has {self._headcount:,} agents, over the limit of {MAX_AGENTS:,}"
            refuse([Fault(("agents",), problem)], "meaning")
        # A nested crew is priced with the one that holds it, and one whose models will be replaced, afterwards.
        priced_later = len(LOADING.get()) > 1 or (info.context or {}).get("priced_later")
        refuse([*islice(self._faults(), MAX_FAULTS + 1), *(() if priced_later else price_faults(self))], "meaning")
        return self

    @cached_property
    def _headcount(self) -> int:
        members = sum(agent.crew._headcount if agent.crew else 1 for agent in self.agents.values())
        return max(1, members + sum(crew._headcount for _, crew in self.crews_within()))

    def _faults(self) -> Iterator[Fault]:
        for section in ("agents", "inputs"):
            for name in getattr(self, section):
                if not re.fullmatch(NAME if section == "inputs" else rf"\w({LETTER}| )*", name):
                    yield Fault((section, name), "a name starts with a letter, and holds letters, digits, _ and -")
        for name in self.tools:
            if not PORTABLE_NAME.fullmatch(name) or len(name) > 48:
                yield Fault(("tools", name), "providers take tool names of a-z, A-Z, 0-9, _ and -; use up to 48")
        for name in self.inputs.keys() & BUILT_IN_NAMES:
            yield Fault(("inputs", name), f"this clashes with the built-in {{{name}}}; rename it")
        names = self.names
        yield from template_faults(self.instructions, names, ("instructions",))
        for name, agent in self.agents.items():
            for fault in agent.faults(self, names):
                yield fault._replace(location=("agents", name, *fault.location))
        strangers = [(location, name) for location, name in agent_names(self.protocol) if name not in self.agents]
        for location, name in strangers:
            yield Fault(location, unknown("agent", name, self.agents))
        for fault in self.protocol.faults(names):
            if not any(f"did you mean '{name}'" in fault.message for _, name in strangers):
                yield fault._replace(location=("protocol", *fault.location))

    @property
    def names(self) -> Names:
        """What any of its templates may use."""
        inputs = {name: spec.shape.value_schema if spec.shape else None for name, spec in self.inputs.items()}
        return {"task": {"type": "string"}, "scope": {"type": "string"}, **inputs}

    def input_labels(self, task: Collection[str]) -> dict[str, set[str]]:
        return {name: spec.labelled(task) for name, spec in self.inputs.items()}

    def grants_of(self, agent: Agent) -> list[Grant]:
        """Those that it lists, and those that come with its settings."""
        grants = [grant_of(name, scope, self.tools) for entry in agent.tools for name, scope in entry.items()]
        listed = {grant.name for grant in grants}
        grants += [ability(name) for name in agent.abilities if name not in listed]
        if agent.most_subagents:
            grants.append(ability("delegate", Scope(max_calls=agent.most_subagents)))
        # Offered from the start, since providers bind a model's thinking to its list of tools.
        return [*grants, ability(READ_MORE)] if grants else []

    def reads_of(self, agent: Agent) -> set[str]:
        """The names that an agent's own templates use, whichever protocol asks it."""
        templates = [self.instructions, *(getattr(part, key, None) for part in (agent, agent.role) for key in PERSONA)]
        templates += [value for value in agent.inputs.values() if isinstance(value, str)]
        templates += [text for entry in agent.tools for scope in entry.values() for text in scope.templates.values()]
        asked = (self.reads_of(self.as_coworker(name)) for name in agent.coworkers)
        return set().union(*map(names_in, templates), parameters_of(agent.call) if agent.call else (), *asked)

    def as_coworker(self, name: str) -> Agent:
        """Work that is handed over is not handed on."""
        return self.agents[name].model_copy(update={"coworkers": ()})

    def input_faults(self, given: Mapping[str, Any], names: Names) -> Iterator[Fault]:
        """Check the `inputs` that an outer crew, whose templates may use `names`, gives this one."""
        for name, value in given.items():
            if name not in self.inputs:
                yield Fault(("inputs", name), unknown("input", name, self.inputs))
            elif isinstance(value, str):
                yield from template_faults(value, names, ("inputs", name))
        for name in missing_inputs(self.inputs, given):
            yield Fault(("crew",), f"{self.name} needs the input '{name}'; give it under `inputs`")

    def crews_within(self) -> Iterator[tuple[str, Definition]]:
        """Those that its protocol plays, and those that are its agents' tools."""
        yield from self.crews_in_protocol()
        yield from {name: crew for agent in self.agents.values() for name, crew, _ in self.crews_of(agent)}.items()

    def crews_of(self, agent: Agent) -> Iterator[tuple[str, Definition, Scope]]:
        """The crews that it has as tools."""
        for name, scope in (pair for entry in agent.tools for pair in entry.items()):
            if isinstance(kit := self.tools.get(name) if isinstance(name, str) else name.kit, CrewTool):
                yield name if isinstance(name, str) else kit.declared[""].name, kit.crew, scope

    def crews_in_protocol(self, protocol: Protocol | None = None) -> Iterator[tuple[str, Definition]]:
        """The crews that its protocol plays, each under the `name` of the part that holds it, or else its own."""
        protocol = protocol or self.protocol
        for location, crew in find(protocol, Definition, ()):
            holder = reduce(
                lambda part, key: part[key] if isinstance(part, dict | list | tuple) else getattr(part, str(key)),
                location[:-1],
                protocol,
            )
            yield getattr(holder, "name", crew.name), crew

    def _stage(self, outer: Stage, name: str, inputs: Mapping[str, Any]) -> Stage:
        from moot.spec.casting import nested_stage

        return nested_stage(self, outer, name, inputs)


NestedCrew = Annotated[Definition, BeforeValidator(crew_file)]
