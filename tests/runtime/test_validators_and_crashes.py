"""A reply is paid for, so it is in the store before an app's validator sees it: that may be slow, or crash."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel
from support import solo

from moot import Tool, tool
from moot.testing import ScriptedModel, call

found = []


def look(value=None):
    """Note what a process would find, if this one were killed now."""
    with closing(sqlite3.connect("runs.db")) as db:
        found.append(db.execute("SELECT count(*) FROM messages WHERE data LIKE '%\"model_reply\"%'").fetchone()[0])
    return value


class Validated(BaseModel):
    n: Annotated[int, AfterValidator(look)]


class Initialised(BaseModel):
    n: int

    def model_post_init(self, context):
        look()


@dataclass
class Plain:
    n: int

    def __post_init__(self):
        look()


class Nested(BaseModel):
    items: list[Validated | None]


def count(n: Annotated[int, AfterValidator(look)]) -> int:
    return n


@pytest.fixture(autouse=True)
def nothing_found():
    found.clear()


@pytest.mark.parametrize(
    ("output", "reply"),
    [(Validated, '{"n": 1}'), (Initialised, '{"n": 1}'), (Plain, '{"n": 1}'), (Nested, '{"items": [{"n": 1}]}')],
)
def test_a_reply_is_stored_before_its_type_validates_it(output, reply):
    solo(ScriptedModel([reply])).run("Count.", output=output, store="runs.db").raise_for_status()
    assert found == [1]


@pytest.mark.parametrize(
    "counting", [tool(count, effect="read"), Tool("count", "", {}, lambda n: n, validate=look, effect="read")]
)
def test_a_reply_is_stored_before_the_arguments_of_its_calls_are_validated(counting):
    model = ScriptedModel([call("count", n=1), call("count", n=2), "Two."])
    solo(model, tools=[counting]).run("Count.", store="runs.db").raise_for_status()
    assert found == [1, 2]
