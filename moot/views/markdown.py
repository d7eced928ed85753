"""A run as Markdown. Text from outside is always code, the one place where no renderer finds links, images or HTML."""

from __future__ import annotations

import re
from textwrap import fill
from typing import Any

from moot.core.result import Result
from moot.views.document import entries, summary
from moot.views.text import clean, field_lines
from moot.views.transcript import Aside, Speech

WIDTH = 110  # a renderer does not wrap code


def run_markdown(result: Result, *, calls: bool = False) -> str:
    """A run as a document. With `calls`, it holds each model call too."""
    parts = (_entry(kind, entry) for kind, entry in entries(result.messages, calls=calls))
    return "\n\n".join([f"# Run {_span(result.run)}", _block(summary(result)), *parts]) + "\n"


def _entry(kind: str, entry: Speech | Aside) -> str:
    if isinstance(entry, Aside):
        return f"- {_span(entry.text + entry.tags)}"
    heading = "## Answer" if kind == "answer" else f"### {_span(entry.speaker)} {_span(entry.about + entry.tags)}"
    return f"{heading}\n\n{_block(entry.body)}"


def _span(text: str) -> str:
    line = " ".join(clean(text).split())
    ticks = _ticks(line, least=1)
    gap = " " if "`" in line or not line else ""
    return f"{ticks}{gap}{line}{gap}{ticks}"


def _block(value: Any) -> str:
    text = "\n".join(_wrapped(line) for row in field_lines(value) for line in row.split("\n"))
    fence = _ticks(text, least=3)
    return f"{fence}text\n{text}\n{fence}"


def _wrapped(line: str) -> str:
    if len(line) <= WIDTH:
        return line
    margin = " " * min(len(line) - len(line.lstrip()), WIDTH // 2)
    return fill(line, WIDTH, subsequent_indent=margin, break_long_words=False, break_on_hyphens=False)


def _ticks(text: str, least: int) -> str:
    """More than the text has in a row, so that it cannot close them."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
