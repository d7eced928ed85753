"""What a run is called in lists."""

from __future__ import annotations

import re

from moot.core.messages import Task

LONGEST = 200
FIRST_QUOTED = re.compile(r'^<message title="[^"\n]*">\n', re.MULTILINE)


def title_of(task: Task) -> str:
    """The start of its task, on one line.

    A crew that is a member of another is sent a whole prompt, which starts with instructions and the date. The first
    message that it quotes is the other run's task, and says more.
    """
    text = task.text
    if task.via and (opening := FIRST_QUOTED.search(text)):
        text = text[opening.end() :].partition("\n</message>")[0]
    return " ".join(text[:LONGEST].split())
