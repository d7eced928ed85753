"""Members that are not models: a function, and a person."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import yaml

from moot.agents.member import Job
from moot.agents.prompts import render
from moot.concurrency import call_off_loop
from moot.errors import StepError, describe
from moot.guard.approvals import consult
from moot.guard.tool import context_parameter, parameters_of
from moot.messages import Entry, Message, Pending, Quote, as_text, plain, well_formed
from moot.models.provider import UserTurn
from moot.shapes import Schema, Shape

FUNCTION_TAKES = ("task", "prompt", "messages", "reply", "scope")
YES_OR_NO = re.compile(r"\W*(?:(yes|y|ok|okay|approved?|true)|no|n|reject(?:ed)?|false)\b", re.IGNORECASE)


def seen_by(job: Job) -> list[Quote]:
    return [*job.task.body.sees, *job.task.body.delivered]


def prompt_of(job: Job) -> str:
    """All that a model in this member's place would be shown, as text."""
    entry = Entry(role="user", parts=(*seen_by(job), Quote(id=job.task.id)))
    (turn,) = render([entry], job.stretch.bus.by_id)[1]
    assert isinstance(turn, UserTurn)
    return turn.text


def fitted(value: Any, shape: Shape | None) -> Any:
    """Raises ValueError."""
    if not shape:
        return well_formed(value) if isinstance(value, str) else plain(value)
    try:
        return shape.validate(plain(value))
    except ValueError:
        if not isinstance(value, str):
            raise
        return shape.parse(value)


@dataclass(frozen=True)
class Function:
    function: Callable[..., Any]
    description: str
    subscribes: Collection[str]
    reads: Collection[str]

    async def answer(self, job: Job) -> Any:
        bus, step = job.stretch.bus, f"{job.task.step}#call"
        if not (said := bus.find("post", step)):
            bus.before_work(step, "a function")
            await bus.commit()
            bus.refuse_if_cancelled()
            said = await self._call(job, step)
        job.labels |= set(said.labels)
        return fitted(said.body, job.shape)

    async def _call(self, job: Job, step: str) -> Message[Any]:
        bus, workshop = job.stretch.bus, job.stretch.workshop
        context = workshop.context(job.task.step)
        offered = plain(job.run.values) | {
            "prompt": prompt_of(job),
            "messages": [bus.by_id[quote.id] for quote in seen_by(job)],
            "reply": job.shape and job.shape.type,
        }
        arguments = {name: offered[name] for name in parameters_of(self.function) if name in offered}
        if parameter := context_parameter(self.function):
            arguments[parameter] = context
        try:
            value = await call_off_loop(self.function, **arguments)
        except Exception as error:
            raise StepError(f"{job.agent} failed at '{job.task.step}': {describe(error)}") from error
        finally:
            workshop.forget_reads()
        try:
            value = plain(fitted(value, job.shape))
        except ValueError as problem:
            raise StepError(
                f"{job.agent} did not return the {job.task.body.reply or 'data'} asked for: {problem}"
            ) from None
        return bus.post(
            "post", step, value, sender=job.agent, labels=job.labels | context.labels, caused_by=job.task.id
        )


@dataclass(frozen=True)
class Person:
    """Its task is a question, for which the run waits."""

    description: str
    subscribes: Collection[str]
    reads: Collection[str] = ()

    async def answer(self, job: Job) -> Any:
        bus, complaint, attempt, refusals = job.stretch.bus, "", 0, 0
        shown = [f"{quote.heading}:\n{bus.by_id[quote.id].text}" for quote in seen_by(job)]
        while True:
            attempt += 1
            question = "\n\n".join(filter(None, [*shown, job.task.text, _form(job.shape), complaint]))
            request = Pending(kind="question", agent=job.agent, reason=question)
            decision = await consult(bus, f"{job.task.step}#person.{attempt}", request, job.labels, job.task.id)
            if decision.answer is None:
                if (refusals := refusals + 1) <= job.retrials:  # the run was resumed after this failed it
                    continue
                raise StepError(f"{job.agent} declined to answer" + f": {decision.reason}" * bool(decision.reason))
            try:
                return _understood(decision.answer, job.shape) if job.shape else decision.answer
            except ValueError as problem:
                complaint = f"Your last answer could not be used: {problem}"


def _form(shape: Shape | None) -> str:
    def kind(field: Schema) -> str:
        choices = " or ".join(map(as_text, field.get("enum", ())))
        return choices or {"string": "text", "boolean": "yes or no"}.get(field.get("type", ""), as_text(field))

    if not shape:
        return ""
    if not (fields := shape.value_schema.get("properties")):
        return f"Answer with {kind(shape.value_schema)}."
    if _in_plain_words(fields):
        return "".join(f"Begin with yes or no, for `{name}`." for name, f in fields.items() if f["type"] == "boolean")
    return "Answer as {" + ", ".join(f"{name}: {kind(field)}" for name, field in fields.items()) + "}"


def _in_plain_words(fields: dict[str, Schema]) -> bool:
    """Whether a few words can fill it: it has texts, and at most one yes or no."""
    kinds = [None if "enum" in field else field.get("type") for field in fields.values()]
    return set(kinds) <= {"string", "boolean"} and kinds.count("boolean") <= 1


def _understood(words: str, shape: Shape) -> Any:
    """People need not write JSON."""
    with suppress(ValueError):
        return fitted(words, shape)
    fields, opening = shape.value_schema.get("properties", {}), YES_OR_NO.match(words)
    try:
        written = yaml.load(words, yaml.BaseLoader) if "*" not in words else None  # no aliases, which can be a bomb
    except (yaml.YAMLError, RecursionError):
        written = None
    if fields and _in_plain_words(fields) and not (isinstance(written, dict) and written.keys() <= fields.keys()):
        yes = bool(opening[1]) if opening else False if len(fields) > 1 else None  # remarks alone are no yes
        written = {name: yes if field["type"] == "boolean" else words for name, field in fields.items()}
    return shape.validate(written)
