"""What a run waits for, in words. A person decides on these, so no argument is cut short, and nothing is invisible."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from moot.core.messages import Message, Pending, Sighting
from moot.views.text import Rows, exact, visible

LONG_ARGUMENT = 400
AROUND, LONGEST_VALUE = 100, 200  # of an excerpt, in characters as they are shown


def title(request: Pending) -> str:
    """Who waits for what, in one line."""
    return {
        "approval": f"{request.agent} asks to call {request.tool}",
        "question": f"{request.agent} has a question",
        "plan": f"{request.agent} asks to follow a plan",
        "in_doubt": f"{request.agent} called {request.tool}, which may or may not have taken effect",
    }[request.kind]


def facts(request: Pending, messages: Sequence[Message[Any]] = ()) -> Rows:
    """What there is to know of a request. Its run's `messages` give each place that it points to a number.

    A model's words and an outsider's come first, where they cannot push the rule or the call off the screen.
    """
    reason = visible(request.reason)
    if request.kind == "plan":
        steps = enumerate(request.arguments["steps"], 1)
        return Rows([("Its reason", reason), *((f"{number}.", visible(step)) for number, step in steps)])
    call_adds_nothing = not request.tool or list(request.arguments.values()) == [request.reason]
    if request.kind == "question" and call_adds_nothing:
        return Rows([("Question", reason)])
    if request.kind == "approval":
        given = "none given" if request.reason == request.rule else reason
        why = [("Its reason", given), *_places(request, messages), ("Held because", visible(request.rule or ""))]
    else:
        why = [("Question" if request.kind == "question" else "Held because", reason)]
    call = visible(request.tool or "") + ("" if request.arguments else ", with no arguments")
    return Rows([*why, ("Call", call), *_arguments(request.arguments)])


def sources(request: Pending, messages: Sequence[Message[Any]]) -> dict[str, int]:
    """The numbers, by id, of the messages that hold its values. A thread's history only refers to other runs."""
    ids = {sighting.message for sighting in request.found}
    return {message.id: message.seq for message in messages if message.id in ids and message.kind != "history"}


def _places(request: Pending, messages: Sequence[Message[Any]]) -> Iterator[tuple[str, str]]:
    numbers = sources(request, messages) if request.found else {}
    excerpts: dict[str, list[str]] = {}
    for sighting in request.found:
        number = f" (message {numbers[sighting.message]})" if sighting.message in numbers else ""
        excerpts.setdefault(visible(sighting.place) + number, []).append(_excerpt(sighting))
    for place, quotations in excerpts.items():
        yield "Found in", place
        yield from (("  quote", quotation) for quotation in dict.fromkeys(quotations))


def _excerpt(sighting: Sighting) -> str:
    """One quoted line. It has no runs of spaces, with which it could lay itself out as rows of ours."""
    text, value = (re.sub(r"[ \t\r\n]+", " ", each) for each in (sighting.excerpt, sighting.value))
    match = re.search(re.escape(value), text, re.IGNORECASE)
    start, end = match.span() if match else (0, 0)
    before = _cut(text[:start][::-1], AROUND)[::-1]
    return exact(before + _cut(text[start:end], LONGEST_VALUE) + _cut(text[end:], AROUND))


def _cut(text: str, room: int) -> str:
    """As much as fits once it is spelt out, which makes an invisible character up to twelve times as long."""
    for index, character in enumerate(text):
        room -= len(exact(character)) - len('""')
        if room < 0:
            return text[:index] + "…"
    return text


def _arguments(arguments: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """As JSON, with text quoted a line at a time. Long ones come first, to keep the rest in sight."""
    shown = {name: "\n".join(map(exact, _lines(value))) for name, value in arguments.items()}
    long = [name for name, text in shown.items() if len(text) >= LONG_ARGUMENT or "\n" in text]
    for name in [*long, *(name for name in shown if name not in long)]:
        yield "  " + (name if re.fullmatch(r"[\w-]+", name, re.ASCII) else exact(name)), shown[name]


def _lines(value: Any) -> list[Any]:
    return re.split(r"(?<=\n)(?=[^\n])", value) if isinstance(value, str) else [value]
