"""Turns a journalled prompt, which refers to messages, into the words that a model reads."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from html import escape
from typing import Any

from moot.labels import UNTRUSTED, defuse, mark_untrusted
from moot.messages import Attachment, Entry, Message, ModelReply, Quote, ToolResult, as_text, page_of
from moot.models.provider import Image, ToolOutput, UserTurn

Turns = list[UserTurn | ModelReply | ToolOutput]

HEADINGS = {"assistant": "An earlier turn of this task", "tool": "Its result"}
NOTE_LENGTH = 100
REFUSALS = ("unknown_tool", "not_allowed", "max_calls", "denied", "in_doubt")


def render(entries: Iterable[Entry], messages: Mapping[str, Message[Any]]) -> tuple[str, Turns]:
    system = ""
    turns: Turns = []
    for entry in _retold(entries, messages):
        if entry.role == "system":
            system = "".join(map(str, entry.parts))
        elif entry.role == "assistant":
            turns += [ModelReply(text=p) if isinstance(p, str) else messages[p.id].body for p in entry.parts]
        elif entry.role == "tool":
            turns += [_tool_output(messages[part.id], part.limit) for part in entry.parts if isinstance(part, Quote)]
        else:
            turn = _user_turn(entry, messages)
            if turns and isinstance(before := turns[-1], UserTurn):  # some chat templates insist that roles alternate
                turn = UserTurn(before.parts + turn.parts, before.stable)
                turns.pop()
            turns.append(UserTurn(turn.parts) if turns else turn)  # only the start is shared with other prompts
    return system, turns


def whole_prompt(call: Message[Any], messages: Mapping[str, Message[Any]]) -> list[Entry]:
    """A model call keeps only what it added to the one before."""
    entries = list(call.body.prompt)
    while not call.body.fresh and (reply := messages[call.caused_by or ""]).kind == "model_reply":
        call = messages[reply.caused_by or ""]
        entries[:0] = call.body.prompt
    return entries


def _retold(entries: Iterable[Entry], messages: Mapping[str, Message[Any]]) -> Iterator[Entry]:
    """After a compaction, thinking no longer fits the history, and some servers refuse a tool call that lacks it.

    So a turn that came with thinking is told as text instead.
    """
    retelling = False
    for entry in entries:
        if entry.role == "assistant":
            thought = any(isinstance(part, Quote) and messages[part.id].body.native for part in entry.parts)
            retelling = thought and entry.tag == "kept"
        if retelling and entry.role in HEADINGS:
            yield Entry(role="user", parts=tuple(headed(part, entry.role) for part in entry.parts))
        else:
            yield entry


def headed(part: str | Quote, role: str) -> str | Quote:
    """A part of any turn, fit to be shown in a user's."""
    return part if isinstance(part, str) or part.heading else part.model_copy(update={"heading": HEADINGS.get(role)})


def _shown(message: Message[Any], heading: str, limit: int | None) -> list[str | Image]:
    """Someone else's words, in a marker that they cannot close."""
    body, opening = message.body, f'<message title="{escape(heading)}">'
    # A task is what the agent is there to follow, whoever wrote it.
    guarded = mark_untrusted if UNTRUSTED in message.labels and message.kind != "task" else defuse
    if isinstance(body, Attachment) and body.image:
        return [f"{opening}\n{guarded('The image follows.')}\n</message>", Image(body.media_type, body.image)]
    if isinstance(body, ToolResult):
        text = _result_text(message, guarded, limit)
    else:
        calls = body.tool_calls if isinstance(body, ModelReply) else ()
        whole = message.text + "".join(f"\nCalls {call.name} {as_text(call.arguments)}" for call in calls)
        text = guarded(whole[:limit]) + "\n[Cut to save room.]" * (len(whole[:limit]) < len(whole))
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
            parts += _shown(messages[part.id], part.heading, part.limit)
            stable = len(parts)
    return UserTurn(tuple(parts), stable)


def _tool_output(message: Message[ToolResult], limit: int | None) -> ToolOutput:
    text = _result_text(message, mark_untrusted if UNTRUSTED in message.labels else str, limit)
    return ToolOutput(message.body.call_id, text, is_error=bool(message.body.error))


def _result_text(message: Message[ToolResult], guarded: Callable[[str], str], limit: int | None) -> str:
    result = message.body
    worth_cutting = limit is not None and len(result.text) > limit + NOTE_LENGTH
    shown = result.cut or len(result.text)
    text, note = page_of(message, 0, min(shown, limit or 0) if worth_cutting else shown)
    if result.error:
        # The guard's own refusals are instructions, and must not be marked as data.
        return as_text({"error": result.error, "message": (text if result.error in REFUSALS else guarded(text)) + note})
    return guarded(text) + note if text.strip() else note or "(no output)"
