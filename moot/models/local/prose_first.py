"""A ballot in two parts: its working as free text, and then its answer as JSON.

Made to write its working inside JSON, a small model restates the question, stops short and guesses.
"""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import lru_cache

from pydantic import create_model

from moot.core.messages import ModelReply, Usage
from moot.core.records import Record
from moot.core.shapes import Shape, shape_of
from moot.models.provider import OnText, Request, UserTurn

Complete = Callable[[Request, OnText | None], Awaitable[ModelReply]]

THINK = "Let's think step by step."
CONCLUDE = 'Now give the final answer alone, as {"answer": ...}: a number, a name, yes or no, or one short phrase.'
BALLOTS = ("Position", "TypedBallot")
KEPT_FOR_THE_ANSWER = 64  # tokens of `max_tokens`


# It may be a number, since a model that is held to text where it means one writes a second JSON object there.
# It has no docstring, which would be sent as part of its schema.
class Answer(Record):
    answer: float | str


def applies_to(request: Request) -> bool:
    """Whether it asks for a vote's or a debate's ballot, with room for both parts and no tool to call."""
    shape, last = request.shape, request.turns[-1]
    if not shape or shape.name not in BALLOTS or list(shape.schema.get("properties", ())) != ["steps", "answer"]:
        return False
    has_room = not request.max_tokens or request.max_tokens >= 2 * KEPT_FOR_THE_ANSWER
    is_first_asking = isinstance(last, UserTurn) and shape.instruction in last.parts
    return has_room and is_first_asking and not (request.tools and request.may_call_tools)


async def in_two_parts(request: Request, on_text: OnText | None, complete: Complete) -> ModelReply:
    """One reply in the request's shape. The second part goes on from the first, which is not read again."""
    shape, last = request.shape, request.turns[-1]
    assert shape and isinstance(last, UserTurn)
    show = on_text or (lambda text: None)
    turns = [*request.turns[:-1], UserTurn(tuple(THINK if part == shape.instruction else part for part in last.parts))]
    most = request.max_tokens and request.max_tokens - KEPT_FOR_THE_ANSWER

    show(opening := '{"steps": ["')
    first = replace(request, turns=turns, shape=None, max_tokens=most)
    working = await complete(first, on_text and (lambda piece: show(_escaped(piece))))

    conclude, answer = _second_part(shape)
    turns = [*turns, ModelReply(text=working.text), UserTurn((conclude,))]
    left = request.max_tokens and max(1, request.max_tokens - (working.usage or Usage()).output_tokens)
    ending = await complete(replace(request, turns=turns, shape=answer, max_tokens=left), None)
    show(closing := f'"], {ending.text.removeprefix("{")}')

    text = opening + _escaped(working.text) + closing
    usage = working.usage and ending.usage and _together(working.usage, ending.usage)
    return ending.model_copy(update={"text": text, "usage": usage, "cache_read_tokens": working.cache_read_tokens})


@lru_cache(maxsize=256)
def _second_part(ballot: Shape) -> tuple[str, Shape]:
    """The words that ask for a ballot's answer, and its shape."""
    if ballot.name == "Position" or not hasattr(ballot.type, "model_fields"):
        return CONCLUDE, shape_of(Answer)
    field = ballot.type.model_fields["answer"]
    shape = shape_of(create_model("Answer", answer=(field.annotation, field)))
    return f"Now give the final answer alone. {shape.instruction}", shape


def _together(working: Usage, ending: Usage) -> Usage:
    """The second prompt holds all of the first part, so each token is counted once."""
    written = working.output_tokens + ending.output_tokens
    return Usage(input_tokens=max(working.input_tokens, ending.tokens - written), output_tokens=written)


def _escaped(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]
