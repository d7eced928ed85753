"""Role cards."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator

from moot.settings import Settings, Text
from moot.shapes import Schema
from moot.spec.loading import load_nested


class Role(Settings):
    """Who an agent is. An agent's own `title`, `goal` and `backstory` replace these, and its `instructions` follow."""

    shorthand: ClassVar[Schema] = {"type": "string"}

    name: Text = ""
    title: Text | None = None
    goal: Text | None = None
    backstory: Text | None = None
    instructions: Text | None = None


def _card(value: Any) -> Any:
    if isinstance(value, str) and " " in value.strip() and not value.endswith((".yaml", ".yml")):
        raise ValueError("`role` names a card, such as researcher or ./my-role.yaml; free text goes in `title`")
    return load_nested(Role, "role", value) if isinstance(value, str | Path) else value


RoleCard = Annotated[Role, BeforeValidator(_card)]
