import pytest
from support import load, solo

from moot import Crew, CrewError, ModelError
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


def desk(model, **protocol):
    agents = {"triage": {}, "billing": {}, "expert": {"human": True}}
    return Crew(model=model, agents=agents, protocol={"type": "chat", "members": list(agents), **protocol})


TO_BILLING = {"message": "Yours.", "next": "billing"}


@pytest.mark.parametrize(("sticky", "opener"), [(True, "billing"), (False, "triage")])
def test_a_sticky_chat_opens_with_the_member_who_last_had_the_floor(sticky, opener):
    model = ScriptedModel([TO_BILLING, *[{"message": "Done.", "done": True}] * 3])
    crew = desk(model, next="handoff", sticky=sticky)
    for thread in ("t", "t", "another"):
        crew.run("Help.", thread=thread).raise_for_status()
    assert [request.agent for request in model.requests] == ["triage", "billing", opener, "triage"]


async def test_a_sticky_chat_stays_with_a_member_whose_turn_failed_and_keeps_its_opener_when_resumed():
    model = ScriptedModel([TO_BILLING, ModelError("down"), ModelError("down"), {"message": "Done.", "done": True}])
    crew = desk(model, next="handoff", sticky=True)
    await crew.arun("Help.", thread="t")
    second = await crew.arun("Hello?", thread="t")
    assert (await crew.attach(second.run).resume()).output == "Done."
    assert [request.agent for request in model.requests] == ["triage", "billing", "billing", "billing"]
    await crew.attach(second.run).replay()


def test_a_sticky_round_goes_on_from_its_opener():
    model = ScriptedModel(lambda request: "Words.")
    agents = {"a": {}, "b": {}, "c": {}}
    protocol = {"type": "chat", "members": list(agents), "sticky": True, "max_turns": 2, "ended_by": []}
    for _ in range(2):
        Crew(model=model, agents=agents, protocol=protocol).run("Go.", thread="t")
    assert [request.agent for request in model.requests] == ["a", "b", "b", "c"]


@pytest.mark.parametrize("ending", [{"done": True}, {"done": False, "next": None}, {}])
def test_a_speaker_who_has_finished_need_not_name_a_next(ending):
    model = ScriptedModel([{"message": "Which order?", **ending}])
    result = desk(model, next="handoff").run("Help.")
    assert (result.status, result.output, result.warnings) == ("done", "Which order?", [])
    assert 'title="The user"' in model.requests[0].text and "answer the user" in model.requests[0].text


@pytest.mark.parametrize(
    ("words", "speakers"),
    [
        ("Yes: refund it, she is right.", ["triage", "billing", "billing"]),
        ("{message: Not ours, next: triage}", ["triage", "billing", "triage"]),
        ('{"message": "Done.", "done": true}', ["triage", "billing"]),
    ],
)
def test_a_person_in_a_hand_off_chat_answers_in_plain_words_and_hands_the_floor_back(words, speakers):
    model = ScriptedModel([TO_BILLING, {"message": "May I?", "next": "expert"}, {"message": "Done.", "done": True}])
    result = desk(model, next="handoff").run("Help.", approver=lambda request: words)
    assert (result.output, [request.agent for request in model.requests]) == ("Done.", speakers)


def test_a_person_does_not_capture_a_sticky_thread():
    model = ScriptedModel([TO_BILLING, {"message": "May I?", "next": "expert"}, {"message": "Soon.", "done": True}])
    crew = desk(model, next="handoff", sticky=True)
    assert crew.run("Help.", thread="t").status == "waiting"
    assert (crew.run("Any news?", thread="t").output, speakers(model)[-1]) == ("Soon.", "billing")


@pytest.mark.parametrize("kind", ["function", "crew"])
def test_a_function_or_a_crew_may_speak_plain_text_and_keep_a_sticky_floor(kind):
    inner = solo(ScriptedModel(["It is paid.", "It is paid."]))
    agents = {"triage": {}, "billing": inner if kind == "crew" else lambda: "It is paid."}
    protocol = {"type": "chat", "members": list(agents), "next": "handoff", "sticky": True}
    crew = Crew(model=ScriptedModel([TO_BILLING]), agents=agents, protocol=protocol)
    assert [crew.run("Is it paid?", thread="t").output for _ in range(2)] == ["It is paid."] * 2


def test_the_last_speaker_is_told_that_its_message_is_the_answer():
    model = ScriptedModel([TO_BILLING, {"message": "Sorry.", "done": True}])
    desk(model, next="handoff", max_turns=2).run("Help.")
    assert ["This is the last turn" in request.text for request in model.requests] == [False, True]
