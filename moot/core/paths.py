"""Where in a run a message belongs. These strings are part of the store format."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Literal

SUBAGENT = "/subagent"
REQUEST = re.compile(r"\?\w+$")
# The names of an agent's side conversations. Each of its model calls adds a number.
REFLECTION = "reflect-"
COMMITTING = "commit-"
SUMMARY = "summary-{}-"
SIDE_CONVERSATION = re.compile(r"#(?:(?P<reflection>reflect)|(?P<commitment>commit)|[^#/]*summary-\w+)-\d+$")
COMMITMENT = "commitment"  # the work of a turn that holds its plan


class StepPath(str):
    """A step's place, which does not depend on timing. `StepPath(message.step)` reads one.

    | Path | Is |
    |---|---|
    | (empty) | The run itself |
    | `rebuttal-1/pro` | A step, by the keys that its protocols gave it. One that asks a member is a turn |
    | `draft#2` | Work for the turn `draft`: here its second model call |
    | `draft#2.1` | The first tool call that this model call asked for |
    | `draft#2.1?4f0a` | A question to a person about that tool call |
    | `draft#2.1/subagent` | The turn that the tool call handed to another agent |
    | `draft/#saved` | A protocol's own bookkeeping |
    """

    __slots__ = ()

    def child(self, key: str) -> StepPath:
        """The step that a protocol playing here gives this key."""
        return StepPath(f"{self}/{key}" if self else key)

    def repeat(self, number: int) -> StepPath:
        """The same step with no key, when it is taken again."""
        return self if number == 1 else StepPath(f"{self}~{number}")

    def work(self, name: str) -> StepPath:
        """Work for this turn, such as a model call or a search of memory."""
        return StepPath(f"{self}#{name}")

    def tool_call(self, number: int) -> StepPath:
        """One of the tool calls that this model call asked for."""
        return StepPath(f"{self}.{number}")

    def request(self, id: str) -> StepPath:
        """A question to a person about this call."""
        return StepPath(f"{self}?{id}")

    def subagent(self) -> StepPath:
        """The turn that this tool call hands to another agent."""
        return StepPath(self + SUBAGENT)

    @property
    def turn(self) -> StepPath:
        """The turn that this work is for."""
        return StepPath(self.rpartition("#")[0])

    @property
    def work_name(self) -> str:
        """The name that `work` was given."""
        return self.rpartition("#")[2]

    @property
    def model_call(self) -> StepPath:
        """The model call that asked for this tool call."""
        return StepPath(self.rpartition(".")[0])

    @property
    def call(self) -> StepPath:
        """The call that this is, or is a question about."""
        return StepPath(REQUEST.sub("", self))

    @property
    def delegating_call(self) -> StepPath | None:
        """The tool call that handed this turn over, if one did."""
        call = StepPath(self.removesuffix(SUBAGENT))
        return call if call != self and "#" in call.keys[-1][1:] else None

    @property
    def keys(self) -> list[str]:
        """`rebuttal-1/pro` has the keys `rebuttal-1` and `pro`."""
        return self.split("/")

    @property
    def is_internal(self) -> bool:
        """Whether it is work within a turn, or bookkeeping, and not a step that a protocol's author would name."""
        return "#" in self

    @property
    def note(self) -> tuple[str, StepPath] | None:
        """If it is a protocol's bookkeeping, its name and the step that it is about: `saved` and `draft`."""
        keys = self.keys
        for place in reversed(range(len(keys))):
            if keys[place].startswith("#"):
                return keys.pop(place)[1:], StepPath("/".join(keys))
        return None

    @property
    def side_conversation(self) -> Literal["summary", "reflection", "commitment"] | None:
        """What this model call is for, if not for its turn's answer."""
        match = SIDE_CONVERSATION.search(self)
        if not match:
            return None
        if match["commitment"]:
            return "commitment"
        return "reflection" if match["reflection"] else "summary"

    def is_within(self, other: str) -> bool:
        """Whether this is the other step, lies below it, or is work for it."""
        return not other or self == other or self.startswith((f"{other}/", f"{other}#"))

    def relative_to(self, other: str) -> StepPath:
        """What this adds to a path that it is within."""
        return StepPath(self.removeprefix(other).removeprefix("/")) if other else self

    def ancestors(self) -> Iterator[StepPath]:
        """The paths that this is within, nearest first, without the run's own."""
        for end in range(len(self) - 1, 0, -1):
            if self[end] in "/#":
                yield StepPath(self[:end])


ROOT = StepPath()
HISTORY = ROOT.work("history")  # where a run reads the conversation before it
