"""A run as a page that needs no script and no other file. Text from outside is only ever an element's content."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape
from importlib.resources import files
from typing import Any

from moot.core.messages import Message
from moot.core.result import Result
from moot.views.document import TOOL_KINDS, entries, summary
from moot.views.text import Rows, clean, fields, one_line
from moot.views.transcript import Aside, Speech

POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'"
FOLDED = ("model_call", "model_reply", "tool_call", "tool_result", "recall", "history")
VOICES = 6


def page(title: str, body: str, extra_css: str = "") -> str:
    """A whole page. `title` is text. `body` and `extra_css` go in as they are, and may use page.css's colours."""
    return (
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{escaped(title)}</title>\n<style>\n{stylesheet()}{extra_css}</style>\n</head>\n"
        f"<body>\n<main>\n{body}\n</main>\n</body>\n</html>\n"
    )


def stylesheet() -> str:
    """The colours, light and dark, and the rules that every page shares."""
    return files("moot.views").joinpath("page.css").read_text("utf-8")


def transcript_html(messages: Sequence[Message[Any]], *, calls: bool = False) -> str:
    """A fragment for `page`, from all of a run's messages. It has no ids, so a page may hold many."""
    parts = (_entry(kind, entry) for kind, entry in entries(messages, calls=calls))
    return "\n".join(['<div class="transcript">', *parts, "</div>"])


def run_html(result: Result, *, calls: bool = False) -> str:
    """A run as a whole page. With `calls`, it holds each model call too."""
    title = f"Run {result.run}"
    header = f"<header><h1>{escaped(title)}</h1>{_fields(summary(result))}</header>\n"
    return page(title, header + transcript_html(result.messages, calls=calls))


def _entry(kind: str, entry: Speech | Aside) -> str:
    tags = f'<span class="tags">{escaped(entry.tags.strip(" ·"))}</span>'
    if isinstance(entry, Aside):
        return f'<p class="aside {entry.tone}"><span>{escaped(entry.text)}</span>{tags}</p>'
    about = _gist(entry.body) if kind in TOOL_KINDS else entry.about.removesuffix(f"/{entry.speaker}")
    heading = f'<b>{escaped(entry.speaker)}</b> <span class="about">{escaped(about)}</span> {tags}'
    if kind in FOLDED:
        return f'<details class="call"><summary>{heading}</summary>{_fields(entry.body)}</details>'
    voice = "" if entry.voice is None else f"voice-{entry.voice % VOICES}"
    look = "answer" if kind == "answer" else voice
    return f'<section class="speech {look}"><div class="heading">{heading}</div>{_fields(entry.body)}</section>'


def _gist(body: Any) -> str:
    return one_line(" ".join(text for _, text in body) if isinstance(body, Rows) else body, 80)


def _fields(value: Any) -> str:
    rows = list(fields(value))
    if not any(label for label, _ in rows):
        return "".join(f'<div class="words" dir="auto">{escaped(text)}</div>' for _, text in rows)
    cells = (f'<dt>{escaped(label)}</dt><dd class="words" dir="auto">{escaped(text)}</dd>' for label, text in rows)
    return f'<dl class="fields">{"".join(cells)}</dl>'


def escaped(text: str) -> str:
    """Text from outside, made safe as an element's content or an attribute's value."""
    return escape(clean(text))
