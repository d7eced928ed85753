"""Messages: Anthropic's format."""

from __future__ import annotations

from collections.abc import AsyncIterator
from functools import cached_property
from hashlib import sha256
from urllib.parse import quote

from pydantic_core import to_json
from typing_extensions import override

from moot.core.errors import ModelError
from moot.core.messages import ModelReply, well_formed
from moot.models.model import LEAST_THINKING
from moot.models.provider import Image, OnText, Request, ToolOutput, UserTurn
from moot.models.quirks import Quirk, Quirks
from moot.models.transports.base import Json
from moot.models.wires.parts import counted, sendable_arguments, stop_reason, tool_call
from moot.models.wires.schemas import strict_schema, tool_parameters
from moot.models.wires.wire import Wire

VERSION = "2026-10-21"  # of the API that this file speaks
CACHE = {"cache_control": {"type": "ephemeral"}}
CUT_SHORT = ("max_tokens", "model_context_window_exceeded", "pause_turn")
STREAMED_FIELDS = ("text", "thinking", "signature", "partial_json")


class Messages(Wire):
    """A provider that speaks Anthropic's Messages."""

    sdk_name = "anthropic"
    path = "/v1/messages"

    @override
    def write(self, request: Request, *, constrain: bool, stream: bool, quirks: Quirks) -> Json:
        max_tokens = request.max_tokens or self.default_max_tokens
        body: Json = self._settings | {"messages": [], "max_tokens": max_tokens}
        body |= self._thinking(max_tokens) | ({} if Quirk.NO_AUTOMATIC_CACHE in quirks else CACHE)
        if request.system.strip():
            body["system"] = [_part(request.system) | CACHE]  # all of an agent's tasks share it
        if request.tools:
            body["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool_parameters(tool.parameters)}
                for tool in request.tools
            ]
            if not request.may_call_tools:
                body["tool_choice"] = {"type": "none"}
        if constrain and request.shape and (schema := strict_schema(request.shape)):
            body.setdefault("output_config", {})["format"] = {"type": "json_schema", "schema": schema}
        if stream:
            body["stream"] = True
        messages, history = body["messages"], History(body)
        for turn in request.turns:
            role = "assistant" if isinstance(turn, ModelReply) else "user"
            blocks = self._said(turn, history) if isinstance(turn, ModelReply) else _told(turn)
            if not messages or messages[-1]["role"] != role:
                messages.append({"role": role, "content": []})
            messages[-1]["content"] += blocks
        return body

    @cached_property
    def _settings(self) -> Json:
        """The part of a body that is the same in every request."""
        model = self.model
        return {"model": model.id} | model.given(temperature="temperature", top_p="top_p", stop="stop_sequences")

    @override
    def addressed(self, body: Json) -> tuple[str, Json]:
        if self.model.provider != "vertex" or self.model.client:
            return self.path, body
        method = "streamRawPredict" if body.get("stream") else "rawPredict"
        sent = {"anthropic_version": VERSION} | {key: body[key] for key in body if key != "model"}
        return f"/publishers/anthropic/models/{quote(body['model'], safe='@')}:{method}", sent

    def _thinking(self, max_tokens: int) -> Json:
        if (reasoning := self.model.reasoning) is None:
            return {}
        name, tokens = self.model.id, self.model.reasoning_tokens
        if reasoning == "none":  # Sonnet 5.5 cannot think less than between tools
            return {"thinking": {"type": "between_tools" if "sonnet-5-5" in name else "disabled"}}
        if not tokens:
            return {"thinking": {"type": "adaptive"}, "output_config": {"effort": reasoning}}
        if max_tokens <= LEAST_THINKING:  # all that a budget has left
            return {}
        if tokens >= max_tokens:
            tokens = max(LEAST_THINKING, max_tokens // 2)
        return {"thinking": {"type": "enabled", "budget_tokens": tokens}}

    def _said(self, turn: ModelReply, history: History) -> list[Json]:
        calls = [
            {"type": "tool_use", "id": call.id, "name": call.name, "input": sendable_arguments(call)}
            for call in turn.tool_calls
        ]
        native = self.native_of(turn)
        if not native or not turn.native or turn.native[0].get("after", history.digest()) != history.digest():
            return [_part(turn.text), *calls] if turn.text.strip() else [*calls]
        blocks = [block for block in native if block["type"] != "text" or block["text"].strip()]
        return [block | calls.pop(0) if block["type"] == "tool_use" else block for block in blocks]

    @override
    def read(self, response: Json, body: Json) -> ModelReply:
        blocks, stop = response["content"], response.get("stop_reason")
        if stop == "schema_enforcement_failed":
            raise ModelError("the provider could not hold the reply to its schema", retry=True, maybe_billed=True)
        usage = response.get("usage") or {}
        cache_read = usage.get("cache_read_input_tokens") or 0
        cache_write = usage.get("cache_creation_input_tokens") or 0
        input_tokens = (usage.get("input_tokens") or 0) + cache_read + cache_write
        calls = []
        for block in blocks:
            if block["type"] == "tool_use":
                arguments = block.pop("partial_json", None) or block.get("input")
                calls.append(call := tool_call(block.get("id"), block.get("name"), arguments))
                block |= {"id": call.id, "input": sendable_arguments(call)}
        why = response.get("stop_details") or {} if stop == "refusal" else {}
        reason = ": ".join(filter(None, [why.get("category"), why.get("explanation")]))
        has_thought = any(block["type"].endswith("thinking") for block in blocks)
        return ModelReply(
            text=reason or "".join(block["text"] for block in blocks if block["type"] == "text"),
            tool_calls=tuple(calls),
            stop=stop_reason(refused=stop == "refusal", cut_short=stop in CUT_SHORT),
            native=self.tag_native(blocks, after=History(body).digest()) if has_thought else None,
            **counted(input_tokens, usage.get("output_tokens"), cache_read, cache_write),
        )

    @override
    async def read_stream(self, events: AsyncIterator[Json], on_text: OnText) -> Json | None:
        blocks: dict[int, Json] = {}
        usage: Json = {}
        ending: Json = {}
        finished = False
        async for event in events:
            if event["type"] == "message_start":
                usage = event["message"].get("usage") or {}
            elif event["type"] == "content_block_start":
                blocks[event["index"]] = event["content_block"]
            elif event["type"] == "content_block_delta":
                block, delta = blocks[event["index"]], event["delta"]
                for key in delta:
                    if key in STREAMED_FIELDS:
                        block[key] = (block.get(key) or "") + delta[key]
                if delta.get("text"):
                    on_text(well_formed(delta["text"]))
            elif event["type"] == "message_delta":
                ending |= event["delta"]
                usage |= {key: count for key, count in (event.get("usage") or {}).items() if count is not None}
            elif event["type"] == "message_stop":
                finished = True
        return ending | {"content": list(blocks.values()), "usage": usage} if finished else None


class History:
    """What a block of thinking is bound to: the system prompt, the tools, and every message before it.

    Anthropic refuses a block that comes back after any of those has changed, so such a one is left out.
    """

    def __init__(self, body: Json) -> None:
        self._body, self._hash, self._hashed = body, sha256(), 0

    def digest(self) -> str:
        """That of the messages which the body has so far."""
        if not self._hashed:
            self._hash.update(to_json([self._body.get("system"), self._body.get("tools")]))
        for message in self._body["messages"][self._hashed :]:
            self._hash.update(to_json(message))
            self._hashed += 1
        return self._hash.hexdigest()[:16]


def _told(turn: UserTurn | ToolOutput) -> list[Json]:
    if isinstance(turn, ToolOutput):
        content = [_part(turn.text), *map(_part, turn.images)] if turn.images else turn.text
        return [{"type": "tool_result", "tool_use_id": turn.call_id, "content": content, "is_error": turn.is_error}]
    # A cache entry ends where it was marked, so mark the end of what the next prompt will share.
    return [_part(part) | (CACHE if n == turn.stable else {}) for n, part in enumerate(turn.parts, 1)]


def _part(part: str | Image) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {"type": "image", "source": {"type": "base64", "media_type": part.media_type, "data": part.base64}}
