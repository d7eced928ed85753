"""A call that returned has succeeded, whatever it returned."""

import itertools
import json
import sqlite3
from dataclasses import dataclass
from datetime import date
from types import MappingProxyType

import numpy
import pandas
import pytest
from pydantic import BaseModel
from support import bodies, solo

from moot import Crew, ToolError, tool
from moot.testing import ScriptedModel, call


class Receipt:
    def __init__(self):
        self.number, self.api_key, self._cursor = 7, "hunter2", 1


class Mute:
    def __repr__(self):
        raise RuntimeError("no words")


class Report(BaseModel, arbitrary_types_allowed=True):
    scores: numpy.ndarray


@dataclass
class Upload:
    data: bytes


def circle():
    node = {"name": "a"}
    node["self"] = node
    return node


def rows():
    connection = sqlite3.connect(":memory:")
    connection.row_factory = sqlite3.Row
    return connection.execute("select 1 as id")


async def later():
    yield 1
    yield {2}


def frame():
    return pandas.DataFrame({"city": ["a", "a", "b"], "sum": [1, 2, 4]})


VALUES = {
    "frame": (
        lambda: pandas.DataFrame({"n": [1, 2], "x": [0.5, None], "on": pandas.to_datetime(["2027-01-02", None])}),
        [{"n": 1, "x": 0.5, "on": "2027-01-02T00:00:00"}, {"n": 2, "x": None, "on": None}],
    ),
    "long frame": (lambda: pandas.DataFrame({"n": range(500)}), [{"n": n} for n in range(500)]),
    "grouped": (
        lambda: frame().groupby("city").agg(["max"]),
        [{"city": "a", "sum max": 2}, {"city": "b", "sum max": 4}],
    ),
    "years": (lambda: pandas.DataFrame({"n": [5]}, index=[2020]), [{"index": 2020, "n": 5}]),
    "twin columns": (lambda: pandas.DataFrame([[1, 2]], columns=["a", "a"]), [{"a": 1, "a (2)": 2}]),
    "series": (lambda: [frame()["sum"], frame()["city"].value_counts()], [[1, 2, 4], {"a": 2, "b": 1}]),
    "numpy": (
        lambda: {numpy.int64(1): [numpy.float32(0.5), numpy.bool_(True), numpy.datetime64("2027-01-02")]},
        {"1": [0.5, True, "2027-01-02"]},
    ),
    "array": (lambda: numpy.arange(2000), list(range(2000))),
    "in a model": (lambda: Report(scores=numpy.array([1, 2])), {"scores": [1, 2]}),
    "bytes": (lambda: [b"tea", Upload(b"\xff\xfe")], ["tea", {"data": "[2 bytes that are not text]"}]),
    "containers": (
        lambda: [{1}, MappingProxyType({"a": date(2027, 1, 2)}), {"b": 1}.keys(), range(2)],
        [[1], {"a": "2027-01-02"}, ["b"], [0, 1]],
    ),
    "cursor": (rows, [{"id": 1}]),
    "async generator": (later, [1, [2]]),
    "iterator that fails": (
        lambda: (1 // n for n in (1, 0)),
        [1, "[the rest could not be read: ZeroDivisionError: integer division or modulo by zero]"],
    ),
    "circle": (circle, {"name": "a", "self": "[a circular reference]"}),
    "objects": (lambda: [Receipt(), Mute()], ["Receipt(number=7)", "Mute()"]),
    "half a character": (lambda: {"a\ud83d": "b\ud83d"}, {"a\ufffd": "b\ufffd"}),
}


def result_of(function):
    crew = solo(ScriptedModel([call("save"), "Saved."]), tools=[tool(function, name="save", effect="write")])
    (result,) = bodies(crew.run("go"), "tool_result")
    return result


def crew_calling(kind, function, **step):
    step |= {"name": "it", "call": function} if kind == "step" else {"name": "it", "agent": "one"}
    agents = {} if kind == "step" else {"one": {"call": function}}
    return Crew(agents=agents, protocol={"type": "pipeline", "steps": [step]})


@pytest.mark.parametrize("name", VALUES)
def test_tools_steps_and_members_give_the_data(name):
    function, data = VALUES[name]
    result = result_of(function)
    assert (result.error, json.loads(result.text)) == (None, data)
    assert [crew_calling(kind, function).run("go").output for kind in ("step", "member")] == [data, data]


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize(
    ("function", "note"),
    [
        (lambda: nested(5000), "nested past the limit"),
        (lambda: itertools.repeat(0), "items past the limit"),
        (lambda: [10**5000], "too long for JSON"),
    ],
)
def test_what_has_no_end_is_cut_with_a_note(function, note):
    result = result_of(function)
    assert result.error is None and note in result.text


def test_a_generator_function_that_raises_has_failed():
    def refuses():
        yield 1
        raise ToolError("No.")

    async def refuses_later():
        yield 1
        raise ToolError("No.")

    assert [(each.error, each.text) for each in map(result_of, [refuses, refuses_later])] == [("failed", "No.")] * 2


@pytest.mark.parametrize("kind", ["step", "member"])
async def test_a_step_warns_of_what_it_could_not_keep_and_is_not_called_again(kind):
    calls = []
    handle = await crew_calling(kind, lambda: calls.append(1) or Receipt()).start("go")
    result = await handle.result()
    assert result.status == "done" and "a Receipt, of which only a description is kept" in result.warnings[0]
    assert ((await handle.replay()).output, calls) == ("Receipt(number=7)", [1])


@pytest.mark.parametrize("kind", ["step", "member"])
def test_numpy_values_fit_a_declared_output(kind):
    result = crew_calling(kind, lambda: {"sum": frame()["sum"].sum()}, output={"sum": "int"}).run("go")
    assert (result.output, result.warnings) == ({"sum": 7}, [])
