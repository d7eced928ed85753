"""Responses: OpenAI's own format. Nothing is stored there, so each request carries the whole history."""

from __future__ import annotations

from collections.abc import AsyncIterator

from moot.messages import ModelReply, Usage, as_text, well_formed
from moot.models.provider import Image, OnText, Request, ToolOutput, UserTurn
from moot.models.schemas import openai_format
from moot.models.sdk import Json, SdkProvider, reported, sendable_arguments, tool_call

ENDINGS = ("response.completed", "response.incomplete", "response.failed")


class Responses(SdkProvider):
    path = "/responses"

    def write(self, request: Request, *, constrain: bool, stream: bool) -> Json:
        items = [item for turn in request.turns for item in self._items(turn)]
        body: Json = {"model": self.model.id, "input": items, "store": False}
        if request.system:
            body["instructions"] = request.system
        if request.max_tokens:
            body["max_output_tokens"] = request.max_tokens
        if self.model.temperature is not None:
            body["temperature"] = self.model.temperature
        if request.tools:
            body["tools"] = [{"type": "function", **vars(tool), "strict": False} for tool in request.tools]
            if not request.may_call_tools:
                body["tool_choice"] = "none"
        if constrain and request.shape:
            body["text"] = {"format": {"type": "json_schema", **openai_format(request.shape)}}
        if stream:
            body["stream"] = True
        return body

    def _items(self, turn: UserTurn | ModelReply | ToolOutput) -> list[Json]:
        if isinstance(turn, ToolOutput):
            return [{"type": "function_call_output", "call_id": turn.call_id, "output": turn.text}]
        if isinstance(turn, UserTurn):
            pictured = any(isinstance(part, Image) for part in turn.parts)
            return [{"role": "user", "content": [_part(part) for part in turn.parts] if pictured else turn.text}]
        if native := self.kept(turn):
            return native
        said = {"type": "message", "role": "assistant", "content": turn.text}
        calls = [
            {
                "type": "function_call",
                "call_id": call.id,
                "name": call.name,
                "arguments": as_text(sendable_arguments(call)),
            }
            for call in turn.tool_calls
        ]
        return [said, *calls] if turn.text else [*calls]

    def read(self, response: Json) -> ModelReply:
        if response.get("status") in ("failed", "cancelled"):
            raise reported("the response failed")
        items = response["output"]
        messages = [item for item in items if item["type"] == "message"]
        answers = [item for item in messages if item.get("phase") != "commentary"] or messages
        parts = [part for item in answers for part in item.get("content") or ()]
        why = (response.get("incomplete_details") or {}).get("reason")
        refused = why == "content_filter" or any(part["type"] == "refusal" for part in parts)
        usage = response.get("usage") or {}
        details = usage.get("input_tokens_details") or {}
        return ModelReply(
            text="".join(part.get("text") or part.get("refusal") or "" for part in parts),
            tool_calls=tuple(
                tool_call(item.get("call_id"), item.get("name"), item.get("arguments"))
                for item in items
                if item["type"] == "function_call"
            ),
            stop="refusal" if refused else "length" if response.get("status") == "incomplete" else "end",
            usage=Usage(input_tokens=usage["input_tokens"], output_tokens=usage["output_tokens"])
            if usage.get("input_tokens")
            else None,
            cache_read_tokens=details.get("cached_tokens") or 0,
            cache_write_tokens=details.get("cache_write_tokens") or 0,
            native=self.keep(items)
            if any(item["type"] == "reasoning" or item.get("phase") for item in items)
            else None,
        )

    async def gather(self, events: AsyncIterator[Json], on_text: OnText) -> Json | None:
        items, response = [], None
        async for event in events:
            if event["type"] == "response.output_text.delta":
                on_text(well_formed(event["delta"]))
            elif event["type"] == "response.output_item.done":  # only here is encrypted reasoning sure to be whole
                items.append(event["item"])
            elif event["type"] in ENDINGS:
                response = event["response"] | ({"output": items} if items else {})
            elif event["type"] == "error":
                raise reported(event)
        return response


def _part(part: str | Image) -> Json:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    return {"type": "input_image", "image_url": part.url, "detail": "auto"}
