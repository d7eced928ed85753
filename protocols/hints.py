"""Types for the protocols' signatures. Only type checkers import this file."""

from collections.abc import Iterator
from typing import Protocol


class AgentNames(Protocol):
    """A list or other collection of names. Unlike `Sequence[str]`, it refuses one name alone."""

    def __iter__(self) -> Iterator[str]: ...

    def __contains__(self, name: object, /) -> bool: ...  # that of `str` takes only text


class MixedList(Protocol):
    """A `list[object]`, which is all that mypy knows of a variable that holds items of several types."""

    def append(self, item: object, /) -> None: ...
