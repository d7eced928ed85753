import pytest
from support import load

from moot import Crew, CrewError
from moot.testing import ScriptedModel

AGENTS = {"ann": {"description": "Plans."}, "bo": {"goal": "Write."}, "cy": {}, "chair": {}}


def chat(script, agents=AGENTS, **keys):
    model = ScriptedModel(script)
    return model, Crew(model=model, agents=agents, protocol={"type": "chat", "members": ["ann", "bo", "cy"], **keys})


def say(message, done=False, **more):
    return {"message": message, "done": done, **more}


def speakers(model):
    return [request.agent for request in model.requests]


def test_members_take_turns_and_hear_all_until_one_signals():
    model, crew = chat([say("one"), say("two"), say("three"), say("four", done=True)])
    result = crew.run("Count.")
    assert (result.output, result.warnings, speakers(model)) == ("four", [], ["ann", "bo", "cy", "ann"])
    assert all(word in model.requests[-1].text for word in ("Count.", "one", "two", "three"))


def test_no_word_ends_a_chat_that_has_no_stop_words():
    _, crew = chat([say("TERMINATE"), say('{"done": true}')], max_turns=2)
    result = crew.run("TERMINATE")
    assert (result.status, result.usage.calls) == ("done", 2)
    assert "limit of 2 turns" in result.warnings[0]


def test_only_those_listed_are_asked_whether_it_is_done():
    model, crew = chat(["plan", "draft", say("Good.", done=True)], ended_by="cy", result="bo")
    assert crew.run("Write.").output == "draft"
    assert [bool(request.shape) for request in model.requests] == [False, False, True]


def test_a_chat_with_only_a_limit_ends_there_with_no_warning():
    result = chat(["a", "b"], ended_by=[], max_turns=2)[1].run("Go.")
    assert (result.output, result.warnings) == ("b", [])


@pytest.mark.parametrize(
    ("last", "output"),
    [("TERMINATE", "The plan."), ("Final.\n\n**TERMINATE**", "Final."), ("TERMINATE it all", "TERMINATE it all")],
)
def test_a_stop_word_counts_only_in_what_a_member_says(last, output):
    result = chat(["The plan.", last], stop_words="TERMINATE")[1].run("Say TERMINATE at the end.")
    assert (result.output, result.usage.calls, result.warnings) == (output, 2, [])


def test_a_selector_chooses_among_the_others_and_is_told_who_they_are():
    script = {"chair": [{"next": "cy"}, {"next": "cy"}, {"next": "bo"}], "cy": [say("a")], "bo": [say("b", True)]}
    model, crew = chat(script, next="chair")
    assert crew.run("Go.").output == "b"
    assert speakers(model) == ["chair", "cy", "chair", "chair", "bo"]
    assert "- ann: Plans.\n- bo: Write.\n- cy\n" in model.requests[0].text


def test_a_speaker_hands_off_only_to_those_allowed():
    script = [say("a", next="bo"), say("a", next="cy"), say("b", next="bo"), say("c"), say("d", True)]
    model, crew = chat(script, next="handoff", handoffs={"ann": "cy", "bo": []})
    assert crew.run("Go.").output == "d"
    assert speakers(model) == ["ann", "ann", "cy", "bo", "bo"]


async def test_a_stopped_chat_has_its_last_answer_and_resumes_where_it_was():
    model, crew = chat([say("a", next="cy"), say("b", next="bo"), say("c", True, next="ann")], next="handoff")
    stopped = await crew.arun("Go.", budget={"calls": 2})
    assert (stopped.status, stopped.output) == ("stopped", "b")
    assert (await crew.attach(stopped.run).resume(budget={"calls": 3})).output == "c"
    assert speakers(model) == ["ann", "cy", "bo"]


async def test_a_person_can_end_it():
    _, crew = chat(["Draft."], AGENTS | {"bo": {"human": True}}, stop_words="APPROVE")
    waiting = await crew.arun("Write.")
    assert (await crew.attach(waiting.run).answer(None, "APPROVE")).output == "Draft."


def test_check_counts_the_selector_too():
    report = chat([], next="chair", ended_by=[], max_turns=4)[1].check()
    assert (report.expected_calls, report.bound.calls) == (8, 24)


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ("next: chiar", "unknown agent 'chiar'"),
        ("next: round-robin", "did you mean 'round_robin'"),
        ("next: handoff, handoffs: {a: [c]}", "unknown member 'c'"),
        ("handoffs: {a: [b]}", "goes with `next: handoff`"),
        ("ended_by: c", "unknown member 'c'"),
        ("repeats: true", "goes with a selecting agent"),
        ("stop_words: ['']", "stop_words"),
    ],
)
def test_faults(keys, complaint):
    with pytest.raises(CrewError, match=complaint):
        load(f"agents: {{a: , b: , c: }}\nprotocol: {{type: chat, members: [a, b], {keys}}}")
