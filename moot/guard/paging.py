"""`read_more`: the rest of a tool result that was too long for a prompt."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Annotated

from pydantic import Field

from moot.bus import Bus
from moot.guard.grants import Grant
from moot.guard.scope import Scope
from moot.guard.tool import Tool, ToolError, tool
from moot.guard.toolkit import Toolkit
from moot.messages import Message, ToolResult

READ_MORE = "read_more"


def page_of(result: Message[ToolResult], offset: int, length: int) -> tuple[str, str]:
    """Part of a result, and a note on what follows it."""
    text, end = result.body.text, offset + length
    more = f'{READ_MORE}(result="{result.id}", offset={end}) gives the next part'
    return text[offset:end], f"\n[Cut at {end:,} of {len(text):,} characters. {more}.]" if end < len(text) else ""


def paging(bus: Bus, step: str, length: int) -> tuple[Tool, Grant]:
    """The tool for one task, which reads only that task's results."""
    declared, grant = _declared()
    return replace(declared, function=partial(_read_more, bus, step, length)), grant


async def _read_more(bus: Bus, step: str, length: int, *, result: str, offset: int) -> str:
    found = bus.by_id.get(result)
    if not found or found.kind != "tool_result" or found.step.rpartition("#")[0] != step:
        raise ToolError("No result of yours has that id. Copy it from the note where a result was cut.", "not_found")
    return "".join(page_of(found, offset, length))


class _Paging(Toolkit):
    def tools(self) -> Mapping[str, Tool]:
        def read_more(result: str, offset: Annotated[int, Field(ge=0)]) -> None:
            """Read on in a result that was cut, as its note says."""

        return {"": tool(read_more, effect="read", cache=False)}


@cache
def _declared() -> tuple[Tool, Grant]:
    grant = Grant(READ_MORE, _Paging(), Scope())
    return grant.tools[READ_MORE], grant
