"""A scripted model, for testing crews with no provider."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Self

from pydantic import PrivateAttr

from moot.errors import CrewError
from moot.messages import ModelReply, ToolCall, Usage, as_text
from moot.models.model import Model
from moot.models.provider import OnText, Provider, Request

__all__ = ["Request", "ScriptedModel", "call"]

Script = Sequence[Any] | Mapping[str, Sequence[Any]] | Callable[[Request], Any]


def call(tool: str, /, **arguments: Any) -> ToolCall:
    """A scripted tool call. A list of these is one reply that makes them all."""
    return ToolCall(id="", name=tool, arguments=arguments)


class ScriptedModel(Model):
    """Replies from a list, from a list for each agent, or from a function of the request.

    A reply is text, data for a typed reply, a `call`, an exception to raise, or a function that returns one of those.
    Use it in a `with` block, or call `verify`, to be told of surplus calls and unused replies.
    """

    _queues: dict[str, list[Any]] = PrivateAttr()
    _function: Callable[[Request], Any] | None = PrivateAttr()
    _requests: list[Request] = PrivateAttr(default_factory=list)
    _surplus: list[str] = PrivateAttr(default_factory=list)

    def __init__(self, script: Script, /, **settings: Any) -> None:
        super().__init__(**{"name": "scripted:model", "retries": 0} | settings)
        if isinstance(script, str):
            raise CrewError("a script is a list of replies, such as ['Hello']")
        self._function = script if callable(script) else None
        queues = {} if callable(script) else script if isinstance(script, Mapping) else {"*": script}
        self._queues = {
            agent: list(each) if isinstance(each, list | tuple) else [each] for agent, each in queues.items()
        }

    __hash__ = object.__hash__

    def __eq__(self, other: object) -> bool:
        return self is other

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if error_type is None:
            self.verify()

    @property
    def requests(self) -> list[Request]:
        """What it was asked, in order."""
        return self._requests

    def verify(self) -> None:
        unused = [f"{len(left)} unused for {agent}: {left!r}" for agent, left in self._queues.items() if left]
        if complaints := self._surplus + unused:
            raise AssertionError("the script did not fit the run: " + "; ".join(complaints))

    def connect(self) -> Provider:
        return _Player(self)

    def _next(self, request: Request) -> Any:
        self._requests.append(request)
        if self._function:
            return self._function
        if queue := self._queues.get(request.agent) or self._queues.get("*"):
            return queue.pop(0)
        self._surplus.append(f"a surplus call by {request.agent}")
        raise AssertionError(f"the script has no reply left for {request.agent}")


class _Player(Provider):
    model: ScriptedModel

    @property
    def identity(self) -> Hashable:
        return self.model

    async def complete(self, request: Request, on_text: OnText | None) -> ModelReply:
        reply = self.model._next(request)
        reply = reply(request) if callable(reply) else reply
        reply = await reply if inspect.isawaitable(reply) else reply
        if isinstance(reply, BaseException):
            raise reply
        if isinstance(reply, ModelReply):
            return reply if reply.usage else reply.model_copy(update={"usage": _usage(request, reply.text)})
        calls = reply if isinstance(reply, list) else [reply]
        if calls and all(isinstance(each, ToolCall) for each in calls):
            named = (each.model_copy(update={"id": f"call_{len(request.turns)}_{n}"}) for n, each in enumerate(calls))
            return ModelReply(tool_calls=tuple(named), usage=_usage(request, "call"))
        whole = as_text(reply)
        text = whole[: 4 * request.max_tokens] if request.max_tokens else whole
        if on_text:
            on_text(text)
        return ModelReply(text=text, stop="end" if text == whole else "length", usage=_usage(request, text))


def _usage(request: Request, text: str) -> Usage:
    return Usage(input_tokens=len(request.text) // 4, output_tokens=(len(text) + 3) // 4)
