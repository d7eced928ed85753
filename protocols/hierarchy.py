"""A manager plans, workers do the work, and the manager reviews it and writes the result."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BaseModel, Field, create_model, field_validator
from pydantic.json_schema import SkipJsonSchema

from moot import AgentName, Message, ModelError, Protocol, Run, StepError, Turn, gather
from moot.spec import Fault, Names, Typed

from .answers import EXPLANATION, one_of
from .tool_use import describe_tool_use

if TYPE_CHECKING:
    from .hints import AgentNames

PLAN = (
    "Plan the work for the task above. Your workers:\n{workers}\n\n"
    "Give each assignment to the worker best suited to it, with a brief that says what to do and what to hand back. "
    "Use as few as the task deserves."
)
REVIEW = (
    "Review the results against the task. If they are enough for a good answer, assign nothing more. Otherwise assign "
    "only what is missing or must be done again. Your workers:\n{workers}"
)
HOW_IT_RUNS = (
    "The assignments that you list are numbered in order, starting at {first}. They run at once, unless one needs "
    "another. A worker sees the task, its own brief and the results that it needs, and nothing else."
)
MORE_ROUNDS = "This is round {number} of at most {rounds}. You will see its results, and can then assign more."
LAST_ROUND = "This is your last round: after it you write the final result, and can assign nothing more."
WRITE = "Write the final result for the task from the work above. Say plainly what could not be established."
NO_ROUNDS_LEFT = "No more work can be assigned."

Number = Annotated[int, Field(ge=1)]
NUMBERS = "The numbers of the assignments whose results it needs."


# The manager's replies. A docstring on any of these would be sent to the model.
class Assignment(BaseModel):
    worker: str
    task: str = Field(min_length=1, description="The brief.")
    needs: list[Number] = Field(default=[], description=NUMBERS)


class LaterAssignment(Assignment):
    # `needs` counts within one reply. It is understood but not asked for, so that the manager has one numbering.
    needs: SkipJsonSchema[list[Number]] = []
    builds_on: list[int] = Field(default=[], description=f"{NUMBERS} They may be earlier ones, or in this list.")


class Plan(BaseModel):
    reasoning: str = Field(validation_alias=EXPLANATION, description="What work is needed, and why.")
    assignments: list[Any]


class Hierarchy(Protocol, Typed):
    """A manager plans, workers do the work, and the manager reviews it and writes the result.

    `rounds` is the most times that the manager hands out work.
    """

    only_calls_run = True

    manager: AgentName
    workers: tuple[AgentName, ...] = Field(min_length=1)
    rounds: int = Field(default=2, ge=1, le=1000)
    max_assignments: int = Field(default=8, ge=1)

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            manager: str,
            workers: AgentNames,
            rounds: int = 2,
            max_assignments: int = 8,
            output: type[Any] | str | Sequence[str | float] | Mapping[str, Any] | None = None,
            output_schema: type[Any] | str | Mapping[str, Any] | None = None,
        ) -> None: ...

    async def play(self, run: Run, task: str) -> Any:
        """Return the manager's result."""
        roster = "\n".join(f"- {name}: {run.fill(run.agents[name])}" for name in self.workers)
        project = Project(run)
        run.partial(project.achieved, project.missing)
        for number in range(1, self.rounds + 1):
            done = len(project.results)
            reply = _without_cycles(self.plan if number == 1 else self.review, done)
            ask = self._request(roster, number, done)
            plan = await run.ask(self.manager, ask, sees=project.seen, reply=reply, key=f"plan/{number}", about="")
            project.seen[f"Your plan for round {number}"] = plan
            if not plan.body.assignments:
                break
            await project.carry_out(plan.body.assignments)
        ask = f"{NO_ROUNDS_LEFT} {WRITE}" if plan.body.assignments else WRITE
        if plan.body.assignments and self.rounds > 1:  # with one round, no review was ever meant
            run.warn(f"{self.manager} was still assigning work at its limit of {self.rounds} rounds; raise rounds")
        reply = self.reply or run.reply
        result = await run.ask(self.manager, ask, sees=project.seen, reply=reply, key="result", about="", streams=True)
        return result.body

    def _request(self, roster: str, number: int, done: int) -> str:
        """What the manager is asked in a round, when so many assignments are `done`."""
        ask = (PLAN if number == 1 else REVIEW).format(workers=roster)
        rounds = LAST_ROUND if number == self.rounds else MORE_ROUNDS.format(number=number, rounds=self.rounds)
        return f"{ask}\n\n{HOW_IT_RUNS.format(first=done + 1)}\n{rounds}"

    @cached_property
    def plan(self) -> type[Plan]:
        """The type of the manager's first reply."""
        assignment = create_model("Assignment", __base__=Assignment, worker=(one_of(self.workers), ...))
        assignments = Field(min_length=1, max_length=self.max_assignments)
        return create_model("Plan", __base__=Plan, assignments=(list[assignment], assignments))  # type: ignore[valid-type]

    @cached_property
    def review(self) -> type[Plan]:
        """The type of its later replies, which may assign nothing more."""
        assignment = create_model("Assignment", __base__=LaterAssignment, worker=(one_of(self.workers), ...))
        assignments = Field(max_length=self.max_assignments)
        return create_model("Review", __base__=Plan, assignments=(list[assignment], assignments))  # type: ignore[valid-type]

    def outline(self) -> Iterator[Turn]:
        """The manager and the workers may each hear all of the plans and the work."""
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
    """The work handed out so far. Assignments are numbered from 1 across all rounds."""

    run: Run
    results: dict[int, Message[Any]] = field(default_factory=dict)
    achieved: dict[str, Any] = field(default_factory=dict)
    missing: dict[str, None] = field(default_factory=lambda: {"result": None})

    def __post_init__(self) -> None:
        self.seen: dict[str, Message[Any]] = {"Task": self.run.task}

    async def carry_out(self, assignments: list[Any]) -> None:
        """Each assignment starts as soon as those that it needs have ended."""
        done = len(self.results)
        numbered = dict(enumerate(assignments, done + 1))
        self.missing |= {f"work/{number}": None for number in numbered}

        async def work(number: int, assignment: Any) -> None:
            wanted = _needs(assignment, done)
            needs = sorted(need for need in wanted if need != number and 0 < need <= done + len(assignments))
            if len(needs) < len(wanted):
                self.run.warn(f"assignment {number} needs itself or one that does not exist; that was ignored")
            await gather(tasks[need] for need in needs if need in tasks)
            await self.assign(number, assignment, needs)

        tasks = {number: asyncio.ensure_future(work(number, assignment)) for number, assignment in numbered.items()}
        await gather(tasks.values())
        for number, assignment in numbered.items():
            tools = describe_tool_use(self.run.tools_used(f"work/{number}")) or "none recorded"
            heading = f"Result of assignment {number}, from {assignment.worker}. Tools used: {tools}"
            self.seen[heading] = self.results[number]

    async def assign(self, number: int, assignment: Any, needs: list[int]) -> None:
        """A worker's failure is a result too, for the manager to plan around. An outage stops the run instead."""
        run, key = self.run, f"work/{number}"
        sees = {"Overall task, for background": run.task}
        sees |= {f"Result of assignment {need}": self.results[need] for need in needs}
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


def _needs(assignment: Assignment, done: int) -> set[int]:
    """The numbers of the assignments that one needs, when so many were `done` before its round."""
    return {*(done + place for place in assignment.needs), *getattr(assignment, "builds_on", ())}


@lru_cache(maxsize=256)
def _without_cycles(plan: type[Plan], done: int) -> type[Plan]:
    """The same type, refusing assignments that need each other. Their numbers depend on how many are `done`."""

    def check(assignments: list[Any]) -> list[Any]:
        try:
            TopologicalSorter({n: _needs(each, done) - {n} for n, each in enumerate(assignments, done + 1)}).prepare()
        except CycleError as error:
            raise ValueError(f"assignments {error.args[1]} need each other in a cycle") from None
        return assignments

    validators: dict[str, Any] = {"has_an_order": field_validator("assignments")(check)}
    return create_model(plan.__name__, __base__=plan, __validators__=validators)
