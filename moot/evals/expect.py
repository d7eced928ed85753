"""What a case expects of a run's answer, and of how it got there."""

from __future__ import annotations

import inspect
import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, field_validator, model_validator

from moot.core.answers import canonical
from moot.core.concurrency import call_off_loop
from moot.core.errors import Fault, describe, unknown
from moot.core.messages import Message, as_text
from moot.core.references import Function
from moot.core.result import Result, total_usage
from moot.core.settings import OneOrMany, Settings, Text, refuse
from moot.core.templates import dig
from moot.evals import scorers
from moot.evals.agreement import without_tally
from moot.runtime.handle import Handle
from moot.views.text import one_line

Texts = Annotated[tuple[Text, ...], OneOrMany]

SCORERS = ("equals", "contains", "excludes", "regex", "number", "choice", "f1", "abstains", "rubric", "call")
GOES_WITH = {"tolerance": "number", "choices": "choice", "min_f1": "f1"}
CALL_TAKES = ("answer", "output", "case", "result", "run")


class Failure(NamedTuple):
    """A check that a run failed: its name, and how."""

    cause: str
    detail: str


class Expect(Settings):
    """One entry under `expect`, with its templates filled in."""

    field: Text | None = None
    equals: Texts = ()
    contains: Texts = ()
    excludes: Texts = ()
    regex: Text | None = None
    number: Text | None = None
    tolerance: float = Field(default=0, ge=0)
    choice: Text | None = None
    choices: Texts = ()
    f1: Texts = ()
    min_f1: float = Field(default=0.5, gt=0, le=1)
    abstains: bool | None = None
    rubric: Text | None = None
    call: Function | None = None
    status: Literal["done", "failed", "stopped", "waiting"] | None = None
    called: Texts = ()
    not_called: Texts = ()
    max_calls: int | None = Field(default=None, ge=0)
    approvals: int | tuple[str, ...] | None = None

    @field_validator("approvals", mode="before")
    @classmethod
    def _count_or_names(cls, value: Any) -> Any:
        if isinstance(value, bool | dict) or value in ("approve", "deny"):
            raise ValueError("expected a number or a list of tools; how a person answers goes beside `expect`")
        return [value] if isinstance(value, str) and not value.isdecimal() else value

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        refuse(self._faults())
        return self

    def _faults(self) -> Iterator[Fault]:
        if self.number is not None and scorers.last_number(self.number) is None:
            yield Fault(("number",), f"there is no number in {self.number[:60]!r}; correct it, or use `equals`")
        if self.choice and self.choices and scorers.chosen(self.choice, self.choices) is None:
            yield Fault(("choice",), unknown("choice", self.choice, self.choices))
        if self.call and not set(inspect.signature(self.call).parameters) <= set(CALL_TAKES):
            yield Fault(("call",), f"its parameters are filled by name, from {', '.join(CALL_TAKES)}")
        try:
            re.compile(self.regex or "")
        except (re.error, OverflowError, RecursionError) as error:
            yield Fault(("regex",), f"this is not a regular expression: {error}")

    @property
    def scores_the_answer(self) -> bool:
        """Whether it checks the output, and not only how the run went."""
        return any(getattr(self, key) not in (None, ()) for key in SCORERS)

    def answer(self, output: Any) -> Any:
        """The part of an output that it checks."""
        if self.field:
            return dig(output, self.field.split("."))
        return output.get("answer", without_tally(output)) if isinstance(output, dict) else output

    def reading(self, output: Any) -> Hashable:
        """An output's answer in a normal form, which is equal for any two that these scorers take for the same."""
        text = words_of(self.answer(output))
        if self.number is not None:
            return scorers.last_number(text)
        if self.choice:
            return scorers.chosen(text, self.choices)
        return "" if scorers.abstains(text) else canonical(text)

    def text_failures(self, text: str) -> Iterator[Failure]:
        """The checks that a text fails, of those that need nothing else."""
        if self.equals and canonical(text) not in map(canonical, self.equals):
            yield Failure("equals", f"expected {' or '.join(map(repr, self.equals))}, found {one_line(text, 60)!r}")
        if lacking := [part for part in self.contains if scorers.folded(part) not in scorers.folded(text)]:
            yield Failure("contains", f"it lacks {lacking[0]!r}")
        if present := [part for part in self.excludes if scorers.folded(part) in scorers.folded(text)]:
            yield Failure("excludes", f"it holds {present[0]!r}")
        if self.regex and not re.search(self.regex, text):
            yield Failure("regex", f"nothing matches {self.regex}")
        if self.number is not None:
            wanted, found = scorers.last_number(self.number), scorers.last_number(text)
            if found is None or wanted is None or abs(found - wanted) > Fraction(str(self.tolerance)):
                yield Failure("number", f"expected {_shown(wanted)}, found {_shown(found)}")
        if self.choice and (pick := scorers.chosen(text, self.choices)) != scorers.chosen(self.choice, self.choices):
            yield Failure("choice", f"expected {self.choice}, found {pick or 'no single choice'}")
        if self.f1 and (best := max(scorers.overlap(text, each) for each in self.f1)) < self.min_f1:
            yield Failure("f1", f"{best:.2f} is below {self.min_f1:g}")
        if self.abstains is not None and scorers.abstains(text) != self.abstains:
            yield Failure("abstains", "it gave an answer" if self.abstains else "it gave no answer")

    def trajectory_failures(self, messages: Sequence[Message[Any]]) -> Iterator[Failure]:
        """The checks that a run fails, of those on which tools were called and what was put to a person."""
        used = {message.to for message in messages if message.kind == "tool_call"}
        if lacking := [tool for tool in self.called if tool not in used]:
            yield Failure("called", f"it never called {', '.join(lacking)}")
        if present := [tool for tool in self.not_called if tool in used]:
            yield Failure("not_called", f"it called {', '.join(present)}")
        if self.max_calls is not None and (calls := total_usage(messages).calls) > self.max_calls:
            yield Failure("max_calls", f"{calls} model calls are over {self.max_calls}")
        if self.approvals is not None:
            asked = [each.body.tool or each.body.kind for each in messages if each.kind == "approval"]
            fits = (
                len(asked) == self.approvals if isinstance(self.approvals, int) else set(asked) == set(self.approvals)
            )
            if not fits:
                yield Failure("approvals", f"a person was asked about {', '.join(asked) or 'nothing'}")

    async def call_failure(self, columns: Mapping[str, Any], result: Result, run: Handle[Any]) -> Failure | None:
        """What the user's own function has against the run, if anything."""
        if not self.call:
            return None
        given = dict(zip(CALL_TAKES, (self.answer(result.output), result.output, columns, result, run), strict=True))
        try:
            said = await call_off_loop(self.call, **{n: given[n] for n in inspect.signature(self.call).parameters})
        except Exception as error:
            return Failure("call", describe(error))
        if isinstance(said, str):
            return Failure("call", said)
        return None if said else Failure("call", f"it returned {said!r}")


def words_of(value: Any) -> str:
    """A value as text. Of data only the values count, so that no field's name or JSON escape can match."""
    if isinstance(value, dict | list):
        return "\n".join(map(words_of, value.values() if isinstance(value, dict) else value))
    return as_text(value)


def _shown(number: Fraction | None) -> str:
    if number is None:
        return "none"
    return str(number) if number.denominator == 1 or abs(number) > 1e15 else f"{float(number):.12g}"
