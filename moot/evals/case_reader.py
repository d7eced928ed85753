"""Turns a scenario's rows into cases. A column reaches the crew only through a template or as a declared input."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from moot.core.errors import CrewError, Fault, nearest, unknown
from moot.core.messages import as_text
from moot.core.plugins import existing_file
from moot.core.settings import Settings, faults_of
from moot.core.templates import fill, fill_value
from moot.documents.rows import leaves_folder, read_cases, rows_of
from moot.documents.tables import Columns, Row, column_name
from moot.evals.cases import Approvals, Case, Cells, Expectations, columns_in, filled
from moot.evals.expect import Expect
from moot.evals.scorers import LETTERS
from moot.evals.settings import ScenarioSettings
from moot.spec.inputs import accept_inputs

RESERVED = ("id", "expect", "approvals")
MOST_FAULTS = 10
OWN_FOLDER = "scenario_folder"  # a placeholder for `inputs`, beside the columns


class NoTask(ValueError):
    """A case has no task. If its scenario has no template for one, the other cases will have none either."""


class Overrides(Settings):
    """What a case may say in place of its scenario."""

    expect: Expectations = ()
    approvals: Approvals | None = None


def cases_of(scenario: ScenarioSettings, folder: Path) -> list[Case]:
    """A scenario's cases. Raises CrewError, with the place of each row that is at fault."""
    reader = CaseReader(scenario, folder)
    cases: dict[str, Case] = {}
    faults: list[Fault] = []
    for number, row in enumerate(reader.rows(), 1):
        try:
            case = reader.case(number, Cells(row.cells))
            if cases.setdefault(case.id, case) is not case:
                raise ValueError(f"another case has the id {case.id[:60]!r}; give each its own")
        except (ValueError, CrewError) as error:
            problems = faults_of(error) if isinstance(error, ValidationError) else getattr(error, "faults", [error])
            faults += [Fault((), f"{row.place}: {problem}") for problem in problems]
            if len(faults) >= MOST_FAULTS or (not scenario.task and isinstance(error, NoTask)):
                break
    if faults:
        raise CrewError(faults)
    return _with_choices(list(cases.values()))


class CaseReader:
    """Reads a scenario's rows, and puts each through its templates."""

    def __init__(self, scenario: ScenarioSettings, folder: Path) -> None:
        self.scenario, source = scenario, scenario.source
        if not isinstance(source, str | Path | list | tuple) or not source:
            raise CrewError("expected the path of a case file, or a list of cases")
        try:
            self.file = existing_file(folder, source, "*.*") if isinstance(source, str | Path) else None
        except ValueError as problem:
            raise CrewError(str(problem)) from None
        self.folder = self.file.parent if self.file else folder
        self.inputs = {name: f"{{{name}}}" for name in scenario.crew.inputs} | scenario.inputs
        self.built_in = {column_name(OWN_FOLDER): str(folder.resolve())}
        self.shown_to_crew = columns_in([scenario.task, scenario.attachments, scenario.scope])
        self.shown_to_crew |= columns_in(scenario.inputs) - self.built_in.keys()
        self.used = self.shown_to_crew | columns_in([self.inputs, scenario.expect])

    def rows(self) -> Sequence[Row]:
        """The rows of its case file, or of its own list."""
        scenario, inputs = self.scenario, self.scenario.crew.inputs
        numbers = [name for name, spec in inputs.items() if spec.is_number]
        numeric = columns_in([*(each.get("number") for each in scenario.expect), *map(self.inputs.get, numbers)])
        required = [name for name, spec in inputs.items() if spec.required and name not in scenario.inputs]
        needed = self.shown_to_crew | columns_in([self.inputs[name] for name in required])
        if self.file:
            needed |= columns_in(scenario.expect)
            known = {"task", *RESERVED, *self.used}
            return read_cases(self.file, needed=needed, known=known, numeric=numeric, sheet=scenario.sheet)
        rows = rows_of(scenario.source, "the list", numeric=numeric)
        names = {column_name(str(name)) for case in scenario.source for name in case}
        if any("expect" not in row.cells for row in rows):
            needed |= columns_in(scenario.expect)
        Columns(frozenset(needed), frozenset()).require(names, "the list")
        return rows

    def case(self, number: int, cells: Cells) -> Case:
        """The case of one row. Raises ValueError or CrewError."""
        scenario = self.scenario
        given = {name: cells[name] for name in RESERVED if name in cells and (name == "id" or name not in self.used)}
        id = as_text(given.pop("id", number)).strip()
        for name, value in cells.items():
            is_settings = isinstance(value[0] if isinstance(value, list) and value else value, dict)
            if is_settings and name not in (*RESERVED, *self.used) and nearest(name, RESERVED[1:]):
                raise ValueError(unknown("key", name, RESERVED[1:]))
        own = self._overrides(given)
        task = fill(scenario.task or "{task}", cells)
        if (used := columns_in(scenario.task)) and used.isdisjoint(cells):
            raise ValueError(f"{min(used)!r} is blank; fill it in, or remove the case")
        if not task.strip() and (scenario.crew.protocol.needs_task() or not scenario.crew.inputs):
            raise NoTask(f'there is no task; say which column holds it, as task: "{{{next(iter(cells), "")}}}"')
        values = Cells(self.built_in | cells)
        inputs = {name: v for name, template in self.inputs.items() if (v := fill_value(template, values)) is not None}
        for name, spec in scenario.crew.inputs.items():
            if spec.required and name not in inputs:
                raise ValueError(f"the input {name!r} is blank; fill it in, or give it a default in the crew")
        accept_inputs(scenario.crew.inputs, inputs)
        return Case(
            id=id,
            task=task,
            inputs=inputs,
            attachments=tuple(self._attachments(cells)),
            scope=fill(scenario.scope or "", cells),
            expect=tuple(filled(own.expect or scenario.expect, cells)),
            approvals=scenario.approvals if own.approvals is None else own.approvals,
            columns=cells,
        )

    def _overrides(self, given: dict[str, Any]) -> Overrides:
        for name, value in given.items():
            try:
                given[name] = yaml.load(value, yaml.BaseLoader) if isinstance(value, str) else value
            except (yaml.YAMLError, RecursionError):
                raise ValueError(f"cannot read {name!r}; write it as in the scenario, such as {{key: value}}") from None
        expected = given.get("expect")
        listed = expected if isinstance(expected, list) else [expected]
        if self.file and any(isinstance(each, dict) and "call" in each for each in listed):
            raise ValueError("a case file is data, and cannot name code; put `call` in the scenario")
        return Overrides.model_validate(given)

    def _attachments(self, cells: Cells) -> Iterator[Path]:
        def within(_: str, text: str) -> str:
            if self.file and leaves_folder(text):
                raise ValueError(f"{text[:100]!r} leaves the case file's folder; put that folder in `attachments`")
            return text

        for template in self.scenario.attachments:
            if columns_in(template) <= cells.keys():
                yield existing_file(self.folder, fill(template, cells, within), "*.*")


def _with_choices(cases: list[Case]) -> list[Case]:
    """Where no `choices` are listed, they are the letters, or else all that the cases expect."""
    expected = {each.choice for case in cases for each in case.expect if each.choice and not each.choices}
    choices = LETTERS if {choice.upper() for choice in expected} <= set(LETTERS) else tuple(sorted(expected))

    def completed(each: Expect) -> Expect:
        return each.model_copy(update={"choices": choices}) if each.choice and not each.choices else each

    return [replace(case, expect=tuple(map(completed, case.expect))) for case in cases] if expected else cases
