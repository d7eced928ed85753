"""`read_file`, `list_files`, `search_files` and `write_file`, each within a root."""

from __future__ import annotations

import os
import re
import time
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import PurePath
from typing import Annotated, Any

from pydantic import Field
from typing_extensions import override

from moot import Context, CrewError, Tool, ToolError, Toolkit, tool
from moot.core.words import fold
from moot.guard.folder import Folder
from moot.spec import LocalPath

MAX_LISTED = 1000
MAX_MATCHES = 100
MAX_MATCHES_IN_A_FILE = 10
MAX_EXCERPT = 300
MAX_WRITTEN_BYTES = 5_000_000
UNLISTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")  # controls, line breaks and stray bytes

# Never empty, since a scope lets an empty optional argument pass.
RelativePath = Annotated[str, Field(min_length=1, max_length=1000, pattern=r"^[^\x00-\x1f\x7f]*$")]


class _InFolder(Toolkit):
    """A file tool that reaches only what is under `root`, and hidden files only with `hidden`."""

    root: LocalPath
    hidden: bool = False

    @override
    def ready(self) -> None:
        if os.open not in os.supports_dir_fd:
            raise CrewError("this system cannot confine a tool to a folder; use Linux, macOS or WSL")
        if not self.root.is_dir():
            raise CrewError(f"there is no folder {self.root}; make it, or change `root`")

    @property
    def _folder(self) -> Folder:
        return Folder(self.root, self.hidden)

    def _declare(self, function: Callable[..., str], **options: Any) -> Mapping[str, Tool]:
        return {"": tool(function, place=str(self.root), locate=self._locate, **options)}

    def _reader(self, function: Callable[..., str]) -> Mapping[str, Tool]:
        return self._declare(function, effect="read", yields=["private"], cache=False, retries=0)

    def _locate(self, arguments: dict[str, Any]) -> str:
        try:
            return str(self.root / self._folder.resolve(arguments["path"]))
        except ToolError as refusal:
            raise ValueError(str(refusal)) from None

    def _deadline(self) -> float:
        """Half of the time limit, so that what was found by then still gets back."""
        return time.monotonic() + (self.timeout or Tool.timeout) / 2


class ReadFile(_InFolder):
    """Reads a text, PDF, Office or HTML file under `root`."""

    @override
    def tools(self) -> Mapping[str, Tool]:
        return self._reader(self._read)

    def _read(self, path: RelativePath, context: Context) -> str:
        """Read a text, PDF, Word, Excel, PowerPoint or HTML file in your folder.

        Args:
            path: From the top of the folder, such as notes/plan.md.
        """
        with reaching(self._folder, path, context) as file:
            return self._folder.read(file) or "[The file is empty.]"


class ListFiles(_InFolder):
    """Lists the files under `root`."""

    @override
    def tools(self) -> Mapping[str, Tool]:
        return self._reader(self._list)

    def _list(
        self, context: Context, path: RelativePath = ".", pattern: Annotated[str, Field(max_length=200)] = "*"
    ) -> str:
        """List the files in your folder and the folders below it, with their sizes.

        Args:
            path: A folder to start from, if not the top.
            pattern: Lists only the names that match, such as *.pdf.
        """
        lines: list[str] = []
        deadline, wanted = self._deadline(), _folded(pattern.removeprefix("**/") or "*")
        with reaching(self._folder, path, context) as top:
            for entry, size in self._folder.walk(top):
                if len(lines) == MAX_LISTED or time.monotonic() > deadline:
                    lines.append("[The list stops here, and there may be more. Give a narrower path or pattern.]")
                    break
                if any(fnmatchcase(_folded(name), wanted) for name in (entry.name, str(entry))):
                    lines.append(f"{listed_path(entry)}/" if size is None else f"{listed_path(entry)} ({size:,} bytes)")
        return "\n".join(lines) or "No files found."


class SearchFiles(_InFolder):
    """Finds words in the files under `root`."""

    @override
    def tools(self) -> Mapping[str, Tool]:
        return self._reader(self._search)

    def _search(self, query: Annotated[str, Field(max_length=200)], context: Context, path: RelativePath = ".") -> str:
        """Find the files in your folder that hold all of some words, and show their best lines. Reads PDF and Word too.

        Args:
            query: A few plain words, in any order and any case. Patterns and operators mean nothing.
            path: A folder or file to search, if not all of them.
        """
        if not (words := fold(query).replace('"', " ").split()):
            raise ToolError("Give at least one word to search for.", "bad_arguments")
        with reaching(self._folder, path, context) as top:
            if self._folder.is_folder(top):
                lines = self._search_below(top, words)
            else:
                lines = _matches(top, self._folder.read(top), words, MAX_MATCHES)
        return "\n".join(lines) or "No file holds all of those words."

    def _search_below(self, top: PurePath, words: list[str]) -> list[str]:
        lines: list[str] = []
        unread, deadline = [], self._deadline()
        for entry, size in self._folder.walk(top):
            if len(lines) >= MAX_MATCHES or time.monotonic() > deadline:
                lines.append("[The search stops here, and there may be more. Give more words or a narrower path.]")
                break
            try:
                lines += _matches(entry, self._folder.read(entry), words, MAX_MATCHES_IN_A_FILE) if size else []
            except (OSError, ValueError, ToolError):
                unread.append(listed_path(entry))
        if unread:
            names = ", ".join(unread[:5]) + (", ..." if len(unread) > 5 else "")
            lines.append(f"[{len(lines) or 'No'} line(s) found. {len(unread)} file(s) could not be read: {names}]")
        return lines


class WriteFile(_InFolder):
    """Writes a text file under `root`."""

    @override
    def tools(self) -> Mapping[str, Tool]:
        return self._declare(self._write, effect="write", idempotent=True)

    def _write(self, path: RelativePath, content: str, context: Context) -> str:
        """Write a text file in your folder, in place of any file of that name. Folders are made as needed.

        Args:
            path: From the top of the folder, such as reports/may.md.
            content: The whole text of the file.
        """
        if len(data := content.encode()) > MAX_WRITTEN_BYTES:
            raise ToolError(f"The text is over the limit of {MAX_WRITTEN_BYTES:,} bytes. Split it.", "too_large")
        with reaching(self._folder, path, context) as file:
            if path.endswith(("/", "/.")) or file.suffix.lower() in (".pdf", ".docx", ".xlsx", ".pptx"):
                raise ToolError("This writes plain text. Name a file such as report.md.", "bad_arguments")
            self._folder.write(file, data)
        return f"Wrote {len(data):,} bytes to {file}."


@contextmanager
def reaching(folder: Folder, path: str, context: Context) -> Iterator[PurePath]:
    """Where a path leads, with whatever goes wrong there put in words for the model."""
    try:
        real = folder.resolve(path)
        if real != PurePath(path) and not in_scope(str(real), context):
            raise ToolError("That is a link that leads out of your scope.", "not_allowed")
        yield real
    except FileNotFoundError:
        raise ToolError(f"There is no '{path}'. Paths start from the top of your folder.", "not_found") from None
    except OSError as error:
        raise ToolError(f"Cannot use '{path}': {error.strerror}.") from None
    except ValueError as error:
        raise ToolError(f"Cannot read '{path}': {error}.", "unreadable") from None


def in_scope(path: str, context: Context) -> bool:
    """Whether the call's scope allows this path, as that of a file or of a folder."""
    return context.permits("path", path) or context.permits("path", f"{path}/")


def listed_path(path: str | PurePath) -> str:
    """A path for a list that a model reads. It is quoted if a line break in it could pass for another entry."""
    return repr(str(path)) if UNLISTABLE.search(str(path)) else str(path)


def _matches(file: PurePath, text: str, words: list[str], most: int) -> list[str]:
    """The lines with the most of the words, if the text has them all."""
    folded = fold(text)
    if not all(word in folded for word in words):
        return []
    counts = [sum(word in line for word in words) for line in folded.split("\n")]
    found = sorted((n for n, count in enumerate(counts) if count), key=lambda n: -counts[n])
    lines = text.split("\n")
    shown = [f"{listed_path(file)}:{n + 1}: {_excerpt(lines[n].strip(), words)}" for n in sorted(found[:most])]
    if len(found) > most:
        shown.append(f"[{len(found) - most:,} more line(s) in {listed_path(file)}.]")
    return shown


def _excerpt(line: str, words: list[str]) -> str:
    if len(line) <= MAX_EXCERPT:
        return line
    folded = fold(line)
    first = min(folded.find(word) for word in words if word in folded)
    start = max(0, _place_before_folding(line, first) - MAX_EXCERPT // 3)
    return f"…{line[start : start + MAX_EXCERPT]}…"


def _place_before_folding(line: str, place: int) -> int:
    """Where a place in the folded line is in the line itself, whose marks take up room. Found by halving."""
    low, high = 0, len(line)
    while high - low > 1:
        middle = (low + high) // 2
        size = len(fold(line[low:middle]))
        if size <= place:
            low, place = middle, place - size
        else:
            high = middle
    return low


def _folded(text: str) -> str:
    """One spelling for a file's name, whatever its case and however its system stores accents."""
    return unicodedata.normalize("NFC", text).casefold()
