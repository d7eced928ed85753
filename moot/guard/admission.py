"""From a model's wish to a call that is in scope. Nothing here waits or has an effect."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from moot.guard.grants import Grant
from moot.guard.tool import Arguments, Tool, ToolError
from moot.messages import ToolCall, plain


@dataclass(frozen=True)
class Admitted:
    tool: Tool
    grant: Grant
    shown: Arguments  # as JSON, with what the scope binds: for the journal, and for a person
    arguments: Arguments  # as the function takes them
    waits: str | None  # why a person must approve it first


def admit(
    call: ToolCall,
    tools: Mapping[str, tuple[Tool, Grant]],
    labels: Collection[str],
    values: Mapping[str, Any],
    steerable: Collection[str],
) -> Admitted:
    """Raises ToolError, in words for the model."""
    if call.name not in tools:
        raise ToolError(f"There is no tool '{call.name[:80]}'. Yours are: {', '.join(tools)}.", "unknown_tool")
    tool, grant = tools[call.name]
    scope = grant.scope.on(tool)
    try:
        if isinstance(call.arguments, str):
            raise ValueError("the arguments are not a JSON object")
        shown = call.arguments | scope.bound(tool, values)
        arguments = tool.validate(shown)
        checked = plain(arguments, fallback=str) if scope.approval or scope.allow or tool.allow else {}
    except Exception as problem:  # a validator of the tool's own may raise anything
        takes = ", ".join(name for name in tool.arguments if name not in scope.bind) or "no arguments"
        raise ToolError(f"{problem}. {call.name} takes: {takes}.", "bad_arguments") from None
    if breach := scope.breach(tool, checked, values):
        raise ToolError(f"That call is outside your scope: {breach}.", "not_allowed")
    return Admitted(tool, grant, shown, arguments, scope.waits(tool, labels, steerable) or scope.waits_for(checked))
