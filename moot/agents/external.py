"""A member from another framework. It stands in a model's place, so each turn is journalled and repaired as a call."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from moot.agents.agent import ModelAgent
from moot.agents.member import Job
from moot.agents.samples import OUTSIDE
from moot.core.concurrency import call_off_loop
from moot.core.errors import ModelError, describe
from moot.core.labels import UNTRUSTED
from moot.core.messages import ModelReply, Usage, well_formed
from moot.core.plugins import installed, plugin
from moot.guard.tool import NO_TIME_LIMIT
from moot.models.limits import Limiter
from moot.models.model import Model
from moot.models.provider import OnText, Provider, Request, ToolOutput, UserTurn

# What the entry point `moot.members` gives for a package: (member, prompt, inputs) to its words and reported usage.
Adapter = Callable[[Any, str, Mapping[str, Any]], Awaitable[tuple[str, Usage | None]]]


def package_of(member: object) -> str | None:
    """The package with an adapter that the object's class, or one that it inherits from, belongs to."""
    packages = (kind.__module__.partition(".")[0] for kind in type(member).__mro__)
    return next((package for package in packages if package in installed("member")), None)


def not_a_member(member: object) -> str:
    """Why an object cannot be a member."""
    return f"expected an agent, crew or team of {' or '.join(installed('member'))}, not {type(member).__name__}"


def is_member_factory(use: Any) -> bool:
    """Whether this is a function that makes a member, to be called for each turn."""
    if package_of(use) or not inspect.isroutine(use):
        return False
    parameters = inspect.signature(use).parameters.values()
    return all(each.default is not each.empty for each in parameters)


@dataclass(frozen=True)
class ExternalMember:
    """`use` is the other framework's object, and `as_agent` makes the agent that it answers for as a model."""

    use: Any
    inputs: Callable[[Mapping[str, Any]], Mapping[str, Any]]
    as_agent: Callable[[Model], ModelAgent]
    description: str
    subscribes: Collection[str]
    reads: Collection[str]

    async def answer(self, job: Job) -> Any:
        """As `Member.answer`."""
        job.labels.add(UNTRUSTED)  # what its own tools have read cannot be seen from here
        name = f"{OUTSIDE}:{package_of(self.use) or self.use.__name__}"
        model = Model.model_construct(name=name, retries=0, timeout=NO_TIME_LIMIT)
        job.session.providers[id(model)] = _AsProvider(model, self.use, self.inputs(job.values)), Limiter()
        try:
            return await self.as_agent(model).answer(job)
        finally:
            del job.session.providers[id(model)]


class _AsProvider(Provider):
    sees_images = False

    def __init__(self, model: Model, use: Any, inputs: Mapping[str, Any]) -> None:
        super().__init__(model)
        self._use, self._inputs = use, inputs

    async def complete(self, request: Request, on_text: OnText | None) -> ModelReply:
        try:
            member = await call_off_loop(self._use) if is_member_factory(self._use) else self._use
            if not (package := package_of(member)):
                raise ModelError(not_a_member(member))
            adapter: Adapter = plugin("member", package)
            text, usage = await adapter(member, _as_one_text(request), self._inputs)
        except Exception as error:
            raise ModelError(well_formed(describe(error)), maybe_billed=True) from error
        return ModelReply(text=well_formed(text), usage=usage)


def _as_one_text(request: Request) -> str:
    return "\n\n".join(filter(None, [request.system, *map(as_words, request.turns)]))


def as_words(turn: UserTurn | ModelReply | ToolOutput) -> str:
    """One turn of a prompt, for a member that takes the whole prompt as one message."""
    return f"You answered:\n{turn.text}" if isinstance(turn, ModelReply) else turn.text
