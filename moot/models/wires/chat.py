"""Chat Completions: the format of compatible servers."""

from __future__ import annotations

import re
from collections.abc import AsyncIterator
from functools import cached_property
from typing import Any

from typing_extensions import override

from moot.core.errors import ModelError
from moot.core.messages import ModelReply, as_text
from moot.models.failures import reported_error
from moot.models.provider import Image, OnText, Request, ToolOutput, UserTurn
from moot.models.quirks import Quirk, Quirks
from moot.models.transports.base import Json
from moot.models.wires.chat_stream import gather, text_of, thoughts_in
from moot.models.wires.parts import counted, sendable_arguments, stop_reason, tool_call
from moot.models.wires.schemas import openai_format, tool_parameters
from moot.models.wires.wire import Wire

CACHE = {"cache_control": {"type": "ephemeral"}}
# Finish reasons, which Gemini follows with a colon and a cause.
REFUSED = ("content_filter", "safety", "recitation", "prohibited_content", "refusal")
CUT_SHORT = ("length", "model_length", "max_tokens")
FAILED = ("error", "abort", "insufficient_system_resource", "function_call_filter", "malformed_function_call")
# What Google's documentation says to send with a call that Gemini did not make.
UNSIGNED = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}


class Chat(Wire):
    """A provider that speaks Chat Completions."""

    path = "/chat/completions"
    tool_results_hold_images = False

    @override
    def write(self, request: Request, *, constrain: bool, stream: bool, quirks: Quirks) -> Json:
        messages = [{"role": "system", "content": request.system}] if request.system else []
        messages += [self.write_turn(turn, quirks) for turn in request.turns]
        body = self._settings | {"messages": messages}
        if request.max_tokens:
            body[self._limit_name] = request.max_tokens
        if request.tools:
            functions = (vars(tool) | {"parameters": tool_parameters(tool.parameters)} for tool in request.tools)
            body["tools"] = [{"type": "function", "function": function} for function in functions]
            if not request.may_call_tools:
                body["tool_choice"] = "none"
        if constrain and request.shape:
            body["response_format"] = {"type": "json_schema", "json_schema": openai_format(request.shape)}
        if stream:
            body["stream"] = True
            if Quirk.NO_STREAM_OPTIONS not in quirks:
                body["stream_options"] = {"include_usage": True}
        if self._marks_for_cache:
            _mark_for_cache(messages, request)
        return body

    @cached_property
    def _settings(self) -> Json:
        """The part of a body that is the same in every request."""
        model = self.model
        is_googles = model.provider == "vertex" and "/" not in model.id
        body: Json = {"model": f"google/{model.id}" if is_googles else model.id, "messages": []}
        body |= model.given(temperature="temperature", top_p="top_p", stop="stop") | self._reasoning()
        return body | model.given(seed="random_seed" if model.provider == "mistral" else "seed")

    @cached_property
    def _limit_name(self) -> str:
        """OpenAI's models refuse the old name, and several compatible servers ignore the new one."""
        is_openais = self.model.provider == "azure" or re.match(r"(openai\.)?gpt-\d|o\d", self.model.id)
        return "max_completion_tokens" if is_openais else "max_tokens"

    @cached_property
    def _marks_for_cache(self) -> bool:
        return self.model.provider == "openrouter" and "anthropic/" in self.model.id

    def write_turn(self, turn: UserTurn | ModelReply | ToolOutput, quirks: Quirks) -> Json:
        """One turn as an entry of `messages`."""
        if isinstance(turn, ToolOutput):
            return {"role": "tool", "tool_call_id": turn.call_id, "content": turn.text}
        if isinstance(turn, UserTurn):
            return {"role": "user", "content": [_part(part) for part in turn.parts] if turn.images else turn.text}
        message: Json = {"role": "assistant", "content": turn.text}
        if not turn.tool_calls:
            return message
        thinking, *signatures = self.native_of(turn) or [{}] * (1 + len(turn.tool_calls))
        if Quirk.THINKING_WITH_EVERY_CALL in quirks:
            message["reasoning_content"] = ""
        if Quirk.NO_THINKING_BACK not in quirks:
            message |= thinking
        if Quirk.SIGNED_CALLS in quirks and not any(signatures):
            signatures[0] = UNSIGNED
        message["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": as_text(sendable_arguments(call))},
                **signature,
            }
            for call, signature in zip(turn.tool_calls, signatures, strict=True)
        ]
        return message

    @override
    def read(self, response: Json, body: Json) -> ModelReply:
        if not response.get("choices"):
            raise ModelError("the reply had no choices", retry=True, maybe_billed=True)
        choice = response["choices"][0]
        ending = choice.get("finish_reason") or ""
        finish = ending.partition(":")[0].lower()
        if finish in FAILED:
            raise reported_error(choice.get("error") or f"the reply ended in an error ({ending})")
        message = choice.get("message") or {}
        calls = message.get("tool_calls") or []
        text = text_of(message.get("content"))
        if refused := finish in REFUSED or message.get("refusal"):
            text = message.get("refusal") or f"{ending}; {text}".removesuffix("; ")
        return ModelReply(
            text=text,
            tool_calls=tuple(
                tool_call(call.get("id"), call["function"].get("name"), call["function"].get("arguments"))
                for call in calls
            ),
            stop=stop_reason(refused=refused, cut_short=finish in CUT_SHORT),
            native=self._native(message, calls) if calls else None,
            **_counts(response.get("usage") or (response.get("x_groq") or {}).get("usage") or {}),
        )

    @override
    async def read_stream(self, events: AsyncIterator[Json], on_text: OnText) -> Json | None:
        return await gather(events, on_text)

    def _native(self, message: Json, calls: list[Json]) -> list[Json] | None:
        """Some servers need their thinking, and a signature on each call, sent back with tool results."""
        signatures = [{"extra_content": call["extra_content"]} if "extra_content" in call else {} for call in calls]
        native = [_thinking(message), *signatures]
        return self.tag_native(native) if any(native) else None

    def _reasoning(self) -> Json:
        provider, reasoning, tokens = self.model.provider, self.model.reasoning, self.model.reasoning_tokens
        if reasoning is None:
            return {}
        if provider == "openrouter":
            return {"reasoning": {"max_tokens": tokens} if tokens else {"effort": reasoning}}
        if tokens:  # Google's, under a key that really has this name
            return {"extra_body": {"google": {"thinking_config": {"thinking_budget": tokens}}}}
        if provider == "deepseek" and reasoning == "none":
            return {"thinking": {"type": "disabled"}}
        return {"reasoning_effort": reasoning}


def _thinking(message: Json) -> Json:
    """The fields that hold a message's thinking, under the names that its server gave them. Empty text counts."""
    thinking = {key: message[key] for key in ("reasoning", "reasoning_content") if isinstance(message.get(key), str)}
    if message.get("reasoning_details"):
        thinking["reasoning_details"] = message["reasoning_details"]
    if thoughts := thoughts_in(message.get("content")):
        text = text_of(message["content"])
        thinking["content"] = [*thoughts, _part(text)] if text else thoughts
    return thinking


def _part(part: str | Image) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {"type": "image_url", "image_url": {"url": part.url}}


def _mark_for_cache(messages: list[Json], request: Request) -> None:
    """Claude caches only up to a mark: the system prompt, what later prompts will share, and the whole request."""
    for message, turn in zip(messages[bool(request.system) :], request.turns, strict=True):
        if isinstance(turn, UserTurn) and (turn.stable or turn is request.turns[0]):
            message["content"] = [_part(part) for part in turn.parts]
            if turn.stable:
                message["content"][turn.stable - 1] |= CACHE
    for message in (messages[0], messages[-1]) if request.system else (messages[-1],):
        if isinstance(message["content"], str):
            message["content"] = [_part(message["content"])]
        message["content"][-1] |= CACHE


def _counts(usage: Json) -> dict[str, Any]:
    details = usage.get("prompt_tokens_details") or usage.get("prompt_token_details") or {}
    cached = details.get("cached_tokens") or usage.get("num_cached_tokens") or usage.get("prompt_cache_hit_tokens")
    input_tokens = usage.get("prompt_tokens") or 0
    # Gemini and xAI count thinking in the total alone.
    output_tokens = max(usage.get("completion_tokens") or 0, (usage.get("total_tokens") or 0) - input_tokens)
    if (cached or 0) > input_tokens:  # then it is the cache that is in the total alone
        output_tokens = usage.get("completion_tokens") or 0
    written = details.get("cache_write_tokens") or usage.get("cache_creation_input_tokens")
    return counted(input_tokens, output_tokens, cached or usage.get("cache_read_input_tokens"), written)
