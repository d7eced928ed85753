"""A crew inside an app: typed results, callbacks, other kinds of member, and crews as tools."""

import asyncio
import os
import threading
import time

import pytest
from fake_server import FakeServer
from pydantic import BaseModel, field_validator
from support import bodies, load, obliging, solo, write

from moot import Context, Crew, CrewError, RunError, Runtime, tool
from moot.testing import ScriptedModel, call


class City(BaseModel):
    name: str
    people: int

    @field_validator("name")
    @classmethod
    def _capital(cls, name):
        if not name.istitle():
            raise ValueError("begin it with a capital")
        return name


OSLO = {"name": "Oslo", "people": 7}


def pipeline(agents, *steps, **more):
    return Crew(agents=agents, protocol={"type": "pipeline", "steps": list(steps)}, **more)


def test_the_last_step_answers_in_the_callers_type_at_no_extra_cost():
    with ScriptedModel([OSLO | {"name": "oslo"}, OSLO]) as model:
        assert solo(model).run("Where?", output=City).output == City(**OSLO)
    assert "capital" in model.requests[1].text
    assert solo(ScriptedModel([{"value": [1, 2]}])).run("Count", output=list[int]).output == [1, 2]


async def test_an_output_of_another_shape_is_restated_once():
    model = ScriptedModel(lambda request: OSLO if request.agent == "moot" else obliging(request))
    handle = await Crew.load("vote", model=model).start("Where?", output=City)
    result = await handle.result()
    assert (result.output, result.usage.calls) == (City(**OSLO), 4)
    assert "words of" in model.requests[-1].text
    assert (await handle.replay()).output == City(**OSLO)


def test_an_output_that_already_fits_is_not_restated():
    class Answer(BaseModel):
        answer: str

    result = Crew.load("vote", model=ScriptedModel(obliging)).run("Where?", output=Answer)
    assert (type(result.output), result.usage.calls) == (Answer, 3)


async def test_a_process_without_the_class_finishes_a_typed_run():
    crew = solo(ScriptedModel([{"name": "Oslo"}, OSLO]))
    stopped = await crew.arun("Where?", output=City, run_id="r", budget={"calls": 0})
    assert stopped.status == "stopped"
    assert (await crew.attach("r").resume(budget={"calls": 5})).output == OSLO
    assert (await crew.attach("r", output=City).result()).output == City(**OSLO)
    with pytest.raises(RunError, match="another output type"):
        await crew.arun("Where?", run_id="r")
    with pytest.raises(CrewError, match="pydantic"):
        await crew.arun("Where?", output=threading.Thread)


def test_callbacks_get_every_message_in_order_and_the_text_as_it_is_written():
    heard, written = [], []

    async def on_delta(message):
        written.append(message.body)

    result = solo(ScriptedModel(["Hello"])).run("Hi", on_message=heard.append, on_delta=on_delta)
    assert heard == result.messages
    assert written == ["Hello"]


async def test_deltas_are_asked_for_by_their_kind_and_mistaken_arguments_are_explained():
    crew = solo(ScriptedModel(obliging))
    assert [each.body async for each in crew.stream("Hi", kinds=["delta"])] == ["words of solo"]
    with pytest.raises(CrewError, match="a mapping"):
        await crew.arun("Hi", budget=5)
    with pytest.raises(CrewError, match="by its id"):
        await crew.attach("r").approve({"id": "x"})


def test_a_failing_callback_only_warns_and_a_stuck_one_holds_up_nothing(monkeypatch):
    monkeypatch.setattr("moot.runtime.watcher.CALLBACK_SECONDS", 0.2)
    crew, stuck = solo(ScriptedModel(obliging)), threading.Event()
    result = crew.run("Hi", on_message=lambda message: 1 / 0)
    assert (result.status, result.warnings) == ("done", ["on_message failed: ZeroDivisionError: division by zero"])
    assert crew.run("Hi", on_message=lambda message: stuck.wait(60)).status == "done"
    stuck.set()


async def test_callbacks_go_on_after_an_approval_without_repeating():
    heard = []
    crew = pipeline({"me": {"human": True}}, {"name": "ask", "agent": "me"})
    handle = await crew.start("Hi", on_message=heard.append)
    await handle.result()
    result = await handle.answer(None, "Hello")
    assert [message.seq for message in heard] == [message.seq for message in result.messages]


async def test_a_watcher_that_leaves_or_never_reads_harms_no_run():
    gate = asyncio.Event()

    async def script(request):
        await gate.wait()
        return "done"

    handle = await solo(ScriptedModel(script)).start("Hi")
    idle = handle.stream(deltas=True)
    await anext(idle)
    watcher = asyncio.create_task(handle.result())
    await asyncio.sleep(0.01)
    watcher.cancel()
    gate.set()
    assert (await handle.result()).output == "done"
    await idle.aclose()


async def test_a_function_is_a_member_and_is_called_once():
    calls = []

    def shout(task, prompt, messages, tone, context: Context):
        calls.append((prompt, [each.sender for each in messages], context.deps))
        return f"{task.upper()}{tone}"

    steps = {"name": "a", "agent": "writer"}, {"name": "b", "agent": "loud"}, {"name": "c", "agent": "writer"}
    model = ScriptedModel(obliging)
    crew = pipeline({"writer": {}, "loud": shout}, *steps, model=model, inputs={"tone": {"default": "!"}})
    handle = await crew.start("hi", deps="pool", budget={"calls": 1})
    await handle.result()
    await handle.resume(budget={"calls": 2})
    await handle.replay()
    assert "HI!" in model.requests[-1].text
    assert [(senders, deps) for _, senders, deps in calls] == [(["user", "writer"], "pool")]
    assert "words of writer" in calls[0][0]
    assert crew.check().expected_calls == 2


def test_functions_alone_need_no_model_and_their_replies_are_checked():
    write("f.py", "def four(): return {'reasoning': '', 'answer': 4}\ndef bad(): return 4\ndef odd(text): ...")
    crew = "agents: {a: {call: ./f.py:four}}\nprotocol: {type: vote, voters: [a]}"
    assert load(crew).run("2+2?").output["answer"] == "4"
    assert "did not return the Position" in load(crew.replace("four", "bad")).run("2+2?").reason
    with pytest.raises(CrewError, match="filled by name"):
        load(crew.replace("four", "odd"))
    with pytest.raises(CrewError, match="a function has no `tools`"):
        load(crew.replace("four", "four, tools: [calculator]"))


def test_check_lists_a_person_among_the_waits():
    (wait,) = pipeline({"me": {"human": True}}, {"name": "ask", "agent": "me"}).check().waits
    assert (wait.agent, wait.tool) == ("me", None)


async def test_a_person_reviews_in_plain_words():
    model = ScriptedModel(["First draft", "Second draft"])
    step = {"name": "draft", "agent": "writer", "review": "me"}
    crew = pipeline({"writer": {}, "me": {"human": True}}, step, model=model)
    (question,) = (await crew.arun("Write", run_id="r")).pending
    assert (question.kind, question.agent) == ("question", "me") and "First draft" in question.reason
    assert "Second draft" in (await crew.attach("r").answer(None, "Make it shorter, please")).pending[0].reason
    assert "shorter, please" in model.requests[1].text
    assert (await crew.attach("r").answer(None, "yes")).output == "Second draft"


@pytest.mark.parametrize("words", ['{"name": "Oslo", "people": 7}', "{name: Oslo, people: 7}", "name: Oslo\npeople: 7"])
def test_a_person_gives_fields_as_people_write_them(words):
    crew = pipeline({"me": {"human": True}}, {"name": "ask", "agent": "me"})
    assert crew.run("Where?", output=City, approver=lambda request: words).output == City(**OSLO)


async def test_an_answer_that_does_not_fit_is_asked_for_again():
    crew = pipeline({"me": {"human": True}}, {"name": "ask", "agent": "me", "output": {"sure": "bool"}})
    await crew.arun("Well?", run_id="r")
    assert "could not be used" in (await crew.attach("r").answer(None, "Hmm")).pending[0].reason


async def test_a_person_who_declined_is_asked_again_on_resume():
    crew = pipeline({"me": {"human": True}}, {"name": "ask", "agent": "me"})
    await crew.arun("Well?", run_id="r")
    assert (await crew.attach("r").deny(reason="busy")).reason == "me declined to answer: busy"
    assert (await crew.attach("r").resume()).status == "waiting"


async def test_recover_takes_up_a_run_that_another_process_decided():
    crew = pipeline(
        {"me": {"human": True}, "f": lambda: "end"}, {"name": "a", "agent": "me"}, {"name": "b", "agent": "f"}
    )
    await crew.arun("Well?", run_id="r")
    assert await crew.recover() == []
    async with Runtime() as other:
        with pytest.raises(RunError, match="decision is recorded"):
            await (await other.find("r")).answer(None, "Fine")
    (handle,) = await crew.recover()
    assert (await handle.result()).output == "end"


EXPERTS = """
    description: Knows the answer.
    inputs: {depth: {type: int, default: 1}}
    agents: {sage: {instructions: "Go {depth} deep.", tools: ["./kit.py:%s"]}}
    protocol: {type: pipeline, steps: [{name: think, agent: sage}]}
"""
KIT = """
    from moot import tool

    @tool(effect="read", yields=["untrusted"])
    def browse() -> str:
        return "a page"

    @tool(effect="act")
    def pay(to: str = "x") -> str:
        return "paid"
"""
BOSS = """
    model: anthropic:claude-sonnet-4-6
    tools: {experts: {crew: ./experts.yaml}}
    agents: {boss: {tools: [experts: {max_calls: 2}%s]}}
    protocol: {type: pipeline, steps: [{name: work, agent: boss}]}
"""


async def test_a_crew_as_a_tool_shares_the_run_and_waits_with_it():
    write("kit.py", KIT)
    write("experts.yaml", EXPERTS % "pay" + "    model: openai:other")
    script = {
        "boss": [call("experts", task="Pay up", depth=3), "All done"],
        "experts/sage": [call("pay"), "It is paid"],
    }
    with ScriptedModel(script) as model:
        crew = load(BOSS % "", model=model)
        waiting = await crew.arun("Go", run_id="r")
        assert [(each.agent, each.tool) for each in waiting.pending] == [("experts/sage", "pay")]
        result = await crew.attach("r").approve()
    assert (result.output, result.usage.calls, bodies(result, "tool_result")[-1].text) == ("All done", 4, "It is paid")
    assert "Go 3 deep." in model.requests[1].text and model.requests[0].tools[0].description.startswith("Knows")
    assert (await crew.attach("r").replay()).output == "All done"


def test_check_sees_into_a_crew_that_is_a_tool():
    write("kit.py", KIT)
    write("experts.yaml", EXPERTS % "browse")
    (flow,) = load(BOSS % ', "./kit.py:pay": {approval: never}').check().unsafe
    assert flow.path == ["browse", "experts/sage", "boss", "pay"]
    assert load(BOSS % "").check().bound.calls > load((BOSS % "").replace("2}", "0}")).check().bound.calls


def test_in_python_a_crew_is_listed_like_any_tool_and_passes_its_labels_on():
    @tool(effect="read", yields=["untrusted"])
    def browse() -> str:
        return "a page"

    inner = pipeline({"sage": {"tools": [browse]}}, {"name": "s", "agent": "sage"}, name="experts", model="openai:x")
    model = ScriptedModel({"solo": [call("experts", task="Look"), "Seen"], "experts/sage": [call("browse"), "A page"]})
    result = solo("openai:x", tools=[inner]).with_model(model).run("Go")
    assert (result.output, result.messages[-1].labels) == ("Seen", ("untrusted",))


def test_a_stored_crew_keeps_its_tool_crews_and_members(monkeypatch):
    write("kit.py", KIT)
    write("experts.yaml", EXPERTS % "browse")
    with FakeServer() as server, Runtime() as runtime:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        run = load(BOSS % "", model="openai:x").run("Go", budget={"calls": 0}).run
        assert (
            runtime.resources.wait(runtime.resources.wait(runtime.find(run)).resume(budget={"calls": 9})).status
            == "done"
        )


def test_a_result_in_a_notebook_shows_text_as_text():
    html = solo(ScriptedModel(["<img src=x onerror=alert(1)>"])).run("Hi")._repr_html_()
    assert "&lt;img" in html and "<img" not in html and "done" in html


def test_a_closed_runtime_leaves_no_threads_or_sockets(monkeypatch):
    def held():
        return len(os.listdir("/dev/fd")), {thread.name for thread in threading.enumerate()}  # noqa: PTH208

    with FakeServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        before = held()
        with Runtime() as runtime:
            solo("openai:x", tools=["calculator"]).run("Hi", runtime=runtime, on_message=print).raise_for_status()
            assert held() != before
        for _ in range(200):  # the server's own ends close a moment later
            if held() == before:
                break
            time.sleep(0.02)
        assert held() == before
