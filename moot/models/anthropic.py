"""Messages: Anthropic's format."""

from __future__ import annotations

import re
from collections.abc import AsyncIterator
from typing import Any

from moot.errors import ModelError
from moot.messages import ModelReply, Usage, well_formed
from moot.models.provider import Image, OnText, Request, ToolOutput, UserTurn
from moot.models.schemas import strict_schema
from moot.models.sdk import Json, SdkProvider, sendable_arguments, tool_call

CACHE = {"cache_control": {"type": "ephemeral"}}
CUT_SHORT = ("max_tokens", "model_context_window_exceeded", "pause_turn")
PORTABLE_ID = re.compile(r"[a-zA-Z0-9_-]+")
STREAMED_FIELDS = ("text", "thinking", "signature", "partial_json")


class Messages(SdkProvider):
    sdk_name = "anthropic"
    path = "/v1/messages"

    def make_client(self, sdk: Any) -> Any:
        return sdk.AsyncAnthropic(**self.endpoint.client_options(sdk), open_telemetry=False)

    def write(self, request: Request, *, constrain: bool, stream: bool) -> Json:
        messages: list[Json] = []
        ids: dict[str, str] = {}
        for number, turn in enumerate(request.turns):
            if isinstance(turn, ModelReply):
                # An id from another provider, before a fallback, may repeat or hold characters that are refused here.
                for n, call in enumerate(turn.tool_calls):
                    fit = self.kept(turn) or (call.id not in ids and PORTABLE_ID.fullmatch(call.id))
                    ids[call.id] = call.id if fit else f"call_{number}_{n}"
            role = "assistant" if isinstance(turn, ModelReply) else "user"
            if not messages or messages[-1]["role"] != role:
                messages.append({"role": role, "content": []})
            messages[-1]["content"] += self._blocks(turn, ids)
        max_tokens = request.max_tokens or self.default_max_tokens
        body: Json = {"model": self.model.id, "messages": messages, "max_tokens": max_tokens, **CACHE}
        if request.system.strip():
            body["system"] = [_part(request.system) | CACHE]  # all of an agent's tasks share it
        if self.model.temperature is not None:
            body["temperature"] = self.model.temperature
        if request.tools:
            body["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
                for tool in request.tools
            ]
            if not request.may_call_tools:
                body["tool_choice"] = {"type": "none"}
        if constrain and request.shape and (schema := strict_schema(request.shape)):
            body["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
        if stream:
            body["stream"] = True
        return body

    def _blocks(self, turn: UserTurn | ModelReply | ToolOutput, ids: dict[str, str]) -> list[Json]:
        if isinstance(turn, ToolOutput):
            result = {"tool_use_id": ids[turn.call_id], "content": turn.text, "is_error": turn.is_error}
            return [{"type": "tool_result", **result}]
        if isinstance(turn, UserTurn):
            # A cache entry ends where it was marked, so mark the end of what the next prompt will share.
            return [_part(part) | (CACHE if n == turn.stable else {}) for n, part in enumerate(turn.parts, 1)]
        if native := self.kept(turn):
            return [block for block in native if block["type"] != "text" or block["text"].strip()]
        calls = [
            {"type": "tool_use", "id": ids[call.id], "name": call.name, "input": sendable_arguments(call)}
            for call in turn.tool_calls
        ]
        return [_part(turn.text), *calls] if turn.text.strip() else [*calls]

    def read(self, response: Json) -> ModelReply:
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
        return ModelReply(
            text="".join(block["text"] for block in blocks if block["type"] == "text"),
            tool_calls=tuple(calls),
            stop="refusal" if stop == "refusal" else "length" if stop in CUT_SHORT else "end",
            usage=Usage(input_tokens=input_tokens, output_tokens=usage["output_tokens"]) if input_tokens else None,
            cache_read_tokens=cache_read,
            cache_write_tokens=cache_write,
            native=self.keep(blocks) if any(block["type"].endswith("thinking") for block in blocks) else None,
        )

    async def gather(self, events: AsyncIterator[Json], on_text: OnText) -> Json | None:
        blocks: dict[int, Json] = {}
        usage: Json = {}
        stop, finished = None, False
        async for event in events:
            if event["type"] == "message_start":
                usage = event["message"].get("usage") or {}
            elif event["type"] == "content_block_start":
                blocks[event["index"]] = event["content_block"]
            elif event["type"] == "content_block_delta":
                block, delta = blocks[event["index"]], event["delta"]
                for key in delta.keys() & STREAMED_FIELDS:
                    block[key] = (block.get(key) or "") + delta[key]
                if delta.get("text"):
                    on_text(well_formed(delta["text"]))
            elif event["type"] == "message_delta":
                stop = event["delta"].get("stop_reason")
                usage |= {key: count for key, count in (event.get("usage") or {}).items() if count is not None}
            finished |= event["type"] == "message_stop"
        return {"content": list(blocks.values()), "stop_reason": stop, "usage": usage} if finished else None


def _part(part: str | Image) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {"type": "image", "source": {"type": "base64", "media_type": part.media_type, "data": part.base64}}
