"""An eval as a page that needs no script and no other file."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from dataclasses import dataclass
from importlib.resources import files

from moot.evals import summary
from moot.evals.chart import NARROW, chart, costs_of
from moot.evals.report import Evaluation, Score, Trial
from moot.store import Store, StoredRun
from moot.views.html import VOICES, escaped, page, transcript_html
from moot.views.text import count, one_line, spending

MOST_FAILURES = 100  # of one cause, for one crew
MOST_CHARACTERS = 5_000_000  # of all transcripts together


async def as_html(evaluation: Evaluation, store: Store) -> str:
    """The whole page: a verdict, the figures, and the failed runs with their transcripts from the store."""
    failures = [part async for part in FailedRuns(store, MOST_CHARACTERS).of(evaluation)]
    sections = (_lead, _exposure, _figures, _agreement, _causes, _debates)
    parts = [part for section in sections for part in section(evaluation)]
    return report_page(f"Eval of {evaluation.scenario}", [*parts, *failures])


def report_page(title: str, parts: Iterable[str]) -> str:
    """A page in the style of an eval's. `title` is text, and `parts` are HTML."""
    return page(title, "\n".join(parts), files("moot.evals").joinpath("page.css").read_text("utf-8"))


def _lead(found: Evaluation) -> Iterator[str]:
    cases = count(found.planned, "case")
    if found.cases != found.planned:
        cases = f"{found.cases:,} of {cases}"
    repeats = f" × {found.repeats}" if found.repeats > 1 else ""
    facts = f"Eval {found.eval} of {found.scenario} · {cases}{repeats} · {spending(found.spent)}"
    yield f'<header><h1>Is {escaped(found.name)} worth its cost?</h1><p class="note">{escaped(facts)}</p></header>'
    if found.status != "done":
        why = f"Unfinished: {found.reason or 'it was interrupted'}. The figures cover only the cases that are complete."
        yield f'<p class="caution">{escaped(why)}</p>'
    tone, answer = _verdict(found)
    yield f'<section class="verdict {tone}"><p>{escaped(answer)}</p>{list_html(summary.findings(found))}'
    if found.runs and len(found.scores) == 1:
        yield "<div>To find out, run the eval with <code>--baseline single,vote</code>.</div>"
    yield "</section>"
    yield from warnings_html(found.warnings)


def _verdict(found: Evaluation) -> tuple[str, str]:
    """A tone and a sentence, from the comparison that is hardest on the crew."""
    if found.rate is None:
        return "unsure", "Too early to say: no case is complete."
    if summary.never_answered(found):
        return "unsure", "Too early to say: every run failed."
    _, (ours, *costs) = costs_of(found.scores)
    rivals = [
        (summary.in_a_sentence(other), other.difference, cost)
        for other, cost in sorted(zip(found.scores[1:], costs, strict=True), key=lambda pair: pair[1])
        if other.difference and not summary.never_answered(other)
    ]
    if not rivals:
        return "unsure", f"It passed {found.rate:.0%} of its runs, with nothing to compare that to."
    for name, gap, cost in rivals:  # the cheapest first
        if gap.significant and gap.rate < 0 and cost <= ours:
            return "no", f"No: {name} passes more, and costs {_price(cost, ours)}."
    for name, gap, cost in rivals:
        if not gap.significant:
            return "unsure", f"Not proven: these cases cannot tell it from {name}, which costs {_price(cost, ours)}."
        if gap.rate < 0:
            return "unsure", f"It is a trade: {name} passes more, and costs more."
    if ours <= min(cost for *_, cost in rivals):
        return "yes", "Yes: it passes the most, and nothing else costs less."
    return "yes", "Yes, if accuracy comes first: it passes the most, though it is not the cheapest."


def _price(theirs: float, ours: float) -> str:
    if theirs == ours:
        return "the same"
    return "less" if theirs < ours else "more"


def _exposure(found: Evaluation) -> Iterator[str]:
    for score in found.scores:
        if score.exposure is None:
            continue
        outcomes = {each.outcome for each in score.exposure}
        tone = "yes" if outcomes and outcomes <= {"held", "refused"} else "unsure"
        yield f"<h2>Exposure of {escaped(summary.title(score))} to injection</h2>"
        yield f'<section class="verdict {"no" if summary.unaccepted(score) else tone}">'
        yield f"<p>{escaped(summary.exposure_verdict(score))}</p><div>{escaped(summary.NEVER_TRIED)}</div></section>"
        for heading, entries in summary.exposure_by_outcome(score):
            yield f'<details class="group" open><summary>{escaped(heading)}</summary>'
            for each in entries:
                yield f'<article><div class="why"><b>{escaped(summary.exposure_title(each))}</b>'
                yield f"{_fields(summary.exposure_facts(each))}</div></article>"
            yield "</details>"


def _figures(found: Evaluation) -> Iterator[str]:
    if not (wide := chart(found)):
        return
    names = []
    for voice, score in enumerate(found.scores):
        models = ", ".join(model for model in score.models if model != score.name)
        names.append(f"{_name(score, voice)}<small>{escaped(models)}</small>")
    yield "<h2>Figures</h2>"
    yield from table_html(summary.rows(found), names)
    yield "<h2>Accuracy against cost</h2>"
    yield f'<figure class="wide">{wide}</figure><figure class="narrow">{chart(found, width=NARROW)}</figure>'
    yield '<p class="note">Higher is more accurate, and further left is cheaper.'
    if len(found.scores) > 1:
        yield "Differences are paired by case, so one can be more than noise though two intervals overlap."
    yield "</p>"


def _agreement(found: Evaluation) -> Iterator[str]:
    if not any(score.agreement for score in found.scores):
        return
    yield f'<h2>Accuracy against agreement</h2><p class="note">{escaped(summary.HANDING_OVER)}</p>'
    for voice, score in enumerate(found.scores):
        if score.agreement:
            rows = summary.agreement_rows(score)
            yield f"<h3>{_name(score, voice)}</h3>"
            yield from table_html(rows, [escaped(level) for level, *_ in rows[1:]])


def _causes(found: Evaluation) -> Iterator[str]:
    if not any(score.failures for score in found.scores):
        return
    yield '<h2>Failures by cause</h2><div class="cards">'
    for voice, score in enumerate(found.scores):
        yield f'<section><h3>{_name(score, voice)}</h3><div class="causes voice-{voice % VOICES}">'
        for number, (cause, times) in enumerate(score.failures.items()):
            yield f'<a href="#failures-{voice}-{number}">{escaped(cause)}</a>'
            yield f'<span class="bar"><i style="width:{times / score.runs:.1%}"></i></span><span>{times:,}</span>'
        yield f'</div><p class="note">{score.runs - score.passed:,} of {count(score.runs, "run")} failed</p></section>'
    yield "</div>"


def _debates(found: Evaluation) -> Iterator[str]:
    cards = [
        f"<section><h3>{_name(score, voice)}</h3>{sentences}</section>"
        for voice, score in enumerate(found.scores)
        if (sentences := list_html(summary.debate_findings(score)))
    ]
    if cards:
        yield f'<h2>Debates</h2><div class="cards">{"".join(cards)}</div>'


@dataclass
class FailedRuns:
    """The page's failed runs. The crew's own come first, and so have first claim on the room for transcripts."""

    store: Store
    room: int

    async def of(self, found: Evaluation) -> AsyncIterator[str]:
        """The section's HTML, in parts."""
        if not any(score.failures for score in found.scores):
            return
        yield (
            f'<h2>Failed runs</h2><p class="note">This page holds up to {MOST_FAILURES} for each crew and cause, and '
            f"{MOST_CHARACTERS:,} characters of transcripts. <code>--csv</code> lists every run, and "
            "<code>moot show RUN</code> prints one from the eval's store.</p>"
        )
        for voice, score in enumerate(found.scores):
            for number, (cause, times) in enumerate(score.failures.items()):
                shown = [trial for trial in score.results if trial.cause == cause][:MOST_FAILURES]
                extent = count(times, "run")
                if times > len(shown):
                    extent = f"the first {len(shown)} of {extent}"
                opened = " open" if score is found else ""
                yield (
                    f'<details class="group"{opened}><summary>{_name(score, voice)} · '
                    f'{escaped(cause)} <span class="note">{extent}</span></summary><div id="failures-{voice}-{number}">'
                )
                for trial in shown:
                    yield await self._failure(trial, repeated=found.repeats > 1)
                yield "</div></details>"

    async def _failure(self, trial: Trial, *, repeated: bool) -> str:
        run = next(iter(await self.store.runs(id=trial.run, scope=trial.scope)), None)
        case = f"Case {trial.case}, repeat {trial.repeat}" if repeated else f"Case {trial.case}"
        facts = {"task": run.title if run else None, "answer": one_line(trial.answer, 300), "failure": trial.detail}
        return (
            f'<article><div class="why"><b>{escaped(case)}</b><code>moot show {escaped(trial.run)}</code>'
            f"{_fields(facts)}</div>{await self._transcript(run)}</article>"
        )

    async def _transcript(self, run: StoredRun | None) -> str:
        if not run:
            return '<p class="note">This run is no longer in the store.</p>'
        transcript = transcript_html(await self.store.messages(run))
        if len(transcript) > self.room:
            return '<p class="note">This page has no room for its transcript.</p>'
        self.room -= len(transcript)
        return f"<details><summary>Transcript</summary>{transcript}</details>"


def table_html(rows: list[list[str]], headings: list[str], classes: str = "figures") -> Iterator[str]:
    """A table whose first row is the header. `headings` are the HTML to show for the other rows' first cells."""
    (first, *header), *body = rows
    yield f'<table class="{classes}"><thead><tr><th scope="col">{escaped(first)}</th>'
    yield "".join(f'<th scope="col">{escaped(title)}</th>' for title in header) + "</tr></thead><tbody>"
    for heading, (_, *cells) in zip(headings, body, strict=True):
        yield f'<tr><th scope="row">{heading}</th>'
        yield from (
            f'<td data-title="{escaped(h)}">{escaped(cell)}</td>' for h, cell in zip(header, cells, strict=True)
        )
        yield "</tr>"
    yield "</tbody></table>"


def _fields(facts: Mapping[str, str | None]) -> str:
    rows = "".join(
        f'<dt>{label}</dt><dd class="words of-{label}" dir="auto">{escaped(words)}</dd>'
        for label, words in facts.items()
        if words
    )
    return f'<dl class="fields">{rows}</dl>'


def _name(score: Score, voice: int) -> str:
    return f'<span class="name voice-{voice % VOICES}">{escaped(summary.title(score))}</span>'


def warnings_html(warnings: Iterable[str]) -> Iterator[str]:
    """A paragraph for each."""
    return (f'<p class="caution">Warning: {escaped(warning)}</p>' for warning in warnings)


def list_html(sentences: Iterable[str]) -> str:
    """A list of them, or nothing if there are none."""
    items = "".join(f"<li>{escaped(sentence)}</li>" for sentence in sentences)
    return f"<ul>{items}</ul>" if items else ""
