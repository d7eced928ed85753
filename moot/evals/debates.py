"""Counts how often debaters changed their answers, and how often the order of speakers swayed a judge."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from moot.core.messages import Message, plain
from moot.evals.expect import Expect
from moot.evals.report import Debates
from moot.views.tree import Tree

Replies = Mapping[tuple[str, ...], Any]  # by the keys of their steps

ABOUT_THE_DEBATE = ("winner", "confidence", "reason", "dissent")  # fields of its output that hold no answer


def debate_figures(messages: Sequence[Message[Any]], expect: Sequence[Expect]) -> Debates | None:
    """The figures of all the debates in a run, or None if it has none."""
    replies = {tuple(turn.step.keys): turn.reply.body for turn in Tree(messages).turns.values() if turn.reply}
    speeches = {keys: plain(body) for keys, body in replies.items() if len(keys) > 1 and _is_a_round(keys[-2])}
    return Debates(**_changes_of_mind(speeches, expect), **_rulings(replies)) if speeches else None


def _is_a_round(key: str) -> bool:
    return key == "opening" or (key.startswith("rebuttal-") and key.removeprefix("rebuttal-").isdigit())


def _readers(expect: Sequence[Expect]) -> list[Expect]:
    """The checks to put to a debater's answer: those on the output's answer, or else on its first checked field."""
    scorers = [each for each in expect if each.scores_the_answer and each.field not in ABOUT_THE_DEBATE]
    on_the_answer = [each for each in scorers if each.field in (None, "answer")]
    chosen = on_the_answer or [each for each in scorers if each.field == scorers[0].field]
    return [each.model_copy(update={"field": None}) for each in chosen] or [Expect()]


def _changes_of_mind(speeches: Replies, expect: Sequence[Expect]) -> Counter[str]:
    readers = _readers(expect)
    counts: Counter[str] = Counter()
    held: dict[tuple[str, ...], tuple[Any, bool]] = {}
    for (*debate, _, name), speech in speeches.items():
        if not (isinstance(speech, dict) and "answer" in speech):
            continue
        view = [each.reading(speech) for each in readers if not each.rubric] or Expect().reading(speech)
        right = not any(any(each.text_failures(speech["answer"])) for each in readers)
        if (debater := (*debate, name)) in held:
            counts["chances"] += 1
            if (view, right) != held[debater]:
                counts["changes"] += 1
            if right != held[debater][1]:
                counts["to_right" if right else "to_wrong"] += 1
        held[debater] = view, right
    return counts


def _rulings(replies: Replies) -> Counter[str]:
    """Each judge rules twice, with the speakers in either order and under letters, which `speakers` explains."""

    def winner(*ruling: str) -> Any:
        return replies[*ruling, "speakers"].get(plain(replies[ruling]).get("winner"))

    counts: Counter[str] = Counter()
    for *judge, order in replies:
        is_second_ruling = order == "reversed" and len(judge) > 1 and judge[-2] == "verdict"
        if is_second_ruling and {(*judge, "forward"), (*judge, "forward", "speakers")} <= replies.keys():
            counts["rulings"] += 1
            if winner(*judge, "forward") != winner(*judge, "reversed"):
                counts["swayed"] += 1
    return counts
