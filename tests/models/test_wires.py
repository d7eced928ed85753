"""Each wire format, streamed and plain, through the real SDKs to a server that refuses what the services refuse."""

import asyncio
import base64
import json
from pathlib import Path
from typing import Annotated, Literal

import pytest
from fake_server import Call, Reply
from pydantic import BaseModel, Field
from support import bodies, solo, undated
from wires import Wire, add, only_on

from moot import Crew

pytest_plugins = ["wire_fixtures"]

PRICE = {"input": 2, "output": 10, "cache_read": 0.2, "cache_write": 2.5}


class Place(BaseModel):
    city: str


class Trip(BaseModel):
    start: Place = Field(description="Where it begins.")
    end: Place
    note: str | None = None


class Tree(BaseModel):
    name: str
    children: list["Tree"] = []


class Tally(BaseModel):
    counts: dict[str, int]


class Score(BaseModel):
    value: float = Field(ge=0, le=1)
    tags: list[Annotated[str, Field(max_length=5)]] = Field(min_length=2, max_length=3)


class Cat(BaseModel):
    kind: Literal["cat"]


class Dog(BaseModel):
    kind: Literal["dog"]


class Home(BaseModel):
    pet: Cat | Dog = Field(discriminator="kind")


def pipeline(model, *steps, **agent):
    agents = {step["agent"]: agent for step in steps}
    return Crew(model=model, agents=agents, protocol={"type": "pipeline", "steps": list(steps)})


def test_text_arrives_whole_and_streams_as_it_comes(wire):
    text = "Zwölf 羊 🐑,\n\ndata: [DONE]"
    result = wire.run(Reply(text, thinking="Let me count."), instructions="Be brief.")
    assert (result.status, result.output) == ("done", text)
    assert wire.heard == (text if wire.streamed else "")
    assert wire.server.requests[0].text.index("Be brief.") < wire.server.requests[0].text.index("Count the sheep.")


def test_only_requested_parameters_are_sent(wire):
    wire.run()
    wire.run(model={"temperature": 0, "max_tokens": 99})
    bare, asked = (request.body for request in wire.server.requests)
    needed, limit = {
        "chat": ({"messages"}, "max_tokens"),
        "responses": ({"input", "store"}, "max_output_tokens"),
        "messages": ({"messages", "max_tokens", "cache_control"}, "max_tokens"),
    }[wire.api]
    assert bare.keys() - {"model", "system", "instructions", "stream", "stream_options"} == needed
    assert asked == bare | {"temperature": 0, limit: 99}
    assert not bare.get("store")


@only_on("chat")
def test_openai_models_get_the_output_limit_by_its_new_name(wire):
    assert wire.run(model={"name": "openai:gpt-5.5", "max_tokens": 99}).status == "done"
    assert wire.server.requests[0].body["max_completion_tokens"] == 99


def test_an_attached_image_is_sent_as_an_image(wire):
    Path("flock.png").write_bytes(picture := b"\x89PNG\r\n\x1a\n sheep")
    assert wire.run(attachments=["flock.png"]).status == "done"
    [request], encoded = wire.server.requests, base64.b64encode(picture).decode()
    assert encoded in str(request.body) and "image/png" in str(request.body)
    assert encoded not in request.text


@pytest.mark.parametrize(
    ("kind", "value", "strict"),
    [
        (Trip, {"start": {"city": "Oslo"}, "end": {"city": "Rome"}, "note": None}, True),
        (Home, {"pet": {"kind": "dog"}}, True),
        (Score, {"value": 0.5, "tags": ["a", "b"]}, True),
        (Tree, {"name": "a", "children": [{"name": "b", "children": []}]}, False),
        (Tally, {"counts": {"sheep": 3}}, False),
        ({"type": "object", "properties": {"a": {"type": "string"}}, "required": ["b"]}, {"b": 1}, False),
    ],
    ids=["reused-ref", "one-of", "bounds", "recursive", "free-form", "raw"],
)
def test_a_schema_is_adapted_to_what_the_provider_accepts(wire, kind, value, strict):
    wire.server.script = [value]
    result = wire.play(pipeline(wire.server.model(wire.api), {"name": "work", "agent": "a", "output_schema": kind}))
    [request] = wire.server.requests
    assert result.output == value
    assert (bool(request.schema) if wire.api == "messages" else '"strict": true' in json.dumps(request.body)) == strict


def test_bounds_that_a_provider_cannot_enforce_are_checked_here(wire):
    result = wire.run({"n": 9}, {"n": 3}, output={"n": {"type": "int", "max": 5}})
    assert result.output == {"n": 3}
    assert "less than or equal to 5" in wire.server.requests[1].text
    assert '{"n": 9}' in wire.server.requests[1].text


def test_a_server_that_ignores_schemas_still_gives_typed_replies(wire):
    wire.server.schemas = "ignored"
    assert wire.run(output={"n": "int"}).output == {"n": 1}


def test_a_server_that_refuses_schemas_is_asked_without_them_from_then_on(wire):
    wire.server.schemas = "refused"
    steps = [{"name": name, "agent": "a", "output": {name: "int"}} for name in ("one", "two")]
    assert wire.play(pipeline(wire.server.model(wire.api), *steps)).output == {"two": 1}
    assert [bool(request.schema) for request in wire.server.requests] == [True, False, False]


def test_parallel_tool_calls_are_answered_with_the_thinking_sent_back(wire):
    first = Reply("Adding.", calls=(Call("add", {"a": 100, "b": 11}), Call("add", {"a": 200, "b": 22})), thinking="Hm.")
    second = Reply(calls=(Call("add", {"a": 111, "b": 222}),), thinking="Now both.")
    result = wire.run(first, second, "333 sheep", tools=[add])
    assert (result.output, result.usage.calls) == ("333 sheep", 3)
    assert wire.server.requests[-1].text.endswith("Adding.\n\n111\n\n222\n\n333")
    assert all(thought in str(wire.server.requests[-1].body) for thought in ("Hm.", "Now both."))


def test_thinking_survives_a_resume(wire):
    wire.server.script = [Reply(calls=(Call("add", {"a": 1, "b": 2}),), thinking="Hm."), "3 sheep"]
    crew = solo(wire.server.model(wire.api), tools=[add])
    assert wire.play(crew, run_id="flock", budget={"calls": 1}).status == "stopped"
    assert asyncio.run(crew.attach("flock").resume(budget={"calls": 2})).output == "3 sheep"
    assert "Hm." in str(wire.server.requests[1].body)


def test_reasoning_stays_with_its_agent(wire):
    wire.server.script = [
        Reply(calls=(Call("add", {"a": 1, "b": 2}),), thinking="secret"),
        Reply("3", thinking="secret"),
    ]
    steps = [{"name": "one", "agent": "a"}, {"name": "two", "agent": "b"}]
    assert wire.play(pipeline(wire.server.model(wire.api), *steps, tools=[add])).status == "done"
    assert ["secret" in str(request.body) for request in wire.server.requests] == [False, True, False]


@pytest.mark.parametrize("blank", [None, "", " \n"])
@pytest.mark.parametrize("thinking", [None, "Hm."])
@only_on("messages")
def test_anthropic_gets_a_valid_history_whatever_was_blank(wire, blank, thinking):
    call = Reply(blank, calls=(Call("add", {"a": 1, "b": 2}),), thinking=thinking)
    result = wire.run(call, Reply(blank, thinking=thinking), "3 sheep", tools=[add], instructions=" ")
    assert (result.output, result.usage.calls) == ("3 sheep", 3)


def test_a_looping_model_loses_its_tools_and_calls_stay_paired(wire):
    looping = [Reply(calls=(Call("add", {"a": 1, "b": 2}),), thinking="Again.") for _ in range(3)]
    assert wire.run(*looping, "3 sheep", tools=[add]).output == "3 sheep"
    assert wire.server.requests[-1].body["tool_choice"] in ("none", {"type": "none"})


def test_on_a_compatible_server_only_a_turn_without_tools_is_held_to_the_schema(wire):
    result = wire.run(Call("add", {"a": 1, "b": 2}), "Three.", {"n": 3}, tools=[add], output={"n": "int"})
    assert result.output == {"n": 3}
    assert [bool(request.schema) for request in wire.server.requests] == [False, False, True]


@pytest.mark.parametrize("index", [{"index": 0}, {}])
def test_streamed_calls_that_share_an_index_or_have_none_stay_apart(server, index):
    pieces = [
        {"id": "a", "function": {"name": "add", "arguments": '{"a": 1, "b": 2}'}},
        {"id": "b", "function": {"name": "add", "arguments": '{"a": 3,'}},
        {"function": {"arguments": '"b": 4}'}},
    ]
    choices = [*({"delta": {"tool_calls": [piece | index]}} for piece in pieces), {"finish_reason": "stop"}]
    stream = "".join(f"data: {json.dumps({'choices': [choice]})}\n\n" for choice in choices).encode()
    result = Wire(server, "chat", streamed=True).run(stream, tools=[add])
    assert sorted(each.text for each in bodies(result, "tool_result")) == ["3", "7"]


def test_usage_and_cost_are_exact_with_cache_reads_and_writes(wire):
    first = Reply(calls=(Call("add", {"a": 1, "b": 2}),), usage=(1000, 50), cache_write=900)
    second = Reply("3", usage=(1200, 7), cache_read=900, cache_write=250)
    usage = wire.run(first, second, tools=[add], model={"price": PRICE}).usage
    assert (usage.calls, usage.input_tokens, usage.output_tokens) == (2, 2200, 57)
    assert usage.usd == pytest.approx((150 * 2 + 900 * 0.2 + 1150 * 2.5 + 57 * 10) / 1e6)


@only_on("messages")
def test_cache_marks_end_each_part_that_later_prompts_share(wire):
    Path("notes.txt").write_text("Sheep are woolly.")
    wire.run(attachments=["notes.txt"], instructions="Be brief.")
    body = wire.server.requests[0].body
    blocks = [*body["system"], *body["messages"][0]["content"]]
    system, shared = (block["text"] for block in blocks if "cache_control" in block)
    assert undated(system) == "Be brief." and "woolly" in str(blocks[:-2])
    assert shared == blocks[-2]["text"]  # the last is this step's own task
    assert body["cache_control"] == {"type": "ephemeral"}


def test_a_long_debate_is_valid_in_every_format(wire):
    crew = Crew(
        model=wire.server.model(wire.api),
        agents={"pro": {"role": "advocate"}, "con": {"role": "critic"}, "judge": {"role": "judge"}},
        protocol={
            "type": "debate",
            "debaters": ["pro", "con"],
            "sides": {"pro": "for", "con": "against"},
            "judge": "judge",
            "rounds": 4,
        },
    )
    assert wire.play(crew).status == "done"
    assert not any(request.refused for request in wire.server.requests)
