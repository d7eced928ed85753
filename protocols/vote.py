"""Blind ballots, counted in code."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, Field

from moot import AgentName, Protocol, Run, Turn, gather
from moot.spec import canonical

from .answers import WORK_IT_OUT, Position

if TYPE_CHECKING:
    from .hints import AgentNames


# The output. A docstring here would become part of its schema, and so of an eval's baseline.
class Count(BaseModel):
    answer: str
    tally: dict[str, int]


class Vote(Protocol):
    """Each voter answers alone. A tie goes to the answer of the earliest listed voter."""

    voters: tuple[AgentName, ...] = Field(min_length=1)

    if TYPE_CHECKING:

        def __init__(self, *, voters: AgentNames) -> None: ...

    async def play(self, run: Run, task: str) -> Count:
        """Return the commonest `answer`, and the `tally`."""
        ballots: dict[str, Position] = {}
        keys = [f"ballot/{number}" for number in range(1, len(self.voters) + 1)]
        missing = dict.fromkeys(keys)
        run.partial(ballots, missing)

        async def vote(voter: str, key: str) -> None:
            ballot = await run.ask(voter, WORK_IT_OUT, sees={"Question": run.task}, reply=Position, key=key, about="")
            ballots[key] = ballot.body
            del missing[key]

        await gather(map(vote, self.voters, keys))
        camps = defaultdict(list)
        for key in keys:
            camps[canonical(ballots[key].answer)].append(ballots[key].answer)
        ranked = sorted(camps.values(), key=len, reverse=True)  # stable, so the earliest voter leads a tie
        return Count(answer=ranked[0][0], tally={camp[0]: len(camp) for camp in ranked})

    def outline(self) -> Iterator[Turn]:
        """No voter hears another."""
        return (Turn(voter, reads=["task", "attachments"]) for voter in self.voters)

    def needs_task(self) -> bool:
        return True

    def output_fields(self) -> dict[str, Any]:
        return Count.model_json_schema()
