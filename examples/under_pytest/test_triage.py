"""A script tests a crew's wiring, for nothing. Only a real model tests its judgement."""

import os
from pathlib import Path

import pytest

from moot import Crew
from moot.testing import ScriptedModel

crew = Crew.load(Path(__file__).with_name("triage.yaml"))
OUTAGE = "Every page has answered 503 for ten minutes. The service is down."


def test_it_is_safe_and_cheap():
    report = crew.check()
    assert not report.unsafe
    assert report.expected_calls == 2


def test_an_outage_wakes_someone():
    with ScriptedModel({"sorter": [{"outage": True}], "writer": ["The site is down."]}) as model:
        result = crew.with_model(model).run(OUTAGE, store=":memory:")
    assert result.output == "The site is down."
    assert OUTAGE in model.requests[-1].text


def test_anything_else_wakes_nobody():
    with ScriptedModel({"sorter": [{"outage": False}]}) as model:  # fails if the writer is asked
        result = crew.with_model(model).run("Please add a dark theme.", store=":memory:")
    assert result.output == {"outage": False}


@pytest.mark.skipif("MOOT_MODEL" not in os.environ, reason="set MOOT_MODEL to test with a real model")
def test_the_real_model_knows_an_outage():
    result = crew.run(OUTAGE, store=":memory:").raise_for_status()
    replies = {message.step: message.body for message in result.messages if message.kind == "reply"}
    assert "page" in replies, replies
