"""A plan that people can see, and may have to approve, worked through as a task list."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, Literal

from pydantic import Field, create_model

from moot.agents.agent import Assignment, Loop, Strategy
from moot.core.errors import StepError
from moot.core.messages import Pending, TaskList
from moot.core.origins import Origin
from moot.core.paths import StepPath
from moot.core.shapes import Shape
from moot.journal.intents import PlanIntent
from moot.journal.journal import Outcome

PLAN = "Do not start yet. First plan the work, in as few steps as it needs. Say what each does, and with which tool."
REPLAN = "A person did not approve that plan. They said: {reason}\nMake a new one."
DO = "Now do step {number}, and no other: {step}\nThen say briefly what came of it."
CONCLUDE = "The plan is done. Give your answer to the task."
MOST_PLANS = 3
USUAL_STEPS = 3


class Plan(Strategy):
    """The agent writes a plan of at most `max_steps`, and works through it. A person may have to approve it first."""

    approval: Literal["always", "never"] = "never"
    max_steps: int = Field(default=8, ge=1, le=100)

    async def solve(self, work: Assignment) -> Any:
        loop = Loop(work)
        steps = await self._agree(loop)
        for number, step in enumerate(steps, 1):
            loop.conversation.plan = _checklist(steps, done=number - 1)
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
            decision = await job.journal.consult(StepPath(loop.last.step), pending, job.labels, loop.last.id)
            if decision.approve:
                return steps
            if not decision.reason:
                break
            request = REPLAN.format(reason=decision.reason)
        raise StepError(f"a person did not approve the plan of {job.agent}")

    def usual_calls(self, *, tools: bool) -> int:
        return 1 + min(USUAL_STEPS, self.max_steps) + super().usual_calls(tools=tools)

    def most_replies(self) -> int:
        return (MOST_PLANS if self.approval == "always" else 1) + self.max_steps + 1


async def _show(loop: Loop, tasks: TaskList) -> None:
    job, reply = loop.job, loop.last
    shown = Outcome(tasks, Origin.derived(job.agent, job.labels))
    job.journal.record(StepPath(reply.step), PlanIntent(reply.id, None), lambda: shown)
    await job.journal.commit()


def _checklist(steps: list[str], done: int) -> str:
    return "\n".join(f"{n}. {step} (done)" if n <= done else f"{n}. {step}" for n, step in enumerate(steps, 1))


@lru_cache
def _plan(most: int) -> Shape:
    steps = list[str], Field(min_length=1, max_length=most)
    return Shape(create_model("Steps", reason=(str, Field(description="Why this way.")), steps=steps))
