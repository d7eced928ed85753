"""A plan that people can see, and may have to approve, worked through as a task list."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, Literal

from pydantic import Field, create_model

from moot.agents.loop import Loop
from moot.agents.strategies.base import Strategy
from moot.agents.toolwork import ToolWork
from moot.errors import StepError
from moot.guard.approvals import consult
from moot.messages import Pending, TaskList
from moot.shapes import Shape

PLAN = "Do not start yet. First plan the work, in as few steps as it needs. Say what each does, and with which tool."
REPLAN = "A person did not approve that plan. They said: {reason}\nMake a new one."
DO = "Now do step {number}, and no other: {step}\nThen say briefly what came of it."
CONCLUDE = "The plan is done. Give your answer to the task."
MOST_PLANS = 3
USUAL_STEPS = 3


class Plan(Strategy):
    approval: Literal["always", "never"] = "never"
    max_steps: int = Field(default=8, ge=1, le=100)

    async def solve(self, work: ToolWork) -> Any:
        loop = Loop(work)
        steps = await self._agree(loop)
        for number, step in enumerate(steps, 1):
            loop.talk.plan = "\n".join(f"{n}. {each}{' (done)' * (n < number)}" for n, each in enumerate(steps, 1))
            await loop.reply(DO.format(number=number, step=step), tools=True)
            await _show(loop, TaskList(steps=steps, done=number))
        return await loop.answer(CONCLUDE, tools=False)

    async def _agree(self, loop: Loop) -> list[str]:
        """A denial that gives a reason asks for a new plan."""
        job, request = loop.job, PLAN
        for _ in range(MOST_PLANS):
            plan = await loop.reply(request, shape=_plan(self.max_steps))
            steps: list[str] = plan.steps
            await _show(loop, TaskList(steps=steps))
            if self.approval == "never":
                return steps
            pending = Pending(kind="plan", agent=job.agent, arguments={"steps": steps}, reason=plan.reason)
            decision = await consult(job.stretch.bus, loop.last.step, pending, job.labels, loop.last.id)
            if decision.approve:
                return steps
            if not decision.reason:
                break
            request = REPLAN.format(reason=decision.reason)
        raise StepError(f"a person did not approve the plan of {job.agent}")

    def usual_calls(self, *, tools: bool) -> int:
        return 2 + min(USUAL_STEPS, self.max_steps) + tools

    def most_replies(self) -> int:
        return (MOST_PLANS if self.approval == "always" else 1) + self.max_steps + 1


async def _show(loop: Loop, tasks: TaskList) -> None:
    job, bus = loop.job, loop.job.stretch.bus
    if not bus.find("plan", loop.last.step):
        bus.post("plan", loop.last.step, tasks, sender=job.agent, labels=job.labels, caused_by=loop.last.id)
        await bus.commit()


@lru_cache
def _plan(most: int) -> Shape:
    steps = list[str], Field(min_length=1, max_length=most)
    return Shape(create_model("Steps", reason=(str, Field(description="Why this way.")), steps=steps))
