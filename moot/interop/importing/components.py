"""AutoGen's unit of JSON."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeVar

from moot.core.errors import CrewError, Fault
from moot.interop.importing.values import as_list

T = TypeVar("T")

KINDS = {str: "text", int: "a whole number", bool: "true or false", list: "a list", dict: "an object"}


@dataclass
class Component:
    """An agent, team, model or tool. Settings leave `config` as they are carried over, so what is left was not."""

    kind: str
    config: dict[str, Any]
    file: str

    @classmethod
    def of(cls, data: Any, file: str) -> Component:
        """The component that some JSON describes. Raises CrewError if it is not one."""
        match data:
            case {"provider": str(provider), "config": dict(config)}:
                return cls(provider.rpartition(".")[2], dict(config), file)
        raise CrewError([Fault((), "a component lacks its `provider` or `config`; save the team again", file)])

    def take(self, key: str, kind: type[T]) -> T | None:
        """Remove a setting and give its value, which must be of this type if it is set."""
        value = self.config.pop(key, None)
        if value is None or isinstance(value, kind):
            return value
        raise self.fault(f"expected {KINDS[kind]} as the `{key}` of a {self.kind}")

    def parts(self, key: str) -> list[Component]:
        """Remove and give the components under a key, which may hold none, one or a list."""
        found = self.config.pop(key, None) or []
        return [Component.of(each, self.file) for each in as_list(found)]

    def fault(self, problem: str) -> CrewError:
        """An error that names this component's file."""
        return CrewError([Fault((), problem, self.file)])
