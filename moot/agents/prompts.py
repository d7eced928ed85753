"""Turns a journalled prompt, which refers to messages, into the words that a model reads."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import date
from functools import lru_cache
from html import escape
from typing import Any, TypeVar

from moot.agents.readable import readable
from moot.core.labels import UNTRUSTED, defuse, mark_untrusted
from moot.core.messages import Entry, Message, ModelReply, Quote, ToolResult, as_text, page_of, sees_of
from moot.journal.bus import ROOT_TASK, Bus
from moot.models.provider import BYTES_A_TOKEN, USUAL_IMAGE_TOKENS, Image, SharedText, ToolOutput, UserTurn

Picture = TypeVar("Picture", bound=Image)
Turns = list[UserTurn | ModelReply | ToolOutput]
Past = Callable[[Quote], Turns]  # the turns that a quote of the history stands for

HEADINGS = {"assistant": "An earlier turn of this task", "tool": "Its result"}
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")  # whatever the locale
IN_CONVERSATION = (
    "You are in a conversation with a user. Its earlier turns hold what the user said, the tools that you called, and "
    "the answers that the user was given. The last turn holds the user's latest message, and what you are to do now."
)
CUT = "[Cut to save room.]"
IMAGES_CLEARED = "[Images cleared to save room.]"
IMAGE_LENGTH = int(USUAL_IMAGE_TOKENS * BYTES_A_TOKEN)  # the characters that one counts as, against a limit
NOTE_LENGTH = 100
BLOCKS = (256, 16, 1)  # messages. A block ends at a multiple of one of these
INSTRUCTIONS = ("task", "steer")  # the kinds of message that an agent is there to follow, whoever wrote them
REFUSALS = ("unknown_tool", "not_allowed", "max_calls", "denied", "in_doubt", "already_asked")


class SpanCache:
    """Renders a long run of messages in blocks, each of which is kept for the prompts that follow."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._blocks: dict[tuple[str, int], tuple[tuple[Quote, ...], list[str | Image]]] = {}

    def parts(self, quote: Quote) -> list[str | Image]:
        """The messages that a quote with a `span` stands for."""
        assert quote.span
        quotes, (start, end) = self._bus.sees_of(self._bus.by_id[quote.id].body), quote.span
        parts: list[str | Image] = []
        while start < end:
            for block in BLOCKS:
                size = block - start % block
                if start + size <= end:
                    break
            parts += self._block(quotes[start : start + size])
            start += size
        return parts

    def _block(self, quotes: tuple[Quote, ...]) -> list[str | Image]:
        key = quotes[0].id, len(quotes)
        if key not in self._blocks or self._blocks[key][0] != quotes:
            parts = _all_shown(quotes, self._bus.by_id)
            texts = [part for part in parts if isinstance(part, str)]
            self._blocks[key] = quotes, [SharedText("\n\n".join(texts))] if len(texts) == len(parts) else parts
        return self._blocks[key][1]


def system_prompt(parts: Iterable[str], today: str | None) -> str:
    """The date comes last, so that all before it is the same from day to day, for a provider's cache."""
    return "\n\n".join(filter(None, [*parts, dated(today)]))


@lru_cache(maxsize=64)
def dated(today: str | None) -> str:
    """The sentence that gives a run's date."""
    return f"Today's date is {today} ({WEEKDAYS[date.fromisoformat(today).weekday()]})." if today else ""


def render(
    entries: Iterable[Entry],
    messages: Mapping[str, Message[Any]],
    spans: SpanCache | None = None,
    past: Past | None = None,
) -> tuple[str, Turns]:
    """The system prompt, and the turns that follow it. With no `past`, the conversation before the run is left out."""
    system = ""
    turns: Turns = []
    for entry in _retold(entries, messages):
        if entry.role == "system":
            system = "".join(map(str, entry.parts))
        elif entry.role == "history":
            for earlier in past(_quotes_in(entry)[0]) if past else ():
                _append(turns, earlier)
        elif entry.role == "assistant":
            turns += [ModelReply(text=p) if isinstance(p, str) else messages[p.id].body for p in entry.parts]
        elif entry.role == "tool":
            turns += [_tool_output(messages[quote.id], quote.limit) for quote in _quotes_in(entry)]
        else:
            turn = _user_turn(entry, messages, spans)
            _append(turns, UserTurn(turn.parts) if turns else turn)  # only the start is shared with other prompts
    return system, turns


def _quotes_in(entry: Entry) -> list[Quote]:
    return [part for part in entry.parts if isinstance(part, Quote)]


def _append(turns: Turns, turn: UserTurn | ModelReply | ToolOutput) -> None:
    """Two of the user's turns in a row become one, since some chat templates insist that roles alternate."""
    if isinstance(turn, UserTurn) and turns and isinstance(before := turns[-1], UserTurn):
        stable = len(before.parts) + turn.stable if turn.stable else before.stable
        turns[-1] = UserTurn(before.parts + turn.parts, stable)
    else:
        turns.append(turn)


def whole_prompt(call: Message[Any], messages: Mapping[str, Message[Any]]) -> list[Entry]:
    """A model call keeps only what it added to the one before."""
    entries = list(call.body.prompt)
    while not call.body.fresh and (reply := messages[call.caused_by or ""]).kind == "model_reply":
        call = messages[reply.caused_by or ""]
        entries[:0] = call.body.prompt
    return entries


def _retold(entries: Iterable[Entry], messages: Mapping[str, Message[Any]]) -> Iterator[Entry]:
    """After a compaction, thinking no longer fits the history, and some servers refuse a tool call that lacks it.

    So a turn that came with thinking is told as text instead.
    """
    retelling = False
    for entry in entries:
        if entry.role == "assistant":
            thought = any(isinstance(part, Quote) and messages[part.id].body.native for part in entry.parts)
            retelling = thought and entry.tag == "kept"
        if retelling and entry.role in HEADINGS:
            yield Entry(role="user", parts=tuple(headed(part, entry.role) for part in entry.parts))
        else:
            yield entry


def headed(part: str | Quote, role: str) -> str | Quote:
    """A part of any turn, fit to be shown in a user's."""
    return part if isinstance(part, str) or part.heading else part.model_copy(update={"heading": HEADINGS.get(role)})


def words_of(message: Message[Any], messages: Mapping[str, Message[Any]]) -> str:
    """A message's text in a prompt, with data written out to be read."""
    if type(message.body) is str or message.kind not in ("reply", "post"):
        return message.text
    if messages[ROOT_TASK].body.is_from_first_release:  # which showed JSON, and thinking is bound to what was sent
        return message.text
    return readable(message.body)


@lru_cache(maxsize=1024)
def _opening(heading: str) -> str:
    return f'<message title="{escape(heading)}">'


def quoted(heading: str, text: str, *, untrusted: bool) -> str:
    """Someone else's words, in a marker that they cannot close."""
    return f"{_opening(heading)}\n{mark_untrusted(text) if untrusted else defuse(text)}\n</message>"


def shown(message: Message[Any], quote: Quote, messages: Mapping[str, Message[Any]] = {}) -> list[str | Image]:
    """As `quoted`, for a message. `messages` are those of its run, which an attachment can do without."""
    body, limit, opening = message.body, quote.limit, _opening(quote.heading or "")
    guarded = mark_untrusted if UNTRUSTED in message.labels and message.kind not in INSTRUCTIONS else defuse
    if message.kind == "attachment" and body.image:
        return [f"{opening}\n{guarded('The image follows.')}\n</message>", Image(body.media_type, body.image)]
    if message.kind == "tool_result":
        output = with_images(ToolOutput("", result_in_prompt(message, guarded, limit)), body, limit)
        return [f"{opening}\n{output.text}\n</message>", *output.images]
    whole = words_of(message, messages)
    if message.kind == "model_reply":
        whole += "".join(f"\nCalls {call.name} {as_text(call.arguments)}" for call in body.tool_calls)
    scans = body.scans if message.kind == "attachment" else ()
    text, kept_scans = guarded(whole[:limit]), _within(scans, limit)
    if limit is not None and (len(whole) > limit or len(kept_scans) < len(scans)):
        text += f"\n{CUT}"
    parts: list[str | Image] = [f"{opening}\n{text}\n</message>"]
    for scan in kept_scans:
        heading = _opening(f"{quote.heading}, page {scan.page}")
        parts += [f"{heading}\n{guarded('The scan of this page follows.')}\n</message>", scan]
    return parts


def with_images(output: ToolOutput, result: ToolResult, limit: int | None) -> ToolOutput:
    """A tool's output, with as many of its images as a limit on its length leaves room for."""
    if not result.images:
        return output
    images = _within(result.images, limit)
    text = output.text if len(images) == len(result.images) else f"{output.text}\n{IMAGES_CLEARED}"
    return replace(output, text=text, images=images)


def _within(images: tuple[Picture, ...], limit: int | None) -> tuple[Picture, ...]:
    return images if limit is None else images[: limit // IMAGE_LENGTH]


def _all_shown(quotes: Iterable[Quote], messages: Mapping[str, Message[Any]]) -> list[str | Image]:
    return [part for quote in quotes for part in shown(messages[quote.id], quote, messages)]


def task_words(task: Message[Any]) -> str:
    """A task as its own agent reads it."""
    return task.text if task.text.strip() else "Do your job."


def _user_turn(entry: Entry, messages: Mapping[str, Message[Any]], spans: SpanCache | None) -> UserTurn:
    parts: list[str | Image] = []
    stable = 0
    for part in entry.parts:
        if isinstance(part, str):
            parts.append(part)
        elif part.span:
            task = messages[part.id].body
            parts += spans.parts(part) if spans else _all_shown(sees_of(task, messages)[slice(*part.span)], messages)
            stable = len(parts)
        elif part.heading is None:
            parts.append(task_words(messages[part.id]))
        else:
            parts += shown(messages[part.id], part, messages)
            stable = len(parts)
    return UserTurn(tuple(parts), stable)


def _tool_output(message: Message[ToolResult], limit: int | None) -> ToolOutput:
    text = result_in_prompt(message, mark_untrusted if UNTRUSTED in message.labels else str, limit)
    return with_images(ToolOutput(message.body.call_id, text, bool(message.body.error)), message.body, limit)


def result_in_prompt(message: Message[ToolResult], guarded: Callable[[str], str], limit: int | None) -> str:
    """A tool's result or error, cut to a limit."""
    result = message.body
    worth_cutting = limit is not None and len(result.text) > limit + NOTE_LENGTH
    page = result.cut or len(result.text)
    text, note = page_of(message, 0, min(page, limit or 0) if worth_cutting else page)
    if result.error:
        # The guard's own refusals are instructions, and must not be marked as data.
        return as_text({"error": result.error, "message": (text if result.error in REFUSALS else guarded(text)) + note})
    if not text.strip():
        return note or "(no output)"
    return guarded(text) + note
