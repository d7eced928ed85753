"""Reads one stretch of a run as OpenTelemetry spans, in the GenAI conventions."""

from __future__ import annotations

import logging
import os
import re
from typing import Any

from opentelemetry.trace import Span, SpanKind, StatusCode, Tracer, set_span_in_context

from moot.agents.prompts import render, whole_prompt
from moot.bus import Bus
from moot.messages import Message, ModelReply, Status, as_text
from moot.models.provider import ToolOutput, UserTurn

CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
PROVIDERS = {"azure": "azure.ai.openai", "bedrock": "aws.bedrock", "gemini": "gcp.gemini"}
FINISH_REASONS = {"end": "stop", "length": "length", "refusal": "content_filter"}

log = logging.getLogger("moot")


class Spans:
    def __init__(self, tracer: Tracer, bus: Bus, crew: str) -> None:
        self._tracer, self._bus = tracer, bus
        self._with_text = os.environ.get(CAPTURE, "").lower() in ("true", "span_only", "span_and_event")
        self._shared = {"gen_ai.conversation.id": bus.task.body.thread or bus.run, "moot.run": bus.run}
        attributes = self._shared | {"gen_ai.operation.name": "invoke_workflow", "gen_ai.workflow.name": crew}
        self._root = tracer.start_span(f"invoke_workflow {crew}", attributes=attributes)
        self._open: dict[str, Span] = {}  # by step
        self._tell(self._root, "gen_ai.input.messages", [_said("user", bus.task.text)])

    def hear(self, message: Message[Any]) -> None:
        try:
            match message.kind:
                case "task":
                    self._begin_turn(message, message.at)
                case "reply":
                    self._end_turn(message)
                case "model_call":
                    self._begin_model_call(message)
                case "model_reply":
                    self._end_model_call(message)
                case "tool_call":
                    span = self._begin_tool_call(message, message.body.name, message.body.id)
                    self._tell(span, "gen_ai.tool.call.arguments", message.body.arguments)
                case "tool_result":
                    self._end_tool_call(message)
                case "approval" | "decision" | "warning":
                    self._root.add_event(f"moot.{message.kind}", {"moot.step": message.step}, _nanoseconds(message.at))
        except Exception:
            log.exception("tracing failed in run %s", message.run)

    def end(self, _: object) -> None:
        last = self._bus.messages[-1].body
        ending = last if isinstance(last, Status) else Status(status="interrupted")
        for span in reversed(self._open.values()):
            span.set_attribute("moot.unfinished", True)
            span.end()
        self._root.set_attribute("moot.status", ending.status)
        if ending.status == "failed":
            self._fail(self._root, "failed", ending.reason)
        elif ending.status == "done":
            self._tell(self._root, "gen_ai.output.messages", [_answered(as_text(ending.output))])
        self._root.end()

    def _begin_turn(self, task: Message[Any], at: float) -> Span:
        span = self._begin(task, at, "invoke_agent", task.to or "", {"gen_ai.agent.name": task.to})
        self._tell(span, "gen_ai.input.messages", [_said("user", task.text)])
        return span

    def _end_turn(self, reply: Message[Any]) -> None:
        if span := self._open.pop(reply.step, None):
            self._tell(span, "gen_ai.output.messages", [_answered(reply.text)])
            span.end(_nanoseconds(reply.at))

    def _begin_model_call(self, call: Message[Any]) -> None:
        provider, _, model = call.body.model.partition(":")
        attributes = {"gen_ai.provider.name": PROVIDERS.get(provider, provider), "gen_ai.request.model": model}
        span = self._begin(call, call.at, "chat", model, attributes, SpanKind.CLIENT)
        if self._with_text:
            system, turns = render(whole_prompt(call, self._bus.by_id), self._bus.by_id)
            self._tell(span, "gen_ai.system_instructions", [{"type": "text", "content": system}] * bool(system))
            self._tell(span, "gen_ai.input.messages", list(map(_turn, turns)))

    def _end_model_call(self, message: Message[ModelReply]) -> None:
        span, reply = self._open.pop(message.step), message.body
        if usage := reply.usage:
            counts = {
                "gen_ai.usage.input_tokens": usage.input_tokens,
                "gen_ai.usage.output_tokens": usage.output_tokens,
                "gen_ai.usage.cache_read.input_tokens": reply.cache_read_tokens,
                "gen_ai.usage.cache_creation.input_tokens": reply.cache_write_tokens,
            }
            span.set_attributes(counts | ({} if usage.usd is None else {"moot.usd": usage.usd}))
        if reply.error:
            self._fail(span, "model_error", reply.error)
        else:
            finish = "tool_call" if reply.tool_calls else FINISH_REASONS[reply.stop]
            span.set_attribute("gen_ai.response.finish_reasons", [finish])
            self._tell(span, "gen_ai.output.messages", [_turn(reply) | {"finish_reason": finish}])
        span.end(_nanoseconds(message.at))

    def _begin_tool_call(self, message: Message[Any], name: str, id: str) -> Span:
        attributes = {"gen_ai.tool.name": name, "gen_ai.tool.call.id": id, "gen_ai.tool.type": "function"}
        return self._begin(message, message.at, "execute_tool", name, attributes)

    def _end_tool_call(self, message: Message[Any]) -> None:
        result = message.body
        if message.step not in self._open:  # the guard refused it, or it began in an earlier stretch
            self._begin_tool_call(message, result.name, result.call_id)
        span = self._open.pop(message.step)
        if result.error:
            self._fail(span, result.error, result.text)
        else:
            self._tell(span, "gen_ai.tool.call.result", result.text)
        span.end(_nanoseconds(message.at))

    def _begin(
        self,
        message: Message[Any],
        at: float,
        operation: str,
        name: str,
        attributes: dict[str, Any],
        kind: SpanKind = SpanKind.INTERNAL,
    ) -> Span:
        own = {"gen_ai.operation.name": operation, "moot.step": message.step, "moot.labels": message.labels}
        parent = set_span_in_context(self._around(message.step, at))
        if earlier := self._open.pop(message.step, None):  # an attempt that left no outcome
            earlier.end(_nanoseconds(at))
        span = self._open[message.step] = self._tracer.start_span(
            f"{operation} {name}", parent, kind, self._shared | own | attributes, start_time=_nanoseconds(at)
        )
        return span

    def _around(self, step: str, at: float) -> Span:
        """After a resume, a turn that was under way gets a new span."""
        for cut in reversed([found.start() for found in re.finditer("[/#]", step) if found.start()]):
            if step[:cut] in self._open:
                return self._open[step[:cut]]
            if task := self._bus.find("task", step[:cut]):
                return self._begin_turn(task, at)
        return self._root

    def _tell(self, span: Span, key: str, content: Any) -> None:
        if self._with_text:
            span.set_attribute(key, as_text(content))

    def _fail(self, span: Span, kind: str, words: str | None) -> None:
        span.set_attribute("error.type", kind)
        span.set_status(StatusCode.ERROR, words if self._with_text else None)  # an error may quote a message


def _turn(turn: UserTurn | ModelReply | ToolOutput) -> dict[str, Any]:
    if isinstance(turn, UserTurn):
        return _said("user", *(part if isinstance(part, str) else "[an image]" for part in turn.parts))
    if isinstance(turn, ToolOutput):
        return {"role": "tool", "parts": [{"type": "tool_call_response", "id": turn.call_id, "response": turn.text}]}
    calls = [{"type": "tool_call", **vars(call)} for call in turn.tool_calls]
    return {"role": "assistant", "parts": [*_said("assistant", turn.text)["parts"], *calls]}


def _said(role: str, *texts: str) -> dict[str, Any]:
    return {"role": role, "parts": [{"type": "text", "content": text} for text in texts if text]}


def _answered(text: str) -> dict[str, Any]:
    return _said("assistant", text) | {"finish_reason": "stop"}


def _nanoseconds(seconds: float) -> int:
    return int(seconds * 1e9)
