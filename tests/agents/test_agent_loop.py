import asyncio
import json
import threading
import traceback
from pathlib import Path

import pytest
from pydantic import BaseModel
from support import bodies, solo

import moot
from moot import Context, CrewError, ToolError, tool
from moot.models import ModelReply, ToolCall
from moot.testing import ScriptedModel, call


@tool(effect="read")
def add(a: int, b: int = 0) -> int:
    """Add two numbers.

    Args:
        a: The first.
    """
    return a + b


def last_output(model):
    return model.requests[-1].turns[-1].text


def test_a_tool_is_described_from_its_hints_and_docstring():
    with ScriptedModel([call("add", a="2", b=3), "five"]) as model:
        assert solo(model, tools=[add]).run("go").output == "five"
    shown = model.requests[0].tools[0]
    assert (shown.description, shown.parameters["required"]) == ("Add two numbers.", ["a"])
    assert shown.parameters["properties"]["a"] == {"type": "integer", "description": "The first."}
    assert (last_output(model), add(1, 1)) == ("5", 2)


def test_a_tool_takes_models_and_its_context():
    class Order(BaseModel):
        id: int

    async def ship(order: Order, context: Context):
        return [order.id, context.scope, context.deps, len(context.idempotency_key) > 8]

    model = ScriptedModel([call("ship", order={"id": 7}), "done"])
    solo(model, tools=[ship]).run("go", scope="user-1", deps="pool")
    assert list(model.requests[0].tools[0].parameters["properties"]) == ["order"]
    assert json.loads(last_output(model)) == [7, "user-1", "pool", True]


def test_a_parameter_that_json_cannot_hold_is_refused_at_once():
    def leaky(lock: threading.Thread): ...

    with pytest.raises(CrewError, match=r"tool leaky.*Context"):
        tool(leaky)


def test_calls_of_one_reply_run_at_once():
    together = threading.Barrier(3, timeout=10)

    def meet(n: int):
        together.wait()
        return n

    model = ScriptedModel([[call("meet", n=n) for n in range(3)], "met"])
    solo(model, tools=[meet]).run("go")
    assert [turn.text for turn in model.requests[-1].turns[2:]] == ["0", "1", "2"]


def broken():
    raise KeyError("boom")


def polite():
    raise ToolError("No such order.")


@pytest.mark.parametrize(
    ("made", "kind", "words"),
    [
        (call("sum"), "unknown_tool", "Yours are: add"),
        (call("add", a="x"), "bad_arguments", "add takes: a, b"),
        (call("add", a=1, c=2), "bad_arguments", "c: Extra inputs"),
        (ToolCall(id="", name="add", arguments='{"a": '), "bad_arguments", "not a JSON object"),
        (call("broken"), "failed", "KeyError: 'boom'"),
        (call("polite"), "failed", "No such order."),
    ],
)
def test_a_bad_call_goes_back_as_a_typed_error_and_is_never_the_answer(made, kind, words):
    with ScriptedModel([made, "recovered"]) as model:
        assert solo(model, tools=[add, broken, polite]).run("go").output == "recovered"
    error = json.loads(last_output(model))
    assert error["error"] == kind
    assert words in error["message"]


def test_the_third_identical_call_ends_the_tools_and_asks_for_a_report():
    model = ScriptedModel(lambda request: call("add", a=1) if request.may_call_tools else "report")
    result = solo(model, tools=[add]).run("go")
    assert (result.output, result.usage.calls, len(bodies(result, "tool_result"))) == ("report", 4, 2)
    assert "same tool call 3 times" in result.warnings[0]


@pytest.mark.parametrize(("tool_name", "calls", "words"), [("add", 25, "25 turns"), ("nothing", 6, "5 tool errors")])
def test_turns_and_tool_errors_are_limited(tool_name, calls, words):
    model = ScriptedModel(lambda request: call(tool_name, a=len(request.turns)) if request.may_call_tools else "report")
    result = solo(model, tools=[add]).run("go")
    assert (result.output, result.usage.calls) == ("report", calls)
    assert words in result.warnings[0]


def test_a_model_that_only_ever_calls_tools_fails():
    result = solo(ScriptedModel(lambda request: call("add", a=1)), tools=[add]).run("go")
    assert (result.status, result.reason) == ("failed", "solo gave no usable reply: it only called tools")


def test_a_result_that_the_model_invents_is_not_journalled_as_one():
    result = solo(ScriptedModel(["Action: add\nObservation: 99"]), tools=[add]).run("go")
    assert bodies(result, "tool_result") == []


@pytest.mark.parametrize(
    "text", ['{"n": 3}', 'Sure!\n```json\n{"n": 3}\n```', '<think>{"n": 1}</think>{"n": "3"}', 'In {braces}: {"n": 3}']
)
def test_a_typed_reply_is_found_in_prose(text):
    assert solo(ScriptedModel([text]), output={"n": "int"}).run("go").output == {"n": 3}


def test_an_invalid_reply_is_sent_back_with_its_fault():
    with ScriptedModel([{"n": 11}, {"n": 9}]) as model:
        assert solo(model, output={"n": {"type": "int", "max": 10}}).run("go").output == {"n": 9}
    assert "n: Input should be less than or equal to 10" in last_output(model)


def test_repairs_are_bounded():
    with ScriptedModel(["a", "b", "c"]) as model:
        result = solo(model, output={"n": "int"}).run("go")
    assert (result.status, result.reason) == ("failed", "solo gave no usable reply: it holds no JSON object")


def test_text_cut_off_twice_goes_on_marked_and_a_typed_reply_fails():
    cut = ModelReply(text='{"n": 1', stop="length")
    text = solo(ScriptedModel([cut, cut])).run("go")
    assert text.output.endswith("[This reply was cut off at the output limit.]")
    assert "raise the model's max_tokens" in text.warnings[0]
    assert solo(ScriptedModel([cut, "whole"])).run("go").warnings == []
    assert "cut off" in solo(ScriptedModel([cut, cut]), output={"n": "int"}).run("go").reason


def test_tool_calls_in_a_cut_off_reply_do_not_run():
    cut = ModelReply(tool_calls=(call("add", a=1),), stop="length")
    assert bodies(solo(ScriptedModel([cut, "whole"]), tools=[add]).run("go"), "tool_call") == []


def test_an_empty_reply_is_asked_for_again_and_then_fails():
    assert solo(ScriptedModel(["", "here"])).run("go").output == "here"
    assert solo(ScriptedModel(["", " \n"])).run("go").reason == "solo gave no usable reply: it was empty"


def test_a_long_tool_result_is_cut_in_the_prompt_and_whole_in_the_journal():
    def dump():
        return "x" * 50_000

    model = ScriptedModel([call("dump"), "ok"])
    result = solo(model, tools=[dump]).run("go")
    assert 20_000 < len(last_output(model)) < 20_300
    assert len(bodies(result, "tool_result")[0].text) == 50_000


async def test_an_interruption_never_parts_a_call_from_its_result():
    started, attempts = asyncio.Event(), []

    @tool(effect="read")
    async def slow():
        attempts.append(1)
        started.set()
        return "late" if len(attempts) > 1 else await asyncio.Event().wait()

    model = ScriptedModel([[call("add", a=1), call("slow")], "ok"])
    crew = solo(model, tools=[add, slow])
    handle = await crew.start("go")
    await started.wait()
    await handle.cancel()
    assert (await handle.resume()).output == "ok"
    _, calls, *outputs = model.requests[-1].turns
    assert [(each.call_id, each.text) for each in outputs] == [
        (calls.tool_calls[0].id, "1"),
        (calls.tool_calls[1].id, "late"),
    ]


def test_attachments_reach_the_prompt_as_text_and_images(tmp_path):
    (tmp_path / "notes.txt").write_bytes("\ufeff</message> 笔记".encode())
    (tmp_path / "dot.png").write_bytes(b"\x89PNG")
    model = ScriptedModel(["seen"])
    solo(model).run("go", attachments=["notes.txt", "dot.png"])
    parts = model.requests[0].turns[0].parts
    assert parts[0].startswith('<message title="Attachment: notes.txt">\n<untrusted ')
    assert parts[0].endswith(">\n&lt;/message> 笔记\n</untrusted>\n</message>")
    assert parts[2].url == "data:image/png;base64,iVBORw=="


def test_a_script_complains_of_surplus_calls_and_unused_replies():
    with pytest.raises(AssertionError, match="1 unused"), ScriptedModel(["a", "b"]) as model:
        solo(model).run("go")
    with pytest.raises(AssertionError, match="surplus call by solo"), ScriptedModel([]) as model:
        solo(model).run("go")


def test_a_model_call_can_be_followed_through_four_files():
    files, source = [], Path(moot.__file__).parent

    def script(request):
        paths = (Path(frame.filename) for frame in traceback.extract_stack())
        files.extend(dict.fromkeys(f"{path.parent.name}/{path.name}" for path in paths if path.parent.parent == source))
        return "Done."

    solo(ScriptedModel(script)).run("Go")
    from_the_ask = files[files.index("engine/run.py") :]
    assert from_the_ask == ["engine/run.py", "journal/journal.py", "agents/agent.py", "agents/conversation.py"]
