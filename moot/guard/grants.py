"""A toolkit in one agent's hands."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from moot.errors import Fault, unknown
from moot.expressions import problems
from moot.guard.allowlist import describe_rule
from moot.guard.scope import Scope, When
from moot.guard.tool import Tool
from moot.guard.toolkit import Toolkit
from moot.models.provider import ToolSchema

SAY_WHY = "A person may be asked to approve this call, so say why you make it in the same message."


@dataclass(frozen=True, eq=False)
class Grant:
    name: str
    kit: Toolkit
    scope: Scope

    @cached_property
    def tools(self) -> dict[str, Tool]:
        return self.kit.offered(self.name)

    def faults(self, tools: Collection[Tool]) -> Iterator[Fault]:
        """A rule on an argument that none of the tools takes would guard nothing."""
        if any(tool.open_ended for tool in tools):
            return
        arguments = {name: schema for tool in tools for name, schema in tool.arguments.items()}
        for key in ("allow", "bind"):
            for name in getattr(self.scope, key):
                if name not in arguments:
                    yield Fault((key, name), unknown("argument", name, arguments))
        if isinstance(approval := self.scope.approval, When):
            yield from (Fault(("approval", "when"), problem) for problem in problems(approval.when, arguments))

    def shown(self, tool: Tool, values: Mapping[str, Any]) -> ToolSchema:
        """The tool as the model is told of it: without bound arguments, and with the rules that it must keep."""
        scope, parameters = self.scope, tool.parameters
        if scope.bind:
            parameters = parameters | {
                "properties": {name: schema for name, schema in tool.arguments.items() if name not in scope.bind},
                "required": [name for name in parameters.get("required", ()) if name not in scope.bind],
            }
        rules = [(name, rule) for name, rule in scope.rules(tool) if name not in scope.bind]
        notes = [f"'{name}' must be {describe_rule(rule, values)}." for name, rule in rules]
        if scope.max_calls is not None:
            notes.append(f"Calls allowed: {scope.max_calls}.")
        if tool.effect == "act" or scope.approval not in (None, "never"):
            notes.append(SAY_WHY)
        return ToolSchema(tool.name, " ".join([tool.description, *notes]).strip(), parameters)
