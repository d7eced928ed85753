"""What each task is shown. In a long conversation most of that is as for the last one, and costs nothing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from moot.core.messages import Message, Quote, quote_of
from moot.core.paths import StepPath
from moot.journal.bus import Bus

Sees = Sequence[Message[Any]] | Mapping[str, Message[Any]]

LONG = 16  # messages. A task that shares so many with an earlier one refers to that task, and does not list them


@dataclass(slots=True)
class Shown:
    """The messages for one task: all that the task `continues` was shown, and then `quotes`."""

    given: tuple[Quote, ...]  # what the protocol itself was given
    headings: list[str] | None
    messages: list[Message[Any]]
    continues: str | None
    quotes: tuple[Quote, ...]
    labels: set[str]


class ShownSoFar:
    """Remembers what the latest answered task was shown, and each agent's own latest."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._latest: dict[str | None, tuple[Shown, str]] = {}

    def listed(self, agent: str, given: tuple[Quote, ...], sees: Sees) -> Shown:
        """`given`, and then `sees`."""
        headings, messages = (list(sees), list(sees.values())) if isinstance(sees, Mapping) else (None, list(sees))
        base, task = None, None
        for whose in (None, agent):
            if whose in self._latest and _begins(self._latest[whose][0], given, headings, messages):
                base, task = self._latest[whose]
                break
        start = len(base.messages) if base else 0
        quotes = [] if base else list(given)
        for place, message in enumerate(messages[start:], start):
            if not isinstance(message, Message):
                raise TypeError("`sees` takes messages; make one of any other value with run.record(key, value)")
            quotes.append(quote_of(message.id, message.sender if headings is None else headings[place]))
        labels = set(base.labels) if base else set()
        for quote in quotes:
            labels.update(self._bus.by_id[quote.id].labels)
        return Shown(given, headings, messages, task, tuple(quotes), labels)

    def answered(self, agent: str, shown: Shown, task: str) -> None:
        """Let later tasks continue this one."""
        if len(shown.given) + len(shown.messages) >= LONG:
            self._latest[None] = self._latest[agent] = shown, task


def tools_used(bus: Bus, path: StepPath) -> list[str]:
    """As `Run.tools_used`. They are sorted, since calls that are made at once end in any order."""
    task, reply = bus.find("task", path), bus.find("reply", path)
    if not task:
        return []
    # What comes after its reply, such as a review, may have a path below it too.
    during = bus.messages[bus.first(task).seq : reply.seq if reply else None]
    results = (each for each in during if each.kind == "tool_result" and not each.body.error)
    return sorted(each.sender for each in results if StepPath(each.step).is_within(path))


def _begins(earlier: Shown, given: tuple[Quote, ...], headings: list[str] | None, messages: list[Any]) -> bool:
    count = len(earlier.messages)
    same_headings = earlier.headings == (headings and headings[:count])
    return earlier.given == given and same_headings and earlier.messages == messages[:count]
