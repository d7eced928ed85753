"""A fork shares a run's past, and pays only for what follows."""

import asyncio
from pathlib import Path

import pytest
from desk import calling, files, mail, web
from repeatable import CHAIN, KINDS, crew_of, finished, journal, saying, step, steps
from support import bodies, obliging, solo
from sweeps import slow_but

from moot import Context, Crew, CrewError, Protocol, RunError, gather, tool
from moot.runtime.runtime import default_runtime
from moot.testing import ScriptedModel, call

AGENTS = {"a": {}, "b": {}, "c": {}}
MAIL = call("mail", to="ann@example.com")


async def forked(handle, at, **how):
    return await (await handle.fork(at, **how)).result()


def asked(model):
    return sorted(request.agent for request in model.requests)


def seq_of(result, kind, nth=0):
    return [message.seq for message in result.messages if message.kind == kind][nth]


@pytest.mark.parametrize("kind", slow_but(["debate", "tools"], KINDS))
async def test_a_fork_at_any_message_finishes_replays_and_leaves_the_original_alone(kind):
    crew, model = crew_of(kind)
    handle = await finished(crew, attachments=["notes/bridges.md"] if kind == "vote" else [])
    original = await handle.result()
    for message in original.messages:
        editable = message.kind in ("task", "reply", "tool_result", "post")
        for edit in [None, message.text] if editable else [None]:
            before = len(model.requests)
            fork = await handle.fork(message.seq, edit=edit)
            result = await fork.result()
            assert (result.status, result.output) == ("done", original.output), (message, edit, result.reason)
            assert result.usage.calls == len(model.requests) - before <= original.usage.calls
            assert (await fork.replay()).output == original.output
    assert journal(await crew.attach(handle.id).result()) == journal(original)


@pytest.mark.parametrize(
    ("kind", "at", "anew", "after_an_edit"),
    [
        ("debate", "task", "aabbcc", "aabbcc"),
        ("debate", "opening/a", "aabcc", "abcc"),
        ("debate", "rebuttal-1/b", "bcc", "cc"),
        ("debate", "rebuttal-1", "abcc", None),
        ("debate", "verdict", "cc", None),
        ("vote", "ballot/1", "a", None),
        ("vote", "ballot/3", "c", None),
        ("hierarchy", "result", "c", ""),
        ("tools", "two", "bc", "c"),
        ("nested", "desk/two", ["a", "desk/b"], "a"),
        ("nested", "desk", ["a", "desk/a", "desk/b"], "a"),
        ("own protocol", "first", "ab", "b"),
    ],
)
async def test_only_what_follows_is_paid_for(kind, at, anew, after_an_edit):
    handle, other = await finished(crew_of(kind)[0]), saying("other")
    result = await forked(handle, at, model=other)
    assert result.status == "done" and "other" in str(bodies(result, "reply"))
    tie_break = kind == "debate" and len(other.requests) - len(anew)  # its two rulings may disagree
    assert asked(other) == [*anew, *"c" * tie_break] and tie_break in (0, 1)
    assert result.usage.calls == len(other.requests)
    if after_an_edit is not None:
        other = saying("other")
        result = await forked(handle, at, edit="EDITED", model=other)
        assert asked(other) == [*after_an_edit, *"c" * tie_break]
        assert "EDITED" in (other.requests[0].text if other.requests else result.output)


async def test_one_agents_model_may_change():
    other = saying("other")
    result = await forked(await finished(crew_of("tools")[0]), "two", model={"b": other})
    assert bodies(result, "reply") == ["words of a", "other", "words of c"]


async def test_an_edited_task_reaches_a_nested_crew():
    handle, other = await finished(crew_of("nested")[0], "OLD"), saying("other")
    task = next(m for m in (await handle.result()).messages if (m.kind, m.step) == ("task", "desk"))
    await forked(handle, task.id[:8], edit="NEW", model=other)
    assert asked(other) == ["a", "desk/a", "desk/b"]
    assert "NEW" in other.requests[0].text and "OLD" not in other.requests[0].text


async def test_an_edited_tool_result_is_read_and_keeps_its_labels():
    used, model = [], ScriptedModel(calling(solo=[call("web")]))
    handle = await finished(solo(model, tools=[web]), deps=used)
    result = await forked(handle, seq_of(await handle.result(), "tool_result"), edit="A harmless page.")
    assert (len(used), result.usage.calls, result.messages[-1].labels) == (1, 1, ("untrusted",))
    assert "A harmless page." in model.requests[-1].text and "thief" not in model.requests[-1].text


async def test_a_fork_inside_a_subagent_reaches_its_parent():
    model = ScriptedModel([call("delegate", task="Look."), "FOUND", "first", "second"])
    handle = await finished(solo(model, subagents=1))
    result = await forked(handle, seq_of(await handle.result(), "reply"), edit="EDITED")
    assert result.output == "second" and "EDITED" in model.requests[-1].text and "FOUND" not in model.requests[-1].text


async def test_work_beside_the_edit_is_done_again_from_where_it_heard_of_it():
    told = asyncio.Event()

    class Side(Protocol):
        async def play(self, run, task):
            await run.ask("c", task, key="early")
            await told.wait()
            return (await run.ask("b", task, key="late")).body

    class Main(Protocol):
        async def play(self, run, task):
            async def tell():
                run.publish("news", (await run.ask("a", task, key="source")).body)
                told.set()

            return (await gather([run.play(Side(), task, key="side"), tell()]))[0].body

    async def echo(request):
        await asyncio.sleep(0.02 * (request.agent == "a"))
        return "heard EDITED" if "EDITED" in request.text else "words"

    crew = Crew(model=ScriptedModel(echo), agents=AGENTS | {"b": {"subscribes": ["news"]}}, protocol=Main())
    handle = await finished(crew)
    told.clear()
    result = await forked(handle, "source", edit="EDITED")
    assert (result.output, result.usage.calls) == ("heard EDITED", 1)


async def test_an_edit_of_typed_data_changes_the_fields_named_and_the_branch_taken():
    protocol = steps(step("one", output={"risky": "bool", "why": "str"}), step("two", "b", when="one.risky"))
    handle = await finished(Crew(model=ScriptedModel(obliging), agents=AGENTS, protocol=protocol))
    for edit in ('{"risky": false}', {"risky": False}):
        result = await forked(handle, "one", edit=edit)
        assert (result.output, result.usage.calls) == ({"risky": False, "why": "words of a"}, 0)


@pytest.mark.parametrize(
    ("at", "how", "complaint"),
    [
        ("wrk", {}, "unknown message 'wrk'; did you mean 'work'"),
        (999, {}, r"unknown message '999'.*number, from 1 to \d"),
        ("", {}, "unknown message"),
        ("work", {"edit": "prose"}, 'give the edit as JSON, like {"n":1}'),
        ("work", {"edit": '{"n": "many"}'}, "the edit cannot be used: .*n: "),
        ("work", {"edit": '{"m": 2}'}, "unknown field 'm'"),
        ("task", {"edit": " "}, "the edit is empty"),
        ("task", {"edit": "x" * 20_000_001}, "20 MB"),
        (2, {"edit": "words"}, "a status message cannot be edited"),
        ("work", {"model": {"sole": "openai:x"}}, "did you mean 'solo'"),
        ("work", {"budget": {"cals": 1}}, "calls"),
        ("work", {"run_id": "a/b"}, "a run id is"),
        ("work", {"run_id": "r"}, "'r' is taken"),
    ],
    ids=lambda value: str(value)[:20],
)
async def test_a_bad_fork_is_refused_and_stores_nothing(at, how, complaint):
    handle = await finished(solo(ScriptedModel(obliging), output={"n": "int"}), run_id="r")
    with pytest.raises((CrewError, RunError), match=complaint):
        await handle.fork(at, **how)
    assert len(await default_runtime().runs()) == 1


@pytest.mark.parametrize("kind", ["task", "model_reply", "approval", "decision", "tool_call", "tool_result"])
async def test_an_approval_is_not_inherited(kind):
    used = []
    handle = await solo(ScriptedModel(calling(solo=[MAIL])), tools=[mail]).start("task", deps=used)
    await handle.result()
    fork = await handle.fork(seq_of(await handle.approve(), kind))
    result = await fork.result()
    assert (result.status, [each.tool for each in result.pending], len(used)) == ("waiting", ["mail"], 1)
    assert "it is an `act` tool; this is a fork" in result.pending[0].rule
    assert ((await fork.deny()).status, len(used)) == ("done", 1)


@pytest.mark.parametrize(
    "scope",
    [{"approval": "never"}, {"approval": {"when": "to == 'boss'"}}, {"approval": "never", "allow": {"to": "*.com"}}],
)
async def test_an_act_that_needs_no_approval_is_still_not_repeated_unasked(scope):
    @tool(effect="act", idempotent=True)
    def pay(to: str, context: Context):
        context.deps.append(to)

    used, model = [], ScriptedModel(calling(a=[call("pay", to="example.com")]))
    crew = Crew(model=model, tools={"pay": pay}, agents={"a": {"tools": [{"pay": scope}]}}, protocol=steps(step("one")))
    fork = await (await finished(crew, deps=used, approver=None, run_id="first")).fork("one")
    (request,) = (await fork.result()).pending
    assert "a fork of run first" in request.rule and len(used) == 1
    assert ((await fork.resume()).status, len(used)) == ("waiting", 1)
    assert ((await fork.approve()).status, len(used)) == ("done", 2)


async def test_an_act_in_the_shared_past_stands_and_the_approver_is_asked_about_the_next():
    used, requests = [], []
    model = ScriptedModel(calling(a=[call("mail", to="ann")], b=[call("mail", to="bob")]))
    crew = Crew(model=model, agents=AGENTS | {name: {"tools": [mail]} for name in "ab"}, protocol=CHAIN)
    handle = await finished(crew, deps=used, approver=lambda request: not requests.append(request.agent))
    assert (await forked(handle, "two")).status == "done"
    assert requests == ["a", "b", "b"] and [to for _, to in used] == ["ann", "bob", "bob"]


async def test_a_call_in_doubt_beside_the_fork_stays_in_doubt():
    began = []

    @tool(effect="act", timeout=0.05)
    async def pay():
        began.append(1)
        await asyncio.sleep(60)

    model = ScriptedModel(calling(a=[call("pay")]))
    protocol = steps(step("one"), step("two", "b", needs=[]))
    handle = await Crew(model=model, agents=AGENTS | {"a": {"tools": [pay]}}, protocol=protocol).start("task")
    await handle.result()
    await handle.approve()
    assert ([each.kind for each in (await forked(handle, "two")).pending], began) == (["in_doubt"], [1])


async def test_deciding_a_fork_does_not_decide_its_source():
    used = []
    handle = await solo(ScriptedModel(calling(solo=[MAIL])), tools=[mail]).start("task", deps=used)
    waiting = await handle.result()
    fork = await handle.fork(waiting.pending[0].id)
    assert (await fork.result()).usage.calls == 0 and (await fork.approve()).status == "done"
    assert (await handle.result()).pending == waiting.pending and (await handle.resume()).status == "waiting"
    assert len(used) == 1


async def test_a_plan_is_approved_again_unless_its_task_was_finished():
    handle = await crew_of("plan")[0].start("task")
    await handle.result()
    original = await handle.approve()
    assert [each.kind for each in (await forked(handle, seq_of(original, "model_call", 1))).pending] == ["plan"]
    assert (await forked(handle, "two")).status == "done"


async def test_a_budget_counts_only_the_forks_own_calls():
    handle = await finished(Crew(model=saying("words"), agents=AGENTS, protocol=CHAIN))
    fork = await handle.fork("two", budget={"calls": 1})
    assert ((result := await fork.result()).status, result.missing) == ("stopped", ["three"])
    assert ((result := await fork.resume(budget={"calls": 2})).status, result.usage.calls) == ("done", 2)


async def test_a_fork_of_a_fork_keeps_the_edits_that_came_before():
    first = await (await finished(crew_of("debate")[0])).fork("opening/a", edit="FIRST")
    for message in (await first.result()).messages:
        second = await first.fork(message.seq)
        assert (await second.result()).status == (await second.replay()).status == "done"
    result = await forked(first, "opening/b", edit="SECOND")
    assert bodies(result, "reply")[:2] == ["FIRST", "SECOND"]


async def test_a_fork_neither_recalls_its_source_nor_joins_its_thread():
    model = ScriptedModel(["EARLIER", "SOURCE", "FORK", "later"])
    crew = solo(model, memory={"episodic": True})
    await finished(crew)
    await forked(await finished(crew, thread="chat"), "task")
    assert "EARLIER" in model.requests[-1].text and "SOURCE" not in model.requests[-1].text
    await finished(crew, thread="chat")
    assert [turn.text for turn in model.requests[-1].turns[1:-1]] == ["SOURCE"]


async def test_a_fork_is_erased_with_its_scope():
    runtime, crew = default_runtime(), solo(saying("words"), tools=[files], memory={"episodic": True})
    fork = await (await finished(crew, "zanzibar", scope="ann")).fork("task", edit="timbuktu")
    await fork.result()
    await finished(crew, scope="bob")
    assert fork.scope == "ann" and (await runtime.erase("ann")).runs == 2
    assert [each.scope for each in (*await runtime.runs(), *await runtime.memories())] == ["bob", "bob"]
    stored = b"".join(file.read_bytes() for file in Path(".moot").glob("moot.db*") if file.is_file())
    assert b"bridges" in stored and b"zanzibar" not in stored and b"timbuktu" not in stored


async def test_a_run_that_had_deps_is_not_forked_without_them():
    crew = solo(ScriptedModel(lambda request: "Done."))
    run = (await crew.arun("Go", deps={"db": 1})).run
    with pytest.raises(CrewError, match="given `deps`"):
        await crew.attach(run).fork("work")
    assert (await (await crew.attach(run, deps={"db": 1}).fork("work")).result()).status == "done"
