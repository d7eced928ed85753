"""A user's function as a step or a member. It has no scope, but like a tool it is never repeated unawares."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection
from typing import Any

from moot.core.errors import StepError
from moot.core.messages import Attempt, Pending
from moot.core.origins import Origin
from moot.guard.results import call_function, without_partial
from moot.guard.signatures import completed
from moot.guard.tool import Tool
from moot.journal.journal import Step

SAY_WHICH = "give it `idempotent: true` if that is safe, or `idempotent: false` to be asked first"


async def begin_call(step: Step, function: Callable[..., Any], idempotent: bool | None, origin: Origin) -> str | None:
    """Get ready to call a function. If a person gives its result instead, that is returned. Raises StepError."""
    function = without_partial(function)
    if idempotent is None and isinstance(function, Tool) and (function.repeatable or function.effect == "act"):
        idempotent = function.effect != "act" or function.idempotent
    if idempotent:
        await step.begin()
        return None
    journal, name = step.journal, name_of_function(function)
    attempt = Attempt(id="", name=name, arguments={}, acts=idempotent is False)
    request = Pending(kind="approval", agent=origin.sender, tool=name, reason="")
    if not step.attempt_in_doubt:
        if why := await step.may_repeat(attempt, acts=attempt.acts):
            request = request.model_copy(update={"reason": why, "rule": why})
            decision = await journal.consult(step.path, request, origin.labels, step.intent.caused_by, appeal=True)
            if not decision.approve:
                raise StepError(f"a person denied the call of {name} at '{step.path}'")
    elif idempotent is None:
        journal.warn(f"{name} was called again at '{step.path}', since its last call there did not finish; {SAY_WHICH}")
    elif doubt := await step.settle_doubt(request, origin.labels, appeal=True):
        if doubt.answer is not None:
            return doubt.answer
        if not doubt.approve:
            raise StepError(
                f"the call of {name} at '{step.path}' may or may not have taken effect, and was not repeated"
            )
    await step.announce(attempt, origin, durable=attempt.acts)
    return None


async def make_call(step: Step, call: Callable[[], Any], labels: Collection[str]) -> Any:
    """What a function returns, as a value that JSON can hold. If a part of it cannot be kept, the run has a warning."""
    returned = await call_function(completed(call))
    if returned.losses:
        what = f"{name_of_function(call)} returned more than JSON can hold at '{step.path}'"
        step.journal.warn(f"{what}: {'; '.join(returned.losses)}. Return plain data to keep it all", labels)
    return returned.value


def name_of_function(function: Callable[..., Any]) -> str:
    """The name under which a function's calls are journalled."""
    function = inspect.unwrap(without_partial(function))
    return getattr(function, "__name__", type(function).__name__)
