"""Retries, the cache, time limits, paging, LangChain tools and checks."""

import asyncio
import re

import pytest
from desk import calling
from support import bodies, load, solo, write

from moot import CrewError, Runtime, ToolError, tool
from moot.testing import ScriptedModel, call


def results(tools, *calls, **agent):
    result = solo(ScriptedModel(calling(solo=calls)), tools=tools, **agent).run("go")
    assert result.status == "done"
    return [each.error or each.text for each in bodies(result, "tool_result")]


@pytest.mark.parametrize(
    ("effect", "error", "outcome", "tries"),
    [("read", OSError, "3", 3), ("read", ToolError, "failed", 1), ("write", OSError, "failed", 1)],
)
def test_only_a_read_is_retried_and_only_after_a_surprise(effect, error, outcome, tries):
    made = []

    def flaky():
        made.append(1)
        if len(made) < 3:
            raise error("not now")
        return len(made)

    assert (results([tool(flaky, effect=effect)], call("flaky")), len(made)) == ([outcome], tries)


@pytest.mark.parametrize(
    ("cache", "between", "expected"), [(True, [], "1"), (False, [], "2"), (True, [call("bump")], "2")]
)
def test_a_read_is_cached_until_something_changes(cache, between, expected):
    counts = iter("123")
    tools = [tool(lambda: next(counts), name="count", effect="read", cache=cache), tool(lambda: None, name="bump")]
    assert results(tools, call("count"), *between, call("count"))[-1] == expected


def test_a_hang_and_a_huge_result_are_typed_errors():
    @tool(effect="read", timeout=0.05)
    async def hang():
        await asyncio.Event().wait()

    flood = tool(lambda: "x" * 5_000_001, name="flood")
    assert results([hang, flood], call("hang"), call("flood")) == ["timeout", "too_large"]


def test_an_agent_pages_through_a_long_result():
    text, pages = "".join(f"{n:04} " for n in range(500)), []

    def reader(request):
        if len(request.turns) == 1:
            return call("dump")
        page, _, note = request.turns[-1].text.partition("\n[Cut")
        pages.append(page)
        more = re.search(r'result="(\w+)", offset=(\d+)', note)
        return call("read_more", result=more[1], offset=more[2]) if more else "read it all"

    solo(ScriptedModel(reader), tools=[tool(lambda: text, name="dump")], max_result_chars=1000).run("go")
    assert (len(pages), "".join(pages)) == (3, text)


def test_paging_reaches_no_other_tasks_results():
    crew = """
        agents: {a: {tools: "desk:files"}, b: {tools: calculator}}
        protocol: {type: pipeline, steps: [{name: a, agent: a}, {name: b, agent: b}]}
        """
    first = load(crew, ScriptedModel(calling(a=[call("files")]))).run("go", deps=[])
    (secret,) = [message.id for message in first.messages if message.kind == "tool_result"]
    model = ScriptedModel(calling(a=[call("files")], b=[call("read_more", result=secret, offset=0)]))
    assert bodies(load(crew, model).run("go", deps=[]), "tool_result")[1].error == "not_found"


def test_langchain_tools_are_accepted_as_they_are():
    from langchain_core import tools as langchain

    @langchain.tool
    def multiply(a: int, b: int) -> int:
        """Multiply."""
        return a * b

    shout = langchain.Tool(name="Shout it", func=str.upper, description="Shout.")
    calls = call("multiply", a=6, b=7), call("multiply", a="x"), call("Shout_it", tool_input="hi")
    assert results([multiply, shout], *calls) == ["42", "bad_arguments", "HI"]


async def test_a_langchain_tool_in_a_file_resumes_in_another_runtime():
    write(
        "theirs.py",
        'from langchain_core.tools import tool\n\n@tool\ndef ping() -> str:\n    "Ping."\n    return "pong"',
    )
    model = ScriptedModel(calling(a=[call("ping")]))
    crew = load("agents: {a: {tools: ./theirs.py:ping}}\nprotocol: {type: vote, voters: [a]}", model)
    stopped = await crew.arun("go", budget={"calls": 0})
    async with Runtime() as runtime:
        result = await (await runtime.find(stopped.run, model=model)).resume(budget={"calls": 5})
    assert bodies(result, "tool_result")[0].text == "pong"


def short(reply):
    return "Too long." if len(reply) > 5 else None


def test_a_rejected_reply_is_journalled_and_repaired():
    with ScriptedModel(["far too long", "ok"]) as model:
        result = solo(model, checks=[short]).run("go")
    assert result.output == "ok"
    assert [(each.check, each.reason) for each in bodies(result, "check")] == [("short", "Too long."), (None, None)]
    assert "Too long." in model.requests[1].turns[-1].text


def test_a_reply_that_never_passes_fails_the_step():
    result = solo(ScriptedModel(["far too long"] * 3), checks=[short]).run("go")
    assert result.reason == "solo gave no usable reply: the check 'short' rejected it: Too long."


def test_a_check_gets_typed_replies_and_may_raise():
    async def even(input, reply):
        if reply.n % 2:
            raise ValueError(f"Odd, for {input.split()[0]}")

    model = ScriptedModel([{"n": 1}, {"n": 2}])
    result = solo(model, checks=even, output={"n": "int"}).run("evens")
    assert (result.output, bodies(result, "check")[0].reason) == ({"n": 2}, "Odd, for evens")


def test_a_rejected_input_reaches_no_model_and_a_broken_check_passes_nothing():
    def polite(input):
        return "please" in input

    def broken(reply):
        raise KeyError("oops")

    assert "'polite' rejected the input of solo" in solo(ScriptedModel([]), checks=polite).run("go").reason
    assert solo(ScriptedModel(["hi"]), checks=broken).run("go").reason.startswith("the check 'broken' failed: KeyError")


async def test_a_checks_verdict_is_replayed():
    verdicts = ["No.", None]
    crew = solo(ScriptedModel(["first", "second"]), checks=lambda reply: verdicts.pop(0))
    stopped = await crew.arun("go", budget={"calls": 1})
    assert (await crew.attach(stopped.run).resume(budget={"calls": 2})).output == "second"


def test_a_check_with_other_parameters_is_a_load_error():
    with pytest.raises(CrewError, match="takes `reply`, `input` or both"):
        solo(None, checks=lambda text: None)


def test_a_check_that_returns_something_else_passes_nothing():
    assert "returned Match" in solo(ScriptedModel(["ok"]), checks=lambda reply: re.search("ok", reply)).run("go").reason
