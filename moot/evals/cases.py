"""A case: one row, put through a scenario's templates."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, PlainValidator

from moot.core.digest import digest
from moot.core.errors import CrewError, Fault, unknown
from moot.core.messages import Decision, Pending
from moot.core.settings import OneOrMany, Text, refuse
from moot.core.templates import PLACEHOLDER, fill, fill_value, names_in
from moot.documents.tables import column_name
from moot.evals.expect import GOES_WITH, SCORERS, Expect


class Cells(dict[str, Any]):
    """A row's values, found by a column's name however that is cased or spaced. Blank ones are left out."""

    def get(self, name: str, default: Any = None) -> Any:
        return super().get(column_name(name), default)

    def __missing__(self, name: str) -> Any:
        return self.get(name)


def columns_in(template: Any) -> set[str]:
    """The columns that a template, or a mapping or list of them, uses."""
    if isinstance(template, dict | list | tuple):
        return set().union(*map(columns_in, template.values() if isinstance(template, dict) else template))
    return set(map(column_name, names_in(template))) if isinstance(template, str) else set()


def _unfilled(data: Any) -> dict[str, Any]:
    """Check what can be checked before the columns are known."""
    if not isinstance(data, dict) or not data.keys() - {"field"}:
        raise ValueError('expected a mapping of checks, such as {equals: "{answer}"}')
    refuse(
        Fault((key,), 'expected a value; a template needs quotes, as in "{answer}"')
        for key, value in data.items()
        if value in (None, "") or (isinstance(value, dict) and key in SCORERS)
    )
    fixed = Expect.model_validate({k: v for k, v in data.items() if k not in Expect.model_fields or not columns_in(v)})
    refuse(Fault((k,), f"`{k}` goes with `{main}`") for k, main in GOES_WITH.items() if k in data and main not in data)
    return data | {"call": fixed.call} if fixed.call else data


Expectations = Annotated[tuple[Annotated[dict[str, Any], PlainValidator(_unfilled)], ...], OneOrMany]


def _for_every_tool(value: Any) -> Any:
    if isinstance(value, dict):
        return value
    if str(value).strip().lower() not in ("approve", "deny"):
        raise ValueError("expected approve, deny, or a mapping such as {refund: approve}")
    return {"*": value.strip().lower()}


Approvals = Annotated[
    dict[str, Text],
    BeforeValidator(_for_every_tool, json_schema_input_type=Literal["approve", "deny"] | dict[str, str]),
]


def filled(expectations: tuple[dict[str, Any], ...], cells: Cells) -> Iterator[Expect]:
    """The checks with a row's values in them. One whose column is blank is left out, unless all such are."""
    used = columns_in([value for each in expectations for key, value in each.items() if key in SCORERS])
    if used and used.isdisjoint(cells):
        raise ValueError(f"{min(used)!r} is blank; fill it in, or give the case its own `expect`")
    for each in expectations:
        checks = {key: _fill(key, template, cells) for key, template in each.items()}
        yield Expect.model_validate({key: value for key, value in checks.items() if value != []})


def _fill(key: str, template: Any, cells: Cells) -> Any:
    """One check's value, or `[]` if its columns are blank."""
    if isinstance(template, list | tuple):
        parts = (_fill(key, part, cells) for part in template)
        return [item for part in parts for item in (part if isinstance(part, list) else [part])] if template else ()
    if (used := columns_in(template)) and used.isdisjoint(cells):
        return []
    if key == "regex" and isinstance(template, str) and not PLACEHOLDER.fullmatch(template):
        return fill(template, cells, lambda _, text: re.escape(text))
    value = fill_value(template, cells)
    if value is None:
        raise ValueError(f"there is nothing at {template}; fill it in, or correct the template")
    return value


@dataclass(frozen=True)
class Case:
    """What the crew is given, and what is expected of it. `columns` is the whole row."""

    id: str
    task: str
    inputs: Mapping[str, Any]
    attachments: tuple[Path, ...]
    scope: str
    expect: tuple[Expect, ...]
    approvals: Mapping[str, str]
    columns: Mapping[str, Any]

    @cached_property
    def content_id(self) -> str:
        """Changes with anything that could change a run."""
        return digest(self.id, self.task, self.inputs, self._files, self.scope, self.approvals)

    @cached_property
    def question_id(self) -> str:
        """The same for two cases that ask the same thing."""
        return digest(" ".join(self.task.casefold().split()), self.inputs, self._files)

    @cached_property
    def _files(self) -> list[tuple[str, bytes]]:
        return [(path.name, blake2b(path.read_bytes()).digest()) for path in self.attachments]


def without_duplicates(cases: Sequence[Case]) -> list[Case]:
    """The first of any cases that differ only in their ids."""
    first: dict[str, Case] = {}
    for case in cases:
        first.setdefault(digest(case.question_id, case.scope, case.approvals, case.expect), case)
    return list(first.values())


async def decide(case: Case, request: Pending) -> Decision | None:
    """What a case's `approvals` say in a person's place."""
    word = case.approvals.get(request.tool or request.kind, case.approvals.get("*"))
    if word == "deny":
        return Decision(approve=False)
    if request.kind == "question":
        return None if word in (None, "approve") else Decision(answer=word)
    return Decision() if word == "approve" and request.kind != "in_doubt" else None


def pick(cases: Sequence[Case], ids: Collection[str], limit: int | None = None) -> Sequence[Case]:
    """The cases with these ids, or with none given all of them."""
    known, wanted = [case.id for case in cases], {ids} if isinstance(ids, str) else set(map(str, ids))
    if missing := wanted.difference(known):
        raise CrewError(unknown("case", min(missing), known))
    return [case for case in cases if not wanted or case.id in wanted][:limit]
