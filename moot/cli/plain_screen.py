"""Output for a pipe or a file. A terminal's screen builds on it, and adds colour and motion."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from textwrap import indent
from typing import Any, TextIO

import click

from moot.views.text import as_json, clean, field_lines
from moot.views.transcript import Aside, Speech
from moot.views.tree import Tree


class Screen:
    """Writes plain text. A `tone` is `warning`, `faint`, `command`, `heading`, `question` or a run's status."""

    streams = False

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def json(self, value: Any, indent: int | None = None) -> None:
        """Write a value as JSON."""
        self._write(as_json(value, indent))

    def line(self, text: str = "", tone: str = "") -> None:
        """Write one line. Only a terminal shows its tone."""
        self._write(clean(text))

    def prompt(self, text: str) -> None:
        """Ask for input, and stay on the line."""
        self._write(f"{text} ", end="")

    def entry(self, entry: Speech | Aside) -> None:
        """Write one entry of a transcript."""
        if isinstance(entry, Aside):
            self.line(f"· {entry.text}{entry.tags}")
        else:
            self.line(f"{entry.speaker} ({entry.about}){entry.tags}")
            self.fields(entry.body)
            self.line()

    def fields(self, value: Any) -> None:
        """Write text or JSON data, indented, with a label for each field."""
        for text in field_lines(value):
            self._write(indent(text, "  "))

    def conclusion(self, value: Any) -> None:
        """A run's output, at the end of its transcript."""
        self.line("Answer")
        self.fields(value)
        self.line()

    def answer(self, value: Any) -> None:
        """For another program to read: text as it is, and anything else as JSON."""
        if isinstance(value, str):
            self._write((clean(value) if self.stream.isatty() else value).removesuffix("\n"))
        else:
            self.json(value, indent=2)

    def table(self, rows: Sequence[Sequence[str]], *, wrap_last: bool = False) -> None:
        """The first row is the header. A narrow terminal leaves out columns from the right, unless it is to wrap."""
        cells = [[clean(" ".join(cell.split())) for cell in row] for row in rows]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        for row in cells:
            self._write("  ".join(map(str.ljust, row, widths)).rstrip())

    @contextmanager
    def watching(self, tree: Tree) -> Iterator[None]:
        """Show who is at work, for as long as the block lasts."""
        yield

    @contextmanager
    def answering(self, tree: Tree, words: Callable[[], str]) -> Iterator[None]:
        """Show who has the floor and the `words` of the answer so far, for as long as the block lasts."""
        yield

    def _write(self, text: str, end: str = "\n") -> None:
        try:
            print(text, end=end, file=self.stream, flush=True)
        except BrokenPipeError:
            raise  # click ends quietly
        except OSError as error:
            with suppress(OSError):
                self.stream.close()  # or Python tries again as it exits
            raise click.ClickException(f"cannot write the output: {error.strerror}") from None
