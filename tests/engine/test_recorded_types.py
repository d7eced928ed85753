"""A protocol sees the same types whether or not its run has been resumed."""

import datetime as dt
from collections import Counter, deque
from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum
from typing import Annotated, Any, NamedTuple

import pytest
from pydantic import AfterValidator, BaseModel, Field
from support import moot, obliging, write

from moot import Crew, Protocol
from moot.testing import ScriptedModel


class Idea(BaseModel):
    title: str = Field(alias="Title")
    due: dt.date | None = None


@dataclass
class Point:
    x: int


class Pair(NamedTuple):
    left: Point
    right: int


class Mood(StrEnum):
    CALM = "calm"


def local_model():
    class Local(BaseModel):
        size: int

    return Local(size=3)


IDEA = Idea(Title="t", due=dt.date(2030, 1, 2))
VALUES = [
    IDEA,
    local_model(),
    [IDEA, IDEA, None, Point(1)],
    {"best": IDEA, "rest": [Point(2)], "count": 2},
    {1: (Mood.CALM, Decimal("1.50")), 2: {"a"}},
    Pair(Point(1), 2),
    Counter(a=2),
    dt.datetime(2030, 1, 2, 3, 4),
    {"plain": [1, "json"]},
]


async def play_twice(play):
    """The first time it stops at its first call."""
    protocol = type("Mine", (Protocol,), {"play": lambda self, run, task: play(run), "__module__": __name__})
    crew = Crew(model=ScriptedModel(obliging), agents={"a": {"subscribes": "news"}}, protocol=protocol())
    handle = crew.attach((await crew.arun(budget={"calls": 0})).run)
    return handle, await handle.resume(budget={"calls": 1})


@pytest.mark.parametrize("value", VALUES, ids=repr)
@pytest.mark.parametrize("way", ["record", "publish", "recorded"])
async def test_a_value_comes_back_as_it_was_given(way, value):
    seen = []

    async def play(run):
        if way == "recorded":
            message = run.recorded("key") or run.record("key", value)
        else:
            message = run.record("key", value) if way == "record" else run.publish("news", value)
        seen.append(message.body)
        return (await run.ask("a", "Go.", sees=[message])).body

    handle, result = await play_twice(play)
    await handle.replay()
    assert result.status == "done"
    assert list(map(repr, seen)) == [repr(value)] * 3


class Price(BaseModel):
    cents: Annotated[int, AfterValidator(lambda dollars: dollars * 100)]
    owner: str = Field("ann", serialization_alias="ownerName")
    extra: Any = None
    ratio: float = float("inf")


@pytest.mark.parametrize("value", [Price(cents=3, extra=Point(1)), {(1, 2): deque([IDEA])}], ids=repr)
async def test_a_value_that_validation_would_change_is_kept_when_it_is_given_again(value):
    seen = []

    async def play(run):
        seen.extend([run.record("key", value).body, run.publish("news", value).body])
        return (await run.ask("a", "Go.")).body

    await play_twice(play)
    assert seen == [value] * 4


async def test_the_first_value_stands_in_its_type():
    seen = []

    async def play(run):
        seen.append(run.record("key", [Point(len(seen))] * (1 + len(seen))).body)
        return (await run.ask("a", "Go.")).body

    await play_twice(play)
    assert seen == [[Point(0)], [Point(0)]]


def test_in_another_process_after_its_file_was_edited():
    source = """
        from pydantic import BaseModel
        from moot import Protocol

        class Idea(BaseModel):
            title: %s

        class Mine(Protocol):
            async def play(self, run, task):
                idea = run.recorded("idea") or run.record("idea", Idea(title="first"))
                await run.ask("ann", "Well?")
                return idea.body.title
    """
    write("mine.py", source % "str")
    write("crew.yaml", "agents: {ann: {human: true}}\nprotocol: ./mine.py:Mine")
    assert moot("run", "crew.yaml", "Go", "--run-id", "r").returncode == 4
    write("mine.py", source % "int")
    assert "step 'idea' does not match the journal" in moot("resume", "r").stderr
    write("mine.py", source % "str | None")
    (request,) = Crew.load("crew.yaml").run("Go", run_id="r").pending
    moot("answer", "r", request.id, "Fine")
    assert moot("resume", "r").stdout.strip() == "first"
