"""Turns a journalled prompt, which refers to messages, into the words that a model reads."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from html import escape
from typing import Any

from moot.messages import Attachment, Entry, Message, ModelReply, Quote, ToolResult, as_text
from moot.models.provider import Image, ToolOutput, UserTurn

Turns = list[UserTurn | ModelReply | ToolOutput]

MARKER = re.compile(r"<(?=[\s/]*(?:message|untrusted))", re.IGNORECASE)
RESULT_CHARACTERS = 20_000


def render(entries: Iterable[Entry], messages: Mapping[str, Message[Any]]) -> tuple[str, Turns]:
    system = ""
    turns: Turns = []
    for entry in entries:
        quoted = [messages[part.id] for part in entry.parts if isinstance(part, Quote)]
        if entry.role == "system":
            system = "".join(map(str, entry.parts))
        elif entry.role == "assistant":
            turns += [message.body for message in quoted]
        elif entry.role == "tool":
            turns += map(_tool_output, quoted)
        else:
            turn = _user_turn(entry, messages)
            if turns and isinstance(before := turns[-1], UserTurn):  # some chat templates insist that roles alternate
                turn = UserTurn(before.parts + turn.parts, before.stable)
                turns.pop()
            turns.append(turn)
    return system, turns


def enclose(text: str, heading: str) -> str:
    """Set text apart as someone else's words, in a marker that it cannot close."""
    return f'<message title="{escape(heading)}">\n{MARKER.sub("&lt;", text)}\n</message>'


def _user_turn(entry: Entry, messages: Mapping[str, Message[Any]]) -> UserTurn:
    parts: list[str | Image] = []
    stable = 0
    for part in entry.parts:
        if isinstance(part, str):
            parts.append(part)
        elif part.heading is None:
            parts.append(messages[part.id].text if messages[part.id].text.strip() else "Do your job.")
        else:
            body = messages[part.id].body
            if isinstance(body, Attachment) and body.image:
                parts += [enclose("The image follows.", part.heading), Image(body.media_type, body.image)]
            else:
                parts.append(enclose(messages[part.id].text, part.heading))
            stable = len(parts)
    return UserTurn(tuple(parts), stable)


def _tool_output(message: Message[ToolResult]) -> ToolOutput:
    result = message.body
    text = result.text[:RESULT_CHARACTERS]
    if len(text) < len(result.text):
        text += f"\n[Cut at {len(text):,} of {len(result.text):,} characters.]"
    if result.error:
        text = as_text({"error": result.error, "message": text})
    return ToolOutput(result.call_id, text if text.strip() else "(no output)", is_error=bool(result.error))
