"""A user's output model is validated once, and gives the same object however the run is come back to."""

import asyncio
from dataclasses import dataclass
from datetime import date, datetime
from typing import Annotated, Literal
from uuid import UUID, uuid4

import pytest
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PrivateAttr,
    RootModel,
    SecretStr,
    computed_field,
    field_serializer,
    field_validator,
    model_validator,
)
from pydantic.alias_generators import to_camel
from support import solo
from typing_extensions import TypedDict

from moot import Crew, Protocol, Runtime
from moot.testing import ScriptedModel

validated = []


def hundredth(number):
    validated.append(number)
    return number / 100


Share = Annotated[float, Field(ge=1), AfterValidator(hundredth)]


class After(BaseModel):
    share: Share


class Before(BaseModel):
    share: float

    @field_validator("share", mode="before")
    @classmethod
    def _from_percent(cls, text):
        return hundredth(float(text.removesuffix("%")))


class Whole(BaseModel):
    share: float

    @model_validator(mode="after")
    def _scale(self):
        self.share = hundredth(self.share)
        return self


class Aliased(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="forbid")
    market_share: Share
    day: date = Field(validation_alias="on", serialization_alias="date")

    @computed_field
    @property
    def percent_text(self) -> str:
        return f"{self.market_share:.0%}"


class Stamped(BaseModel):
    share: Share
    id: UUID = Field(default_factory=uuid4)
    at: datetime = Field(default_factory=datetime.now)


class Wider(After):
    kind: Literal["wide"]


class Nested(BaseModel):
    parts: dict[str, list[After | Wider | None]]


class Shares(RootModel[list[Share]]):
    pass


@dataclass(frozen=True)
class Plain:
    share: Share


class Typed(TypedDict):
    share: Share


class Serialised(BaseModel):
    share: Share

    @field_serializer("share")
    def _as_percent(self, share) -> str:
        return f"{share:.0%}"


class Hidden(BaseModel):
    share: Share
    id: UUID = Field(default_factory=uuid4)
    working: str = Field(exclude=True)
    _double: float = PrivateAttr()

    @model_validator(mode="after")
    def _keep(self):
        self._double = 2 * self.share
        return self


class Secret(BaseModel):
    share: Share
    word: SecretStr


FROM_DATA = [
    (After, {"share": 50}),
    (Before, {"share": "50%"}),
    (Whole, {"share": 50}),
    (Aliased, {"marketShare": 50, "on": "2031-02-03"}),
    (Stamped, {"share": 50}),
    (Nested, {"parts": {"a": [None, {"share": 50, "kind": "wide"}]}}),
    (Shares, {"value": [50]}),
    (list[After], {"value": [{"share": 50}]}),
    (Share, {"value": 50}),
    (Plain, {"share": 50}),
    (Typed, {"share": 50}),
]
FROM_THE_REPLY = [
    (Serialised, {"share": 50}),
    (Hidden, {"share": 50, "working": "half"}),
    (Secret, {"share": 50, "word": "w"}),
]


@pytest.fixture(autouse=True)
def forget():
    validated.clear()


@pytest.mark.parametrize(("kind", "sent"), FROM_DATA + FROM_THE_REPLY, ids=lambda each: getattr(each, "__name__", ""))
def test_the_output_is_the_same_when_a_finished_run_is_asked_for_again(kind, sent):
    first = solo(ScriptedModel([sent])).run("task", output=kind, run_id="one")
    assert "0.5" in repr(first.output) and set(validated) == {50}
    assert len(validated) == (2 if kind is Nested else 1)  # pydantic tries both sides of a union
    validated.clear()
    with Runtime() as runtime:
        again = solo(ScriptedModel([])).run("task", output=kind, run_id="one", runtime=runtime)
    assert again.output == first.output and type(again.output) is type(first.output)
    assert validated == ([50] if (kind, sent) in FROM_THE_REPLY else [])


@pytest.mark.parametrize(("kind", "sent"), FROM_DATA + FROM_THE_REPLY, ids=lambda each: getattr(each, "__name__", ""))
def test_a_protocol_is_given_the_same_reply_after_a_resume(kind, sent):
    heard = []

    class Twice(Protocol):
        async def play(self, run, task):
            heard.append((await run.ask("a", "first", reply=kind)).body)
            return (await run.ask("a", "second")).body

    crew = Crew(model=ScriptedModel([sent, "Done."]), agents={"a": {}}, protocol=Twice())
    assert crew.run("task", run_id="one", budget={"calls": 1}).status == "stopped"
    assert asyncio.run(crew.attach("one").resume(budget={"calls": 2})).output == "Done."
    assert heard[0] == heard[1] and heard[0] is not heard[1] and "0.5" in repr(heard[1])


class Makes(Protocol):
    how: str

    async def play(self, run, task):
        if self.how == "returned":
            return After(share=50)
        if self.how == "recorded":
            return (run.recorded("made") or run.record("made", After(share=50))).body
        if self.how == "step":
            return await run.step("made", lambda: After(share=50), returns=After)
        if self.how == "step of data":
            return await run.step("made", lambda: {"share": 50}, returns=After)
        if self.how == "nested":
            return (await run.play(Makes(how="returned"), task, key="inner", reply=After)).body
        return (await run.ask(self.how, task, reply=After)).body


@pytest.mark.parametrize("how", ["returned", "recorded", "step", "step of data", "nested", "object", "data"])
def test_a_value_that_code_made_is_not_validated_again(how):
    agents = {"object": {"call": lambda: After(share=50)}, "data": {"call": lambda: {"share": 50}}}
    assert Crew(agents=agents, protocol=Makes(how=how)).run("task", output=After).output.share == 0.5
    assert validated == [50]


def test_a_later_step_and_the_stored_output_have_the_value_once_converted():
    model = ScriptedModel([{"marketShare": 50, "on": "2031-02-03"}])
    steps = [{"name": "work", "agent": "a", "output_schema": Aliased}]
    result = Crew(model=model, agents={"a": {}}, protocol={"type": "pipeline", "steps": steps}).run("task")
    assert result.output == {"marketShare": 0.5, "date": "2031-02-03", "percentText": "50%"}


@pytest.mark.parametrize(("kind", "sent"), FROM_DATA + FROM_THE_REPLY, ids=lambda each: getattr(each, "__name__", ""))
async def test_a_run_replays_with_its_class_and_without(kind, sent):
    crew = solo(ScriptedModel([sent]))
    first = await crew.arun("task", output=kind, run_id="one")
    assert (await crew.attach("one", output=kind).replay()).output == first.output
    assert (await crew.attach("one").replay()).status == "done"


async def test_an_output_that_was_finished_without_its_class_is_validated_when_it_is_read():
    crew = solo(ScriptedModel([{"share": 50}]))
    assert (await crew.arun("task", output=After, run_id="one", budget={"tokens": 1})).status == "stopped"
    assert (await crew.attach("one").resume(budget={"tokens": 100_000})).output == {"share": 50}
    assert (await crew.attach("one", output=After).result()).output.share == 0.5
    assert validated == [50]
