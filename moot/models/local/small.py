"""What is done for `local:small`, a model of 1.7B parameters, and for no other."""

from __future__ import annotations

import re
from dataclasses import replace
from html import unescape

from moot.models.provider import Request, UserTurn

# Its publisher's. At llama.cpp's temperature of 0.8, it was seen to argue for the wrong side.
SAMPLING = {"temperature": 0.2, "top_p": 0.9}
QUOTED = re.compile(r'<message title="(?P<title>[^"]*)">\n(?P<text>.*?)\n</message>', re.DOTALL)


def without_tags(request: Request) -> Request:
    """The request with each quoted message under a heading. Shown tags, it writes messages of its own in them."""
    turns = [
        UserTurn((QUOTED.sub(_headed, turn.text),)) if isinstance(turn, UserTurn) else turn for turn in request.turns
    ]
    return replace(request, turns=turns)


def _headed(quoted: re.Match[str]) -> str:
    return f'{unescape(quoted["title"])}:\n"{quoted["text"]}"'
