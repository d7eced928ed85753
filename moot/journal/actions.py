"""Notices when a resumed run no longer comes to an action that it has taken, and so might take it again elsewhere."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any

from moot.core.messages import Attempt, Message
from moot.core.paths import StepPath
from moot.core.result import own_part
from moot.journal.bus import Bus
from moot.journal.intents import ATTEMPTS, never_began

QUIET_TURNS = 50  # of the event loop. Branches that are answered from the journal need only a few between two steps


class EarlierActions:
    """The calls from before this playing of the protocol, and which of them it has come to."""

    def __init__(self, bus: Bus) -> None:
        self._bus, self._count = bus, len(bus.messages)
        self.visited: dict[str, str] = {}  # by path: "recorded", "under way" or "done"
        self.passed_over: set[str] = set()  # the steps that the protocol has noted as failed or skipped
        self.outdated: set[str] = set()  # those whose recorded answer was to another task, or from another function

    async def unreached(self, path: StepPath, call: Attempt) -> Message[Attempt] | None:
        """The action that this call, about to be made at `path`, is likeliest to repeat. None if it can repeat none."""
        if not self._candidates(path, call):
            return None
        quiet = 0
        while quiet < QUIET_TURNS:  # parallel branches may be on their way there
            visited = len(self.visited)
            await asyncio.sleep(0)
            quiet = quiet + 1 if len(self.visited) == visited else 0
        return max(self._candidates(path, call), key=lambda each: _likeness(each.body, call), default=None)

    @cached_property
    def _outstanding(self) -> list[Message[Attempt]]:
        earlier = own_part(self._bus.messages[: self._count])
        return [each for each in earlier if each.kind in ATTEMPTS and not never_began(self._bus, each)]

    def _candidates(self, path: StepPath, call: Attempt) -> list[Message[Attempt]]:
        self._outstanding[:] = [each for each in self._outstanding if not self._is_reached(each)]
        return [each for each in self._outstanding if self._may_be_repeated(each, path, call)]

    def _may_be_repeated(self, action: Message[Attempt], path: StepPath, call: Attempt) -> bool:
        same_name, same_arguments = _likeness(action.body, call)
        if same_name and same_arguments:
            return True
        if self._is_outdated(action):  # its work may have moved to another step, though not to another of its items
            return same_name and _named_step(StepPath(action.step)) != _named_step(path)
        related = same_name or (action.body.acts and call.acts)
        return related and not self._may_yet_be_reached(action, path)

    def _is_outdated(self, action: Message[Attempt]) -> bool:
        return not self.outdated.isdisjoint([action.step, *self._turns_around(action)])

    def _is_reached(self, action: Message[Attempt]) -> bool:
        step = StepPath(action.step)
        if self._is_outdated(action):
            return False
        if step in self.visited or not self.passed_over.isdisjoint([step, *step.ancestors()]):
            return True
        return any(self.visited.get(outer) == "recorded" for outer in self._turns_around(action))

    def _may_yet_be_reached(self, action: Message[Attempt], path: StepPath) -> bool:
        """Whether it lies in a parallel turn that is still at work, such as on connecting to a tool's server."""
        nearest = next((outer for outer in self._turns_around(action) if outer in self.visited), None)
        return nearest is not None and self.visited[nearest] == "under way" and not path.is_within(nearest)

    def _turns_around(self, action: Message[Attempt]) -> Iterator[str]:
        """Nearest first, with the tool calls that handed any of them over."""
        bus = self._bus
        task: Message[Any] | None = bus.by_id[action.caused_by or ""]
        if action.kind == "tool_call":
            task = bus.find("task", StepPath(action.step).turn)
        while task and task.step:
            yield task.step
            if call := StepPath(task.step).delegating_call:
                yield call
            task = bus.by_id.get(task.caused_by or "")


def _named_step(path: StepPath) -> list[str]:
    """Its first key, and any that follows a number: the step of a loop, whichever round it is in."""
    return [path.keys[0], *(key.partition("#")[0] for before, key in pairwise(path.keys) if before.isdecimal())]


def _likeness(one: Attempt, other: Attempt) -> tuple[bool, bool]:
    return one.name == other.name, one.arguments == other.arguments
