"""Real CrewAI runs a project and Moot runs its import, against one recording server."""

import re
from pathlib import Path

import pytest
from projects import DOERS, ORDERS, crewai_project, imported

from moot import Crew
from moot.core.plugins import load_code

SECONDS = 0.2  # for each reply, which sets apart the tasks that ran at once


def job_of(request):
    return re.search(r"Do the (\w+) job on tides", request.text)[1]


def recorded(server):
    """For each task: who was asked, the outputs that it was shown, and the tasks that had ended by then."""
    requests, server.requests = server.requests, []
    return {
        job_of(request): (
            re.search(r"You are the (\w+)\.", request.text)[1],
            re.findall(r"OUTPUT OF (\w+)", request.text),
            {job_of(other) for other in requests if other.at + SECONDS <= request.at},
        )
        for request in requests
    }


@pytest.mark.parametrize("order", ORDERS)
def test_each_task_reaches_the_same_agent_with_the_same_earlier_outputs(server, order):
    server.script, server.delay = lambda request: f"OUTPUT OF {job_of(request)}", SECONDS
    crewai_project(ORDERS[order] | {"gather": "output_file='out/{topic}.md'"})
    theirs = load_code("desk/src/desk/crew.py:Desk", Path.cwd())().crew().kickoff(inputs={"topic": "tides"})
    expected, file = recorded(server), Path("out/tides.md")
    written = file.read_text()
    file.unlink()

    imported("desk")
    ours = Crew.load("crew.yaml").run().raise_for_status()
    found = recorded(server)

    assert {job: doer for job, (doer, *_) in expected.items()} == DOERS
    assert {job: each[:2] for job, each in found.items()} == {job: each[:2] for job, each in expected.items()}
    for job in DOERS.keys() - ({"compare", "draft"} if order == "async" else set()):
        assert found[job][2] == expected[job][2]
    assert (ours.output, file.read_text()) == (theirs.raw, written) == ("OUTPUT OF title", "OUTPUT OF gather")
