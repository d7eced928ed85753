"""Crews as chat models and as MCP tools, through the official clients."""

import asyncio
import json
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import httpx2
import openai
import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from serving import TOKEN, Serving, bearer, eventually, for_scope

pytest_plugins = ["server_fixtures"]

PIXEL = "data:image/png;base64,iVBORw0KGgo="


@pytest.fixture
def client(served):
    with openai.OpenAI(base_url=f"{served.url}/v1", api_key=TOKEN) as client:
        yield client


def chat(client, content, model="desk", earlier=(), **more):
    messages = [*earlier, {"role": "user", "content": content}]
    return client.chat.completions.create(model=model, messages=messages, **more)


def image(url):
    return [{"type": "text", "text": "Look"}, {"type": "image_url", "image_url": {"url": url}}]


def test_a_crew_is_a_chat_model(client, served, model):
    assert [each.id for each in client.models.list()] == ["desk", client.models.retrieve("debate").id]
    earlier = [{"role": "system", "content": "Be kind"}, {"role": "assistant", "content": "Hello"}]
    answer = chat(client, image(PIXEL), earlier=earlier, temperature=0, extra_body={"inputs": {"tone": "brisk"}})
    assert (answer.choices[0].message.content, answer.usage.total_tokens) == ("At your service.", 25)
    assert all(part in json.dumps(model.requests[0].body) for part in ("system: Be kind", PIXEL))
    assert {"role": "assistant", "content": "Hello"} in model.requests[0].body["messages"]

    *chunks, last = chat(client, "Cars", "debate", stream=True, stream_options={"include_usage": True})
    deltas = [chunk.choices[0].delta for chunk in chunks]
    assert json.loads("".join(delta.content or "" for delta in deltas)) == served.ended(last.run)["output"]
    assert "pro:" in "".join(getattr(delta, "reasoning_content", "") for delta in deltas)
    assert (chunks[-1].choices[0].finish_reason, last.usage.total_tokens) == ("stop", 25 * (len(model.requests) - 1))


def test_what_is_not_an_answer_is_an_error_that_the_client_does_not_pay_for_again(client, served, model):
    for error, words, content, more in [
        (openai.NotFoundError, "did you mean 'desk'", "Hi", {"model": "dessk"}),
        (openai.BadRequestError, "data: URL", image(f"{model.url}/picture.png"), {}),
        (openai.BadRequestError, "n: ", "Hi", {"n": 2}),
        (openai.InternalServerError, " failed: ", "BREAK", {}),
        (openai.ConflictError, "is waiting", "PAY", {"extra_headers": {"Idempotency-Key": "k"}}),
        (openai.APIError, " failed: ", "BREAK", {"stream": True}),
    ]:
        with pytest.raises(error, match=words):
            list(chat(client, content, **more))
    with pytest.raises(openai.AuthenticationError, match="wrong or has expired"):
        chat(client.with_options(api_key="guess"), "Hi")
    assert served.statuses() == ["failed", "waiting", "failed"]
    served.http.post(f"/runs/k/approvals/{served.ended('k')['pending'][0]['id']}", json={"approve": True})
    assert chat(client, "PAY", extra_headers={"Idempotency-Key": "k"}).choices[0].message.content == "At your service."
    assert Path("paid").read_text() == "SECRET-MEMO\n"


def test_hanging_up_cancels_a_run_unless_it_has_a_key(client, served, model):
    def hang_up(headers):
        body, asked = {"model": "desk", "messages": [{"role": "user", "content": "STALL"}]}, len(model.requests)
        headers |= {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
        with closing(HTTPConnection(served.url.removeprefix("http://"))) as connection:
            connection.request("POST", "/v1/chat/completions", json.dumps(body), headers)
            eventually(lambda: len(model.requests) > asked)

    hang_up({"Idempotency-Key": "k"})
    hang_up({})
    with chat(client, "STALL", stream=True) as stream:
        next(stream)
    eventually(lambda: served.statuses() == ["running", "cancelled", "cancelled"])


async def use_the_tools(client):
    tools = {each.name: each for each in (await client.list_tools()).tools}
    assert list(tools) == ["desk", "debate"] and tools["desk"].description.startswith("Answers")
    assert tools["desk"].input_schema["properties"]["tone"]["enum"] == ["calm", "brisk"]
    progress = []

    async def note(_, __, message):
        progress.append(message)

    done = await client.call_tool("desk", {"task": "Hi", "tone": "brisk"}, progress_callback=note)
    assert (done.is_error, done.content[0].text, done.structured_content["status"]) == (
        False,
        "At your service.",
        "done",
    )
    assert progress == ["clerk has answered"]
    for arguments, words in [({"task": "PAY"}, "is waiting"), ({}, "task: "), ({"task": "", "tone": 1}, "inputs.tone")]:
        refused = await client.call_tool("desk", arguments)
        assert refused.is_error and words in refused.content[0].text
    with pytest.raises(MCPError, match="unknown tool"):
        await client.call_tool("./desk.yaml", {"task": "Hi"})


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_crew_is_an_mcp_tool_over_http(served, mode):
    async with (
        httpx2.AsyncClient(headers=for_scope("ann"), timeout=60) as http,
        Client(streamable_http_client(f"{served.url}/mcp", http_client=http), mode=mode) as client,
    ):
        await use_the_tools(client)
        assert "SECRET" not in (await client.call_tool("desk", {"task": "BREAK"})).model_dump_json()
    assert {run["scope"] for run in served.http.get("/runs").json()["runs"]} == {"ann"}


async def test_a_cancelled_mcp_call_cancels_its_run(served, model):
    async with (
        httpx2.AsyncClient(headers=bearer(TOKEN), timeout=60) as http,
        Client(streamable_http_client(f"{served.url}/mcp", http_client=http)) as client,
    ):
        calling = asyncio.create_task(client.call_tool("desk", {"task": "STALL"}))
        await asyncio.to_thread(eventually, lambda: model.requests)
        calling.cancel()
        await asyncio.to_thread(eventually, lambda: served.statuses() == ["cancelled"])


async def test_a_crew_is_an_mcp_tool_over_stdio(model):
    Path("kit.py").write_text(Path("kit.py").read_text() + "\nprint('noise')")
    server = Serving(model, "desk.yaml", "debate", "--stdio", token="")
    program, *arguments = server.command
    async with Client(StdioServerParameters(command=program, args=arguments, env=server.environment)) as client:
        await use_the_tools(client)


def test_a_streamed_chat_whose_run_is_deleted_ends_with_an_error(model):
    with Serving(model, "desk.yaml", "--concurrency", 1) as served:
        served.start("STALL")
        eventually(lambda: model.requests)
        with openai.OpenAI(base_url=f"{served.url}/v1", api_key=TOKEN) as client:
            stream = chat(client, "Hi", stream=True, extra_body={"thread": "gone"})
            next(stream)
            served.http.delete("/threads/gone").raise_for_status()
            with pytest.raises(openai.APIError, match=r"there is no run|is cancelled"):
                list(stream)
