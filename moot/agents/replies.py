"""Whether a model's reply can be used, and if not, how to ask for a better one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from moot.core.messages import ModelReply
from moot.core.shapes import Shape

REPAIRS = 2
CUT_MARK = "\n\n[This reply was cut off at the output limit.]"


class Unusable(Exception):
    """A reply that cannot stand. `request` asks the model for a better one, at most `max_repairs` times."""

    def __init__(self, problem: str, request: str, max_repairs: int = REPAIRS, *, needs_tools: bool = False) -> None:
        super().__init__(problem)
        self.request, self.max_repairs, self.needs_tools = request, max_repairs, needs_tools


def refuse_refusal(reply: ModelReply) -> None:
    """A model that has refused is not asked again."""
    if reply.stop == "refusal":
        raise Unusable(refusal_in(reply), "Answer if you can.", max_repairs=0)


def refusal_in(reply: ModelReply) -> str:
    """That a model refused, and why."""
    return f"the model refused ({reply.text.strip()[:400] or 'no reason given'})"


def miswritten_call(tools: Sequence[str]) -> Unusable:
    """For a reply with a tool call in its text that could not be made. `tools` are those that it may still call."""
    how = f"Call one of your tools ({', '.join(tools)}) with no other text, or give" if tools else "Give"
    request = f"Your reply holds a tool call written as text, which was not made. {how} your answer without a call."
    return Unusable("it wrote a tool call as text", request, max_repairs=1, needs_tools=True)


def value_of(reply: ModelReply, text: str, shape: Shape | None) -> Any:
    """A reply's final `text`, as the type that was asked for. Raises Unusable."""
    if reply.stop == "length":
        problem = "it was cut off at the output limit; raise the model's max_tokens"
        request = "Your reply was cut off. Give a complete one that is much shorter."
        raise Unusable(problem, request, max_repairs=1, needs_tools=True)
    if not text and reply.tool_calls:
        raise Unusable("it only called tools", "You cannot call a tool now. Give your answer.", max_repairs=1)
    if not text:
        raise Unusable("it was empty", "Your reply was empty. Give your answer.", max_repairs=1, needs_tools=True)
    try:
        return shape.parse(text) if shape else text
    except ValueError as problem:
        request = f"That reply is not valid: {problem}. Send the corrected JSON object, and nothing else."
        raise Unusable(str(problem), request) from None
