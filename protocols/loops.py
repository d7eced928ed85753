"""A loop's words: what its agents are told of a round, and what is said when its rounds run out."""

from __future__ import annotations

from moot import Run, StepError

from .steps import Step

REPEATED = "The steps are repeated until this holds: {until}"
NOT_YET = "The work goes on because this did not hold after round {before}: {until}"
GO_ON = "Go on from where round {before} left off. What was done then is still done."


def round_note(loop: Step, number: int) -> str:
    """What each agent of a round is told of it."""
    most, until = loop.most_rounds, _condition(loop)
    left = f"{most - number} more {'may' if until else 'will'} follow" if number < most else "it is the last"
    lines = [f"This is round {number} of {'at most ' if until else ''}{most}, so {left}."]
    if number > 1:
        lines += [NOT_YET, GO_ON] if until else [GO_ON]
    elif until:
        lines.append(REPEATED)
    return "\n".join(line.format(until=until, before=number - 1) for line in lines)


def describe_loop(loop: Step) -> str:
    """When a loop ends, for its diagram."""
    return f"until {_condition(loop)}, at most {_rounds(loop)}" if loop.until else _rounds(loop)


def report_exhausted(run: Run, loop: Step, key: str) -> None:
    """Fail or warn, for a loop whose condition never held."""
    problem = f"the loop '{key}' ended after {_rounds(loop)}, and `{_condition(loop)}` still does not hold"
    if loop.on_exhausted != "warn":
        raise StepError(f"{problem}; raise its max_rounds and resume, or set on_exhausted: warn")
    run.warn(problem)


def _condition(loop: Step) -> str:
    return " ".join((loop.until or "").split())


def _rounds(loop: Step) -> str:
    return "1 round" if loop.most_rounds == 1 else f"{loop.most_rounds} rounds"
