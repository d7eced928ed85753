"""From what a model asked for to a call that is in scope. Nothing here waits or has an effect."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from moot.core.messages import Sighting, ToolCall, plain
from moot.core.nested_json import decode_nested
from moot.guard.grants import Grant
from moot.guard.scope import Scope
from moot.guard.tool import Arguments, Tool, ToolError


@dataclass(frozen=True)
class Admitted:
    """A call whose arguments are valid and in scope."""

    tool: Tool
    grant: Grant
    scope: Scope  # as it bears on this tool
    shown: Arguments  # as JSON, with what the scope binds: for the journal, and for a person
    arguments: Arguments  # as the function takes them
    waits: str | None  # why a person must approve it first
    unasked: str | None = None  # as in `Attempt`
    found: tuple[Sighting, ...] = ()  # as in `Pending`
    quoted_labels: frozenset[str] = frozenset()  # those of what `waits` quotes from another run


def admit(
    call: ToolCall,
    tools: Mapping[str, tuple[Tool, Grant]],
    labels: Collection[str],
    values: Mapping[str, Any],
    steerable: Collection[str],
) -> Admitted:
    """Check a call against its tool and scope. Raises ToolError, in words for the model."""
    if call.name not in tools:
        raise ToolError(f"There is no tool '{call.name[:80]}'. Yours are: {', '.join(tools)}.", "unknown_tool")
    tool, grant = tools[call.name]
    scope = grant.scope_for(tool)
    try:
        if isinstance(call.arguments, str):
            raise ValueError("the arguments are not a JSON object")
        shown = decode_nested(call.arguments, tool.parameters) | scope.bound(tool, values)
        arguments = tool.validate(shown)
        checked = _as_rules_see_them(tool, arguments) if scope.approval or scope.allow or tool.allow else {}
    except Exception as problem:  # a validator of the tool's own may raise anything
        takes = ", ".join(name for name in tool.arguments if name not in scope.bind) or "no arguments"
        raise ToolError(f"{problem}. {call.name} takes: {takes}.", "bad_arguments") from None
    firm = Scope() if scope.otherwise else scope  # the tool's own allowlists hold whatever a person would say
    if breach := firm.breach(tool, checked, values):
        raise ToolError(f"That call is outside your scope: {breach}.", "not_allowed")
    waits = scope.waits(tool, labels, steerable) or scope.waits_for(checked)
    if scope.otherwise and (breach := scope.breach(tool, checked, values)):
        waits = "; ".join(filter(None, [f"it is outside its scope, where {breach}", waits]))
    return Admitted(tool, grant, scope, shown, arguments, waits)


def _as_rules_see_them(tool: Tool, arguments: Arguments) -> Arguments:
    """The values that the function will get, as JSON. One that has an alias stands under both of its names."""
    values: Arguments = plain(arguments, fallback=str)
    aliases = tool.signature.aliases if tool.signature else {}
    return values | {alias: values[name] for name, alias in aliases.items() if name in values}
