"""Two runs' turns, paired by their steps."""

from __future__ import annotations

from collections import defaultdict
from typing import Literal

from moot.core.messages import plain
from moot.views.tree import Tree, Turn

Verdict = Literal["same", "differs", "unanswered", "left", "right"]  # the last two: only that run has the step


def compare(left: Tree, right: Tree) -> list[tuple[str, Verdict]]:
    """Each step of either, in the left one's order. One that only the right has follows the step before it there."""
    only_right, last_shared = defaultdict(list), ""
    for step in right.turns:
        if step in left.turns:
            last_shared = step
        else:
            only_right[last_shared].append(step)
    rows: list[tuple[str, Verdict]] = []
    for step, turn in left.turns.items():
        if turn is not left.root:
            rows.append((step, _verdict(turn, right.turns.get(step))))
        rows += [(other, "right") for other in only_right[step]]
    return rows


def _verdict(left: Turn, right: Turn | None) -> Verdict:
    if not right:
        return "left"
    if left.reply and right.reply:
        return "same" if plain(left.reply.body) == plain(right.reply.body) else "differs"
    return "differs" if left.reply or right.reply else "unanswered"
