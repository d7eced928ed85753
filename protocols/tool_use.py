"""Tells one agent which tools were run in another turn."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable


def describe_tool_use(tools: Iterable[str]) -> str:
    """Such as `orders, search (3 times)`."""
    return ", ".join(name if calls == 1 else f"{name} ({calls} times)" for name, calls in Counter(tools).items())
