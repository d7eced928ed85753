"""A search as a page that needs no script and no other file."""

from __future__ import annotations

from collections.abc import Iterator

from moot.evals.page import list_html, report_page, table_html, warnings_html
from moot.evals.tuning import plot, summary
from moot.evals.tuning.report import Tuning
from moot.views.html import escaped

TONES = {"met": "yes", "missed": "no"}


def as_html(found: Tuning) -> str:
    """The whole page: the outcome, the held-out figures, and then the search's own with their plot."""
    title = f"Tuning of {found.scenario}"
    parts = [
        f'<header><h1>{escaped(title)}</h1><p class="note">{escaped(" · ".join(summary.facts(found)))}</p></header>'
    ]
    parts += _outcome(found)
    parts += _section(summary.held_out_table(found))
    wide, narrow = plot.svg(found), plot.svg(found, width=plot.NARROW)
    figures = f'<figure class="wide">{wide}</figure><figure class="narrow">{narrow}</figure>'
    parts += _section(summary.search_table(found), figures)
    return report_page(title, parts)


def _outcome(found: Tuning) -> Iterator[str]:
    tone = TONES.get(found.verdict or "", "unsure")
    yield f'<section class="verdict {tone}"><p>{escaped(summary.headline(found))}</p>'
    stopped = [f"It stopped because {found.reason}."] if found.reason else []
    sentences = [*stopped, *summary.findings(found), summary.spent(found)]
    yield f"{list_html(sentences)}</section>"
    yield from warnings_html(found.warnings)
    if choices := summary.choices(found):
        yield '<h2>What it sets in the crew</h2><dl class="fields">'
        yield from (f"<dt>{escaped(path)}</dt><dd><code>{escaped(value)}</code></dd>" for path, value in choices)
        yield "</dl>"


def _section(table: summary.Table, figures: str = "") -> Iterator[str]:
    if not table.rows:
        return
    yield f'<h2>{escaped(table.heading)}</h2><p class="note">{escaped(table.note)}</p>{figures}'
    headings = [
        f"{escaped(row.name)}<small>{row.roles}</small>\n<code>moot show {escaped(row.run)}</code>"
        for row in table.rows
    ]
    yield from table_html([table.header, *([row.name, *row.cells] for row in table.rows)], headings, "figures tried")
