"""An entry under a crew's `tools`: settings that give one tool or several."""

from __future__ import annotations

from abc import abstractmethod
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Generic, TypeVar

from pydantic import BeforeValidator, Field, model_validator

from moot.core.digest import digest
from moot.core.errors import unknown
from moot.core.labels import Label
from moot.core.settings import OneOrMany, Settings, Text
from moot.core.shapes import Schema
from moot.guard.tool import BadTool, Effect, Tool, portable

LONGEST_NAME = 64

if TYPE_CHECKING:
    Held = TypeVar("Held")
    Given = TypeVar("Given")

    class _Converted(Generic[Held, Given]):
        """A field that is given as one type and held as another. Unlike a signature, subclasses inherit it."""

        def __get__(self, instance: object, owner: object) -> Held: ...

        def __set__(self, instance: object, value: Given) -> None: ...


class Overrides(Settings):
    """What a crew file may say about a tool, in place of what the tool declares."""

    shorthand: ClassVar[Schema] = {"type": "null"}

    description: Text | None = None
    effect: Effect | None = None
    if TYPE_CHECKING:
        yields: _Converted[tuple[Label, ...] | None, Label | Sequence[Label] | None] = _Converted()
        destination: _Converted[tuple[str, ...] | None, str | Sequence[str] | None] = _Converted()
        vouches: _Converted[tuple[str, ...] | None, str | Sequence[str] | None] = _Converted()
    else:
        yields: Annotated[tuple[Label, ...], OneOrMany] | None = None
        destination: Annotated[tuple[Text, ...], OneOrMany] | None = None
        vouches: Annotated[tuple[Text, ...], OneOrMany] | None = None
    idempotent: bool | None = None
    timeout: float | None = Field(default=None, gt=0)
    retries: int | None = Field(default=None, ge=0, le=10)
    cache: bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _may_be_empty(cls, data: Any) -> Any:
        return {} if data is None else data

    def applied_to(self, tool: Tool) -> Tool:
        """The tool, changed as these settings say."""
        changes = {key: value for key in Overrides.model_fields if (value := getattr(self, key)) is not None}
        if self.effect not in (None, tool.effect) and self.idempotent is None:
            changes["idempotent"] = False  # that was said of a tool that did something else
        return replace(tool, **changes)


def _by_name(only: Any) -> Any:
    return dict.fromkeys(map(str, only)) if isinstance(only, list | tuple) else only


Only = dict[str, Overrides]


class Toolkit(Overrides):
    """A subclass's fields are its keys in the crew file. Register it under the entry point `moot.tools`."""

    if TYPE_CHECKING:
        only: _Converted[Only | None, list[str] | tuple[str, ...] | Mapping[str, Any] | None] = _Converted()
    else:
        only: Annotated[Only | None, BeforeValidator(_by_name, json_schema_input_type=Only | list[str] | None)] = None

    @abstractmethod
    def tools(self) -> Mapping[str, Tool]:
        """Its tools, with nothing opened. The one under "" takes the entry's name, and the rest are `entry_key`."""

    def ready(self) -> None:
        """Raise CrewError for whatever a run would lack, such as an extra or a variable."""

    def ready_for(self, trusted_inputs: Mapping[str, Any]) -> None:
        """Raise CrewError if a run with these inputs, as in `Context`, could not use it."""

    @property
    def templates(self) -> Mapping[str, str]:
        """Those of its settings that may use the crew's inputs as placeholders, by their keys."""
        return {}

    @property
    def prompt_note(self) -> str:
        """Text for the system prompt of each agent that has it. It has the labels in the entry's `yields`."""
        return ""

    @property
    def prompt_files(self) -> Sequence[Path]:
        """The files that `prompt_note` is from. It has their labels too, and an edit to one makes another crew."""
        return ()

    def connect(self) -> AbstractAsyncContextManager[Mapping[str, Tool]] | None:
        """For tools that only a server can list. Then `tools` gives stand-ins, which declare the worst case."""
        return None

    @cached_property
    def declared(self) -> Mapping[str, Tool]:
        """What `tools` gives, worked out once."""
        return self.tools()

    def offered(self, entry: str) -> dict[str, Tool]:
        """`offer` for its declared tools, worked out once however many agents have it."""
        known: dict[str, dict[str, Tool]] = self.__dict__.setdefault("_offered", {})
        return known.get(entry) or known.setdefault(entry, self.offer(entry, self.declared))

    def offer(self, entry: str, tools: Mapping[str, Tool]) -> dict[str, Tool]:
        """These tools under their full names, as the crew file has chosen and changed them."""
        if unknown_names := [key for key in self.only or () if key not in tools]:
            raise BadTool(entry, unknown("tool", unknown_names[0], filter(None, tools)), heading=entry)
        offered = {}
        for key, name in _full_names(entry, tools if self.only is None else self.only).items():
            if name in offered:
                raise BadTool(
                    entry, f"two of its tools would be called '{name}'; choose one with `only`", heading=entry
                )
            description = tools[key].description
            if not key.isascii() or name != _plain_name(entry, key):  # its new name no longer says what it does
                description = f"{key}: {description}".removesuffix(": ")
            tool = self.applied_to(replace(tools[key], name=name, description=description))
            offered[name] = self.only[key].applied_to(tool) if self.only else tool
        return offered


def _full_names(entry: str, keys: Collection[str]) -> dict[str, str]:
    """Providers take only short ASCII names. Tools whose names would then be alike each get a digest of their own."""
    names = {key: _plain_name(entry, key) for key in keys}
    uses = Counter(names.values())
    for key, name in names.items():
        if uses[name] > 1 and name != f"{entry}_{key}":
            start = entry + name.removeprefix(entry).rstrip("_")
            names[key] = f"{start[: LONGEST_NAME - 9]}_{digest(key)[:8]}"
    return names


def _plain_name(entry: str, key: str) -> str:
    return entry + (portable(f"_{key}")[: LONGEST_NAME - len(entry)] if key else "")
