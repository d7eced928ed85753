"""What every strategy is: a way to use the one loop, with a known number of replies."""

from __future__ import annotations

from typing import Any

from moot.agents.loop import REPAIRS, Loop
from moot.agents.toolwork import ToolWork
from moot.settings import Settings


class Strategy(Settings):
    """By itself, native tool calling."""

    async def solve(self, work: ToolWork) -> Any:
        return await Loop(work).answer()

    def usual_calls(self, *, tools: bool) -> int:
        """When all goes well, with one round of tool calls if there are tools."""
        return 1 + tools

    def most_calls(self, tool_rounds: int) -> int:
        return self.most_replies() * (1 + REPAIRS) + tool_rounds

    def most_replies(self) -> int:
        return 1
