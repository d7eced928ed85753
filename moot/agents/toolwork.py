"""Serves an agent's tool calls over one task, and takes its tools away when it stops making progress."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from moot.agents.member import Job
from moot.concurrency import gather
from moot.guard.paging import READ_MORE, paging
from moot.guard.toolbox import Toolbox, Wish
from moot.messages import Message, ModelReply, ToolCall, ToolResult
from moot.models.provider import ToolSchema

if TYPE_CHECKING:
    from moot.agents.agent import ModelAgent

IDENTICAL_CALLS = 3


class ToolWork:
    def __init__(self, agent: ModelAgent, job: Job, toolbox: Toolbox) -> None:
        self.agent, self.job, self.toolbox = agent, job, toolbox
        self.schemas: list[ToolSchema] = [grant.shown(tool, job.run.values) for tool, grant in toolbox.tools.values()]
        self.open = bool(self.schemas)
        self._made: Counter[str] = Counter()
        self._errors = self._rounds = 0

    @classmethod
    async def equip(cls, agent: ModelAgent, job: Job) -> ToolWork:
        workshop = job.stretch.workshop
        tools = {name: (tool, grant) for grant in agent.grants for name, tool in (await workshop.tools(grant)).items()}
        if tools:  # offered from the start, since providers bind a model's thinking to its list of tools
            tools[READ_MORE] = paging(workshop.bus, job.task.step, agent.max_result_chars)
        toolbox = Toolbox(workshop, job.agent, tools, job.run.values, job.run._stage.steerable, agent.max_result_chars)
        return cls(agent, job, toolbox)

    async def serve(
        self, reply: Message[ModelReply], calls: Sequence[ToolCall], reason: str
    ) -> tuple[list[Message[ToolResult]], str]:
        """The results of a reply's calls, and what to tell the model if those were its last."""
        self._rounds += 1
        # The same call within one reply counts once: only a loop repeats it turn after turn.
        made = {call.name + json.dumps(call.arguments, sort_keys=True) for call in calls}
        self._made.update(made)
        if any(self._made[call] >= IDENTICAL_CALLS for call in made):
            return [], self._close(f"made the same tool call {IDENTICAL_CALLS} times")
        results = await gather(self.use(reply, n, call, reason) for n, call in enumerate(calls, 1))
        self._errors += sum(result.body.error is not None for result in results)
        if self._errors >= self.agent.max_tool_errors:
            return results, self._close(f"had {self._errors} tool errors")
        if self._rounds >= self.agent.max_turns - 1:
            return results, self._close(f"reached the limit of {self.agent.max_turns} turns")
        return results, ""

    async def use(
        self, reply: Message[ModelReply], number: int, call: ToolCall, reason: str, labels: Collection[str] = ()
    ) -> Message[ToolResult]:
        """`labels` are those of anything put into the arguments since the model wrote them."""
        self.job.stretch.refuse_if_closed()
        wish = Wish(f"{reply.step}.{number}", call, reason.strip(), {*reply.labels, *labels}, reply.id)
        result = await self.toolbox.use(wish)
        self.job.labels.update(result.labels)
        return result

    def _close(self, why: str) -> str:
        self.open = False
        self.job.stretch.bus.warn(f"{self.job.agent} {why} at '{self.job.task.step}', and was asked to report")
        return f"You {why}. Call no more tools. Answer with what you have, and say what is missing."
