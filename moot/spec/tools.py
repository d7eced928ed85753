"""Tools as a crew file configures them, and as an agent is granted them."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, PlainSerializer, PlainValidator, WithJsonSchema

from moot.core.errors import CrewError, Fault, describe, unknown
from moot.core.messages import READ_MORE
from moot.core.plugins import installed, plugin, plugin_name, reference_to
from moot.core.references import resolve_code
from moot.core.settings import folder, refuse
from moot.core.templates import Names
from moot.guard.adapters import as_tool
from moot.guard.grants import Grant
from moot.guard.scope import Scope
from moot.guard.tool import PORTABLE_NAME, BadTool, Tool
from moot.guard.toolkit import Toolkit
from moot.spec.fields import template_faults
from moot.spec.protocol import is_crew

ANY_TOOLKIT = {"$comment": "toolkit"}


@dataclass(frozen=True)
class Code:
    """A user's tool, with the reference that finds it again in another process."""

    reference: str
    value: Any = field(compare=False)

    @classmethod
    def of(cls, given: Any) -> Code:
        """From a reference, or from the object itself."""
        if not isinstance(given, str):
            return given if isinstance(given, Code) else cls(reference_to(given), given)
        source, _, name = given.rpartition(":")
        source = str((folder() / Path(source).expanduser()).resolve()) if source.endswith(".py") else source
        return cls(f"{source}:{name}", resolve_code(given))

    @cached_property
    def kit(self) -> Toolkit:
        """The toolkit that gives it to an agent."""
        if is_crew(self.value):
            kit: Toolkit = plugin("tool", "crew")(crew=self.value)
            return kit
        return OneTool.model_construct(use=self)


class NestingToolkit(Toolkit):
    """One whose tool plays a whole crew inside the run, so that the crew's agents count as the outer one's do."""

    @property
    @abstractmethod
    def nested(self) -> Any:
        """The crew that its tool plays."""


class OneTool(Toolkit):
    """A function, or a LangChain or CrewAI tool."""

    use: Annotated[Code, PlainValidator(Code.of, json_schema_input_type=str), PlainSerializer(lambda c: c.reference)]

    def tools(self) -> Mapping[str, Tool]:
        return {"": as_tool(self.use.value)}


def _parse(data: Any) -> Toolkit:
    if isinstance(data, Toolkit):
        return data
    fields = dict(data) if isinstance(data, dict) else {"crew" if is_crew(data) else "use": data}
    use = fields.pop("use", None) or next((key for key in ("mcp", "crew") if key in fields), None)
    if use is None:
        raise ValueError(
            f"a tool needs `mcp`, `crew` or `use`: ./file.py:name or one of {', '.join(installed('tool'))}"
        )
    try:
        code = None if isinstance(use, str) and ":" not in use else Code.of(use)
        kind = code.value if code else plugin("tool", use)
    except ValueError as problem:
        refuse([Fault(("use",), str(problem))])
    if isinstance(kind, type) and issubclass(kind, Toolkit):
        kit: Toolkit = kind.model_validate(fields)
    else:
        kit = OneTool.model_validate(fields | {"use": code or kind})
    try:
        kit.offer("tool", kit.declared)
    except BadTool as error:  # its name is not known yet, and the fault's place says which it is
        raise ValueError(error.problem if error.name == "tool" else str(error)) from None
    except CrewError as error:
        raise ValueError(str(error)) from None
    return kit


def _dump(kit: Toolkit) -> dict[str, Any]:
    use = plugin_name("tool", type(kit))
    return {"use": use, **kit.model_dump(mode="json", by_alias=True, exclude_defaults=True)}


AnyToolkit = Annotated[Toolkit, PlainValidator(_parse), PlainSerializer(_dump), WithJsonSchema(ANY_TOOLKIT)]


def _name_or_code(value: Any) -> str | Code:
    return value if isinstance(value, str) and ":" not in value else Code.of(value)


def _scoped(entry: Any) -> Any:
    if isinstance(entry, dict):
        return entry
    return {entry if isinstance(entry, str) else Code.of(entry): None}


ToolName = Annotated[
    Any,
    PlainValidator(_name_or_code, json_schema_input_type=str),
    PlainSerializer(lambda name: name if isinstance(name, str) else name.reference, return_type=str),
]
# An entry under an agent's `tools`: a name or code, alone or with its scope.
Granted = Annotated[dict[ToolName, Scope], BeforeValidator(_scoped, json_schema_input_type=str | dict[str, Scope])]


def grant_of(name: str | Code, scope: Scope, configured: Mapping[str, Toolkit]) -> Grant:
    """The grant for an entry of an agent's `tools`. Raises CrewError."""
    if isinstance(name, Code):
        return Grant(name.kit.declared[""].name, name.kit, scope)
    if name not in configured and name not in installed("tool"):
        entries = {
            tool: entry
            for entry, kit in configured.items()
            if PORTABLE_NAME.fullmatch(entry)
            for tool in kit.offered(entry)
        }
        if name not in entries:
            known = {**configured, **entries, **installed("tool")}
            raise CrewError(unknown("tool", name, known) + " (a function of yours is named as ./file.py:name)")
        return Grant(name, configured[entries[name]], scope, entries[name])
    return Grant(name, configured.get(name) or _with_default_settings(name), scope)


@cache
def _with_default_settings(name: str) -> Toolkit:
    try:
        return _parse(name)
    except ValueError as error:
        needs = [key for key, each in plugin("tool", name).model_fields.items() if each.is_required()]
        why = f"needs `{needs[0]}`" if needs else f"needs settings ({describe(error)})"
        raise CrewError(f"{name} {why}; set it up under the crew's `tools`, as {name}: {{use: {name}, ...}}") from None


def skills_grant(folders: tuple[Path, ...]) -> Grant:
    """What an agent's `skills` is short for. Asking for its tools raises CrewError if a skill is faulty."""
    return Grant("skills", plugin("tool", "skills")(path=folders), Scope())


def ability(name: str, scope: Scope | None = None) -> Grant:
    """One of the tools that work on an agent's own task and memory."""
    return Grant(name, _ability(name), scope or Scope())


@cache
def _ability(name: str) -> Toolkit:
    from moot.agents import abilities

    return Code.of(getattr(abilities, name)).kit


def grant_faults(
    granted: tuple[Granted, ...], configured: Mapping[str, Toolkit], names: Names, own: Collection[str]
) -> Iterator[Fault]:
    """What is wrong with an agent's `tools`. `own` names those that come with its settings."""
    taken = {READ_MORE, *own}
    for index, entry in enumerate(granted):
        for name, scope in entry.items():
            at = ("tools", index, name) if isinstance(name, str) and scope.model_fields_set else ("tools", index)
            try:
                grant = grant_of(name, scope, configured)
                tools = grant.tools if PORTABLE_NAME.fullmatch(grant.name) else {}
            except CrewError as error:
                yield from (Fault(at, each.message) for each in error.faults)
                continue
            if twice := taken & tools.keys():
                yield Fault(at, f"the agent already has a tool called '{min(twice)}'; rename or remove one")
            taken |= tools.keys()
            yield from (fault._replace(location=(*at, *fault.location)) for fault in grant.faults(tools.values()))
            for location, template in scope.templates.items():
                yield from template_faults(template, names, (*at, *location))
