"""A terminal's screen, on rich. It is given only `Text`, so that nothing from outside is read as markup."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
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

from moot.cli.plain_screen import Screen
from moot.core.result import LIVE
from moot.views.text import BULLET, Rows, clean, fields, spending
from moot.views.transcript import Aside, Speech, activity, place
from moot.views.tree import Tree, Turn

VOICES = ("cyan", "magenta", "yellow", "green", "blue", "red", "bright_cyan", "bright_magenta", "bright_blue")
TONES = {
    "faint": "dim",
    "note": "dim",
    "command": "bold cyan",
    "heading": "bold",
    "question": "bold yellow",
    "done": "green",
    "failed": "red",
    **dict.fromkeys(("warning", "stopped", "waiting", "interrupted", "cancelled"), "yellow"),
    **dict.fromkeys(LIVE, "cyan"),
}
SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
WIDEST = 110  # longer lines are hard to read
NARROWEST_COLUMN = 30
NARROWEST_CUT = 12  # of a table's last column, if it has to be cut short
LONGEST_PREVIEW = 20_000


class Terminal(Screen):
    """A screen with colour, that fits its text to the width and shows replies as they are written."""

    streams = True

    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self.console = Console(file=stream, markup=False, emoji=False, highlight=False)
        self._after_aside = False

    def line(self, text: str = "", tone: str = "") -> None:
        """Write one line, in the colour of its tone."""
        # A command is left for the terminal to wrap, so that it can be copied in one piece.
        self.console.print(Text(clean(text), TONES.get(tone, "")), soft_wrap=tone == "command")

    def prompt(self, text: str) -> None:
        """Ask for input, in bold."""
        self.console.print(Text(f"{text} ", "bold"), end="", soft_wrap=True)

    def entry(self, entry: Speech | Aside) -> None:
        """Write an aside as a line, and a speech as a block under its speaker's name."""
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
        """Write text or JSON data, with its labels in a column."""
        self._print(body(value, self._width))

    def answer(self, value: Any) -> None:
        """A person is reading, so it is shown as a conclusion and not as JSON."""
        self.conclusion(value)

    def conclusion(self, value: Any) -> None:
        """Write a run's output under a rule."""
        self._block(Rule(Text("── Answer", "bold green"), align="left", style="green"), "", body(value, self._width))

    def table(self, rows: Sequence[Sequence[str]], *, wrap_last: bool = False) -> None:
        """Write a table that fits the width, as `Screen.table` describes."""
        cells = [[clean(" ".join(cell.split())) for cell in row] for row in rows]
        widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
        if wrap_last:
            self._wrapped_table(cells, widths[:-1])
            return
        ends = [sum(widths[:n]) + 2 * n + min(width, NARROWEST_CUT) for n, width in enumerate(widths)]
        kept = max(2, len([end for end in ends if end <= self.console.width]))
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
    def watching(self, tree: Tree) -> Iterator[None]:
        """Keep a live panel beneath the output, for as long as the block lasts."""
        with self._live(LivePanel(tree)):
            yield

    @contextmanager
    def answering(self, tree: Tree, words: Callable[[], str]) -> Iterator[None]:
        """Keep the answer so far beneath the output, for as long as the block lasts."""
        with self._live(AnswerPanel(tree, words)):
            yield

    @contextmanager
    def _live(self, panel: RenderableType) -> Iterator[None]:
        with Live(panel, console=self.console, transient=True, refresh_per_second=12):
            yield
        if self._after_aside:
            self.line()
            self._after_aside = False

    @property
    def _width(self) -> int:
        return min(self.console.width, WIDEST)

    def _block(self, *parts: RenderableType) -> None:
        gap = [""] if self._after_aside else []
        self._print(Group(*gap, *parts, ""))
        self._after_aside = False

    def _print(self, shown: RenderableType) -> None:
        self.console.print(shown, width=self._width)


def heading(mark: str, speaker: str, about: str, voice: int | None) -> Text:
    """A speaker in its voice's colour, and what it speaks about, without repeating its name."""
    colour = "" if voice is None else VOICES[voice % len(VOICES)]
    about = "" if about == speaker else about.removesuffix(f"/{speaker}")
    return Text.assemble((f"{mark} {clean(speaker)}", f"bold {colour}"), (f"  {clean(about)}", "dim"))


def body(value: Any, width: int) -> RenderableType:
    """Labels stand beside their text where there is room, and above it where there is not."""
    emphasis = not isinstance(value, Rows)  # in a request, an outsider must not choose what stands out
    rows = [(Text(label, "dim", overflow="fold"), prose(text, emphasis=emphasis)) for label, text in fields(value)]
    margin = max(label.cell_len for label, _ in rows)
    shown: RenderableType
    if margin and width - margin - 4 >= NARROWEST_COLUMN:
        shown = Table.grid(Column(width=margin), Column(overflow="fold"), padding=(0, 2))
        for row in rows:
            shown.add_row(*row)
    else:
        shown = Group(*(part for row in rows for part in row if part))
    return Padding(shown, (0, 0, 0, 2), expand=False)


def prose(text: str, *, emphasis: bool = True) -> RenderableType:
    """Every character stays. With `emphasis`, Markdown's headings and bold text stand out."""
    if text.startswith(BULLET):
        item = Table.grid(Column(width=len(BULLET)), Column(overflow="fold"))
        item.add_row(Text(BULLET), Text(text.removeprefix(BULLET)))
        return item
    shown = Text(text, overflow="fold")
    if emphasis:
        shown.highlight_regex(r"(?m)^#{1,6} .+$|\*\*[^*\n]+\*\*", "bold")
    return shown


class LivePanel:
    """The moving part: the last lines of everyone who is speaking, above the running totals."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.started = time.monotonic()

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        seconds = time.monotonic() - self.started
        options = options.update(width=min(options.max_width, WIDEST), height=None)
        turns = list(self.tree.drafts.values())  # a copy, since rich draws from its own thread
        room = max(console.height - 3, 1)
        each = min(room // max(len(turns), 1) - 2, 12)
        for turn in turns[:room]:
            doing = activity(turn)
            title = heading(SPINNER[int(seconds * 12) % len(SPINNER)], turn.speaker, doing or place(turn), turn.voice)
            title.truncate(options.max_width, overflow="ellipsis")
            yield title
            if each > 0:
                if not doing and (so_far := readable(turn)):
                    lines = console.render_lines(body(so_far, options.max_width), options, pad=False)
                    yield SegmentLines(lines[-each:], new_lines=True)
                yield Text()
        more = f"{len(turns) - room} more at work · " if len(turns) > room else ""
        totals = spending(self.tree.root.usage)
        yield Text(f"{more}{totals} · {seconds:.0f} s", "dim", no_wrap=True, overflow="ellipsis")


class AnswerPanel:
    """The moving part of a chat: who is at work, above as many of the answer's last lines as fit."""

    def __init__(self, tree: Tree, words: Callable[[], str]) -> None:
        self.tree, self.words = tree, words

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        options = options.update(width=min(options.max_width, WIDEST), height=None)
        mark = SPINNER[int(time.monotonic() * 12) % len(SPINNER)]
        turns = list(self.tree.drafts.values())  # a copy, since rich draws from its own thread
        titles = [heading(mark, turn.speaker, activity(turn), turn.voice) for turn in turns]
        title = Text("  ").join(titles or [Text(mark, "dim")])
        title.truncate(options.max_width, overflow="ellipsis")
        yield title
        if words := self.words()[-LONGEST_PREVIEW:]:
            lines = console.render_lines(body(words, options.max_width), options, pad=False)
            yield SegmentLines(lines[-max(console.height - 3, 1) :], new_lines=True)


def readable(turn: Turn) -> Any:
    """A typed reply arrives as JSON, and is shown as the fields that it has so far."""
    text = turn.draft
    if not turn.typed or "{" not in text:
        return text[-LONGEST_PREVIEW:].strip()
    try:
        return from_json(text[text.index("{") :].rstrip("` \n"), allow_partial="trailing-strings")
    except ValueError:
        return text[-LONGEST_PREVIEW:].strip()
