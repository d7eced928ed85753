"""A document as its readers give it, and the marks in its text that say where each page, slide or sheet begins."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

# Raise this whenever a reader's output changes, so that knowledge which is already indexed is read again.
READER_VERSION = 3

MARK = re.compile(r"^\[((?:page|slide) \d{1,9}|sheet .{1,200})\]$", re.MULTILINE)
NOTE = re.compile(r"\[Reader's note: [^\]\n]*\]")
LONGEST_NOTE = 2000


class Unreadable(ValueError):
    """Why a document has no text to give, in our words, not a parser's. The remedy is for whoever has the file."""

    def __init__(self, problem: str, remedy: str) -> None:
        super().__init__(problem, remedy)
        self.problem, self.remedy = problem, remedy

    def __str__(self) -> str:
        return f"{self.problem}; {self.remedy}"


@dataclass(frozen=True)
class Section:
    """A page, a slide or a sheet. `place` is such as `page 2`, and empty in a document that has none of those."""

    place: str
    text: str
    rows: Sequence[Sequence[str]] = ()  # a sheet's cells

    @property
    def page(self) -> int | str | None:
        """The number of a page or slide, or the name of a sheet."""
        kind, _, name = self.place.partition(" ")
        return int(name) if kind in ("page", "slide") else name or None

    def marked(self, text: str) -> str:
        """Some of its text, under its mark. A line that only looks like a mark is changed, so that it cannot be one."""
        if not self.place:
            return text
        return f"[{self.place}]\n" + MARK.sub(r"(\1)", text)


@dataclass
class Document:
    """What a reader made of a file. `scans` are the numbers of the pages that can only be read as pictures."""

    sections: list[Section] = field(default_factory=list)
    scans: list[int] = field(default_factory=list)
    left_out: dict[str, None] = field(default_factory=dict)  # each kind of thing that its text lacks, in order

    @property
    def text(self) -> str:
        """All of it, with its marks."""
        return "\n\n".join(section.marked(section.text) for section in self.sections)

    def leave_out(self, kind: str, detail: str = "") -> str:
        """Record that something, such as `a picture`, is not read. Returns the note that stands in its place."""
        self.left_out[kind] = None
        return note(f"{kind} is left out: {detail}" if detail.strip() else f"{kind} is left out")


def note(words: str) -> str:
    """Words of ours in a document's text. No value or quotation is ever found in them."""
    one_line = " ".join(words.split()).replace("[", "(").replace("]", ")")
    if len(one_line) > LONGEST_NOTE:
        one_line = f"{one_line[:LONGEST_NOTE]}... and more"
    return f"[Reader's note: {one_line}]"


def sections_in(text: str) -> list[Section]:
    """The document's own words in a text that has marks and notes."""
    parts = ["", *MARK.split(text)]
    return [Section(place, NOTE.sub("  ", words)) for place, words in zip(parts[::2], parts[1::2], strict=True)]
