"""A result in a notebook's cell. Its styles are inline and its colours inherited, to suit any theme."""

from __future__ import annotations

from typing import Any

from moot.core.messages import plain
from moot.core.result import Result
from moot.views.html import escaped
from moot.views.requests import facts, title
from moot.views.text import count, fields, spending
from moot.views.transcript import place
from moot.views.tree import Event, Tree

TONES = {"done": "#2e9e5b", "failed": "#d64545"}
WARNING_TONE = "#d08a1d"
MOST_SHOWN = 200


def result_html(result: Result) -> str:
    """How a run stands, what it waits for and its output, with its replies folded away beneath."""
    tone = TONES.get(result.status, WARNING_TONE)
    parts = [f'<b style="color:{tone}">{result.status}</b> {_faint(f"run {result.run} · {spending(result.usage)}")}']
    for note in filter(None, [result.reason, *result.warnings]):
        parts.append(f'<div style="color:{WARNING_TONE}">{escaped(note)}</div>')
    for request in result.pending:
        parts.append(f"<div><b>{escaped(title(request))}</b> {_faint(request.id)}</div>")
        parts.append(_value(facts(request, result.messages)))
    if result.output is not None:
        parts.append(_value(plain(result.output, fallback=repr)))
    if replies := [event for event in Tree(result.messages).events.values() if event.message.kind == "reply"]:
        shown = "".join(map(_reply, replies[:MOST_SHOWN]))
        parts.append(f"<details><summary>{_faint(count(len(replies), 'reply', 'replies'))}</summary>{shown}</details>")
    # The class keeps MathJax from reading a model's dollar signs as TeX.
    frame = f"border-left:3px solid {tone};padding:.3em .9em;line-height:1.5;max-width:60em"
    return f'<div class="tex2jax_ignore mathjax_ignore" style="{frame}">{"".join(parts)}</div>'


def _reply(reply: Event) -> str:
    heading = f"<b>{escaped(reply.turn.speaker)}</b> {_faint(place(reply.turn))}"
    return f'<div style="margin-top:.7em">{heading}{_value(plain(reply.message.body))}</div>'


def _value(value: Any) -> str:
    rows = list(fields(value))
    columns = "auto 1fr" if any(label for label, _ in rows) else "0 1fr"
    cells = "".join(
        f'{_faint(label + " " if label else "")}<span dir="auto">{escaped(text)}</span>' for label, text in rows
    )
    return f'<div style="display:grid;grid-template-columns:{columns};white-space:pre-wrap;margin:.3em 0">{cells}</div>'


def _faint(text: str) -> str:
    return f'<span style="opacity:.65">{escaped(text)}</span>'
