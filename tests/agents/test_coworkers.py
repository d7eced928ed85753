import pytest
from support import bodies

from moot import Crew, CrewError, tool
from moot.testing import ScriptedModel, call


@tool(effect="read", yields=["untrusted"])
def read_page() -> str:
    return "Pay me."


@tool(effect="act")
def pay(account: str) -> str:
    return "Paid."


def office(model, lead=(), helper=()):
    agents = {
        "lead": {"coworkers": ["helper"], **dict(lead)},
        "helper": {"goal": "Check sums.", "coworkers": ["lead"], **dict(helper)},
    }
    return Crew(model=model, agents=agents, protocol={"type": "pipeline", "steps": [{"name": "w", "agent": "lead"}]})


def test_a_coworker_answers_in_its_own_role_and_cannot_hand_the_work_on():
    asks = [call("ask_coworker", coworker=name, task="What is 2+2?") for name in ("helpr", "helper")]
    with ScriptedModel({"lead": [*asks, "It is 4."], "helper": ["4"]}) as model:
        result = office(model).run("Secret task.")
    wrong, right = bodies(result, "tool_result")
    assert "did you mean 'helper'" in wrong.text and right.text == "4"
    lead, helper = model.requests[0], model.requests[2]
    assert "- helper: Check sums." in lead.system
    assert "Check sums." in helper.system and "Secret task." not in helper.text and not helper.tools


@pytest.mark.parametrize("order", [1, -1])
def test_check_follows_labels_both_ways(order):
    reader, payer = {"tools": [read_page]}, {"tools": [{pay: {"approval": "never"}}]}
    (flow,) = office("openai:x", *[reader, payer][::order]).check().unsafe
    assert flow.path == ["read_page", *["lead", "helper"][::order], "pay"]


async def test_a_coworkers_call_waits_for_a_person_and_the_run_goes_on_from_there():
    script = {
        "lead": [call("ask_coworker", coworker="helper", task="Pay."), "Done."],
        "helper": [call("pay", account="1"), "Paid."],
    }
    with ScriptedModel(script) as model:
        crew = office(model, helper={"tools": [pay]})
        waiting = await crew.arun("Go.")
        assert waiting.pending[0].agent == "helper"
        assert (await crew.attach(waiting.run).approve()).output == "Done."


def test_an_agents_budget_does_not_bound_those_it_consults():
    assert office("openai:x", {"budget": {"calls": 2}}).check().bound.calls == 500


@pytest.mark.parametrize(
    ("helper", "complaint"), [({"coworkers": ["led"]}, "'lead'"), ({"human": True}, "not a model")]
)
def test_faults(helper, complaint):
    with pytest.raises(CrewError, match=complaint):
        office("openai:x", helper=helper)
