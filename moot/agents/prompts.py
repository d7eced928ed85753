"""Turns a journalled prompt, which refers to messages, into the words that a model reads."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from html import escape
from typing import Any

from moot.guard.paging import page_of
from moot.labels import UNTRUSTED, defuse, mark_untrusted
from moot.messages import Attachment, Entry, Message, ModelReply, Quote, ToolResult, as_text
from moot.models.provider import Image, ToolOutput, UserTurn

Turns = list[UserTurn | ModelReply | ToolOutput]

REFUSALS = ("unknown_tool", "not_allowed", "max_calls", "denied", "in_doubt")


def render(entries: Iterable[Entry], messages: Mapping[str, Message[Any]]) -> tuple[str, Turns]:
    system = ""
    turns: Turns = []
    for entry in entries:
        if entry.role == "system":
            system = "".join(map(str, entry.parts))
        elif entry.role == "assistant":
            turns += [ModelReply(text=p) if isinstance(p, str) else messages[p.id].body for p in entry.parts]
        elif entry.role == "tool":
            turns += [_tool_output(messages[part.id]) for part in entry.parts if isinstance(part, Quote)]
        else:
            turn = _user_turn(entry, messages)
            if turns and isinstance(before := turns[-1], UserTurn):  # some chat templates insist that roles alternate
                turn = UserTurn(before.parts + turn.parts, before.stable)
                turns.pop()
            turns.append(turn)
    return system, turns


def _shown(message: Message[Any], heading: str) -> list[str | Image]:
    """Someone else's words, in a marker that they cannot close."""
    body, opening = message.body, f'<message title="{escape(heading)}">'
    # A task is what the agent is there to follow, whoever wrote it.
    guarded = mark_untrusted if UNTRUSTED in message.labels and message.kind != "task" else defuse
    if isinstance(body, Attachment) and body.image:
        return [f"{opening}\n{guarded('The image follows.')}\n</message>", Image(body.media_type, body.image)]
    text = _result_text(message, guarded) if isinstance(body, ToolResult) else guarded(message.text)
    return [f"{opening}\n{text}\n</message>"]


def _user_turn(entry: Entry, messages: Mapping[str, Message[Any]]) -> UserTurn:
    parts: list[str | Image] = []
    stable = 0
    for part in entry.parts:
        if isinstance(part, str):
            parts.append(part)
        elif part.heading is None:
            parts.append(messages[part.id].text if messages[part.id].text.strip() else "Do your job.")
        else:
            parts += _shown(messages[part.id], part.heading)
            stable = len(parts)
    return UserTurn(tuple(parts), stable)


def _tool_output(message: Message[ToolResult]) -> ToolOutput:
    text = _result_text(message, mark_untrusted if UNTRUSTED in message.labels else str)
    return ToolOutput(message.body.call_id, text, is_error=bool(message.body.error))


def _result_text(message: Message[ToolResult], guarded: Callable[[str], str]) -> str:
    result = message.body
    text, note = page_of(message, 0, result.cut) if result.cut else (result.text, "")
    if result.error:
        # The guard's own refusals are instructions, and must not be marked as data.
        return as_text({"error": result.error, "message": (text if result.error in REFUSALS else guarded(text)) + note})
    return guarded(text) + note if text.strip() else "(no output)"
