"""Asks a vote's voters, and keeps track of those who abstain."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from moot import Message, Run, StepError, gather
from moot.spec import plain

from .answers import WORK_IT_OUT, WORK_THROUGH_IT, Position, ballot_of
from .counting import Tally

BALLOT = "ballot"


class Ballots:
    """One vote's ballots, which it adds to `tally`. `answer` is the type of their answers, or None for short text."""

    def __init__(self, run: Run, voters: Sequence[str], answer: Any, tally: Tally, *, may_abstain: bool) -> None:
        self._run, self._tally, self._may_abstain = run, tally, may_abstain
        self._task, self._reply = (WORK_THROUGH_IT, ballot_of(answer)) if answer else (WORK_IT_OUT, Position)
        self._voters = {f"{BALLOT}/{number}": voter for number, voter in enumerate(voters, 1)}
        self._missing = dict.fromkeys(self._voters)
        self._attempt = 1
        self.asked = 0
        self.cast: list[Message[Any]] = []
        self.bodies: dict[str, Any] = {}
        self.last_error = ""
        run.partial(self.bodies, self._missing)

    def start_over_if_nobody_voted(self) -> None:
        """An abstention stands when the run is resumed. But if all abstained and so failed it, all are asked again."""
        self._attempt = 1 + min(self._abstention(key)["attempt"] for key in self._voters)

    async def collect(self, count: int) -> None:
        """Ask the next voters at once. Their ballots are counted in the order listed, whichever comes first."""
        keys = list(self._voters)[self.asked : self.asked + count]
        self.asked += count
        for ballot in await gather(map(self._vote, keys)):
            if ballot:
                self.cast.append(ballot)
                self._tally.add(plain(ballot.body.answer))

    async def ask(self, agent: str, key: str) -> Message[Any]:
        """Have an agent answer blind."""
        sees = {"Question": self._run.task}
        return await self._run.ask(agent, self._task, sees=sees, reply=self._reply, key=key, about="")

    async def _vote(self, key: str) -> Message[Any] | None:
        ballot = await self._unless_it_fails(key) if self._may_abstain else await self.ask(self._voters[key], key)
        if ballot:
            self.bodies[key] = ballot.body
        del self._missing[key]
        return ballot

    async def _unless_it_fails(self, key: str) -> Message[Any] | None:
        abstention = self._abstention(key)
        if abstention["attempt"] < self._attempt:
            try:
                return await self.ask(self._voters[key], key)
            except StepError as error:
                abstention = {"attempt": self._attempt, "error": str(error)}
                self._run.record(f"{key}/#abstained", abstention, replace=True)
        self.last_error = abstention["error"]
        self._run.warn(f"{self._voters[key]} abstained from '{key}': {self.last_error}")
        return None

    def _abstention(self, key: str) -> dict[str, Any]:
        note = self._run.recorded(f"{key}/#abstained")
        return dict(note.body) if note else {"attempt": 0}
