"""A model's settings are translated for its wire format, or refused when the crew is loaded."""

import asyncio
import json

import pytest
from fake_server import APIS, Call, Reply
from support import load, solo
from wires import add

from moot import Crew, CrewError, Model
from moot.models.prices import window_of

pytest_plugins = ["wire_fixtures"]

GOOGLE_BUDGET = {"extra_body": {"google": {"thinking_config": {"thinking_budget": 2000}}}}
SAMPLING = {"top_p": 0.9, "seed": 0, "stop": "END"}


def sent(server, model):
    assert solo(model).run("task").status == "done"
    return server.requests[-1].body


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("openai:gpt-5.5", {"reasoning": "low", "top_p": 0.9}, {"reasoning": {"effort": "low"}, "top_p": 0.9}),
        ("openai:gpt-5.5", {"reasoning": False}, {"reasoning": {"effort": "none"}}),
        ("openai:gpt-5.5", {"api": "chat", "reasoning": "xhigh"}, {"reasoning_effort": "xhigh"}),
        ("groq:m", SAMPLING, {"top_p": 0.9, "seed": 0, "stop": ["END"]}),
        ("mistral:m", SAMPLING, {"top_p": 0.9, "random_seed": 0, "stop": ["END"]}),
        ("deepseek:m", {"reasoning": "none"}, {"thinking": {"type": "disabled"}}),
        ("openrouter:a/m", {"reasoning": "High"}, {"reasoning": {"effort": "high"}}),
        ("openrouter:a/m", {"reasoning": "2000"}, {"reasoning": {"max_tokens": 2000}}),
        ("gemini:m", {"reasoning": 2000}, GOOGLE_BUDGET),
        ("anthropic:m", {"top_p": 0.9, "stop": ["A", "B"]}, {"top_p": 0.9, "stop_sequences": ["A", "B"]}),
        ("anthropic:claude-opus-5", {"reasoning": 0}, {"thinking": {"type": "disabled"}}),
        ("anthropic:claude-sonnet-5-5", {"reasoning": "none"}, {"thinking": {"type": "between_tools"}}),
        (
            "anthropic:claude-sonnet-4-6",
            {"reasoning": "max"},
            {"thinking": {"type": "adaptive"}, "output_config": {"effort": "max"}},
        ),
        (
            "anthropic:claude-haiku-4-5",
            {"reasoning": "low"},
            {"thinking": {"type": "enabled", "budget_tokens": 2048}, "max_tokens": 18_048},
        ),
        (
            "anthropic:claude-sonnet-4-6",
            {"reasoning": 20_000},
            {"thinking": {"type": "enabled", "budget_tokens": 20_000}, "max_tokens": 36_000},
        ),
    ],
)
def test_each_setting_is_sent_in_its_vendors_words(server, vendors, name, settings, expected):
    server.dialects = {name.partition(":")[0]}
    bare = sent(server, {"name": name, "api": settings.get("api")})
    assert sent(server, {"name": name, **settings}) == bare | expected


def test_effort_and_a_schema_share_anthropics_output_config(server, vendors):
    assert solo({"name": "anthropic:m", "reasoning": "low"}, output={"n": "int"}).run("task").output == {"n": 1}
    assert server.requests[0].body["output_config"].keys() == {"effort", "format"}


@pytest.mark.parametrize("tokens", [900, 3000])
def test_thinking_shrinks_to_what_a_budget_leaves(server, tokens):
    result = solo(server.model("messages", reasoning=8000)).run("task", budget={"tokens": tokens})
    assert result.status == "done" and server.requests[0].body["max_tokens"] < tokens
    assert "too few tokens for its `reasoning`" in result.warnings[0]


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ("name: 'openai:gpt-5.5', seed: 7", "seed: the responses format.*set `api: chat`"),
        ("name: 'azure:m', stop: END", "stop: the responses format"),
        ("name: 'anthropic:m', seed: 7", "seed: the messages format"),
        ("name: 'gemini:m', seed: 7", "seed: gemini takes no seed"),
        ("name: 'openai:gpt-5.5', reasoning: 2000", "reasoning: .* takes no number of tokens"),
        ("name: 'groq:m', reasoning: 2000", "reasoning: .* takes no number of tokens"),
        ("name: 'anthropic:m', reasoning: 100", "reasoning: .* at least 1024"),
        ("name: 'anthropic:m', reasoning: 2000, max_tokens: 2000", "reasoning: .* less than that"),
        ("name: 'anthropic:claude-haiku-4-5', reasoning: high, max_tokens: 1000", "reasoning: .* less than that"),
        ("name: 'groq:m', reasoning: true", "reasoning: expected none, low"),
        ("name: 'groq:m', reasoning: -1", "reasoning: expected none, low"),
        ("name: 'groq:m', headers: {X-Api-Key: abc}", "headers: .* as ..VARIABLE"),
        ("name: 'groq:m', headers: {'X Team': abc}", "headers: .* is not a header"),
        ("name: 'groq:m', extra_body: {max_tokens: 5}", "extra_body.max_tokens: .* set the model's max_tokens"),
        ("name: 'groq:m', extra_body: {tools: []}", "extra_body.tools: .* the guard"),
        ("name: 'groq:m', client: mine", "client: expected an AsyncOpenAI"),
        ("name: 'groq:m', fallback: {name: 'anthropic:m', seed: 7}", r"fallback\[0\].seed"),
    ],
)
def test_a_setting_that_cannot_be_sent_is_a_load_error(settings, advice):
    with pytest.raises(CrewError, match=rf"crew.yaml:1: model.*{advice}"):
        load(f"model: {{{settings}}}\nagents: {{a: {{}}}}\nprotocol: {{type: vote, voters: [a, a]}}")


def test_extra_body_is_merged_into_what_moot_writes(wire):
    assert wire.run(model={"extra_body": {"service_tier": "flex"}}).status == "done"
    assert wire.server.requests[0].body["service_tier"] == "flex"


def test_extra_body_keeps_the_other_keys_of_an_object(server):
    body = sent(server, server.model("responses", reasoning="low", extra_body={"reasoning": {"summary": "auto"}}))
    assert body["reasoning"] == {"effort": "low", "summary": "auto"}


@pytest.mark.parametrize("api", APIS)
def test_headers_are_filled_from_the_environment_and_are_kept_through_a_resume(server, monkeypatch, api):
    monkeypatch.setenv("TEAM", "the-blue-team")
    server.script = [Call("add", {"a": 1, "b": 2})]
    crew = solo(server.model(api, headers={"X-Team": "${TEAM}", "X-Number": 7}, top_p=0.5), tools=[add])
    assert crew.run("task", run_id="one", budget={"calls": 1}).status == "stopped"
    assert asyncio.run(crew.attach("one").resume(budget={"calls": 2})).status == "done"
    assert [(each.headers["x-team"], each.headers["x-number"]) for each in server.requests] == [
        ("the-blue-team", "7")
    ] * 2


@pytest.mark.parametrize(("value", "advice"), [(None, "TEAM is not set"), ("a\nX-Other: b", "one line")])
def test_a_header_that_cannot_be_filled_stops_the_run_before_it_starts(server, monkeypatch, value, advice):
    if value:
        monkeypatch.setenv("TEAM", value)
    with pytest.raises(CrewError, match=advice):
        solo(server.model(headers={"X-Team": "${TEAM}"})).run("task")


def test_a_models_settings_may_be_given_as_a_mapping_when_a_crew_is_loaded(server):
    assert Crew.load("vote", model=server.model()).run("task").status == "done"
    assert (
        Crew.load("debate", model={"*": server.model(), "judge": server.model("messages")}).run("task").status == "done"
    )
    assert server.requests[-1].api == "messages"
    with pytest.raises(CrewError, match=r"model\.base_ur: .*did you mean 'base_url'"):
        Crew.load("vote", model={"name": "openai:m", "base_ur": server.url})


@pytest.mark.parametrize(
    ("name", "api"), [("gpt-5.6-sol", "responses"), ("gpt-6.1-terra", "responses"), ("llama", "chat")]
)
def test_behind_a_gateway_a_model_keeps_the_format_that_it_needs_for_tools(server, monkeypatch, name, api):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    assert solo(f"openai:{name}", tools=[add]).run("task").status == "done"
    assert [request.api for request in server.requests] == [api]


def test_a_gateway_that_serves_only_chat_is_spoken_to_in_that(server):
    server.dialects = {"no_responses"}
    result = solo({"name": "openai:gpt-6-luna", "base_url": f"{server.url}/v1", "retries": 0}).run("task")
    assert (result.output, result.usage.calls, server.requests[0].api) == ("words", 1, "chat")


def test_a_gateway_does_not_lower_anthropics_output_limit_and_takes_a_token(server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "a-token")
    assert sent(server, None)["max_tokens"] == sent(server, "anthropic:alias")["max_tokens"] == 16_000
    assert server.requests[0].headers["authorization"] == "Bearer a-token"
    assert sent(server, {"name": "anthropic:claude-haiku-5-5", "base_url": server.url})["max_tokens"] == 16_000
    assert "a-token" not in str(server.requests[-1].headers)


def test_claude_on_azure_has_its_own_path_and_header(server, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", f"{server.url}/openai/v1/")
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "secret")
    sent(server, "azure:claude-sonnet-5-5")
    [request] = server.requests
    assert (request.path, request.headers["x-api-key"]) == ("/anthropic/v1/messages", "secret")


def test_claude_through_openrouter_gets_cache_marks_and_no_other_model_does(server, vendors):
    server.script = [Reply(calls=(Call("add", {"a": 1, "b": 2}),))]
    assert (
        solo("openrouter:anthropic/claude-sonnet-5.5", tools=[add], instructions="Be brief.").run("task").status
        == "done"
    )
    system, *_, last = server.requests[1].body["messages"]
    assert system["content"][-1]["cache_control"] == last["content"][-1]["cache_control"] == {"type": "ephemeral"}
    assert json.dumps(server.requests[1].body).count("cache_control") <= 4
    assert "cache_control" not in json.dumps(sent(server, "openrouter:openai/gpt-5.5"))


@pytest.mark.parametrize("name", ["openai:gpt-5.5", "anthropic:m"])
def test_a_vendor_that_shows_the_schema_itself_is_sent_it_once(server, vendors, name):
    assert solo(name, output={"sheep_counted": "int"}).run("task").output == {"sheep_counted": 1}
    [request] = server.requests
    assert "sheep_counted" in request.schema["properties"] and "sheep_counted" not in request.text


@pytest.mark.parametrize(("name", "window"), [("openai:gpt-5.4-mini", 272_000), ("openai:gpt-5.6-sol", 922_000)])
def test_the_window_is_the_limit_on_input_where_that_is_lower(name, window):
    assert window_of(Model(name=name)) == window


@pytest.mark.parametrize(
    "name", ["groq:openai/gpt-oss-120b", "deepseek:deepseek-chat", "mistral:mistral-large-latest", "xai:grok-4"]
)
def test_a_named_providers_models_have_prices(vendors, name):
    assert solo(name).run("task").usage.usd > 0
