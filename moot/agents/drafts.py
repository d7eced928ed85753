"""The run's output while a model is still writing it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from moot.agents.member import Job

GROWTH = 1.005  # a long reply is read again only when it has grown so much, which keeps the work linear


class Draft:
    """One attempt at the reply that is to be the output. `answer_in` gives the part of a text that is its answer."""

    def __init__(self, job: Job, answer_in: Callable[[str], str]) -> None:
        self._job, self._answer_in = job, answer_in
        self._text, self._read = "", 0

    def add(self, piece: str) -> None:
        """Take more of the reply, and tell the run's listeners what the output now looks like."""
        job = self._job
        self._text += piece
        if len(self._text) < self._read * GROWTH or not job.streams:
            return
        self._read, answer = len(self._text), self._answer_in(self._text)
        so_far = _fields_in(answer) if job.shape else answer
        if so_far and (output := job.streams(so_far)) is not None:
            job.journal.delta(job.task.step, job.agent, output, kind="draft")


def _fields_in(text: str) -> dict[str, Any]:
    """As much of a JSON object as has come."""
    with suppress(ValueError):
        fields: dict[str, Any] = from_json(text[text.index("{") :], allow_partial="trailing-strings")
        return fields
    return {}
