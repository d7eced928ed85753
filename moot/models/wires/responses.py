"""Responses: OpenAI's own format. Nothing is stored there, so each request carries the whole history."""

from __future__ import annotations

from collections.abc import AsyncIterator

from typing_extensions import override

from moot.core.messages import ModelReply, as_text, well_formed
from moot.models.failures import reported_error
from moot.models.provider import Image, OnText, Request, ToolOutput, UserTurn
from moot.models.quirks import Quirk, Quirks
from moot.models.transports.base import Json
from moot.models.wires.parts import counted, sendable_arguments, stop_reason, tool_call
from moot.models.wires.schemas import openai_format, tool_parameters
from moot.models.wires.wire import Wire

ENDINGS = ("response.completed", "response.incomplete", "response.failed")


class Responses(Wire):
    """A provider that speaks OpenAI's Responses."""

    path = "/responses"

    @override
    def write(self, request: Request, *, constrain: bool, stream: bool, quirks: Quirks) -> Json:
        items = [item for turn in request.turns for item in self._items(turn)]
        body: Json = {"model": self.model.id, "input": items, "store": False}
        if request.system:
            body["instructions"] = request.system
        if request.max_tokens:
            body["max_output_tokens"] = request.max_tokens
        body |= self.model.given(temperature="temperature", top_p="top_p")
        if self.model.reasoning:
            body["reasoning"] = {"effort": self.model.reasoning}
        is_openai = self.endpoint.native and self.model.provider == "openai"  # which sends it unasked
        if (
            (request.tools or self.model.provider == "azure")
            and not is_openai
            and Quirk.NO_ENCRYPTED_THINKING not in quirks
        ):
            body["include"] = ["reasoning.encrypted_content"]
        if request.tools:
            body["tools"] = [
                {"type": "function", **vars(tool), "parameters": tool_parameters(tool.parameters), "strict": False}
                for tool in request.tools
            ]
            if not request.may_call_tools:
                body["tool_choice"] = "none"
        if constrain and request.shape:
            body["text"] = {"format": {"type": "json_schema", **openai_format(request.shape)}}
        if stream:
            body["stream"] = True
        return body

    def _items(self, turn: UserTurn | ModelReply | ToolOutput) -> list[Json]:
        if isinstance(turn, ToolOutput):
            output = [_part(turn.text), *map(_part, turn.images)] if turn.images else turn.text
            return [{"type": "function_call_output", "call_id": turn.call_id, "output": output}]
        if isinstance(turn, UserTurn):
            return [{"role": "user", "content": [_part(part) for part in turn.parts] if turn.images else turn.text}]
        if native := self.native_of(turn):
            ids = (call.id for call in turn.tool_calls)
            return [item | {"call_id": next(ids)} if item["type"] == "function_call" else item for item in native]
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

    @override
    def read(self, response: Json, body: Json) -> ModelReply:
        if response.get("status") in ("failed", "cancelled"):
            raise reported_error("the response failed")
        items = response["output"]
        messages = [item for item in items if item["type"] == "message"]
        answers = [item for item in messages if item.get("phase") != "commentary"] or messages
        parts = [part for item in answers for part in item.get("content") or ()]
        why = (response.get("incomplete_details") or {}).get("reason")
        refused = why == "content_filter" or any(part["type"] == "refusal" for part in parts)
        text = "".join(part.get("text") or part.get("refusal") or "" for part in parts)
        usage = response.get("usage") or {}
        # Nothing is stored there, so thinking that is not in its item cannot be referred to again.
        is_lost = any(
            item["type"] == "reasoning" and not (item.get("encrypted_content") or item.get("content")) for item in items
        )
        has_state = not is_lost and any(item["type"] == "reasoning" or item.get("phase") for item in items)
        details = usage.get("input_tokens_details") or {}
        return ModelReply(
            text=f"{why}; {text}".removesuffix("; ") if why == "content_filter" else text,
            tool_calls=tuple(
                tool_call(item.get("call_id"), item.get("name"), item.get("arguments"))
                for item in items
                if item["type"] == "function_call"
            ),
            stop=stop_reason(refused=refused, cut_short=response.get("status") == "incomplete"),
            native=self.tag_native(items) if has_state else None,
            **counted(
                usage.get("input_tokens"),
                usage.get("output_tokens"),
                details.get("cached_tokens"),
                details.get("cache_write_tokens"),
            ),
        )

    @override
    async def read_stream(self, events: AsyncIterator[Json], on_text: OnText) -> Json | None:
        items, response = [], None
        async for event in events:
            if event["type"] == "response.output_text.delta":
                on_text(well_formed(event["delta"]))
            elif event["type"] == "response.output_item.done":  # only here is encrypted reasoning sure to be whole
                items.append(event["item"])
            elif event["type"] in ENDINGS:
                response = event["response"] | ({"output": items} if items else {})
        return response


def _part(part: str | Image) -> Json:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    return {"type": "input_image", "image_url": part.url, "detail": "auto"}
