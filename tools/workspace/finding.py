"""Lists and searches a workspace's files, for a model with little room."""

from __future__ import annotations

import stat
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import PurePath

from pydantic_core import SchemaError, SchemaValidator, core_schema

from moot import ToolError

from ..files import listed_path
from .copy import Listing
from .ignoring import ALWAYS_IGNORED
from .source_file import SourceFile

MAX_LISTED = 300
MAX_MATCHES = 100
MAX_MATCHES_IN_A_FILE = 20
MAX_EXCERPT = 200
SEARCH_SECONDS = 20
ENDINGS = {stat.S_IFDIR: "/", stat.S_IFLNK: " (link)"}
PASSED_OVER = {".git", *ALWAYS_IGNORED}


def paths_below(top: PurePath, listing: Listing, glob: str) -> list[str]:
    """The paths at or below one, nearest first. Caches and dependencies are entered only if `top` is in them."""
    prefix = f"{top}/" if top.name else ""
    found = []
    for path in listing:
        inner = path.removeprefix(prefix)
        is_below = path.startswith(prefix) and PASSED_OVER.isdisjoint(inner.split("/")[:-1])
        is_the_file = path == str(top) and not stat.S_ISDIR(listing[path].st_mode)
        if (is_below or is_the_file) and _matches(glob, path, inner):
            found.append(path)
    return sorted(found, key=lambda path: (path.count("/"), path))


def listed(paths: list[str], listing: Listing, read_only: Iterable[str]) -> str:
    """A line for each path. If there are too many, the deepest are left out."""
    lines = [f"{listed_path(path)}/ (read-only)" for path in read_only]
    for path in paths[:MAX_LISTED]:
        mode = listing[path].st_mode
        lines.append(listed_path(path) + ENDINGS.get(stat.S_IFMT(mode), ""))
    lines.sort()
    if more := len(paths[MAX_LISTED:]):
        lines.append(f"[And {more:,} more. Give a narrower path, or a glob.]")
    return "\n".join(lines) or "No files found."


def searched(pattern: str, paths: Iterable[str], read: Callable[[str], SourceFile]) -> str:
    """The lines that match a regular expression, as `path:number: line`."""
    matches, deadline = _matcher(pattern), time.monotonic() + SEARCH_SECONDS
    shown: list[str] = []
    for path in paths:
        if len(shown) >= MAX_MATCHES or time.monotonic() > deadline:
            shown.append("[The search stops here, and there may be more. Narrow the pattern, path or glob.]")
            break
        source = SourceFile()
        with suppress(OSError, ValueError, ToolError):  # a link, a folder, or a file that is not text
            source = read(path)
        if not matches(source.readable):
            continue
        found = [(number, line.strip()) for number, line in enumerate(source.lines, 1) if matches(line)]
        for number, line in found[:MAX_MATCHES_IN_A_FILE]:
            shown.append(f"{listed_path(path)}:{number}: {line[:MAX_EXCERPT]}{'…' if len(line) > MAX_EXCERPT else ''}")
        if more := len(found[MAX_MATCHES_IN_A_FILE:]):
            shown.append(f"[And {more:,} more in {listed_path(path)}.]")
    return "\n".join(shown) or "No line matches."


def _matcher(pattern: str) -> Callable[[str], bool]:
    """Rust's engine takes linear time, where a model's pattern could keep Python's, and so every run, busy for ever."""
    try:
        return SchemaValidator(core_schema.str_schema(pattern=f"(?m){pattern}")).isinstance_python
    except SchemaError as error:
        cause = str(error).rpartition("error: ")[2].strip()
        raise ToolError(
            f"Bad pattern: {cause}. Put a \\ before any of ()[]{{}}.*+?|^$ that is plain text.", "bad_arguments"
        ) from None


def _matches(glob: str, path: str, inner: str) -> bool:
    names, globs = (path, inner, path.rpartition("/")[2]), (glob, glob.replace("**/", ""))
    return glob == "*" or any(fnmatchcase(name, each) for name in names for each in globs)
