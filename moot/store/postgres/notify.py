"""Sends JSON of any size from one process to others, through NOTIFY."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from moot.store.postgres.schema import Db

PART_SIZE = 7900  # a payload must be under 8,000 bytes, with its heading
NOTIFY = "SELECT pg_notify(channel, payload) FROM unnest(%s::text[], %s::text[]) each (channel, payload)"


def send(db: Db, values: Mapping[str, Any]) -> None:
    """Send each channel its value, all in one transaction, so that a value's parts arrive together and in order."""
    channels, payloads = [], []
    for channel, value in values.items():
        text = json.dumps(value)  # which is ASCII, so a character is a byte
        starts = range(0, len(text), PART_SIZE)
        for number, start in enumerate(starts, 1):
            channels.append(channel)
            # Postgres would drop a part that is the same as another, but for its number.
            payloads.append(f"{number} {len(starts)} {text[start : start + PART_SIZE]}")
    db.execute(NOTIFY, [channels, payloads])


class Assembler:
    """Puts together the values that one connection receives."""

    def __init__(self) -> None:
        self._parts: list[str] = []

    def add(self, payload: str) -> Any:
        """The value, if this is its last part, and otherwise None. Raises ValueError if `send` did not write it."""
        number, count, part = payload.split(" ", 2)
        if number == "1":
            self._parts.clear()
        self._parts.append(part)
        return json.loads("".join(self._parts)) if number == count else None
