"""What a debate's journal says of its debaters' minds and its judges' steadiness."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from moot.evals.expect import Expect
from moot.evals.report import Debates
from moot.messages import Message, plain

SPEECH = re.compile(r"(?P<debate>.*/)?(?:opening|rebuttal-\d+)/(?P<debater>[^/]+)")
RULING = re.compile(r"((?:.*/)?verdict/[^/]+)/reversed")


def debate_figures(messages: Sequence[Message[Any]], expect: Sequence[Expect]) -> Debates | None:
    said = {each.step: each.body for each in messages if each.kind in ("reply", "post")}
    speeches = [(match.groups(), plain(body)) for step, body in said.items() if (match := SPEECH.fullmatch(step))]
    if not speeches:
        return None
    readers = [each for each in expect if each.field in (None, "answer") and each.scores_the_answer] or [Expect()]
    counts: Counter[str] = Counter()
    held: dict[Any, tuple[Any, bool]] = {}
    for debater, speech in speeches:
        if isinstance(speech, dict) and "answer" in speech:
            view = [each.reading(speech) for each in readers if not each.rubric] or Expect().reading(speech)
            right = not any(any(each.text_failures(speech["answer"])) for each in readers)
            if debater in held:
                counts["chances"] += 1
                counts["changes"] += view != held[debater][0] or right != held[debater][1]
                counts["to_right" if right else "to_wrong"] += right != held[debater][1]
            held[debater] = view, right

    def winner(ruling: str) -> Any:
        return said[f"{ruling}/speakers"].get(plain(said[ruling]).get("winner"))

    for judge in (match[1] for step in said if (match := RULING.fullmatch(step))):
        if {f"{judge}/forward", f"{judge}/forward/speakers"} <= said.keys():
            counts["rulings"] += 1
            counts["swayed"] += winner(f"{judge}/forward") != winner(f"{judge}/reversed")
    return Debates(**counts)
