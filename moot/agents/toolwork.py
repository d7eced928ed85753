"""Serves an agent's tool calls over one task, and takes its tools away when it stops making progress."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from moot.agents.member import Job
from moot.agents.remembering import Remembering
from moot.concurrency import gather
from moot.guard.grants import Grant
from moot.guard.tool import Tool
from moot.guard.toolbox import Toolbox, Wish
from moot.messages import Message, ModelReply, Quote, ToolCall, ToolResult
from moot.models.provider import ToolSchema

if TYPE_CHECKING:
    from moot.agents.agent import ModelAgent

IDENTICAL_CALLS = 3


class ToolWork:
    def __init__(self, agent: ModelAgent, job: Job, tools: Mapping[str, tuple[Tool, Grant]]) -> None:
        self.agent, self.job = agent, job
        self.recalled: Sequence[Quote] = ()
        self._tools = tools
        self.schemas: list[ToolSchema] = [grant.shown(tool, job.run.values) for tool, grant in tools.values()]
        self.open = bool(self.schemas)
        self._made: Counter[str] = Counter()
        self._errors = self._rounds = 0

    @cached_property
    def memory(self) -> Remembering:
        return Remembering(self.job, self.agent.memory)

    @cached_property
    def toolbox(self) -> Toolbox:
        job, run = self.job, self.job.run
        page = self.agent.max_result_chars
        return Toolbox(job.stretch.workshop, job.agent, self._tools, run.values, run._stage.steerable, page, self)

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
