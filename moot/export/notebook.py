"""A result in a notebook's cell. Its styles are inline and its colours inherited, to suit any theme."""

from __future__ import annotations

from typing import Any

from moot.export.document import entries
from moot.export.html import escaped
from moot.export.requests import facts, title
from moot.export.text import count, fields, spending
from moot.export.transcript import Speech
from moot.messages import plain
from moot.result import Result

TONES = {"done": "#2e9e5b", "failed": "#d64545"}
OTHERWISE = "#d08a1d"
MOST_SHOWN = 200


def result_html(result: Result) -> str:
    tone = TONES.get(result.status, OTHERWISE)
    notes = [result.reason, *result.warnings]
    said = [entry for kind, entry in entries(result.messages, calls=False) if kind == "reply"]
    speeches = [
        f"<b>{escaped(each.speaker)}</b> {_faint(each.about)}{_value(each.body)}"
        for each in said
        if isinstance(each, Speech)
    ]
    shown = "".join(f'<div style="margin-top:.7em">{speech}</div>' for speech in speeches[:MOST_SHOWN])
    parts = [
        f'<b style="color:{tone}">{result.status}</b> {_faint(f"run {result.run} · {spending(result.usage)}")}',
        *(f'<div style="color:{OTHERWISE}">{escaped(note)}</div>' for note in notes if note),
        *(
            f"<div><b>{escaped(title(each))}</b> {_faint(each.id)}</div>{_value(facts(each))}"
            for each in result.pending
        ),
        "" if result.output is None else _value(plain(result.output, fallback=repr)),
        f"<details><summary>{_faint(count(len(speeches), 'reply', 'replies'))}</summary>{shown}</details>"
        * bool(shown),
    ]
    # The class keeps MathJax from reading a model's dollar signs as TeX.
    frame = f"border-left:3px solid {tone};padding:.3em .9em;line-height:1.5;max-width:60em"
    return f'<div class="tex2jax_ignore mathjax_ignore" style="{frame}">{"".join(parts)}</div>'


def _value(value: Any) -> str:
    rows = list(fields(value))
    columns = "auto 1fr" if any(label for label, _ in rows) else "0 1fr"
    cells = "".join(f'{_faint(label and label + " ")}<span dir="auto">{escaped(text)}</span>' for label, text in rows)
    return f'<div style="display:grid;grid-template-columns:{columns};white-space:pre-wrap;margin:.3em 0">{cells}</div>'


def _faint(text: str) -> str:
    return f'<span style="opacity:.65">{escaped(text)}</span>'
