"""Prices come from the crew file, or else from genai-prices."""

import pytest
from fake_server import Reply
from genai_prices import Usage, calc_price
from support import solo

from moot import CrewError

pytest_plugins = ["wire_fixtures"]


@pytest.mark.parametrize("prompt", [1000, 200_000, 200_001, 300_000])
@pytest.mark.parametrize(
    ("name", "listed_under"),
    [
        ("anthropic:claude-sonnet-4-6", "anthropic"),
        ("openai:gpt-5.5", "openai"),
        ("azure:gpt-5.5", "azure"),
        ("gemini:gemini-2.5-pro", "google"),
        ("openrouter:openai/gpt-5.5", "openrouter"),
        ("bedrock:global.anthropic.claude-sonnet-4-6", "aws"),
    ],
)
def test_a_listed_model_costs_what_the_table_says_for_short_and_long_prompts(server, name, listed_under, prompt):
    server.script = [Reply("words", usage=(prompt, 70), cache_read=300, cache_write=200)]
    usage = Usage(input_tokens=prompt, output_tokens=70, cache_read_tokens=300, cache_write_tokens=200)
    expected = calc_price(usage, name.partition(":")[2], provider_id=listed_under).total_price
    assert solo(server.model(name=name)).run("task").usage.usd == pytest.approx(float(expected))


def test_the_files_price_comes_before_the_tables(server):
    server.script = [Reply("words", usage=(1000, 10), cache_read=500)]
    model = server.model(name="openai:gpt-5.5", price={"input": 1, "output": 100})
    assert solo(model).run("task").usage.usd == pytest.approx(0.002)


@pytest.mark.parametrize(("name", "usd"), [("openai:fake", None), ("ollama:qwen3:4b", 0), ("ollama:big:cloud", None)])
def test_an_unknown_cost_is_null_and_only_a_model_of_your_own_is_free(server, name, usd):
    assert solo(server.model(name=name)).run("task").usage.usd == usd


def test_a_dollar_budget_needs_a_price_for_the_fallback_too(server):
    with pytest.raises(CrewError, match=r"no price is known for openai:fake.*price: \{input"):
        solo(server.model(name="openai:gpt-5.5", fallback=server.model())).run("task", budget={"usd": 1})
