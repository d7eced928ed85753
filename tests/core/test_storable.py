"""Whatever could not be read back from the store is refused at the door."""

import json

import pytest
from support import bodies, obliging, solo

from moot import Crew, CrewError, Runtime, tool
from moot.testing import ScriptedModel, call


def nested(depth):
    value = []
    for _ in range(depth - 1):
        value = [value]
    return value


UNSTORABLE = {f"{depth} deep": nested(depth) for depth in (101, 197, 200, 254, 900)}
UNSTORABLE |= {"a huge number": [10**5000], "half a surrogate pair": {"text": "\ud83d"}}


@pytest.fixture(params=UNSTORABLE)
def value(request):
    return UNSTORABLE[request.param]


async def stored():
    async with Runtime() as runtime:
        return [await (await runtime.find(run.id)).result() for run in await runtime.runs()]


def with_input(kind):
    return Crew(**dict(solo(ScriptedModel(obliging))) | {"inputs": {"data": kind}})


@pytest.mark.parametrize("kind", [None, "list"])
async def test_an_input(value, kind):
    with pytest.raises(CrewError, match=r"inputs\.data: it (is nested past the limit of 100|cannot be kept as JSON)"):
        await with_input(kind).arun("Go", inputs={"data": value})
    assert await stored() == []


async def test_an_input_at_the_limit_is_read_back():
    await with_input(None).arun("Go", inputs={"data": nested(100)})
    assert bodies((await stored())[0], "task")[0].inputs == {"data": nested(100)}


@pytest.mark.parametrize("doer", ["call", "agent"])
async def test_what_a_function_returns(value, doer):
    def make():
        return value

    steps = [{"name": "make", doer: make if doer == "call" else "maker"}]
    await Crew(agents={"maker": make}, protocol={"type": "pipeline", "steps": steps}).arun("Go")
    (result,) = await stored()
    warned = any("make returned more than JSON can hold" in warning for warning in result.warnings)
    assert result.status == "done"  # it returned, so it is not to be called again
    assert result.output == {"text": "\ufffd"} if isinstance(value, dict) else warned


async def test_a_tools_arguments_and_its_result(value):
    @tool(effect="read", retries=0)
    def echo(data: object = None) -> object:
        return value

    script = [call("echo", data=value), call("echo"), "Done."]
    await solo(ScriptedModel(script), tools=[echo]).arun("Go")
    (result,) = await stored()
    assert (result.status, bodies(result, "tool_result")[0].error) == ("done", "bad_arguments")


async def test_a_typed_reply_is_sent_back():
    model = ScriptedModel([json.dumps({"data": nested(197)}), {"data": []}])
    await solo(model, output={"data": "list"}).arun("Go")
    assert (await stored())[0].output == {"data": []}
    assert "nested past the limit" in model.requests[1].text


@pytest.mark.parametrize("edit", [{"data": nested(197)}, json.dumps({"data": nested(197)})], ids=["data", "text"])
async def test_an_edit(edit):
    crew = solo(ScriptedModel([{"data": []}]), output={"data": "list"})
    with pytest.raises(CrewError, match="nested past the limit"):
        await crew.attach((await crew.arun("Go")).run).fork("work", edit=edit)
