"""Gives a run's output the type that its caller asked for."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from pydantic import PydanticUserError
from pydantic_core import from_json, to_json

from moot.core.errors import CrewError
from moot.core.messages import Task
from moot.core.shapes import Shape, shape_of
from moot.engine.run import Run
from moot.spec.types import from_json_schema

RESTATER = "moot"
RESTATE = "Put that answer into the form below. Add nothing to it, and change nothing in its meaning."


def asked_for(output: Any) -> Shape | None:
    """The shape of what a caller gave as `output=`."""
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
    return stand_in(task.reply or "", to_json(task.output))


@lru_cache(maxsize=256)
def stand_in(name: str, schema: bytes) -> Shape:
    """The shape of an output that is known only by its schema, as JSON."""
    shape = Shape(from_json_schema(from_json(schema), linear=True))
    shape.name, shape.is_stand_in = name, True
    return shape


async def restated(run: Run, output: Any) -> Any:
    """An output that does not fit is put into shape by a model, at the cost of one more call."""
    run.partial(output)
    sees = {"Task": run.task, "The answer": run.record("#answer", output)}
    reply = await run.ask(RESTATER, RESTATE, sees=sees, reply=run.reply, key="#output", attachments=False, thread=False)
    return reply.body
