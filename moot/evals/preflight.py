"""What can be known to be wrong with an eval before anything is spent on it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from moot.agents.remote_agent import SENDING
from moot.compiler.compiled import compile_crew
from moot.compiler.roster import price_faults, remotes_of
from moot.core.errors import CrewError, Fault, unknown
from moot.evals.cases import Case
from moot.evals.settings import ScenarioSettings
from moot.journal.budget import RUN, Budget
from moot.runtime.crew import Crew
from moot.runtime.manager import Executor


def preflight(
    scenario: ScenarioSettings, cases: Sequence[Case], crews: Sequence[Crew], budget: Budget, executor: Executor
) -> Iterator[str]:
    """Yield warnings about an eval of these crews. Raises CrewError if it could not run."""
    for crew in crews:
        compiled = compile_crew(crew).ready()
        judged = scenario.judge if crew is crews[0] else None
        for each in [compiled.crew, *([crew.with_model(judged)] if judged else [])]:
            if faults := list(price_faults(each, {RUN: budget})):
                raise CrewError(faults)
        if missing := {name for case in cases for name in case.inputs} - crew.inputs.keys():
            raise CrewError(f"{crew.name} has no input '{min(missing)}', which the cases give; declare it in that crew")
        executor.check_keys([*compiled.models, judged] if judged else compiled.models)
    if not executor.shares_budgets and budget.model_dump(exclude={"seconds"}, exclude_none=True):
        yield "on workers, an eval starts no run once its budget is spent, but those under way may overspend it"
    if unchecked := sum(not case.expect for case in cases):
        yield f"{unchecked:,} of the cases have no `expect`, so they pass whenever their run ends as done"
    grants = [grant for crew in crews for grant in compile_crew(crew).grants]
    if vague := sorted({name for grant in grants for name, tool in grant.tools.items() if tool.effect is None}):
        yield f"these tools declare no `effect`, so an eval runs them: {', '.join(vague)}"
    if remotes := sorted({remote.url for crew in crews for remote in remotes_of(crew)}):
        yield f"an eval really asks these remote agents, and cannot simulate what they do: {', '.join(remotes)}"


def tool_faults(crew: Crew, cases: Sequence[Case]) -> Iterator[Fault]:
    """The tools that cases name and the crew lacks. A misspelt one would make a `not_called` that cannot fail."""
    grants = compile_crew(crew).grants
    if any(tool.open_ended for grant in grants for tool in grant.tools.values()):
        return  # a server's tools are known only once it runs
    tools = dict.fromkeys(name for grant in grants for name in grant.tools)
    named = {name for case in cases for each in case.expect for name in (*each.called, *each.not_called)}
    asked = {name for case in cases for e in case.expect if isinstance(e.approvals, tuple) for name in e.approvals}
    answered = {name for case in cases for name in case.approvals}
    requests = {"plan", SENDING.name, "question"} if remotes_of(crew) else {"plan"}  # which are about no tool
    for key, names in (("expect", named | (asked - requests)), ("approvals", answered - requests - {"*"})):
        yield from (Fault((key,), unknown("tool", name, tools)) for name in sorted(names - tools.keys()))
