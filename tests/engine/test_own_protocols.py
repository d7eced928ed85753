"""What `run` gives a protocol."""

import asyncio
import random

import pytest
from pydantic import BaseModel
from support import load, obliging, undated, write

from moot import AgentName, Crew, CrewError, Protocol, StepError, gather
from moot.testing import ScriptedModel


class Idea(BaseModel):
    title: str


def crew_of(play, model=None, **agents):
    protocol = type("Mine", (Protocol,), {"play": lambda self, run, task: play(run), "__module__": __name__})
    return Crew(model=model or ScriptedModel(obliging), agents=agents or {"a": {}, "b": {}}, protocol=protocol())


def test_a_protocol_in_a_file_is_checked_and_played():
    write(
        "mine.py",
        """
        from moot import AgentName, Protocol

        class Relay(Protocol):
            order: list[AgentName]

            async def play(self, run, task):
                heard = []
                for name in self.order:
                    heard = [await run.ask(name, task, sees=heard)]
                return heard[0].body
        """,
    )
    file = "agents: {ann: , bob: }\nprotocol: {type: ./mine.py:Relay, order: [ann, %s]}"
    with pytest.raises(CrewError, match=r"crew.yaml:2: protocol.order\[1\]: unknown agent 'bobb'; did you mean 'bob'"):
        load(file % "bobb")
    model = ScriptedModel(obliging)
    assert load(file % "bob", model).run("go").output == "words of bob"
    assert '<message title="ann">\nwords of ann' in model.requests[1].text


async def test_a_typed_reply_keeps_its_type_when_replayed():
    kinds = []

    async def play(run):
        idea = await run.ask("a", "Think.", reply=Idea)
        kinds.append(type(idea.body))
        return (await run.ask("b", "Count.", sees=[idea], reply=list[int])).body

    crew = crew_of(play, ScriptedModel([{"title": "t"}, {"value": [1, 2]}]))
    stopped = await crew.arun(budget={"calls": 1})
    assert (await crew.attach(stopped.run).resume(budget={"calls": 2})).output == [1, 2]
    assert kinds == [Idea, Idea]


def test_an_agent_knows_only_what_was_delivered_to_it():
    async def play(run):
        await run.ask("a", "First secret.")
        await run.ask("a", "Second.")

    model = ScriptedModel(obliging)
    crew_of(play, model).run("The run's task.")
    assert undated(model.requests[1].text) == "Second."


async def test_a_topic_reaches_each_subscriber_once_at_its_next_ask_also_across_a_resume():
    async def play(run):
        run.publish("news", Idea(title="rain"))
        await run.ask("a", "One.")
        await run.ask("b", "Two.")
        run.publish("news", "sun")
        await run.ask("a", "Three.")

    model = ScriptedModel(obliging)
    crew = crew_of(play, model, a={"subscribes": "news"}, b={})
    stopped = await crew.arun(budget={"calls": 1})
    await crew.attach(stopped.run).resume(budget={"calls": 3})
    heard = [("rain" in request.text, "sun" in request.text) for request in model.requests]
    assert heard == [(True, False), (False, False), (False, True)]


async def test_a_step_is_done_once():
    drawn = []

    async def play(run):
        drawn.append(await run.step("dice", random.random))
        await run.ask("a", "Go.")

    crew = crew_of(play)
    stopped = await crew.arun(budget={"calls": 0})
    await crew.attach(stopped.run).resume(budget={"calls": 1})
    assert drawn[0] == drawn[1]


def test_a_crash_in_a_protocol_fails_the_run_with_what_it_had():
    async def play(run):
        run.partial({"draft": 1}, ["rest"])
        run.warn("careful")
        raise KeyError("oops")

    result = crew_of(play).run()
    assert result.status == "failed"
    assert result.reason.startswith(f"KeyError: 'oops' (at {__file__}:")
    assert (result.output, result.missing, result.warnings) == ({"draft": 1}, ["rest"], ["careful"])


def test_a_protocol_may_catch_a_failed_step():
    async def play(run):
        try:
            await run.ask("a", "Go.")
        except StepError:
            return (await run.ask("b", "Go.")).body

    assert crew_of(play, ScriptedModel({"a": ["", ""], "b": ["saved"]})).run().output == "saved"


def test_a_protocol_cannot_swallow_a_budget_stop():
    async def play(run):
        await asyncio.gather(run.ask("a", "Go."), run.ask("b", "Go."), return_exceptions=True)
        return "all is well"

    assert crew_of(play).run(budget={"calls": 1}).status == "stopped"


@pytest.mark.parametrize("together", ["gather", "group"])
def test_calls_in_flight_commit_before_a_run_stops(together):
    async def slow(request):
        await asyncio.sleep(0.05)
        return "paid for"

    async def play(run):
        if together == "gather":
            await asyncio.gather(run.ask("a", "Go.", key="a"), run.ask("b", "Go.", key="b"))
        async with asyncio.TaskGroup() as group:
            for name in "ab":
                group.create_task(run.ask(name, "Go.", key=name))

    result = crew_of(play, ScriptedModel([slow])).run(budget={"calls": 1})
    assert (result.status, result.output, result.missing) == ("stopped", {"a": "paid for"}, ["b"])


def test_a_key_used_twice_is_refused_and_identical_asks_need_none():
    async def twice(run):
        await gather(run.ask("a", "Go.", key="k") for _ in range(2))

    async def sampled(run):
        return [reply.body for reply in await gather(run.ask("a", "Go.") for _ in range(2))]

    assert "the key 'k' twice" in crew_of(twice).run().reason
    assert sorted(crew_of(sampled, ScriptedModel(["x", "y"])).run().output) == ["x", "y"]


def test_an_output_that_json_cannot_hold_fails_clearly():
    async def play(run):
        return object()

    result = crew_of(play).run()
    assert result.status == "failed"
    assert "serialize" in result.reason


def test_agent_names_are_checked_in_python_too():
    class Pair(Protocol):
        first: AgentName

        async def play(self, run, task): ...

    with pytest.raises(CrewError, match="unknown agent 'x'"):
        Crew(agents={"a": {}}, protocol=Pair(first="x"))
