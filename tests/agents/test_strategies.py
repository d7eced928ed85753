import asyncio

import pytest
from desk import files, web
from fake_server import FakeServer
from hypothesis import given
from hypothesis import strategies as st
from support import bodies, obliging, solo

from moot import CrewError, tool
from moot.testing import ScriptedModel, call


@tool(effect="read")
def price(item: str) -> dict:
    """The price of an item."""
    return {"usd": {"tea": 3, "jam": 4}[item]}


@tool(effect="read")
def add(a: int, b: int) -> int:
    return a + b


ALL = ["native", "react", "chain_of_thought", "tree_of_thoughts", "rewoo", "plan"]


@pytest.mark.parametrize("strategy", ALL)
@pytest.mark.parametrize("tools", [[], [price]])
async def test_each_gives_a_typed_checked_answer_and_resumes_after_any_call(strategy, tools):
    def reply(request):
        return obliging(request) if request.shape or "Action" not in request.system else 'Final Answer: {"n": 1}'

    checked, model = [], ScriptedModel(reply)
    crew = solo(
        model, strategy=strategy, tools=tools, output={"n": "int"}, checks=lambda reply: checked.append(reply.n)
    )
    result = await crew.arun("go", budget={"calls": 1})
    while result.status == "stopped":
        result = await crew.attach(result.run).resume(budget={"calls": result.usage.calls + 1})
    assert (result.output, checked) == ({"n": 1}, [1])
    assert len(model.requests) == len({m.step for m in result.messages if m.kind == "model_call"})


def test_an_unknown_strategy_or_key_is_a_load_error():
    with pytest.raises(CrewError, match="did you mean 'react'"):
        solo(None, strategy="ReAct")
    with pytest.raises(CrewError, match="did you mean 'branches'"):
        solo(None, strategy={"type": "tree_of_thoughts", "branch": 2})


@pytest.mark.parametrize(
    "action",
    [
        'Thought: I need it.\nAction: price\nAction Input: {"item": "tea"}',
        '**Thought:** Hm.\n**Action:** `price`\n**Action Input:**\n```json\n{"item": "tea"}\n```',
        "Action: price\r\nAction Input: tea",
        'Action: price({"item": "tea"})',
        "Action 1: price[tea]",
        'Action: price\nAction Input: {"item": "tea"}\nObservation: 99\nFinal Answer: 99',
    ],
)
def test_react_reads_an_action_as_models_write_it_and_drops_an_invented_observation(action):
    with ScriptedModel([action, "Thought: Done.\nFinal Answer: 3 dollars\nAction: none needed"]) as model:
        result = solo(model, strategy="react", tools=[price]).run("go")
    assert result.output.startswith("3 dollars")
    last = model.requests[1]
    assert not last.tools
    assert "- price: The price of an item." in last.system
    assert last.turns[-1].text == '<message title="Observation">\n{"usd":3}\n</message>'
    assert "99" not in last.text


def test_react_goes_through_the_guard_and_is_prodded_after_a_bare_thought():
    script = ["Thought: Hm.", "Action: nope\nAction Input: {}", "Action: add\nAction Input: {1, 2", "Final Answer: no"]
    with ScriptedModel(script) as model:
        result = solo(model, strategy="react", tools=[add]).run("go")
    assert [each.error for each in bodies(result, "tool_result")] == ["unknown_tool", "bad_arguments"]


def test_many_observations_stay_within_anthropics_cache_marks():
    with FakeServer([*(f'Action: add\nAction Input: {{"a": {n}, "b": 1}}' for n in range(6)), "six"]) as server:
        assert solo(server.model("messages"), strategy="react", tools=[add]).run("go").output == "six"


PIECES = [
    "Action:",
    "Action Input:",
    "Thought:",
    "Final Answer:",
    "Observation:",
    "\n",
    " add",
    "{",
    "}",
    '"a"',
    "**",
    "[",
]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_no_react_text_breaks_a_run(text):
    result = solo(ScriptedModel(lambda request: text), strategy="react", tools=[add]).run("go", store=":memory:")
    assert result.status == "done" or "no usable reply" in result.reason


def test_chain_of_thought_passes_on_only_the_answer():
    with ScriptedModel([{"reasoning": "Six sevens.", "answer": 42}]) as model:
        assert solo(model, strategy="chain_of_thought").run("go").output == "42"


def test_a_tree_follows_the_best_thought_and_backtracks_from_a_dead_end():
    def thoughts(*names, final=False):
        return {"thoughts": [{"thought": name, "final": final} for name in names]}

    def scores(*values):
        return {"reasoning": "", "scores": values}

    script = [thoughts("second", "lure", "poor"), scores(7, 9, 1), thoughts("stuck"), scores(2)]
    with ScriptedModel([*script, thoughts("found", "other", final=True), scores(9, 6), "answer"]) as model:
        assert solo(model, strategy="tree_of_thoughts").run("go").output == "answer"
    assert "- lure" in model.requests[2].text
    assert "so far:\n- second\n- found\n" in model.requests[-1].text
    assert "lure" not in model.requests[-1].text


def plan(*calls):
    return {"calls": [{"tool": each.name, "arguments": each.arguments} for each in calls]}


def test_rewoo_runs_tools_by_reference_and_in_parallel_in_two_calls():
    together = asyncio.Barrier(2)

    async def meet(item: str):
        await together.wait()
        return price(item)

    steps = plan(call("meet", item="tea"), call("meet", item="jam"), call("add", a="#E1.usd", b="#E2.usd"))
    with ScriptedModel([steps, "seven"]) as model:
        result = solo(model, strategy="rewoo", tools=[meet, add]).run("go")
    assert (result.output, result.usage.calls) == ("seven", 2)
    assert '<message title="#E3">\n7\n</message>' in model.requests[1].text


def test_rewoo_repairs_a_forward_reference_and_skips_what_needs_a_failed_call():
    good = plan(call("add", a="x", b=1), call("add", a="#E1", b=1))
    with ScriptedModel([plan(call("add", a="#E1", b=1)), good, "none"]) as model:
        solo(model, strategy="rewoo", tools=[add]).run("go")
    assert "#E2 was not run" in model.requests[-1].text


def test_rewoo_references_carry_labels():
    steps = plan(call("files"), call("web"), call("web", url="#E2#E1"))
    result = solo(ScriptedModel([steps]), strategy="rewoo", tools=[files, web]).run("go", deps=[])
    assert result.pending[0].arguments["url"].endswith("salaries")


def steps(*names):
    return {"reason": "Because.", "steps": names}


def test_a_plan_is_visible_and_ticked_off():
    with ScriptedModel([steps("Look", "Add"), call("price", item="tea"), "3", "6", "six"]) as model:
        result = solo(model, strategy="plan", tools=[price]).run("go")
    assert result.output == "six"
    assert [(each.steps, each.done) for each in bodies(result, "plan")] == [(["Look", "Add"], n) for n in range(3)]


async def test_no_tool_runs_before_a_plan_is_approved_and_a_reason_gets_a_new_plan():
    with ScriptedModel([call("price", item="tea"), steps("Buy"), steps("Ask"), "asked", "end"]) as model:
        crew = solo(model, strategy={"type": "plan", "approval": "always"}, tools=[price])
        waiting = await crew.arun("go")
        assert (waiting.pending[0].kind, waiting.pending[0].arguments) == ("plan", {"steps": ["Buy"]})
        assert bodies(waiting, "tool_call") == []
        assert (await crew.attach(waiting.run).deny(None, "Ask first.")).pending[0].arguments == {"steps": ["Ask"]}
        assert (await crew.attach(waiting.run).approve()).output == "end"
    assert "Ask first." in model.requests[2].text


def test_a_plan_denied_with_no_reason_fails_the_step():
    crew = solo(ScriptedModel([steps("Buy")]), strategy={"type": "plan", "approval": "always"})
    assert crew.run("go", approver=lambda request: False).reason == "a person did not approve the plan of solo"


def test_rewoo_chains_the_calculator():
    sums = ["2-5", "#E1^2", "1/3", "round(#E3*3)"]
    model = ScriptedModel([plan(*(call("calculator", expression=each) for each in sums)), "done"])
    result = solo(model, strategy="rewoo", tools="calculator").run("go")
    assert {each.call_id: each.text for each in bodies(result, "tool_result")}.items() >= {("E2", "9"), ("E4", "1")}
