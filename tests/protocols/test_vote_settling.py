"""Votes that stop early, escalate, and count typed answers."""

import asyncio
from collections import Counter

import jsonschema
import pytest
from desk import mail, web
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, field_validator
from support import example, load, moot, write

from moot import Context, Crew, CrewError, ModelError
from moot.protocols import Debate, Vote
from moot.testing import ScriptedModel

DOWN, JUNK = ModelError("the provider is down"), object()
LABEL = {"label": ["spam", "ham"], "why": "str"}
DEBATE = {"type": "debate", "debaters": ["a", "b"], "rounds": 0}


def answering(answers, verdict=None):
    """Each agent gives its answer in `answers`, which a test may change. A ruling has the fields of `verdict`."""

    def script(request):
        answer = answers.get(request.agent)
        if isinstance(answer, Exception):
            return answer
        if answer is JUNK:
            return "No idea."
        if not request.shape:
            return "Plain words."
        if "steps" not in request.shape.schema["properties"]:
            return example(request.shape.schema) | (verdict or {})
        is_typed = request.shape.name != "Position"
        return {"steps": [f"WORKING of {request.agent}"], "answer": answer if is_typed else str(answer)}

    return ScriptedModel(script)


def voting(answers, verdict=None, **keys):
    """The crew and its model. All vote but `strong`."""
    model, voters = answering(answers, verdict), [name for name in answers if name != "strong"]
    crew = Crew(model=model, agents=dict.fromkeys(answers), protocol={"type": "vote", "voters": voters, **keys})
    return crew, model


def output_of(answers, verdict=None, **keys):
    crew, _ = voting(answers, verdict, **keys)
    output = crew.run("QUESTION").raise_for_status().output
    jsonschema.validate(output, crew.protocol.output_fields())
    assert output.keys() == crew.protocol.output_fields()["properties"].keys()
    return output


def named(answers):
    return dict(zip("abcdefgh", answers, strict=False))


def asked(model):
    return "".join(sorted(request.agent[0] for request in model.requests))


def spam(why):
    return {"label": "spam", "why": why}


def ham(why):
    return {"label": "ham", "why": why}


@pytest.mark.parametrize(
    ("answers", "lead", "answer", "settled", "agreement", "voters"),
    [
        ("xxyy", 2, "x", "lead", 1, "ab"),
        ("xyyyx", 2, "y", "lead", 0.75, "abcd"),
        ("xyzx", 2, "x", "count", 0.5, "abcd"),
        ("xyy", 2, "y", "count", 0.6667, "abc"),
        ("xyx", 1, "x", "lead", 1, "a"),
        ("xxyy", 3, "x", "count", 0.6667, "abc"),  # the last could only tie, which the earlier answer wins
        ("yxxy", 3, "y", "count", 0.5, "abcd"),
    ],
)
def test_it_stops_as_soon_as_it_is_settled(answers, lead, answer, settled, agreement, voters):
    crew, model = voting(named(answers), lead=lead)
    output = crew.run("QUESTION").output
    tally = dict(Counter(answers[: len(voters)]))
    assert output == {"answer": answer, "tally": tally, "settled": settled, "agreement": agreement}
    assert asked(model) == voters


@settings(max_examples=20)
@given(st.text("xyz", min_size=3, max_size=7), st.integers(1, 3))
def test_batches_give_the_answer_of_asking_one_at_a_time_and_cost_no_more(answers, lead):
    for heard in range(1, len(answers) + 1):
        (answer, first), (_, second), *_ = [*Counter(answers[:heard]).most_common(), (None, 0)]
        if first - second >= lead:
            break
    crew, model = voting(named(answers), lead=lead)
    assert crew.run("QUESTION", store=":memory:").output["answer"] == answer
    assert len(model.requests) <= heard


def test_a_batch_is_asked_at_once_and_counted_in_the_order_listed():
    second_is_in = asyncio.Event()

    async def script(request):
        if request.agent == "a":
            await asyncio.wait_for(second_is_in.wait(), 10)
        second_is_in.set()
        return {"steps": ["."], "answer": request.agent}

    crew = Crew(model=ScriptedModel(script), agents={"a": {}, "b": {}}, protocol=Vote(voters=["a", "b"], lead=2))
    assert crew.run("QUESTION").output["answer"] == "a"


def test_an_agent_that_is_escalated_to_gets_a_voters_prompt_as_soon_as_the_lead_is_out_of_reach():
    crew, model = voting(named("xyx") | {"strong": "Y."}, lead=2, escalate="strong")
    output = crew.run("QUESTION").output
    assert output == {"answer": "Y.", "tally": {"x": 1, "y": 1}, "settled": "escalation", "agreement": 0.5}
    assert asked(model) == "abs"
    assert len({(request.text, request.shape) for request in model.requests}) == 1


def test_with_no_lead_anything_but_a_unanimous_vote_escalates():
    assert output_of(named("xxx") | {"strong": "z"}, escalate="strong")["settled"] == "lead"
    output = output_of(named("xxy") | {"strong": "z"}, escalate="strong")
    assert (output["answer"], output["agreement"]) == ("z", 0)


def test_a_protocol_that_is_escalated_to_sees_the_ballots():
    crew, model = voting(named("xy"), {"answer": "y"}, escalate=DEBATE)
    assert crew.run("QUESTION").output["answer"] == "y"
    for request in model.requests[2:]:
        assert all(words in request.text for words in ("QUESTION", "WORKING of a", "WORKING of b"))


def test_the_ready_crew_debates_only_when_the_vote_splits():
    for critic, calls in (("x", 3), ("y", 9)):
        model = answering({"analyst": "x", "researcher": "x", "critic": critic})
        assert Crew.load("vote-then-debate", model=model).run("QUESTION").raise_for_status().usage.calls == calls


@pytest.mark.parametrize("fault", [DOWN, JUNK])
def test_a_voter_that_fails_abstains_with_a_warning(fault):
    result = voting(named([fault, "x", "x", "y"]), lead=2)[0].run("QUESTION")
    assert result.output == {"answer": "x", "tally": {"x": 2}, "settled": "lead", "agreement": 0.6667}
    (warning,) = result.warnings
    assert warning.startswith("a abstained from 'ballot/1'")


@pytest.mark.parametrize("keys", [{}, {"output": ["x", "y"]}])
def test_with_no_lead_a_voter_that_fails_fails_the_run(keys):
    assert voting(named([DOWN, "x", "x"]), **keys)[0].run("QUESTION").status == "failed"


@pytest.mark.parametrize("second", ["x", DOWN])
async def test_an_abstention_stands_on_resume(second):
    answers = named([DOWN, second]) | {"strong": "z"}
    crew, model = voting(answers, lead=2, escalate="strong")
    handle = await crew.start("QUESTION", budget={"calls": 2})
    assert (await handle.result()).status == "stopped"
    answers |= named("xx")
    result = await handle.resume(budget={"calls": 9})
    assert (result.output["answer"], asked(model)) == ("z", "abs")
    assert (await handle.replay()).output == result.output


async def test_if_nobody_votes_the_run_fails_and_a_resume_asks_them_all_again():
    answers = named([DOWN] * 4)
    crew, model = voting(answers, lead=2)
    handle = await crew.start("QUESTION")
    assert "nobody voted" in (await handle.result()).reason
    assert (await handle.replay()).status == "failed"
    assert (await handle.resume()).status == "failed"
    answers |= named([DOWN, "x", "x", "x"])
    assert (await handle.resume(budget={"calls": 10})).status == "stopped"
    answers["a"] = "x"
    result = await handle.resume(budget={"calls": 20})
    assert (result.output["tally"], result.output["agreement"], asked(model)) == ({"x": 2}, 0.6667, "aaabbbcccdd")
    assert (await handle.replay()).output == result.output


async def test_an_agents_spent_budget_is_no_abstention():
    agents = {"a": {"budget": {"calls": 1}}, "b": {}}
    crew = Crew(model=answering(named("xx")), agents=agents, protocol=Vote(voters=["a", "a", "b"], lead=2))
    handle = await crew.start("QUESTION")
    assert (await handle.result()).status == "stopped"
    result = await handle.resume(budget={"a.calls": 2})
    assert (result.output["agreement"], result.warnings) == (1, [])


async def test_a_fork_at_any_reply_or_note_ends_alike_and_replays():
    answers = named([spam("."), JUNK, ham(".")])
    crew, _ = voting(
        answers,
        {"verdict": ham("ruled")},
        lead=2,
        output=LABEL,
        field="label",
        escalate=DEBATE | {"debaters": ["a", "c"]},
    )
    handle = await crew.start("QUESTION")
    original = await handle.result()
    for message in (each for each in original.messages if each.kind in ("reply", "post")):
        fork = await handle.fork(message.seq)
        assert (await fork.result()).output == (await fork.replay()).output == original.raise_for_status().output


async def test_a_fork_that_changes_a_ballot_changes_the_path():
    crew, _ = voting(named(["x", DOWN]) | {"strong": "z"}, lead=2, escalate="strong")
    handle = await crew.start("QUESTION")
    assert (await handle.result()).output["answer"] == "z"
    fork = await handle.fork("ballot/2", model=answering(named("xx")))
    assert (await fork.result()).output == {"answer": "x", "tally": {"x": 2}, "settled": "lead", "agreement": 1}


def test_an_object_keeps_the_fields_of_the_earliest_winning_ballot():
    output = output_of(named([ham("1"), spam("2"), spam("3")]), output=LABEL, field="label")
    assert output == spam("2") | {"tally": {"spam": 2, "ham": 1}, "settled": "count", "agreement": 0.6667}


def test_a_typed_ballot_has_its_steps_first():
    crew, model = voting(named([spam(".")]), output=LABEL)
    crew.run("QUESTION")
    assert list(model.requests[0].shape.schema["properties"]) == ["steps", "answer"]


SET = {"type": "array", "items": {"type": "string"}, "uniqueItems": True}


@pytest.mark.parametrize(
    ("keys", "answers", "tally"),
    [
        ({"output": "float"}, [1, 1.0, 2], {"1.0": 2, "2.0": 1}),
        ({"output": "bool"}, [False, True, False], {"false": 2, "true": 1}),
        ({"output": "str?"}, [None, "x", None], {"null": 2, "x": 1}),
        ({"output": ["1.1", "1.10"]}, ["1.1", "1.10"], {"1.1": 1, "1.10": 1}),
        ({"output": "list[str]"}, [["A", "b"], ["a.", "B"], ["b", "a"]], {'["A", "b"]': 2, '["b", "a"]': 1}),
        ({"output_schema": SET}, [["a", "b"], ["B", "a"]], {'["a", "b"]': 2}),
        ({"output": "dict"}, [{"n": 1, "tally": "A"}, {"tally": "a", "n": 1.0}], {'{"n": 1, "tally": "A"}': 2}),
        ({"output": {"at": {"city": "str"}}}, [{"at": {"city": c}} for c in "Xx"], {'{"at": {"city": "X"}}': 2}),
        ({"output": {"n": "int?"}, "field": "n"}, [{}, {"n": None}, {"n": 0}], {"null": 2, "0": 1}),
        ({"output": {"n": "cited[int]"}, "field": "n"}, [{"n": 5}, {"n": 5}], {"5": 2}),
    ],
)
def test_typed_answers_are_compared_part_by_part(keys, answers, tally):
    assert output_of(named(answers), **keys)["tally"] == tally


STEP = {"name": "last", "agent": "a"}


@pytest.mark.parametrize(
    "escalate",
    [
        "strong",
        DEBATE,
        DEBATE | {"judge": "strong", "output": LABEL},
        {"type": "vote", "voters": ["strong"]},
        {"type": "pipeline", "steps": [STEP | {"output": LABEL}]},
        {"type": "pipeline", "steps": [{"name": "last", "call": lambda: ham("ruled")}]},
    ],
)
def test_a_verdict_has_the_votes_type(escalate):
    answers = named([spam("."), ham(".")]) | {"strong": ham("ruled")}
    verdict = {"verdict": ham("ruled"), **ham("ruled")}
    output = output_of(answers, verdict, output=LABEL, field="label", escalate=escalate)
    assert output == ham("ruled") | {"tally": {"spam": 1, "ham": 1}, "settled": "escalation", "agreement": 0.5}


def test_a_verdict_in_words_is_an_untyped_votes_answer():
    assert output_of(named("xy"), escalate={"type": "pipeline", "steps": [STEP]})["answer"] == "Plain words."


class Cents(BaseModel):
    amount: int

    @field_validator("amount")
    @classmethod
    def from_dollars(cls, amount):
        return 100 * amount


async def test_a_class_validates_each_answer_once():
    model = answering(named([{"amount": 1}, {"amount": 2}]), {"verdict": {"amount": 2}})
    protocol = Vote(voters=["a", "b"], output=Cents, escalate=Debate(debaters=["a", "b"], rounds=0))
    handle = await Crew(model=model, agents={"a": {}, "b": {}}, protocol=protocol).start("?", budget={"calls": 3})
    await handle.result()
    output = (await handle.resume(budget={"calls": 9})).output
    assert (output["amount"], output["agreement"]) == (200, 0.5)


def test_a_function_may_give_the_answer_alone():
    agents = {"rule": {"call": lambda: spam("rule")}, "a": {}}
    protocol = Vote(voters=["rule", "a"], lead=2, output=LABEL, field="label")
    output = Crew(model=answering({"a": spam(".")}), agents=agents, protocol=protocol).run("QUESTION").output
    assert (output["why"], output["settled"]) == ("rule", "lead")


NESTED = """
    agents: {a: , b: , c: }
    protocol:
      type: pipeline
      steps:
        - name: sort
          task: Sort {task}.
          protocol:
            type: vote
            voters: [a, c, b]
            lead: 2
            output: {label: [spam, ham], why: str}
            field: label
            escalate: {type: debate, debaters: [a, b], rounds: 0}
        - {name: tell, agent: a, when: sort.agreement < 1, task: "It is {sort.label}, by {sort.settled}."}
"""


def test_a_vote_as_a_step_is_read_by_later_ones_and_drawn_in_the_transcript():
    model = answering(named([spam("."), ham("."), DOWN]), {"verdict": ham(".")})
    result = load(NESTED, model).run("MAIL").raise_for_status()
    assert "It is ham, by escalation." in model.requests[-1].text
    assert all("Sort MAIL." in request.text for request in model.requests[:-1])
    shown = moot("show", result.run).stdout
    assert "c abstained from sort/ballot/2" in shown
    assert "sort: vote escalated, with no lead of 2: spam × 1, ham × 1, 1 abstained (3 of 3 voters asked)" in shown
    with pytest.raises(CrewError, match="did you mean"):
        load(NESTED.replace("{sort.label}", "{sort.lable}"))


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ("lead: 3", "protocol.lead: these voters can give a lead of 2 at most"),
        ("lead: 0", "protocol.lead: expected greater than or equal to 1"),
        ("escalate: debate", "protocol.escalate: unknown agent 'debate'"),
        ("escalate: [a]", "protocol.escalate: expected an agent's name, or a protocol"),
        ("escalate: {debaters: [a, b]}", "protocol.escalate: a protocol needs a `type`"),
        ("escalate: {type: debate, debaters: [a, z]}", r"protocol.escalate.debaters\[1\]: unknown agent 'z'"),
        ("escalate: {type: debate, debaters: [a, a]}", "protocol.escalate.debaters: an agent is listed twice"),
        ("escalate: {type: debate, debaters: [a, b], round: 1}", "protocol.escalate.round: unknown key"),
        ("output: int, escalate: {type: chat, members: [a, b]}", "protocol.escalate: its output is not of the vote's"),
        ("field: label", "protocol.field: `field` names a field of `output`"),
        ("output: {label: str}, field: lable", "protocol.field: unknown field 'lable'; did you mean 'label'"),
        ("output: {settled: bool}", "protocol.output: a vote adds `settled`"),
    ],
)
def test_a_vote_that_makes_no_sense_does_not_load(keys, problem):
    with pytest.raises(CrewError, match=problem):
        load(f"agents: {{a: , b: }}\nprotocol: {{type: vote, voters: [a, b], {keys}}}")


@pytest.mark.parametrize("escalate", ["debate", DEBATE])
def test_a_name_alone_is_an_agents_also_in_a_stored_crew(escalate):
    protocol = {"type": "vote", "voters": ["a"], "escalate": escalate}
    crew = Crew(agents=dict.fromkeys(["a", "b", "debate"]), protocol=protocol)
    stored = Crew.load(write("stored.yaml", crew.model_dump_json()))
    assert stored.protocol.escalate == (Debate(debaters=["a", "b"], rounds=0) if escalate is DEBATE else "debate")


@pytest.mark.parametrize(("escalate", "turns"), [(None, 4), ("a", 5), (DEBATE, 7)])
def test_check_gives_the_usual_calls_and_the_most(escalate, turns):
    report = voting(named("xxxx"), lead=2, escalate=escalate)[0].check()
    assert (report.expected_calls, report.bound.calls) == (2, turns * 3)  # a turn may need two repairs


@pytest.mark.parametrize(("escalate", "is_unsafe"), [("b", False), ({"type": "vote", "voters": ["b"]}, True)])
def test_what_a_voter_read_reaches_only_a_protocol_that_sees_its_ballot(escalate, is_unsafe):
    agents = {"a": {"tools": [web]}, "b": {"tools": [{mail: {"approval": "never"}}]}}
    protocol = {"type": "vote", "voters": ["a", "a"], "escalate": escalate}
    assert bool(Crew(agents=agents, task_labels=[], protocol=protocol).check().unsafe) == is_unsafe


@pytest.mark.parametrize(("escalate", "labels"), [("b", []), ({"type": "vote", "voters": ["b"]}, ["untrusted"])])
def test_labels_follow_the_ballots(escalate, labels):
    def scrape(context: Context):
        context.labels.add("untrusted")
        return {"steps": ["."], "answer": "x"}

    protocol = {"type": "vote", "voters": ["a", "c"], "escalate": escalate}
    agents = {"a": {"call": scrape}, "b": {}, "c": {}}
    result = Crew(model=answering(named("xyz")), agents=agents, protocol=protocol).run("QUESTION").raise_for_status()
    assert [list(each.labels) for each in result.messages if (each.kind, each.sender) == ("reply", "b")] == [labels]
    assert "untrusted" in result.messages[-1].labels
