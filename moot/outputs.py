"""Gives a run's output the type that its caller asked for."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import lru_cache
from typing import Any

from pydantic import PydanticUserError
from pydantic_core import from_json, to_json

from moot.agents.member import Member
from moot.agents.others import fitted
from moot.errors import CrewError, StepError
from moot.messages import Task, plain
from moot.run import Run
from moot.shapes import Shape, shape_of
from moot.spec.types import from_json_schema

RESTATE = "Put that answer into the form below. Add nothing to it, and change nothing in its meaning."


def asked_for(output: Any) -> Shape | None:
    try:
        return None if output is None else shape_of(output)
    except (PydanticUserError, TypeError):
        raise CrewError("`output` is a pydantic model, or another type that pydantic can validate") from None


def shape_in(task: Task, given: Shape | None) -> Shape | None:
    """The caller's own class if it is here, and otherwise the schema that the run keeps of it."""
    if not task.output:
        return None
    if given and given.name == task.reply:
        return given
    return _stored(task.reply or "", to_json(task.output))


@lru_cache(maxsize=256)
def _stored(name: str, schema: bytes) -> Shape:
    shape = Shape(from_json_schema(from_json(schema)))
    shape.name = name
    return shape


async def play_typed(
    play: Callable[[Run, str], Awaitable[Any]], shape: Shape, restater: Member | None, run: Run, task: str
) -> Any:
    """An output that does not fit is restated by a model, at the cost of one more call."""
    output = plain(await play(run, task))
    try:
        return fitted(output, shape)
    except ValueError as problem:
        if not restater:
            raise StepError(f"the output is not the {shape.name} asked for: {problem}") from None
    run.partial(output)
    sees = {"Task": run.task, "The answer": run.record("#answer", output)}
    return (await run._assign("moot", restater, RESTATE, sees, shape, "#output", False, False, outlined=False)).body
