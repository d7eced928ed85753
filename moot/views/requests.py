"""What a run waits for, in words. A person decides on these, so nothing in them is cut short or left invisible."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from moot.core.messages import Pending
from moot.views.text import Rows, exact, visible

LONG_ARGUMENT = 400


def title(request: Pending) -> str:
    """Who waits for what, in one line."""
    return {
        "approval": f"{request.agent} asks to call {request.tool}",
        "question": f"{request.agent} has a question",
        "plan": f"{request.agent} asks to follow a plan",
        "in_doubt": f"{request.agent} called {request.tool}, which may or may not have taken effect",
    }[request.kind]


def facts(request: Pending) -> Rows:
    """The model's own words come first, where they cannot push the call off the screen."""
    reason = visible(request.reason)
    if request.kind == "plan":
        steps = enumerate(request.arguments["steps"], 1)
        return Rows([("Its reason", reason), *((f"{number}.", visible(step)) for number, step in steps)])
    call_adds_nothing = not request.tool or list(request.arguments.values()) == [request.reason]
    if request.kind == "question" and call_adds_nothing:
        return Rows([("Question", reason)])
    if request.kind == "approval":
        given = "none given" if request.reason == request.rule else reason
        why = [("Its reason", given), ("Held because", visible(request.rule or ""))]
    else:
        why = [("Question" if request.kind == "question" else "Held because", reason)]
    call = visible(request.tool or "") + ("" if request.arguments else ", with no arguments")
    return Rows([*why, ("Call", call), *_arguments(request.arguments)])


def _arguments(arguments: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """As JSON, with text quoted a line at a time. Long ones come first, to keep the rest in sight."""
    shown = {name: "\n".join(map(exact, _lines(value))) for name, value in arguments.items()}
    for name in sorted(shown, key=lambda name: len(shown[name]) < LONG_ARGUMENT and "\n" not in shown[name]):
        yield "  " + (name if re.fullmatch(r"[\w-]+", name, re.ASCII) else exact(name)), shown[name]


def _lines(value: Any) -> list[Any]:
    return re.split(r"(?<=\n)(?=[^\n])", value) if isinstance(value, str) else [value]
