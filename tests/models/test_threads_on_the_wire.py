"""A conversation's earlier turns, as servers that are strict about history take them."""

import json

import pytest
from desk import refund
from fake_server import APIS, Call, Reply
from support import solo
from wires import add

pytest_plugins = ["wire_fixtures"]


def converse(server, model):
    """A turn with thinking and a tool call, one that waits, and one more."""
    adding = Reply(calls=(Call("add", {"a": 1, "b": 2}),), thinking="Hm.")
    paying = Reply(calls=(Call("refund", {"customer": "ann", "amount": 3}),), thinking="So.")
    server.script = [adding, Reply("Three.", thinking="Easy."), paying, adding, "Still waiting."]
    crew = solo(model, tools=[add, refund])
    results = [crew.run(task, thread="t", deps=[]) for task in ("Add them.", "Pay it.", "Well?")]
    assert [result.status for result in results] == ["done", "waiting", "done"]
    assert [request.refused for request in server.requests] == [None] * 5


@pytest.mark.parametrize("api", APIS)
def test_each_format_takes_a_thread(server, api):
    converse(server, server.model(api))
    assert "Easy." not in json.dumps(server.requests[-1].body)


@pytest.mark.parametrize("vendor", ["mistral", "deepseek", "gemini"])
def test_each_dialect_takes_a_thread(server, vendors, vendor):
    server.dialects = {vendor}
    converse(server, f"{vendor}:m")


@pytest.mark.parametrize("name", ["anthropic:m", "openrouter:anthropic/claude-sonnet-4.5"])
def test_claude_is_told_to_cache_the_conversation_so_far(server, vendors, name):
    for task in ("One.", "Two.", "Three."):
        solo(name).run(task, thread="t").raise_for_status()
    marked = ["cache_control" in json.dumps(each) for each in server.requests[-1].body["messages"][-5:-1]]
    assert marked == [False, False, True, False]
