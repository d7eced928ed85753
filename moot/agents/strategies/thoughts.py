"""Reasoning before answering: in one line of thought, or by searching among several."""

from __future__ import annotations

from functools import lru_cache
from typing import Annotated, Any, NamedTuple

from pydantic import AliasChoices, Field, create_model

from moot.agents.agent import Assignment, Loop, Strategy
from moot.core.records import Record
from moot.core.shapes import Shape

THINK = "First explain step by step in `explanation`, and check your steps. Only `answer` is passed on."
PROPOSE = "Do not answer yet. Propose {branches} different next steps towards the answer, and carry each one out."
SCORE = (
    "Do not answer yet. Score each candidate for the next step, in order, from 0 (wrong, or a dead end) to 10 "
    "(sure to lead to the right answer). Check each for yourself.\n{candidates}"
)
CONCLUDE = "Now give your answer, from any steps above as far as they hold."
PROMISING = 5
# A provider may refuse a request for `reasoning`, as an attempt to extract its model's thinking. Replies may use it.
EXPLANATION = str, Field(validation_alias=AliasChoices("explanation", "reasoning"))


class ChainOfThought(Strategy):
    """The agent reasons first, and only its answer is passed on."""

    async def solve(self, work: Assignment) -> Any:
        shape = _reasoned(work.job.shape)
        return await Loop(work).reply(THINK, shape=shape, tools=True, answers=lambda reply: reply.answer)


# One proposed step. A docstring here would be sent to the model.
class Thought(Record):
    thought: str = Field(validation_alias=AliasChoices("step", "thought"))
    final: bool = Field(description="Whether this step reaches the answer.")


class Path(NamedTuple):
    """A line of reasoning. Those with higher scores sort last."""

    score: int = -1
    depth: int = 0
    text: str = ""
    final: bool = False


class TreeOfThoughts(Strategy):
    """Depth first: follow the best step, and when none after it is promising, go back to the next best."""

    branches: int = Field(default=3, ge=2, le=10)
    keep: int = Field(default=2, ge=1)
    depth: int = Field(default=3, ge=1, le=20)

    async def solve(self, work: Assignment) -> Any:
        best, stack = Path(), [Path()]
        for number in range(1, 2 * self.depth + 1):
            if not stack or stack[-1].final:
                break
            paths = await self._extend(work, stack.pop(), number)
            best = max(best, *paths)
            stack += [path for path in paths if path.score >= PROMISING][-self.keep :]
        return await Loop(work).answer((stack[-1] if stack and stack[-1].final else best).text, CONCLUDE)

    async def _extend(self, work: Assignment, path: Path, number: int) -> list[Path]:
        """The paths one step longer, best last. They are scored in a clean context, away from their author."""
        proposing, scoring = (Loop(work, f"{name}{number}-", offer_tools=False) for name in ("branch", "score"))
        ask = PROPOSE.format(branches=self.branches)
        thoughts = (await proposing.reply(path.text, ask, shape=_thoughts(self.branches))).thoughts
        ask = SCORE.format(candidates="\n".join(f"{n}. {each.thought}" for n, each in enumerate(thoughts, 1)))
        scores = (await scoring.reply(path.text, ask, shape=_scores(len(thoughts)))).scores
        so_far, depth = path.text or "The steps so far:", path.depth + 1
        paths = [
            Path(score, depth, f"{so_far}\n- {each.thought}", each.final or depth == self.depth)
            for score, each in zip(scores, thoughts, strict=True)
        ]
        return sorted(paths, key=lambda each: -each.score)[::-1]  # so that the first proposed wins a tie

    def usual_calls(self, *, tools: bool) -> int:
        return 2 * self.depth + super().usual_calls(tools=tools)

    def most_replies(self) -> int:
        return 4 * self.depth + 1


@lru_cache(maxsize=256)
def _reasoned(shape: Shape | None) -> Shape:
    answer: Any = shape.type if shape else Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)]
    return Shape(create_model("Reasoned", explanation=EXPLANATION, answer=(answer, ...)))


@lru_cache
def _thoughts(most: int) -> Shape:
    steps = Field(min_length=1, max_length=most, validation_alias=AliasChoices("steps", "thoughts"))
    return Shape(create_model("Thoughts", thoughts=(list[Thought], steps)))


@lru_cache
def _scores(count: int) -> Shape:
    scores = list[Annotated[int, Field(ge=0, le=10)]], Field(min_length=count, max_length=count)
    return Shape(create_model("Scores", explanation=EXPLANATION, scores=scores))
