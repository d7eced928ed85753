"""A pipeline's step, as written: its keys, what it reads, and what can be wrong with it."""

from __future__ import annotations

import inspect
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field, model_validator

from moot import AgentName, Protocol, Turn
from moot.spec import (
    AnyProtocol,
    Fault,
    Function,
    Names,
    NestedCrew,
    OneOrMany,
    Settings,
    Text,
    Typed,
    expressions,
    names_in,
    parameters_of,
    schema_at,
    template_faults,
    unknown,
)

if TYPE_CHECKING:
    from .hints import MixedList

STEP_KINDS = ("agent", "protocol", "crew", "call", "steps")
FOR_LOOPS = ("until", "max_rounds", "on_exhausted")
NOT_FOR_LOOPS = ("task", "review", "hide", "output", "output_schema")
DEFAULT_MAX_ROUNDS = 3
NOT_LISTS = ("object", "string", "number", "integer", "boolean")


def _names_read(expression: str) -> list[str]:
    """Such as `plan` for `len(plan.items) > 0`. An expression that is not valid reads none, and is a fault."""
    try:
        return [path.partition(".")[0] for path in expressions.paths(expression)]
    except ValueError:
        return []


def _expression_or_list(value: Any) -> Any:
    if not isinstance(value, str | list | tuple | None):
        raise ValueError("expected a list, or the name of one with no braces, such as plan.items")
    return value


def _one_or_several(value: Any) -> Any:
    """One name stays text, as it is stored."""
    names = list(value) if isinstance(value, list | tuple) else [value]
    if not names or not all(type(name) is not bool and isinstance(name, str | int | float) for name in names):
        raise ValueError("expected an agent's name, or a list of them")
    for name, times in Counter(map(str, names)).items():
        if times > 1:
            raise ValueError(f"'{name}' is listed twice; name each reviewer once")
    return names[0] if len(names) == 1 else tuple(names)


class Review(Settings):
    """Who must approve a step's draft. `rounds` is the most revisions, each of which is reviewed in its turn."""

    shorthand: ClassVar[dict[str, Any]] = {"type": ["string", "array"]}

    by: Annotated[AgentName | tuple[AgentName, ...], BeforeValidator(_one_or_several)]
    rounds: int = Field(default=2, ge=0, le=1000)
    task: Text | None = None
    on_exhausted: Literal["fail", "warn"] = "warn"

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            by: str | Sequence[str],
            rounds: int = 2,
            task: str | None = None,
            on_exhausted: Literal["fail", "warn"] = "warn",
        ) -> None: ...

    @property
    def reviewers(self) -> tuple[str, ...]:
        """`by`, whether that is one name or several."""
        return (self.by,) if isinstance(self.by, str) else self.by

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, data: Any) -> Any:
        return {"by": data} if isinstance(data, str | list | tuple) else data


class Step(Typed):
    """One step of a pipeline.

    It is done by an `agent`, a nested `protocol` or `crew`, or a function to `call`. Or it is a loop, which repeats its
    own `steps` `until` a condition holds.
    """

    name: Text
    agent: AgentName | None = None
    protocol: AnyProtocol | None = None
    crew: NestedCrew | None = None
    call: Function | None = None
    idempotent: bool | None = None
    inputs: dict[str, Any] = Field(default={})
    task: Text | None = None
    needs: Annotated[tuple[Text, ...], OneOrMany] | None = None
    after: Annotated[tuple[Text, ...], OneOrMany] = ()
    hide: Annotated[tuple[Literal["task", "attachments"], ...], OneOrMany] = ()
    when: Text | None = None
    stop_when: Text | None = None
    for_each: Annotated[str | list[Any] | None, BeforeValidator(_expression_or_list)] = None
    max_items: int = Field(default=50, ge=1)
    on_error: Literal["fail", "skip"] = "fail"
    review: Review | None = None
    save_to: Text | None = None
    steps: Annotated[tuple[Step, ...], Field(min_length=1, max_length=1000)] | None = None
    until: Text | None = None
    max_rounds: int | None = Field(default=None, ge=1, le=1000)
    on_exhausted: Literal["fail", "warn"] | None = None

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            name: str,
            agent: str | None = None,
            protocol: Protocol | str | Mapping[str, Any] | None = None,
            crew: str | Path | NestedCrew | Mapping[str, Any] | None = None,
            call: str | Callable[..., Any] | None = None,
            idempotent: bool | None = None,
            inputs: Mapping[str, Any] = ...,
            task: str | None = None,
            needs: str | Sequence[str] | None = None,
            after: str | Sequence[str] | None = (),
            hide: Literal["task", "attachments"] | Sequence[Literal["task", "attachments"]] | None = (),
            when: str | None = None,
            stop_when: str | None = None,
            for_each: str | Sequence[Any] | None = None,
            max_items: int = 50,
            on_error: Literal["fail", "skip"] = "fail",
            review: str | Sequence[str] | Review | Mapping[str, Any] | None = None,
            save_to: str | None = None,
            steps: Sequence[Step | Mapping[str, Any]] | MixedList | None = None,
            until: str | None = None,
            max_rounds: int | None = None,
            on_exhausted: Literal["fail", "warn"] | None = None,
            output: type[Any] | str | Sequence[str | float] | Mapping[str, Any] | None = None,
            output_schema: type[Any] | str | Mapping[str, Any] | None = None,
        ) -> None: ...

    @property
    def templates(self) -> dict[tuple[str, ...], str]:
        """Its templates, each by the path of its key, such as `("review", "task")`."""
        found = {("task",): self.task, ("review", "task"): self.review and self.review.task}
        found["save_to",] = self.save_to
        found |= {("inputs", name): value for name, value in self.inputs.items()}
        return {location: text for location, text in found.items() if isinstance(text, str)}

    @property
    def conditions(self) -> dict[str, str]:
        """Its expressions, by their keys."""
        found = {key: getattr(self, key) for key in ("when", "for_each", "stop_when")}
        return {key: source for key, source in found.items() if isinstance(source, str)}

    @cached_property
    def parameters(self) -> dict[str, bool]:
        """The names that its function takes, and whether each is required."""
        return parameters_of(self.call) if self.call else {}

    @cached_property
    def reads(self) -> set[str]:
        """Every name that its templates, conditions and function use. A loop's steps add those from outside it."""
        used = set(self.parameters).union(*map(names_in, self.templates.values()))
        for key, source in self.conditions.items():
            used.update(name for name in _names_read(source) if key != "stop_when" or name != self.name)
        within = set(self.until_reads)
        for step in self.steps or ():
            within.update(step.reads, step.needs or (), step.after)
        within -= {self.name, *(step.name for step in self.steps or ())}
        return used | within

    @cached_property
    def until_reads(self) -> set[str]:
        """The names that its `until` uses."""
        return set(_names_read(self.until)) if self.until else set()

    @property
    def most_rounds(self) -> int:
        """A loop's `max_rounds`, or the default."""
        return self.max_rounds or (DEFAULT_MAX_ROUNDS if self.until else 1)

    @property
    def item_counts(self) -> tuple[int, int]:
        """How often `for_each` has it done: when all goes well, and at most."""
        usual = len(self.for_each) if isinstance(self.for_each, list) else 1
        return usual, self.max_items if isinstance(self.for_each, str) else usual

    @property
    def may_be_skipped(self) -> bool:
        """Whether it may end with no output."""
        may_come_to_nothing = self.on_error == "skip" or (self.steps and all(s.may_be_skipped for s in self.steps))
        return bool(self.when or (may_come_to_nothing and self.for_each is None))

    @property
    def last_steps(self) -> Iterator[Step]:
        """Those of a loop's steps that may be the last to run in a round."""
        for step in reversed(self.steps or ()):
            yield step
            if not step.may_be_skipped:
                return

    @property
    def stoppers(self) -> list[Step]:
        """Itself and the steps within it, where they have a `stop_when`."""
        within = [stopper for step in self.steps or () for stopper in step.stoppers]
        return [self, *within] if self.stop_when else within

    @cached_property
    def item_sources(self) -> list[str]:
        """The names that its items come from."""
        return _names_read(self.for_each) if isinstance(self.for_each, str) else []

    def turns(self, shown: tuple[str, ...]) -> Iterator[Turn]:
        """Its part of the outline, given the steps that it is `shown`.

        A condition only chooses among the author's branches, so what it reads is not heard.
        """
        used = {*self.parameters, *self.item_sources}.union(*map(names_in, self.templates.values())) - {"item", "index"}
        if self.call:  # a function is given only its parameters
            hears, reads = tuple(sorted(used)), used
        else:
            hears = (*shown, *sorted(used.difference(shown)))
            reads = used | {"task", "attachments"}.difference(self.hide)
        usual, most = self.item_counts
        both: dict[str, Any] = {"key": self.name, "reads": reads, "times": usual}
        if self.review:
            critique, most = f"{self.name}#review", most * (1 + self.review.rounds)
            for reviewer in self.review.reviewers:
                yield Turn(reviewer, name=critique, hears=(*hears, self.name), most=most, task=self.review.task, **both)
            if self.review.rounds:
                hears += (critique, self.name)
        agent = None if self.call else self.agent or self.name
        plays = self.protocol or self.crew
        items = f"Do this for each of: {', '.join(map(str, self.for_each))}" if isinstance(self.for_each, list) else ""
        task = "\n".join(filter(None, [self.task, items]))
        yield Turn(agent, hears=hears, most=most, reply=self.reply, plays=plays, saves=self.save_to, task=task, **both)

    def output_fields(self) -> dict[str, Any] | None:
        """The schema of its output, if that is known."""
        nested = self.protocol or (self.crew and self.crew.protocol)
        if self.reply or self.agent:
            one: dict[str, Any] | None = self.reply_schema
        elif self.steps:
            last, *others = (step.output_fields() for step in self.last_steps)
            one = last if all(other == last for other in others) else None
        else:
            one = nested.output_fields() if nested else None
        return one if self.for_each is None else {"items": one or {}}

    def with_item(self, names: Names) -> Names:
        """These names, and those that `for_each` adds. An item has a schema if its list was declared."""
        if self.for_each is None:
            return names
        items = schema_at(self.for_each.strip(), names).get("items") if isinstance(self.for_each, str) else None
        return {**names, "item": items if isinstance(items, dict) else None, "index": {"type": "integer"}}

    def faults(self, inputs: Names, names: Names, reviewed: Mapping[str, bool]) -> Iterator[Fault]:
        """What is wrong with it. `inputs` are the crew's own names, and `names` adds the steps to them."""
        kinds = [key for key in STEP_KINDS if getattr(self, key)]
        if not kinds:
            yield Fault((), "a step needs one of `agent`, `protocol`, `crew` or `call`, or `steps` to repeat")
        elif len(kinds) > 1:
            yield Fault((kinds[1],), f"a step has `{kinds[0]}` or `{kinds[1]}`, not both")
        for key in ("needs", "after"):
            for index, other in enumerate(getattr(self, key) or ()):
                if other not in reviewed:
                    yield Fault((key, index), unknown("step", other, reviewed))
        if self.save_to and re.search(r"^[/~]|(^|/)\.(?!/)|/$", self.save_to):
            yield Fault(("save_to",), "name a file below the working directory, with no '..' and no hidden part")
        for key, source in self.conditions.items():
            yield from (Fault((key,), problem) for problem in expressions.problems(source, names, reviewed))
        if isinstance(self.for_each, list) and len(self.for_each) > self.max_items:
            yield Fault(("for_each",), f"{len(self.for_each)} items are over max_items, {self.max_items}; raise it")
        if isinstance(self.for_each, str) and schema_at(self.for_each.strip(), names).get("type") in NOT_LISTS:
            yield Fault(("for_each",), f"'{self.for_each}' is not a list; name a list, or declare it as one")
        yield from template_faults(self.save_to, names, ("save_to",))
        names = self.with_item(names)
        for location, template in self.templates.items():
            if location[0] not in ("inputs", "save_to"):
                yield from template_faults(template, names, location)
        for name, required in self.parameters.items():
            if required and name not in names:
                yield Fault(("call",), f"its parameters are filled by name: {unknown('step or input', name, names)}")
        if self.call and any(p.kind == p.POSITIONAL_ONLY for p in inspect.signature(self.call).parameters.values()):
            yield Fault(("call",), "its parameters are filled by name, so none may be positional-only")
        if self.idempotent is not None and not self.call:
            yield Fault(("idempotent",), "`idempotent` goes with `call`; a tool declares its own")
        if self.protocol:
            yield from (
                fault._replace(location=("protocol", *fault.location)) for fault in self.protocol.faults(inputs)
            )
        if self.crew:
            yield from self.crew.input_faults(self.inputs, names)
        elif self.inputs:
            yield Fault(("inputs",), "`inputs` goes with `crew`")
        for key in ("review", "task"):
            if self.call and getattr(self, key):
                yield Fault((key,), f"a `call` step takes no `{key}`; its function is given values by parameter name")
        yield from self._loop_faults()

    def _loop_faults(self) -> Iterator[Fault]:
        if not self.steps:
            hint = "; a review has its own `rounds` and `on_exhausted`" if self.review else ""
            for key in FOR_LOOPS:
                if getattr(self, key) is not None:
                    yield Fault((key,), f"`{key}` goes with `steps`, the list of steps to repeat{hint}")
            return
        for key in NOT_FOR_LOOPS:
            if getattr(self, key):
                yield Fault((key,), f"a loop takes no `{key}`; put it on one of its `steps`")
        if self.on_exhausted and not self.until:
            yield Fault(("on_exhausted",), "`on_exhausted` goes with `until`; without one, every round is run")
        if self.until is not None and not self.until.strip():
            yield Fault(("until",), "this is empty; give a condition, or leave it out to run every round")
