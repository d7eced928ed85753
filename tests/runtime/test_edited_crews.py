"""A run is resumed with a crew that has been edited since."""

import asyncio
from pathlib import Path

import pytest
from support import bodies, undated

from moot import Crew, Protocol, Toolkit, tool
from moot.models import ToolOutput
from moot.testing import ScriptedModel, call

paid = []


@tool(effect="act")
def refund(order: int) -> str:
    paid.append(order)
    return "Paid."


def charge():
    paid.append("charge")
    return "Charged."


@pytest.fixture(autouse=True)
def nothing_paid():
    paid.clear()


def script(request):
    """The clerk refunds the last number in its task, and all others repeat their tasks."""
    task = request.turns[0].parts[-1]
    if request.agent.endswith("clerk") and not any(isinstance(turn, ToolOutput) for turn in request.turns):
        return call(request.tools[0].name, order=int(task.split()[-1]))
    return f"did: {task}"


def crew_of(*steps, model=None, refund=refund, **agents):
    agents = {"clerk": {"tools": [{refund: {"approval": "never"}}]}, "writer": {}} | agents
    return Crew(model=model or ScriptedModel(script), agents=agents, protocol={"type": "pipeline", "steps": steps})


def pay(name, order=7, **more):
    return {"name": name, "agent": "clerk", "task": f"Refund {order}", **more}


def nested(*steps):
    return {"name": "inner", "protocol": {"type": "pipeline", "steps": steps}, "task": "Go"}


LAST = {"name": "last", "agent": "writer", "task": "Sum up.", "needs": []}


async def resumed(before, after, calls):
    stopped = await before.arun("Go", budget={"calls": calls})
    assert stopped.status == "stopped"
    handle = after.attach(stopped.run)
    return handle, await handle.resume(budget={"calls": 50})


def then_last(*steps):
    return [*steps, LAST | {"after": [step["name"] for step in steps]}]


EDITS = {
    "renamed": ([pay("pay")], [pay("payment")]),
    "renamed and reworded": ([pay("pay")], [pay("payment", 8)]),
    "moved into a nested protocol": ([pay("pay")], [nested(pay("pay"))]),
    "moved out of one": ([nested(pay("pay"))], [pay("pay")]),
    "made a for_each": ([pay("pay")], [pay("pay", "{item}", for_each=[7])]),
    "its item changed": ([pay("pay", "{item}", for_each=[7])], [pay("pay", "{item}", for_each=["07"])]),
}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("approve", [True, False])
async def test_an_action_that_may_be_a_repeat_waits_for_a_person(edit, approve):
    handle, result = await resumed(*(crew_of(*then_last(*steps)) for steps in EDITS[edit]), calls=2)
    assert (result.status, paid) == ("waiting", [7])
    assert "which its crew no longer comes to" in result.pending[0].rule
    result = await (handle.approve() if approve else handle.deny())
    assert (result.status, len(paid)) == ("done", 2 if approve else 1)


@pytest.mark.parametrize("other", [tool(refund.function, effect="act", name="repay"), tool(refund.function)])
async def test_also_if_the_tool_was_changed_too(other):
    _, result = await resumed(crew_of(*then_last(pay("pay"))), crew_of(*then_last(pay("payment")), refund=other), 2)
    assert (result.status, paid) == ("waiting", [7])


async def test_a_step_with_no_key_whose_wording_was_edited_does_not_act_again():
    def crew(wording):
        async def play(self, run, task):
            await run.ask("clerk", wording)
            return (await run.ask("writer", "Sum up.")).body

        return crew_of(LAST).model_copy(update={"protocol": type("Mine", (Protocol,), {"play": play})()})

    _, result = await resumed(crew("Refund 7"), crew("Please refund 7"), calls=2)
    assert (result.status, paid) == ("waiting", [7])


@pytest.mark.parametrize(("idempotent", "status"), [(None, "waiting"), (False, "waiting"), (True, "done")])
async def test_a_renamed_call_step(idempotent, status):
    steps = [then_last({"name": name, "call": charge, "idempotent": idempotent}) for name in ("pay", "payment")]
    _, result = await resumed(crew_of(*steps[0]), crew_of(*steps[1]), calls=0)
    assert (result.status, len(paid)) == (status, 2 if idempotent else 1)


async def test_an_edit_that_leaves_each_action_in_its_place_asks_nothing():
    chain = [pay(f"pay{n}", n) for n in range(20)]
    _, result = await resumed(crew_of(*then_last(*chain)), crew_of(*chain, pay("new", 99, needs=[]), LAST), calls=40)
    assert (result.status, paid) == ("done", [*range(20), 99])


class Slow(Toolkit):
    def tools(self):
        return {"": refund}

    def connect(self):
        return self

    async def __aenter__(self):
        await asyncio.sleep(0.2)
        return self.tools()

    async def __aexit__(self, *_):
        pass


async def test_nor_does_a_parallel_turn_that_is_slow_to_come_back_to_its_action():
    crew = Crew(
        model=ScriptedModel(script),
        tools={"slow": Slow()},
        agents={
            "slow-clerk": {"tools": [{"slow": {"approval": "never"}}]},
            "clerk": {"tools": [{refund: {"approval": "never"}}]},
        },
        protocol={"type": "pipeline", "steps": [pay("one", 1, agent="slow-clerk"), pay("two", 2, needs=[])]},
    )
    stopped = await crew.arun("Go", budget={"slow-clerk.calls": 1, "clerk.calls": 0})
    assert paid == [1]
    result = await crew.attach(stopped.run).resume(budget={"slow-clerk.calls": 9, "clerk.calls": 9})
    assert (result.status, paid) == ("done", [1, 2])


async def test_an_open_task_takes_its_new_wording_and_an_answered_one_stands():
    def crew(word):
        return crew_of(*({"name": name, "agent": "writer", "task": f"{word} {name}"} for name in ("one", "two")))

    handle, result = await resumed(crew("Old"), crew("New"), calls=1)
    assert bodies(result, "reply") == ["did: Old one", "did: New two"]
    assert result.warnings == ["'one' keeps its answer from before the crew was changed; fork the run there to redo it"]
    assert (await (await handle.fork("one")).result()).output == "did: New two"


async def test_a_turn_under_way_goes_on_with_the_new_wording_and_does_not_act_again():
    def crew(word):
        clerk = {"instructions": f"{word} rules.", "tools": [{refund: {"approval": "never"}}]}
        return crew_of(pay("pay") | {"task": f"{word}: refund 7"}, clerk=clerk)

    after = crew("New")
    _, result = await resumed(crew("Old"), after, calls=1)
    (request,) = after.model.requests
    assert (result.output, paid, undated(request.system)) == ("did: New: refund 7", [7], "New rules.")
    assert "Old" not in request.text and "Paid." in request.text


async def test_a_step_that_failed_on_its_wording_can_be_mended():
    model = ScriptedModel(lambda request: {"n": 1} if "as JSON" in request.text else "One.")
    before, after = (
        crew_of({"name": "count", "agent": "writer", "task": task, "output": {"n": "int"}}, model=model)
        for task in ("Count.", "Count, as JSON.")
    )
    failed = await before.arun("Go")
    assert (await after.attach(failed.run).resume()).output == {"n": 1}
    assert (failed.status, len(model.requests)) == ("failed", 4)


async def test_a_person_is_asked_the_reworded_question():
    before, after = (crew_of({"name": "ask", "agent": "ann", "task": task}, ann={"human": True}) for task in "AB")
    waiting = await before.arun()
    assert [each.reason for each in (await after.attach(waiting.run).resume()).pending] == ["B"]


@pytest.mark.parametrize("calls", [2, 3], ids=["midway", "finished"])
@pytest.mark.parametrize("items", ["cba", "xabc", "bc", "aab", "axc"])
async def test_the_answers_of_a_for_each_follow_their_items(calls, items):
    def crew(items):
        each = {"name": "each", "agent": "writer", "task": "{item}", "for_each": list(items), "save_to": "out.json"}
        return crew_of(each, {"name": "last", "agent": "writer"})

    after = crew(items)
    handle, result = await resumed(crew("abc"), after, calls)
    expected = "[" + ",".join(f'"did: {item}"' for item in items) + "]"
    assert "\n".join(['"each">', *(f"- did: {item}" for item in items), "</"]) in after.model.requests[-1].text
    assert Path("out.json").read_text() == expected
    assert bodies(result, "reply").count("did: b") == 1
    if set(items) >= set("abc"):  # or else the journal holds a step that is no longer reached
        assert (await handle.replay()).status == "done"


async def test_a_limit_on_an_agent_that_has_been_renamed_strands_nothing():
    before, after = (crew_of({"name": name, "agent": name}, **{name: {}}) for name in ("bob", "rob"))
    stopped = await before.arun("Go", budget={"bob.calls": 0})
    result = await after.attach(stopped.run).resume()
    assert (result.status, result.warnings) == (
        "done",
        ["the limit bob.calls=0 no longer applies, since the crew has no such agent"],
    )


async def test_an_action_that_moved_on_and_left_its_name_to_another_step():
    check = {"name": "pay", "agent": "clerk", "task": "Look at order 9"}
    _, result = await resumed(crew_of(*then_last(pay("pay"))), crew_of(*then_last(check, pay("payment", 8))), 2)
    assert (result.status, paid) == ("waiting", [7])


async def test_a_function_that_did_so():
    after = then_last({"name": "pay", "call": lambda: "Checked."}, {"name": "payment", "call": charge})
    _, result = await resumed(crew_of(*then_last({"name": "pay", "call": charge})), crew_of(*after), calls=0)
    assert (result.status, paid) == ("waiting", ["charge"])
    assert "'pay' keeps its answer" in result.warnings[0]


async def test_steps_that_are_keyed_by_number_and_have_shifted_fail_the_run():
    class Each(Protocol):
        orders: list[int]

        async def play(self, run, task):
            for number, order in enumerate(self.orders):
                await run.ask("clerk", f"Refund {order}", key=f"pay/{number}")
            return (await run.ask("writer", "Sum up.")).body

    before, after = (Crew(**dict(crew_of(LAST)) | {"protocol": Each(orders=each)}) for each in ([1, 2], [3, 1, 2]))
    _, result = await resumed(before, after, calls=4)
    assert (result.messages[-1].body.code, paid) == ("mismatch", [1, 2])
