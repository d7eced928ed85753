"""`moot tune`."""

from __future__ import annotations

import asyncio
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from moot.cli import options, outcome, scenarios
from moot.cli.runner import with_runtime
from moot.cli.screen import Screen, print_json, screen_for
from moot.core.errors import CrewError, Fault
from moot.core.messages import plain
from moot.evals import Scenario, Tuning
from moot.evals.settings import TuneOptions
from moot.evals.tuning import summary, writing
from moot.evals.tuning.page import as_html
from moot.evals.tuning.text_plot import text_plot
from moot.evals.tuning.tuner import Tuner
from moot.models.model import Model
from moot.runtime.runtime import Runtime
from moot.spec.yaml_reader import parse_yaml
from moot.store import locate
from moot.views.text import clean, one_line

WIDEST_PLOT = 80
ERASE_LINE = "\r\x1b[2K"


@click.command()
@click.argument("scenario")
@click.option(
    "--models",
    metavar="A,B,C",
    multiple=True,
    type=options.utf8,
    help="Models to try. One may be a YAML mapping, such as {name: A, price: {input: 1, output: 4}}.",
)
@click.option("--min-pass", metavar="RATE", type=click.FloatRange(0, 1), help="Find the cheapest that reaches this.")
@click.option("--max-usd", metavar="USD", type=click.FloatRange(0), help="Find the best within this cost for a case.")
@click.option("-o", "--output", metavar="FILE", type=scenarios.output, help="Write the best crew.")
@scenarios.report
@click.option("--dry-run", is_flag=True, help="Only list the candidates and estimate the cost. Needs no key.")
@scenarios.what_to_run
@scenarios.limits
@click.option("--id", metavar="ID", help="Name the search, or the one to go on with.")
@click.option("--fresh", is_flag=True, help="Start anew, though the same search is unfinished.")
@options.store
@options.json
def tune(
    scenario: str,
    models: tuple[str, ...],
    output: Path | None,
    report: Path | None,
    dry_run: bool,
    model: tuple[str, ...],
    judge: str | None,
    budget: tuple[str, ...],
    store: str | None,
    json: bool,
    **given: Any,
) -> None:
    """Find the cheapest crew that is no worse than SCENARIO's own, and measure it on cases that the search did not use.

    It tries the choices under the scenario's `tune`, and crews made of --models. If it is stopped or killed, the
    same command goes on with it.
    """
    with options.Flags() as flags, redirect_stdout(sys.stderr):
        wanted: TuneOptions = {"budget": flags.budget(budget), "models": list(_models_in(models)), **given}  # type: ignore[typeddict-item]
        loaded = Scenario.load(scenario, model=flags.models(model), judge=judge)
    scenarios.refuse_unwritable([output, report], loaded, store)
    out, err = screen_for(sys.stdout), screen_for(sys.stderr)
    is_kept, fresh = locate(store) != ":memory:", given["fresh"]

    def show_progress(line: str) -> None:
        erase = ERASE_LINE if err.streams else ""  # the progress bar, which then draws itself on the next line
        click.echo(erase + clean(one_line(line, 300)), err=True)

    async def work(runtime: Runtime) -> tuple[Tuner, Tuning | None]:
        tuner = Tuner(loaded, loaded.cases, wanted | TuneOptions(runtime=runtime), show_progress)
        if dry_run:
            return tuner, None
        err.line("\n".join(summary.forecast(tuner.estimate)))
        if is_kept:  # said now, since a process that is killed can say nothing
            err.line(f"{scenarios.same_command(fresh=fresh)} goes on with it, if it is stopped or killed.", "faint")
        try:
            return tuner, await tuner.run()
        except asyncio.CancelledError:
            if not tuner.runs:
                raise
            return tuner, await tuner.report("interrupted")

    tuner, found = with_runtime(work, store)
    if not found:
        _show_plan(out, tuner, json=json)
        outcome.warnings(err, tuner.warnings)
        return
    chosen = None if found.verdict == "missed" else tuner.chosen
    if json:
        print_json(plain(found))
    else:
        _show(out, found)
    if chosen and found.changed:
        screen = err if json else out
        screen.line("\nWhat changed", "heading")
        for change in writing.changes(tuner.candidates[0], chosen):
            screen.line(f"  {change}")
    outcome.warnings(err, found.warnings)
    again = f"--id {found.id}"
    if report:
        scenarios.write(err, report, as_html(found).encode(), again)
    if output and chosen:
        scenarios.write(err, output, writing.crew_text(loaded, chosen, output).encode(), again)
    scenarios.exit_if_unfinished(err, found, store, out_of_time=tuner.out_of_time, fresh=fresh)
    if not chosen:
        err.line(f"The aim was missed, so {output or 'the crew'} was not written.", "failed")
        sys.exit(1)
    if found.changed and not output and is_kept:
        same = scenarios.same_command(f"with `{again} -o best.yaml`", fresh=fresh)
        err.line(f"{same} writes this crew at no further cost.")


def _models_in(lists: Sequence[str]) -> Iterator[str | Model]:
    """Each `--models` is a YAML list without its brackets. Raises CrewError."""
    for text in lists:
        document = parse_yaml(f"[{text}]".encode(), "--models")
        if document.faults:
            raise CrewError(document.faults)
        for item in document.data:
            if not isinstance(item, str | dict):
                raise CrewError(f"--models: expected provider:name or a mapping, but got {one_line(item)}")
            settings: dict[str, Any] = {"name": item} if isinstance(item, str) else {str(k): v for k, v in item.items()}
            try:
                yield Model(**settings)
            except CrewError as error:
                raise CrewError([Fault(("--models", *each.location), each.message) for each in error.faults]) from None


def _show_plan(out: Screen, tuner: Tuner, *, json: bool) -> None:
    if json:
        candidates = [{"name": each.name, "choices": each.choices} for each in tuner.candidates]
        print_json({"estimate": plain(tuner.estimate), "candidates": candidates})
        return
    out.line(f"Aim: {tuner.aim}\n")
    rows = ([f"{n:,}", one_line(each.name, summary.LONGEST_NAME)] for n, each in enumerate(tuner.candidates, 1))
    out.table([["#", "CANDIDATE"], *rows], wrap_last=True)
    out.line("\n" + "\n".join(summary.forecast(tuner.estimate)))


def _show(out: Screen, found: Tuning) -> None:
    """The outcome comes last, where a terminal leaves it in sight."""
    out.line("\n".join(summary.facts(found)))
    tried, held_out = summary.search_table(found, brief=True), summary.held_out_table(found)
    if tried.rows:
        out.line(f"\n{tried.heading}", "heading")
        out.line(f"{tried.note}\n", "faint")
        width = min(shutil.get_terminal_size().columns, WIDEST_PLOT) if out.streams else WIDEST_PLOT
        if lines := text_plot(found, width):
            out.line("\n".join(lines) + "\n")
        rows = ([*row.cells[:3], f"{row.name} ({row.roles})"] for row in tried.rows)
        out.table([[title.upper() for title in (*tried.header[1:4], tried.header[0])], *rows], wrap_last=True)
        if more := len(found.tried) - len(tried.rows):
            out.line(f"and {more:,} more, which --report and --json list", "faint")
    if held_out.rows:
        out.line(f"\n{held_out.heading}", "heading")
        out.table([[title.upper() for title in held_out.header], *([row.roles, *row.cells] for row in held_out.rows)])
    out.line(f"\n{summary.headline(found)}", "heading")
    out.line("\n".join([*summary.findings(found), summary.spent(found)]))
