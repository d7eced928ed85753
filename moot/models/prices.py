"""What a model costs: from the crew file, or else from the genai-prices table, which loads only then."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

from moot.core.price import Price
from moot.models.model import Model

FREE = Price(input=0, output=0)
TABLE_NAMES = {"gemini": "google", "vertex": "google", "bedrock": "aws", "xai": "x-ai"}
# OpenAI keeps 128,000 tokens of these models' windows for the reply, however short that is.
INPUT_LIMITS = {400_000: 272_000, 1_000_000: 922_000, 1_050_000: 922_000}
RATES = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cache_read": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
}


def price_of(model: Model, input_tokens: int = 0) -> Price | None:
    """The rates for a prompt of this length, since some rise for long ones. None if unknown."""
    if model.price:
        return model.price
    own_ollama = model.provider == "ollama" and not model.id.endswith("cloud")
    if own_ollama or model.provider in ("local", "scripted"):
        return FREE
    return next((price for start, price in _tiers(model.provider, model.id) if input_tokens > start), None)


def window_of(model: Model) -> int | None:
    """The most tokens that a prompt can have. None if unknown."""
    if model.context_window or model.base_url or model.provider in ("local", "scripted", "ollama"):
        return model.context_window
    entry = _entry(model.provider, model.id)
    window: int | None = entry.model.context_window if entry else None
    return INPUT_LIMITS.get(window, window) if window and re.search(r"gpt-[5-9]", model.id) else window


@lru_cache(maxsize=256)
def _entry(provider: str, name: str) -> Any:
    from genai_prices import Usage, calc_price

    try:
        return calc_price(
            Usage(),
            name.removeprefix("google/") if provider == "vertex" else name,
            provider_id=TABLE_NAMES.get(provider, provider),
        )
    except LookupError:
        return None


@lru_cache(maxsize=256)
def _tiers(provider: str, name: str) -> list[tuple[int, Price]]:
    """Each price, with the prompt length above which it applies, longest first."""
    if not (entry := _entry(provider, name)):
        return []
    listed = entry.model_price
    rates = {ours: rate for ours, theirs in RATES.items() if (rate := getattr(listed, theirs)) is not None}
    starts = {-1, *(tier.start for rate in rates.values() for tier in getattr(rate, "tiers", ()))}
    return [
        (start, Price(**{"input": 0.0, "output": 0.0} | {key: _rate(rate, start) for key, rate in rates.items()}))
        for start in sorted(starts, reverse=True)
    ]


def _rate(rate: Any, start: int) -> float:
    reached = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= start]
    return float(reached[-1] if reached else getattr(rate, "base", rate))
