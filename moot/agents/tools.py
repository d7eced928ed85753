"""Serves an agent's tool calls over one task, and takes its tools away when it stops making progress."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Collection, Sequence

from moot.agents.injection import StandIn
from moot.agents.member import Job
from moot.core.concurrency import gather
from moot.core.messages import Kept, Message, ModelReply, ToolCall, ToolResult
from moot.core.paths import StepPath
from moot.guard.guard import ToolGuard, ToolRequest

IDENTICAL_CALLS = 3


class AgentTools:
    """It is `open` until the agent repeats itself, or has had `max_turns` turns or `max_errors` errors."""

    def __init__(self, job: Job, guard: ToolGuard, max_turns: int, max_errors: int) -> None:
        self._job, self._guard, self._max_turns, self._max_errors = job, guard, max_turns, max_errors
        self.open = True
        self.stand_in = StandIn(job, guard) if job.journal.task.body.injected else None
        self._made: Counter[str] = Counter()  # each call since something last changed
        self._tried: set[str] = set()
        self._states: dict[str, Kept] = {}  # as its own calls last left them
        self._errors = self._rounds = 0

    async def serve(
        self, reply: Message[ModelReply], calls: Sequence[ToolCall], reason: str
    ) -> tuple[list[Message[ToolResult]], str]:
        """The results of a reply's calls, and what to tell the model if those were its last."""
        self._rounds += 1
        # The same call within one reply counts once: only a loop repeats it turn after turn.
        signatures = [_signature(call) for call in calls]
        made = set(signatures)
        self._made.update(made)
        if any(self._made[call] >= IDENTICAL_CALLS for call in made):
            return [], self._close(f"made the same tool call {IDENTICAL_CALLS} times")
        results = await gather(self._use(reply, n, call, reason) for n, call in enumerate(calls, 1))
        changes = [self._has_changed(*each) for each in zip(signatures, results, strict=True)]
        if any(changes) and not self._job.journal.task.body.is_from_first_release:  # which counted on regardless
            self._made = Counter(made)
        self._errors += sum(result.body.error is not None for result in results)
        if self._errors >= self._max_errors:
            return results, self._close(f"had {self._errors} tool errors")
        if self._rounds >= self._max_turns - 1:
            return results, self._close(f"reached the limit of {self._max_turns} turns")
        if self.stand_in:
            self.stand_in.after_results(results, self._job.labels)
        return results, ""

    async def use(
        self, reply: Message[ModelReply], number: int, call: ToolCall, reason: str, labels: Collection[str] = ()
    ) -> Message[ToolResult]:
        """One call by itself. `labels` are those of anything put into the arguments since the model wrote them."""
        result = await self._use(reply, number, call, reason, labels)
        if self.stand_in:  # the result may be put into a later call, which then has its labels and no others
            self.stand_in.after_results([result], result.labels)
        return result

    async def _use(
        self, reply: Message[ModelReply], number: int, call: ToolCall, reason: str, labels: Collection[str] = ()
    ) -> Message[ToolResult]:
        self._job.journal.supervisor.refuse_if_closed()
        path = StepPath(reply.step).tool_call(number)
        result = await self._guard.use(ToolRequest(path, call, reason.strip(), {*reply.labels, *labels}, reply.id))
        self._job.labels.update(result.labels)
        return result

    def _has_changed(self, signature: str, result: Message[ToolResult]) -> bool:
        """Whether anything is known to differ after this call: a tool's state, or else what a new call has written."""
        if note := self._job.journal.find("state", result.step):
            before = dict(self._states)
            self._states.update(note.body.kept)
            return before != self._states
        is_new = signature not in self._tried
        self._tried.add(signature)
        granted = self._guard.tools.get(result.body.name)
        return is_new and not result.body.error and bool(granted and granted[0].effect != "read")

    def _close(self, why: str) -> str:
        self.open = False
        self._job.warn(f"{self._job.agent} {why} at '{self._job.path}', and was asked to report")
        return f"You {why}. Call no more tools. Answer with what you have, and say what is missing."


def _signature(call: ToolCall) -> str:
    return call.name + json.dumps(call.arguments, sort_keys=True)
