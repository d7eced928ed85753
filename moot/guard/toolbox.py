"""One agent's tools at work on one task. Only this code writes a tool's result."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from moot.budget import Ledger
from moot.bus import Bus
from moot.concurrency import call_off_loop
from moot.errors import describe
from moot.guard.approvals import consult
from moot.guard.tool import Arguments, Context, Tool
from moot.messages import Message, ModelReply, Pending, ToolCall, ToolResult, as_text, well_formed

# Errors that are no answer: on resume the call is taken up again.
NOT_STARTED, OUT_OF_TIME = "not_started", "out_of_time"


class ToolError(Exception):
    """Raise this from a tool to tell the model what went wrong, in your own words."""

    def __init__(self, message: str, kind: str = "failed") -> None:
        super().__init__(message)
        self.kind = kind


@dataclass
class Toolbox:
    bus: Bus
    ledger: Ledger
    agent: str
    tools: Mapping[str, Tool]
    labels: set[str]
    context: Callable[[str], Context]

    async def use(self, step: str, call: ToolCall, reply: Message[ModelReply]) -> Message[ToolResult]:
        """The result of a call: from the journal, from the tool, or an error that the model can act on."""
        done = self.bus.find("tool_result", step)
        if done and done.body.error not in (NOT_STARTED, OUT_OF_TIME):
            return done
        started = time.monotonic()
        time_left, account = self.ledger.time_left(self.agent)
        if account and time_left <= 0:
            raise account.stop("seconds")
        try:
            async with asyncio.timeout(time_left if account else None):
                text, error = await self._carry_out(step, call, reply), None
        except TimeoutError:
            text, error = "", OUT_OF_TIME
        except ToolError as refusal:
            text, error = str(refusal), refusal.kind
        seconds = time.monotonic() - started
        self.ledger.spend_time(self.agent, seconds)
        result = ToolResult(call_id=call.id, name=call.name, text=well_formed(text), error=error, seconds=seconds)
        message = self._post(step, result, reply)
        await self.bus.commit()
        if account and error == OUT_OF_TIME:
            raise account.stop("seconds")
        return message

    async def _carry_out(self, step: str, call: ToolCall, reply: Message[ModelReply]) -> str:
        tool, arguments = self._admit(call)
        shown = call.arguments if isinstance(call.arguments, dict) else {}
        while True:
            if (intent := self._unsettled_intent(step)) and not tool.repeatable:
                why = "the call began, and a crash or timeout left its outcome unknown"
                doubt = Pending(kind="in_doubt", agent=self.agent, tool=call.name, arguments=shown, reason=why)
                decision = await consult(self.bus, f"{step}?{intent.id}", doubt, self.labels, intent.id)
                if decision.answer is not None:
                    return decision.answer
                if not decision.approve:
                    raise ToolError("The call may or may not have taken effect. Do not try it again.", "in_doubt")
            await self._announce(step, call, reply, durable=tool.effect == "act")
            try:
                return await self._execute(step, tool, arguments)
            except TimeoutError:
                if tool.repeatable:
                    raise ToolError(f"{call.name} did not finish in {tool.timeout:g} seconds.", "timeout") from None

    def _admit(self, call: ToolCall) -> tuple[Tool, Arguments]:
        if call.name not in self.tools:
            raise ToolError(f"There is no tool '{call.name}'. Yours are: {', '.join(self.tools)}.", "unknown_tool")
        tool = self.tools[call.name]
        try:
            if isinstance(call.arguments, str):
                raise ValueError("the arguments are not a JSON object")
            return tool, tool.validate(call.arguments)
        except ValueError as problem:
            takes = ", ".join(tool.parameters.get("properties", ())) or "no arguments"
            raise ToolError(f"{problem}. {call.name} takes: {takes}.", "bad_arguments") from None

    def _unsettled_intent(self, step: str) -> Message[Any] | None:
        intent, result = self.bus.find("tool_call", step), self.bus.find("tool_result", step)
        return None if intent and result and result.seq > intent.seq and result.body.error == NOT_STARTED else intent

    async def _announce(self, step: str, call: ToolCall, reply: Message[ModelReply], *, durable: bool) -> None:
        self.bus.post("tool_call", step, call, sender=self.agent, to=call.name, labels=self.labels, caused_by=reply.id)
        try:
            await self.bus.commit(durable=durable)
            self.bus.refuse_if_cancelled()
        except BaseException:  # the tool never began, so its outcome is not in doubt
            self._post(step, ToolResult(call_id=call.id, name=call.name, error=NOT_STARTED), reply)
            raise

    async def _execute(self, step: str, tool: Tool, arguments: Arguments) -> str:
        if tool.context_parameter:
            arguments = arguments | {tool.context_parameter: self.context(step)}
        async with asyncio.timeout(tool.timeout):
            try:
                return as_text(await call_off_loop(tool.function, **arguments))
            except ToolError:
                raise
            except Exception as error:
                raise ToolError(describe(error)) from error

    def _post(self, step: str, result: ToolResult, reply: Message[ModelReply]) -> Message[ToolResult]:
        cause = self.bus.find("tool_call", step) or reply
        return self.bus.post(
            "tool_result", step, result, sender=result.name, to=self.agent, labels=self.labels, caused_by=cause.id
        )
