"""The types of short answers."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints


class Position(BaseModel):
    """Reasoning, and the answer that it leads to."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    reasoning: str = Field(description="Think it through here, before you answer.")
    answer: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)] = Field(
        description="The answer alone, as short as it can be: a number, a name, yes or no, or one phrase."
    )


def one_of(choices: Iterable[str]) -> Any:
    """The type of a field that must be one of these."""
    return Literal[*map(str, choices)]
