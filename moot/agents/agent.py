"""A member that is a model, in a role, with tools."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from moot.agents.checks import check_input
from moot.agents.member import Job
from moot.agents.toolwork import ToolWork
from moot.guard.grants import Grant
from moot.models.model import Model

if TYPE_CHECKING:
    from moot.agents.strategies import Strategy


@dataclass(frozen=True)
class ModelAgent:
    description: str
    system: str  # a template
    reads: Collection[str]
    subscribes: Collection[str]
    model: Model
    strategy: Strategy
    grants: Sequence[Grant]
    checks: Sequence[Callable[..., Any]]
    max_turns: int
    max_tool_errors: int
    max_result_chars: int

    async def answer(self, job: Job) -> Any:
        if self.checks:
            await check_input(job, self.checks)
        return await self.strategy.solve(await ToolWork.equip(self, job))
