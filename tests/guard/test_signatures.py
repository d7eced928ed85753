"""A tool's signature is read in each form that pydantic reads."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from datetime import date
from functools import partial, wraps
from typing import TYPE_CHECKING, Annotated, NotRequired, Optional, TypedDict, Unpack

import pytest
from desk import calling
from pydantic import AfterValidator, AliasChoices, AliasPath, BaseModel, Field, validate_call
from support import bodies, solo

from moot import Context, Crew, tool
from moot.testing import ScriptedModel, call

if TYPE_CHECKING:
    from decimal import Decimal

Share = Annotated[float, AfterValidator(lambda percent: percent / 100)]


def played(given, *arguments, **scope):
    """The result of each call, as its data or its kind of error; what the model was shown; and the run."""
    made = tool(given, name="it") if not hasattr(given, "parameters") else given
    model = ScriptedModel(calling(solo=[call(made.name, **each) for each in arguments]))
    crew = Crew(
        model=model,
        tools={made.name: made},
        agents={"solo": {"tools": [{made.name: scope}], "max_tool_errors": 10}},
        protocol={"type": "pipeline", "steps": [{"name": "work", "agent": "solo"}]},
    )
    result = crew.run("go")
    outcomes = [each.error or json.loads(each.text) for each in bodies(result, "tool_result")]
    return outcomes, model.requests[0].tools[0], result


def test_a_field_gives_its_description_default_and_limits():
    def search(
        q: str = Field(description="What to find."),
        limit: int = Field(5, ge=1, le=10),
        tags: list[str] = Field(default_factory=list),  # noqa: B008
        page: Annotated[int, Field(gt=0, description="From 1.")] = 1,
        *,
        safe: Annotated[bool, Field(default=True)],
    ):
        return [q, limit, tags, page, safe]

    outcomes, shown, _ = played(search, {"q": "tea"}, {}, {"q": "tea", "limit": 11}, {"q": "tea", "page": 0})
    assert outcomes == [["tea", 5, [], 1, True], *["bad_arguments"] * 3]
    assert shown.parameters["required"] == ["q"]
    assert shown.parameters["properties"]["q"] == {"type": "string", "description": "What to find."}
    assert shown.parameters["properties"]["limit"] == {"type": "integer", "default": 5, "minimum": 1, "maximum": 10}


def send(
    sender: str = Field("bot@example.com", alias="from"),
    to: Annotated[str, Field(validation_alias=AliasChoices(AliasPath("people", 0), "recipient", "rcpt"))] = "",
):
    return [sender, to]


def test_the_model_is_shown_an_alias_and_each_spelling_is_taken():
    outcomes, shown, _ = played(send, {"from": "a", "recipient": "b"}, {"sender": "a", "rcpt": "b"}, {"people": ["b"]})
    assert outcomes == [["a", "b"], ["a", "b"], ["bot@example.com", "b"]]
    assert list(shown.parameters["properties"]) == ["from", "recipient"]


@pytest.mark.parametrize("name", ["to", "recipient"])
def test_a_rule_under_either_name_holds_for_each_spelling(name):
    calls = [{"recipient": "ann"}, {"recipient": "eve"}, {"to": "eve"}, {"rcpt": "eve"}, {"people": ["eve"]}]
    allowed = [["bot@example.com", "ann"], *["not_allowed"] * 4]
    assert played(send, *calls, allow={name: "ann"})[0] == allowed
    assert played(tool(send, allow={name: ["ann"]}, destination=[name]), *calls)[0] == allowed
    outcomes, shown, _ = played(send, *calls, bind={name: "ann"})
    assert outcomes[:2] == [["bot@example.com", "ann"]] * 2 and "eve" not in str(outcomes)
    assert list(shown.parameters["properties"]) == ["from"]
    outcomes, _, result = played(send, *calls, approval={"when": f"{name} == 'eve'"})
    assert (len(outcomes), result.status) == (1, "waiting")


def test_positional_and_variadic_parameters():
    def total(first: int, context: Context, second: int = 2, /, scale: int = 1, *more: int, **named: float):
        return [first, second, scale, more, named, bool(context.run)]

    calls = [{"first": 1}, {"first": 1, "more": [3, "4"], "tip": 0.5}, {"first": 1, "tip": "x"}]
    outcomes, shown, _ = played(total, *calls, {"first": 1, "context": 1}, {"first": 1, "arg_first": 7})
    assert outcomes[:4] == [[1, 2, 1, [], {}, True], [1, 2, 1, [3, 4], {"tip": 0.5}, True], *["bad_arguments"] * 2]
    assert outcomes[4][0] == 1
    assert shown.parameters["additionalProperties"] == {"type": "number"}


def test_variadic_parameters_with_no_type_stay_closed():
    def mail(to: str, *args, **options):
        return [to, args, options]

    assert played(mail, {"to": "a"}, {"to": "a", "bcc": "b"})[0] == [["a", [], {}], "bad_arguments"]


class Filters(TypedDict):
    city: Annotated[str, Field(description="Where.")]
    stars: NotRequired[int]


def test_an_unpacked_typed_dict_gives_its_keys():
    def hotels(**filters: Unpack[Filters]):
        return filters

    outcomes, shown, _ = played(hotels, {"city": "Rome"}, {"city": "Rome", "stars": "4"}, {"stars": 4})
    assert outcomes == [{"city": "Rome"}, {"city": "Rome", "stars": 4}, "bad_arguments"]
    assert shown.parameters["properties"]["city"]["description"] == "Where."


def test_a_partial_keeps_what_it_sets_to_itself():
    def query(connection: Decimal, table: str, *, key: str):
        """Read a table."""
        return [connection, table, key]

    outcomes, shown, _ = played(tool(partial(query, 1, key="hunter2")), {"table": "a"}, {"table": "a", "key": "b"})
    assert outcomes == [[1, "a", "hunter2"], "bad_arguments"]
    assert (shown.name, shown.description, list(shown.parameters["properties"])) == (
        "query",
        "Read a table.",
        ["table"],
    )


class Doubler:
    async def __call__(self, number: int):
        """Double it."""
        return number * 2

    @validate_call
    def share(self, part: Share):
        return part


@dataclass
class Ticket:
    title: str
    tags: list[str] = field(default_factory=list)


def test_objects_and_classes_are_tools():
    outcomes, shown, _ = played(tool(Doubler()), {"number": "2"})
    assert (outcomes, shown.name, shown.description) == ([4], "Doubler", "Double it.")
    assert played(Ticket, {"title": "a"})[0] == [{"title": "a", "tags": []}]


def test_quoted_annotations_may_name_local_types_and_strict_ones_take_json():
    class Stay(BaseModel, strict=True):
        night: date

    def book(stay: Stay, context: Optional[Context] = None) -> Decimal:  # noqa: UP045
        return [stay.night.year, bool(context)]

    assert played(book, {"stay": {"night": "2027-01-02"}})[0] == [[2027, True]]


def test_names_that_pydantic_keeps_for_itself():
    def odd(_id: int, model_config: int, schema: int, copy: int, self: int, function: int = 6):
        return [_id, model_config, schema, copy, self, function]

    arguments = {"_id": 1, "model_config": 2, "schema": 3, "copy": 4, "self": 5}
    assert played(odd, arguments)[0] == [[1, 2, 3, 4, 5, 6]]


def test_a_validator_runs_once_and_rules_see_what_it_made():
    def share(part: Share):
        return part

    for function in (share, validate_call(share), Doubler().share):
        assert played(function, {"part": 50}, {"part": 90}, allow={"part": {"max": 0.6}})[0] == [0.5, "not_allowed"]


def test_a_decorator_over_validate_call_is_not_skipped():
    @validate_call
    def double(number: int):
        return number * 2

    assert played(wraps(double)(lambda **named: [double(**named)]), {"number": 2})[0] == [[4]]


class Line(BaseModel):
    codes: list[int]
    note: str | list[str] = ""


def test_lists_and_objects_sent_as_strings_are_read_before_the_rules():
    def order(to: list[str], lines: list[Line] | None = None):
        return [to, lines]

    first = {"to": '["ann"]', "lines": json.dumps([{"codes": "[1]", "note": '["a"]'}])}
    outcomes, _, _ = played(order, first, {"to": '["ann", "eve"]'}, allow={"to": "ann"})
    assert outcomes == [[["ann"], [{"codes": [1], "note": '["a"]'}]], "not_allowed"]
    assert played(order, {"to": '["ann"]'}, approval="always")[2].pending[0].arguments == {"to": ["ann"]}


def test_a_person_approves_what_the_model_wrote():
    @tool(effect="act")
    def pay(part: Share = Field(alias="percent"), /):  # noqa: B008
        return part

    crew = solo(ScriptedModel([call("pay", percent=50), "Paid."]), tools=[pay])
    assert [each.tool for each in crew.check().waits] == ["pay"]
    result = crew.run("go", approver=lambda request: request.arguments == {"percent": 50})
    assert [each.text for each in bodies(result, "tool_result")] == ["0.5"]


@pytest.mark.parametrize("kind", ["step", "member"])
def test_steps_and_members_take_the_defaults_of_fields(kind):
    def repeat(task: str, times: int = Field(2), ends: list[str] = Field(default_factory=list)):  # noqa: B008
        return task * times + "".join(ends)

    step = {"name": "it", "call": repeat} if kind == "step" else {"name": "it", "agent": "one"}
    agents = {} if kind == "step" else {"one": {"call": repeat}}
    assert Crew(agents=agents, protocol={"type": "pipeline", "steps": [step]}).run("ab").output == "abab"
