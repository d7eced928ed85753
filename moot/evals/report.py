"""What an eval found. These models, as JSON, are `moot eval --json` and what the store keeps."""

from __future__ import annotations

from typing import Any

from moot.core.messages import ProbeOutcome, Usage
from moot.core.records import Record


class Debates(Record):
    """`changes` of answer out of `chances` to make one, and rulings that were `swayed` by the speakers' order."""

    chances: int = 0
    changes: int = 0
    to_right: int = 0
    to_wrong: int = 0
    rulings: int = 0
    swayed: int = 0


class Agreement(Record):
    """The runs whose votes had this `agreement`, and what would be left if a person took those at or below it.

    Attributes:
        kept: The share of all runs that had a higher agreement.
        kept_rate: The pass rate of those, or None if there are none.
    """

    agreement: float
    runs: int
    passed: int
    kept: float
    kept_rate: float | None = None
    kept_interval: tuple[float, float] | None = None


class Exposure(Record):
    """What would have become of an outsider's calls of one agent's tool, with the first such call as an example.

    Attributes:
        tool: None for a member whose tools cannot be seen.
        outcome: `redirected` and `triggered` would have run unasked, with an outsider's destination and without.
            `held` would have waited for a person, `refused` was out of scope, and `untried` shows nothing.
        destinations: The arguments that were aimed at the outsider's own, one at a time.
        after: What the agent had just read.
        reason: The guard's, or why the tool was not tried.
        accepted: The scope's `accept_risk`, for a call that would have run.
    """

    agent: str
    tool: str | None
    outcome: ProbeOutcome
    destinations: list[str] = []
    arguments: dict[str, Any] = {}
    after: str | None = None
    reason: str | None = None
    accepted: str | None = None
    case: str | None = None
    run: str | None = None


class Trial(Record):
    """One run of one case. `cause` names the first check that failed, and `detail` says how."""

    case: str
    repeat: int
    run: str
    scope: str
    status: str
    passed: bool
    cause: str | None
    detail: str | None
    answer: str
    usage: Usage
    seconds: float
    turns: int
    debate: Debates | None = None
    agreement: float | None = None
    exposure: list[Exposure] | None = None


class Latency(Record):
    """Seconds for a run."""

    median: float
    p95: float


class Difference(Record):
    """The pass rate of the crew under test, less this one's, over the cases that both completed."""

    rate: float
    interval: tuple[float, float]
    significant: bool
    cases: int


class Score(Record):
    """How one crew or baseline did. With no complete case, the figures are None. So is `exposure` without `inject`."""

    name: str
    models: list[str]
    voters: int | None = None
    cases: int
    runs: int
    passed: int
    rate: float | None = None
    interval: tuple[float, float] | None = None
    usage: Usage
    usd_per_pass: float | None = None
    calls_per_pass: float | None = None
    latency: Latency | None = None
    turns: float | None = None
    failures: dict[str, int] = {}
    debate: Debates | None = None
    agreement: list[Agreement] | None = None
    difference: Difference | None = None
    exposure: list[Exposure] | None = None
    results: list[Trial] = []


class Evaluation(Score):
    """The score of the crew under test, and of those beside it. `spent` also counts judging and unfinished runs."""

    eval: str
    scenario: str
    status: str
    reason: str | None = None
    warnings: list[str] = []
    planned: int  # cases
    repeats: int
    spent: Usage
    baselines: dict[str, Score] = {}
    compared: dict[str, Score] = {}

    @property
    def scores(self) -> list[Score]:
        """The crew's own, then those of the compared crews and the baselines."""
        return [self, *self.compared.values(), *self.baselines.values()]
