"""A terminal's screen, on rich. It is given only `Text`, so that nothing from outside is read as markup."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TextIO

from pydantic_core import from_json
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.live import Live
from rich.padding import Padding
from rich.rule import Rule
from rich.segment import SegmentLines
from rich.table import Column, Table
from rich.text import Text

from moot.cli.screen import Screen
from moot.export.text import BULLET, clean, fields, spending
from moot.export.transcript import Aside, Draft, Speech, Transcript
from moot.result import total_usage

VOICES = ("cyan", "magenta", "yellow", "green", "blue", "red", "bright_cyan", "bright_magenta", "bright_blue")
TONES = {
    "faint": "dim",
    "command": "bold cyan",
    "heading": "bold",
    "question": "bold yellow",
    "done": "green",
    "failed": "red",
    **dict.fromkeys(("warning", "stopped", "waiting", "interrupted", "cancelled"), "yellow"),
    **dict.fromkeys(("running", "queued"), "cyan"),
}
SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
WIDEST = 110  # longer lines are hard to read
NARROWEST_COLUMN = 30
LONGEST_PREVIEW = 20_000


class Terminal(Screen):
    streams = True

    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self.console = Console(file=stream, markup=False, emoji=False, highlight=False)
        self._after_aside = False

    def line(self, text: str = "", tone: str = "") -> None:
        # A command is left for the terminal to wrap, so that it can be copied in one piece.
        self.console.print(Text(clean(text), TONES.get(tone, "")), soft_wrap=tone == "command")

    def prompt(self, text: str) -> None:
        self.console.print(Text(f"{text} ", "bold"), end="", soft_wrap=True)

    def entry(self, entry: Speech | Aside) -> None:
        if isinstance(entry, Aside):
            line = Text(clean(entry.text), TONES[entry.tone])
            if entry.tone == "faint":
                line.truncate(max(self._width - 2 - len(entry.tags), 1), overflow="ellipsis")
            line.append(clean(entry.tags), "dim")
            self._print(Padding(line, (0, 0, 0, 2), expand=False))
            self._after_aside = True
        else:
            title = heading("●", entry.speaker, entry.about, entry.voice).append(clean(entry.tags), "dim")
            self._block(title, body(entry.body, self._width))

    def fields(self, value: Any) -> None:
        self._print(body(value, self._width))

    def answer(self, value: Any) -> None:
        self.conclusion(value)

    def conclusion(self, value: Any) -> None:
        self._block(Rule(Text("── Answer", "bold green"), align="left", style="green"), "", body(value, self._width))

    def table(self, rows: Sequence[Sequence[str]], *, wrap_last: bool = False) -> None:
        cells = [[clean(" ".join(cell.split())) for cell in row] for row in rows]
        widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
        if wrap_last:
            self._wrapped_table(cells, widths[:-1])
            return
        kept = max(2, sum(sum(widths[:n]) + 2 * n + min(w, 12) <= self.console.width for n, w in enumerate(widths)))
        for number, row in enumerate(cells):
            line = Text(style="" if number else "bold")
            for title, cell, width in zip(cells[0][:kept], row, widths, strict=False):
                line.append(cell + " " * (width + 2 - cell_len(cell)), TONES.get(cell) if title == "STATUS" else None)
            line.rstrip()
            self.console.print(line, no_wrap=kept > 2, overflow="ellipsis" if kept > 2 else "fold")

    def _wrapped_table(self, cells: list[list[str]], widths: list[int]) -> None:
        """The last column stands beside the others where there is room, and under them where there is not."""
        margin = sum(widths) + 2 * len(widths)
        for number, (*facts, text) in enumerate(cells):
            padded = (cell + " " * (width - cell_len(cell)) for cell, width in zip(facts, widths, strict=True))
            line = Text("  ".join(padded).rstrip(), "dim" if number else "bold", overflow="fold")
            if self.console.width - margin >= NARROWEST_COLUMN:
                row = Table.grid(Column(width=margin), Column(overflow="fold"))
                row.add_row(line, Text(text, "" if number else "bold"))
                self.console.print(row)
            else:
                self.console.print(line)
                if number:
                    self.fields(text)

    @contextmanager
    def watching(self, transcript: Transcript) -> Iterator[None]:
        with Live(Floor(transcript), console=self.console, transient=True, refresh_per_second=12):
            yield
        if self._after_aside:
            self.line()
            self._after_aside = False

    @property
    def _width(self) -> int:
        return min(self.console.width, WIDEST)

    def _block(self, *parts: RenderableType) -> None:
        self._print(Group(*[""] * self._after_aside, *parts, ""))
        self._after_aside = False

    def _print(self, shown: RenderableType) -> None:
        self.console.print(shown, width=self._width)


def heading(mark: str, speaker: str, about: str, voice: int | None) -> Text:
    colour = "" if voice is None else VOICES[voice % len(VOICES)]
    about = "" if about == speaker else about.removesuffix(f"/{speaker}")
    return Text.assemble((f"{mark} {clean(speaker)}", f"bold {colour}"), (f"  {clean(about)}", "dim"))


def body(value: Any, width: int) -> RenderableType:
    """Labels stand beside their text where there is room, and above it where there is not."""
    rows = [(Text(label, "dim", overflow="fold"), prose(text)) for label, text in fields(value)]
    margin = max(label.cell_len for label, _ in rows)
    shown: RenderableType
    if margin and width - margin - 4 >= NARROWEST_COLUMN:
        shown = Table.grid(Column(width=margin), Column(overflow="fold"), padding=(0, 2))
        for row in rows:
            shown.add_row(*row)
    else:
        shown = Group(*(part for row in rows for part in row if part))
    return Padding(shown, (0, 0, 0, 2), expand=False)


def prose(text: str) -> RenderableType:
    """Markdown's headings and emphasis stand out, and every character stays."""
    if text.startswith(BULLET):
        item = Table.grid(Column(width=len(BULLET)), Column(overflow="fold"))
        item.add_row(Text(BULLET), Text(text.removeprefix(BULLET)))
        return item
    shown = Text(text, overflow="fold")
    shown.highlight_regex(r"(?m)^#{1,6} .+$|\*\*[^*\n]+\*\*", "bold")
    return shown


class Floor:
    """The moving part: the last lines of everyone who is speaking, above the running totals."""

    def __init__(self, transcript: Transcript) -> None:
        self.transcript = transcript
        self.started = time.monotonic()

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        seconds = time.monotonic() - self.started
        options = options.update(width=min(options.max_width, WIDEST), height=None)
        drafts = list(self.transcript.drafts.values())  # a copy, since rich draws from its own thread
        room = max(console.height - 3, 1)
        each = min(room // max(len(drafts), 1) - 2, 12)
        for draft in drafts[:room]:
            about = draft.doing or draft.step
            title = heading(SPINNER[int(seconds * 12) % len(SPINNER)], draft.speaker, about, draft.voice)
            title.truncate(options.max_width, overflow="ellipsis")
            yield title
            if each > 0:
                if so_far := readable(draft):
                    lines = console.render_lines(body(so_far, options.max_width), options, pad=False)
                    yield SegmentLines(lines[-each:], new_lines=True)
                yield Text()
        more = f"{len(drafts) - room} more at work · " if len(drafts) > room else ""
        totals = spending(total_usage(self.transcript.messages[:]))
        yield Text(f"{more}{totals} · {seconds:.0f} s", "dim", no_wrap=True, overflow="ellipsis")


def readable(draft: Draft) -> Any:
    """A typed reply arrives as JSON, and is shown as the fields that it has so far."""
    text = draft.text
    if not draft.typed or "{" not in text:
        return text[-LONGEST_PREVIEW:].strip()
    try:
        return from_json(text[text.index("{") :].rstrip("` \n"), allow_partial="trailing-strings")
    except ValueError:
        return text[-LONGEST_PREVIEW:].strip()
