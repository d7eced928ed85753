"""Within a task: the window, compaction, notes and subagents."""

import itertools

import pytest
from desk import calling, mail, plain, web
from fake_server import APIS, Call, FakeServer, Reply
from support import bodies, obliging, solo, write

from moot import tool
from moot.core.errors import ModelError
from moot.models import ToolOutput
from moot.testing import ScriptedModel, call


@tool(effect="read")
def page(n: int) -> str:
    return f"page-{n}-begins " + "lorem ipsum dolor " * 40


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    ("memory", "window"),
    [({"summary": True}, {"context_window": 4000}), ({"window": 150}, {})],
    ids=["told", "found out"],
)
def test_many_turns_fit_a_small_window_and_an_early_note_is_in_the_last_prompt(api, memory, window):
    turns = itertools.count(1)

    def work(request):
        if not request.body.get("tools"):
            return "A summary."
        n = next(turns)
        made = Call("notes", {"text": "The code is 4711."}) if n == 3 else Call("page", {"n": n})
        return Reply(calls=[made], thinking=f"thought {n}") if n < 60 else "finished"

    with FakeServer(work, context_window=4000) as server:
        result = solo(server.model(api, **window), tools=[page], memory=memory, max_turns=300).run("Count the pages.")
    assert (result.output, result.reason, result.warnings) == ("finished", None, [])
    errors = [reply.error for reply in bodies(result, "model_reply") if reply.error]
    assert len(errors) == (0 if window else 1)  # the server refuses any broken history too
    last = server.requests[-1].text
    assert "Your notes:\\nThe code is 4711." in last or "Your notes:\nThe code is 4711." in last
    assert "Count the pages." in last
    assert "page-59-begins" in last
    assert 3 <= sum(each.fresh for each in bodies(result, "model_call")) <= 15


def pager(turns, **settings):
    """A model that reads one page after another, by the number in its last result."""

    def reply(request):
        if not request.tools:
            return f"SUMMARY of {request.text.count('-begins')} pages"
        last = [turn.text for turn in request.turns if isinstance(turn, ToolOutput)]
        n = int(last[-1].split("-")[1]) + 1 if last else 1
        return call("page", n=n) if n <= turns else "finished"

    return ScriptedModel(reply, **settings)


def pages_in(request):
    return [
        int(turn.text.split("-")[1])
        for turn in request.turns
        if isinstance(turn, ToolOutput) and "-begins" in turn.text
    ]


def test_a_window_keeps_the_last_turns_and_history_only_grows_in_between():
    model = pager(9)
    solo(model, tools=[page], memory={"window": 3}).run("go")
    assert [pages_in(request) for request in model.requests[5:]] == [
        [1, 2, 3, 4, 5],
        [4, 5, 6],
        [4, 5, 6, 7],
        [4, 5, 6, 7, 8],
        [7, 8, 9],
    ]
    assert model.requests[8].text.startswith(model.requests[6].text)


def test_stale_tool_output_is_cleared_first_leaving_a_note():
    model = pager(20, context_window=4000)
    result = solo(model, tools=[page], memory={"summary": True}).run("go")
    last = model.requests[-1]
    assert result.usage.calls == 21
    assert sum(isinstance(turn, ToolOutput) for turn in last.turns) == 20
    assert last.turns[2].text.startswith('[Cleared to save room. read_more(result="')


def test_a_cheaper_model_sums_up_what_is_dropped_and_its_calls_are_counted():
    model, cheap = pager(8), pager(0)
    crew = solo(model, tools=[page], memory={"window": 2, "summary": cheap})
    result = crew.run("go")
    assert len(cheap.requests) == 3
    assert "page-3-begins" in cheap.requests[1].text
    assert "SUMMARY of 2 pages" in cheap.requests[1].text
    assert "SUMMARY of 2 pages" in model.requests[-1].turns[0].text
    assert result.usage.calls == 12 <= crew.check().bound.calls


async def test_a_resume_after_any_call_sends_the_same_prompts():
    whole, broken = pager(9), pager(9)
    await solo(whole, tools=[page], memory={"window": 2, "summary": True}).arun("go")
    crew = solo(broken, tools=[page], memory={"window": 2, "summary": True})
    result = await crew.arun("go", budget={"calls": 1})
    while result.status == "stopped":
        result = await crew.attach(result.run).resume(budget={"calls": result.usage.calls + 1})
    assert [request.text for request in broken.requests] == [request.text for request in whole.requests]


def test_the_goal_is_restated_on_a_long_task():
    model = pager(12)
    solo(model, tools=[page]).run("Find the comet.")
    assert [request.text.count("Find the comet.") for request in model.requests] == [1] * 10 + [2] * 3


def test_the_plan_and_the_step_in_hand_outlast_a_compaction():
    script = [{"reason": "", "steps": ["Skim", "Dig"]}, "skimmed", *(call("page", n=n) for n in range(4)), "dug", "end"]
    with ScriptedModel(script) as model:
        solo(model, tools=[page], strategy="plan", memory={"window": 1}).run("go")
    assert "1. Skim (done)\n2. Dig" in model.requests[-2].turns[-1].text
    assert "Now do step 2" in model.requests[-2].turns[-1].text


def test_notes_can_be_rewritten_and_are_bounded():
    calls = [call("notes", text="a" * 3000), call("notes", text="b" * 3000), call("notes", text="short", replace=True)]
    with ScriptedModel([*calls, call("page", n=1), "end"]) as model:
        result = solo(model, tools=[page], memory={"window": 1}).run("go")
    assert [each.error for each in bodies(result, "tool_result")] == [None, "too_large", None, None]
    assert "Your notes:\nshort\n" in model.requests[-1].text


def test_an_attachment_too_long_for_the_window_is_clipped_with_a_warning():
    with FakeServer(context_window=2000) as server:
        result = solo(server.model("responses")).run("Sum it up.", attachments=[write("big.txt", "word " * 5000)])
    assert result.status == "done"
    assert result.warnings == ["solo at 'work' saw only the start of 'Attachment: big.txt', to fit its context window"]


def test_a_task_too_long_for_the_window_fails_at_once_saying_so():
    with FakeServer(context_window=100) as server:
        result = solo(server.model("chat")).run("word " * 1000)
    assert (result.status, result.usage.calls) == ("failed", 1)
    assert "nothing is left to drop" in result.reason


def with_helper(*calls):
    """The agent delegates once, and its copy makes these calls."""

    def reply(request):
        if "Side job" in request.turns[0].text:
            return calling(solo=calls)(request) if len(request.turns) <= 2 * len(calls) else "the conclusion"
        return calling(solo=[call("delegate", task="Side job"), call("plain", text="x")])(request)

    return ScriptedModel(reply)


def test_a_subagent_works_in_a_fresh_context_and_hands_back_only_its_conclusion():
    model = with_helper(call("page", n=1))
    result = solo(model, tools=[page, plain], subagents=True).run("The main task", deps=[])
    assert "The main task" not in model.requests[1].text
    assert [each.name for each in model.requests[1].tools] == ["page", "plain", "read_more"]
    assert model.requests[3].turns[-1].text == "the conclusion"
    assert "page-1" not in model.requests[-1].text
    assert result.usage.calls == 5


async def test_a_subagent_shares_scopes_and_budget_and_its_labels_come_back():
    done = []
    crew = solo(with_helper(call("web"), call("mail", to="x")), tools=[web, plain, mail], memory={"subagents": True})
    stopped = await crew.arun("go", deps=done, budget={"solo.calls": 2})
    handle = crew.attach(stopped.run, deps=done)
    assert stopped.status == "stopped"
    assert (await handle.resume(budget={"solo.calls": 9})).pending[0].tool == "mail"
    assert (await handle.approve()).pending[0].tool == "plain"
    assert ((await handle.approve()).usage.calls, [each[0] for each in done]) == (6, ["web", "mail", "plain"])


def test_a_subagent_cannot_get_round_max_calls_or_delegate_again():
    model, done = with_helper([call("plain", text="y"), call("delegate", task="Deeper")]), []
    result = solo(model, tools={plain: {"max_calls": 1}}, subagents=True).run("go", deps=done)
    assert done == [("plain", "y")]
    assert {each.error for each in bodies(result, "tool_result")} == {None, "unknown_tool", "max_calls"}


async def test_an_outage_under_a_subagent_fails_the_run_and_is_not_its_answer():
    crew = solo(ScriptedModel([call("delegate", task="Side job"), ModelError("down"), "found", obliging]), subagents=1)
    failed = await crew.arun("go")
    assert failed.status == "failed"
    assert bodies(await crew.attach(failed.run).resume(), "tool_result")[0].text == "found"


@pytest.mark.parametrize(
    "complaint",
    [
        "prompt is too long: 210000 tokens > 200000 maximum",
        "claude-3-5-haiku-20241022 at http://127.0.0.1:11434/v1: prompt is too long: 210000 tokens > 200000 maximum",
        "The maximum context length of gpt-4o-2024-08-06 is 128,000 tokens. However, you sent 130,000.",
        "input length and `max_tokens` exceed context limit: 190000 + 16000 > 200000, decrease one of them",
    ],
)
def test_a_prompt_that_is_a_little_too_long_loses_only_a_little(complaint):
    model = ScriptedModel([ModelError(complaint), "ok"], retries=1)
    solo(model).run("Sum it up.", attachments=[write("big.txt", "word " * 20_000)]).raise_for_status()
    refused, answered = (len(request.text) for request in model.requests)
    assert 0.7 * refused < answered < 0.9 * refused


def test_a_window_that_was_found_out_holds_for_the_rest_of_the_run():
    turns = itertools.count(1)

    @tool(effect="read")
    def chapter(n: int) -> str:
        return "lorem ipsum dolor " * 1000

    def work(request):
        if not request.body.get("tools"):
            return "A summary."
        return Reply(calls=[Call("chapter", {"n": n})]) if (n := next(turns)) < 8 else "finished"

    with FakeServer(work, context_window=3000) as server:
        result = solo(server.model("chat"), tools=[chapter], memory={"summary": True}).run("Read it all.")
    assert result.output == "finished"
    assert "A summary." in server.requests[-1].text
    assert len([reply for reply in bodies(result, "model_reply") if reply.error]) == 1
