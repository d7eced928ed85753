"""A member that is a model, in a role, with tools."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from moot.agents.checks import check_input
from moot.agents.member import Job
from moot.agents.reflecting import reflect
from moot.agents.toolwork import ToolWork
from moot.guard.grants import Grant
from moot.memory.settings import Memory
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
    memory: Memory
    coworkers: Mapping[str, Callable[[], ModelAgent]]
    max_turns: int
    max_tool_errors: int
    max_result_chars: int

    async def answer(self, job: Job) -> Any:
        if self.checks:
            await check_input(job, self.checks)
        workshop = job.stretch.workshop
        tools = {name: (tool, grant) for grant in self.grants for name, tool in (await workshop.tools(grant)).items()}
        work, memory = ToolWork(self, job, tools), self.memory
        if (remembers := memory.episodic or "remember" in tools or "recall" in tools) or memory.knowledge:
            work.recalled = await work.memory.brief(memories=remembers)
        answer = await self.strategy.solve(work)
        if memory.episodic:
            await work.memory.keep_episode(answer)
        if memory.reflect:
            await reflect(work)
        return answer

    def as_subagent(self) -> ModelAgent:
        """The same scopes and budget, with no subagents or episodes of its own."""
        grants = [grant for grant in self.grants if grant.name != "delegate"]
        memory = self.memory.model_copy(update={"episodic": False, "reflect": 0})
        return replace(self, grants=grants if grants[1:] else [], memory=memory, checks=())
