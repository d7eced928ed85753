"""What a Python expression stands for, as far as reading can tell. Plain data stands for itself.

What a value holds stays out of its `repr`, which can reach a note: it may be vast, or a key.
"""

from __future__ import annotations

import ast
from collections import ChainMap
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from moot.spec.yaml_reader import shown_path


@dataclass(frozen=True)
class Opaque:
    """A value that only running would tell. `name` is its last word, and `keys` are those that were looked up in it."""

    name: str = ""
    keys: tuple[str, ...] = ()


@dataclass(frozen=True)
class Env:
    """An environment variable."""

    name: str
    default: Any = field(default=None, repr=False)


class Interpolated(str):
    """An f-string, with a placeholder for each value that is not known."""


@dataclass(eq=False)
class Scope:
    """The names that are visible at some place in a file."""

    file: Path
    names: ChainMap[str, Any] = field(default_factory=ChainMap, repr=False)
    _built: dict[int, Any] = field(default_factory=dict, repr=False)  # by id, since lists cannot be hashed

    def built(self, value: Any) -> Any:
        """Note that a list, a mapping or an object is made here, and give it back."""
        self._built[id(value)] = value
        return value

    def has_built(self, value: Any) -> bool:
        """Whether it was made here. A change to it is then certain, even if this is a branch that may not run."""
        return id(value) in self._built

    def inner(self) -> Scope:
        """A scope within this one, whose new names stay its own."""
        return Scope(self.file, self.names.new_child())


@dataclass(eq=False)
class Defined:
    """One of the project's functions or classes. A method has the object that it belongs to as its `owner`."""

    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
    scope: Scope
    owner: Instance | None = None

    @property
    def name(self) -> str:
        """The function's or class's name."""
        return self.node.name

    def has_decorator(self, decorator: str) -> bool:
        """Whether it has a decorator of this name."""
        return any(last_word(each) == decorator for each in self.node.decorator_list)


@dataclass(eq=False)
class Instance:
    """An object of one of the project's classes."""

    kind: Defined
    attributes: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def name(self) -> str:
        """Its class's name."""
        return self.kind.name

    def methods_with(self, decorator: str) -> list[Defined]:
        """Its methods that have a decorator of this name."""
        return [
            each for each in self.attributes.values() if isinstance(each, Defined) and each.has_decorator(decorator)
        ]


@dataclass(eq=False)
class OutsideCall:
    """A call of something from outside the project, such as `Agent(...)`. `label` is the name that it was given."""

    name: str
    args: list[Any] = field(repr=False)
    kwargs: dict[str, Any] = field(repr=False)
    node: ast.AST
    scope: Scope
    label: str = ""
    maker: str = ""  # the function that returned it

    @property
    def where(self) -> str:
        """The call's file and line, for messages."""
        return f"{shown_path(self.scope.file)}:{getattr(self.node, 'lineno', 1)}"

    @property
    def owner(self) -> Instance | None:
        """The object whose method made the call, if any."""
        return owner if isinstance(owner := self.scope.names.get("self"), Instance) else None


def last_word(node: ast.AST) -> str:
    """The name that an expression ends in: `c` for `a.b.c`, `a.c()` and `c[0]`."""
    if isinstance(node, ast.Call | ast.Subscript):
        return last_word(node.func if isinstance(node, ast.Call) else node.value)
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))


def is_known(value: Any) -> bool:
    """Whether it is plain data through and through."""
    if isinstance(value, list | dict):
        return all(map(is_known, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str | int | float | None) and not isinstance(value, Interpolated)


def as_list(value: Any) -> list[Any]:
    """A list as it is, and anything else as a list of one."""
    return value if isinstance(value, list) else [value]
