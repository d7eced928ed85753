"""What servers and models get wrong, in each wire format."""

import json
import socket
import time
from email.utils import formatdate

import pytest
from fake_server import APIS, Call, Fault, Reply, Status
from support import bodies, solo, until
from wires import Wire, add, only_on

pytest_plugins = ["wire_fixtures"]

SUM = {"a": 1, "b": 2}


def test_passing_faults_and_empty_choices_are_retried(wire, monkeypatch):
    monkeypatch.setattr("moot.models.backoff.LONGEST_BACKOFF", 0.001)
    faults = [*map(Status, (408, 409, 429, 500, 529)), *(fault for fault in Fault if fault is not Fault.STALL), b"[]"]
    result = wire.run(*faults, "At last.", model={"retries": len(faults)})
    assert (result.output, result.usage.calls) == ("At last.", len(faults) + 1)
    assert (result.usage.input_tokens, result.usage.output_tokens) == (20, 5)


def test_retries_end_with_the_servers_words(wire):
    result = wire.run(Status(503), Status(503, "down for repairs"), "Too late.", model={"retries": 1})
    assert result.status == "failed" and "HTTP 503: down for repairs" in result.reason


def test_an_error_under_status_200_is_reported_as_the_servers(wire):
    assert wire.run(Fault.ERROR_EVENT, model={"retries": 0}).reason.endswith("fake: the server reported: Overloaded")


@only_on("chat")
def test_half_an_answer_that_ends_in_an_error_is_not_an_answer(wire):
    assert wire.run(Reply("Half", stop="error"), "Whole.").output == "Whole."


@only_on("messages")
def test_a_reply_that_escaped_its_schema_is_discarded_and_its_tools_are_not_run(wire):
    result = wire.run(Reply(calls=(Call("add", SUM),), stop="schema_enforcement_failed"), "Fine.", tools=[add])
    assert result.output == "Fine." and not bodies(result, "tool_call")


@pytest.mark.parametrize("status", [Status(404), Status(429, error_code="insufficient_quota")], ids=["404", "credit"])
def test_a_lasting_error_is_not_retried(wire, status):
    result = wire.run(status)
    assert (result.status, result.usage.calls) == ("failed", 1)


@pytest.mark.parametrize("code", ["insufficient_quota", "context_length_exceeded"])
@pytest.mark.parametrize("nested", [False, True])
def test_a_lasting_error_inside_a_stream_is_not_retried(server, code, nested):
    error = {"code": code, "message": "No use trying."}
    event = json.dumps({"type": "error", **({"error": error} if nested else error)})
    result = Wire(server, "responses", streamed=True).run(f"event: error\ndata: {event}\n\n".encode())
    assert (result.status, result.usage.calls) == ("failed", 1) and "No use trying." in result.reason


def test_a_prompt_over_the_context_window_fails_at_once_and_says_so(wire):
    wire.server.context_window = 2
    result = wire.run()
    assert (result.status, result.usage.calls) == ("failed", 1)
    assert wire.server.requests[0].refused in result.reason


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("header", [{"Retry-After": "0.1"}, {"retry-after-ms": "100", "Retry-After": "500"}])
def test_retry_after_is_waited_for(server, api, header):
    server.script = [Status(429, headers=header)]
    assert solo(server.model(api)).run("task").status == "done"
    assert server.requests[1].at - server.requests[0].at >= 0.1


def test_a_long_retry_after_is_reported_and_an_unreadable_one_ignored(server):
    server.script = [Status(429, headers={"Retry-After": after}) for after in ("soon", formatdate(time.time() + 3600))]
    result = solo(server.model()).run("task")
    assert result.usage.calls == 2 and "asks for a wait of 3," in result.reason


def test_each_backoff_is_longer(server, monkeypatch):
    monkeypatch.setattr("moot.models.backoff.FIRST_BACKOFF", 0.04)
    server.script = [Status(500)] * 3
    solo(server.model()).run("task")
    times = [request.at for request in server.requests]
    assert all(times[n + 1] - times[n] >= 0.02 * 2**n for n in range(3))


def test_a_stalled_call_times_out(wire):
    result = wire.run(Fault.STALL, model={"timeout": 0.1, "retries": 0})
    assert result.status == "failed" and "timeout of 0.1 seconds" in result.reason


async def test_a_timeout_is_retried(server, skip_time):
    server.script = [Fault.STALL, "Awake."]
    handle = await solo(server.model(timeout=30)).start("task")
    await until(lambda: len(server.script) < 2)
    skip_time(30)
    assert (await handle.result()).output == "Awake."


@pytest.mark.parametrize("api", APIS)
def test_a_server_that_is_down_is_named(api):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        result = solo({"name": "openai:fake", "base_url": url, "api": api, "retries": 0}).run("task")
    assert f"cannot connect to {url}" in result.reason


def test_cut_off_text_is_asked_for_again_then_goes_on_marked(wire):
    result = wire.run(Reply("One, two", stop="length"), Reply("One", stop="length"))
    assert result.output.startswith("One\n\n[This reply was cut off") and "cut off" in result.warnings[0]


def test_a_cut_off_typed_reply_fails(wire):
    result = wire.run(*[Reply('{"n": 1}', stop="length")] * 2, output={"n": "int"})
    assert result.status == "failed" and "max_tokens" in result.reason


def test_a_cut_off_tool_call_is_not_run(wire):
    result = wire.run(Reply(calls=(Call("add", SUM),), stop="length"), "Three.", tools=[add])
    assert result.output == "Three." and not bodies(result, "tool_call")


def test_null_content_is_asked_for_again_then_fails_with_the_cause(wire):
    assert wire.run(Reply(None), "Here.").output == "Here."
    assert "it was empty" in wire.run(Reply(None), Reply(None)).reason


def test_a_refusal_fails_with_the_models_reason(wire):
    result = wire.run(Reply("Not sheep.", stop="refusal"))
    assert (result.status, result.usage.calls) == ("failed", 1) and "refused (Not sheep.)" in result.reason


@pytest.mark.parametrize("thinking", [None, "Hm."])
def test_malformed_arguments_and_unknown_tools_go_back_as_errors(wire, thinking):
    calls = Call("add", '{"a": 1, "b'), Call("add", "[1]"), Call("subtract", SUM)
    result = wire.run(Reply(calls=calls, thinking=thinking), "Sorry.", tools=[add])
    assert result.output == "Sorry."
    assert [bool(each.error) for each in bodies(result, "tool_result")] == [True] * 3


def test_missing_usage_is_estimated_with_a_warning(wire):
    result = wire.run(Reply("Twelve.", usage=None))
    assert result.usage.input_tokens > 0 and result.usage.output_tokens > 0
    assert "reports no usage" in result.warnings[0]


def test_half_a_surrogate_pair_is_replaced_wherever_it_comes(wire):
    script = Call("add", '{"a": "\ud83d'), Status(500, "\ud83d"), Reply("b\ud83d", thinking="\ud83d")
    result = wire.run(*script, tools=[add])
    assert (result.output, result.usage.calls) == ("b\ufffd", 3)
