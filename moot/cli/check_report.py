"""What `moot check` found, in words."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from moot.cli.screen import Screen
from moot.compiler.compiled import compile_crew
from moot.compiler.roster import models_of
from moot.engine.outline import name_of
from moot.models.model import Model
from moot.models.prices import price_of, window_of
from moot.runtime.crew import Crew
from moot.spec.definition import KINDS
from moot.views.text import BULLET, Rows, clean, cost, count

if TYPE_CHECKING:
    from moot.compiler.report import Report
    from moot.compiler.safety import Noted
    from moot.evals import Scenario


def describe(screen: Screen, crew: Crew, report: Report) -> None:
    """Print a report in full."""
    if report.unsafe:
        screen.line(f"{crew.name} has {count(len(report.unsafe), 'unsafe flow')}, and will not run.", "failed")
    else:
        screen.line(f"{crew.name} is valid.", "done")
    facts = summary(crew)
    facts["agents"] = {name: model or "no model named" for name, model in facts["agents"].items()}
    screen.fields({key: value for key, value in facts.items() if value})
    _costs(screen, report, crew)
    _noted(screen, "Waits for a person", report.waits)
    _noted(screen, "Runs unasked", report.unseen)
    _noted(screen, "Accepted risks", report.accepted)
    _noted(screen, "From other frameworks", report.outside)
    unsafe(screen, report)


def summary(crew: Crew) -> dict[str, Any]:
    """What a crew is made of, for `--json`."""
    compiled = compile_crew(crew).ready_if_possible()
    return {
        "protocol": name_of(crew.protocol),
        "agents": {name: model and model.name for name, model in models_of(compiled.crew)},
        "others": {
            name: KINDS[agent.kind] for name, agent in crew.agents.items() if agent.kind and agent.kind != "crew"
        },
        "inputs": {name: "required" if spec.required else "optional" for name, spec in crew.inputs.items()},
        "budget": crew.budget.model_dump(exclude_none=True),
    }


def unsafe(screen: Screen, report: Report) -> None:
    """Print each unsafe flow, with its remedies."""
    for flow in report.unsafe:
        screen.line(f"\nUnsafe: {' → '.join(flow.path)}", "failed")
        leak = [("Private data", " → ".join(flow.private_path))] if flow.private_path else []
        remedies = [("" if index else "Do one of", BULLET + remedy) for index, remedy in enumerate(flow.remedies)]
        screen.fields(Rows((label, clean(text)) for label, text in [*leak, ("Because", flow.reason), *remedies]))


def _noted(screen: Screen, heading: str, calls: list[Noted]) -> None:
    if calls:
        screen.line(f"\n{heading}", "heading")
        screen.fields([f"{call.agent}{f' → {call.tool}' if call.tool else ''}: {call.reason}" for call in calls])


def _costs(screen: Screen, report: Report, crew: Crew) -> None:
    usual, bound = report.expected_calls, report.bound
    if report.outside:
        tokens = usd = "a member is from another framework"
    else:
        tokens, usd = _how_to_bound(crew)
    screen.line("\nCost of a run", "heading")
    screen.fields(
        {
            "when all goes well": "unknown; give its protocol an outline()" if usual is None else count(usual, "call"),
            "most calls": f"{bound.calls:,}",
            "most tokens": f"unknown; {tokens}" if bound.tokens is None else f"{bound.tokens:,}",
            "most dollars": f"unknown; {usd}" if bound.usd is None else cost(bound.usd),
        }
    )


def eval_costs(screen: Screen, report: Report, scenario: Scenario) -> None:
    """Print what an eval of all of a scenario's cases can cost."""
    runs, bound = len(scenario.cases) * scenario.repeats, report.bound
    screen.line(f"\nCost of an eval of {count(len(scenario.cases), 'case')}, without baselines or judging", "heading")
    usual = {"when all goes well": count(runs * report.expected_calls, "call")} if report.expected_calls else {}
    dollars = {} if bound.usd is None else {"most dollars": cost(runs * bound.usd)}
    screen.fields({"runs": f"{runs:,}", **usual, "most calls": f"{runs * bound.calls:,}", **dollars})


def _how_to_bound(crew: Crew) -> tuple[str, str]:
    """What the user could set to bound a run's tokens, and its dollars."""
    compiled = compile_crew(crew).ready_if_possible()
    if not all(model for _, model in models_of(compiled.crew)):
        return "set `tokens` in the budget, or name a model", "name a model"

    def lacking(fact: Callable[[Model], object]) -> str:
        return ", ".join(
            dict.fromkeys(each.name for model in compiled.models for each in model.chain() if not fact(each))
        )

    window = f", or give {names} a `context_window`" if (names := lacking(window_of)) else ""
    usd = f"set `usd` in the budget{window}"
    if unpriced := lacking(price_of):
        usd = f"give {unpriced} a `price`" + (", and set `usd` in the budget" if window else "")
    return f"set `tokens` in the budget{window}", usd
