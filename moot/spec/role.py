"""Role cards."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator

from moot.core.settings import Settings, Text
from moot.core.shapes import Schema
from moot.spec.loading import load_file, load_nested, shipped


class Role(Settings):
    """Who an agent is. An agent's own `title`, `goal` and `backstory` replace these, and its `instructions` follow."""

    shorthand: ClassVar[Schema] = {"type": "string"}

    name: Text = ""
    title: Text | None = None
    goal: Text | None = None
    backstory: Text | None = None
    instructions: Text | None = None


def is_shipped(role: Role) -> bool:
    """Whether it is one of our own cards, unedited."""
    return role.name in shipped("role") and role.model_dump() == _shipped_card(role.name)


@cache
def _shipped_card(name: str) -> dict[str, Any]:
    return load_file(Role, shipped("role")[name])[0].model_dump()


def _card(value: Any) -> Any:
    if isinstance(value, str) and " " in value.strip() and not value.endswith((".yaml", ".yml")):
        raise ValueError("`role` names a card, such as researcher or ./my-role.yaml; free text goes in `title`")
    return load_nested(Role, "role", value) if isinstance(value, str | Path) else value


RoleCard = Annotated[Role, BeforeValidator(_card)]
