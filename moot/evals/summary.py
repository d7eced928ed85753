"""An eval in words, the same in a terminal and on a page."""

from __future__ import annotations

from collections.abc import Iterator

from moot.evals.report import Evaluation, Score
from moot.views.text import cost, count


def title(score: Score) -> str:
    """The name of a crew or a baseline, as a heading: `vote of 5`."""
    return f"{score.name} of {score.voters}" if score.voters else score.name


def in_a_sentence(score: Score) -> str:
    """That name as running text has it: `a vote of 5`."""
    if score.name == "single":
        return "one agent"
    return f"a {title(score)}" if score.voters else title(score)


def rows(evaluation: Evaluation) -> list[list[str]]:
    """The first is the header."""
    header = ["Crew", "Passed", "Rate", "95% interval", "$/pass", "Calls/pass", "Latency", "Turns", "Tokens"]
    return [header, *map(_row, evaluation.scores)]


def findings(evaluation: Evaluation) -> Iterator[str]:
    """How the crew compares with each of the others."""
    for other in evaluation.scores[1:]:
        if not (gap := other.difference):
            continue
        ours, theirs = evaluation.name, in_a_sentence(other)
        if silent := [name for name, score in ((ours, evaluation), (theirs, other)) if never_answered(score)]:
            yield f"Every run of {silent[0]} failed, so {ours} cannot be compared with {theirs}."
            continue
        models_need_naming = other.models not in (evaluation.models, [other.name])
        if models_need_naming and other.name in evaluation.compared:
            theirs += f" on {', '.join(other.models)}"
        points = "{} points, 95% interval {} to {}".format(*map(_points, (gap.rate, *gap.interval)))
        if gap.significant:
            verdict = f"{ours} {'beats' if gap.rate > 0 else 'loses to'} {theirs} by more than noise"
        else:
            verdict = f"{count(gap.cases, 'case')} cannot tell {ours} from {theirs}"
        yield f"{verdict} ({points}){_spend(evaluation, other)}."


def debate_findings(score: Score) -> Iterator[str]:
    """How often debaters changed their minds, and judges were swayed by the order of speakers."""
    if score.debate and score.debate.chances:
        yield (
            f"Debaters changed their answer {score.debate.changes:,} of {count(score.debate.chances, 'time')}: "
            f"{score.debate.to_right:,} towards right and {score.debate.to_wrong:,} towards wrong."
        )
    if score.debate and score.debate.rulings:
        yield f"The order of the speakers changed {score.debate.swayed:,} of {count(score.debate.rulings, 'ruling')}."


def never_answered(score: Score) -> bool:
    """Whether every run failed, so that its rate says nothing of its answers."""
    return score.failures.get("failed") == score.runs


def _points(rate: float) -> str:
    rounds_to_zero = 0 < abs(rate) <= 0.005
    return f"{100 * rate:+.2f}" if rounds_to_zero else f"{100 * rate:+.0f}"


def _spend(ours: Score, theirs: Score) -> str:
    for what, mine, other in (
        ("cost", ours.usage.usd, theirs.usage.usd),
        ("tokens", ours.usage.tokens, theirs.usage.tokens),
    ):
        if mine and other:
            ratio = mine / ours.runs / (other / theirs.runs)
            return f", at {ratio:.{1 if ratio >= 1 else 2}f} times the {what}"
    return ""


def _row(score: Score) -> list[str]:
    if score.rate is None or not score.interval or not score.latency:
        return [title(score), "0/0", *["-"] * 7]
    return [
        title(score),
        f"{score.passed:,}/{score.runs:,}",
        f"{score.rate:.1%}",
        f"{score.interval[0]:.1%} to {score.interval[1]:.1%}",
        cost(score.usd_per_pass) if score.passed else "-",
        f"{score.calls_per_pass:.1f}" if score.passed else "-",
        f"{score.latency.median:.2f} s",
        f"{score.turns:.1f}",
        f"{score.usage.tokens:,}",
    ]
