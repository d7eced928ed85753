"""A scenario as it is written, and the options of one eval of it."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, TypedDict

from pydantic import BeforeValidator, Field, PrivateAttr

from moot.core.errors import CrewError, Fault, check_keywords, unknown
from moot.core.settings import Settings, Text
from moot.core.templates import path_problem
from moot.evals.baselines import Baseline
from moot.evals.cases import Approvals, Case, Expectations, columns_in
from moot.evals.expect import Texts
from moot.journal.budget import Budget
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


def check_options(options: Mapping[str, Any], known: Collection[str]) -> None:
    """Check what an eval and a search both take. Raises CrewError, or TypeError for a keyword that is not `known`."""
    check_keywords(options, known)
    for name in ("limit", "repeats", "concurrency"):
        if (value := options.get(name)) is not None and not (isinstance(value, int) and value > 0):
            raise CrewError(f"{name}: expected a whole number above 0")
    if (id := options.get("id")) is not None and not re.fullmatch(r"[\w.-]{1,100}", id):
        raise CrewError("an eval's id is 1 to 100 letters, digits, '.', '_' and '-'")
    if id and options.get("fresh"):
        raise CrewError("an id goes on with the eval of that name; to start anew, choose another id")


def budget_in(options: Mapping[str, Any]) -> Budget:
    """The budget of a whole eval or search."""
    return Budget(**(options.get("budget") or {}))


def _crew(value: Any) -> Any:
    return load_nested(Crew, "crew", value) if isinstance(value, str | Path) else value


def _values_to_try(values: Any) -> Any:
    if isinstance(values, dict):
        raise ValueError("expected a list of values to try; a path is one key with dots, as in agents.writer.model")
    if not isinstance(values, list | tuple | range) or not values:
        raise ValueError("expected a list of values to try, such as [1, 2]")
    return values


ValuesToTry = Annotated[tuple[Any, ...], BeforeValidator(_values_to_try)]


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
    choices: Annotated[dict[str, ValuesToTry], BeforeValidator(lambda paths: {} if paths is None else paths)] = Field(
        default={}, alias="tune"
    )
    _cases: Sequence[Case] = PrivateAttr()
    _case_file: Path | None = PrivateAttr(default=None)

    @property
    def cases(self) -> Sequence[Case]:
        """Each row, put through the templates."""
        return self._cases

    @property
    def case_file(self) -> Path | None:
        """The file that its cases were read from, unless it lists them itself."""
        return self._case_file


def mismatches(scenario: ScenarioSettings, crew: Crew) -> Iterator[Fault]:
    """The inputs that a scenario gives and the fields that it checks, where a crew lacks them."""
    for name in scenario.inputs.keys() - crew.inputs.keys():
        yield Fault(("inputs", name), unknown("input", name, crew.inputs))
    output = {"output": crew.protocol.output_fields()}
    for field in (str(each["field"]) for each in scenario.expect if "field" in each and not columns_in(each["field"])):
        if problem := path_problem(f"output.{field}", output, "field"):
            yield Fault(("expect", "field"), problem)
