import asyncio

import pytest
from support import write

from moot import Attachment, Context, Crew, CrewError, tool
from moot.testing import ScriptedModel, call

YES, NO = {"feedback": "Fine.", "approved": True}, {"feedback": "TOO LONG", "approved": False}


def step(name, **keys):
    """By default a step is done by the agent of the same name."""
    return {"name": name, **({} if keys.keys() & {"call", "protocol", "crew"} else {"agent": name}), **keys}


def play(steps, script, task="TASK", result=(), **options):
    agents, inputs = dict.fromkeys("abcd"), dict.fromkeys(options.get("inputs", ()))
    with ScriptedModel(script) as model:
        protocol = {"type": "pipeline", "steps": steps, "result": result}
        outcome = Crew(model=model, agents=agents, inputs=inputs, protocol=protocol).run(task, **options)
    return outcome, {name: [told(each) for each in model.requests if each.agent == name] for name in agents}


def told(request):
    """A prompt without its system part, which for these agents holds only the date."""
    return "\n\n".join(turn.text for turn in request.turns)


def shown(prompt, *words):
    return [word for word in words if word in prompt]


def meeting(parties, reply):
    barrier = asyncio.Barrier(parties)

    async def meet(request):
        await asyncio.wait_for(barrier.wait(), 10)
        return reply(request)

    return meet


@pytest.mark.parametrize(
    ("keys", "seen"),
    [
        ({}, "TASK FILE OWN AAA BBB"),
        ({"needs": ["b"]}, "TASK FILE OWN BBB"),
        ({"needs": []}, "TASK FILE OWN"),
        ({"hide": ["task"]}, "FILE OWN AAA BBB"),
        ({"hide": ["task", "attachments"], "needs": "a"}, "OWN AAA"),
    ],
)
def test_what_a_step_sees(keys, seen):
    steps, file = [step("a"), step("b"), step("c", task="OWN", **keys)], Attachment(name="f", text="FILE")
    result, prompts = play(steps, {"a": "AAA", "b": "BBB", "c": "CCC"}, attachments=[file])
    assert result.output == "CCC"
    assert shown(prompts["c"][0], "TASK", "FILE", "OWN", "AAA", "BBB") == seen.split()


def test_what_a_task_quotes_is_not_shown_twice():
    _, prompts = play([step("a"), step("b", task="{task}: {a}")], {"a": "AAA", "b": "BBB"})
    assert prompts["b"] == ["TASK: AAA"]


def test_ready_steps_run_at_once_with_no_wait_for_unrelated_ones():
    meet = meeting(2, lambda request: request.agent * 3)
    steps = [step("a"), step("b", needs=[]), step("c", needs="b"), step("d")]
    result, prompts = play(steps, {"a": meet, "b": "bbb", "c": meet, "d": "END"})
    assert result.output == "END" and len(shown(prompts["d"][0], "aaa", "bbb", "ccc")) == 3


def test_a_step_may_need_a_later_one():
    result, prompts = play([step("a", needs="b"), step("b", needs=[])], {"a": "AAA", "b": "BBB"})
    assert "BBB" in prompts["a"][0] and result.output == "BBB"


@pytest.mark.parametrize("route", ["b", "c"])
def test_routing_gives_the_first_result_that_ran(route):
    steps = [
        step("a", output={"to": ["b", "c"]}),
        step("b", when="a.to == 'b'"),
        step("c", when="a.to == 'c'"),
        step("d"),
    ]
    result, _ = play(steps, {"a": [{"to": route}], route: "ROUTED", "d": "LOGGED"}, result=["b", "c", "d"])
    assert result.output == "ROUTED"


def test_a_skipped_step_satisfies_needs_and_is_null_or_empty():
    steps = [
        step("a", when=False, output={"n": "int"}),
        step("b", needs="a", when="a == null and a.n == null", task="<{a}|{a.n}>", hide="task"),
        step("c", when="a.n > 0"),
    ]
    result, prompts = play(steps, {"b": "BBB"})
    assert (result.output, prompts["b"]) == ("BBB", ["<|>"])


def test_no_result_is_a_warning():
    result, _ = play([step("a", when="false")], {})
    assert (result.status, result.output) == ("done", None) and "no result" in result.warnings[0]


@pytest.mark.parametrize(("spam", "output"), [(True, {"spam": True}), (False, "BBB")])
def test_stop_when_ends_with_that_steps_output(spam, output):
    steps = [step("a", output={"spam": "bool"}, stop_when="a.spam"), step("b")]
    assert play(steps, {"a": [{"spam": spam}], "b": [] if spam else ["BBB"]}, result="b")[0].output == output


def test_a_stop_word_in_a_reply_ends_nothing():
    assert play([step("a"), step("b")], {"a": "TERMINATE", "b": "BBB"}, task="Say TERMINATE")[0].output == "BBB"


def test_for_each_runs_at_once_and_keeps_the_order():
    done = [asyncio.Event() for _ in range(3)]

    async def last_first(request):
        index = int(request.text[-1])
        if index < 3:
            await asyncio.wait_for(done[index].wait(), 10)
        done[index - 1].set()
        return request.text[-2:]

    steps = [step("a", output={"items": "list[str]"}), step("b", for_each="a.items", task="{item}{index}")]
    assert play(steps, {"a": [{"items": [*"xyz"]}], "b": [last_first] * 3})[0].output == ["x1", "y2", "z3"]


def test_an_item_is_shown_even_if_the_task_does_not_name_it():
    result, prompts = play([step("a", for_each=["ITEM"]), step("b")], {"a": "AAA", "b": "BBB"})
    assert "ITEM" in prompts["a"][0] and '">\n- AAA\n<' in prompts["b"][0] and result.output == "BBB"


@pytest.mark.parametrize(("items", "words"), [([0] * 51, "51 items are over max_items, 50"), ("abc", "needs a list")])
def test_for_each_refuses_before_any_call(items, words):
    result, _ = play([step("a", for_each="things")], {}, inputs={"things": items})
    assert result.status == "failed" and words in result.reason


@pytest.mark.parametrize("items", [[], None])
def test_for_each_over_nothing(items):
    assert play([step("a", for_each="things")], {}, inputs={"things": items})[0].output == []


def test_on_error():
    keys = {"for_each": [1, 0, 4], "call": lambda item: 4 // item}
    failed, skipped = play([step("a", **keys)], {})[0], play([step("a", on_error="skip", **keys)], {})[0]
    assert failed.status == "failed" and "'a/2' failed: ZeroDivisionError" in failed.reason
    assert skipped.output == [4, 1] and "'a/2' was skipped" in skipped.warnings[0]


def test_a_whole_step_may_be_skipped_on_error():
    result, _ = play([step("a", on_error="skip"), step("b", when="a == null")], {"a": ["", ""], "b": "BBB"})
    assert result.output == "BBB" and "'a' was skipped" in result.warnings[0]


def test_a_draft_is_revised_until_it_is_approved():
    steps = [step("a", task="BRIEF", review={"by": "b", "rounds": 5, "task": "RUBRIC"}), step("c", when="approved(a)")]
    result, prompts = play(steps, {"a": ["ONE", "TWO"], "b": [NO, YES], "c": "SENT"})
    assert (result.output, result.warnings) == ("SENT", [])
    assert len(shown(prompts["a"][1], "BRIEF", "ONE", "TOO LONG")) == 3
    assert shown(prompts["b"][1], "BRIEF", "RUBRIC", "ONE", "TWO") == ["BRIEF", "RUBRIC", "TWO"]
    assert shown(prompts["c"][0], "ONE", "TWO", "TOO LONG") == ["TWO"]


def test_a_reviser_sees_every_review_and_only_its_latest_draft():
    steps = [step("a", review={"by": "b", "rounds": 2})]
    _, prompts = play(steps, {"a": ["ONE", "TWO", "THREE"], "b": [NO, NO | {"feedback": "TOO RUDE"}, YES]})
    assert shown(prompts["a"][2], "ONE", "TWO", "TOO LONG", "TOO RUDE") == ["TWO", "TOO LONG", "TOO RUDE"]
    assert "already used" not in prompts["a"][2]


async def test_a_reviser_is_told_what_it_has_done_and_not_what_its_reviewer_has():
    @tool(effect="read")
    def pay() -> str:
        return "Paid."

    @tool(effect="read")
    def audit() -> str:
        return "Sound."

    script = {"a": [call("pay"), "ONE", call("pay"), "TWO", "THREE"], "b": [call("audit"), NO, NO, YES]}
    protocol = {"type": "pipeline", "steps": [step("a", task="Pay.", review={"by": "b", "rounds": 2})]}
    with ScriptedModel(script) as model:
        crew = Crew(model=model, agents={"a": {"tools": [pay]}, "b": {"tools": [audit]}}, protocol=protocol)
        result = await crew.arun("TASK")
    second, _, third = [each.text for each in model.requests if each.agent == "a"][2:]
    assert "What was asked:\nPay.\n\nYou have already used these tools: pay. " in second
    assert "already used these tools: pay (2 times). " in third
    assert (await crew.attach(result.run).replay()).output == "THREE"


def test_a_draft_that_is_never_approved_says_so():
    steps = [step("a", review={"by": "b", "rounds": 1}), step("c", when="approved(a)")]
    result, _ = play(steps, {"a": ["ONE", "TWO"], "b": [NO, NO]})
    assert (result.output, result.warnings) == ("TWO", ["'a' was never approved by b, who last said: TOO LONG"])


def test_a_function_is_given_steps_and_inputs_by_name():
    async def check(limit, a, task, context: Context, other="kept"):
        a["words"].append("changed")
        return [limit, len(a["words"]), task, context.deps, other]

    steps = [
        step("a", output={"words": "list[str]"}),
        step("b", call=check, needs=[]),
        step("c", call=lambda a, b: [a, b]),
    ]
    result, _ = play(steps, {"a": [{"words": ["x"]}]}, inputs={"limit": 3}, deps="POOL")
    assert result.output == [{"words": ["x"]}, [3, 2, "TASK", "POOL", "kept"]]


def test_a_function_in_a_file_is_held_to_its_output():
    write("checks.py", "def size(task): return {'n': task}")
    steps = [step("a", call="./checks.py:size", output={"n": "int"})]
    assert play(steps, {}, task="12")[0].output == {"n": 12}
    assert "valid integer" in play(steps, {}, task="twelve")[0].reason


def test_a_step_may_be_another_protocol():
    steps = [
        step("a"),
        step("poll", protocol={"type": "vote", "voters": ["b", "c"]}, task="QUESTION"),
        step("d", task="{poll.answer}", when="poll.tally.yes == 2", needs=[], hide="task"),
    ]
    ballot = [{"reasoning": "", "answer": "yes"}]
    _, prompts = play(steps, {"a": "AAA", "b": ballot, "c": ballot, "d": "DDD"})
    assert len(shown(prompts["b"][0], "TASK", "AAA", "QUESTION")) == 3 and prompts["d"] == ["yes"]


def test_a_failure_keeps_what_was_achieved():
    result, _ = play([step("a"), step("b"), step("c")], {"a": "AAA", "b": ["", ""]})
    assert (result.status, result.output, result.missing) == ("failed", {"a": "AAA"}, ["b", "c"])


@pytest.mark.parametrize("keys", [{}, {"task": "About {task}"}, {"crew": "debate"}])
def test_a_pipeline_that_reads_the_task_needs_one(keys):
    with pytest.raises(CrewError, match="needs a task"):
        play([step("a", **keys)], {}, task="")
