"""Where in a run a value stands: in trusted text, in a field that a tool vouches for, or in what an outsider wrote."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic_core import from_json

from moot.core.json_data import as_json
from moot.core.labels import UNTRUSTED
from moot.core.messages import READ_MORE, Message, ToolResult, as_text, plain
from moot.core.paths import StepPath
from moot.core.templates import dig
from moot.guard.mentions import Value, Words, is_same, values_in
from moot.journal.bus import Bus

FROM_OUTSIDE = ("task", "attachment", "recall", "tool_result", "steer")
WRITTEN = ("reply", "post")
EVERY_FIELD = "*"
SHORTEST_SUBSTRING = 6  # a shorter value is not worth pointing to inside another word


class Place(NamedTuple):
    """Some text of a run, with what a person is told that it is, and the id of the message that leads to it."""

    name: str
    words: Words
    message: str

    def shows(self, value: Value) -> bool:
        """Whether a reader could have taken the value from here, even out of a longer word."""
        part = as_text(value).casefold()
        return self.words.mentions(value) or (len(part) >= SHORTEST_SUBSTRING and part in self.words.text.casefold())


class Sources:
    """A run's messages, sorted by what they can vouch for. It keeps up as the run grows."""

    def __init__(self, bus: Bus) -> None:
        self._bus, self._read = bus, 0
        self._unlabelled: list[Message[Any]] = []
        self._untrusted: list[Message[Any]] = []
        self._closed: set[str] = set()  # the ids of closed replies: those that dropped `untrusted`, having no free text
        self._tainted_steps: set[str] = set()
        self._vouched: list[tuple[str, Value]] = []  # each with its tool
        self._places: dict[str, Place] = {}

    def is_trusted(self, message: Message[Any]) -> bool:
        """Whether no outsider had a say in it, not even by choosing among its values."""
        self._catch_up()
        return UNTRUSTED not in message.labels and message.id not in self._closed

    def has_closed_replies(self) -> bool:
        """Whether an outsider may have steered the run through values that carry no label."""
        self._catch_up()
        return bool(self._closed)

    def trusted_place(self, value: Value) -> Place | None:
        """The first trusted message that mentions it, unless that may only be repeating a closed reply."""
        self._catch_up()
        for message in self._unlabelled:
            if self._place(message).words.mentions(value):
                return None if message.id in self._closed else self._place(message)
        return None

    def vouching_tool(self, value: Value, earlier: Iterable[ToolResult] = ()) -> str | None:
        """The name of a tool that has vouched for it, in this run or in one of these `earlier` results."""
        self._catch_up()
        vouched = [*self._vouched, *((result.name, known) for result in earlier for known in vouched_in(result))]
        return next((tool for tool, known in vouched if is_same(known, value)), None)

    def untrusted_places(self, value: Value, beside: Iterable[Place]) -> list[Place]:
        """Those that brought it in, among its messages or `beside` them. If none did, where it was first written."""
        self._catch_up()
        found = [each for each in self._untrusted if self._place(each).shows(value)]
        brought = [self._place(each) for each in found if _is_from_outside(each)]
        return [*(place for place in beside if place.shows(value)), *brought] or list(map(self._place, found[:1]))

    def _place(self, message: Message[Any]) -> Place:
        if message.id not in self._places:
            self._places[message.id] = Place(_place_name(message), words_in(_data_of(message)), message.id)
        return self._places[message.id]

    def _catch_up(self) -> None:
        for message in self._bus.messages[self._read :]:
            self._sort(message)
        self._read = len(self._bus.messages)

    def _sort(self, message: Message[Any]) -> None:
        kind, has_text = message.kind, message.kind in (*FROM_OUTSIDE, *WRITTEN)
        if kind == "tool_result":
            self._vouched += [(message.sender, value) for value in vouched_in(message.body)]
            has_text = not message.body.error and message.sender != READ_MORE
        if UNTRUSTED in message.labels:
            self._tainted_steps.update([message.step, *StepPath(message.step).ancestors()])
            if has_text:
                self._untrusted.append(message)
        elif kind in WRITTEN and message.step in self._tainted_steps:
            self._closed.add(message.id)
            self._untrusted.append(message)
            self._unlabelled.append(message)
        elif has_text or kind == "decision":
            self._unlabelled.append(message)


def vouched_in(result: ToolResult) -> list[Value]:
    """The values in the fields that its tool vouches for."""
    data = data_in(result.text) if result.vouches else None
    fields = (data if path == EVERY_FIELD else dig(data, path.split(".")) for path in result.vouches)
    return [value for field in fields for value in values_in(field)]


def data_in(text: str) -> Any:
    """A tool's result as data, if it is JSON or a table: a list of column names, and then a list on each line."""
    with suppress(ValueError):
        return from_json(text)
    lines = text.split("\n")
    with suppress(ValueError, TypeError):
        columns, rows = from_json(lines[0]), [_row(line) for line in lines[1:]]
        if isinstance(columns, list) and all(rows[:-1]):  # a note may end it
            return [dict(zip(columns, row, strict=True)) for row in rows if row]
    return text


def words_in(data: Any) -> Words:
    """All that is written in JSON data, its keys too, with its escapes undone."""
    return Words("\n".join(_texts_in(data)))


def _texts_in(data: Any) -> Iterator[str]:
    if isinstance(data, dict):
        yield from _texts_in([*data, *data.values()])
    elif isinstance(data, list):
        for part in data:
            yield from _texts_in(part)
    else:
        yield as_text(data)


def _data_of(message: Message[Any]) -> Any:
    if message.kind == "decision":
        return message.body.answer
    if message.kind == "task" and message.body.about is not None:  # the rest is a protocol's stock wording
        return message.body.about
    if message.kind in WRITTEN:
        return plain(message.body)
    return data_in(message.text) if message.kind == "tool_result" else message.text


def _place_name(message: Message[Any]) -> str:
    match message.kind:
        case "tool_result":
            return f"the result of `{message.sender}`"
        case "attachment":
            return f"the attachment {as_json(message.body.name)}"
        case "recall":
            return f"what `{message.to}` found in its memory or knowledge"
        case "steer":
            return "a message that was sent to the run"
        case "decision":
            return "a person's answer"
        case "task":
            return f"the task at `{message.step}`" if message.step else "the task"
    return f"what `{message.sender}` wrote"


def _row(line: str) -> list[Any] | None:
    with suppress(ValueError):
        if isinstance(row := from_json(line), list):
            return row
    return None


def _is_from_outside(message: Message[Any]) -> bool:
    return message.kind in FROM_OUTSIDE and not (message.kind == "task" and message.step)
