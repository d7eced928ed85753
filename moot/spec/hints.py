"""What may be written as a member, a tool or a check, for the signatures of `Crew` and `Agent`.

Only type checkers import this file.
"""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

from moot.guard.scope import Scope


class CrewAIMember(Protocol):
    """A CrewAI agent or crew."""

    @property
    def kickoff(self) -> object: ...


class AutoGenMember(Protocol):
    """An AutoGen agent or team."""

    @property
    def run_stream(self) -> object: ...


class ForeignTool(Protocol):
    """A LangChain or CrewAI tool."""

    @property
    def args_schema(self) -> object: ...


class MixedList(Protocol):
    """A `list[object]`, which is all that mypy knows of a variable that holds items of several types."""

    def append(self, item: object, /) -> None: ...


class MixedDict(Protocol):
    """Likewise a `dict[str, object]`. Naming that type itself would let any dict through that is written in place."""

    def __setitem__(self, key: str, value: object, /) -> None: ...


MemberLike = Callable[..., Any] | CrewAIMember | AutoGenMember
ToolLike = str | Callable[..., Any] | ForeignTool
ScopedTools = Mapping[Any, Scope | Mapping[str, Any] | None]  # a mapping's key type cannot vary, and so is left open
CheckLike = str | Callable[..., Any]
