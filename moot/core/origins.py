"""Where text comes from, and so which labels it brings into a run. Each way in has its rule here."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from moot.core.labels import UNTRUSTED, carries_no_text, is_closed
from moot.core.messages import plain
from moot.core.shapes import Shape

Labels = Collection[str]


class Origin(NamedTuple):
    """Who some text is from, and its labels. The bus takes no text into a run without one."""

    sender: str
    labels: frozenset[str]
    validated_as: str | None = None  # the type that has validated it

    @classmethod
    def task(cls, declared: Labels | None, *, from_outside: bool, marked: Labels) -> Origin:
        """A run's task has its crew's `task_labels`. With none declared, only the operator's own is trusted.

        If it was read from a file that a run wrote, it also has the labels that the file is `marked` with.
        """
        if declared is None and from_outside:
            return cls("user", frozenset([UNTRUSTED, *marked]))
        return cls("user", frozenset([*(declared or ()), *marked]))

    @classmethod
    def attachment(cls, declared: Labels | None, *, marked: Labels) -> Origin:
        """A file given with a task. Even the operator has seldom written it. If a run has, it is `marked`."""
        return cls.task(declared, from_outside=True, marked=marked)

    @classmethod
    def input(cls, declared: Labels | None, task: Labels, shape: Shape | None) -> Origin:
        """An input with no `labels` of its own has the task's, since it comes from the same caller."""
        if declared is not None:
            return cls("user", frozenset(declared))
        if shape and is_closed(shape.value_schema):
            return cls("user", frozenset(task) - {UNTRUSTED})
        return cls("user", frozenset(task))

    @classmethod
    def history(cls, declared: Labels | None, task: Labels) -> Origin:
        """A conversation that an app keeps itself. Its answers may quote anything, and have lost their labels."""
        return cls.task(declared, from_outside=True, marked=task)

    @classmethod
    def thread(cls, exchanges: Labels) -> Origin:
        """The earlier runs of a thread keep their labels."""
        return cls("user", frozenset(exchanges))

    @classmethod
    def steer(cls, sender: Labels) -> Origin:
        """A message to a run under way has the labels that a task from its sender would have."""
        return cls("user", frozenset(sender))

    @classmethod
    def memory(cls, stored: Iterable[Labels]) -> Origin:
        """Memories and passages come back with the labels that they were stored with."""
        return cls("memory", frozenset().union(*stored))

    @classmethod
    def tool(cls, name: str, *, given: Labels, yields: Labels) -> Origin:
        """A tool's result has the labels of its arguments, which it may repeat, and of whatever it read."""
        return cls(name, frozenset([*given, *yields]))

    @classmethod
    def derived(cls, sender: str, sources: Labels, shape: Shape | None = None, value: Any = None) -> Origin:
        """What is made inside a run has the labels of all that went into it.

        The exception is a typed value with no room for words, which cannot pass on an instruction.
        """
        if UNTRUSTED in sources and shape and carries_no_text(shape.value_schema, plain(value)):
            sources = frozenset(sources) - {UNTRUSTED}
        origin = cls(sender, frozenset(sources))
        return origin.validated_by(shape) if shape else origin

    def validated_by(self, shape: Shape | None) -> Origin:
        """The same, for a value of this shape. A stand-in has none of its class's validators."""
        return self._replace(validated_as=shape.name) if shape and not shape.is_stand_in else self
