"""The types of short answers."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from typing import Annotated, Any, Literal

from pydantic import (
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    WithJsonSchema,
    create_model,
    model_validator,
)

# For a field that outputs call `reasoning`. A provider may refuse a request by that name, as an attempt to extract
# its model's hidden thinking. So the model is asked for an explanation, and either name is accepted.
EXPLANATION = AliasChoices("explanation", "reasoning")
WORK_IT_OUT = (
    "Answer the question above. Work it out step by step, writing out each calculation and its result. Then give the "
    "answer."
)
WORK_THROUGH_IT = "Answer the question above. Work through it step by step. Then give the answer."
SHORT_ANSWER = "The answer alone, as short as it can be: a number, a name, yes or no, or one phrase."


def _as_lines(steps: Any) -> Any:
    return "\n".join(map(str, steps)) if isinstance(steps, list) else steps


# Asked for as a list, and kept as text. Asked for text, a small model ends it where its first line would end.
Steps = Annotated[
    str, BeforeValidator(_as_lines), WithJsonSchema({"type": "array", "items": {"type": "string"}, "minItems": 1})
]


# A ballot, or a speech in a debate with no sides. A docstring here would be sent to the model.
class Position(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    reasoning: Steps = Field(
        validation_alias=AliasChoices("steps", *EXPLANATION.choices),
        description="The solution, one step at a time. Each step is a sentence that gives its result.",
    )
    answer: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)] = Field(description=SHORT_ANSWER)


# What typed ballots are made from.
class _Ballot(Position):
    model_config = ConfigDict(allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _from_the_answer_alone(cls, data: Any) -> Any:
        """A function, a person or a crew may have no working to show."""
        is_whole = isinstance(data, dict) and ("steps" in data or "answer" in data)
        return data if is_whole else {"steps": "", "answer": data}


@lru_cache(maxsize=256)
def ballot_of(answer: Any) -> type[Position]:
    """A ballot whose answer has this type. Its steps still come first, as a model needs room to work things out."""
    return create_model("TypedBallot", __base__=_Ballot, answer=(answer, ...))


def one_of(choices: Iterable[str]) -> Any:
    """The type of a field that must be one of these."""
    return Literal[*map(str, choices)]
