"""A toolkit as it is granted to one agent, with that agent's scope."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from moot.core.errors import Fault, unknown
from moot.core.expressions import problems
from moot.core.shapes import Schema
from moot.guard.allowlist import describe_rule, misfit
from moot.guard.schemas import without_arguments
from moot.guard.scope import Scope, When
from moot.guard.tool import Tool
from moot.guard.toolkit import Toolkit
from moot.models.provider import ToolSchema

NUMBER = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?")
SAY_WHY = "A person may be asked to approve this call, so say why you make it in the same message."


@dataclass(frozen=True, eq=False)
class Grant:
    """An entry of an agent's `tools`: a toolkit, or one tool of it, with the agent's scope for it."""

    name: str
    kit: Toolkit
    scope: Scope
    entry: str | None = None  # if it is one tool of an entry that gives several
    crew_approval: str | None = None  # for a scope that has no `approval`

    def scope_for(self, tool: Tool) -> Scope:
        """Its scope as it applies to one of its tools."""
        return self.scope.on(tool, self.crew_approval)

    @property
    def may_be_auto(self) -> bool:
        """Whether any of its tools is under `approval: auto`, as far as can be told before a run."""
        return any(self.scope_for(tool).approval == "auto" for tool in self.tools.values())

    @property
    def brings_text(self) -> bool:
        """Whether its results are sources. Those of a tool with no labels, such as a calculator, are not."""
        return any(tool.yields for tool in self.tools.values())

    @cached_property
    def tools(self) -> dict[str, Tool]:
        """As they are declared, by their full names."""
        return self.share(self.kit.offered(self.entry or self.name))

    def share(self, offered: dict[str, Tool]) -> dict[str, Tool]:
        """This grant's part of what its toolkit offers."""
        return {self.name: offered[self.name]} if self.entry else offered

    def faults(self, tools: Collection[Tool]) -> Iterator[Fault]:
        """A rule on an argument that none of the tools takes would guard nothing."""
        if any(tool.open_ended for tool in tools):
            return
        named = [_arguments_by_any_name(tool) for tool in tools]
        arguments = {name: schema for each in named for name, schema in each.items()}
        for key in ("allow", "bind"):
            for name in getattr(self.scope, key):
                if name not in arguments:
                    yield Fault((key, name), unknown("argument", name, arguments))
                elif problem := self._misfit(key, name, [each[name] for each in named if name in each]):
                    yield Fault((key, name), problem)
        if isinstance(approval := self.scope.approval, When):
            yield from (Fault(("approval", "when"), problem) for problem in problems(approval.when, arguments))

    def _misfit(self, key: str, name: str, schemas: list[Schema]) -> str | None:
        value = getattr(self.scope, key)[name]
        if key == "bind" and (not isinstance(value, str) or NUMBER.fullmatch(value)):  # the tool converts those
            return None
        found = [misfit(value if key == "allow" else [value], schema) for schema in schemas]
        return found[0] if all(found) else None

    def shown(self, tool: Tool, values: Mapping[str, Any]) -> ToolSchema:
        """The tool as the model is told of it: without bound arguments, and with the rules that it must keep."""
        scope, parameters = self.scope_for(tool), tool.parameters
        if scope.bind:
            parameters = {"properties": {}, "required": []} | without_arguments(parameters, scope.bind)
        rules = [(name, rule) for name, rule in scope.rules(tool) if name not in scope.bind]
        notes = []
        for name, rule in rules:
            may_ask = scope.otherwise and rule is scope.allow.get(name)
            unless = ", or else a person must approve the call" if may_ask else ""
            notes.append(f"'{name}' must be {describe_rule(rule, values)}{unless}.")
        if scope.max_calls is not None:
            notes.append(f"Calls allowed: {scope.max_calls}.")
        if tool.effect == "act" or scope.otherwise or scope.approval not in (None, "never"):
            notes.append(SAY_WHY)
        return ToolSchema(tool.name, " ".join([tool.description, *notes]).strip(), parameters)


def _arguments_by_any_name(tool: Tool) -> dict[str, Schema]:
    aliases = tool.signature.aliases if tool.signature else {}
    return {name: tool.arguments.get(alias, {}) for name, alias in aliases.items()} | tool.arguments
