"""What a model costs: from the crew file, or else from the genai-prices table, which loads only then."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from moot.models.model import Model, Price

FREE = Price(input=0, output=0)
TABLE_NAMES = {"gemini": "google", "bedrock": "aws"}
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
    if model.provider in ("local", "scripted") or (model.provider == "ollama" and not model.id.endswith("cloud")):
        return FREE
    return next((price for start, price in _tiers(model.provider, model.id) if input_tokens > start), None)


def window_of(model: Model) -> int | None:
    """The most tokens that a prompt can have. None if unknown."""
    if model.context_window or model.base_url or model.provider in ("local", "scripted", "ollama"):
        return model.context_window
    entry = _entry(model.provider, model.id)
    return entry.model.context_window if entry else None


@lru_cache(maxsize=256)
def _entry(provider: str, name: str) -> Any:
    from genai_prices import Usage, calc_price

    try:
        return calc_price(Usage(), name, provider_id=TABLE_NAMES.get(provider, provider))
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
