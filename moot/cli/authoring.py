"""Commands for writing crews."""

from __future__ import annotations

import sys
from contextlib import redirect_stdout, suppress
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from moot.cli import findings, options, outcome
from moot.cli.hints import command
from moot.cli.loading import crew_or_scenario
from moot.cli.screen import Screen, screen_for
from moot.crew import Crew
from moot.errors import CrewError
from moot.export.text import count
from moot.messages import plain
from moot.spec.casting import cast_of
from moot.spec.definition import KINDS
from moot.spec.protocol import name_of
from moot.spec.roster import models_of
from moot.spec.schema import crew_schema

if TYPE_CHECKING:
    from moot.analysis.report import Report


@click.command()
@click.argument("path", default="crew.yaml", type=Path)
def init(path: Path) -> None:
    """Write a commented, working crew to PATH: a file, or a folder for crew.yaml. Nothing is overwritten."""
    try:
        if path.is_dir() or not (path.suffix or path.exists()):
            path /= "crew.yaml"
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write((files("moot.cli") / "starter.yaml").read_bytes())
    except OSError as error:
        problem = f"{error.filename} already exists" if isinstance(error, FileExistsError) else error.strerror
        raise CrewError(f"cannot write {path}: {problem}; give another path") from None
    out = screen_for(sys.stdout)
    out.line(f"Wrote {path}. Edit it, or run it as it is:")
    out.line(f"  {command('run', str(path), 'Why is the sky blue?')}", "command")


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
            Screen(sys.stdout).json({"valid": False, "faults": [fault._asdict() for fault in error.faults]})
        raise
    report = loaded.check()
    if json:
        verdict = {"valid": not report.unsafe, "faults": [], "crew": loaded.name}
        cases = {"cases": len(scenario.cases)} if scenario else {}
        Screen(sys.stdout).json(verdict | cases | _summary(loaded) | plain(report))
    elif graph:
        Screen(sys.stdout).line(report.mermaid())
        findings.unsafe(screen_for(sys.stderr), report)
    else:
        _describe(screen_for(sys.stdout), loaded, report)
        if scenario:
            findings.eval_costs(screen_for(sys.stdout), report, scenario)
    outcome.warnings(screen_for(sys.stderr), report.warnings)
    sys.exit(2 if report.unsafe else 0)


def _describe(out: Screen, crew: Crew, report: Report) -> None:
    if report.unsafe:
        out.line(f"{crew.name} has {count(len(report.unsafe), 'unsafe flow')}, and will not run.", "failed")
    else:
        out.line(f"{crew.name} is valid.", "done")
    summary = _summary(crew)
    summary["agents"] = {name: model or "no model named" for name, model in summary["agents"].items()}
    out.fields({key: value for key, value in summary.items() if value})
    findings.costs(out, report, crew)
    findings.noted(out, "Waits for a person", report.waits)
    findings.noted(out, "Accepted risks", report.accepted)
    findings.noted(out, "From other frameworks", report.outside)
    findings.unsafe(out, report)


def _summary(crew: Crew) -> dict[str, Any]:
    cast = cast_of(crew)
    with suppress(CrewError):  # the environment's model fills in, if it names one
        cast = cast.ready()
    return {
        "protocol": name_of(crew.protocol),
        "agents": {name: model and model.name for name, model in models_of(cast.crew)},
        "others": {
            name: KINDS[agent.kind] for name, agent in crew.agents.items() if agent.kind and agent.kind != "crew"
        },
        "inputs": {name: "required" if spec.required else "optional" for name, spec in crew.inputs.items()},
        "budget": crew.budget.model_dump(exclude_none=True),
    }


@click.command()
def schema() -> None:
    """Print the JSON Schema of a crew file, with the keys of each installed protocol.

    \b
    Save it:                moot schema > moot.schema.json
    Start a crew file with: # yaml-language-server: $schema=moot.schema.json
    """
    Screen(sys.stdout).json(crew_schema(), indent=2)
