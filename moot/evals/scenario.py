"""A crew with cases."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self, TypedDict, Unpack

from pydantic import BeforeValidator, Field, PrivateAttr, model_validator

from moot.crew import Crew, Models
from moot.errors import CrewError, Fault, unknown
from moot.evals.baselines import Baseline
from moot.evals.cases import Approvals, Case, Expectations, columns_in
from moot.evals.expect import Texts
from moot.evals.filling import cases_of
from moot.evals.vetting import tool_faults
from moot.models.model import Model
from moot.runtime import Runtime, default_runtime
from moot.settings import Settings, Text, folder, refuse
from moot.spec.loading import find_file, find_scenario, load_file, load_nested, shipped_scenarios
from moot.templates import path_problem

if TYPE_CHECKING:
    from moot.evals.report import Evaluation


class EvalOptions(TypedDict, total=False):
    cases: Collection[str]
    limit: int | None
    repeats: int | None
    baselines: Collection[str]
    compare: Sequence[str | Path | Crew | Model]
    concurrency: int
    budget: Mapping[str, float] | None
    act: bool
    rescore: bool
    id: str | None
    fresh: bool
    store: str | Path | None
    runtime: Runtime | None
    deps: Any


def _crew(value: Any) -> Any:
    return load_nested(Crew, "crew", value) if isinstance(value, str | Path) else value


class Scenario(Settings):
    """Its cases are read, and checked against the crew, when it is made."""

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
    _cases: Sequence[Case] = PrivateAttr()
    _files: list[Path] = PrivateAttr(default_factory=list)

    @classmethod
    def load(cls, scenario: str | Path, *, model: Models | None = None, judge: str | Model | None = None) -> Self:
        """Read a scenario's file or folder, or a shipped one by name. `model` is as for `Crew.with_model`."""
        try:
            path = find_scenario(scenario) or find_file("scenario", scenario, shipped_scenarios())
        except (ValueError, OSError) as problem:
            raise CrewError(str(problem)) from None
        loaded, _ = load_file(cls, path, {"priced_later": True})
        changes: dict[str, Any] = {"crew": loaded.crew.with_model(model)} if model else {}
        if model and (not isinstance(model, Mapping) or "*" in model):
            changes |= {"judge": None, "baseline": loaded.baseline.model_copy(update={"model": None})}
        if judge:
            changes["judge"] = Model(name=judge) if isinstance(judge, str) else judge
        if loaded.name == "scenario":
            changes["name"] = path.parent.name
        loaded._files.append(path)
        return loaded.model_copy(update=changes)

    @property
    def cases(self) -> Sequence[Case]:
        return self._cases

    def evaluate(self, **options: Unpack[EvalOptions]) -> Evaluation:
        """Run and score the cases. If the same eval was left unfinished, this goes on with it."""
        return (options.get("runtime") or default_runtime())._wait(self.aevaluate(**options))

    async def aevaluate(self, **options: Unpack[EvalOptions]) -> Evaluation:
        from moot.evals.evaluator import Evaluator

        if strangers := options.keys() - EvalOptions.__optional_keys__:
            raise TypeError(f"unexpected keyword argument '{strangers.pop()}'")
        return await Evaluator(self, options).run()

    def _pick(self, ids: Collection[str], limit: int | None = None) -> Sequence[Case]:
        known, wanted = [case.id for case in self.cases], {ids} if isinstance(ids, str) else set(map(str, ids))
        if strangers := wanted.difference(known):
            raise CrewError(unknown("case", min(strangers), known))
        return [case for case in self.cases if not wanted or case.id in wanted][:limit]

    @model_validator(mode="before")
    @classmethod
    def _names_its_crew(cls, data: Any) -> Any:
        if isinstance(data, dict) and "protocol" in data and "crew" not in data:
            raise ValueError("this is a crew; a scenario names one under `crew`, beside its `cases` and `expect`")
        if isinstance(data, dict) and isinstance(crew := data.get("crew"), dict):
            return data | {"crew": {"name": data.get("name", "crew")} | crew}
        return data

    @model_validator(mode="after")
    def _read_cases(self) -> Self:
        refuse(self._faults(), "meaning")
        try:
            self._cases = cases_of(self, folder())
        except CrewError as error:
            refuse([fault._replace(location=fault.location or ("cases",)) for fault in error.faults], "meaning")
        refuse(tool_faults(self.crew, self.cases), "meaning")
        if isinstance(self.source, str | Path):
            self._files.append((folder() / self.source).resolve())
        return self

    def _faults(self) -> Iterator[Fault]:
        for name in self.inputs.keys() - self.crew.inputs.keys():
            yield Fault(("inputs", name), unknown("input", name, self.crew.inputs))
        output = {"output": self.crew.protocol.output_fields()}
        for field in (str(each["field"]) for each in self.expect if "field" in each and not columns_in(each["field"])):
            if problem := path_problem(f"output.{field}", output, "field"):
                yield Fault(("expect", "field"), problem)
