"""An agent's exchange with its model over one task. It only grows, and a turn in the journal is never made again."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from moot.agents.calling import Call, call_model
from moot.agents.member import Job
from moot.agents.prompts import render
from moot.messages import Entry, Message, ModelReply, Quote
from moot.models.model import Model
from moot.models.provider import Request, ToolSchema
from moot.shapes import Shape


class Conversation:
    def __init__(self, job: Job, model: Model, tools: Sequence[ToolSchema], name: str = "") -> None:
        self.job, self.model, self.tools, self.name = job, model, tools, name
        self.turns = 0
        self._sent: list[Entry] = []
        self._unsent: list[Entry] = []
        self._cause = job.task.id

    def add(self, role: Literal["system", "user", "assistant", "tool"], *parts: str | Quote) -> None:
        if kept := tuple(part for part in parts if part):
            self._unsent.append(Entry(role=role, parts=kept))

    async def next(self, shape: Shape | None, *, may_call_tools: bool) -> Message[ModelReply]:
        job, bus = self.job, self.job.stretch.bus
        self.turns += 1
        step = f"{job.task.step}#{self.name}{self.turns}"
        reply = bus.find("model_reply", step)
        if reply and reply.caused_by and not reply.body.error:
            # The words that were really sent, which a model's thinking is bound to, even if ours have changed since.
            self._sent += bus.by_id[reply.caused_by].body.prompt
        else:
            if self.turns > 1 or self.name:
                await bus.commit()  # the last reply is paid for, and this call may have to queue
            self._sent += self._unsent
            system, turns = render(self._sent, bus.by_id)
            request = Request(job.agent, system, turns, self.tools, may_call_tools, shape)
            reply = await call_model(Call(job, step, request, tuple(self._unsent), self._cause), self.model)
        self._unsent, self._cause = [], reply.id
        return reply
