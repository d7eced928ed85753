"""A run's tree as OpenTelemetry spans, in the GenAI conventions."""

from __future__ import annotations

import logging
import os
from typing import Any

from opentelemetry.trace import Span, SpanKind, StatusCode, Tracer, set_span_in_context

from moot.agents.prompts import render, whole_prompt
from moot.core.messages import Message, ModelReply, Status, Usage, as_text
from moot.journal.bus import Bus
from moot.models.provider import ToolOutput, UserTurn
from moot.views.tree import Event, Tree, Turn

CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
PROVIDERS = {
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "gemini": "gcp.gemini",
    "vertex": "gcp.vertex_ai",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}
FINISH_REASONS = {"end": "stop", "length": "length", "refusal": "content_filter"}

log = logging.getLogger("moot")


class Spans:
    """The spans of a run from where it begins or resumes until it stops. It is given each message as it is stored."""

    def __init__(self, tracer: Tracer, bus: Bus, crew: str) -> None:
        self._tracer, self._bus, self._tree = tracer, bus, Tree()
        self._with_text = os.environ.get(CAPTURE, "").lower() in ("true", "span_only", "span_and_event")
        self._shared = {"gen_ai.conversation.id": bus.task.body.thread or bus.run, "moot.run": bus.run}
        attributes = self._shared | {"gen_ai.operation.name": "invoke_workflow", "gen_ai.workflow.name": crew}
        self._root = tracer.start_span(f"invoke_workflow {crew}", attributes=attributes)
        self._open: dict[str, Span] = {}  # by step
        self._set_text(self._root, "gen_ai.input.messages", [_text_message("user", bus.task.text)])

    def hear(self, message: Message[Any]) -> None:
        """Begin or end the span that this message is about. A failure here is logged, and never stops the run."""
        try:
            for earlier in self._bus.messages[len(self._tree.messages) : message.seq - 1]:  # from before a resume
                self._tree.add(earlier)
            if event := self._tree.add(message):
                self._trace(event)
        except Exception:
            log.exception("tracing failed in run %s", message.run)

    def end(self, _: object) -> None:
        """End every span that is still open, since the run has stopped."""
        last = self._bus.messages[-1].body
        ending = last if isinstance(last, Status) else Status(status="interrupted")
        for span in reversed(self._open.values()):
            span.set_attribute("moot.unfinished", True)
            span.end()
        self._root.set_attribute("moot.status", ending.status)
        if ending.status == "failed":
            self._fail(self._root, "failed", ending.reason)
        elif ending.status == "done":
            self._set_text(self._root, "gen_ai.output.messages", [_answer_message(as_text(ending.output))])
        self._root.end()

    def _trace(self, event: Event) -> None:
        message = event.message
        match message.kind:
            case "task":
                self._span_of(event.turn, message.at)
            case "reply" if span := self._open.pop(message.step, None):
                self._set_text(span, "gen_ai.output.messages", [_answer_message(message.text)])
                span.end(_nanoseconds(message.at))
            case "model_call":
                self._begin_model_call(event)
            case "model_reply" if event.call:
                self._end_model_call(message, event.call.usage)
            case "tool_call":
                span = self._begin_tool_call(event, message.body.id)
                self._set_text(span, "gen_ai.tool.call.arguments", message.body.arguments)
                if message.body.unasked:  # which may name a file
                    self._set_text(span, "moot.unasked", message.body.unasked)
            case "commitment":
                self._span_of(event.turn, message.at).set_attribute("moot.planned", as_text(message.body.calls))
            case "tool_result":
                self._end_tool_call(event)
            case "approval" | "decision" | "warning":
                self._root.add_event(f"moot.{message.kind}", {"moot.step": message.step}, _nanoseconds(message.at))

    def _span_of(self, turn: Turn, at: float) -> Span:
        """A turn's span, begun now if it has none: after a resume, a turn that was under way gets a new one."""
        if not (turn.parent and turn.task):
            return self._root
        if turn.step not in self._open:
            parent = self._open.get(turn.step.delegating_call or "") or self._span_of(turn.parent, at)
            span = self._begin(turn.task, parent, at, "invoke_agent", turn.agent, {"gen_ai.agent.name": turn.agent})
            self._set_text(span, "gen_ai.input.messages", [_text_message("user", turn.task.text)])
        return self._open[turn.step]

    def _begin_model_call(self, event: Event) -> None:
        call = event.message
        provider, _, model = call.body.model.partition(":")
        attributes = {"gen_ai.provider.name": PROVIDERS.get(provider, provider), "gen_ai.request.model": model}
        span = self._begin(call, self._span_of(event.turn, call.at), call.at, "chat", model, attributes)
        span.set_attribute("moot.calls", 1)  # until its reply says otherwise
        if self._with_text:
            system, turns = render(whole_prompt(call, self._bus.by_id), self._bus.by_id)
            self._set_text(span, "gen_ai.system_instructions", _text_message("system", system)["parts"])
            self._set_text(span, "gen_ai.input.messages", list(map(_chat_message, turns)))

    def _end_model_call(self, message: Message[ModelReply], usage: Usage) -> None:
        span, reply = self._open.pop(message.step), message.body
        if reply.usage:
            counts = {
                "moot.calls": usage.calls,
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
            self._set_text(span, "gen_ai.output.messages", [_chat_message(reply) | {"finish_reason": finish}])
        span.end(_nanoseconds(message.at))

    def _begin_tool_call(self, event: Event, id: str) -> Span:
        message, name = event.message, event.message.body.name
        attributes = {"gen_ai.tool.name": name, "gen_ai.tool.call.id": id, "gen_ai.tool.type": "function"}
        return self._begin(message, self._span_of(event.turn, message.at), message.at, "execute_tool", name, attributes)

    def _end_tool_call(self, event: Event) -> None:
        message, result = event.message, event.message.body
        if message.step not in self._open:  # the guard refused it, or it began before a resume
            self._begin_tool_call(event, result.call_id)
        span = self._open.pop(message.step)
        if result.error:
            self._fail(span, result.error, result.text)
        else:
            self._set_text(span, "gen_ai.tool.call.result", result.text)
        span.end(_nanoseconds(message.at))

    def _begin(
        self, message: Message[Any], parent: Span, at: float, operation: str, name: str, attributes: dict[str, Any]
    ) -> Span:
        own = {"gen_ai.operation.name": operation, "moot.step": message.step, "moot.labels": message.labels}
        kind = SpanKind.CLIENT if operation == "chat" else SpanKind.INTERNAL
        if earlier := self._open.pop(message.step, None):  # an attempt that left no outcome
            earlier.end(_nanoseconds(at))
        context, attributes = set_span_in_context(parent), self._shared | own | attributes
        span = self._tracer.start_span(f"{operation} {name}", context, kind, attributes, start_time=_nanoseconds(at))
        self._open[message.step] = span
        return span

    def _set_text(self, span: Span, key: str, content: Any) -> None:
        if self._with_text:
            span.set_attribute(key, as_text(content))

    def _fail(self, span: Span, kind: str, words: str | None) -> None:
        span.set_attribute("error.type", kind)
        span.set_status(StatusCode.ERROR, words if self._with_text else None)  # an error may quote a message


def _chat_message(turn: UserTurn | ModelReply | ToolOutput) -> dict[str, Any]:
    if isinstance(turn, UserTurn):
        return _text_message("user", *(part if isinstance(part, str) else "[an image]" for part in turn.parts))
    if isinstance(turn, ToolOutput):
        return {"role": "tool", "parts": [{"type": "tool_call_response", "id": turn.call_id, "response": turn.text}]}
    calls = [{"type": "tool_call", **vars(call)} for call in turn.tool_calls]
    return {"role": "assistant", "parts": [*_text_message("assistant", turn.text)["parts"], *calls]}


def _text_message(role: str, *texts: str) -> dict[str, Any]:
    return {"role": role, "parts": [{"type": "text", "content": text} for text in texts if text]}


def _answer_message(text: str) -> dict[str, Any]:
    return _text_message("assistant", text) | {"finish_reason": "stop"}


def _nanoseconds(seconds: float) -> int:
    return int(seconds * 1e9)
