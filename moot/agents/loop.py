"""The one agent loop: call the model, run the tools it asks for, and repair its answer until it is usable."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from moot.agents.checks import check_reply
from moot.agents.conversation import Conversation
from moot.agents.toolwork import ToolWork
from moot.errors import StepError
from moot.messages import Message, ModelReply, Quote, ToolCall, ToolResult
from moot.shapes import Shape

REPAIRS = 2
REMIND_EVERY = 10  # turns
CUT_MARK = "\n\n[This reply was cut off at the output limit.]"


class Unusable(Exception):
    """A reply that cannot stand. `request` asks the model for a better one, at most `patience` times."""

    def __init__(self, problem: str, request: str, patience: int = REPAIRS, *, needs_tools: bool = False) -> None:
        super().__init__(problem)
        self.request, self.patience, self.needs_tools = request, patience, needs_tools


class Loop:
    """One conversation about the job, with native tool calls. `name` tells it from the job's other ones."""

    def __init__(
        self,
        work: ToolWork,
        name: str = "",
        *,
        offer_tools: bool = True,
        preface: str = "",
        brief: Sequence[Quote] = (),
    ) -> None:
        self.work, self.job = work, work.job
        self.talk = Conversation(
            self.job, work.agent.model, work.schemas if offer_tools else (), name, work.agent.memory
        )
        self.talk.add("system", "\n\n".join(filter(None, [self.job.run.fill(work.agent.system), preface])))
        task = self.job.task
        self._brief = brief or (*task.body.sees, *task.body.delivered, *work.recalled, Quote(id=task.id))

    async def answer(self, *request: str | Quote, tools: bool = True) -> Any:
        """The job's own answer: of its type, and passed by the agent's checks."""
        return await self.reply(*request, shape=self.job.shape, tools=tools, answers=lambda value: value)

    async def reply(
        self,
        *request: str | Quote,
        shape: Shape | None = None,
        tools: bool = False,
        answers: Callable[[Any], Any] | None = None,
    ) -> Any:
        """A usable reply. `answers` takes the job's answer out of it, if it holds that."""
        self.talk.add("user", *self._brief, *request, shape.instruction if shape else "")
        self.talk.request = "" if self._brief else "\n".join(part for part in request if isinstance(part, str))
        self._brief, repairs = (), 0
        while True:
            tools = tools and self.work.open
            self.last = reply = await self.next(shape, tools)
            if tools and reply.body.stop == "end" and (asked := self.calls(reply.body)):
                results, last_word = await self.work.serve(reply, *asked)
                if results:
                    self.report(reply, results)
                if not last_word and self.talk.turns % REMIND_EVERY == 0:
                    self.talk.remind()
                self.talk.add("user", last_word)
                continue
            if reply.body.text.strip() and reply.body.stop == "end":
                self.talk.add("assistant", reply.body.text if reply.body.tool_calls else Quote(id=reply.id))
            try:
                value = self._accept(reply.body, shape, last_chance=repairs > 0)
                return await self._checked(reply, answers(value)) if answers else value
            except Unusable as flaw:
                if repairs >= flaw.patience + self.job.retrials * (REPAIRS + 1):
                    raise StepError(f"{self.job.agent} gave no usable reply: {flaw}") from None
                repairs += 1
                tools = tools and flaw.needs_tools  # without them, every server can hold the reply to its schema
                self.talk.add("user", flaw.request)

    async def next(self, shape: Shape | None, tools: bool) -> Message[ModelReply]:
        return await self.talk.next(shape, may_call_tools=tools)

    def calls(self, reply: ModelReply) -> tuple[Sequence[ToolCall], str] | None:
        """The calls that a reply asks for, and its reason."""
        return (reply.tool_calls, reply.text) if reply.tool_calls else None

    def report(self, reply: Message[ModelReply], results: Sequence[Message[ToolResult]]) -> None:
        self.talk.add("assistant", Quote(id=reply.id))
        self.talk.add("tool", *(Quote(id=result.id) for result in results))

    def final_text(self, reply: ModelReply) -> str:
        return reply.text.strip()

    def _accept(self, reply: ModelReply, shape: Shape | None, *, last_chance: bool) -> Any:
        job = self.job
        if reply.stop == "refusal":
            why = reply.text.strip()[:200] or "no reason given"
            raise Unusable(f"the model refused ({why})", "Answer if you can.", patience=0)
        text = self.final_text(reply)
        if reply.stop == "length":
            if last_chance and text and not shape:
                job.stretch.bus.warn(
                    f"{job.agent}'s reply at '{job.task.step}' was cut off; raise the model's max_tokens"
                )
                return text + CUT_MARK
            problem = "it was cut off at the output limit; raise the model's max_tokens"
            request = "Your reply was cut off. Give a complete one that is much shorter."
            raise Unusable(problem, request, patience=1, needs_tools=True)
        if not text and reply.tool_calls:
            raise Unusable("it only called tools", "You cannot call a tool now. Give your answer.", patience=1)
        if not text:
            raise Unusable("it was empty", "Your reply was empty. Give your answer.", patience=1, needs_tools=True)
        try:
            return shape.parse(text) if shape else text
        except ValueError as problem:
            request = f"That reply is not valid: {problem}. Send the corrected JSON object, and nothing else."
            raise Unusable(str(problem), request) from None

    async def _checked(self, reply: Message[ModelReply], value: Any) -> Any:
        if verdict := await check_reply(self.job, self.work.agent.checks, reply, value):
            request = f"That reply was rejected: {verdict.reason}\nSend a new one that mends this."
            raise Unusable(f"the check '{verdict.check}' rejected it: {verdict.reason}", request, needs_tools=True)
        return value
