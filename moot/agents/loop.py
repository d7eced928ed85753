"""The one agent loop: call the model, run the tools it asks for, and repair its answer until it is usable."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from moot.agents.conversation import Conversation
from moot.agents.member import Job
from moot.concurrency import gather
from moot.errors import StepError
from moot.guard.tool import Tool
from moot.guard.toolbox import Toolbox
from moot.messages import Message, ModelReply, Quote, as_text
from moot.models.model import Model
from moot.templates import fill

REPAIRS = 2
IDENTICAL_CALLS = 3
CUT_MARK = "\n\n[This reply was cut off at the output limit.]"


class Unusable(Exception):
    """A reply that cannot stand. `request` asks the model for a better one, at most `patience` times."""

    def __init__(self, problem: str, request: str, patience: int) -> None:
        super().__init__(problem)
        self.request = request
        self.patience = patience


@dataclass(frozen=True)
class ModelAgent:
    description: str
    system: str  # a template
    model: Model
    tools: Mapping[str, Tool]
    subscribes: tuple[str, ...]
    max_turns: int
    max_tool_errors: int

    async def answer(self, job: Job) -> Any:
        talk = Conversation(job, self.model, self.tools)
        talk.add("system", fill(self.system, job.run.values))
        task = job.task.body
        talk.add("user", *task.sees, *task.delivered, Quote(id=job.task.id), job.shape.instruction if job.shape else "")
        work = ToolWork(self, job, talk)
        repairs = 0
        while True:
            reply = await talk.next(may_call_tools=work.open)
            if reply.body.tool_calls and reply.body.stop == "end" and work.open:
                await work.serve(reply)
                continue
            try:
                return accept(job, reply.body, last_chance=repairs > 0)
            except Unusable as flaw:
                if repairs >= flaw.patience + job.retrials * (REPAIRS + 1):
                    raise StepError(f"{job.agent} gave no usable reply: {flaw}") from None
                repairs += 1
                if reply.body.text.strip() and reply.body.stop == "end" and not reply.body.tool_calls:
                    talk.add("assistant", Quote(id=reply.id))
                    work.open = False  # so that every server may hold the next reply to the schema
                talk.add("user", flaw.request)


def accept(job: Job, reply: ModelReply, *, last_chance: bool) -> Any:
    text = reply.text.strip()
    if reply.stop == "refusal":
        raise Unusable(f"the model refused ({text[:200] or 'no reason given'})", "Answer if you can.", patience=0)
    if reply.stop == "length":
        if last_chance and text and not job.shape:
            job.stretch.bus.warn(f"{job.agent}'s reply at '{job.task.step}' was cut off; raise the model's max_tokens")
            return text + CUT_MARK
        problem = "it was cut off at the output limit; raise the model's max_tokens"
        raise Unusable(problem, "Your reply was cut off. Give a complete one that is much shorter.", patience=1)
    if not text and reply.tool_calls:
        raise Unusable("it only called tools", "You cannot call a tool now. Give your answer.", patience=1)
    if not text:
        raise Unusable("it was empty", "Your reply was empty. Give your answer.", patience=1)
    try:
        return job.shape.parse(text) if job.shape else text
    except ValueError as problem:
        request = f"That reply is not valid: {problem}. Send the corrected JSON object, and nothing else."
        raise Unusable(str(problem), request, patience=REPAIRS) from None


class ToolWork:
    """Serves an agent's tool calls, and takes its tools away when it stops making progress."""

    def __init__(self, agent: ModelAgent, job: Job, talk: Conversation) -> None:
        self.agent, self.job, self.talk = agent, job, talk
        stretch = job.stretch
        self.toolbox = Toolbox(stretch.bus, stretch.ledger, job.agent, agent.tools, job.labels, stretch.context)
        self.open = bool(agent.tools)
        self.made: Counter[str] = Counter()
        self.errors = 0

    async def serve(self, reply: Message[ModelReply]) -> None:
        calls = reply.body.tool_calls
        # The same call within one reply counts once: only a loop repeats it turn after turn.
        self.made.update({call.name + as_text(_sorted(call.arguments)) for call in calls})
        if max(self.made.values()) >= IDENTICAL_CALLS:
            return self.close(f"made the same tool call {IDENTICAL_CALLS} times")
        self.job.stretch.refuse_if_closed()
        results = await gather(self.toolbox.use(f"{reply.step}.{n}", call, reply) for n, call in enumerate(calls, 1))
        self.talk.add("assistant", Quote(id=reply.id))
        self.talk.add("tool", *(Quote(id=result.id) for result in results))
        self.errors += sum(result.body.error is not None for result in results)
        if self.errors >= self.agent.max_tool_errors:
            self.close(f"had {self.errors} tool errors")
        elif self.talk.turns >= self.agent.max_turns - 1:
            self.close(f"reached the limit of {self.agent.max_turns} turns")
        return None

    def close(self, why: str) -> None:
        self.open = False
        self.job.stretch.bus.warn(f"{self.job.agent} {why} at '{self.job.task.step}', and was asked to report")
        self.talk.add("user", f"You {why}. Call no more tools. Answer with what you have, and say what is missing.")


def _sorted(arguments: dict[str, Any] | str) -> Any:
    return sorted(arguments.items()) if isinstance(arguments, dict) else arguments
