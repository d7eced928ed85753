"""Fills in what the first release did not store. Its wording is fixed for good, so here alone it may be read."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from moot.core.messages import Limit, Message, Status

SPENT = re.compile(r"(the whole eval)?.*?'s budget of ([\d,.e+-]+) .*a higher '(.+)'")


def with_code(status: Status, messages: Sequence[Message[Any]]) -> Status:
    """A status with its `code` and `limit`, which that release gave only as words."""
    if status.code or not status.reason:
        return status
    if status.status == "stopped" and (spent := SPENT.match(status.reason)):
        limit = Limit(key=spent[3], amount=float(spent[2].replace(",", "")))
        return status.model_copy(update={"code": "eval_budget" if spent[1] else "budget", "limit": limit})
    if status.status == "failed":
        errors = (message.body.error for message in messages if message.kind == "model_reply")
        outage = any(error and error in status.reason for error in errors)
        return status.model_copy(update={"code": "outage" if outage else "error"})
    return status
