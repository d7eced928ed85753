"""A crew and its agents, as written."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator, ValidationInfo, model_validator

from moot.agents.external import is_member_factory, not_a_member, package_of
from moot.agents.function import FUNCTION_TAKES
from moot.agents.remote_agent import RemoteAgent
from moot.agents.strategies import AnyStrategy, Strategy, StrategyName
from moot.core.errors import CrewError, Fault, suggestion_in, unknown
from moot.core.labels import Label
from moot.core.messages import READ_MORE
from moot.core.origins import Origin
from moot.core.plugins import installed
from moot.core.references import Function, LocalPath
from moot.core.settings import MAX_FAULTS, OneOrMany, Settings, Text, refuse
from moot.core.shapes import Schema
from moot.core.templates import LETTER, NAME, Names, names_in
from moot.engine.protocol import Protocol
from moot.guard.grants import Grant
from moot.guard.scope import Scope
from moot.guard.tool import PORTABLE_NAME, parameters_of
from moot.journal.budget import Budget
from moot.memory.settings import Memory, Subagents
from moot.models.model import Model
from moot.spec.fields import BUILT_IN_NAMES, Check, template_faults
from moot.spec.inputs import Input, missing_inputs
from moot.spec.loading import load_nested
from moot.spec.protocol import AnyProtocol, agent_names, find
from moot.spec.role import Role, RoleCard
from moot.spec.tools import AnyToolkit, Code, Granted, NestingToolkit, ability, grant_faults, grant_of, skills_grant

if TYPE_CHECKING:
    from moot.spec.hints import CheckLike, MixedList, ScopedTools, ToolLike

MAX_AGENTS = 1000
KINDS = {
    "crew": "a crew",
    "call": "a function",
    "human": "a person",
    "use": "from another framework",
    "a2a": "a remote agent",
}
FOR_PROMPTED = ("role", "backstory", "instructions", "checks")
FOR_MODELS = ("tools", "skills", "strategy", "memory", "subagents", "coworkers")
KEYS_NOT_ALLOWED = {
    "crew": FOR_PROMPTED,
    "call": (*FOR_PROMPTED, "model", "budget"),
    "human": (*FOR_PROMPTED, "model", "budget"),
    "use": ("model",),
    "a2a": ("model",),
}
PERSONA = ("description", "title", "goal", "backstory", "instructions")


def crew_file(value: Any) -> Any:
    """A crew that is given by its file's path, or as a ready crew's name, is loaded."""
    return load_nested(Definition, "crew", value) if isinstance(value, str | Path) else value


def _external(value: Any) -> Code:
    code = Code.of(value)
    if not package_of(code.value) and not is_member_factory(code.value):
        raise ValueError(f"{not_a_member(code.value)}; a function with no parameters that makes one will do too")
    return code


AnyExternal = Annotated[
    Code, PlainValidator(_external, json_schema_input_type=str), PlainSerializer(lambda code: code and code.reference)
]


class Agent(Settings):
    """A crew's member: a model in a role, a `crew`, a function to `call`, a `human`, one to `use`, or `a2a`."""

    shorthand: ClassVar[Schema] = {"type": "null"}

    role: RoleCard | None = None
    description: Text | None = None
    title: Text | None = None
    goal: Text | None = None
    backstory: Text | None = None
    instructions: Text | None = None
    model: Model | None = None
    tools: Annotated[tuple[Granted, ...], OneOrMany] = ()
    skills: Annotated[tuple[LocalPath, ...], OneOrMany] = ()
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
    idempotent: bool | None = None
    human: bool = False
    use: AnyExternal | None = None
    a2a: RemoteAgent | None = None

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            role: str | Path | Role | Mapping[str, Any] | None = None,
            description: str | None = None,
            title: str | None = None,
            goal: str | None = None,
            backstory: str | None = None,
            instructions: str | None = None,
            model: str | Model | Mapping[str, Any] | None = None,
            tools: ToolLike
            | Definition
            | ScopedTools
            | Sequence[ToolLike | Definition | ScopedTools]
            | MixedList
            | None = (),
            skills: str | Path | Sequence[str | Path] | None = (),
            strategy: StrategyName | Strategy | Mapping[str, Any] | None = ...,
            checks: CheckLike | Sequence[CheckLike] | None = (),
            memory: bool | Memory | Mapping[str, Any] | None = ...,
            subagents: bool | int = 0,
            coworkers: str | Sequence[str] | None = (),
            subscribes: str | Sequence[str] | None = (),
            budget: Budget | Mapping[str, Any] | None = None,
            max_turns: int = 25,
            max_tool_errors: int = 5,
            max_result_chars: int = 20_000,
            crew: str | Path | Definition | Mapping[str, Any] | None = None,
            inputs: Mapping[str, Any] = ...,
            call: str | Callable[..., Any] | None = None,
            idempotent: bool | None = None,
            human: bool = False,
            use: object = None,
            a2a: str | RemoteAgent | Mapping[str, Any] | None = None,
        ) -> None: ...

    @model_validator(mode="before")
    @classmethod
    def _from_shorthand(cls, data: Any) -> Any:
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
        """Whether a model answers for it."""
        return not self.kind

    @property
    def most_subagents(self) -> int:
        """How many jobs it may hand to copies of itself in a run."""
        return self.subagents or self.memory.subagents

    @property
    def abilities(self) -> list[str]:
        """The names of the tools that come with its settings."""
        others = self.tools or self.skills or self.memory.knowledge or self.most_subagents or self.coworkers
        names = [*self.memory.tools(has_others=bool(others))]
        return [*names, "ask_coworker"] if self.coworkers else names

    def faults(self, crew: Definition, names: Names) -> Iterator[Fault]:
        """What is wrong with it as a member of this crew, whose templates may use `names`."""
        for key in PERSONA:
            yield from template_faults(getattr(self, key), names, (key,))
            yield from template_faults(getattr(self.role, key, None), names, ("role",))
        own = [name for name in self.abilities if name in crew.tools or name not in installed("tool")]
        if self.most_subagents:
            own.append("delegate")
        try:
            own += [name for grant in _skills_of(self) for name in grant.tools]
        except CrewError as error:
            yield from (Fault(("skills",), fault.message) for fault in error.faults)
        yield from grant_faults(self.tools, crew.tools, names, own)
        for path in (path for source in self.memory.knowledge for path in source.path if not path.exists()):
            others = [each.name for each in path.parent.glob("[!.]*")]
            yield Fault(("memory", "knowledge"), f"{unknown('file or folder', path.name, others)} ({path})")
        if kind := self.kind:
            remedy = "set it in that crew's file" if self.crew else "remove it"
            for key in (*FOR_MODELS, *KEYS_NOT_ALLOWED[kind], *KINDS):
                if key != kind and getattr(self, key) != type(self).model_fields[key].default:
                    yield Fault((key,), f"a member that is {KINDS[kind]} has no `{key}`; {remedy}")
        for name, required in parameters_of(self.call).items() if self.call else ():
            if required and name not in (known := dict.fromkeys([*FUNCTION_TAKES, *names])):
                yield Fault(("call",), f"its parameters are filled by name: {unknown('name', name, known)}")
        if self.idempotent is not None and not (self.call or self.a2a):
            yield Fault(("idempotent",), "`idempotent` goes with `call` or `a2a`; a tool declares its own")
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
    approval: Literal["auto"] | None = None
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
        if (count := _headcount(self)) > MAX_AGENTS:
            problem = f"with its nested crews it has {count:,} agents, over the limit of {MAX_AGENTS:,}"
            refuse([Fault(("agents",), problem)], "meaning")
        refuse([*islice(self._faults(), MAX_FAULTS + 1), *self._further_faults(info.context or {})], "meaning")
        return self

    def _further_faults(self, context: Mapping[str, Any]) -> Iterator[Fault]:
        """What a subclass finds wrong, to be reported with the rest."""
        return iter(())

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
        inputs = {name: names[name] for name in self.inputs}
        for name, kit in self.tools.items():
            for key, template in kit.templates.items():
                yield from template_faults(template, inputs, ("tools", name, key))
        for name, agent in self.agents.items():
            for fault in agent.faults(self, names):
                yield fault._replace(location=("agents", name, *fault.location))
        unknown_agents = [(location, name) for location, name in agent_names(self.protocol) if name not in self.agents]
        for location, name in unknown_agents:
            yield Fault(location, unknown("agent", name, self.agents))
        for fault in self.protocol.faults(names):
            if suggestion_in(fault) not in [name for _, name in unknown_agents]:  # which is at fault already
                yield fault._replace(location=("protocol", *fault.location))

    @property
    def names(self) -> Names:
        """What any of its templates may use."""
        inputs = {name: spec.shape.value_schema if spec.shape else None for name, spec in self.inputs.items()}
        text: Schema = {"type": "string"}
        unless_taken = text | {"unless_taken": True}  # an input or a step may have such a name, and then it is meant
        return {"task": text, "scope": text, "run": unless_taken, "today": unless_taken, **inputs}

    def input_labels(self, task: Collection[str]) -> dict[str, frozenset[str]]:
        """Each input's labels, in a run whose task has these."""
        return {name: Origin.input(spec.labels, task, spec.shape).labels for name, spec in self.inputs.items()}

    def grants_of(self, agent: Agent) -> list[Grant]:
        """An agent's tools: those that it lists, and those that come with its settings."""
        grants = [grant_of(name, scope, self.tools) for entry in agent.tools for name, scope in entry.items()]
        grants += _skills_of(agent)
        if self.approval:
            grants = [replace(grant, crew_approval=self.approval) for grant in grants]
        listed = {grant.name for grant in grants}
        grants += [ability(name) for name in agent.abilities if name not in listed]
        if agent.most_subagents:
            grants.append(ability("delegate", Scope(max_calls=agent.most_subagents)))
        # Offered from the start, since providers bind a model's thinking to its list of tools.
        return [*grants, ability(READ_MORE)] if grants else []

    def nested_in(self, outer: Definition) -> Definition:
        """This crew as a part of another, whose `approval` covers it too."""
        return self.model_copy(update={"approval": outer.approval}) if outer.approval and not self.approval else self

    def reads_of(self, agent: Agent) -> set[str]:
        """The names that an agent's own templates use, whichever protocol asks it."""
        templates = [self.instructions, *(getattr(part, key, None) for part in (agent, agent.role) for key in PERSONA)]
        templates += [value for value in agent.inputs.values() if isinstance(value, str)]
        templates += [text for entry in agent.tools for scope in entry.values() for text in scope.templates.values()]
        asked = (self.reads_of(self.as_coworker(name)) for name in agent.coworkers)
        return set().union(*map(names_in, templates), parameters_of(agent.call) if agent.call else (), *asked)

    def as_coworker(self, name: str) -> Agent:
        """An agent as another one consults it. It then has no coworkers, so work is handed over only once."""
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
        for entry, kit in self.tools.items():
            for key in (key for key, template in kit.templates.items() if names_in(template)):
                problem = (
                    f"{self.name} takes tools.{entry}.{key} from an input, and a nested crew's inputs are not trusted"
                )
                yield Fault(("crew",), f"{problem}; nest a copy of its file in which that is written out")

    def crews_within(self) -> Iterator[tuple[str, Definition]]:
        """Its nested crews: those that its protocol plays, and those that are its agents' tools."""
        yield from self.crews_in_protocol()
        yield from {name: crew for agent in self.agents.values() for name, crew, _ in self.crews_of(agent)}.items()

    def crews_of(self, agent: Agent) -> Iterator[tuple[str, Definition, Scope]]:
        """The crews that it has as tools."""
        for name, scope in (pair for entry in agent.tools for pair in entry.items()):
            if isinstance(kit := self.tools.get(name) if isinstance(name, str) else name.kit, NestingToolkit):
                yield name if isinstance(name, str) else kit.declared[""].name, kit.nested, scope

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


def _skills_of(agent: Agent) -> list[Grant]:
    """The grant for its `skills`, if it has any. It is kept, so that the folders are read once, at load."""
    if not agent.skills:
        return []
    kept: dict[tuple[Path, ...], Grant] = agent.__dict__.setdefault("_skills", {})  # a copy shares it
    return [kept.get(agent.skills) or kept.setdefault(agent.skills, skills_grant(agent.skills))]


def _headcount(crew: Definition) -> int:
    """With the agents of its nested crews. It is kept, since one crew may be nested many times."""
    if "_headcount" not in crew.__dict__:
        members = sum(_headcount(agent.crew) if agent.crew else 1 for agent in crew.agents.values())
        crew.__dict__["_headcount"] = max(1, members + sum(_headcount(each) for _, each in crew.crews_within()))
    return int(crew.__dict__["_headcount"])


NestedCrew = Annotated[Definition, BeforeValidator(crew_file)]
"""The type of a field that holds a whole crew: a path, a ready crew's name, or the crew itself."""
