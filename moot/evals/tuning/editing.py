"""A copy of a crew with other values at some paths. What no path passes through stays the very same object."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from moot.agents.strategies import Strategy
from moot.core.errors import CrewError, Location
from moot.core.settings import faults_of
from moot.engine.protocol import Protocol
from moot.evals.tuning.paths import WrongPath, key_for, keys_in, parts_of
from moot.models.model import Model
from moot.models.vendors import default_model
from moot.runtime.crew import Crew
from moot.spec.types import Declared

_REMOVED = object()  # holds an item's place, so that other paths' indices still mean what they did


class NoModel(CrewError):
    """A path leads into a model that neither the crew nor the environment names."""


class _Draft(dict[str, Any]):
    """The keys that some settings were given, open to change."""

    def __init__(self, settings: BaseModel) -> None:
        self.settings = settings
        self.fields = {field.alias or name: field for name, field in type(settings).model_fields.items()}
        given = settings.model_fields_set
        super().__init__(
            (key, part) for key, part in parts_of(settings).items() if key in given or self._was_worked_out(key, part)
        )

    def _was_worked_out(self, key: str, part: Any) -> bool:
        """Whether a default was changed at load, as a path is by the folder of its file."""
        field = self.fields[key]
        return part is not field.default and part != field.get_default(call_default_factory=True)

    @property
    def is_retyped(self) -> bool:
        """Whether it was given a `type`, and so has that type's keys."""
        return "type" in self and "type" not in self.fields


def edited(crew: Crew, values: Mapping[str, Any]) -> Crew:
    """The crew with these values, by path. None removes a key. All are set before any is checked. Raises CrewError."""
    draft = _Draft(crew)
    try:
        for path in sorted(values, key=lambda path: (len(keys_in(path)), not path.endswith(".type"))):
            _put(draft, keys_in(path), values[path], None)
    except ValidationError as error:
        raise CrewError(faults_of(error)) from None
    changed: Crew = _validated(draft, ())
    return changed


def _put(holder: Any, words: list[str], value: Any, inherited: Any) -> None:
    word, *rest = words
    key = _key(holder, word, may_be_new=not rest and value is not None)
    if not rest:
        if isinstance(holder, list):
            holder[key] = _REMOVED if value is None else value
        elif value is None:
            holder.pop(key, None)
        else:
            holder[key] = value
        return
    part = holder[key] if isinstance(holder, list) else holder.get(key)
    if isinstance(holder, _Draft) and key in holder.fields:
        inherited = holder.get("model") or inherited
        part = _part(holder, key, inherited)
    holder[key] = _editable(part, word)
    _put(holder[key], rest, value, inherited)


def _key(holder: Any, word: str, *, may_be_new: bool) -> Any:
    if isinstance(holder, _Draft) and not holder.is_retyped:
        has_type = isinstance(holder.settings, Protocol | Strategy)
        return word if word == "type" and has_type else key_for(holder.settings, word)
    if isinstance(holder, dict) and word and (may_be_new or isinstance(holder, _RawSettings)):
        return word
    return key_for(holder, word)


class _RawSettings(dict[str, Any]):
    """Settings that are still plain data, so that their keys are checked only at the end."""


def _part(holder: _Draft, key: str, inherited: Any) -> Any:
    """A field's value in full, though it was left out or written in short."""
    field = holder.fields[key]
    part = holder.get(key, None if field.is_required() else field.get_default(call_default_factory=True))
    if key == "model" and part is None:
        part = _validated(inherited, ("model",)) or _environments_model()
    if isinstance(part, str) and part != parts_of(holder.settings)[key]:
        kind: Any = Annotated[field.annotation, field]
        return TypeAdapter(kind).validate_python(part)
    if type(part) is dict and key in ("model", "protocol"):
        return _RawSettings(part)
    return part


def _environments_model() -> str:
    try:
        return default_model()
    except CrewError as error:
        raise NoModel(error.faults) from None


def _editable(part: Any, word: str) -> Any:
    if isinstance(part, _Draft | _RawSettings):
        return part
    if isinstance(part, BaseModel):
        return _Draft(part)
    if isinstance(part, Declared):
        return _editable(part.source, word)
    if isinstance(part, Mapping | list | tuple):
        return dict(part) if isinstance(part, Mapping) else list(part)
    if part is None:
        return _RawSettings()
    raise WrongPath(f"'{word}' has no keys of its own; end the path there")


def _validated(part: Any, at: Location) -> Any:
    """Each draft, from the innermost, as the settings that it was made from."""
    if isinstance(part, list):
        return [_validated(item, (*at, index)) for index, item in enumerate(part) if item is not _REMOVED]
    if not isinstance(part, dict):
        return part
    data = {key: _validated(value, (*at, str(key))) for key, value in part.items()}
    if not isinstance(part, _Draft) or part.is_retyped:
        return data
    try:
        if isinstance(part.settings, Model):  # a copy keeps what is no setting, such as a script
            return part.settings.model_copy(update=dict(Model.model_validate(data)))
        return type(part.settings).model_validate(data, context={"priced_later": True})
    except ValidationError as error:
        raise CrewError(fault._replace(location=(*at, *fault.location)) for fault in faults_of(error)) from None
