"""Puts a stream of Chat Completions together as the response that it would have been."""

from __future__ import annotations

from collections.abc import AsyncIterator
from typing import Any

from pydantic_core import from_json

from moot.core.messages import as_text, well_formed
from moot.models.failures import reported_error
from moot.models.provider import OnText
from moot.models.transports.base import DONE, Json

TEXTS = ("refusal", "reasoning", "reasoning_content")


async def gather(events: AsyncIterator[Json], on_text: OnText) -> Json | None:
    """None if the stream broke off."""
    texts: dict[str, list[str]] = {}
    thoughts: list[Json] = []
    details: list[Json] = []
    calls: list[Json] = []
    finish = usage = None
    async for event in events:
        groq = event.get("x_groq") or {}
        if groq.get("error"):
            raise reported_error(groq)
        usage = event.get("usage") or groq.get("usage") or usage
        if event.get("type") == DONE and (texts or calls):
            finish = finish or "stop"
        for choice in event.get("choices") or ():
            if choice.get("error"):
                raise reported_error(choice)
            delta, finish = choice.get("delta") or {}, choice.get("finish_reason") or finish
            content = delta.get("content")
            if text := text_of(content):
                texts.setdefault("content", []).append(text)
                on_text(well_formed(text))
            if len(delta) == 1 and isinstance(content, str):  # as nearly all are
                continue
            for key in TEXTS:
                if isinstance(delta.get(key), str):
                    texts.setdefault(key, []).append(delta[key])
            for piece in thoughts_in(content):
                _add_thought(thoughts, piece)
            for piece in delta.get("reasoning_details") or ():
                _add_detail(details, piece)
            for piece in delta.get("tool_calls") or ():
                _add_call(calls, piece)
    message: Json = {key: "".join(pieces) for key, pieces in texts.items()}
    if thoughts:
        message["content"] = [*thoughts, {"type": "text", "text": message.get("content", "")}]
    # A tool that is named once more, with nothing to follow, is not called again.
    calls = [call for call in calls if call["function"]["arguments"] or not call.get("repeats")]
    message |= {"reasoning_details": details, "tool_calls": calls}
    return {"choices": [{"message": message, "finish_reason": finish}], "usage": usage} if finish else None


def text_of(content: str | list[Json] | None) -> str:
    """The words of a message's `content`."""
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return content or ""


def thoughts_in(content: str | list[Json] | None) -> list[Json]:
    """Mistral's thinking, which comes as parts of the `content`."""
    return [part for part in content if part.get("type") == "thinking"] if isinstance(content, list) else []


def _add_thought(thoughts: list[Json], piece: Json) -> None:
    earlier = thoughts.pop() if thoughts else {}
    text = text_of(earlier.get("thinking")) + text_of(piece.get("thinking"))
    thoughts.append(earlier | piece | {"thinking": [{"type": "text", "text": text}]})


def _add_detail(details: list[Json], piece: Json) -> None:
    """OpenRouter streams each block of thinking in pieces, with its signature in the last, and wants it back whole."""
    last = details[-1] if details else {}
    is_same_block = (last.get("type"), last.get("index")) == (piece.get("type"), piece.get("index"))
    if not details or not is_same_block or "data" in piece or (last.get("signature") and piece.get("text")):
        details.append(dict(piece))
        return
    for key, value in piece.items():
        last[key] = (last.get(key) or "") + (value or "") if key in ("text", "summary") else last.get(key) or value


def _add_call(calls: list[Json], piece: Json) -> None:
    """Add a piece to its call. Some servers give every call the same index and id, or none."""
    function = piece.get("function") or {}
    name, arguments = function.get("name"), as_text(function.get("arguments"))
    call = next((call for call in reversed(calls) if call["index"] == piece.get("index")), None)
    if not call or (name and _is_another(call, piece.get("id"), name, arguments)):
        repeats = call and (call.get("id"), call["function"]["name"]) == (piece.get("id") or call.get("id"), name)
        calls.append(call := {"index": piece.get("index"), "function": {"arguments": ""}, "repeats": repeats})
    call |= {key: piece[key] for key in ("id", "extra_content") if piece.get(key)}
    call["function"]["name"] = name or call["function"].get("name")
    so_far = call["function"]["arguments"]
    starts_anew = arguments.startswith("{") and (so_far == "{}" or (so_far == arguments and _is_whole(so_far)))
    call["function"]["arguments"] = arguments if starts_anew else so_far + arguments


def _is_another(call: Json, id: Any, name: str, arguments: str) -> bool:
    """Whether a piece that names a tool begins a new call. Some servers name it in each piece, or send it twice."""
    if id and call.get("id") and id != call["id"]:
        return True
    earlier = call["function"]
    if earlier["name"] and name != earlier["name"]:
        return True
    return earlier["arguments"] not in ("{}", arguments) and _is_whole(earlier["arguments"])


def _is_whole(arguments: str) -> bool:
    try:
        return arguments.rstrip().endswith("}") and isinstance(from_json(arguments), dict)
    except ValueError:
        return False
