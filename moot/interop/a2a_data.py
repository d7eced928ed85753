"""The JSON in an A2A data part, which the server and the client both read."""

from __future__ import annotations

from typing import Any

from a2a.types import Part
from google.protobuf.json_format import MessageToDict


def data_in(part: Part) -> Any:
    """A data part's value. Raises ValueError if it holds NaN or an infinity."""
    return _normalised(MessageToDict(part.data))


def _normalised(data: Any) -> Any:
    """Protobuf keeps no order of keys, and makes every number a float, so that order 7 would be order 7.0."""
    if isinstance(data, dict):
        return {key: _normalised(data[key]) for key in sorted(data)}
    if isinstance(data, list):
        return [_normalised(item) for item in data]
    return int(data) if isinstance(data, float) and data.is_integer() else data
