"""The base class of protocols, ours and users' alike."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

from pydantic import ConfigDict

from moot.core.errors import Fault
from moot.core.settings import Settings
from moot.core.shapes import Schema
from moot.core.templates import Names
from moot.engine.outline import Turn
from moot.engine.run import Run


class Protocol(Settings):
    """How a crew's agents take turns. A subclass's fields are its keys in the crew file."""

    model_config = ConfigDict(validate_default=True)

    only_calls_run: ClassVar[bool] = False
    """Set by a class whose `play` only computes, and awaits `run` and `gather`: it never blocks or cancels a step.

    Its turns then need no tasks of their own, and a reply shares its commit with the next step. It is not inherited.
    """

    @abstractmethod
    async def play(self, run: Run, task: str) -> Any:
        """Return the crew's output. It is played again on resume, so all outside work must go through `run`."""

    def outline(self) -> Iterable[Turn] | None:
        """Who hears whom, and how often. Without one, everyone is taken to hear everyone, any number of times."""
        return None

    def faults(self, names: Names) -> Iterator[Fault]:
        """What else is wrong with these fields, found when the crew is loaded. Templates may use `names`."""
        return iter(())

    def needs_task(self) -> bool:
        """Whether to refuse a run that is given no task."""
        return False

    def output_fields(self) -> Schema | None:
        """The schema of the output, if known, so that templates which use it are checked."""
        return None
