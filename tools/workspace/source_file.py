"""A text file as an agent reads and edits it. Every byte that an edit does not touch stays as it was."""

from __future__ import annotations

import codecs
import re
from dataclasses import dataclass, replace
from difflib import get_close_matches

from moot import ToolError

ENCODINGS = {  # by byte-order mark
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
LINE_END = re.compile(r"\r?\n")
LINE_NUMBER = re.compile(r"^ *\d+\t", re.MULTILINE)
STRAY_BYTE = re.compile("[\udc80-\udcff]")
MAX_SHOWN = 16_000  # characters
MAX_LINE = 2000
AROUND = 3  # lines
MAX_COMPARED = 20_000  # lines


@dataclass(frozen=True)
class SourceFile:
    """A file's `text`, with its own line endings, and its byte-order mark. Bytes that are not UTF-8 are kept."""

    text: str = ""
    bom: bytes = b""

    @classmethod
    def of(cls, data: bytes) -> SourceFile:
        """The file that has these bytes. Raises ValueError if it is not text."""
        bom = next(filter(data.startswith, ENCODINGS), b"")
        text = data.removeprefix(bom).decode(ENCODINGS.get(bom, "utf-8"), "surrogateescape")
        if "\0" in text:
            raise ValueError("it is not text")
        return cls(text, bom)

    @property
    def data(self) -> bytes:
        """The file's bytes."""
        return self.bom + self.text.encode(ENCODINGS.get(self.bom, "utf-8"), "surrogateescape")

    @property
    def readable(self) -> str:
        """Its text as a model is shown it."""
        text = self.text if self.text.isascii() else STRAY_BYTE.sub("\ufffd", self.text)
        return text.replace("\r\n", "\n")

    @property
    def lines(self) -> list[str]:
        """The lines of `readable`."""
        return self.readable.removesuffix("\n").split("\n") if self.text else []

    def shown(self, start: int = 1, end: int | None = None) -> str:
        """Numbered lines, as many of those asked for as there is room for."""
        lines, shown, room = self.lines, [], MAX_SHOWN
        if not lines:
            return "[The file is empty.]"
        if start > len(lines) or (end is not None and end < start):
            raise ToolError(f"Give lines from 1 to {len(lines):,}, with start before end.", "bad_arguments")
        for number, line in enumerate(lines[start - 1 : end], start):
            if len(line) > MAX_LINE:
                line = f"{line[:MAX_LINE]} [and {len(line) - MAX_LINE:,} more characters]"
            if (room := room - len(line) - 8) < 0:
                shown.append(f"[The file has {len(lines):,} lines. Read on with start={number}.]")
                break
            shown.append(f"{number}\t{line}")
        return "\n".join(shown)

    def around(self, line: int, count: int) -> str:
        """So many numbered lines from this one, and a few on each side."""
        start = max(1, min(line - AROUND, len(self.lines)))
        return self.shown(start, max(start, line + min(count, 40) - 1 + AROUND))

    def rewritten(self, text: str) -> SourceFile:
        """With other text, and the same byte-order mark and line endings."""
        if "\n" not in self.text:
            return replace(self, text=text)
        return replace(self, text=LINE_END.sub(_ending(self.text), text.removeprefix("\ufeff")))

    def edited(self, old: str, new: str) -> tuple[SourceFile, str]:
        """With the one place that holds `old` changed, and the lines around it. Raises ToolError."""
        if not (places := self._find(old)):
            raise ToolError(f"That text is not in the file, so nothing was changed. {self._hint(old)}", "not_found")
        if len(places) > 1:
            lines = ", ".join(str(self._line_at(start)) for start, _ in places)
            problem = f"That text occurs more than once, at lines {lines}, so nothing was changed."
            raise ToolError(f"{problem} Add the lines around it to `old`, to single one out.", "bad_arguments")
        start, end = places[0]
        found = self.text[start:end]
        new = LINE_END.sub(_ending(found if "\n" in found else self.text), new)
        if new == found:
            raise ToolError("`new` is the same as `old`, so nothing was changed.", "bad_arguments")
        after, line = replace(self, text=self.text[:start] + new + self.text[end:]), self._line_at(start)
        return after, after.around(line, new.count("\n") + 1)

    def _find(self, text: str) -> list[tuple[int, int]]:
        """The first few places that hold it, even if they overlap, whichever line endings either has."""
        pattern = re.compile(
            r"\r?\n".join(map(re.escape, LINE_END.split(text))).replace("\ufffd", "[\ufffd\udc80-\udcff]")
        )
        places: list[tuple[int, int]] = []
        start = 0
        while len(places) < 10 and (found := pattern.search(self.text, start)):
            places.append(found.span())
            start = found.start() + (2 if found[0].startswith("\r\n") else 1)
        return places

    def _hint(self, old: str) -> str:
        if (bare := LINE_NUMBER.sub("", old)) and self._find(bare):
            return "Leave the line numbers out of `old`."
        lines, wanted = [line.strip()[:200] for line in self.lines[:MAX_COMPARED]], LINE_END.split(old)
        offset, longest = max(enumerate(line.strip()[:200] for line in wanted), key=lambda each: len(each[1]))
        if not longest or not (close := get_close_matches(longest, lines, n=1)):
            return "Read the file again, and copy the text exactly."
        nearest = self.around(lines.index(close[0]) + 1 - offset, len(wanted))
        return f"Copy it exactly, with its spaces and tabs. These lines are the most like it:\n{nearest}"

    def _line_at(self, offset: int) -> int:
        return self.text.count("\n", 0, offset) + 1


def _ending(text: str) -> str:
    """The line ending that a text mostly has."""
    return "\r\n" if 2 * text.count("\r\n") > text.count("\n") else "\n"
