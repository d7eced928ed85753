"""A run's messages as AG-UI's events. A client checks their order, so all that is opened here is closed."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Iterator, Sequence
from contextlib import aclosing
from typing import Any, NamedTuple

from ag_ui import core as ag
from ag_ui.encoder import EventEncoder

from moot.core.errors import MootError
from moot.core.messages import Message, ToolCall, as_text, plain
from moot.core.paths import StepPath
from moot.core.result import Result, total_usage
from moot.runtime.handle import Handle
from moot.runtime.text import TextStream, Withdrawn, words_in, words_so_far
from moot.server.ag_ui.interrupts import interrupt_for
from moot.server.privacy import message_for, result_for, unfinished
from moot.server.refusals import error_message
from moot.server.tokens import Caller
from moot.views.tree import Event, Tree

EventIterator = Iterator[ag.BaseEvent]


class Followed(NamedTuple):
    """A run to show, from the message after this `seq`."""

    handle: Handle
    after: int


class Events:
    """The events that answer one request. `field` is the output's field that holds the words for the user."""

    def __init__(self, caller: Caller, given: ag.RunAgentInput, field: str | None) -> None:
        self._caller, self._given, self._field = caller, given, field
        self._messages: list[Any] = list(given.messages)  # the client's list, as it stands, but for an open answer
        self._calls = {call.id for each in given.messages if each.role == "assistant" for call in each.tool_calls or ()}
        self._steps: list[str] = []  # those that are open
        self._answers_begun = 0
        self._answer = ""  # the id of the one that is open
        self._new_messages: list[Message[Any]] = []  # the runs' own, whose usage this request reports

    async def encoded(self, runs: Sequence[Followed]) -> AsyncIterator[bytes]:
        """As server-sent events."""
        encoder = EventEncoder()
        async with aclosing(self._events(runs)) as events:
            async for event in events:
                yield encoder.encode(event).encode()

    async def _events(self, runs: Sequence[Followed]) -> AsyncGenerator[ag.BaseEvent, None]:
        given = self._given
        yield ag.RunStartedEvent(thread_id=given.thread_id, run_id=given.run_id, protocol_version=ag.PROTOCOL_VERSION)
        kept = [each for each in self._messages if not each.id.startswith(f"{given.run_id}/answer-")]
        if len(kept) < len(self._messages):  # a repeated request would add to the text that it was sent before
            self._messages = kept
            yield ag.MessagesSnapshotEvent(messages=kept)
        try:
            results = []
            for handle, after in runs:
                text = TextStream()
                async with aclosing(self._until_it_stops(handle, after, text)) as events:
                    async for event in events:
                        yield event
                result = result_for(self._caller, await handle.result(wait=False))
                results.append(result)
                self._new_messages += result.messages[after:]
                words = words_in(plain(result.output), self._field) if result.status == "done" else ""
                for event in (*self._write(text.end(words)), *self._close(words)):
                    yield event
            # Of a run that went on and one for a new message, the client must hear of one that is not done.
            yield self._ending(next((each for each in reversed(results) if each.status != "done"), results[-1]))
        except MootError as error:  # the output lacks the field, the run was erased, or its store failed
            yield ag.RunErrorEvent(message=error_message(error), code="error")

    async def _until_it_stops(self, handle: Handle, after: int, text: TextStream) -> AsyncGenerator[ag.BaseEvent, None]:
        tree = Tree()
        async with aclosing(handle.manager.watcher.follow(0, None, unstored=["draft"])) as messages:
            async for message in messages:
                events: Iterable[ag.BaseEvent] = ()
                if message.kind == "draft":
                    events = self._write(text.draft(words_so_far(message.body, self._field).strip()))
                elif (shown := message_for(self._caller, message)) and (new := tree.add(shown)) and shown.seq > after:
                    events = (*self._step(new), *self._tool(new))
                for event in events:
                    yield event

    def _step(self, event: Event) -> EventIterator:
        """A step is named by its path, which no other has, so steps may overlap."""
        for turn in reversed(list(event.turn.lineage())):
            is_over, about = bool(turn.reply or turn.failed), {"agent": turn.speaker}
            if not turn.step or turn.step.note:
                continue
            # A token that sees only replies learns of a step as it ends.
            if turn.step not in self._steps and (not is_over or turn.reply is event.message):
                self._steps.append(turn.step)
                yield ag.StepStartedEvent(step_name=turn.step, metadata=about)
            if turn.step in self._steps and is_over:
                self._steps.remove(turn.step)
                yield ag.StepFinishedEvent(step_name=turn.step, metadata=about)

    def _tool(self, event: Event) -> EventIterator:
        message, body = event.message, event.message.body
        id = _call_id(message)
        if message.kind == "tool_call":
            yield from self._announce(id, body.name, body.arguments)
        elif message.kind == "approval" and body.tool and event.step.call.is_internal:  # not a `call` step's
            yield from self._announce(id, body.tool, body.arguments)
        elif message.kind == "tool_result":
            if id not in self._calls:  # the guard refused it
                yield from self._announce(id, body.name, _arguments_of(event))
            result = ag.ToolMessage(id=f"{id}/result", tool_call_id=id, content=body.text)
            self._messages = [*(each for each in self._messages if each.id != result.id), result]
            about = {"error": body.error} if body.error else None
            yield ag.ToolCallResultEvent(
                message_id=result.id, tool_call_id=id, content=body.text, role="tool", metadata=about
            )

    def _announce(self, id: str, name: str, arguments: Any) -> EventIterator:
        """Once for each call, though it may wait for approval in one request and run in the next."""
        if id in self._calls:
            return
        self._calls.add(id)
        call = ag.ToolCall(id=id, function=ag.FunctionCall(name=name, arguments=as_text(arguments)))
        self._messages.append(ag.AssistantMessage(id=id, tool_calls=[call]))
        yield ag.ToolCallStartEvent(tool_call_id=id, tool_call_name=name, parent_message_id=id)
        yield ag.ToolCallArgsEvent(tool_call_id=id, delta=call.function.arguments)
        yield ag.ToolCallEndEvent(tool_call_id=id)

    def _write(self, pieces: list[str]) -> EventIterator:
        for piece in pieces:
            if isinstance(piece, Withdrawn):  # a list without the message is AG-UI's way to take it back
                yield ag.TextMessageEndEvent(message_id=self._answer)
                yield ag.MessagesSnapshotEvent(messages=self._messages)
                self._answer = ""
                continue
            if not self._answer:
                self._answers_begun += 1
                self._answer = f"{self._given.run_id}/answer-{self._answers_begun}"
                yield ag.TextMessageStartEvent(message_id=self._answer, role="assistant")
            yield ag.TextMessageContentEvent(message_id=self._answer, delta=piece)

    def _close(self, words: str) -> EventIterator:
        if self._answer:
            self._messages.append(ag.AssistantMessage(id=self._answer, content=words))
            yield ag.TextMessageEndEvent(message_id=self._answer)
        yield from (ag.StepFinishedEvent(step_name=step, metadata={"unfinished": True}) for step in self._steps[::-1])
        self._answer, self._steps = "", []

    def _ending(self, result: Result) -> ag.BaseEvent:
        used = total_usage(self._new_messages)
        usage = ag.TokenUsage(
            input_tokens=used.input_tokens, output_tokens=used.output_tokens, total_tokens=used.tokens
        )
        about: dict[str, Any] = {"metadata": {"run": result.run}, "usage": [usage]}
        if result.status == "done":
            about |= {"result": plain(result.output), "outcome": ag.RunFinishedSuccessOutcome()}
        elif result.status == "cancelled":
            about["outcome"] = ag.RunFinishedCancelledOutcome()
        elif result.status == "waiting" and result.pending:
            about["outcome"] = ag.RunFinishedInterruptOutcome(interrupts=list(self._interrupts(result)))
        else:
            return ag.RunErrorEvent(message=unfinished(result), code=result.status, **about)
        return ag.RunFinishedEvent(thread_id=self._given.thread_id, run_id=self._given.run_id, **about)

    def _interrupts(self, result: Result) -> Iterator[ag.Interrupt]:
        calls = {each.id: _call_id(each) for each in result.messages if each.kind == "approval"}
        for request in result.pending:
            yield interrupt_for(result.run, request, calls[request.id] if calls[request.id] in self._calls else None)


def _call_id(message: Message[Any]) -> str:
    """A model's own ids need not be unique."""
    return f"{message.run}/{StepPath(message.step).call}"


def _arguments_of(result: Event) -> Any:
    """What a model gave for a call that never began."""
    replies = (call.end.body for call in result.turn.calls if call.step == result.step.model_call and call.end)
    calls: Iterable[ToolCall] = (call for reply in replies for call in reply.tool_calls)
    return next((call.arguments for call in calls if call.id == result.message.body.call_id), {})
