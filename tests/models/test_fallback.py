"""Falling back to another model, also in the middle of a conversation."""

from itertools import permutations

import pytest
from fake_server import APIS, Call, Reply, Status
from support import solo
from wires import add

from moot import CrewError

pytest_plugins = ["wire_fixtures"]


def thought(a, **call):
    return Reply("Adding.", calls=(Call("add", {"a": a, "b": 1000}, **call),), thinking=f"thought {a}")


def test_the_fallback_answers_once_retries_are_spent(wire, other):
    other.script = ["From the spare."]
    result = wire.run(Status(500), Status(500), model={"retries": 1, "fallback": other.model(name="ollama:spare")})
    assert (result.output, result.usage.calls) == ("From the spare.", 3)
    assert "fell back to ollama:spare" in result.warnings[0]


def test_when_every_model_fails_each_cause_is_given(server, other):
    server.script, other.script = [Status(404, "no such model")], [Status(400, "no such luck")]
    reason = solo(server.model(fallback=other.model("messages"))).run("task").reason
    assert "no such model" in reason and "no such luck" in reason


@pytest.mark.parametrize(("first", "second"), list(permutations(APIS, 2)))
@pytest.mark.parametrize("name", ["openai:spare", "openai:main"], ids=["another-name", "the-same-name"])
def test_a_conversation_passes_between_vendors_and_each_gets_only_its_own_thinking(server, other, first, second, name):
    server.script, other.script = [thought(1), Status(404), "Done."], [thought(2)]
    model = server.model(first, name="openai:main", fallback=other.model(second, name=name))
    assert solo(model, tools=[add]).run("task").output == "Done."
    [spare], last = other.requests, server.requests[-1]
    assert "1001" in spare.text and "thought 1" not in str(spare.body)
    assert "1002" in last.text and "thought 1" in str(last.body) and "thought 2" not in str(last.body)


def test_call_ids_that_anthropic_would_refuse_are_made_fit(server, other):
    server.script = [*(Call("add", {"a": a, "b": 1}, id="functions.add:0") for a in (1, 2)), Status(404)]
    assert solo(server.model(fallback=other.model("messages")), tools=[add]).run("task").status == "done"


def test_a_fallbacks_missing_key_is_found_before_anything_is_spent(server, other):
    with pytest.raises(CrewError, match="SPARE_KEY"):
        solo(server.model(fallback=other.model(api_key_env="SPARE_KEY"))).run("task")
    assert not server.requests
