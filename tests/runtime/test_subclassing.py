"""An app that overrides `Crew.start`, as to add a scope or a log, sees every run."""

import pytest

from moot import Crew
from moot.testing import ScriptedModel


class Scoped(Crew):
    async def start(self, task="", **options):
        return await super().start(task, **options | {"scope": "team"})


def crew_of(kind):
    steps = [{"name": "work", "agent": "a", "task": "{task} for {scope}"}]
    echo = ScriptedModel(lambda request: request.turns[-1].text)
    return kind(model=echo, agents={"a": {}}, protocol={"type": "pipeline", "steps": steps})


async def by_arun(crew):
    return (await crew.arun("Work")).output


async def by_stream(crew):
    return "".join([message.text async for message in crew.stream("Work", kinds=["reply"])])


async def by_stream_text(crew):
    return "".join([piece async for piece in crew.stream_text("Work")])


@pytest.mark.parametrize("run", [by_arun, by_stream, by_stream_text])
async def test_every_way_to_run_goes_through_an_overridden_start(run):
    assert await run(crew_of(Scoped)) == "Work for team"


def test_a_start_that_is_patched_in_is_not_bypassed(monkeypatch):
    start = Crew.start
    monkeypatch.setattr(Crew, "start", lambda crew, task, **options: start(crew, task, scope="team", **options))
    assert crew_of(Crew).run("Work").output == "Work for team"


@pytest.mark.parametrize("kind", [Crew, Scoped])
def test_a_misspelt_option_is_refused_either_way(kind):
    with pytest.raises(TypeError, match="thread"):
        crew_of(kind).run("Work", thraed="t")
