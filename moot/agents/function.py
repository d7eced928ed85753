"""A member that is a Python function."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

from moot.agents.member import Job, fitted
from moot.agents.prompts import shown, task_words
from moot.core.errors import StepError, describe
from moot.core.messages import Message, Quote, plain
from moot.core.origins import Origin
from moot.core.restoring import body_as
from moot.guard.functions import begin_call, make_call
from moot.guard.tool import context_parameter, parameters_of
from moot.journal.intents import FunctionIntent
from moot.journal.journal import Outcome, Step
from moot.models.provider import UserTurn

FUNCTION_TAKES = ("task", "prompt", "messages", "reply", "scope")


@dataclass(frozen=True)
class FunctionMember:
    """Its parameters are filled by name, from FUNCTION_TAKES and the crew's inputs."""

    function: Callable[..., Any]
    description: str
    subscribes: Collection[str]
    reads: Collection[str]
    idempotent: bool | None

    async def answer(self, job: Job) -> Any:
        """As `Member.answer`."""
        intent = FunctionIntent(job.task.id, to=None)
        returned = await job.journal.once(job.path.work("call"), intent, partial(self._call, job))
        job.labels.update(returned.labels)
        if not (shape := job.shape):
            return returned.body
        return job.journal.fitting(returned, lambda: body_as(shape, returned, job.journal.messages))

    async def _call(self, job: Job, step: Step) -> Outcome:
        given = await begin_call(step, self.function, self.idempotent, Origin.derived(job.agent, job.labels))
        value = await self._value(job, step) if given is None else given
        try:
            value = plain(fitted(value, job.shape))
        except ValueError as problem:
            wanted = job.task.body.reply or "data"
            raise StepError(f"{job.agent} did not return the {wanted} asked for: {problem}") from None
        return Outcome(value, Origin.derived(job.agent, job.labels).validated_by(job.shape))

    async def _value(self, job: Job, step: Step) -> Any:
        wanted, seen = parameters_of(self.function), []
        if "prompt" in wanted or "messages" in wanted:
            seen = [*job.messages, *((quote, job.journal.by_id[quote.id]) for quote in job.steers_beyond())]
        context = job.team.context(job.session, job.path, within=step.path)
        context.labels.update(job.labels)
        offered = plain(job.values) | {
            "prompt": _prompt(job, seen) if "prompt" in wanted else None,
            "messages": [message for _, message in seen] if "messages" in wanted else None,
            "reply": job.shape and job.shape.type,
        }
        given = {*FUNCTION_TAKES, *job.team.inputs}  # any other parameter keeps its default, even `today=None`
        arguments = {name: offered[name] for name in wanted if name in offered and (wanted[name] or name in given)}
        if parameter := context_parameter(self.function):
            arguments[parameter] = context
        try:
            return await make_call(step, partial(self.function, **arguments), context.labels)
        except Exception as error:
            raise StepError(f"{job.agent} failed at '{job.path}': {describe(error)}") from error
        finally:
            job.labels.update(context.labels)
            job.session.tools.forget_reads()


def _prompt(job: Job, seen: list[tuple[Quote, Message[Any]]]) -> str:
    """All that a model in this member's place would be shown, as text."""
    parts = [part for quote, message in seen for part in shown(message, quote, job.journal.by_id)]
    return UserTurn((*parts, task_words(job.task))).text
