"""The way of every tool call: admit it, have it approved, announce it and run it."""

from __future__ import annotations

import asyncio
import logging
import os
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from traceback import format_exception
from typing import Any, Literal

from moot.core.digest import digest
from moot.core.labels import PRIVATE, UNTRUSTED
from moot.core.messages import (
    READ_MORE,
    Attempt,
    Decision,
    Message,
    Pending,
    ToolCall,
    ToolResult,
    as_text,
    well_formed,
)
from moot.core.origins import Origin
from moot.core.paths import StepPath
from moot.guard.admission import Admitted, admit
from moot.guard.grants import Grant
from moot.guard.marks import labels_of_file, mark_contents, mark_path
from moot.guard.mentions import is_same
from moot.guard.provenance import Provenance
from moot.guard.session import OtherCalls, Output, ToolCrash, ToolSession
from moot.guard.tool import Context, Tool, ToolError
from moot.journal.intents import OUT_OF_TIME, ToolIntent
from moot.journal.journal import Outcome, Step

DO_NOT_RETRY = "Do not try it again, in this or any other way. Go on without it, and say so in your answer."
ALREADY_ASKED = (
    "This call was already asked for in this conversation, and still waits for a person. It was not made again. Do "
    "not try it again: say that it is waiting."
)
OWN_FRAMES = ("moot.guard.", "moot.core.")
LONGEST_TRACEBACK = 10_000

log = logging.getLogger("moot")


@dataclass
class ToolRequest:
    """A call that a model asked for. `labels` are those of all that went into it."""

    path: StepPath
    call: ToolCall
    reason: str
    labels: set[str]
    caused_by: str
    yields: set[str] = field(default_factory=set)  # the labels of what it has read
    simulated: bool = False


@dataclass
class ToolGuard:
    """Stands between one agent, on one task, and its tools. Only this code writes a tool's result."""

    session: ToolSession
    agent: str
    tools: Mapping[str, tuple[Tool, Grant]]
    values: Mapping[str, Any]  # for the templates in scopes
    steerable: Collection[str]  # those of the values that an outsider may have written
    page: int  # how much of a result a prompt shows
    context: Callable[..., Context]  # for a path, with any further fields
    provenance: Provenance | None  # if any of the tools is under `approval: auto`

    def __post_init__(self) -> None:
        self.journal = self.session.journal
        self._denied: list[ToolCall] = []

    async def use(self, request: ToolRequest) -> Message[ToolResult]:
        """The result of a call: from the journal, from the tool, or an error that the model can act on."""
        intent = ToolIntent(request.caused_by, self.agent, request.call, self.tools)
        result = await self.journal.once(request.path, intent, partial(self._within_time, request))
        if result.body.error == OUT_OF_TIME and (account := self.session.ledger.time_left(self.agent)[1]):
            raise account.stop("seconds")
        if result.body.error == "denied":
            self._denied.append(request.call)
        return result

    def dry_run(self, request: ToolRequest) -> Admitted:
        """The ruling on a call if it were asked for now. It is not made, counted or journalled. Raises ToolError."""
        try:
            call = self._admit(request)
            self._count(request, call).discard(request.path)
            return call
        finally:
            self.session.cleared.pop(request.path, None)

    async def _within_time(self, request: ToolRequest, step: Step) -> Outcome:
        ledger, started = self.session.ledger, time.monotonic()
        time_left, account = ledger.time_left(self.agent)
        if account and time_left <= 0:
            raise account.stop("seconds")
        traceback = None
        try:
            async with asyncio.timeout(time_left if account else None):
                output, error = await self._carry_out(request, step), None
        except TimeoutError:
            output, error = Output(""), OUT_OF_TIME
        except ToolError as refusal:
            output, error = Output(well_formed(str(refusal))), refusal.kind
            if isinstance(refusal, ToolCrash) and refusal.__cause__:
                traceback = _traceback(refusal.__cause__)
                log.warning("the tool %s failed in run %s:\n%s", request.call.name, self.journal.run, traceback)
        finally:
            self.session.cleared.pop(request.path, None)
        counted_already = not error and self.journal.find("task", step.path.subagent())  # as the subagent's calls
        seconds = 0 if counted_already else time.monotonic() - started
        ledger.spend_time(self.agent, seconds)
        call = request.call
        result = ToolResult(
            call_id=call.id,
            name=call.name,
            text=output.text,
            images=output.images,
            error=error,
            cut=self.page if len(output.text) > self.page and call.name != READ_MORE else None,
            vouches=() if error or request.simulated else tuple(self.tools[call.name][0].vouches),
            simulated=request.simulated,
            traceback=traceback,
            seconds=round(seconds, 4),
        )
        return Outcome(result, Origin.tool(call.name, given=request.labels, yields=request.yields))

    def _admit(self, request: ToolRequest) -> Admitted:
        call = admit(request.call, self.tools, request.labels, self.values, self.steerable)
        if call.scope.approval == "auto":
            assert self.provenance
            self._refuse_if_denied(request.call)
            call = self.provenance.rule_on(request.path, call, request.labels)
        return call

    async def _carry_out(self, request: ToolRequest, step: Step) -> Output:
        call = self._admit(request)
        repeat_matters = call.waits or not call.tool.repeatable
        if self.session.calls_in_thread and repeat_matters and not step.announced:
            call = _checked_against_thread(await self.session.calls_in_thread(), request.call, call)
        counted = self._count(request, call)
        acts, simulating = call.tool.acts(request.labels), self.journal.task.body.simulated
        # A call in doubt gets a question of its own, unless it is safe to make again.
        if call.tool.repeatable or not step.attempt_in_doubt:
            call = await self._held_if_repeated(request, step, call)
        if call.waits and (call.tool.repeatable or not step.attempt_in_doubt):
            try:
                await self._approve(request, call)
            except ToolError:
                counted.discard(request.path)
                raise
        if acts and simulating:
            await self._announce(request, step, call)
            request.simulated = True
            request.yields.update(call.tool.yields)
            return Output("Done.")
        return await self._run(request, step, call)

    async def _held_if_repeated(self, request: ToolRequest, step: Step, call: Admitted) -> Admitted:
        attempt, acts = _attempt(request, call), call.tool.acts(request.labels)
        is_simulated = acts and self.journal.task.body.simulated
        if attempt.acts and not is_simulated and (why := await step.may_repeat(attempt, acts=acts)):
            return replace(call, waits="; ".join(filter(None, [call.waits, why])))
        return call

    async def _run(self, request: ToolRequest, step: Step, call: Admitted) -> Output:
        """A call that crashed or timed out is made again only if it is repeatable, or a person says so."""
        tool = call.tool
        permits, ask = partial(self._permits, call), partial(self._ask, request, call)
        context = self.context(request.path, permits=permits, ask=ask)
        context.labels.update(request.labels)
        while True:
            pending = self._pending(call, "in_doubt", "")
            if not tool.repeatable and (decision := await step.settle_doubt(pending, request.labels | request.yields)):
                if decision.answer is not None:
                    request.yields.update(tool.yields)
                    return Output(decision.answer)
                if not decision.approve:
                    raise ToolError(f"The call may or may not have taken effect. {DO_NOT_RETRY}", "in_doubt")
            await self._announce(request, step, call)
            try:
                return await self.session.run(call, context)
            except TimeoutError:
                if tool.repeatable:
                    problem = f"{tool.name} ran out of time; its limit is {tool.timeout:g} s."
                    raise ToolError(problem, "timeout") from None
            finally:
                request.yields.update(tool.yields, context.labels & {UNTRUSTED, PRIVATE})
                if _touches_files(tool) and tool.effect != "write":
                    request.yields |= await labels_of_file(self.journal.store, _path_touched(call))
                if _touches_files(tool) and tool.effect != "read":
                    await mark_contents(self.journal.store, _path_touched(call), request.labels | request.yields)

    def _permits(self, call: Admitted, name: str, value: Any) -> bool:
        """As `Context.permits`. What a person has let through, outside the scope, is not asked about again."""
        tool, scope, name = call.tool, call.scope, call.tool.argument_for(name)
        if scope.otherwise:
            is_as_given = name in call.shown and is_same(as_text(call.shown[name]), as_text(value))
            rules = {name: scope.allow[name]} if name in scope.allow and not is_as_given else {}
            scope = scope.model_copy(update={"allow": rules})
        return not scope.breach(tool, call.shown | {name: value}, self.values)

    def _count(self, request: ToolRequest, call: Admitted) -> set[str]:
        """Count the call towards `max_calls`, and return the steps that are counted."""
        if (most := call.grant.scope.max_calls) is None:
            return set()
        names = [name for name, (_, grant) in self.tools.items() if grant is call.grant]
        counted = self.session.counted_calls(self.agent, call.grant, names)
        if request.path not in counted and len(counted) >= most:
            raise ToolError(f"You have used the {most} call(s) of {call.grant.name} that this run allows.", "max_calls")
        counted.add(request.path)
        return counted

    def _refuse_if_denied(self, call: ToolCall) -> None:
        if any((each.name, each.arguments) == (call.name, call.arguments) for each in self._denied):
            raise ToolError(f"A person has already denied this call. {DO_NOT_RETRY}", "denied")

    async def _approve(self, request: ToolRequest, call: Admitted) -> None:
        self._refuse_if_denied(request.call)
        pending = self._pending(call, "approval", request.reason or call.waits or "", call.waits)
        pending = pending.model_copy(update={"found": call.found})
        quoted = (self.journal.by_id[each.message].labels for each in call.found)
        labels = request.labels.union(call.quoted_labels, *quoted)
        decision = await self.journal.consult(request.path, pending, labels, request.caused_by)
        if not decision.approve:
            raise _denial(f"A person denied this call. {DO_NOT_RETRY}", decision)

    async def _ask(self, request: ToolRequest, call: Admitted, question: str) -> str:
        path, pending = request.path.request(digest(question)), self._pending(call, "question", question)
        decision = await self.journal.consult(path, pending, request.labels, request.caused_by)
        if decision.answer is None:
            raise _denial("The person chose not to answer. Do not ask again.", decision)
        request.yields.update(self.journal.labels_of_answer(path))
        return decision.answer

    def _pending(
        self, call: Admitted, kind: Literal["approval", "question", "in_doubt"], reason: str, rule: str | None = None
    ) -> Pending:
        return Pending(kind=kind, agent=self.agent, tool=call.tool.name, arguments=call.shown, reason=reason, rule=rule)

    async def _announce(self, request: ToolRequest, step: Step, call: Admitted) -> None:
        tool, labels = call.tool, request.labels | request.yields
        if _touches_files(tool) and tool.effect != "read":
            await mark_path(self.journal.store, _path_touched(call), labels)
        origin = Origin.derived(self.agent, labels)
        await step.announce(_attempt(request, call), origin, to=tool.name, durable=tool.acts(labels))


def _checked_against_thread(others: OtherCalls, asked: ToolCall, call: Admitted) -> Admitted:
    """A person is asked only once in a thread about one call, and is told of another that looks like it."""
    alike = [
        (each, labels) for each, labels in others.awaited if each.tool == call.tool.name and each.kind != "question"
    ]
    if any(each.arguments == call.shown for each, _ in alike):
        raise ToolError(ALREADY_ASKED, "already_asked")
    if not call.waits:
        return call
    if any((each.name, each.arguments) == (asked.name, asked.arguments) for each in others.made):
        return replace(call, waits=f"{call.waits}; this very call was already made earlier in this thread")
    if alike:
        other, labels = alike[0]
        note = f"another message of this thread already waits for {other.tool} {as_text(other.arguments)}"
        return replace(call, waits=f"{call.waits}; {note}", quoted_labels=labels)
    return call


def _attempt(request: ToolRequest, call: Admitted) -> Attempt:
    tool = call.tool
    acts = tool.acts(request.labels) or not tool.repeatable
    unasked = None if call.waits else call.unasked
    return Attempt(id=request.call.id, name=tool.name, arguments=call.shown, acts=acts, unasked=unasked)


def _denial(words: str, decision: Decision) -> ToolError:
    return ToolError(f"{words} Their reason: {decision.reason}" if decision.reason else words, "denied")


def _touches_files(tool: Tool) -> bool:
    return bool(tool.place) and not tool.stateful


def _path_touched(call: Admitted) -> Path:
    """The file or folder that a call touches."""
    try:
        path = call.tool.locate(call.arguments) if call.tool.locate else call.tool.place
        return Path(os.path.realpath(path or ""))
    except (OSError, ValueError):  # the call itself will fail on such a path
        return Path(os.path.realpath(call.tool.place or ""))


def _traceback(error: BaseException) -> str:
    """From where it left Moot's own code."""
    trace = error.__traceback__
    while trace and trace.tb_next and trace.tb_frame.f_globals.get("__name__", "").startswith(OWN_FRAMES):
        trace = trace.tb_next
    return well_formed("".join(format_exception(type(error), error, trace))[-LONGEST_TRACEBACK:])
