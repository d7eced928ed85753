"""A scenario as it is written, and the options of one eval of it."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, TypedDict

from pydantic import BeforeValidator, Field, PrivateAttr

from moot.core.errors import CrewError
from moot.core.settings import Settings, Text
from moot.evals.baselines import Baseline
from moot.evals.cases import Approvals, Expectations
from moot.evals.expect import Texts
from moot.models.model import Model
from moot.runtime.crew import Crew
from moot.runtime.runtime import Runtime
from moot.spec.loading import load_nested

CONCURRENCY = 8


class EvalOptions(TypedDict, total=False):
    """The keyword arguments of `Scenario.evaluate`."""

    cases: Collection[str]
    limit: int | None
    repeats: int | None
    baselines: Collection[str]
    compare: Sequence[str | Path | Crew | Model]
    concurrency: int
    budget: Mapping[str, float] | None
    act: bool
    inject: bool
    rescore: bool
    id: str | None
    fresh: bool
    store: str | Path | None
    runtime: Runtime | None
    deps: Any


class TuneOptions(TypedDict, total=False):
    """The keyword arguments of `Scenario.tune`."""

    models: Sequence[str | Model]
    min_pass: float | None
    max_usd: float | None
    limit: int | None
    repeats: int | None
    concurrency: int
    budget: Mapping[str, float] | None
    id: str | None
    fresh: bool
    store: str | Path | None
    runtime: Runtime | None
    deps: Any


def check_options(options: Mapping[str, Any]) -> None:
    """Those that an eval and a search both take. Raises CrewError."""
    for name in ("limit", "repeats", "concurrency"):
        if (value := options.get(name)) is not None and not (isinstance(value, int) and value > 0):
            raise CrewError(f"{name}: expected a whole number above 0")
    if (id := options.get("id")) is not None and not re.fullmatch(r"[\w.-]{1,100}", id):
        raise CrewError("an eval's id is 1 to 100 letters, digits, '.', '_' and '-'")
    if id and options.get("fresh"):
        raise CrewError("an id goes on with the eval of that name; to start anew, choose another id")


def _crew(value: Any) -> Any:
    return load_nested(Crew, "crew", value) if isinstance(value, str | Path) else value


class ScenarioSettings(Settings):
    """The keys of a scenario's file."""

    name: Text = "scenario"
    description: Text | None = None
    crew: Annotated[Crew, BeforeValidator(_crew)]
    source: Any = Field(alias="cases", repr=False)
    sheet: Text | None = None
    task: Text | None = None
    inputs: dict[str, Any] = Field(default={})
    attachments: Texts = ()
    scope: Text | None = None
    expect: Expectations = ()
    approvals: Approvals = Field(default={})
    repeats: int = Field(default=1, ge=1, le=1000)
    judge: Model | None = None
    baseline: Baseline = Baseline.model_construct()
    _case_file: Path | None = PrivateAttr(default=None)

    @property
    def case_file(self) -> Path | None:
        """The file that its cases were read from, unless it lists them itself."""
        return self._case_file
