"""A crew's declared inputs, and the check of those that a run is given."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from pydantic import model_serializer, model_validator
from pydantic_core import from_json

from moot.core.errors import CrewError, Fault, nearest, unknown
from moot.core.labels import Label
from moot.core.messages import as_text, plain
from moot.core.settings import OneOrMany, Settings, Text, refuse
from moot.core.shapes import Schema, Shape
from moot.core.storable import check_storable
from moot.core.templates import schema_at
from moot.spec.types import SCALARS, SYNONYMS, build_type


class Input(Settings):
    """Required unless it has a `default`. With no `type`, a default's own type applies."""

    shorthand: ClassVar[Schema] = {"type": ["string", "array", "null"]}

    type: Any = None
    min: Any = None
    max: Any = None
    items: Any = None
    default: Any = None
    description: Text | None = None
    labels: Annotated[tuple[Label, ...], OneOrMany] | None = None

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            type: str | Sequence[str | float] | Mapping[str, Any] | None = None,
            min: float | None = None,
            max: float | None = None,
            items: str | Sequence[str | float] | Mapping[str, Any] | None = None,
            default: Any = ...,
            description: str | None = None,
            labels: Label | Sequence[Label] | None = None,
        ) -> None: ...

    @model_validator(mode="before")
    @classmethod
    def _from_type(cls, data: Any) -> Any:
        if isinstance(data, str | int | float) and not nearest(str(data).partition("[")[0], [*SCALARS, *SYNONYMS]):
            raise ValueError(f"expected a type, or a mapping such as {{default: {as_text(data)}}}")
        return data if isinstance(data, dict | Input) else {"type": data}

    @model_validator(mode="after")
    def _default_fits(self) -> Self:
        if self.shape and self.default is not None:
            try:
                self.accept(self.default)
            except ValueError as problem:
                refuse([Fault(("default",), str(problem))])
        return self

    @model_serializer
    def _only_what_was_given(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in sorted(self.model_fields_set)}

    @cached_property
    def shape(self) -> Shape | None:
        """Its type, if it has one."""
        kind = self.type or {bool: "bool", int: "int", float: "float"}.get(type(self.default))
        details = {key: value for key in ("min", "max", "items") if (value := getattr(self, key)) is not None}
        if not kind and not details:
            return Shape(type(self.default)) if type(self.default) in (list, dict) else None
        return Shape(build_type({"type": kind or "float", **details}, detailed=True))

    @property
    def is_number(self) -> bool:
        """Whether a cell of a table that fills it is read as a number."""
        return bool(
            self.shape and schema_at("it", {"it": self.shape.value_schema}).get("type") in ("integer", "number")
        )

    @property
    def required(self) -> bool:
        """Whether a run must be given it."""
        return "default" not in self.model_fields_set and not str(self.type).endswith("?")

    def accept(self, value: Any) -> Any:
        """A value as JSON data of its type. Raises ValueError."""
        check_storable(value)
        if not self.shape:
            return plain(value)
        try:
            return plain(self.shape.validate(value))
        except ValueError as problem:
            # Flags give text that may spell a list or a number, and YAML gives numbers where text was meant.
            with suppress(ValueError, TypeError):
                return plain(
                    self.shape.validate(as_text(value) if isinstance(value, int | float) else from_json(value))
                )
            raise problem


def inputs_schema(declared: Mapping[str, Input]) -> Schema:
    """The JSON Schema of a crew's inputs."""
    fields = {}
    for name, spec in declared.items():
        notes = {key: value for key in ("description", "default") if (value := getattr(spec, key)) is not None}
        fields[name] = (spec.shape.value_schema if spec.shape else {"type": "string"}) | plain(notes)
    return {"type": "object", "properties": fields, "required": [n for n, spec in declared.items() if spec.required]}


def missing_inputs(declared: Mapping[str, Input], given: Mapping[str, Any]) -> list[str]:
    """The required inputs that were not given. One that was only misspelt is a fault already, and is left out."""
    meant = {name if name in declared else nearest(name, declared) for name in given}
    return [name for name, spec in declared.items() if spec.required and name not in meant]


def accept_inputs(declared: Mapping[str, Input], given: Mapping[str, Any]) -> dict[str, Any]:
    """The value of every input. Raises CrewError with all that is wrong."""
    faults = [Fault((), unknown("input", name, declared)) for name in given if name not in declared]
    values, missing = {}, missing_inputs(declared, given)
    for name, spec in declared.items():
        try:
            if name in given and (spec.required or given[name] is not None):
                values[name] = spec.accept(given[name])
            elif name in missing:
                raise ValueError(f"this input is required; pass -i {name}=VALUE, or give it a default")
            else:
                values[name] = None if spec.default is None else spec.accept(spec.default)
        except ValueError as problem:
            faults.append(Fault(("inputs", name), str(problem)))
    if faults:
        raise CrewError(faults)
    return values
