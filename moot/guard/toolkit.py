"""An entry under a crew's `tools`: settings that give one tool or several."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field, model_validator

from moot.errors import CrewError, unknown
from moot.guard.tool import Effect, Tool, portable
from moot.labels import Label
from moot.settings import OneOrMany, Settings, Text
from moot.shapes import Schema


class Overrides(Settings):
    """What a crew file may say about a tool, in place of what the tool declares."""

    shorthand: ClassVar[Schema] = {"type": "null"}

    description: Text | None = None
    effect: Effect | None = None
    yields: Annotated[tuple[Label, ...], OneOrMany] | None = None
    destination: Annotated[tuple[Text, ...], OneOrMany] | None = None
    idempotent: bool | None = None
    timeout: float | None = Field(default=None, gt=0)
    retries: int | None = Field(default=None, ge=0, le=10)
    cache: bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _may_be_empty(cls, data: Any) -> Any:
        return {} if data is None else data

    def applied_to(self, tool: Tool) -> Tool:
        changes = {key: value for key in Overrides.model_fields if (value := getattr(self, key)) is not None}
        if self.effect not in (None, tool.effect) and self.idempotent is None:
            changes["idempotent"] = False  # that was said of a tool that did something else
        return replace(tool, **changes)


def _by_name(only: Any) -> Any:
    return dict.fromkeys(map(str, only)) if isinstance(only, list | tuple) else only


Only = dict[str, Overrides]


class Toolkit(Overrides):
    """A subclass's fields are its keys in the crew file. Register it under the entry point `moot.tools`."""

    only: Annotated[Only | None, BeforeValidator(_by_name, json_schema_input_type=Only | list[str] | None)] = None

    @abstractmethod
    def tools(self) -> Mapping[str, Tool]:
        """Its tools, with nothing opened. The one under "" takes the entry's name, and the rest are `entry_key`."""

    def ready(self) -> None:
        """Raise CrewError for whatever a run would lack, such as an extra or a variable."""

    def connect(self) -> AbstractAsyncContextManager[Mapping[str, Tool]] | None:
        """For tools that only a server can list. Then `tools` gives stand-ins, which declare the worst case."""
        return None

    @cached_property
    def declared(self) -> Mapping[str, Tool]:
        return self.tools()

    def offered(self, entry: str) -> dict[str, Tool]:
        """`offer` for its declared tools, worked out once however many agents have it."""
        known: dict[str, dict[str, Tool]] = self.__dict__.setdefault("_offered", {})
        return known.get(entry) or known.setdefault(entry, self.offer(entry, self.declared))

    def offer(self, entry: str, tools: Mapping[str, Tool]) -> dict[str, Tool]:
        """These tools under their full names, as the crew file has chosen and changed them."""
        if strangers := [key for key in self.only or () if key not in tools]:
            raise CrewError(f"{entry}: {unknown('tool', strangers[0], filter(None, tools))}")
        offered = {}
        for key in tools if self.only is None else self.only:
            name = entry + (portable(f"_{key}")[: 64 - len(entry)] if key else "")
            if name in offered:
                raise CrewError(f"{entry}: two of its tools would be called '{name}'; choose one with `only`")
            tool = self.applied_to(replace(tools[key], name=name))
            offered[name] = self.only[key].applied_to(tool) if self.only else tool
        return offered
