import asyncio
import json
from pathlib import Path

import jsonschema
import pytest
from support import load, moot

from moot import Context, Crew, CrewError, tool
from moot.spec.schema import crew_schema
from moot.testing import ScriptedModel, call

YES, NO = {"feedback": "Fine.", "approved": True}, {"feedback": "TOO LONG", "approved": False}
VERDICT = {"feedback": "str", "approved": "bool"}


def step(name, **keys):
    """By default a step is done by the agent of the same name."""
    return {"name": name, **({} if keys.keys() & {"call", "protocol", "crew", "steps"} else {"agent": name}), **keys}


def loop(*steps, name="fix", **keys):
    return step(name, steps=list(steps), **keys)


def crew_of(steps, script=None, agents=None, **keys):
    """With no script, an agent answers with its name and how often it has been asked: a1, b1, a2."""

    def reply(request):
        if not (replies := (script or {}).get(request.agent)):
            return f"{request.agent}{len(prompts(model, request.agent))}"
        return replies(request) if callable(replies) else replies.pop(0)

    model = ScriptedModel(reply)
    agents = dict.fromkeys("abcd") | (agents or {})
    return Crew(model=model, agents=agents, protocol={"type": "pipeline", "steps": steps}, **keys), model


def prompts(model, agent):
    return ["\n\n".join(turn.text for turn in each.turns) for each in model.requests if each.agent == agent]


def shown(prompt, words):
    return " ".join(word for word in words.split() if f"\n{word}\n" in prompt)


def labels_at(result, kind):
    return {message.step: list(message.labels) for message in result.messages if message.kind == kind}


def is_good(a):
    return {"passed": a != "a2"}


def scrape(context: Context):
    context.labels.add("untrusted")
    return "PAGE"


@tool(effect="act")
def pay() -> str:
    return "paid"


def coding(**keys):
    steps = step("a"), step("tests", call=is_good), step("b", when="tests.passed", output=VERDICT)
    return [loop(*steps, until="b.approved", **keys)]


def test_a_round_sees_what_the_loop_sees_and_only_the_round_before():
    steps = [step("c"), step("d"), loop(step("a"), step("b"), until="b == 'b3'", max_rounds=5, needs="c")]
    crew, model = crew_of(steps)
    result = crew.run("TASK")
    assert (result.output, result.warnings) == ("b3", [])
    words = "TASK c1 d1 a1 b1 a2 b2 a3"
    assert [shown(each, words) for each in prompts(model, "a")] == ["TASK c1", "TASK c1 a1 b1", "TASK c1 a2 b2"]
    assert shown(prompts(model, "b")[2], words) == "TASK c1 a2 b2 a3"


def test_needs_narrows_what_a_step_in_a_loop_sees():
    steps = [step("c"), loop(step("a", needs="b"), step("b", needs=["a", "c"]), needs=[], max_rounds=2)]
    crew, model = crew_of(steps)
    crew.run("TASK").raise_for_status()
    assert [shown(each, "c1 a1 b1 a2") for each in prompts(model, "a")] == ["", "b1"]
    assert [shown(each, "c1 a1 b1 a2") for each in prompts(model, "b")] == ["c1 a1", "c1 a2"]
    assert all("round 2 of 2" in prompts(model, agent)[1] for agent in "ab")


def test_the_name_of_a_step_yet_to_run_means_that_of_the_round_before():
    given = []

    def count(count, a, b):
        given.append((count, a, b))
        return (count or 0) + 1

    steps = step("a", task="[{b}] [{a}]"), step("count", call=count), step("c", when="b"), step("b")
    crew, model = crew_of([loop(*steps, until="count == 2")])
    assert crew.run("TASK").output == "b2"
    assert given == [(None, "a1", None), (1, "a2", "b1")] and len(prompts(model, "c")) == 1
    first, second = prompts(model, "a")
    assert first.endswith("[] []") and second.endswith("[b1] [a1]") and not shown(second, "a1 b1")


def test_a_step_skipped_in_this_round_is_null():
    steps = coding()
    steps[0]["until"] = "b.approved and a != 'a1'"
    crew, model = crew_of(steps, {"b": [YES, YES]})
    assert crew.run("TASK").output == YES and len(prompts(model, "a")) == 3


def test_until_reads_approvals_and_what_is_outside():
    inner = step("a", review={"by": "b", "rounds": 0})
    steps = [step("c"), loop(inner, until="approved(a) and c == 'c1' and go", needs=[])]
    crew, _ = crew_of(steps, {"b": [NO, YES]}, inputs={"go": {"default": True}})
    assert crew.run("TASK").output == "a2"


def test_with_no_until_the_steps_run_once_or_for_every_round():
    crew, model = crew_of([loop(step("a")), loop(step("a", agent="b"), name="again", max_rounds=3)])
    result = crew.run("TASK")
    assert (result.output, result.warnings, crew.check().expected_calls) == ("b3", [], 4)
    assert "round" not in prompts(model, "a")[0]


@pytest.mark.parametrize(("keys", "output"), [({"on_exhausted": "warn"}, "[a3]"), ({"on_error": "skip"}, "[]")])
def test_an_exhausted_loop_may_go_on_with_a_warning(keys, output):
    steps = [loop(step("a"), until="a == 'no'", **keys), step("after", call=lambda fix: f"[{fix or ''}]")]
    result = crew_of(steps)[0].run("TASK")
    assert result.output == output and "'fix' ended after 3 rounds" in result.warnings[0]


async def test_an_exhausted_loop_fails_and_goes_on_when_given_more_rounds():
    paid = []

    @tool(effect="write")
    def note() -> str:
        paid.append(1)
        return "noted"

    agents = {"a": {"tools": [note]}}
    script = {"a": [call("note"), "a1", call("note"), "a2"], "b": [NO]}
    result = await crew_of([step("c"), *coding(max_rounds=2)], script, agents)[0].arun("TASK")
    assert result.status == "failed" and "loop 'fix' ended after 2 rounds, and `b.approved`" in result.reason
    assert result.output == {"c": "c1", "fix/2/a": "a2", "fix/2/tests": {"passed": False}}
    assert result.missing == ["fix"]
    crew, model = crew_of([step("c"), *coding(max_rounds=4)], {"a": [call("note"), "a3"], "b": [YES]}, agents)
    handle = crew.attach(result.run)
    result = await handle.resume()
    assert (result.output, result.warnings, len(paid), len(model.requests)) == (YES, [], 3, 3)
    assert "round 3 of at most 4" in prompts(model, "a")[0] and (await handle.replay()).output == YES


async def test_a_spent_budget_stops_a_loop_in_the_middle_of_a_round():
    crew, model = crew_of([loop(step("a"), step("b"), max_rounds=2)], budget={"calls": 3})
    result = await crew.arun("TASK")
    assert (result.status, result.output) == ("stopped", {"fix/1/a": "a1", "fix/1/b": "b1", "fix/2/a": "a2"})
    assert (await crew.attach(result.run).resume(budget={"calls": 4})).output == "b2" and len(model.requests) == 4


@pytest.mark.parametrize(
    ("at", "edit", "calls", "output"),
    [("fix/2/b", None, 1, "b4"), ("fix/2", None, 2, "b4"), ("fix/2/b", "b9", 0, "b9"), ("fix", "mine", 0, "mine")],
)
async def test_a_fork_inside_a_loop(at, edit, calls, output):
    crew, _ = crew_of([loop(step("a"), step("b"), until="b >= 'b3'")])
    fork = await crew.attach((await crew.arun("TASK")).run).fork(at, edit=edit)
    result = await fork.result()
    assert (result.output, result.usage.calls) == (output, calls) and (await fork.replay()).output == output


async def test_stop_when_in_a_loop_ends_the_pipeline():
    steps = [loop(step("a", stop_when="a == 'a2'"), step("b"), until="false", save_to="out.md"), step("c")]
    crew, model = crew_of(steps)
    result = await crew.arun("TASK")
    assert (result.output, result.warnings, len(model.requests)) == ("a2", [], 3) and not Path("out.md").exists()
    assert (await crew.attach(result.run).replay()).output == "a2"


def test_a_loop_is_saved_and_stops_like_any_step():
    fix = loop(step("a", save_to="inner.md"), max_rounds=2, save_to="outer.md", stop_when="fix == 'a2'")
    assert crew_of([loop(step("b"), name="never", when="false"), fix, step("c")])[0].run("TASK").output == "a2"
    assert Path("inner.md").read_text() == Path("outer.md").read_text() == "a2"


async def test_loops_nest_and_hold_any_step():
    desk = {"agents": {"e": {"call": lambda: "desk"}}, "protocol": {"type": "pipeline", "steps": [step("e")]}}
    inner = loop(step("a", task="[{d}]"), step("b", for_each=[1, 2]), name="inner", max_rounds=2)
    talk = step("talk", protocol={"type": "pipeline", "steps": [step("c"), step("d")]})
    crew, model = crew_of([loop(inner, talk, step("desk", crew=desk), step("d"), max_rounds=2)])
    result = await crew.arun("TASK")
    assert (result.output, result.usage.calls, crew.check().expected_calls) == ("d4", 18, 18)
    assert [each[each.rindex("[") :] for each in prompts(model, "a")] == ["[]", "[]", "[d2]", "[d2]"]
    assert "fix/2/inner/2/b/1" in labels_at(result, "reply")
    assert (await crew.attach(result.run).replay()).output == "d4"


def test_a_replaced_model_reaches_a_crew_in_a_loop():
    desk = {"model": "openai:x", "agents": {"e": {}}, "protocol": {"type": "pipeline", "steps": [step("e")]}}
    crew = {"protocol": {"type": "pipeline", "steps": [loop(step("desk", crew=desk), max_rounds=2)]}}
    assert load(json.dumps(crew), ScriptedModel(["e1", "e2"])).run("TASK").output == "e2"


def test_each_item_has_its_own_rounds():
    steps = step("a"), step("n", call=lambda n: (n or 0) + 1), step("end", call=lambda item, index, n: [index, item, n])
    crew, model = crew_of([loop(*steps, for_each=[3, 1], until="n == item")])
    assert crew.run("TASK").output == [[1, 3, 3], [2, 1, 1]]
    assert sorted(each[-1] for each in prompts(model, "a")) == ["1", "3", "3", "3"]


def test_labels_go_round_the_loop_and_no_further_than_is_heard():
    steps = step("a", task="See {page}"), step("b", needs=[]), step("page", call=scrape)
    crew, model = crew_of([loop(*steps, max_rounds=2), step("c", needs=[], task="See {fix}"), step("d", needs=[])])
    tainted = [at for at, labels in labels_at(crew.run("TASK"), "reply").items() if labels]
    assert sorted(tainted) == ["c", "fix/2/a"]
    assert ["<untrusted" in each for each in prompts(model, "a") + prompts(model, "c")] == [False, True, True]


def test_a_loops_items_and_errors_keep_their_labels():
    def fail(page):
        raise ValueError(page)

    steps = [
        step("pages", call=listed),
        loop(step("a"), step("clean", call=lambda: 1), for_each="pages", needs=[]),
        loop(step("page", call=scrape), step("x", call=fail), step("y", call=lambda: 1), name="bad", on_error="skip"),
    ]
    result = crew_of(steps)[0].run("TASK")
    posts = labels_at(result, "post")
    assert labels_at(result, "reply")["fix/1/1/a"] == posts["bad/#skipped"] == ["untrusted"]
    assert posts["fix/1/1/clean"] == posts["fix"] == []


def listed(context: Context):
    return [scrape(context)]


@pytest.mark.parametrize(("keys", "paths"), [({}, [["web", "b", "a", "pay"]]), ({"needs": []}, [])])
def test_check_follows_labels_round_the_loop(keys, paths):
    web = tool(lambda: "page", name="web", effect="read", yields=["untrusted"])
    agents = {"a": {"tools": [{pay: {"approval": "never"}}]}, "b": {"tools": [web]}}
    crew, _ = crew_of([loop(step("a", **keys), step("b"), max_rounds=2)], agents=agents)
    assert [flow.path for flow in crew.check().unsafe] == paths


def test_check_bounds_and_draws_a_loop():
    once, report = (crew_of(coding(max_rounds=rounds))[0].check() for rounds in (1, 4))
    assert (report.expected_calls, report.bound.calls) == (2, 4 * once.bound.calls)
    lines = [line.strip() for line in report.mermaid().splitlines()]
    frame = lines[next(n for n, line in enumerate(lines) if line.endswith('["fix"]')) + 1 : lines.index("end")]
    assert [line.split('"')[1] for line in frame] == ["a", "tests()", "b", "until b#46;approved, at most 4 rounds"]
    assert f"{frame[-1].partition('{')[0]} -. next round .-> {frame[0].partition('[')[0]}" in lines


async def test_a_round_is_not_streamed():
    crew, _ = crew_of([loop(step("a"), until="a == 'a2'")])
    assert [piece async for piece in crew.stream_text("TASK")] == ["a2"]


def test_the_rounds_are_shown():
    run = crew_of(coding(), {"b": [NO, YES]})[0].run("TASK").run
    assert all(words in moot("show", run).stdout for words in ("round 3 of at most 3", "fix/3/a", "fix/2/tests"))


def test_the_schema_covers_loops_and_reviews():
    def is_valid(*steps):
        crew = {"protocol": {"type": "pipeline", "steps": list(steps)}}
        return jsonschema.Draft202012Validator(crew_schema()).is_valid(crew)

    reviewed = step("a", review=["b", "c"]), step("b", review={"by": ["a", "c"], "on_exhausted": "fail"})
    assert is_valid(loop(*reviewed, until="approved(a)", max_rounds=2, on_exhausted="warn"))
    assert not is_valid(loop(step("a", agnet="a")))


@pytest.mark.parametrize(
    ("steps", "fault"),
    [
        ([loop(step("a", output=VERDICT), until="a.aproved")], "steps[0].until: in 'a': unknown field 'aproved'"),
        ([loop(step("a"), until="approved(a)")], "steps[0].until: approved() takes a step that has a `review`"),
        ([loop(step("a"), until="fix")], "steps[0].until: unknown name 'fix'"),
        ([loop(step("a"), until=" ")], "steps[0].until: this is empty"),
        ([loop(step("a"), until="a +")], "steps[0].until: 'a +' is not an expression"),
        ([loop(step("a"), on_exhausted="warn")], "`on_exhausted` goes with `until`"),
        ([loop(step("a"), max_rounds=0)], "steps[0].max_rounds"),
        ([loop()], "steps[0].steps: expected a list of at least 1"),
        ([loop(step("a"), agent="a")], "a step has `agent` or `steps`, not both"),
        ([loop(step("a"), task="Go")], "a loop takes no `task`"),
        ([loop(step("a"), review="b")], "a loop takes no `review`"),
        ([loop(step("a"), output=VERDICT)], "a loop takes no `output`"),
        ([step("a", until="a")], "`until` goes with `steps`"),
        ([loop(step("z"))], "steps[0].steps[0].agent: unknown agent 'z'"),
        ([loop(step("a", after="b"), step("b"))], "steps[0].after[0]: in a loop, a step waits only for earlier ones"),
        ([loop(loop(step("a", after="b"), name="in"), step("b"))], "steps[0].steps[0].after[0]: in a loop, a step"),
        ([step("a"), loop(step("a"))], "steps[1].steps[0].name: duplicate step name 'a'"),
        ([loop(step("a")), step("b", task="{a}")], "steps[1].task: unknown"),
        ([loop(step("a", output=VERDICT)), step("b", when="fix.ok")], "in 'fix': unknown field 'ok'"),
        ([loop(step("a", task="{b}")), step("b")], "a cycle"),
        ([step("a", review=["b", "c", "b"])], "review.by: 'b' is listed twice"),
        ([step("a", review={"by": []})], "review.by: expected an agent's name, or a list"),
        ([step("a", review=["b", "z"])], "review.by[1]: unknown agent 'z'"),
    ],
)
def test_faults(steps, fault):
    with pytest.raises(CrewError) as caught:
        crew_of(steps)
    assert fault in str(caught.value) and len(caught.value.faults) == 1


async def test_several_reviewers_work_at_once_and_blind_and_all_must_approve():
    barrier, verdicts = asyncio.Barrier(2), {"b": [NO, YES, YES, YES], "c": [YES, NO, YES, YES]}

    async def review(request):
        await asyncio.wait_for(barrier.wait(), 10)
        return verdicts[request.agent].pop(0)

    crew, model = crew_of([step("a", review=["b", "c"])], {"b": review, "c": review})
    result = await crew.arun("TASK")
    assert (result.output, result.warnings, crew.check().expected_calls) == ("a3", [], 3)
    assert 'by b">\nfeedback: TOO LONG' in prompts(model, "a")[1] and 'by c">\nfeedback: Fine' in prompts(model, "a")[1]
    assert not any("TOO LONG" in each or "Fine." in each for each in prompts(model, "b") + prompts(model, "c"))
    handle = crew.attach(result.run)
    assert (await handle.replay()).output == "a3"
    forked = await (await handle.fork("a/review-1/b", edit={"approved": True})).result()
    assert (forked.output, forked.usage.calls) == ("a1", 0)


def test_a_warning_names_each_reviewer_who_objects():
    crew, _ = crew_of([step("a", review={"by": ["b", "c"], "rounds": 0})], {"b": [YES], "c": [NO]})
    assert crew.run("TASK").warnings == [
        "'a' was never approved: its last draft was rejected by c, who last said: TOO LONG"
    ]


async def test_a_review_can_fail_the_run_and_go_on_when_given_more_rounds():
    def reviewed(rounds, script):
        return crew_of([step("a", review={"by": "b", "rounds": rounds, "on_exhausted": "fail"})], script)[0]

    result = await reviewed(1, {"b": [NO, NO]}).arun("TASK")
    assert result.status == "failed" and result.reason.startswith("'a' was never approved by b; raise")
    assert result.output == {"a/revision-1": "a2", "a/review-2": NO}
    crew = reviewed(2, {"a": ["a3"], "b": [YES]})
    result = await crew.attach(result.run).resume()
    assert (result.output, result.warnings, result.usage.calls) == ("a3", [], 6)
    assert crew.protocol.steps[0].review.by == "b"


def test_a_parameter_named_as_a_loop_around_it_keeps_its_default():
    def settings(fix=3, retry=5):
        return [fix, retry]

    crew, _ = crew_of([loop(loop(step("settings", call=settings), name="retry"), max_rounds=2)])
    assert crew.run("Go.").output == [3, 5]


def test_until_is_not_tested_on_a_round_that_was_stopped():
    crew, _ = crew_of([loop(step("a", stop_when="true"), step("loss", call=lambda: 1), until="-loss < 0")])
    result = crew.run("Go.")
    assert (result.status, result.output) == ("done", "a1")
