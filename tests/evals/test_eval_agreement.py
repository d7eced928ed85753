"""Accuracy against a vote's agreement, and the baselines of typed votes."""

import json
import re
from pathlib import Path

import pytest
from fake_server import FakeServer
from support import example, moot, solo, write

from moot import Crew
from moot.evals import Evaluation, Scenario
from moot.testing import ScriptedModel

BALLOTS = ["xxx", "xxx", "xxx", "yyy", "xxy", "xyy", "xx!"]  # of a, b and c. The right answer is x
LABEL = {"label": ["x", "y"], "why": "str"}


def script(request):
    if request.agent not in "abc":
        assert list(request.shape.schema["properties"]) == ["explain_first", *LABEL]
        return example(request.shape.schema)
    answer = re.search(r"#(\S{3})", request.text)[1]["abc".index(request.agent)]
    if answer == "!":
        return "No idea."
    return {"steps": ["."], "answer": answer if request.shape.name == "Position" else {"label": answer, "why": "."}}


def evaluated(expect, options=(), nested=False, **keys):
    protocol = {"type": "vote", "voters": list("abc"), **keys}
    if nested:
        protocol = {"type": "pipeline", "steps": [{"name": "sort", "protocol": protocol}]}
    crew = Crew(model=ScriptedModel(script), agents=dict.fromkeys("abc"), protocol=protocol)
    cases = [{"id": str(number), "task": f"#{ballots}"} for number, ballots in enumerate(BALLOTS)]
    return Scenario(crew=crew, cases=cases, expect=expect).evaluate(**dict(options))


def test_a_plain_votes_agreement_comes_from_its_tally_and_a_failed_run_is_never_kept():
    split, unanimous = evaluated({"equals": "x"}).agreement
    assert (split.agreement, split.runs, split.passed, split.kept, split.kept_rate) == (0.6667, 2, 1, 4 / 7, 0.75)
    assert split.kept_interval == pytest.approx((0.3006, 0.9544), abs=1e-4)
    assert (unanimous.agreement, unanimous.runs, unanimous.passed) == (1, 4, 3)
    assert (unanimous.kept, unanimous.kept_rate, unanimous.kept_interval) == (0, None, None)


def test_repeats_do_not_narrow_the_interval():
    once, twice = (evaluated({"equals": "x"}, {"repeats": repeats}).agreement[0] for repeats in (1, 2))
    assert (twice.runs, twice.kept_interval) == (2 * once.runs, once.kept_interval)


@pytest.mark.parametrize("nested", [False, True])
def test_a_typed_vote_is_scored_by_its_field_beside_baselines_that_have_no_tally(nested):
    options = {"baselines": ["single", "vote"]}
    report = evaluated({"field": "label", "equals": "x"}, options, nested, lead=3, output=LABEL, field="label")
    assert [(level.agreement, level.runs, level.passed) for level in report.agreement] == [(0.6667, 3, 2), (1, 4, 3)]
    assert [(each.passed, each.agreement) for each in report.baselines.values()] == [(7, None)] * 2


def test_a_losing_answer_in_the_tally_is_no_part_of_the_answer():
    report = evaluated({"contains": "x"}, lead=3, output=LABEL, field="label")
    assert [trial.passed for trial in report.results] == [True, True, True, False, True, False, True]


def test_an_output_that_only_has_a_tally_is_not_a_votes():
    crew = solo(ScriptedModel([{"tally": {"x": 1}, "note": "."}]), output={"tally": "dict", "note": "str"})
    assert Scenario(crew=crew, cases=[{"task": "?"}], expect={"contains": "1"}).evaluate().agreement is None


def test_a_report_with_no_agreement_in_it_loads():
    stored = json.loads(evaluated({"equals": "x"}).model_dump_json())
    for part in (stored, *stored["results"]):
        del part["agreement"]
    assert Evaluation.model_validate(stored).agreement is None


def test_the_terminal_and_the_page_show_it(monkeypatch):
    write("votes.yaml", "crew: vote\ncases: [{task: Well, expect: {equals: x}}]")
    with FakeServer(lambda _: '{"steps": ["."], "answer": "x"}') as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        said = moot("eval", "votes.yaml", "--model", "openai:any", "--report", "page.html").stdout
    assert re.search(r"against agreement\nAGREEMENT .*\n100.0% +1/1 +100.0% +0.0%", said)
    assert "Accuracy against agreement" in Path("page.html").read_text("utf-8")
