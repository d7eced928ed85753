"""An agent's exchange with its model over one task. A turn in the journal is never made again."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from moot.agents.calling import Call, call_model
from moot.agents.compaction import Compactor
from moot.agents.member import Job
from moot.agents.prompts import headed, render
from moot.bus import digest
from moot.memory.settings import Memory
from moot.messages import Entry, Message, ModelCall, ModelReply, Quote
from moot.models.model import Model
from moot.models.provider import Request, ToolSchema
from moot.shapes import Shape

REMINDER_LENGTH = 600
SUM_UP = (
    "Above is the earlier part of an agent's work on its task. It is about to be dropped. Write the summary that the "
    "agent will go on from: what was done, every fact, figure, name and source found that may matter, what failed, "
    "and what remains. Keep all that still matters from an earlier summary. Be brief, and do not do the task."
)


class Conversation:
    """It only grows, until a compaction starts it afresh."""

    def __init__(self, job: Job, model: Model, tools: Sequence[ToolSchema], name: str, memory: Memory | None) -> None:
        self.job, self.model, self.tools, self.name = job, model, tools, name
        self.turns = 0
        self.plan = self.request = ""  # restated, with the task, in each reminder
        self._summary_model = memory and memory.summary and (memory.summary.model or model)
        self._compactor = Compactor(
            job, model, memory.window if memory else None, self._sum_up if self._summary_model else None
        )
        self._sent: list[Entry] = []
        self._unsent: list[Entry] = []
        self._cause = job.task.id

    def add(self, role: Literal["system", "user", "assistant", "tool"], *parts: str | Quote) -> None:
        if kept := tuple(part for part in parts if part):
            self._unsent.append(Entry(role=role, parts=kept))

    def remind(self) -> None:
        self._unsent.append(self._reminder(notes=""))

    async def next(self, shape: Shape | None, *, may_call_tools: bool) -> Message[ModelReply]:
        bus = self.job.stretch.bus
        self.turns += 1
        step = f"{self.job.task.step}#{self.name}{self.turns}"
        reply = bus.find("model_reply", step)
        if not reply or reply.body.error:
            bus.before_work(step, "a model call")
            if self.turns > 1 or self.name:
                await bus.commit()  # the last reply is paid for, and this call may have to queue
            reply = await self._call(step, shape, may_call_tools)
        # The words that were really sent, which a model's thinking is bound to, even if ours have changed since.
        sent: ModelCall = bus.by_id[reply.caused_by or ""].body
        if not sent.fresh:
            bus.compare(step, "prompt", sent.prompt, tuple(self._unsent))
        self._sent = [*(() if sent.fresh else self._sent), *sent.prompt]
        self._unsent, self._cause = [], reply.id
        return reply

    async def _call(self, step: str, shape: Shape | None, may_call_tools: bool) -> Message[ModelReply]:
        entries = [*self._sent, *self._unsent]
        request = Request(
            self.job.agent, *render(entries, self.job.stretch.bus.by_id), self.tools, may_call_tools, shape
        )
        call = Call(self.job, step, request, tuple(self._unsent), self._cause, self._compact)
        if self._compactor.is_due(entries, request):
            await self._compact(call, "")
        reply = await call_model(call, self.model)
        self._compactor.answered(call.request, reply.body)
        return reply

    async def _compact(self, call: Call, complaint: str) -> bool:
        from moot.agents.abilities import notes_of  # whose tools are slow to make

        def request(entries: Sequence[Entry]) -> Request:
            system, turns = render(entries, self.job.stretch.bus.by_id)
            return replace(call.request, system=system, turns=turns)

        if complaint:
            self._compactor.refused(call.request, complaint)
        before = call.prompt if call.fresh else (*self._sent, *call.prompt)
        after = tuple(await self._compactor.compact(before, self._reminder(notes_of(self.job)), request))
        if after != before:
            call.request, call.prompt, call.fresh = request(after), after, True
        return after != before

    def _reminder(self, notes: str) -> Entry:
        parts: list[str | Quote] = [
            *(goal.model_copy(update={"limit": REMINDER_LENGTH}) for goal in self._goals()),
            self.plan and f"Your plan:\n{self.plan}",
            notes and f"Your notes:\n{notes}",
            self.request,
            "Go on with it.",
        ]
        return Entry(role="user", parts=tuple(filter(None, parts)), tag="reminder")

    def _goals(self) -> list[Quote]:
        task, messages = self.job.task, self.job.stretch.bus.by_id
        shown = [quote for quote in task.body.sees if messages[quote.id].kind == "task"]
        return [*shown, Quote(id=task.id, heading="Your task")]

    async def _sum_up(self, entries: Sequence[Entry]) -> str:
        assert self._summary_model
        parts = [headed(part, entry.role) for entry in entries for part in entry.parts]
        # It is shown tool output that the agent's own prompt has already lost.
        parts = [part if isinstance(part, str) else part.model_copy(update={"limit": None}) for part in parts]
        name = f"{self.name}summary-{digest([getattr(part, 'id', part) for part in parts])[:8]}-"
        aside = Conversation(self.job, self._summary_model, (), name, None)
        aside.add("user", *self._goals(), *parts, SUM_UP)
        reply = (await aside.next(None, may_call_tools=False)).body
        await self.job.stretch.bus.commit()
        if reply.stop == "refusal" or not reply.text.strip():
            self.job.stretch.bus.warn(
                f"{self.job.agent} got no summary at '{self.job.task.step}', so old turns are lost"
            )
            return ""
        return reply.text.strip()
