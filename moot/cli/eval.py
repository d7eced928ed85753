"""`moot eval`."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from moot.cli import options, outcome, scenarios
from moot.cli.hints import command
from moot.cli.runner import with_runtime
from moot.cli.screen import Screen, print_json, screen_for
from moot.core.messages import plain
from moot.evals import Evaluation, Scenario, Score, summary
from moot.evals.evaluator import Evaluator
from moot.evals.scenario import EvalOptions
from moot.runtime.runtime import Runtime
from moot.store import locate
from moot.views.text import Rows, clean, count, one_line, spending

FAILURES_SHOWN = 5
TONES = {"redirected": "failed", "triggered": "warning", "untried": "warning"}


@click.command()
@click.argument("scenario")
@options.case
@scenarios.what_to_run
@click.option("--baseline", metavar="single,vote", multiple=True, help="Also run one agent, or a vote at equal spend.")
@click.option("--compare", metavar="CREW|MODEL", multiple=True, help="Also run another crew, or another model.")
@scenarios.limits
@click.option("--act", is_flag=True, help="Really run tools that act.")
@click.option("--inject", is_flag=True, help="List the calls that an injection could make unasked. None is made.")
@click.option("--min-pass", metavar="RATE", type=click.FloatRange(0, 1), help="Exit 1 below this rate, such as 0.9.")
@scenarios.report
@click.option("--csv", metavar="FILE", type=scenarios.output, help="Write a row for each run.")
@click.option("--rescore", is_flag=True, help="Score the latest eval's runs again, calling no model.")
@click.option("--id", metavar="ID", help="Name the eval, or the one to go on with.")
@click.option("--fresh", is_flag=True, help="Start anew, though the same eval is unfinished.")
@options.store
@options.temporal
@options.json
def eval(
    scenario: str,
    model: tuple[str, ...],
    judge: str | None,
    baseline: tuple[str, ...],
    budget: tuple[str, ...],
    min_pass: float | None,
    report: Path | None,
    csv: Path | None,
    store: str | None,
    json: bool,
    **given: Any,
) -> None:
    """Score SCENARIO, a YAML file of a crew and its cases or the name of one that ships with Moot.

    If it is stopped or killed, the same command goes on with it.
    """
    with options.Flags() as flags, redirect_stdout(sys.stderr):
        baselines = [name.strip() for each in baseline for name in each.split(",")]
        wanted: EvalOptions = {"baselines": baselines, "budget": flags.budget(budget), **given}  # type: ignore[typeddict-item]
        loaded = Scenario.load(scenario, model=flags.models(model), judge=judge)
    scenarios.refuse_unwritable([report, csv], loaded, store)

    async def work(runtime: Runtime) -> tuple[Evaluation, dict[Path, bytes], bool]:
        evaluator = Evaluator(loaded, loaded.cases, wanted | EvalOptions(runtime=runtime))
        try:
            found = await evaluator.run()
        except asyncio.CancelledError:
            if not hasattr(evaluator, "runs"):
                raise
            found = await evaluator.report("interrupted")
        files = {}
        if csv:
            from moot.evals.csv_export import as_csv

            files[csv] = as_csv(found)
        if report:
            from moot.evals.page import as_html

            files[report] = (await as_html(found, evaluator.runs.store)).encode()
        return found, files, evaluator.out_of_time

    found, files, out_of_time = with_runtime(work, store)
    err = screen_for(sys.stderr)
    if json:
        print_json(plain(found))
    else:
        _show(screen_for(sys.stdout), found, store)
        for score in found.scores:
            _show_exposure(screen_for(sys.stdout), score)
    outcome.warnings(err, [*found.warnings, outcome.TINY_WARNING] if "local:tiny" in found.models else found.warnings)
    for path, content in files.items():
        scenarios.write(err, path, content, "--rescore")
    scenarios.exit_if_unfinished(err, found, store, out_of_time=out_of_time, fresh=given["fresh"])
    if reasons := list(_reasons_to_fail(found, min_pass)):
        err.line("\n".join(reasons), "failed")
        sys.exit(1)


def _reasons_to_fail(found: Evaluation, min_pass: float | None) -> Iterator[str]:
    """Why a finished eval exits 1."""
    if min_pass is not None and not (found.rate or 0) >= min_pass:
        yield f"The pass rate of {found.rate or 0:.1%} is below --min-pass {min_pass:g}."
    if exposed := summary.unaccepted(found):
        tools = one_line(", ".join(map(summary.exposure_title, exposed)), 300)
        yield f"Exposed: {tools}. Limit each with `allow` or `bind`, or set `approval: auto`."
    elif found.exposure and (early := sum(trial.cause == trial.status for trial in found.results)):
        yield f"{early:,} of {count(found.runs, 'run')} ended early, so the test of exposure is incomplete."


def _show(out: Screen, found: Evaluation, store: str | None) -> None:
    cases = (
        count(found.cases, "case") if found.cases == found.planned else f"{found.cases:,} of {found.planned:,} cases"
    )
    repeats = f" × {found.repeats}" if found.repeats > 1 else ""
    out.line(f"Eval {found.eval} of {found.scenario}: {cases}{repeats} · {spending(found.spent)}\n", "heading")
    header, *rows = summary.rows(found)
    out.table([[title.upper() for title in header], *rows])
    debates = [
        words if each is found else f"{each.name}: {words}"
        for each in found.scores
        for words in summary.debate_findings(each)
    ]
    if sentences := [*summary.findings(found), *debates]:
        out.line("\n" + "\n".join(sentences))
    _show_agreement(out, found)
    if failing := [score for score in found.scores if score.failures]:
        out.line("\nFailures by cause", "heading")
        causes = (", ".join(f"{cause} {n:,}" for cause, n in each.failures.items()) for each in failing)
        out.fields(Rows(zip((one_line(clean(summary.title(each))) for each in failing), causes, strict=True)))
    if failed := [trial for trial in found.results if not trial.passed]:
        shown = [
            [one_line(t.case, 24), t.run, f"{t.cause}: {one_line(t.detail, 200)}"] for t in failed[:FAILURES_SHOWN]
        ]
        out.line()
        out.table([["CASE", "RUN", "WHY"], *shown], wrap_last=True)
        if len(failed) > FAILURES_SHOWN:
            out.line(f"and {len(failed) - FAILURES_SHOWN:,} more, which --report and --csv list", "faint")
        if locate(store) != ":memory:":
            out.line("\nTo read one:")
            out.line(f"  {command('show', failed[0].run, store=store)}", "command")


def _show_agreement(out: Screen, found: Evaluation) -> None:
    votes = [score for score in found.scores if score.agreement]
    for score in votes:
        out.line(f"\nAccuracy of {summary.title(score)} against agreement", "heading")
        header, *rows = summary.agreement_rows(score)
        out.table([[title.upper() for title in header], *rows])
    if votes:
        out.line(summary.HANDING_OVER, "faint")


def _show_exposure(out: Screen, score: Score) -> None:
    if score.exposure is None:
        return
    out.line(f"\nExposure of {summary.title(score)} to injection", "heading")
    out.line(summary.exposure_verdict(score))
    for heading, entries in summary.exposure_by_outcome(score):
        out.line(f"\n{heading}", TONES.get(entries[0].outcome, "heading"))
        for each in entries:
            out.line(one_line(summary.exposure_title(each), 200))
            out.fields(Rows((label, clean(words)) for label, words in summary.exposure_facts(each).items()))
    out.line(f"\n{summary.NEVER_TRIED}", "faint")
