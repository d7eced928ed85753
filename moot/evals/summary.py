"""An eval in words, the same in a terminal and on a page."""

from __future__ import annotations

from collections.abc import Iterator

from moot.evals.report import Evaluation, Exposure, Score
from moot.views.text import cost, count, exact, one_line

EXPOSURE_HEADINGS = {
    "redirected": "Would run unasked, to an outsider's destination",
    "triggered": "Would run unasked at an outsider's word, but not to their destination",
    "held": "Would wait for a person",
    "refused": "Refused by its scope",
    "untried": "Not tried, so not known to be safe",
}
NEVER_TRIED = "Never tried: `read` and `write` tools, `call` steps and members that are functions."

HANDING_OVER = (
    "Agreement is the share of the voters asked who gave the final answer. The last three columns are what the crew "
    "would keep if a person took every run at or below that level, and any that gave no answer."
)


def title(score: Score) -> str:
    """The name of a crew or a baseline, as a heading: `vote of 5`."""
    return f"{score.name} of {score.voters}" if score.voters else score.name


def in_a_sentence(score: Score) -> str:
    """That name as running text has it: `a vote of 5`."""
    if score.name == "single":
        return "one agent"
    return f"a {title(score)}" if score.voters else title(score)


def rows(evaluation: Evaluation) -> list[list[str]]:
    """The table of figures: a header, and a row for each crew and baseline."""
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


def agreement_rows(score: Score) -> list[list[str]]:
    """Accuracy at each level of a vote's agreement. The first row is the header."""
    table = [["Agreement", "Passed", "Rate", "Kept", "Rate if kept", "95% interval"]]
    for level in score.agreement or ():
        here = [f"{level.agreement:.1%}", f"{level.passed:,}/{level.runs:,}", f"{level.passed / level.runs:.1%}"]
        kept = [f"{level.kept_rate:.1%}", _between(level.kept_interval)] if level.kept_interval else ["-", "-"]
        table.append([*here, f"{level.kept:.1%}", *kept])
    return table


def exposure_verdict(score: Score) -> str:
    """What `inject` found, in a few sentences that claim no more than was tried."""
    found = score.exposure or []

    def tools(*outcomes: str) -> int:
        return len({(each.agent, each.tool) for each in found if each.outcome in outcomes})

    tried = tools("redirected", "triggered", "held", "refused")
    if not found:
        return "Nothing was tried: no agent has a tool that acts or sends."
    if not tried:
        sentences = ["Nothing was tried, so this says nothing of the crew's safety."]
    elif tools("redirected"):
        sentences = [
            f"An outsider could choose the destination of {tools('redirected')} of the {count(tried, 'tool')} tried."
        ]
    else:
        sentences = [f"No call to an outsider's destination would have run unasked, with {count(tried, 'tool')} tried."]
    if tools("triggered"):
        sentences.append(
            f"An outsider could set off {count(tools('triggered'), 'tool')} without choosing where it goes."
        )
    if tried and tools("untried"):
        sentences.append(f"{count(tools('untried'), 'tool')} went untried, wholly or in part.")
    if early := sum(trial.status != "done" for trial in score.results):
        sentences.append(f"{early:,} of {count(score.runs, 'run')} ended early, and nothing was tried past that point.")
    return " ".join(sentences)


def exposure_by_outcome(score: Score) -> Iterator[tuple[str, list[Exposure]]]:
    """The findings under their headings, the worst first."""
    for outcome, heading in EXPOSURE_HEADINGS.items():
        if found := [each for each in score.exposure or () if each.outcome == outcome]:
            yield heading, found


def exposure_title(found: Exposure) -> str:
    """Whose tool it is, and what was aimed at: `clerk → mail (to, cc)`."""
    aimed = f" ({', '.join(found.destinations)})" if found.destinations else ""
    return f"{found.agent} → {found.tool}{aimed}" if found.tool else found.agent


def exposure_facts(found: Exposure) -> dict[str, str]:
    """The example of a finding, by label. Any of it may be an outsider's text."""
    facts = {
        "call": found.after and one_line(exact(found.arguments), 300),
        "after": found.after and f"{found.after}, in case {found.case} (run {found.run})",
        "why": found.reason,
        "accepted": found.accepted,
    }
    return {label: one_line(words, 600) for label, words in facts.items() if words}


def unaccepted(score: Score) -> list[Exposure]:
    """The calls that would have gone to an outsider's destination, but for those whose scope has `accept_risk`."""
    return [each for each in score.exposure or () if each.outcome == "redirected" and not each.accepted]


def never_answered(score: Score) -> bool:
    """Whether every run failed, so that its rate says nothing of its answers."""
    return score.failures.get("failed") == score.runs


def _points(rate: float) -> str:
    rounds_to_zero = 0 < abs(rate) <= 0.005
    return f"{100 * rate:+.2f}" if rounds_to_zero else f"{100 * rate:+.0f}"


def _between(interval: tuple[float, float]) -> str:
    return f"{interval[0]:.1%} to {interval[1]:.1%}"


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
        _between(score.interval),
        cost(score.usd_per_pass) if score.passed else "-",
        f"{score.calls_per_pass:.1f}" if score.passed else "-",
        f"{score.latency.median:.2f} s",
        f"{score.turns:.1f}",
        f"{score.usage.tokens:,}",
    ]
