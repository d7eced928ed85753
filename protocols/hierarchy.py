"""A manager plans, workers do the work, and the manager reviews it and writes the result."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any

from pydantic import BaseModel, Field, create_model, field_validator

from moot import AgentName, Message, ModelError, Protocol, Run, StepError, Turn, gather
from moot.spec import Fault, Names, Typed

from .answers import one_of

PLAN = (
    "Plan the work for the task above. Your workers:\n{workers}\n\n"
    "Give each assignment to the worker best suited to it, with a brief that says what to do and what to hand back. "
    "A worker sees the task, its own brief and the results that it needs, and nothing else. Assignments run at once "
    "unless one needs another. Use as few as the task deserves."
)
REVIEW = (
    "Review the results against the task. If they are enough for a good answer, assign nothing more. Otherwise assign "
    "only what is missing or must be done again. Your workers:\n{workers}\n\nThey can build on each other's new "
    "results through `needs`, and on those above through `builds_on`."
)
WRITE = "Write the final result for the task from the work above. Say plainly what could not be established."


class Assignment(BaseModel):
    worker: str
    task: str = Field(min_length=1, description="The brief.")
    needs: list[Annotated[int, Field(ge=1)]] = Field(
        default=[], description="The places in this list, counting from 1, of assignments whose results it needs."
    )


class Plan(BaseModel):
    reasoning: str
    assignments: list[Any]

    @field_validator("assignments")
    @classmethod
    def _has_an_order(cls, assignments: list[Any]) -> list[Any]:
        try:
            TopologicalSorter({n: set(each.needs) - {n} for n, each in enumerate(assignments, 1)}).prepare()
        except CycleError as error:
            raise ValueError(f"assignments {error.args[1]} need each other in a cycle") from None
        return assignments


class Hierarchy(Protocol, Typed):
    """`rounds` is the most times that the manager hands out work."""

    manager: AgentName
    workers: tuple[AgentName, ...] = Field(min_length=1)
    rounds: int = Field(default=2, ge=1, le=1000)
    max_assignments: int = Field(default=8, ge=1)

    async def play(self, run: Run, task: str) -> Any:
        roster = "\n".join(f"- {name}: {run.fill(run.agents[name])}" for name in self.workers)
        project = Project(run)
        run.partial(project.achieved, project.missing)
        for number in range(1, self.rounds + 1):
            ask, reply = (PLAN, self.plan) if number == 1 else (REVIEW, self.review)
            plan = await run.ask(
                self.manager, ask.format(workers=roster), sees=project.seen, reply=reply, key=f"plan/{number}"
            )
            project.seen[f"Your plan {number}"] = plan
            if not plan.body.assignments:
                break
            await project.carry_out(plan.body.assignments)
        return (await run.ask(self.manager, WRITE, sees=project.seen, reply=self.reply or run.reply, key="result")).body

    @cached_property
    def plan(self) -> type[Plan]:
        assignment = create_model("Assignment", __base__=Assignment, worker=(one_of(self.workers), ...))
        assignments = Field(min_length=1, max_length=self.max_assignments)
        return create_model("Plan", __base__=Plan, assignments=(list[assignment], assignments))  # type: ignore[valid-type]

    @cached_property
    def review(self) -> type[Plan]:
        assignment = create_model(
            "Assignment",
            __base__=Assignment,
            worker=(one_of(self.workers), ...),
            builds_on=(list[int], Field(default=[], description="The numbers of earlier results that it needs.")),
        )
        assignments = Field(max_length=self.max_assignments)
        return create_model("Review", __base__=Plan, assignments=(list[assignment], assignments))  # type: ignore[valid-type]

    def outline(self) -> Iterator[Turn]:
        assignments = min(len(self.workers), self.max_assignments)
        yield Turn(self.manager, key="plan", hears=["plan", "work"], times=min(2, self.rounds), most=self.rounds)
        yield Turn(
            self.workers, key="work", hears=["plan", "work"], times=assignments, most=self.rounds * self.max_assignments
        )
        yield Turn(self.manager, key="result", hears=["plan", "work"], reply=self.reply)

    def faults(self, names: Names) -> Iterator[Fault]:
        if self.manager in self.workers:
            yield Fault(("workers",), f"{self.manager} is the manager, and cannot also be a worker")

    def needs_task(self) -> bool:
        return True

    def output_fields(self) -> dict[str, Any] | None:
        return self.reply_schema


@dataclass
class Project:
    """The work handed out so far. Results are numbered from 1 across all rounds."""

    run: Run
    results: dict[int, Message[Any]] = field(default_factory=dict)
    achieved: dict[str, Any] = field(default_factory=dict)
    missing: dict[str, None] = field(default_factory=lambda: {"result": None})

    def __post_init__(self) -> None:
        self.seen: dict[str, Message[Any]] = {"Task": self.run.task}

    async def carry_out(self, assignments: list[Any]) -> None:
        before = len(self.results)
        self.missing |= {f"work/{before + n}": None for n in range(1, len(assignments) + 1)}

        async def work(place: int, assignment: Any) -> None:
            needs = sorted(set(assignment.needs) & (tasks.keys() - {place}))
            earlier = sorted(n for n in set(getattr(assignment, "builds_on", ())) if 0 < n <= before)
            if len(needs) < len(set(assignment.needs)):
                self.run.warn(f"assignment {before + place} needs itself or one that does not exist; that was ignored")
            await gather(tasks[need] for need in needs)
            await self.assign(before + place, assignment, [*earlier, *(before + need for need in needs)])

        tasks = {n: asyncio.ensure_future(work(n, assignment)) for n, assignment in enumerate(assignments, 1)}
        await gather(tasks.values())
        for number, assignment in enumerate(assignments, before + 1):
            self.seen[f"Result {number}, from {assignment.worker}"] = self.results[number]

    async def assign(self, number: int, assignment: Any, needs: list[int]) -> None:
        """A worker's failure is a result too, for the manager to plan around. An outage stops the run instead."""
        run, key = self.run, f"work/{number}"
        sees = {"Overall task, for background": run.task} | {f"Result {need}": self.results[need] for need in needs}
        try:
            result = run.recorded(f"{key}/#failed") or await run.ask(
                assignment.worker, assignment.task, sees=sees, key=key
            )
        except ModelError:
            raise
        except StepError as error:
            run.warn(f"assignment {number} failed: {error}")
            result = run.record(f"{key}/#failed", f"This assignment failed: {error}")
        self.results[number], self.achieved[key] = result, result.body
        del self.missing[key]
