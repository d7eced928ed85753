"""A list or an object that a model sent as a string of JSON."""

import json

import pytest
from pydantic import BaseModel
from support import solo

from moot.testing import ScriptedModel


class Part(BaseModel):
    sizes: list[int] = []
    parts: list["Part"] = []


class Order(BaseModel):
    tags: list[str] | None = None
    part: Part | None = None
    counts: dict[str, list[int]] = {}
    pair: tuple[str, list[int]] | None = None
    note: str | list[str] = ""


@pytest.mark.parametrize(
    ("sent", "meant"),
    [
        ({"tags": '["a"]'}, {"tags": ["a"]}),
        ({"tags": '["[1]"]'}, {"tags": ["[1]"]}),
        ({"part": json.dumps({"parts": [json.dumps({"sizes": " [1]"})]})}, {"part": {"parts": [{"sizes": [1]}]}}),
        ({"counts": {"a": "[1]"}}, {"counts": {"a": [1]}}),
        ({"pair": ["[1]", "[1]"]}, {"pair": ["[1]", [1]]}),
        ({"note": '["a"]'}, {"note": '["a"]'}),
    ],
)
def test_it_is_decoded_where_the_type_takes_no_string(sent, meant):
    result = solo(ScriptedModel([json.dumps(sent)])).run("task", output=Order)
    assert (result.output, result.usage.calls) == (Order(**meant), 1)


@pytest.mark.parametrize("tags", ['["a"', '{"a": 1}'])
def test_a_string_that_holds_something_else_is_sent_back(tags):
    model = ScriptedModel([json.dumps({"tags": tags}), '{"tags": []}'])
    assert solo(model).run("task", output=Order).output.tags == []
    assert "tags: Input should be a valid array" in model.requests[1].text
