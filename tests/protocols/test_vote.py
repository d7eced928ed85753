import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moot import Crew
from moot.spec import canonical
from moot.testing import ScriptedModel


def vote(*answers):
    """No ballot is cast until every voter has been asked."""
    voters, barrier = [f"v{n}" for n in range(len(answers))], asyncio.Barrier(len(answers))

    async def script(request):
        await asyncio.wait_for(barrier.wait(), 10)
        return {"reasoning": "SECRET", "answer": answers[voters.index(request.agent)]}

    model = ScriptedModel(script)
    crew = Crew(model=model, agents=dict.fromkeys(voters), protocol={"type": "vote", "voters": voters})
    output = crew.run("QUESTION").raise_for_status().output
    assert all("QUESTION" in each.text and "SECRET" not in each.text for each in model.requests)
    return output


def test_the_commonest_answer_wins_as_first_written():
    assert vote("Lyon", "Paris", " paris. ") == {"answer": "Paris", "tally": {"Paris": 2, "Lyon": 1}}


def test_a_tie_goes_to_the_earliest_listed_voter():
    assert vote("c", "b", "a", "a", "b")["answer"] == "b"


@pytest.mark.parametrize(
    "same",
    [
        ("New  York", "new york", "NEWYORK."),
        ("1,000", "1000.00", "1 000", "1e3", "+1000", "１０００", 1000),
        ("1,00,000", "100,000"),
        (".5", "0.50"),
        ("−3", "-3.0"),
        ("$1,200.50", "$ 1200.5"),
        ("2+3", "2 +3", "2 + 3"),
        ("共1,000人。", "共1000人"),
        ("Straße", "STRASSE"),
    ],
)
def test_case_spacing_and_number_format_are_ignored(same):
    assert list(vote(*same)["tally"].values()) == [len(same)]


@pytest.mark.parametrize(
    "different",
    [
        ("1.5", "15", "1,5", "1 5", "-15"),
        ("3,05", "3,5"),
        ("10²", "102"),
        ("1.2.30", "1.2.3"),
        ("C", "C++"),
        ("5%", "5"),
    ],
)
def test_different_answers_stay_apart(different):
    assert len(vote(*different)["tally"]) == len(different)


def test_an_agent_may_vote_several_times():
    with ScriptedModel([{"reasoning": "", "answer": answer} for answer in "abb"]) as model:
        crew = Crew(model=model, agents={"a": {}}, protocol={"type": "vote", "voters": ["a"] * 3})
        assert crew.run("task").output["tally"] == {"b": 2, "a": 1}


numbers = st.decimals(min_value=-(10**15), max_value=10**15, places=3)


@given(numbers, st.sampled_from([",", " ", "_", "'", "\u202f"]))
def test_a_number_is_the_same_in_any_format(number, separator):
    assert canonical(f"{number:,.5f}".replace(",", separator)) == canonical(f"{number.normalize():f}")


@given(numbers, numbers)
def test_numbers_are_the_same_only_when_equal(first, second):
    assert (canonical(f"{first + 0:,f}") == canonical(f"{second + 0:f}")) == (first == second)


@pytest.mark.parametrize(
    "given",
    [{"steps": ["Two and two.", "Four."]}, *({key: "Two and two.\nFour."} for key in ("explanation", "reasoning"))],
)
def test_a_voter_is_asked_for_steps_which_its_ballot_keeps_as_reasoning(given):
    with ScriptedModel([given | {"answer": "4"}]) as model:
        result = Crew(model=model, agents={"a": {}}, protocol={"type": "vote", "voters": ["a"]}).run("Sum?")
    ballot = next(message for message in result.messages if message.kind == "reply")
    assert ballot.text == '{"reasoning":"Two and two.\\nFour.","answer":"4"}'
    assert list(model.requests[0].shape.schema["properties"]) == ["steps", "answer"]
    assert "reasoning" not in model.requests[0].text
