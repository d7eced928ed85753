"""One agent's tools at work on one task: admit, approve, announce, run. Only this code writes a tool's result."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePath
from typing import Any

from moot.bus import digest
from moot.guard.admission import Admitted, admit
from moot.guard.approvals import consult
from moot.guard.folder import places_of
from moot.guard.grants import Grant
from moot.guard.running import run_tool
from moot.guard.tool import Tool, ToolError
from moot.guard.workshop import Workshop
from moot.labels import PRIVATE, UNTRUSTED
from moot.messages import READ_MORE, Decision, Message, Pending, ToolCall, ToolResult, well_formed

# Errors that are no answer: on resume the call is taken up again.
NOT_STARTED, OUT_OF_TIME = "not_started", "out_of_time"
DO_NOT_RETRY = "Do not try it again, in this or any other way. Go on without it, and say so in your answer."


@dataclass
class Wish:
    """A call that a model asked for. `labels` are those of all that went into it, and grow by what it yields."""

    step: str
    call: ToolCall
    reason: str
    labels: set[str]
    caused_by: str
    simulated: bool = False


@dataclass
class Toolbox:
    workshop: Workshop
    agent: str
    tools: Mapping[str, tuple[Tool, Grant]]
    values: Mapping[str, Any]  # for the templates in scopes
    steerable: Collection[str]
    page: int  # how much of a result a prompt shows
    work: Any  # for the tools that work on the agent's own task

    def __post_init__(self) -> None:
        self.bus = self.workshop.bus
        self._denied: list[ToolCall] = []

    async def use(self, wish: Wish) -> Message[ToolResult]:
        """The result of a call: from the journal, from the tool, or an error that the model can act on."""
        result = self.bus.find("tool_result", wish.step)
        if not result or result.body.error in (NOT_STARTED, OUT_OF_TIME):
            self.bus.before_work(wish.step, f"a call of {wish.call.name}")
            result = await self._in_time(wish)
        elif intent := self.bus.find("tool_call", wish.step):
            self.bus.compare(wish.step, "tool", intent.to, intent.to if intent.to in self.tools else "not granted")
        if result.body.error == "denied":
            self._denied.append(wish.call)
        return result

    async def _in_time(self, wish: Wish) -> Message[ToolResult]:
        ledger, started = self.workshop.ledger, time.monotonic()
        time_left, account = ledger.time_left(self.agent)
        if account and time_left <= 0:
            raise account.stop("seconds")
        try:
            async with asyncio.timeout(time_left if account else None):
                text, error = await self._carry_out(wish), None
        except TimeoutError:
            text, error = "", OUT_OF_TIME
        except ToolError as refusal:
            text, error = well_formed(str(refusal)), refusal.kind
        # A subagent's calls have each been counted already.
        seconds = 0 if self.bus.find("task", f"{wish.step}/subagent") and not error else time.monotonic() - started
        ledger.spend_time(self.agent, seconds)
        result = self._post_result(wish, text, error, seconds)
        await self.bus.commit()
        if account and error == OUT_OF_TIME:
            raise account.stop("seconds")
        return result

    async def _carry_out(self, wish: Wish) -> str:
        call = admit(wish.call, self.tools, wish.labels, self.values, self.steerable)
        tool, seats = call.tool, self._take_seat(wish, call)
        if tool.acts(wish.labels) and not self.bus.task.body.simulated and (source := self.bus.fork_of):
            repeats = f"this is a fork of run {source}, which may have made the call already"
            call = replace(call, waits="; ".join(filter(None, [call.waits, repeats])))
        if call.waits and (tool.repeatable or not self._unsettled(wish)):
            try:
                await self._approve(wish, call)
            except ToolError:
                seats.discard(wish.step)
                raise
        context = replace(
            self.workshop.context(wish.step),
            permits=lambda name, value: not call.grant.scope.breach(tool, call.shown | {name: value}, self.values),
            ask=partial(self._ask, wish, call),
            labels=set(wish.labels),
            _work=self.work,
        )
        if self.bus.task.body.simulated and tool.acts(wish.labels):
            await self._announce(wish, call)
            wish.simulated = True
            wish.labels.update(tool.yields)
            return "Done."
        while True:
            if not tool.repeatable and (intent := self._unsettled(wish)):
                why = "the call began, and a crash or timeout left its outcome unknown"
                decision = await self._consult(f"{wish.step}?{intent.id}", wish, call, "in_doubt", why)
                if decision.answer is not None:
                    wish.labels.update(tool.yields)
                    return decision.answer
                if not decision.approve:
                    raise ToolError(f"The call may or may not have taken effect. {DO_NOT_RETRY}", "in_doubt")
            await self._announce(wish, call)
            try:
                return await run_tool(call, context, self.workshop)
            except TimeoutError:
                if tool.repeatable:
                    raise ToolError(
                        f"{tool.name} ran out of time; its limit is {tool.timeout:g} s.", "timeout"
                    ) from None
            finally:
                wish.labels.update(tool.yields, context.labels & {UNTRUSTED, PRIVATE})
                if tool.place and tool.effect != "write":
                    wish.labels |= await self.bus.store.marks(_places(call)[0])

    def _take_seat(self, wish: Wish, call: Admitted) -> set[str]:
        if (most := call.grant.scope.max_calls) is None:
            return set()
        names = [name for name, (_, grant) in self.tools.items() if grant is call.grant]
        seats = self.workshop.seats(self.agent, call.grant, names)
        if wish.step not in seats and len(seats) >= most:
            raise ToolError(f"You have used the {most} call(s) of {call.grant.name} that this run allows.", "max_calls")
        seats.add(wish.step)
        return seats

    async def _approve(self, wish: Wish, call: Admitted) -> None:
        if any((each.name, each.arguments) == (wish.call.name, wish.call.arguments) for each in self._denied):
            raise ToolError(f"A person has already denied this call. {DO_NOT_RETRY}", "denied")
        decision = await self._consult(wish.step, wish, call, "approval", wish.reason or call.waits, call.waits)
        if not decision.approve:
            raise _denial(f"A person denied this call. {DO_NOT_RETRY}", decision)

    async def _ask(self, wish: Wish, call: Admitted, question: str) -> str:
        decision = await self._consult(f"{wish.step}?{digest(question)}", wish, call, "question", question)
        if decision.answer is None:
            raise _denial("The person chose not to answer. Do not ask again.", decision)
        return decision.answer

    async def _consult(
        self, step: str, wish: Wish, call: Admitted, kind: Any, reason: Any, rule: str | None = None
    ) -> Decision:
        request = Pending(
            kind=kind, agent=self.agent, tool=call.tool.name, arguments=call.shown, reason=reason, rule=rule
        )
        return await consult(self.bus, step, request, wish.labels, wish.caused_by)

    def _unsettled(self, wish: Wish) -> Message[Any] | None:
        """The intent of an attempt that may have begun, and has no result."""
        intent, result = self.bus.find("tool_call", wish.step), self.bus.find("tool_result", wish.step)
        return None if intent and result and result.seq > intent.seq and result.body.error == NOT_STARTED else intent

    async def _announce(self, wish: Wish, call: Admitted) -> None:
        tool = call.tool
        if tool.place and tool.effect != "read" and wish.labels:
            await self.bus.store.mark(_places(call), wish.labels)
        intent = ToolCall(id=wish.call.id, name=tool.name, arguments=call.shown)
        self.bus.post(
            "tool_call",
            wish.step,
            intent,
            sender=self.agent,
            to=tool.name,
            labels=wish.labels,
            caused_by=wish.caused_by,
        )
        try:
            await self.bus.commit(durable=tool.acts(wish.labels))
            self.bus.refuse_if_cancelled()
        except BaseException:  # the tool never began, so its outcome is not in doubt
            self._post_result(wish, "", NOT_STARTED)
            raise

    def _post_result(self, wish: Wish, text: str, error: str | None, seconds: float = 0) -> Message[ToolResult]:
        call, intent = wish.call, self.bus.find("tool_call", wish.step)
        cut = self.page if len(text) > self.page and call.name != READ_MORE else None
        outcome: dict[str, Any] = {"text": text, "error": error, "cut": cut, "simulated": wish.simulated}
        result = ToolResult(call_id=call.id, name=call.name, seconds=round(seconds, 4), **outcome)
        cause = intent.id if intent else wish.caused_by
        return self.bus.post(
            "tool_result", wish.step, result, sender=call.name, to=self.agent, labels=wish.labels, caused_by=cause
        )


def _denial(words: str, decision: Decision) -> ToolError:
    return ToolError(f"{words} Their reason: {decision.reason}" if decision.reason else words, "denied")


def _places(call: Admitted) -> list[str]:
    """What a call touches, then each folder above it."""
    try:
        path = PurePath(call.tool.locate(call.arguments) if call.tool.locate else call.tool.place or "")
    except (OSError, ValueError):  # the call itself will fail on such a path
        path = PurePath(call.tool.place or "")
    return places_of(path)
