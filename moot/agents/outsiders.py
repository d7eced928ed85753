"""A member from another framework. It stands in a model's place, so each turn is journalled and repaired as a call."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from moot.agents.agent import ModelAgent
from moot.agents.member import Job
from moot.concurrency import call_off_loop
from moot.errors import ModelError, describe
from moot.labels import UNTRUSTED
from moot.messages import ModelReply, Usage, well_formed
from moot.models.limits import Limiter
from moot.models.model import Model
from moot.models.provider import OnText, Provider, Request
from moot.plugins import installed, plugin

# What the entry point `moot.members` gives for a package: (member, prompt, inputs) to its words and reported usage.
Adapter = Callable[[Any, str, Mapping[str, Any]], Awaitable[tuple[str, Usage | None]]]

NO_TIME_LIMIT = 10**9


def package_of(member: object) -> str | None:
    """The package with an adapter that the object's class, or one that it inherits from, belongs to."""
    packages = (kind.__module__.partition(".")[0] for kind in type(member).__mro__)
    return next((package for package in packages if package in installed("member")), None)


def unfit(member: object) -> str:
    return f"expected an agent, crew or team of {' or '.join(installed('member'))}, not {type(member).__name__}"


def makes_one(use: Any) -> bool:
    """Whether this is a function that makes a member, to be called for each turn."""
    if package_of(use) or not inspect.isroutine(use):
        return False
    parameters = inspect.signature(use).parameters.values()
    return all(each.default is not each.empty for each in parameters)


@dataclass(frozen=True)
class Outsider:
    use: Any
    inputs: Callable[[Mapping[str, Any]], Mapping[str, Any]]
    seat: Callable[[Model], ModelAgent]
    description: str
    subscribes: Collection[str]
    reads: Collection[str]

    async def answer(self, job: Job) -> Any:
        job.labels.add(UNTRUSTED)  # what its own tools have read cannot be seen from here
        name = f"outside:{package_of(self.use) or self.use.__name__}"
        model = Model.model_construct(name=name, retries=0, timeout=NO_TIME_LIMIT)
        job.stretch.providers[id(model)] = _Guest(model, self.use, self.inputs(job.run.values)), Limiter()
        try:
            return await self.seat(model).answer(job)
        finally:
            del job.stretch.providers[id(model)]


class _Guest(Provider):
    def __init__(self, model: Model, use: Any, inputs: Mapping[str, Any]) -> None:
        super().__init__(model)
        self._use, self._inputs = use, inputs

    async def complete(self, request: Request, on_text: OnText | None) -> ModelReply:
        try:
            member = await call_off_loop(self._use) if makes_one(self._use) else self._use
            if not (package := package_of(member)):
                raise ModelError(unfit(member))
            adapter: Adapter = plugin("member", package)
            text, usage = await adapter(member, request.text, self._inputs)
        except Exception as error:
            raise ModelError(well_formed(describe(error)), maybe_billed=True) from error
        return ModelReply(text=well_formed(text), usage=usage)
