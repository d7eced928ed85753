"""Servers that depart from their wire format, in what they take and in what they send."""

import asyncio
import json
from dataclasses import replace

import pytest
from fake_server import APIS, Call, Reply, Status
from support import bodies, solo
from wires import Wire, add, only_on

from moot import Tool

pytest_plugins = ["wire_fixtures"]

PRICE = {"input": 2, "output": 10, "cache_read": 0.2}
NO_RETRIES = {"retries": 0}


def adding(a, **call):
    return Call("add", {"a": a, "b": 1000}, **call)


def stream(*deltas, **last):
    events = [*({"choices": [{"delta": delta}]} for delta in deltas), {"choices": [{"finish_reason": "stop"}], **last}]
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()


def whole(message, finish="stop", **response):
    return json.dumps({"choices": [{"message": message, "finish_reason": finish}], **response}).encode()


CALLS = [{"id": "a", "index": 0, "function": {"name": "add", "arguments": '{"a": 1, "b": 2}'}}]


@pytest.mark.parametrize("id", ["", "call_0"], ids=["missing", "repeated"])
def test_each_call_gets_an_id_of_its_own_and_its_own_result(wire, id):
    result = wire.run([adding(1, id=id), adding(2, id=id)], adding(3, id=id), "Done.", tools=[add])
    assert (result.output, result.usage.calls) == ("Done.", 3)
    assert wire.server.requests[-1].text.endswith("1001\n\n1002\n\n1003")


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("dialect", ["mistral", "deepseek", "gemini"])
@pytest.mark.parametrize("named", [True, False], ids=["named", "learnt"])
def test_a_history_from_another_model_is_made_fit_for_the_fallback(server, other, vendors, api, dialect, named):
    other.script = [Reply(calls=(adding(1), adding(2)), thinking="Hm."), *[Status(404)] * 3]
    server.dialects, server.script = {dialect}, [adding(3), "Done."]
    spare = {"name": f"{dialect}:m"} if named else server.model(name="openai:spare")
    # With three turns it is told to stop calling tools, straight after a result.
    result = solo(other.model(api, fallback=spare | NO_RETRIES), tools=[add], max_turns=3).run("task")
    assert result.output == "Done." and "1001\n\n1002" in server.requests[-1].text
    assert any(request.refused for request in server.requests) != named


@pytest.mark.parametrize("dialect", ["no_stream_options", "no_system_role", "alternating_roles", "no_thinking_back"])
def test_a_refusal_teaches_the_dialect_at_no_cost_in_calls(server, dialect):
    server.dialects = {dialect}
    script = Reply(calls=(adding(1),), thinking="Hm."), adding(2), "Done."
    wire = Wire(server, "chat", streamed=True)
    result = wire.run(*script, model=NO_RETRIES, tools=[add], max_turns=3, instructions="Be brief.")
    assert (result.output, result.usage.calls) == ("Done.", 3)
    assert sum(bool(request.refused) for request in server.requests) == 1
    assert "Be brief." in server.requests[-1].text


def test_mistrals_422_for_an_unknown_field_teaches_it_too(server):
    detail = {"type": "extra_forbidden", "loc": ["body", "stream_options"], "msg": "Extra inputs are not permitted"}
    refusal = Status(422, body={"object": "error", "message": {"detail": [detail]}})
    wire = Wire(server, "chat", streamed=True)
    assert wire.run(refusal, "Fine.", model=NO_RETRIES).output == "Fine."
    assert wire.run(refusal, refusal, model=NO_RETRIES).reason.endswith(
        "body.stream_options: Extra inputs are not permitted"
    )


def test_a_stream_that_ends_in_done_is_whole_without_a_finish_reason(server):
    server.dialects = {"no_finish_reason"}
    result = Wire(server, "chat", streamed=True).run(adding(1), "Done.", tools=[add])
    assert (result.output, result.usage.calls) == ("Done.", 2)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_events_may_be_framed_in_any_lawful_way(server, end):
    lines = [
        ": a comment",
        "",
        'data:{"choices":',
        'data: [{"delta": {"content": "Hi\u2028you"}}]}',
        "",
        "data: [DONE]",
    ]
    assert Wire(server, "chat", streamed=True).run(end.join(lines).encode()).output == "Hi\u2028you"


@pytest.mark.parametrize(
    ("pieces", "sums"),
    [
        ([("add", '{"a": 1, "b": 2}'), ("add", '{"a": 3, "b": 4}')], ["3", "7"]),
        ([("add", ""), (None, '{"a": 1, "b": 2}'), ("add", ""), (None, '{"a": 3, "b": 4}')], ["3", "7"]),
        ([("add", '{"a": 1,'), ("add", '"b": 2}')], ["3"]),
        ([("add", '{"a": 1,'), ("add", '"b": 2}'), ("add", "")], ["3"]),
        ([("add", '{"a": 1, "b": 2}'), ("add", '{"a": 1, "b": 2}')], ["3"]),
        ([("add", "{}"), (None, '{"a": 1, "b": 2}')], ["3"]),
    ],
)
def test_streamed_calls_with_one_index_and_one_id_are_told_apart_and_none_is_doubled(server, pieces, sums):
    calls = ({"index": 0, "id": "a", "function": {"name": name, "arguments": text}} for name, text in pieces)
    result = Wire(server, "chat", streamed=True).run(stream(*({"tool_calls": [call]} for call in calls)), tools=[add])
    assert sorted(each.text for each in bodies(result, "tool_result")) == sums


@only_on("chat")
def test_thinking_goes_back_under_the_name_that_it_came_with(wire):
    wire.server.dialects = {"reasoning_field"}
    assert wire.run(Reply(calls=(adding(1),), thinking="Hm."), "Done.", tools=[add]).output == "Done."
    assert wire.server.requests[1].body["messages"][-2]["reasoning"] == "Hm."


@only_on("chat")
def test_empty_thinking_goes_back_too(wire):
    message = {"reasoning_content": "", "tool_calls": CALLS}
    wire.run(stream(message) if wire.streamed else whole(message), tools=[add])
    assert wire.server.requests[1].body["messages"][-2]["reasoning_content"] == ""


def test_openrouters_streamed_thinking_goes_back_in_whole_blocks(server):
    text = {"type": "reasoning.text", "index": 0, "format": "anthropic-claude-v1"}
    sealed = {"type": "reasoning.encrypted", "index": 0, "data": "abc"}
    pieces = text | {"text": "Let ", "signature": ""}, text | {"text": "me."}, text | {"signature": "sig"}, sealed
    reply = stream(*({"reasoning_details": [piece]} for piece in pieces), {"tool_calls": CALLS})
    Wire(server, "chat", streamed=True).run(reply, tools=[add])
    sent_back = server.requests[1].body["messages"][-2]["reasoning_details"]
    assert sent_back == [text | {"text": "Let me.", "signature": "sig"}, sealed]


def test_mistrals_thinking_is_no_text_and_goes_back(server):
    def thought(text):
        return {"type": "thinking", "thinking": [{"type": "text", "text": text}]}

    wire = Wire(server, "chat", streamed=True)
    wire.run(stream({"content": [thought("Let ")]}, {"content": [thought("me.")]}, {"tool_calls": CALLS}), tools=[add])
    assert server.requests[1].body["messages"][-2]["content"] == [thought("Let me.")] and wire.heard == "words"


@only_on("responses")
@pytest.mark.parametrize("dialects", [{"azure"}, {"azure", "no_encrypted_thinking"}])
def test_azure_is_asked_for_its_encrypted_thinking_if_the_model_has_any(wire, dialects):
    wire.server.dialects = dialects
    result = wire.run(Reply(calls=(adding(1),), thinking="Hm."), "Done.", tools=[add], model=NO_RETRIES)
    assert result.output == "Done." and ("Hm." in str(wire.server.requests[-1].body)) == (dialects == {"azure"})


def test_thinking_is_left_out_once_the_tools_that_it_is_bound_to_have_changed(server):
    def crew(description):
        return solo(server.model("messages", retries=0), tools=[replace(add, description=description)])

    server.script = [Reply(calls=(adding(n),), thinking=f"thought {n}") for n in (1, 2)]
    assert crew("Add.").run("task", run_id="one", budget={"calls": 1}).status == "stopped"
    assert asyncio.run(crew("Add up.").attach("one").resume(budget={"calls": 3})).status == "done"
    last = str(server.requests[-1].body)
    assert "thought 1" not in last and "thought 2" in last and not any(each.refused for each in server.requests)


def test_thinking_that_the_server_calls_stale_is_left_out(server):
    stale = Status(400, "Invalid `signature` in `thinking` block. The block is bound to a different conversation.")
    script = iter([Reply(calls=(adding(1),), thinking="Hm."), stale, "Done."])
    server.script = lambda request: (item := next(script), item is stale and server._signed.clear())[0]
    assert solo(server.model("messages", retries=0), tools=[add]).run("task").output == "Done."
    assert ["Hm." in str(request.body) for request in server.requests] == [False, True, False]


@pytest.mark.parametrize("root", ["anyOf", "oneOf", "allOf"])
@pytest.mark.parametrize("api", APIS)
def test_alternatives_at_the_root_of_a_tools_schema_are_offered_as_one_object(server, api, root):
    options = [{"properties": {name: {"type": "string"}}, "required": [name]} for name in ("id", "email")]
    find = Tool("find", "Find.", {root: options}, lambda **given: "found", validate=dict, effect="read")
    assert solo(server.model(api), tools=[find]).run("task").status == "done"
    offered = json.dumps(server.requests[0].body["tools"][0])
    assert '"properties": {"id": {"type": "string"}, "email": {"type": "string"}}' in offered
    assert ('"required": ["id", "email"]' if root == "allOf" else "Give id; or email.") in offered


@pytest.mark.parametrize(
    ("usage", "tokens", "cached"),
    [
        ({"prompt_tokens": 100, "completion_tokens": 5, "num_cached_tokens": 80}, (100, 5), 80),
        ({"prompt_tokens": 100, "completion_tokens": 5, "prompt_cache_hit_tokens": 80}, (100, 5), 80),
        ({"prompt_tokens": 100, "completion_tokens": 5, "total_tokens": 145}, (100, 45), 0),
        ({"prompt_tokens": 20, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 80}}, (100, 5), 80),
    ],
    ids=["mistral", "deepseek", "thinking-apart", "cache-apart"],
)
@pytest.mark.parametrize("place", ["usage", "x_groq"])
def test_usage_is_read_wherever_a_vendor_puts_it(server, usage, tokens, cached, place):
    reply = stream({"content": "Hi"}, **{place: usage if place == "usage" else {"usage": usage}})
    spent = Wire(server, "chat", streamed=True).run(reply, model={"price": PRICE}).usage
    assert (spent.input_tokens, spent.output_tokens) == tokens
    assert spent.usd == pytest.approx(((100 - cached) * 2 + cached * 0.2 + tokens[1] * 10) / 1e6)


def test_geminis_delay_is_waited_for_and_its_words_are_given(server):
    def quota(delay):
        details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": delay}]
        return Status(429, body=[{"error": {"code": 429, "message": "Quota exceeded.", "details": details}}])

    server.script = [quota("0.1s"), quota("7200s")]
    result = solo(server.model()).run("task")
    assert bodies(result, "model_reply")[0].retry_in == 0.1
    assert result.reason.endswith("HTTP 429: Quota exceeded. (it asks for a wait of 7,200 seconds)")


def test_geminis_filters_are_no_answers(server):
    server.script = [
        whole(None, "function_call_filter: MALFORMED_FUNCTION_CALL"),
        whole({"content": "Once"}, "content_filter: RECITATION"),
    ]
    result = solo(server.model()).run("task")
    assert result.status == "failed" and "refused (content_filter: RECITATION; Once)" in result.reason


@only_on("messages")
def test_a_refusal_gives_anthropics_reason(wire):
    details = {"type": "refusal", "category": "cyber", "explanation": "It could do harm."}
    assert "refused (cyber: It could do harm.)" in wire.run(Reply(stop="refusal", stop_details=details)).reason


def test_a_refusal_goes_to_the_fallback_and_is_paid_for(wire, other):
    result = wire.run(Reply("Not sheep.", stop="refusal"), model={"fallback": other.model(name="openai:spare")})
    assert (result.output, result.usage.calls, result.usage.input_tokens) == ("words", 2, 40)
    assert "fell back to openai:spare" in result.warnings[0] and "refused (Not sheep.)" in result.warnings[0]


@pytest.mark.parametrize(
    "refusal",
    [
        Status(400, "Please try something else.", error_code="context_length_exceeded"),
        Status(400, "Input tokens exceed the configured limit of 922000 tokens."),
        Status(400, "Please reduce the length of the messages or completion."),
        Status(400, "This model's maximum prompt length is 1000 but the request contains 2000 tokens."),
        Status(400, "Input length (2000 tokens) exceeds the maximum allowed length (1000 tokens)."),
        Status(400, "Current length is 2000 while limit is 1000"),
        Status(422, "`inputs` tokens + `max_new_tokens` must be <= 1000."),
        Status(413, "Request exceeds the maximum size"),
        Status(500, "Context size has been exceeded."),
        Status(400, body={"error": {"message": "Provider returned error", "metadata": {"raw": "prompt is too long"}}}),
        json.dumps({"error": {"message": "Input is too long for requested model."}}).encode(),
    ],
)
def test_each_wording_of_a_full_context_has_the_prompt_shortened(server, tmp_path, refusal):
    (tmp_path / "long.txt").write_text("Sheep are woolly. " * 500)
    server.script = [refusal]
    assert solo(server.model()).run("task", attachments=["long.txt"]).status == "done"
    assert len(server.requests[1].text) < 0.8 * len(server.requests[0].text)


def test_throttling_that_speaks_of_tokens_is_no_full_context(server):
    server.script = [Status(429, "Too many tokens, please wait before trying again.")]
    assert solo(server.model()).run("task").status == "done"
    assert server.requests[1].text == server.requests[0].text


def test_openrouter_passes_on_its_providers_words(server):
    metadata = {"raw": json.dumps({"error": {"message": "No such region."}}), "provider_name": "Acme"}
    server.script = [Status(400, body={"error": {"message": "Provider returned error", "metadata": metadata}})]
    assert solo(server.model()).run("task").reason.endswith("Provider returned error (Acme: No such region.)")


def test_a_call_that_groq_could_not_parse_is_tried_again_and_then_shown(server):
    error = {
        "message": "It does not match the schema.",
        "code": "tool_use_failed",
        "failed_generation": "<function=add",
    }
    server.script = [Status(400, body={"error": error})] * 2
    result = solo(server.model(retries=1), output={"n": "int"}).run("task")
    assert "(tool_use_failed; the model wrote: <function=add)" in result.reason
    assert [bool(request.schema) for request in server.requests] == [True, True]


@pytest.mark.parametrize(
    ("words", "read", "window", "is_cut"),
    [
        (9000, 4096, None, True),
        (4000, 4096, None, True),
        (3800, 2050, 4096, True),
        (9000, 60, None, True),
        (9000, 11_000, None, False),
        (1700, 2050, 4096, False),
        (3400, 3900, 4096, False),
    ],
)
def test_a_prompt_that_ollama_cut_gives_no_answer(server, words, read, window, is_cut):
    if window:
        server.pages["/api/ps"] = {"models": [{"name": "m:latest", "context_length": window}]}
    server.script = lambda request: Reply("Sheep.", usage=(read, 5))
    model = {"name": "ollama:m", "base_url": server.url, "retries": 0}
    result = solo(model, instructions="wool " * words).run("task")
    assert (
        (result.status == "failed" and "OLLAMA_CONTEXT_LENGTH" in result.reason)
        if is_cut
        else result.output == "Sheep."
    )
