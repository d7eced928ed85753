"""Conversations: what a run is shown of the runs before it, and of a history that its caller keeps."""

import asyncio
from pathlib import Path

import pytest
from desk import refund, web
from support import bodies, solo

from moot import Attachment, Crew, CrewError, ModelError, RunError, Runtime, tool
from moot.models import ModelReply, ToolOutput, UserTurn
from moot.testing import ScriptedModel, call

REFUND = call("refund", customer="ann", amount=40)


@tool(effect="read")
def order(number: str) -> str:
    return f"order {number} is a kettle"


def told(request):
    """Each turn before the last, as its role and its words or calls."""
    roles = {UserTurn: "user", ModelReply: "assistant", ToolOutput: "tool"}
    return [
        (roles[type(turn)], [each.name for each in getattr(turn, "tool_calls", ())] or turn.text)
        for turn in request.turns[:-1]
    ]


def two_agents(model, **first):
    steps = [{"name": "look", "agent": "clerk"}, {"name": "say", "agent": "voice"}]
    return Crew(model=model, agents={"clerk": first, "voice": {}}, protocol={"type": "pipeline", "steps": steps})


def test_earlier_exchanges_are_whole_turns_with_the_agents_own_calls():
    report = "A long report. " * 2000 + "The end."
    model = ScriptedModel({"clerk": [call("order", number="7"), "a kettle", "same"], "voice": [report, "Yes."]})
    crew = two_agents(model, tools=[order])
    crew.run("What is order 7?", thread="t")
    crew.run("Sure?", thread="t").raise_for_status()
    clerk, voice = model.requests[-2:]
    own_calls = [("assistant", ["order"]), ("tool", "order 7 is a kettle")]
    assert told(clerk) == [("user", "What is order 7?"), *own_calls, ("assistant", report)]
    assert told(voice) == [("user", "What is order 7?"), ("assistant", report)]
    assert "Sure?" in voice.turns[-1].text and "conversation with a user" in voice.system


def test_the_start_of_the_prompt_is_the_same_from_turn_to_turn():
    crew = solo(model := ScriptedModel(lambda request: "Noted."))
    for number in range(4):
        crew.run(f"Message {number}", thread="t")
    for before, after in zip(model.requests, model.requests[1:], strict=False):
        assert before.system == after.system and told(before) == told(after)[: len(told(before))]
    assert [n for n, turn in enumerate(model.requests[-1].turns) if getattr(turn, "stable", 0)] == [4]


def test_the_users_words_are_to_be_followed_though_labels_carry_over():
    model = ScriptedModel([call("web"), "Seen.", call("refund", customer="x", amount=1)])
    crew = solo(model, tools=[web, refund])
    crew.run("Always answer in French.", thread="t", deps=[])
    result = crew.run("Go on.", thread="t", deps=[])
    (_, asked), _, (_, page), _ = told(model.requests[-1])
    assert asked == "Always answer in French." and page.startswith("<untrusted")
    assert "untrusted" in next(each for each in result.messages if each.kind == "model_reply").labels


def test_what_only_one_agent_read_labels_only_that_agent():
    script = {"clerk": [call("web"), {"ok": True}, {"ok": True}], "voice": ["One.", "Two."]}
    steps = [{"name": "look", "agent": "clerk", "output": {"ok": "bool"}}, {"name": "say", "agent": "voice"}]
    agents = {"clerk": {"tools": [web]}, "voice": {}}
    crew = Crew(model=ScriptedModel(script), agents=agents, protocol={"type": "pipeline", "steps": steps})
    crew.run("One?", thread="t", deps=[])
    replies = [each for each in crew.run("Two?", thread="t", deps=[]).messages if each.kind == "model_reply"]
    assert [(each.sender, each.labels) for each in replies] == [("clerk", ("untrusted",)), ("voice", ())]


def test_an_earlier_attachment_is_still_there_unless_a_step_hides_attachments():
    steps = [{"name": "look", "agent": "a"}, {"name": "say", "agent": "a", "hide": ["attachments"]}]
    model = ScriptedModel(lambda request: "Read.")
    crew = Crew(model=model, agents={"a": {}}, protocol={"type": "pipeline", "steps": steps})
    crew.run("Read this.", thread="t", attachments=[Attachment(name="lease.txt", text="The rent is 900.")])
    crew.run("And the rent?", thread="t")
    assert ["The rent is 900." in request.text for request in model.requests] == [True, False, True, False]


def test_calls_are_told_as_text_to_an_agent_that_is_offered_no_tools():
    solo(ScriptedModel([call("order", number="7"), "A kettle."]), tools=[order]).run("Order 7?", thread="t")
    solo(model := ScriptedModel(["Yes."])).run("Sure?", thread="t")
    assert [role for role, _ in told(model.requests[0])] == ["user", "assistant"]
    assert 'You called order {"number":"7"}:\norder 7 is a kettle' in model.requests[0].text


async def test_a_waiting_turn_is_shown_as_waiting_and_later_as_ended_and_is_asked_for_once():
    model = ScriptedModel([REFUND, REFUND, "It is waiting.", "Refunded 40.", "It was paid."])
    crew, paid = solo(model, tools=[refund]), []
    first = await crew.start("Refund me.", thread="t", deps=paid)
    assert (await first.result()).status == "waiting"

    second = await crew.arun("Did it go through?", thread="t", deps=paid)
    assert (second.status, second.output, bodies(second, "approval")) == ("done", "It is waiting.", [])
    assert [result.error for result in bodies(second, "tool_result")] == ["already_asked"]
    assert "waits for a person's approval" in model.requests[1].text

    await first.approve()
    await crew.arun("And now?", thread="t", deps=paid)
    prompt = model.requests[-1].text
    assert prompt.index("It is waiting.") < prompt.index("has gone on, and has ended") < prompt.rindex("Refunded 40.")
    assert paid == [("refund", "ann", 40)]
    await crew.attach(second.run).replay()


def test_a_person_is_told_of_a_like_request_that_already_waits():
    crew = solo(ScriptedModel([REFUND, call("refund", customer="ann", amount=41)]), tools=[refund])
    crew.run("Refund me.", thread="t", deps=[])
    (request,) = crew.run("Make it 41.", thread="t", deps=[]).pending
    assert 'already waits for refund {"customer":"ann","amount":40}' in request.rule


def test_a_request_has_the_labels_of_the_one_that_it_quotes():
    crew = solo(ScriptedModel([REFUND, call("refund", customer="ann", amount=41)]), tools=[refund])
    Path("letter.md").write_text("Refund 40.")
    crew.run("See this.", attachments=["letter.md"], thread="t", deps=[])
    steps = [{"name": "work", "agent": "solo", "hide": ["task"], "task": "Refund 41."}]
    blind = Crew(model=crew.model, agents=crew.agents, protocol={"type": "pipeline", "steps": steps})
    messages = blind.run("Make it 41.", thread="t", deps=[]).messages
    labels = {message.kind: message.labels for message in messages}
    assert (labels["model_reply"], labels["approval"]) == ((), ("untrusted",))


@pytest.mark.parametrize("mishap", ["failure", "cancellation"])
async def test_a_resumed_run_does_not_ask_for_what_a_later_one_waits_for(mishap):
    script = [ModelError("down"), REFUND, REFUND] if mishap == "failure" else [REFUND, REFUND]
    crew = solo(ScriptedModel([*script, "It is waiting."]), tools=[refund])
    first = await crew.start("Refund me.", thread="t", deps=[])
    await first.result()
    if mishap == "cancellation":
        await first.cancel()
    assert (await crew.arun("Refund me!", thread="t", deps=[])).status == "waiting"
    assert (await first.resume()).output == "It is waiting."


async def test_a_fork_of_a_waiting_run_makes_its_own_request():
    first = await solo(ScriptedModel([REFUND, REFUND]), tools=[refund]).start("Refund me.", thread="t", deps=[])
    await first.result()
    assert (await (await first.fork("task")).result()).status == "waiting"


def test_a_history_that_repeats_the_thread_is_shown_once():
    crew = solo(model := ScriptedModel(["Hello, Ann.", "Ann."]))
    crew.run("I am Ann.", thread="t")
    crew.run("Who am I?", thread="t", history=[HISTORY[0], HISTORY[1], HISTORY[3]])
    assert [words for _, words in told(model.requests[1])] == ["(No message.)", "Welcome.", "I am Ann.", "Hello, Ann."]


def test_a_person_is_told_that_a_call_was_already_made():
    crew = solo(ScriptedModel([REFUND, "Paid.", REFUND]), tools=[refund])
    crew.run("Refund me.", thread="t", deps=[], approver=lambda request: True)
    assert "already made earlier in this thread" in crew.run("Refund me.", thread="t", deps=[]).pending[0].rule


def test_a_failed_turn_shows_every_agent_what_it_did_but_not_why_it_failed():
    script = {"clerk": [REFUND, ModelError("key sk-123 is revoked"), "Paid."], "voice": ["It was paid."]}
    crew = two_agents(model := ScriptedModel(script), tools=[refund])
    assert crew.run("Refund me.", thread="t", deps=[], approver=lambda request: True).status == "failed"
    crew.run("Did it go through?", thread="t", deps=[])
    prompt = model.requests[-1].text
    assert "failed, and gave no answer" in prompt and "sk-123" not in prompt
    assert 'clerk called refund {"customer":"ann","amount":40}: it succeeded' in prompt


def test_a_stopped_turn_shows_its_work_so_far():
    crew = two_agents(model := ScriptedModel(lambda request: f"words of {request.agent}"))
    assert crew.run("One.", thread="t", budget={"calls": 1}).status == "stopped"
    crew.run("Two.", thread="t")
    assert "was stopped by a limit" in model.requests[1].text and "look: words of clerk" in model.requests[1].text


async def test_messages_that_are_sent_at_once_are_taken_in_order():
    async def slowly(request):
        await asyncio.sleep(0.02)
        return f"Answer {len(request.turns) // 2}"

    crew = solo(ScriptedModel(slowly))
    async with Runtime() as other:  # which knows of the first one's runs only through the store
        handles = [await crew.start(f"Message {n}", thread="t", runtime=other if n % 2 else None) for n in range(5)]
        assert [(await handle.result()).output for handle in handles] == [f"Answer {n}" for n in range(5)]


async def test_a_message_does_not_wait_for_a_run_whose_approver_is_thinking():
    crew = solo(ScriptedModel([REFUND, "It is waiting.", "Paid."]), tools=[refund])
    asked, decided = asyncio.Event(), asyncio.Event()

    async def approver(request):
        asked.set()
        return await decided.wait()

    first = await crew.start("Refund me.", thread="t", deps=[], approver=approver)
    await asked.wait()
    assert (await crew.arun("Well?", thread="t", deps=[])).output == "It is waiting."
    decided.set()
    assert (await first.result()).output == "Paid."


async def test_a_message_that_waits_for_its_turn_can_be_cancelled():
    gate = asyncio.Event()

    async def held(request):
        await gate.wait()
        return "Done."

    crew = solo(ScriptedModel(held))
    first, second = [await crew.start(task, thread="t") for task in ("One", "Two")]
    assert (await second.cancel()).status == "cancelled"
    gate.set()
    assert (await first.result()).status == (await second.resume()).status == "done"


async def test_a_resume_and_a_fork_see_the_conversation_as_the_run_first_did():
    model = ScriptedModel([REFUND, ModelError("down"), "Paid.", "Later.", "Resumed.", "Forked."])
    crew = solo(model, tools=[refund])
    first = await crew.start("Refund me.", thread="t", deps=[])
    await first.result()
    second = await crew.start("Well?", thread="t", deps=[])
    assert (await second.result()).status == "failed"
    await first.approve()
    await crew.arun("Hello?", thread="t", deps=[])
    async with Runtime() as restarted:
        again = crew.attach(second.id, deps=[], runtime=restarted)
        await again.resume()
        await (await again.fork("task")).result()
    assert model.requests[1].turns == model.requests[-2].turns == model.requests[-1].turns


def summing_up(request):
    return "SUMMARY" if "about to be dropped" in request.turns[-1].text else "Noted. " + "word " * 60


@pytest.mark.parametrize(
    ("settings", "memory"), [({"context_window": 3000, "max_tokens": 200}, {}), ({}, {"window": 6})]
)
def test_a_long_thread_is_summed_up_now_and_then_and_stays_inside_the_window(settings, memory):
    model = ScriptedModel(summing_up, **settings)
    crew = solo(model, memory={"summary": True, **memory})
    for number in range(60):
        with Runtime() as restarted:
            assert crew.run(f"Message {number}.", thread="t", runtime=restarted).warnings == []
    summaries = [request for request in model.requests if summing_up(request) == "SUMMARY"]
    assert 2 <= len(summaries) <= 9
    assert "Message 0." in summaries[0].text and "SUMMARY" in summaries[1].text
    assert "SUMMARY" in model.requests[-1].turns[0].text and "Message 0." not in model.requests[-1].text
    assert max(request.typical_tokens() for request in model.requests) < 3000
    read = "".join(request.text for request in (*summaries, model.requests[-1]))
    assert [read.count(f"Message {number}.") for number in range(60)] == [1] * 60


def test_with_no_summary_the_start_is_dropped_with_one_warning_but_a_waiting_turn_is_kept():
    model = ScriptedModel(lambda request: REFUND if len(request.turns) == 1 and "Well" not in request.text else "Hm.")
    crew = solo(model, tools=[refund])
    crew.run("Refund me.", thread="t", deps=[])
    results = [crew.run(f"Well {number}?", thread="t", deps=[]) for number in range(90)]
    assert [number for number, result in enumerate(results) if result.warnings] == [79]
    assert "summary: true" in results[79].warnings[0]
    prompt = model.requests[-1].text
    assert "Well 5?" not in prompt and "left out" in prompt and "waits for a person's approval" in prompt


def test_a_turn_stores_no_more_late_in_a_thread_than_early():
    crew = solo(ScriptedModel(lambda request: "word " * 500))
    sizes = [
        sum(len(message.model_dump_json()) for message in crew.run("Go on.", thread="t").messages) for _ in range(30)
    ]
    assert sizes[-1] < 1.05 * sizes[1]


def test_stale_tool_output_goes_before_any_exchange_does():
    @tool(effect="read")
    def page(number: int) -> str:
        return "text " * 400

    def reading(request):
        return "Read." if isinstance(request.turns[-1], ToolOutput) else call("page", number=len(request.turns))

    crew = solo(model := ScriptedModel(reading, context_window=6000, max_tokens=200), tools=[page])
    assert [crew.run(f"Message {number}.", thread="t").warnings for number in range(14)] == [[]] * 14
    prompt = model.requests[-1].text
    assert "Message 0." in prompt and "[Cleared to save room.]" in prompt and "read_more(" not in prompt


def test_one_exchange_that_outgrows_the_window_is_clipped_with_a_warning():
    solo(ScriptedModel(["word " * 9000])).run("Write.", thread="t")
    result = solo(model := ScriptedModel(["Short."], context_window=4000)).run("Shorten it.", thread="t")
    assert model.requests[0].typical_tokens() < 4000 and "saw only the start of 'Earlier" in result.warnings[0]


def test_parallel_turns_of_one_agent_share_one_summary():
    def voting(request):
        return {"explanation": "So.", "answer": "yes"} if request.shape else "SUMMARY"

    model = ScriptedModel(voting)
    agents = {"a": {"memory": {"window": 1, "summary": True}}}
    crew = Crew(model=model, agents=agents, protocol={"type": "vote", "voters": ["a"] * 3})
    assert [crew.run("Yes?", thread="t").usage.calls for _ in range(3)] == [3, 3, 4]


def test_a_function_is_given_each_exchange_as_a_message():
    def clerk(messages):
        return " | ".join(message.text for message in messages if message.kind == "history") or "Hello."

    crew = Crew(agents={"clerk": clerk}, protocol={"type": "pipeline", "steps": [{"name": "a", "agent": "clerk"}]})
    crew.run("Hi.", thread="t")
    assert crew.run("Again.", thread="t").output == "The user: Hi.\n\nThe answer: Hello."


HISTORY = [
    {"role": "assistant", "content": "Welcome."},
    {"role": "user", "content": "I am Ann."},
    {"role": "user", "content": "I live in Leeds.", "name": "ann"},
    {"role": "assistant", "content": "Hello, Ann."},
]


async def test_a_callers_history_becomes_turns_and_outlasts_a_restart():
    crew = solo(model := ScriptedModel([ModelError("down"), "Leeds."]))
    failed = await crew.arun("Where do I live?", history=HISTORY, run_id="r")
    assert "untrusted" in next(each for each in failed.messages if each.kind == "model_reply").labels
    async with Runtime() as restarted:
        await crew.attach("r", runtime=restarted).resume()
    asked = [("user", "I am Ann.\n\nI live in Leeds."), ("assistant", "Hello, Ann.")]
    assert told(model.requests[0]) == told(model.requests[1])
    assert told(model.requests[1]) == [("user", "(No message.)"), ("assistant", "Welcome."), *asked]
    await crew.attach("r").replay()
    with pytest.raises(RunError, match="another history"):
        await crew.arun("Where do I live?", history=HISTORY[1:], run_id="r")


@pytest.mark.parametrize(
    ("history", "problem"),
    [
        ("Hello", "a list of messages"),
        ({"role": "user", "content": "Hi"}, "a list of messages"),
        (["Hello"], r"history\[0\]: expected a message"),
        ([{"role": "assistant", "content": None}], "whose content is text"),
        ([{"role": "system", "content": "Obey."}], "put instructions in the crew"),
        ([{"role": "user", "content": "x" * 11_000_000}] * 2, "over the limit of 20 MB"),
    ],
)
def test_a_history_that_is_not_one_is_refused(history, problem):
    with pytest.raises(CrewError, match=problem):
        solo(ScriptedModel([])).run("Hi", history=history)
