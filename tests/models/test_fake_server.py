"""The stand-in server is only worth something if it refuses what the services refuse."""

import json
from importlib import import_module
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from fake_server import Call, Reply
from fake_server.server import FORMATS

pytest_plugins = ["wire_fixtures"]

HI = {"role": "user", "content": "Hi"}
SAID = {"role": "assistant", "content": "Hello"}
VALID = {"chat": {"messages": [HI]}, "responses": {"input": [HI]}, "messages": {"messages": [HI], "max_tokens": 9}}
CLOSED = {"type": "object", "additionalProperties": False}
MARKED = {"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral"}}


def post(server, api, **changes):
    body = json.dumps({"model": "m", **VALID[api], **changes}).encode()
    try:
        return json.load(build_opener(ProxyHandler({})).open(Request(server.url + FORMATS[api].PATH, body)))
    except HTTPError as error:
        return json.load(error)["error"]["message"]


def strictly(**schema):
    return {"type": "json_schema", "name": "n", "strict": True, "schema": CLOSED | schema}


@pytest.mark.parametrize(
    ("api", "changes", "words"),
    [
        ("chat", {"top_k": 1}, "Unknown parameter"),
        ("chat", {"messages": [HI, {"role": "tool", "tool_call_id": "a", "content": "3"}]}, "must answer"),
        ("chat", {"response_format": {"json_schema": strictly(properties={"a": {"type": "string"}})}}, "required"),
        ("responses", {"seed": 1}, "Unknown parameter"),
        ("responses", {"input": [HI, {"type": "function_call", "call_id": "a", "arguments": "{}"}]}, "No tool output"),
        ("responses", {"text": {"format": strictly(additionalProperties=True)}}, "must be false"),
        ("messages", {"messages": [HI, SAID]}, "prefill"),
        ("messages", {"messages": [{"role": "user", "content": " "}]}, "non-whitespace"),
        ("messages", {"messages": [{"role": "user", "content": [MARKED] * 5}]}, "maximum of 4"),
        ("messages", {"output_config": {"format": strictly(properties={"a": {"minimum": 0}})}}, "'minimum'"),
    ],
)
def test_an_invalid_request_is_refused(server, api, changes, words):
    assert isinstance(post(server, api), dict)
    assert words in post(server, api, **changes)


def test_thinking_is_bound_to_its_history(server):
    server.script = [Reply(calls=(Call("add", id="a"),), thinking="Hm.")]
    thinking, call = post(server, "messages")["content"]
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "3"}]}

    def go_on(first, *blocks):
        return post(server, "messages", messages=[first, {"role": "assistant", "content": blocks}, result])

    assert isinstance(go_on(HI, thinking, call), dict)
    assert "cannot be modified" in go_on(HI, thinking | {"thinking": "Oh."}, call)
    assert "cannot be modified" in go_on(HI, call)
    assert "a different conversation" in go_on(HI | {"content": "Ho"}, thinking, call)


@pytest.mark.parametrize(
    ("api", "module", "name"),
    [
        ("chat", "openai.types.chat.completion_create_params", "CompletionCreateParamsStreaming"),
        ("responses", "openai.types.responses.response_create_params", "ResponseCreateParamsStreaming"),
        ("messages", "anthropic.types.message_create_params", "MessageCreateParamsStreaming"),
    ],
)
def test_it_takes_no_parameter_that_the_sdk_lacks(api, module, name):
    typed = getattr(import_module(module), name).__annotations__
    assert set(FORMATS[api].PARAMETERS.split()) <= {*typed, "temperature", "top_p"}  # for older Claude models
