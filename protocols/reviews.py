"""A step's review: its draft is revised until every reviewer approves it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, Field

from moot import Message, Run, StepError, gather
from moot.spec import plain

from .briefs import Brief, Sees
from .progress import Progress
from .steps import Review, Step
from .tool_use import describe_tool_use

REVIEW = (
    "Review the draft against what was asked. Approve it if it can be used as it stands. If not, say exactly what "
    "must change."
)
# A review may be marked as data, whose instructions are not to be followed. So it is the faults that are to be mended.
REVISE = (
    "Revise your draft to mend the faults that {finder}. Reply with the whole of the new version, and nothing "
    "about the changes."
)
KEEP_TO_REVIEWS = "Do not bring back a fault that an earlier review found."
ALREADY_DONE = (
    "You have already used these tools: {tools}. What they did is done, so do not repeat an action. You may look "
    "things up again."
)


# A reviewer's reply. A docstring here would be sent to the model.
class Critique(BaseModel):
    feedback: str = Field(description="What must change, most important first. If nothing must, why it will do.")
    approved: bool


@dataclass
class ReviewLoop:
    """The review of the draft at `key`, which was written to `brief`.

    `guidance` is the review's own task, and `about` is as for `Run.ask`. `assign` has a revision written, under a key.
    """

    run: Run
    progress: Progress
    step: Step
    review: Review
    key: str
    brief: Brief
    guidance: str
    about: str
    assign: Callable[[str, Brief], Awaitable[Message[Any]]]

    async def revise_until_approved(self, draft: Message[Any]) -> tuple[Message[Any], bool]:
        """The last draft, and whether it was approved before the rounds were used up."""
        brief, is_panel = self.brief, len(self.review.reviewers) > 1
        earlier: Sees = {}
        draft_key, tools = self.key, []
        for number in range(1, self.review.rounds + 2):
            critiques = await self._critiques(draft, number)
            objections = {name: critique for name, critique in critiques.items() if not critique.body.approved}
            if not objections or number > self.review.rounds:
                break
            tools += self.run.tools_used(draft_key)
            task = f"{self._asked}\n\n{_revision_request(tools, is_panel=is_panel, has_earlier_reviews=bool(earlier))}"
            titled = {f"The review by {name}" if is_panel else "The review": each for name, each in critiques.items()}
            sees = brief.sees | earlier | {"Your draft": draft} | titled
            draft_key = f"{self.key}/revision-{number}"
            draft = await self.assign(draft_key, Brief(task, brief.about, sees))
            earlier |= {f"{title} of your earlier draft {number}": each for title, each in titled.items()}
        if objections and self.review.on_exhausted == "fail":
            kept = {draft_key: draft} | {self._key_of(name, number): each for name, each in objections.items()}
            self.progress.achieved.update({key: plain(message.body) for key, message in kept.items()})
            remedy = "raise its review's rounds and resume, or set on_exhausted: warn"
            raise StepError(f"{self._unapproved(' and '.join(objections))}; {remedy}")
        for name, critique in objections.items():
            self.run.warn(f"{self._unapproved(name)}, who last said: {critique.body.feedback}")
        return draft, not objections

    @property
    def _asked(self) -> str:
        return f"What was asked:\n{self.brief.task}"

    def _unapproved(self, by: str) -> str:
        if len(self.review.reviewers) > 1:  # one of several may have approved an earlier draft
            return f"'{self.key}' was never approved: its last draft was rejected by {by}"
        return f"'{self.key}' was never approved by {by}"

    def _key_of(self, reviewer: str, number: int) -> str:
        key = f"{self.key}/review-{number}"
        return f"{key}/{reviewer}" if len(self.review.reviewers) > 1 else key

    async def _critiques(self, draft: Message[Any], number: int) -> dict[str, Message[Critique]]:
        """All review it at once, and none sees another's review."""
        critiques = await gather(
            self.run.ask(
                reviewer,
                f"{self._asked}\n\n{REVIEW}\n{self.guidance}".strip(),
                sees=self.brief.sees | {"The draft": draft},
                reply=Critique,
                key=self._key_of(reviewer, number),
                attachments="attachments" not in self.step.hide,
                thread="task" not in self.step.hide,
                about=self.about,
            )
            for reviewer in self.review.reviewers
        )
        return dict(zip(self.review.reviewers, critiques, strict=True))


def _revision_request(tools: list[str], *, is_panel: bool, has_earlier_reviews: bool) -> str:
    """A reviser starts with a clean context, and would otherwise not know that it has acted."""
    lines = [ALREADY_DONE.format(tools=describe_tool_use(tools))] if tools else []
    revise = REVISE.format(finder="the reviews find" if is_panel else "the review finds")
    lines.append(f"{revise} {KEEP_TO_REVIEWS}" if has_earlier_reviews else revise)
    return "\n".join(lines)
