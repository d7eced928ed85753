"""A program can tell why a run stopped without reading its reason."""

import pytest
from support import obliging, solo

from moot import ModelError
from moot.testing import ScriptedModel


@pytest.mark.parametrize(
    ("script", "budget", "expected"),
    [
        (obliging, {}, ("done", None, None)),
        (obliging, {"solo.calls": 0}, ("stopped", "budget", {"key": "solo.calls", "amount": 0})),
        ([ModelError("down")], {}, ("failed", "outage", None)),
        (["", ""], {}, ("failed", "error", None)),
    ],
)
def test_the_last_status_has_a_code(script, budget, expected):
    status = solo(ScriptedModel(script)).run("Go", budget=budget).messages[-1].body
    assert (status.status, status.code, status.limit and status.limit.model_dump()) == expected


async def test_a_crew_that_no_longer_fits_its_journal_is_a_mismatch():
    stopped = await solo(ScriptedModel(obliging)).arun("Go", budget={"calls": 0})
    edited = solo(ScriptedModel(obliging), output={"answer": "str"})
    assert (await edited.attach(stopped.run).resume(budget={"calls": 1})).messages[-1].body.code == "mismatch"
