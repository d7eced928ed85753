"""How long to wait before a model is tried again, for a reply or for embeddings."""

from __future__ import annotations

import random

from moot.core.errors import ModelError
from moot.models.model import Model

FIRST_BACKOFF = 0.5
LONGEST_BACKOFF = 20
LONGEST_RETRY_AFTER = 120  # seconds; past this a fallback, or a later resume, serves better than waiting


def backoff(failure: BaseException, model: Model, retries: int) -> float | None:
    """Seconds until another attempt, after so many `retries`. None if there will be none."""
    if not isinstance(failure, ModelError) or not failure.retry or retries == model.retries:
        return None
    if failure.retry_after is None:
        return float(round(min(FIRST_BACKOFF * 2**retries, LONGEST_BACKOFF) * random.uniform(0.5, 1), 3))
    if failure.retry_after > LONGEST_RETRY_AFTER:
        failure.args = (f"{failure} (it asks for a wait of {failure.retry_after:,.0f} seconds)",)
        return None
    return failure.retry_after
