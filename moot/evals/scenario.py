"""A crew with cases."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack

from pydantic import PrivateAttr, ValidationInfo, model_validator

from moot.compiler.models import Models
from moot.core.errors import CrewError, Fault
from moot.core.settings import folder, refuse
from moot.evals.case_reader import cases_of
from moot.evals.preflight import tool_faults
from moot.evals.settings import EvalOptions as EvalOptions
from moot.evals.settings import ScenarioSettings, TuneOptions, mismatches
from moot.models.model import Model
from moot.runtime.runtime import default_runtime
from moot.spec.loading import find_file, find_scenario, load_file, nested_files, shipped_scenarios

if TYPE_CHECKING:
    from moot.evals.baselines import Baseline
    from moot.evals.report import Evaluation
    from moot.evals.tuning.report import Tuning
    from moot.runtime.crew import Crew


class Scenario(ScenarioSettings):
    """A crew with cases to score it on. They are read, and checked against the crew, when it is made.

    Example:
        ```python
        report = Scenario.load("scenario.yaml").evaluate(baselines=["single"])
        print(report.rate, report.baselines["single"].rate)
        ```
    """

    _files: list[Path] = PrivateAttr(default_factory=list)

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            name: str = "scenario",
            description: str | None = None,
            crew: str | Path | Crew | Mapping[str, Any],
            cases: str | Path | Sequence[object],
            sheet: str | None = None,
            task: str | None = None,
            inputs: Mapping[str, Any] = ...,
            attachments: str | Sequence[str] | None = (),
            scope: str | None = None,
            expect: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = (),
            approvals: Literal["approve", "deny"] | Mapping[str, str] = ...,
            repeats: int = 1,
            judge: str | Model | Mapping[str, Any] | None = None,
            baseline: Baseline | Mapping[str, Any] | None = ...,
            tune: Mapping[str, Sequence[Any]] | None = ...,
        ) -> None: ...

    @classmethod
    def load(cls, scenario: str | Path, *, model: Models | None = None, judge: str | Model | None = None) -> Self:
        """Read a scenario's file or folder, or a shipped one by name. `model` is as for `Crew.with_model`."""
        try:
            path = find_scenario(scenario) or find_file("scenario", scenario, shipped_scenarios())
        except (ValueError, OSError) as problem:
            raise CrewError(str(problem)) from None
        loaded, document = load_file(cls, path, {"priced_later": True, "tuned_later": bool(model)})
        changes: dict[str, Any] = {"crew": loaded.crew.with_model(model)} if model else {}
        if model and (not isinstance(model, Mapping) or "*" in model):
            changes |= {"judge": None, "baseline": loaded.baseline.model_copy(update={"model": None})}
        if judge:
            changes["judge"] = Model(name=judge) if isinstance(judge, str) else judge
        if loaded.name == "scenario":
            changes["name"] = path.parent.name
        loaded.source_files.append(path)
        loaded = loaded.model_copy(update=changes)
        if model and (faults := _tune_faults(loaded)):
            raise CrewError(map(document.locate, faults))
        return loaded

    @property
    def source_files(self) -> list[Path]:
        """Its own file, its case file and its crew's files, which no report may be written over."""
        return self._files

    def evaluate(self, **options: Unpack[EvalOptions]) -> Evaluation:
        """Run and score the cases. If the same eval was left unfinished, this goes on with it."""
        return (options.get("runtime") or default_runtime()).resources.wait(self.aevaluate(**options))

    async def aevaluate(self, **options: Unpack[EvalOptions]) -> Evaluation:
        """As `evaluate`, from async code."""
        from moot.evals.evaluator import Evaluator

        return await Evaluator(self, self.cases, options).run()

    def tune(self, **options: Unpack[TuneOptions]) -> Tuning:
        """Search for the cheapest crew that is good enough. An unfinished search of the same is taken up again."""
        return (options.get("runtime") or default_runtime()).resources.wait(self.atune(**options))

    async def atune(self, **options: Unpack[TuneOptions]) -> Tuning:
        """As `tune`, from async code."""
        from moot.evals.tuning.tuner import Tuner

        return await Tuner(self, self.cases, options).run()

    @model_validator(mode="before")
    @classmethod
    def _names_its_crew(cls, data: Any) -> Any:
        if isinstance(data, dict) and "protocol" in data and "crew" not in data:
            raise ValueError("this is a crew; a scenario names one under `crew`, beside its `cases` and `expect`")
        if isinstance(data, dict) and isinstance(crew := data.get("crew"), dict):
            return data | {"crew": {"name": data.get("name", "crew")} | crew}
        return data

    @model_validator(mode="after")
    def _read_cases(self, info: ValidationInfo) -> Self:
        refuse(mismatches(self, self.crew), "meaning")
        try:
            self._cases = cases_of(self, folder())
        except CrewError as error:
            refuse([fault._replace(location=fault.location or ("cases",)) for fault in error.faults], "meaning")
        refuse(tool_faults(self.crew, self.cases), "meaning")
        if isinstance(self.source, str | Path):
            self._case_file = (folder() / Path(self.source).expanduser()).resolve()
            self._files.append(self._case_file)
        self._files += nested_files()
        if not (info.context or {}).get("tuned_later"):  # on the models that are to replace the crew's
            refuse(_tune_faults(self), "meaning")
        return self


def _tune_faults(scenario: Scenario) -> list[Fault]:
    if not scenario.choices:
        return []
    from moot.evals.tuning.grid import Grid

    return Grid(scenario).faults()
