"""How a vote ended, in words."""

from __future__ import annotations

from pydantic import BaseModel, ValidationError

from moot.views.text import count, one_line

ANSWERS_SHOWN = 5


class _Count(BaseModel):
    """What a vote notes when its last voter has been heard."""

    tally: dict[str, int]
    settled: str
    lead: int | None
    asked: int
    voters: int


def how_settled(note: object) -> str | None:
    """One line, which is not yet clean. None if another protocol wrote the note, under the same name."""
    try:
        vote = _Count.model_validate(note)
    except ValidationError:
        return None
    answers = [f"{one_line(answer, 40)} × {ballots}" for answer, ballots in vote.tally.items()]
    if len(answers) > ANSWERS_SHOWN:
        answers[ANSWERS_SHOWN:] = [f"{len(answers) - ANSWERS_SHOWN:,} more"]
    if abstained := vote.asked - sum(vote.tally.values()):
        answers.append(f"{abstained:,} abstained")
    how = {"lead": f"settled by a lead of {vote.lead}", "escalation": f"escalated, with no lead of {vote.lead}"}
    turnout = f"{vote.asked:,} of {count(vote.voters, 'voter')} asked"
    return f"vote {how.get(vote.settled, 'settled by count')}: {', '.join(answers)} ({turnout})"
