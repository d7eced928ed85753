"""The crews that a scenario's `tune` asks for: each combination of its values."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import groupby, product
from math import prod
from typing import Any, NamedTuple

from moot.core.errors import CrewError, Fault
from moot.core.messages import as_text
from moot.core.plugins import NOT_IMPORTABLE
from moot.evals.settings import ScenarioSettings
from moot.evals.tuning.data import Value, values_at, without_secrets
from moot.evals.tuning.editing import NoModel
from moot.evals.tuning.paths import WrongPath, keys_in
from moot.evals.tuning.variants import LOOKS_THE_SAME, MOST_CANDIDATES, Variant, Variants, too_many
from moot.models.model import Model
from moot.views.text import one_line

LONGEST_LABEL = 24


class Choice(NamedTuple):
    """One of the values at a path, by its place in the list. The crew's own has no place."""

    path: str
    place: int | None = None
    value: Any = None
    label: str = ""


class Grid:
    """The combinations of the values in a scenario's `tune`."""

    def __init__(self, scenario: ScenarioSettings) -> None:
        self._listed, self._variants = scenario.choices, Variants(scenario)
        self._own = values_at(scenario.crew, list(self._listed))

    def faults(self) -> list[Fault]:
        """The paths that are wrong, and the values that are so in every combination."""
        try:
            axes = self._axes()
        except CrewError as error:
            return error.faults
        faults = (self._fault(choice, axes) for axis in axes for choice in axis[1:])
        return list(dict.fromkeys(filter(None, faults)))

    def variants(self) -> Iterator[Variant]:
        """Each combination but the crew as it is. Raises CrewError."""
        keys = _short_keys(list(self._listed))
        backwards = product(*reversed(self._axes()))  # so that the first path's values come first
        for choices in sorted((_changes(each[::-1]) for each in backwards), key=len)[1:]:
            yield Variant(", ".join(f"{keys[each.path]}={each.label}" for each in choices), _values(choices))

    def _axes(self) -> list[list[Choice]]:
        """For each path, the crew's own value and then the others."""
        if prod(map(len, self._listed.values())) <= MOST_CANDIDATES:
            axes = [self._axis(path) for path in self._listed]
            if prod(map(len, axes)) <= MOST_CANDIDATES:
                return axes
        raise CrewError([Fault(("tune",), too_many("paths or values"))])

    def _axis(self, path: str) -> list[Choice]:
        own = self._own[path]
        # Within a value that is itself being changed, the crew's own is a choice like any other.
        is_inner = any(self._follows(path, other) for other in self._listed if other != path)
        seen, choices = [] if is_inner else [own], []
        for place, listed in enumerate(self._listed[path]):
            value = self._variants.with_models(listed, keys_in(path)[-1], own.held)
            try:
                read = values_at(self._variants.edited({path: value}), [path])[path]
            except CrewError:  # which may not be so beside another path's value
                choices.append(Choice(path, place, value, _label(Value.of(value), path)))
                continue
            read = Value(None, None) if value is None and is_inner else read
            twins = [each for each in seen if each.data == read.data]
            if twins and _cannot_be_stored(read) and all(each.held != read.held for each in twins):
                raise CrewError([Fault(("tune", path, place), LOOKS_THE_SAME)])
            if not twins:
                seen.append(read)
                choices.append(Choice(path, place, value, "none" if value is None else _label(read, path)))
        uses = Counter(choice.label for choice in choices)
        numbered = (
            each._replace(label=f"{each.label} #{(each.place or 0) + 1}") if uses[each.label] > 1 else each
            for each in choices
        )
        return [Choice(path), *numbered]

    @staticmethod
    def _follows(path: str, other: str) -> bool:
        """Whether the value at a path may change with that at another: it lies within it, or may inherit its model."""
        words, others = keys_in(path), keys_in(other)
        if "model" in words and "model" in others and words.index("model") > others.index("model"):
            others = others[: others.index("model")]
        return words[: len(others)] == others

    def _fault(self, choice: Choice, axes: list[list[Choice]]) -> Fault | None:
        errors = []
        for choices in product(*([choice] if axis[0].path == choice.path else axis for axis in axes)):
            try:
                self._variants.crew(_values(_changes(choices)))
            except NoModel:  # it is checked when there is one
                return None
            except CrewError as error:
                errors.append(error)
            else:
                return None
        first = next((each for each in errors if not isinstance(each, WrongPath)), errors[0])
        if isinstance(first, WrongPath):
            return Fault(("tune", choice.path), first.faults[0].message)
        fault, at = first.faults[0], ("tune", choice.path, choice.place or 0)
        if fault.location[-1:] != (keys_in(choice.path)[-1],):
            return Fault(at, str(fault))
        if isinstance(self._own[choice.path].held, tuple) and not isinstance(choice.value, list | tuple | None):
            return Fault(at, f"{fault.message} (each value to try here is a list, as in [[a, b], [a]])")
        return Fault(at, fault.message)


def _changes(choices: tuple[Choice, ...]) -> tuple[Choice, ...]:
    return tuple(each for each in choices if each.place is not None)


def _values(choices: tuple[Choice, ...]) -> dict[str, Any]:
    return {each.path: each.value for each in choices}


def _cannot_be_stored(value: Value) -> bool:
    """Whether its data leaves something out, such as a script or a lambda's code."""
    is_scripted = isinstance(value.held, Model) and type(value.held) is not Model
    return is_scripted or NOT_IMPORTABLE in str(value.data)


def _short_keys(paths: list[str]) -> Mapping[str, str]:
    """The shortest ending of each path that no other has."""

    def ending(path: str, length: int) -> str:
        return ".".join([word for word in keys_in(path) if word != "model" or path.endswith("model")][-length:])

    def shortest(path: str) -> str:
        lengths = range(2 if keys_in(path)[-1].isdecimal() else 1, len(keys_in(path)) + 1)
        unique = (n for n in lengths if all(ending(path, n) != ending(other, n) for other in paths if other != path))
        return next((ending(path, length) for length in unique), path)

    return {path: shortest(path) for path in paths}


def _label(value: Value, path: str) -> str:
    data = without_secrets(value.written(), path)
    if isinstance(value.held, Model):
        return value.held.id
    if isinstance(data, dict):
        data = data.get("type") or data.get("name") or data
    if isinstance(data, list) and all(isinstance(item, str) for item in data):
        runs = [(item, len(list(same))) for item, same in groupby(data)]
        data = "+".join(item if count == 1 else f"{count}×{item}" for item, count in runs) or "none"
    return one_line(as_text(data), LONGEST_LABEL)
