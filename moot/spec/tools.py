"""Tools as a crew file configures them, and as an agent is granted them."""

from __future__ import annotations

from functools import cached_property
from typing import Any, ClassVar

from pydantic import model_validator

from moot.guard.tool import Tool, tool
from moot.settings import Settings
from moot.shapes import Schema
from moot.spec.fields import Function


class ToolSetup(Settings):
    """An entry under the crew's `tools`."""

    shorthand: ClassVar[Schema] = {"type": "string"}

    use: Function

    @model_validator(mode="before")
    @classmethod
    def _from_code(cls, data: Any) -> Any:
        return data if isinstance(data, dict | ToolSetup) else {"use": data}

    @cached_property
    def tool(self) -> Tool:
        return self.use if isinstance(self.use, Tool) else tool(self.use)


class Grant(Settings):
    """An entry under an agent's `tools`: the name of one of the crew's, or code."""

    shorthand: ClassVar[Schema] = {"type": "string"}

    name: str | None = None
    setup: ToolSetup | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, data: Any) -> Any:
        if isinstance(data, dict | Grant):
            return data
        return {"name": data} if isinstance(data, str) and ":" not in data else {"setup": data}
