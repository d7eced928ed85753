"""A member that is a person."""

from __future__ import annotations

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import yaml

from moot.agents.member import Job, fitted
from moot.agents.prompts import words_of
from moot.core.errors import StepError
from moot.core.messages import Pending, as_text
from moot.core.shapes import Schema, Shape

LATEST_EXCHANGES = 3  # of a thread, in a question
YES_OR_NO = re.compile(r"\W*(?:(yes|y|ok|okay|approved?|true)|no|n|reject(?:ed)?|false)\b", re.IGNORECASE)


@dataclass(frozen=True)
class PersonMember:
    """Its task is a question, for which the run waits."""

    description: str
    subscribes: Collection[str]
    reads: Collection[str] = ()

    async def answer(self, job: Job) -> Any:
        """As `Member.answer`. The person is asked again until the answer can be used."""
        complaint, attempt, refusals = "", 0, 0
        seen = job.messages
        seen = seen[max(0, sum(message.kind == "history" for _, message in seen) - LATEST_EXCHANGES) :]
        shown = [f"{quote.heading}:\n{words_of(message, job.journal.by_id)}" for quote, message in seen]
        while True:
            attempt += 1
            question = "\n\n".join(filter(None, [*shown, job.task.text, _form(job.shape), complaint]))
            request = Pending(kind="question", agent=job.agent, reason=question)
            path = job.path.work(f"person.{attempt}")
            decision = await job.journal.consult(path, request, job.labels, job.task.id)
            job.labels.update(job.journal.labels_of_answer(path))
            if decision.answer is None:
                refusals += 1
                if refusals <= job.resumes_after_failure:  # the run was resumed after this failed it
                    continue
                why = f": {decision.reason}" if decision.reason else ""
                raise StepError(f"{job.agent} declined to answer{why}")
            try:
                return _understood(decision.answer, job.shape) if job.shape else decision.answer
            except ValueError as problem:
                complaint = f"Your last answer could not be used: {problem}"


def _form(shape: Shape | None) -> str:
    def kind(field: Schema) -> str:
        if field.get("anyOf", [])[1:] == [{"type": "null"}]:  # it is optional
            field = field["anyOf"][0]
        choices = " or ".join(map(as_text, field.get("enum", [field["const"]] if "const" in field else ())))
        return choices or {"string": "text", "boolean": "yes or no"}.get(field.get("type", ""), as_text(field))

    if not shape:
        return ""
    if not (fields := shape.value_schema.get("properties")):
        return f"Answer with {kind(shape.value_schema)}."
    if _in_plain_words(fields):
        return "".join(f"Begin with yes or no, for `{name}`." for name, f in fields.items() if f["type"] == "boolean")
    form = "{" + ", ".join(f"{name}: {kind(field)}" for name, field in fields.items()) + "}"
    return f"Answer in your own words, or as {form}" if _sole_text(shape) else f"Answer as {form}"


def _sole_text(shape: Shape) -> str | None:
    """The name of its one required field, if that is free text."""
    schema = shape.value_schema
    match schema.get("required"):
        case [name] if schema["properties"][name].get("type") == "string" and "enum" not in schema["properties"][name]:
            return str(name)
    return None


def _in_plain_words(fields: dict[str, Schema]) -> bool:
    """Whether a few words can fill it: it has texts, and at most one yes or no."""
    kinds = [None if "enum" in field else field.get("type") for field in fields.values()]
    return set(kinds) <= {"string", "boolean"} and kinds.count("boolean") <= 1


def _understood(words: str, shape: Shape) -> Any:
    """People need not write JSON."""
    with suppress(ValueError):
        return fitted(words, shape)
    fields, written = shape.value_schema.get("properties", {}), None
    if "*" not in words:  # no aliases, which can be a bomb
        with suppress(yaml.YAMLError, RecursionError):
            written = yaml.load(words, yaml.BaseLoader)
    names_its_fields = isinstance(written, dict) and written.keys() <= fields.keys()
    if fields and _in_plain_words(fields) and not names_its_fields:
        yes = _says_yes(words, may_be_remarks=len(fields) > 1)
        written = {name: yes if field["type"] == "boolean" else words for name, field in fields.items()}
    elif not names_its_fields and (name := _sole_text(shape)):
        written = {name: words}
    return shape.validate(written)


def _says_yes(words: str, *, may_be_remarks: bool) -> bool | None:
    if opening := YES_OR_NO.match(words):
        return bool(opening[1])
    return False if may_be_remarks else None  # remarks alone are no yes
