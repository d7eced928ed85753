"""`moot check`."""

from __future__ import annotations

import sys
from contextlib import redirect_stdout

import click

from moot.cli import check_report, options, outcome
from moot.cli.loading import crew_or_scenario
from moot.cli.screen import Screen, print_json, screen_for
from moot.core.errors import CrewError
from moot.core.messages import plain


@click.command()
@click.argument("crew")
@options.model
@options.json
@click.option("--graph", is_flag=True, help="Print only the crew's flows, as a Mermaid diagram.")
def check(crew: str, model: tuple[str, ...], json: bool, graph: bool) -> None:
    """Report CREW's faults and unsafe flows, the calls that will wait for a person, and what a run can cost.

    CREW may be a scenario. No model is called, no server is started, and no key is needed.
    """
    if json and graph:
        raise click.UsageError("--json and --graph each take all of stdout; give one")
    try:
        with options.Flags() as flags, redirect_stdout(sys.stderr):
            loaded, scenario = crew_or_scenario(crew, flags.models(model))
    except CrewError as error:
        if json:
            print_json({"valid": False, "faults": [fault._asdict() for fault in error.faults]})
        raise
    report = loaded.check()
    if json:
        verdict = {"valid": not report.unsafe, "faults": [], "crew": loaded.name}
        cases = {"cases": len(scenario.cases)} if scenario else {}
        print_json(verdict | cases | check_report.summary(loaded) | plain(report))
    elif graph:
        Screen(sys.stdout).line(report.mermaid())
        check_report.unsafe(screen_for(sys.stderr), report)
    else:
        check_report.describe(screen_for(sys.stdout), loaded, report)
        if scenario:
            check_report.eval_costs(screen_for(sys.stdout), report, scenario)
    outcome.warnings(screen_for(sys.stderr), report.warnings)
    sys.exit(2 if report.unsafe else 0)
