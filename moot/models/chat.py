"""Chat Completions: the format of compatible servers."""

from __future__ import annotations

import re
from collections.abc import AsyncIterator
from typing import Any

from moot.errors import ModelError
from moot.messages import ModelReply, Usage, as_text, well_formed
from moot.models.provider import Image, OnText, Request, ToolOutput, UserTurn
from moot.models.schemas import openai_format
from moot.models.sdk import Json, SdkProvider, reported, sendable_arguments, tool_call

REASONING_KEYS = ("reasoning_content", "reasoning_details")


class Chat(SdkProvider):
    path = "/chat/completions"

    def write(self, request: Request, *, constrain: bool, stream: bool) -> Json:
        system = [{"role": "system", "content": request.system}] if request.system else []
        body: Json = {"model": self.model.id, "messages": [*system, *map(self._message, request.turns)]}
        if request.max_tokens:
            # OpenAI's models refuse the old name, and several compatible servers ignore the new one.
            openai_model = self.model.provider == "azure" or re.match(r"gpt-\d|o\d", self.model.id)
            body["max_completion_tokens" if openai_model else "max_tokens"] = request.max_tokens
        if self.model.temperature is not None:
            body["temperature"] = self.model.temperature
        if request.tools:
            body["tools"] = [{"type": "function", "function": vars(tool)} for tool in request.tools]
            if not request.may_call_tools:
                body["tool_choice"] = "none"
        if constrain and request.shape:
            body["response_format"] = {"type": "json_schema", "json_schema": openai_format(request.shape)}
        if stream:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        return body

    def _message(self, turn: UserTurn | ModelReply | ToolOutput) -> Json:
        if isinstance(turn, ToolOutput):
            return {"role": "tool", "tool_call_id": turn.call_id, "content": turn.text}
        if isinstance(turn, UserTurn):
            if not any(isinstance(part, Image) for part in turn.parts):
                return {"role": "user", "content": turn.text}
            return {"role": "user", "content": [_part(part) for part in turn.parts]}
        reasoning, *signatures = self.kept(turn) or [{}]
        message = {"role": "assistant", "content": turn.text, **reasoning}
        if turn.tool_calls:
            message["tool_calls"] = [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": as_text(sendable_arguments(call))},
                    **signature,
                }
                for call, signature in zip(turn.tool_calls, signatures or [{}] * len(turn.tool_calls), strict=True)
            ]
        return message

    def read(self, response: Json) -> ModelReply:
        if not response.get("choices"):
            raise ModelError("the reply had no choices", retry=True, maybe_billed=True)
        choice = response["choices"][0]
        message, finish = choice["message"], choice.get("finish_reason")
        if finish == "error":
            raise reported(choice.get("error") or "the reply ended in an error")
        calls = message.get("tool_calls") or []
        # Some servers need their reasoning, and a signature on each call, sent back with tool results.
        native = [
            {key: message[key] for key in REASONING_KEYS if message.get(key)},
            *({"extra_content": call["extra_content"]} if "extra_content" in call else {} for call in calls),
        ]
        usage = response.get("usage") or {}
        details = usage.get("prompt_tokens_details") or {}
        refused = finish == "content_filter" or message.get("refusal")
        return ModelReply(
            text=_text(message.get("content") or message.get("refusal")),
            tool_calls=tuple(
                tool_call(call.get("id"), call["function"].get("name"), call["function"].get("arguments"))
                for call in calls
            ),
            stop="refusal" if refused else "length" if finish == "length" else "end",
            usage=_usage(usage),
            cache_read_tokens=details.get("cached_tokens") or 0,
            cache_write_tokens=details.get("cache_write_tokens") or 0,
            native=self.keep(native) if calls and any(native) else None,
        )

    async def gather(self, events: AsyncIterator[Json], on_text: OnText) -> Json | None:
        pieces: dict[str, list[Any]] = {key: [] for key in ("content", "refusal", *REASONING_KEYS)}
        calls: list[Json] = []
        finish = usage = None
        async for event in events:
            usage = event.get("usage") or usage
            for choice in event.get("choices") or ():
                delta, finish = choice.get("delta") or {}, choice.get("finish_reason") or finish
                delta["content"] = _text(delta.get("content"))
                for key in pieces.keys() & delta.keys():
                    pieces[key].append(delta[key] or "")
                if delta["content"]:
                    on_text(well_formed(delta["content"]))
                for piece in delta.get("tool_calls") or ():
                    _extend(calls, piece)
        details = [detail for piece in pieces.pop("reasoning_details") for detail in piece]
        message = {key: "".join(texts) for key, texts in pieces.items()}
        choice = {"message": {**message, "reasoning_details": details, "tool_calls": calls}}
        return {"choices": [choice | {"finish_reason": finish}], "usage": usage} if finish else None


def _extend(calls: list[Json], piece: Json) -> None:
    """Add a streamed piece to its call. Some servers give every call the same index, or none: a new id begins one."""
    index, id, function = piece.get("index"), piece.get("id"), piece.get("function") or {}
    call = next((call for call in reversed(calls) if call["index"] == index), None)
    if not call or (id and function.get("name") and id != call.get("id")):
        calls.append(call := {"index": index, "function": {"arguments": ""}})
    call |= {key: piece[key] for key in ("id", "extra_content") if piece.get(key)}
    call["function"]["name"] = function.get("name") or call["function"].get("name")
    call["function"]["arguments"] += as_text(function.get("arguments"))


def _text(content: str | list[Json] | None) -> str:
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return content or ""


def _part(part: str | Image) -> Json:
    return (
        {"type": "text", "text": part}
        if isinstance(part, str)
        else {"type": "image_url", "image_url": {"url": part.url}}
    )


def _usage(usage: Json) -> Usage | None:
    if not (input_tokens := usage.get("prompt_tokens")):
        return None
    # Gemini counts thinking in the total alone.
    output_tokens = max(usage.get("completion_tokens") or 0, (usage.get("total_tokens") or 0) - input_tokens)
    return Usage(input_tokens=input_tokens, output_tokens=output_tokens)
